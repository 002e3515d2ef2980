// SPDX-License-Identifier: GPL-2.0

//! Pings: the probes with which the module has a peer confirm a path, sent over umad.

use crate::{
    port::Port,
    sysfs::{self, Tables},
    umad::{Address, Traffic, Umad},
};
use anyhow::{Context, Result};
use sa::{
    mad::MAD_LEN,
    peer::{Probe, Responder},
    port::Snapshot,
    record::PathRecord,
};
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

/// How many probes are on the wire at once. More would only lengthen each round trip.
const WINDOW: usize = 64;

/// Returns where a probe goes, unless the port lacks the path's P_Key or source GID.
pub fn address(probe: &Probe, port: &Snapshot, tables: &Tables) -> Option<Address> {
    let (pkey_index, _) = tables.partition(probe.path.pkey)?;
    Address::new(&probe.attributes(port), 1, pkey_index, tables)
}

pub fn mad(tid: u32) -> Vec<u8> {
    let mut mad = Probe::header(tid.into()).to_bytes().to_vec();
    mad.resize(MAD_LEN, 0);
    mad
}

pub fn responder(from: &Address) -> Responder {
    Responder {
        lid: from.lid(),
        gid: from.gid(),
    }
}

/// What came of the probes along one path.
#[derive(Clone, Debug, Default)]
pub struct Echoes {
    pub sent: u32,
    pub received: u32,
    /// The shortest round trip, which includes the least time in queues.
    pub rtt: Option<Duration>,
}

/// Sends `count` probes along each path, and waits `timeout_ms` for each. `on_end` is called as each
/// probe ends. A path that the port cannot send along gets none.
pub fn ping(
    port: &Port,
    paths: &[PathRecord],
    count: u32,
    timeout_ms: u32,
    mut on_end: impl FnMut(),
) -> Result<Vec<Echoes>> {
    let umad = Umad::open(port)?;
    let agent = umad.register(Traffic::General)?;
    let tables = Tables::read(port)?;
    let snapshot = sysfs::snapshot(port)?;
    let mut echoes = vec![Echoes::default(); paths.len()];
    let mut queue = (1..).zip((0..count).flat_map(|_| 0..paths.len()));
    let mut on_wire = HashMap::new();
    loop {
        while on_wire.len() < WINDOW {
            let Some((tid, index)) = queue.next() else {
                break;
            };
            let path = paths[index];
            if let Some(to) = address(&Probe { tid, path }, &snapshot, &tables) {
                on_wire.insert(tid, (index, Instant::now()));
                (umad.send(agent, to, &mad(tid), timeout_ms, 1)).context("cannot send a ping")?;
                echoes[index].sent += 1;
            }
        }
        if on_wire.is_empty() {
            return Ok(echoes);
        }
        let Some(ended) = umad.await_end(timeout_ms)? else {
            on_wire.drain().for_each(|_| on_end());
            continue;
        };
        let Some((index, sent)) = on_wire.remove(&ended.tid) else {
            continue;
        };
        if (ended.reply).is_some_and(|(from, _)| responder(&from).is_end_of(&paths[index])) {
            let echo = &mut echoes[index];
            echo.received += 1;
            echo.rtt = echo.rtt.into_iter().chain([sent.elapsed()]).min();
        }
        on_end();
    }
}
