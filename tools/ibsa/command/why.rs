// SPDX-License-Identifier: GPL-2.0

//! `ibsa why`. The modules here gather the facts, and [`crate::why`] judges them.

use super::report_failure;
use crate::{
    client::Client,
    destination::{Destination, Resolver},
    options::{Options, Scope},
    output::{merge, Output},
    why::{
        facts::{Facts, Sa, Sought},
        report::{self, Cause, Report},
        verdict,
    },
};
use anyhow::{anyhow, Result};
use serde_json::{json, Value};

mod cache;
mod find;
mod ip;
mod ipoib;
mod local;
mod survey;
mod traffic;

/// Orders the rails' reports. The first is shown: one that found the peer, and the worst of those.
fn rank((facts, report): &(Facts, Report)) -> (bool, bool, Cause) {
    let is_found = matches!(facts.sa, Sa::Answers(Sought::Found(_)));
    let cause = report.cause();
    (!is_found, cause == Cause::UnknownDestination, cause)
}

/// Examines the destination on each rail. A rail may fail to, as long as one does not.
fn examine(
    resolver: &Resolver,
    rails: &[Client],
    scope: &Scope,
    destination: &Destination,
    out: &Output,
) -> Result<Vec<(Facts, Report)>> {
    let mut reports = Vec::new();
    let mut errors = Vec::new();
    for peer in resolver.views(&resolver.locate(destination)?, rails) {
        match survey::gather(resolver, &peer, destination, peer.scope(scope)) {
            Ok(facts) => {
                let report = verdict::judge(&facts);
                reports.push((facts, report));
            }
            Err(error) => errors.push((peer.client.port.name(), error)),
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
    let rails = resolver.client.rails(options)?;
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
                json!({ "cause": report.cause().words().0 }),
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
