// SPDX-License-Identifier: GPL-2.0

//! What pings and the ports' counters show.

use crate::{
    counters::DISCARDS,
    why::{
        facts::{PortCounters, Remote},
        report::{finding, ok, unchecked, Cause, Seen},
    },
};

pub(super) fn pings(remote: &Remote) -> Seen {
    match remote.pings {
        Err(ref why) => unchecked(format!("none was sent: {why}")),
        Ok((sent, 0)) => unchecked(format!(
            "none of {sent} was answered: the host hangs, every packet is lost, or it is a virtual \
             function or an appliance that answers none"
        )),
        Ok((sent, received)) if received < sent => finding(
            Cause::PacketLoss,
            format!("only {received} of {sent} were answered"),
            "ping many hosts with \"ibsa ping\", which names the cable that failing routes share",
        ),
        Ok((sent, _)) => ok(format!("all {sent} were answered")),
    }
}

/// Returns the port's finding if a counter has risen, and by how much.
fn rise(port: &PortCounters) -> Option<(u16, Seen)> {
    let [before, after] = port.readings?;
    // A bad cable also makes the ports behind it discard, so its own errors go first.
    let raised = after.since(before).raised();
    let (counter, by) = raised.max_by_key(|&(counter, by)| (*counter != DISCARDS, by))?;
    let PortCounters { place, far, .. } = port;
    let text = format!("{} of {place} rose by {by} during the pings", counter.name);
    Some(match *counter == DISCARDS {
        true => {
            let remedy = format!("the way to {far} is congested or stalled: look at that node");
            (0, finding(Cause::BadLink, text, remedy))
        }
        false => {
            let remedy = format!("reseat or replace the cable between {place} and {far}");
            (by, finding(Cause::BadLink, text, remedy))
        }
    })
}

fn saturation(port: &PortCounters) -> Option<Seen> {
    let counter = port.readings?[1].saturated().next()?;
    let PortCounters { place, far, .. } = port;
    Some(finding(
        Cause::BadLink,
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
    let worst = ports.iter().filter_map(rise).max_by_key(|(by, _)| *by);
    if let Some(fault) = (worst.map(|(_, seen)| seen)).or_else(|| ports.iter().find_map(saturation))
    {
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
