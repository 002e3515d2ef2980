// SPDX-License-Identifier: GPL-2.0

//! Whether a route arrives, and at full speed.

use super::USE_SMPS;
use crate::{
    route::Link,
    why::{
        facts::{Break, Cable, Route, RouteEnd},
        report::{finding, ok, Cause, Seen},
    },
};
use sa::Lid;

const SWEEP: &str = "have the subnet manager sweep (OpenSM: SIGHUP)";

fn speed(link: Link) -> String {
    format!("{}x {}", link.width, link.speed.name())
}

/// Returns what happens to a packet for `dlid`, and the remedy.
pub(super) fn broken(at: &Break, dlid: Lid) -> (String, String) {
    let reroute = format!("{SWEEP}; if that changes nothing, see its log and its routing engine");
    match at {
        Break::NoLink(at) => (
            format!("{} is the way out, and has no link", at),
            format!("check the cable of {}, or {SWEEP} for another route", at),
        ),
        Break::Inactive(at) => (
            format!("{} is the way out, and is not active", at),
            format!("{SWEEP}, which activates the link"),
        ),
        Break::NoEntry(switch) => (format!("{switch} has no route to LID {dlid}"), reroute),
        Break::WrongEnd(node) => (format!("packets for LID {dlid} end at {node}"), reroute),
        Break::Loop(switch) => (
            format!("packets for LID {dlid} circle at {switch}"),
            reroute,
        ),
    }
}

fn degraded(cables: &[Cable]) -> Option<Seen> {
    let slow = cables
        .iter()
        .filter_map(|cable| Some((cable, cable.link?, cable.expected?)));
    let (cable, link, expected) = slow.min_by_key(|(_, link, _)| link.data_mbps())?;
    let (from, to) = (&cable.from, &cable.to);
    let (link, expected) = (speed(link), speed(expected));
    Some(finding(
        Cause::DegradedLink,
        format!(
            "{} to {} runs at {link}, and both ends support {expected}",
            from,
            to
        ),
        format!(
            "check what both ends enable with \"ibportstate {} {}\", and reseat or replace the cable",
            from.lid, from.port
        ),
    ))
}

fn whole(route: &Route) -> Seen {
    let Some(first) = route.cables.first() else {
        return ok("it stays inside this port");
    };
    let ends = route.cables.iter().map(|cable| &cable.to);
    let nodes = Vec::from_iter([&first.from].into_iter().chain(ends).map(|end| &*end.name));
    let slowest = Link::slowest(route.cables.iter().map(|cable| cable.link));
    let slowest = slowest.map(|link| format!(", at {}", speed(link)));
    let age = match route.live {
        true => "",
        false => ", as the SM last saw it",
    };
    ok(nodes.join(" > ") + &slowest.unwrap_or_default() + age)
}

pub(super) fn step(route: &Route, dlid: Lid) -> Seen {
    match &route.end {
        RouteEnd::Arrives => degraded(&route.cables).unwrap_or_else(|| whole(route)),
        RouteEnd::Broken(at) => {
            let (text, remedy) = broken(at, dlid);
            finding(Cause::RouteBroken, text, remedy)
        }
        RouteEnd::Unreadable(why) => {
            let last = route.cables.last();
            let last = last.map(|cable| format!("it leads as far as {}, but ", cable.to.name));
            finding(
                Cause::Unknown,
                last.unwrap_or_default() + why,
                "look at the next node with \"smpquery -D\": it may hang, or want an M_Key",
            )
        }
        RouteEnd::Hidden(why) => finding(
            Cause::Unknown,
            format!("the SA does not show it, and {why}"),
            USE_SMPS,
        ),
    }
}
