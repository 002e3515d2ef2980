// SPDX-License-Identifier: GPL-2.0

//! The cable that the routes of failing pings share, and those of sound ones avoid.

use crate::{
    client::Client, command::routes::Routes, counters::Reader, destination::NameMap, probe::Echoes,
    why::facts::Place,
};
use anyhow::Result;
use sa::record::PathRecord;
use serde_json::{json, Value};
use std::{collections::BTreeSet, fmt};

/// How many failing routes are followed, and how many sound ones. Each costs about 25 SMPs.
const SAMPLE: usize = 16;

/// A cable by its two ends, the lower first.
type Ends = [Place; 2];

pub struct Suspect {
    pub rail: Client,
    ends: Ends,
    /// How many of the failing routes cross it, of how many that were followed.
    crossed: (usize, usize),
    has_errors: bool,
}

impl Suspect {
    pub fn describe(&self) -> Value {
        let end = |end: &Place| json!({ "name": end.name.trim_matches('"'), "lid": end.lid.0, "port": end.port });
        self.ends.iter().map(end).collect()
    }
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [near, far] = &self.ends;
        let (crossed, followed) = self.crossed;
        write!(
            f,
            "Of {followed} failing routes that were followed, {crossed} share the cable from {near} to {far}"
        )?;
        f.write_str(match self.has_errors {
            true => ", which has counted errors.",
            false => ".",
        })
    }
}

/// Returns the cables, there and back, of a sample that is spread over all `paths`.
fn follow(routes: &mut Routes<'_>, paths: &[&PathRecord]) -> Vec<BTreeSet<Ends>> {
    let own = routes.own_lid();
    let cables_of = |path: &PathRecord| {
        let (there, arrival) = routes.probe(own, path.dlid).ok()?;
        let back = arrival.and_then(|node| routes.probe(node.lid, path.slid).ok());
        let cables = there
            .cables
            .into_iter()
            .chain(back.into_iter().flat_map(|it| it.0.cables));
        let ends = cables.map(|cable| {
            let mut ends = [cable.from, cable.to];
            ends.sort();
            ends
        });
        Some(ends.collect())
    };
    // Routing engines deal out links by LID, so an even stride could sample one link alone.
    let mut sample = paths.to_vec();
    sample.sort_by_key(|path| sa::time::mix(path.dlid.0.into()));
    sample
        .into_iter()
        .take(SAMPLE)
        .filter_map(cables_of)
        .collect()
}

/// Follows routes with SMPs, which cost the SA nothing. Without those there is no suspect.
pub fn find(
    rail: &Client,
    names: &NameMap,
    paths: &[PathRecord],
    echoes: &[Echoes],
) -> Result<Option<Suspect>> {
    let with_loss = |wanted: bool| {
        let all = paths.iter().zip(echoes).filter(|(_, it)| it.sent > 0);
        let chosen = all.filter(|(_, it)| (it.received < it.sent) == wanted);
        Vec::from_iter(chosen.map(|(path, _)| path))
    };
    let failing = with_loss(true);
    if failing.len() < 2 {
        return Ok(None);
    }
    let mut routes = Routes::new(rail, names, rail.port.lid()?);
    let failing = follow(&mut routes, &failing);
    let sound = follow(&mut routes, &with_loss(false));
    let crossing = |routes: &[BTreeSet<Ends>], ends: &Ends| {
        routes.iter().filter(|cables| cables.contains(ends)).count()
    };
    // In percent. Some pings cross a lossy cable by luck, so a sound route clears no cable alone.
    let share = |routes: &[_], ends: &Ends| 100 * crossing(routes, ends) / routes.len().max(1);
    let excess = |ends: &Ends| share(&failing, ends).saturating_sub(share(&sound, ends));
    let cables: BTreeSet<_> = failing.iter().flatten().collect();
    let shared = Vec::from_iter(cables.into_iter().filter(|ends| share(&failing, ends) > 50));

    // The routes through a bad cable often share others too. The counters tell them apart.
    let ports = Vec::from_iter(
        shared
            .iter()
            .copied()
            .flatten()
            .map(|end| (end.lid, end.port)),
    );
    let counters = Reader::open(&rail.port, rail.remaining_ms()).and_then(|mut it| it.read(&ports));
    let counters = counters.unwrap_or_else(|_| vec![None; ports.len()]);
    let errors = counters.chunks(2).map(|both| {
        let raised = both.iter().flatten().flat_map(|counters| counters.raised());
        raised.map(|(_, value)| u32::from(value)).sum::<u32>()
    });
    let worst = shared
        .into_iter()
        .zip(errors)
        // A cable that the sound routes cross too, such as this host's own, needs errors against it.
        .filter(|&(ends, errors)| excess(ends) > 50 || errors > 0)
        .max_by_key(|&(ends, errors)| (excess(ends) > 50, errors > 0, excess(ends), errors));
    Ok(worst.map(|(ends, errors)| Suspect {
        rail: rail.clone(),
        ends: ends.clone(),
        crossed: (crossing(&failing, ends), failing.len()),
        has_errors: errors > 0,
    }))
}
