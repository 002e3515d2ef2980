// SPDX-License-Identifier: GPL-2.0

//! `ibsa ping`.

mod paths;
mod suspect;

use crate::{
    arguments::Ping,
    client::Client,
    destination::{list, Destination, Resolver},
    failure,
    options::Options,
    output::{self, escape, Output},
    probe::{self, Echoes},
};
use anyhow::{ensure, Result};
use indicatif::ProgressBar;
use paths::{Found, PathFinder};
use sa::{peer::Probe, record::PathRecord};
use serde_json::{json, Value};
use std::collections::BTreeMap;
use suspect::Suspect;

/// With more destinations than this, the text has only the summary.
const MAX_ROWS: usize = 16;
/// Each dead host takes seconds of ARP, so this many are asked together. The kernel's table of
/// neighbours holds 1,024 by default.
const NEIGHBOURS_AT_ONCE: usize = 128;
const COLUMNS: [&str; 7] = [
    "destination",
    "device",
    "port",
    "dlid",
    "sent",
    "received",
    "rtt_us",
];

/// What came of one port of a destination.
struct Outcome<'a> {
    destination: &'a Destination,
    found: Result<Found>,
    echoes: Echoes,
}

impl Outcome<'_> {
    fn is_on(&self, rail: &Client) -> bool {
        let is_it = |found: &Found| {
            found.port.raw_device == rail.port.raw_device && found.port.number == rail.port.number
        };
        self.found.as_ref().is_ok_and(is_it)
    }

    fn path(&self) -> Option<PathRecord> {
        Some(self.found.as_ref().ok()?.path)
    }

    /// Returns why the destination never answered.
    fn error(&self) -> Option<String> {
        Some(match (&self.found, &self.echoes) {
            (Err(error), _) => format!("{error:#}"),
            (_, Echoes { sent: 0, .. }) => "the port lacks the path's P_Key or source GID".into(),
            (_, Echoes { received: 0, .. }) => "no answer".into(),
            _ => return None,
        })
    }

    fn describe(&self, suspects: &[Suspect]) -> Value {
        let found = self.found.as_ref().ok();
        let is_lossy = self.echoes.received < self.echoes.sent;
        let suspect = suspects.iter().find(|it| is_lossy && self.is_on(&it.rail));
        json!({
            "destination": self.destination.to_string(),
            "device": found.map(|found| &found.port.device),
            "port": found.map(|found| found.port.number),
            "dgid": self.path().map(|path| path.dgid.to_string()),
            "dlid": self.path().map(|path| path.dlid.0),
            "sent": self.echoes.sent,
            "received": self.echoes.received,
            "rtt_us": self.echoes.rtt.map(|rtt| rtt.as_micros() as u64),
            "error": self.error(),
            "errno": self.found.as_ref().err().and_then(failure::errno),
            "suspect_link": suspect.map(Suspect::describe),
        })
    }
}

/// Returns a line for each kind of outcome, with the names folded.
fn summary(outcomes: &[Outcome<'_>], suspects: &[Suspect]) -> String {
    let mut groups: BTreeMap<(u8, String), Vec<String>> = BTreeMap::new();
    for outcome in outcomes {
        let Echoes { sent, received, .. } = outcome.echoes;
        let kind = match (&outcome.found, outcome.error()) {
            (Ok(found), None) if received == sent => {
                (0, format!("answered on {}", found.port.name()))
            }
            (Ok(found), None) => (1, format!("lost some pings on {}", found.port.name())),
            (Ok(found), Some(_)) => (2, format!("never answered on {}", found.port.name())),
            (Err(_), _) => (3, "not found".into()),
        };
        groups
            .entry(kind)
            .or_default()
            .push(outcome.destination.to_string());
    }
    let line = |((_, kind), names): ((u8, String), Vec<String>)| {
        format!("{} {kind}: {}", names.len(), list::fold(&names))
    };
    let lines = groups
        .into_iter()
        .map(line)
        .chain(suspects.iter().map(Suspect::to_string));
    lines.map(|line| escape(&line) + "\n").collect()
}

pub fn run(
    resolver: &Resolver,
    options: &Options,
    want: &Ping,
    destinations: &[Destination],
    out: &mut Output,
) -> Result<()> {
    let rails = resolver.client.rails(options)?;
    let count = destinations.len() as u64;
    // Each destination takes one step to find, and one for each ping. It shows only on a terminal.
    let progress = match count {
        1 if want.count <= 100 => ProgressBar::hidden(),
        _ => ProgressBar::new(count * (1 + u64::from(want.count))),
    };
    let mut finder = PathFinder::new(resolver, &rails, want.scope, destinations.len());
    let mut outcomes = Vec::new();
    for batch in destinations.chunks(NEIGHBOURS_AT_ONCE) {
        let locate = |destination| {
            let mut peer = resolver.locate(destination)?;
            peer.solicit().map(|()| peer)
        };
        for (destination, peer) in batch.iter().zip(Vec::from_iter(batch.iter().map(locate))) {
            let ports = peer.map_or_else(|error| vec![Err(error)], |peer| finder.find(&peer));
            outcomes.extend(ports.into_iter().map(|found| Outcome {
                destination,
                found,
                echoes: Echoes::default(),
            }));
            progress.inc(1);
        }
    }

    let mut suspects = Vec::new();
    for port in resolver.client.all_ports()? {
        let rail = resolver.client.on(port);
        let mut own = Vec::from_iter(outcomes.iter_mut().filter(|outcome| outcome.is_on(&rail)));
        let paths = Vec::from_iter(own.iter().filter_map(|outcome| outcome.path()));
        if paths.is_empty() {
            continue;
        }
        let step = || progress.inc(1);
        let echoes = probe::ping(&rail.port, &paths, want.count, Probe::TIMEOUT.0, step)?;
        suspects.extend(suspect::find(&rail, resolver.names(), &paths, &echoes)?);
        for (outcome, echoes) in own.iter_mut().zip(echoes) {
            outcome.echoes = echoes;
        }
    }
    progress.finish_and_clear();

    let rows = || outcomes.iter().map(|outcome| outcome.describe(&suspects));
    let shown = match (out.is_json(), outcomes.len()) {
        (true, _) => out.stream(rows().map(|row| output::to_json(&row))),
        (false, ..=MAX_ROWS) => {
            let table = output::table_lines(rows, &COLUMNS);
            out.stream(table.chain((outcomes.len() > 1).then(|| summary(&outcomes, &suspects))))
        }
        (false, _) => out.write(&summary(&outcomes, &suspects)),
    };
    let mut causes: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for outcome in outcomes.iter().filter(|outcome| outcome.found.is_err()) {
        let names = causes
            .entry(outcome.error().unwrap_or_default())
            .or_default();
        names.push(outcome.destination.to_string());
    }
    for (cause, names) in causes {
        out.note(&format!("{}: {cause}", list::fold(names)));
    }
    let failed = outcomes.iter().filter_map(Outcome::error).count();
    ensure!(
        failed == 0,
        "{failed} of {} never answered; \"ibsa why\" examines one",
        outcomes.len()
    );
    shown
}
