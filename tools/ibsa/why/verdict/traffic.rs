// SPDX-License-Identifier: GPL-2.0

//! What pings and the ports' counters show.

use crate::{
    counters::DISCARDS,
    why::{
        facts::{Cable, LocalPort, Place, PortCounters, Remote},
        report::{finding, ok, unchecked, Cause, Seen},
    },
};
use sa::PKey;

/// Returns the cable of the route beyond which no port gives its counters. The SA has answered
/// through the first cable, so that one carries packets.
fn dead_cable(remote: &Remote) -> Option<&Cable> {
    let ports = remote.counters.as_ref().ok()?;
    let answers =
        |place: &Place| (ports.iter()).any(|port| port.place == *place && port.readings.is_some());
    let cables = remote.there.cables.get(1..)?;
    let last = cables.iter().rfind(|cable| answers(&cable.from))?;
    (!answers(&last.to)).then_some(last)
}

/// Some sound peers answer no ping, so it takes silent performance agents as well to show a fault.
fn silence(port: &LocalPort, remote: &Remote, sent: u32) -> Seen {
    let Some(Cable { from, to, .. }) = dead_cable(remote) else {
        return unchecked(format!(
            "none of {sent} was answered: the host hangs, every packet is lost, or it is a virtual \
             function or an appliance that answers none"
        ));
    };
    // Two limited members of the default partition cannot read each other's counters.
    let cause = match port.pkeys.contains(&PKey::DEFAULT) {
        true => Cause::PacketLoss,
        false => Cause::Unknown,
    };
    finding(
        cause,
        format!("none of {sent} was answered, and no port beyond {from} gives its counters"),
        format!(
            "check the cable between {from} and {to}, and that {} does not hang",
            to.name
        ),
    )
}

pub(super) fn pings(port: &LocalPort, remote: &Remote) -> Seen {
    match remote.pings {
        Err(ref why) => unchecked(format!("none was sent: {why}")),
        Ok((sent, 0)) => silence(port, remote, sent),
        Ok((sent, received)) if received < sent => finding(
            Cause::PacketLoss,
            format!("only {received} of {sent} were answered"),
            "ping many hosts with \"ibsa ping\", which names the cable that failing routes share",
        ),
        Ok((sent, _)) => ok(format!("all {sent} were answered")),
    }
}

/// Returns the port's finding if a counter has risen, and by how much. Discards get the cause `weak`.
fn rise(port: &PortCounters, weak: Cause) -> Option<(u16, Seen)> {
    let [before, after] = port.readings?;
    // A bad cable also makes the ports behind it discard, so its own errors go first.
    let raised = after.since(before).raised();
    let (counter, by) = raised.max_by_key(|&(counter, by)| (*counter != DISCARDS, by))?;
    let PortCounters { place, far, .. } = port;
    let text = format!("{} of {place} rose by {by} during the pings", counter.name);
    Some(match *counter == DISCARDS {
        true => {
            let remedy = format!("the way to {far} is congested or stalled: look at that node");
            (0, finding(weak, text, remedy))
        }
        false => {
            let remedy = format!("reseat or replace the cable between {place} and {far}");
            (by, finding(Cause::BadLink, text, remedy))
        }
    })
}

fn saturation(port: &PortCounters, cause: Cause) -> Option<Seen> {
    let counter = port.readings?[1].saturated().next()?;
    let PortCounters { place, far, .. } = port;
    Some(finding(
        cause,
        format!("{} of {place} is saturated, so it can rise no more", counter.name),
        format!(
            "clear it with \"perfquery -R {} {}\" and ask again; if it rises, check the cable to {far}",
            place.lid, place.port
        ),
    ))
}

pub(super) fn counters(remote: &Remote) -> Seen {
    let ports = match &remote.counters {
        Ok(ports) => ports,
        Err(why) => return unchecked(format!("they cannot be read: {why}")),
    };
    let weak = match remote.pings {
        Ok((sent, received)) if received < sent && received > 0 => Cause::BadLink,
        _ => Cause::SuspectLink,
    };
    let risen = ports.iter().filter_map(|port| rise(port, weak));
    let worst = risen.max_by_key(|(by, _)| *by).map(|(_, seen)| seen);
    if let Some(fault) = worst.or_else(|| ports.iter().find_map(|port| saturation(port, weak))) {
        return fault;
    }
    let mut unread = ports.iter().filter(|port| port.readings.is_none());
    match (unread.next(), unread.count()) {
        (None, _) => ok(format!(
            "none rises or is saturated, at {} ports",
            ports.len()
        )),
        (Some(port), 0) => unchecked(format!("{} does not tell them", port.place)),
        (Some(port), more) => unchecked(format!("{} and {more} more do not tell them", port.place)),
    }
}
