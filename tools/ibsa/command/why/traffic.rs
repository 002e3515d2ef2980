// SPDX-License-Identifier: GPL-2.0

//! Pings the peer, and reads the counters of both routes before and after.

use crate::{
    client::Client,
    counters::Reader,
    probe,
    why::facts::{Place, PortCounters, Route},
};
use anyhow::Result;
use sa::record::PathRecord;
use std::collections::BTreeMap;

/// A link that loses a tenth of its packets loses one of these, or its answer, in 99 of 100 runs.
const PINGS: u32 = 24;
const LONGEST_WAIT_MS: u32 = 2_000;

type Pings = Result<(u32, u32), String>;

fn ping(client: &Client, path: Result<PathRecord, &str>) -> Pings {
    let timeout_ms = client.remaining_ms().min(LONGEST_WAIT_MS);
    let echoes = probe::ping(&client.port, &[path?], PINGS, timeout_ms, || {});
    let echoes = echoes.map_err(|error| format!("{error:#}"))?;
    match echoes.first().filter(|echoes| echoes.sent > 0) {
        Some(echoes) => Ok((echoes.sent, echoes.received)),
        None => Err("this port lacks the path's P_Key".into()),
    }
}

/// `path` is what to ping along, or why there is nothing.
pub fn test<'a>(
    client: &Client,
    path: Result<PathRecord, &str>,
    routes: impl Iterator<Item = &'a Route>,
) -> (Pings, Result<Vec<PortCounters>, String>) {
    let cables = routes.flat_map(|route| &route.cables);
    let ends: BTreeMap<&Place, &Place> =
        (cables.flat_map(|cable| [(&cable.from, &cable.to), (&cable.to, &cable.from)])).collect();
    let ports = Vec::from_iter(ends.keys().map(|place| (place.lid, place.port)));
    let first = Reader::open(&client.port, client.remaining_ms())
        .and_then(|mut reader| Ok((reader.read(&ports)?, reader)));
    let pings = ping(client, path);
    let counters = first.and_then(|(before, mut reader)| {
        // A port that was silent would only cost another timeout.
        let answered = ports.iter().zip(&before).filter(|(_, it)| it.is_some());
        let answered = Vec::from_iter(answered.map(|(port, _)| *port));
        let mut after = reader.read(&answered)?.into_iter();
        let port = |((place, far), before): ((&Place, &Place), Option<_>)| PortCounters {
            place: place.clone(),
            far: far.clone(),
            readings: before.and_then(|before| Some([before, after.next()??])),
        };
        Ok(ends.into_iter().zip(before).map(port).collect())
    });
    (pings, counters.map_err(|error| format!("{error:#}")))
}
