// SPDX-License-Identifier: GPL-2.0

//! From facts to a report. A cause is named only if the facts leave no other.

use super::{
    facts::{Facts, Remote, Sa, Sought},
    report::{finding, ok, skipped, Cause, Outcome, Report, Seen},
};
use sa::{record::PathRecord, Rate};

mod destination;
mod held;
mod ip;
mod manager;
mod partition;
mod route;
mod traffic;

/// What makes the facts readable that the SA hides.
const USE_SMPS: &str = "run this as root with ib_umad loaded, on a port that may send SMPs, or \
    ask from the subnet manager's host";

pub fn judge(facts: &Facts) -> Report {
    let mut report = Report::default();
    if let Some(remote) = approach(facts, &mut report) {
        examine(facts, remote, &mut report);
    }
    report
}

/// Takes the steps that each need the one before, and returns the destination if all pass.
fn approach<'a>(facts: &'a Facts, report: &mut Report) -> Option<&'a Remote> {
    report.add("port", manager::port(&facts.port))?;
    report.add("sm", manager::sm(&facts.port, &facts.sa))?;
    report.add("sa", manager::sa(&facts.port, &facts.sa))?;
    report.add("source", partition::source(&facts.port, facts.pkey))?;
    for interface in &facts.stalled {
        report.add("carrier", ip::carrier(interface));
    }
    let Sa::Answers(sought) = &facts.sa else {
        return None;
    };
    if !facts.stalled.is_empty() && matches!(sought, Sought::Needless) {
        return None;
    }
    report.add("destination", destination::step(sought))?;
    match sought {
        Sought::Found(remote) => Some(remote),
        _ => None,
    }
}

/// Takes every other step, since each can fail by itself.
fn examine(facts: &Facts, remote: &Remote, report: &mut Report) {
    let partition = partition::both(&facts.port, facts.pkey, remote);
    let there = route::step(&remote.there, remote.lid);
    let back = match &remote.back {
        Some(back) => route::step(back, facts.port.lid),
        None => skipped("the way there must be whole first"),
    };
    let passable = [&partition, &there, &back].iter().all(|(_, outcome)| {
        matches!(
            outcome,
            Outcome::Ok | Outcome::Finding(Cause::DegradedLink, _)
        )
    });
    let slowed = [&there, &back]
        .iter()
        .any(|(_, outcome)| matches!(outcome, Outcome::Finding(Cause::DegradedLink, _)));

    report.add("partition", partition);
    report.add("path", path(remote, passable));
    report.add("cache", held::cache(&facts.port, remote, slowed));
    for interface in &remote.ipoib {
        report.add("ipoib", held::ipoib(&facts.port, remote, interface));
    }
    report.add("route", there);
    report.add("return", back);
    report.add("ping", traffic::pings(&facts.port, remote));
    report.add("counters", traffic::counters(remote));
    if let Some(ip) = &remote.ip {
        report.add("neighbour", ip::neighbour(ip, remote));
        if let Some(detour) = ip::detour(ip) {
            report.add("source route", detour);
        }
    }
}

fn rate(rate: Rate) -> String {
    match rate.mbps() {
        Some(mbps) => format!("{} Gb/s", f64::from(mbps) / 1000.0),
        None => format!("rate code {}", rate.0),
    }
}

/// The fields that decide whether and how packets arrive.
fn essentials(path: &PathRecord) -> [String; 5] {
    [
        format!("DLID {}", path.dlid),
        format!("SL {}", path.sl),
        format!("partition {}", partition::name(path.pkey)),
        format!("MTU {}", path.mtu.bytes().unwrap_or_default()),
        rate(path.rate),
    ]
}

/// `passable` says that the partition and both routes are known to let packets through.
fn path(remote: &Remote, passable: bool) -> Seen {
    match &remote.path {
        Some(path) => ok(format!("the SA gives {}", essentials(path).join(", "))),
        None if !passable => skipped("the SA gives none"),
        None if remote.has_other_path && !remote.qos_is_off => finding(
            Cause::SaRefuses,
            "the SA has a path to that port, but none for this partition, service and class",
            "correct the subnet manager's QoS policy; its log names the rule",
        ),
        None => finding(
            Cause::SaRefuses,
            "the SA gives none, though the partition and the route allow one",
            "see the subnet manager's log for the reason, and have it sweep",
        ),
    }
}
