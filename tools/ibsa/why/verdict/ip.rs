// SPDX-License-Identifier: GPL-2.0

//! Whether IP finds the peer: the broadcast group, the neighbour entry and the source route.

use super::{partition, rate};
use crate::why::{
    facts::{BroadcastGroup, IpFacts, Neighbours, Remote, Stalled},
    report::{finding, ok, unchecked, Cause, Seen},
};
use sa::{Mtu, Rate};
use std::cmp::Ordering;

pub(super) fn carrier(Stalled { name, pkey, group }: &Stalled) -> Seen {
    let partition = partition::name(*pkey);
    let limits = |(speed, mtu): (Rate, Mtu)| {
        format!(
            "{} and MTU {}",
            rate(speed),
            mtu.bytes().unwrap_or_default()
        )
    };
    let (why, remedy) = match *group {
        BroadcastGroup::Missing => (
            format!("partition {partition} has no broadcast group"),
            format!("give {partition} the flag \"ipoib\" in the subnet manager's partitions.conf, and send OpenSM a SIGHUP"),
        ),
        BroadcastGroup::Exists { needs, port_has: Some(has) }
            if has.0.compare(needs.0) == Some(Ordering::Less) || has.1 < needs.1 =>
        {
            let (needs, has) = (limits(needs), limits(has));
            (
                format!("the SA refuses the join: the broadcast group needs {needs}, and this port has {has}"),
                format!("check this port's link, or lower the rate or mtu of {partition} in partitions.conf"),
            )
        }
        _ => (
            "it has not joined the broadcast group".into(),
            "if that lasts, see \"dmesg\" and the subnet manager's log for the refused join".into(),
        ),
    };
    finding(
        Cause::NoCarrier,
        format!("{name} has no carrier: {why}"),
        remedy,
    )
}

pub(super) fn neighbour(ip: &IpFacts, remote: &Remote) -> Seen {
    let IpFacts {
        address, interface, ..
    } = ip;
    let Neighbours { entry, answers } = match &ip.neighbours {
        Ok(neighbours) => neighbours,
        Err(why) => return unchecked(format!("the link cannot be asked for {address}: {why}")),
    };
    let flush = format!("\"ip neighbour flush to {address} dev {interface}\"");
    match (entry, answers.as_slice()) {
        (_, []) if matches!(remote.pings, Ok((_, 1..))) => finding(
            Cause::PeerInterfaceDown,
            format!(
                "nobody answers for {address} on {interface}, though the port of {} is up",
                remote.name
            ),
            "on the peer, check that its IPoIB interface is up, has a carrier and has that address",
        ),
        (_, []) => finding(
            Cause::PeerInterfaceDown,
            format!("nobody answers for {address} on {interface}"),
            "check that the peer is up, and that its IPoIB interface is up and has that address",
        ),
        (Some(old), [new]) if old != new => finding(
            Cause::WrongNeighbour,
            format!("the neighbour entry named {old}, and {new} now answers for {address}"),
            format!("run {flush}, and have the new server announce the address (arping -U)"),
        ),
        (_, [_]) => ok(format!("only that port answers for {address}")),
        (_, several) => finding(
            Cause::WrongNeighbour,
            format!(
                "several ports answer ARP for {address}: {}",
                several.join(" and ")
            ),
            format!(
                "if they are one server's, set arp_ignore=1 there and give each address a source \
                 rule; otherwise two hosts have the address; then run {flush}"
            ),
        ),
    }
}

pub(super) fn detour(ip: &IpFacts) -> Option<Seen> {
    let (source, exit) = ip.detour.as_ref()?;
    let interface = &ip.interface;
    Some(finding(
        Cause::SourceRouting,
        format!("packets from {source}, the address of {interface}, leave by {exit}"),
        format!("give {interface} a routing table of its own, and a rule \"from {source}\" for it"),
    ))
}
