// SPDX-License-Identifier: GPL-2.0

//! `ibsa why`. The modules here gather the facts, and [`crate::why`] judges them.

use super::report_failure;
use crate::{
    client::Client,
    destination::{Destination, Peer, Resolver},
    options::{Options, Scope},
    output::{merge, Output},
    why::{
        facts::{Facts, Remote, Sa, Sought},
        report::{self, Cause, Report},
        verdict,
    },
};
use anyhow::{anyhow, Result};
use sa::record::PortInfo;
use serde_json::{json, Value};

mod cache;
mod find;
mod ip;
mod ipoib;
mod local;
mod survey;
mod traffic;

fn remote(facts: &Facts) -> Option<&Remote> {
    match &facts.sa {
        Sa::Answers(Sought::Found(remote)) => Some(remote),
        _ => None,
    }
}

/// Orders the rails' reports. The first is shown: one that found the peer, and the worst of those.
/// A port with no link that has never had a subnet manager is probably not in use.
fn rank((facts, report): &(Facts, Report)) -> (bool, bool, bool, Cause) {
    let is_unused = !facts.port.has_link && !facts.port.sm_lid.is_unicast();
    let cause = report.cause();
    (
        remote(facts).is_none(),
        is_unused,
        cause == Cause::UnknownDestination,
        cause,
    )
}

fn survey_port(
    resolver: &Resolver,
    peer: &Peer,
    scope: &Scope,
    destination: &Destination,
) -> Result<(Facts, Report)> {
    let scope = peer.scope(scope);
    // With -C, another rail's interface may have the address. It then only tells the peer's GID.
    let peer = match peer.ipoib() {
        Some((_, ipoib)) if ipoib.port.name() != peer.client.port.name() => {
            resolver.pin(peer.clone())?
        }
        _ => peer.clone(),
    };
    let facts = survey::gather(resolver, &peer, destination, scope)?;
    let report = verdict::judge(&facts);
    Ok((facts, report))
}

/// Examines the destination on each active rail, and on the others if none of those finds it. A
/// rail may fail to be examined, as long as one does not.
fn examine(
    resolver: &Resolver,
    [active, inactive]: &[Vec<Client>; 2],
    scope: &Scope,
    destination: &Destination,
    out: &Output,
) -> Result<Vec<(Facts, Report)>> {
    let peer = resolver.locate(destination)?;
    let mut reports: Vec<(Facts, Report)> = Vec::new();
    let mut errors = Vec::new();
    for rails in [active, inactive] {
        for view in resolver.views(&peer, rails) {
            for outcome in view.each_port(|port| survey_port(resolver, port, scope, destination)) {
                match outcome {
                    Ok(report) => reports.push(report),
                    Err(error) => errors.push((view.client.port.name(), error)),
                }
            }
        }
        let is_found = reports.iter().any(|(facts, _)| remote(facts).is_some());
        if is_found || reports.is_empty() || peer.ipoib().is_some() {
            break;
        }
    }
    if reports.is_empty() {
        return Err(errors.swap_remove(0).1);
    }
    for (port, error) in errors {
        out.note(&format!("{port} was not examined: {error:#}"));
    }
    reports.sort_by_key(rank);
    Ok(reports)
}

fn describe_port(facts: &Facts) -> Value {
    json!({ "device": facts.port.device, "port": facts.port.number })
}

pub fn run(
    resolver: &Resolver,
    options: &Options,
    scope: &Scope,
    destinations: &[Destination],
    out: &mut Output,
) -> Result<()> {
    let active = resolver.client.rails(options)?;
    let mut inactive = resolver.client.ports(options)?;
    inactive.retain(|port| {
        port.state < PortInfo::STATE_ACTIVE && active.iter().all(|it| it.port.name() != port.name())
    });
    let inactive = inactive.into_iter().map(|port| resolver.client.on(port));
    let rails = [active, inactive.collect()];
    for destination in destinations {
        let reports = match examine(resolver, &rails, scope, destination, out) {
            Ok(reports) => reports,
            Err(error) => {
                report_failure(destination, error, out)?;
                continue;
            }
        };
        let (facts, report) = &reports[0];
        let other = |(facts, report): &(Facts, Report)| {
            merge(
                describe_port(facts),
                json!({
                    "peer": remote(facts).map(|remote| remote.name.trim_matches('"')),
                    "cause": report.cause().words().0,
                }),
            )
        };
        let question = json!({
            "destination": destination.to_string(),
            "pkey": facts.pkey.map(|pkey| pkey.0),
            "other_rails": Vec::from_iter(reports[1..].iter().map(other)),
        });
        let answer = merge(merge(describe_port(facts), question), report.describe());
        let shown = out.block(&answer, report::render);
        if report.cause() != Cause::None {
            out.fail(&anyhow!("{destination}: {}", report.cause().words().1));
        }
        shown?;
    }
    Ok(())
}
