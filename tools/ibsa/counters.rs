// SPDX-License-Identifier: GPL-2.0

//! A port's error and discard counters, from its PortCounters (`include/rdma/ib_pma.h`).

use crate::{
    port::Port,
    sysfs::Tables,
    umad::{Address, Agent, Traffic, Umad},
};
use anyhow::{Context, Result};
use sa::{mad::MAD_LEN, Lid, PKey};
use serde_json::Value;

const PERFORMANCE_CLASS: u8 = 4;
const GET: u8 = 1;
const PORT_COUNTERS: u8 = 0x12;
/// Where the attribute starts in a MAD of that class.
const DATA: usize = 64;

/// A counter: its name in `perfquery`, its key in JSON, and its first bit and width.
#[derive(Debug, PartialEq, Eq)]
pub struct Counter {
    pub name: &'static str,
    key: &'static str,
    bit: usize,
    width: usize,
}

const fn counter(name: &'static str, key: &'static str, bit: usize, width: usize) -> Counter {
    Counter {
        name,
        key,
        bit,
        width,
    }
}

/// Counts packets that a congested or stalled port threw away, which no cable causes.
pub const DISCARDS: Counter = counter("PortXmitDiscards", "port_xmit_discards", 112, 16);

/// The counters that show a fault at their own port. Left out are those that count another link's
/// faults, or rise on a sound fabric: remote physical errors, relay errors and dropped SMPs.
const COUNTERS: [Counter; 7] = [
    counter("SymbolErrorCounter", "symbol_error", 32, 16),
    counter("LinkErrorRecoveryCounter", "link_error_recovery", 48, 8),
    counter("LinkDownedCounter", "link_downed", 56, 8),
    counter("PortRcvErrors", "port_rcv_errors", 64, 16),
    counter(
        "LocalLinkIntegrityErrors",
        "local_link_integrity_errors",
        152,
        4,
    ),
    counter(
        "ExcessiveBufferOverrunErrors",
        "excessive_buffer_overrun_errors",
        156,
        4,
    ),
    DISCARDS,
];

/// The values of one port, in the order of [`COUNTERS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters(pub [u16; COUNTERS.len()]);

impl Counters {
    /// Reads the attribute PortCounters.
    pub fn parse(data: &[u8; 24]) -> Self {
        Self(COUNTERS.map(|Counter { bit, width, .. }| {
            let word = u16::from_be_bytes([data[bit / 8], data[bit / 8 + 1]]);
            (word << (bit % 8)) >> (16 - width)
        }))
    }

    fn all(self) -> impl Iterator<Item = (&'static Counter, u16)> {
        let counters: &[Counter] = &COUNTERS;
        counters.iter().zip(self.0)
    }

    /// Returns the counters that are not zero.
    pub fn raised(self) -> impl Iterator<Item = (&'static Counter, u16)> {
        self.all().filter(|&(_, value)| value != 0)
    }

    /// Returns by how much each counter has risen.
    pub fn since(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|i| {
            self.0[i].saturating_sub(earlier.0[i])
        }))
    }

    /// Returns the counters that have reached their limit, where they stop.
    pub fn saturated(self) -> impl Iterator<Item = &'static Counter> {
        let full = self
            .all()
            .filter(|(it, value)| *value == u16::MAX >> (16 - it.width));
        full.map(|(counter, _)| counter)
    }

    pub fn describe(self) -> Value {
        self.all().map(|(it, value)| (it.key, value)).collect()
    }
}

/// Asks other ports' performance agents.
pub struct Reader {
    umad: Umad,
    agent: Agent,
    pkey_index: u16,
    timeout_ms: u32,
    last_tid: u32,
}

impl Reader {
    /// The request may have to cross the very link that loses packets.
    const ATTEMPTS: u32 = 8;
    const LONGEST_WAIT_MS: u32 = 2_000;

    pub fn open(port: &Port, timeout_ms: u32) -> Result<Self> {
        let umad = Umad::open(port)?;
        let partition = Tables::read(port)?.partition(PKey::DEFAULT);
        Ok(Self {
            agent: umad.register(Traffic::General)?,
            umad,
            pkey_index: partition
                .context("the port is outside the default partition")?
                .0,
            timeout_ms: timeout_ms.min(Self::LONGEST_WAIT_MS),
            last_tid: 0,
        })
    }

    /// Reads the ports of a route at once, each given by its node's LID and its number. A port
    /// that does not answer has none.
    pub fn read(&mut self, ports: &[(Lid, u8)]) -> Result<Vec<Option<Counters>>> {
        let first_tid = self.last_tid + 1;
        for &(lid, number) in ports {
            self.last_tid += 1;
            let mut mad = [0; MAD_LEN];
            mad[..4].copy_from_slice(&[1, PERFORMANCE_CLASS, 1, GET]);
            mad[12..16].copy_from_slice(&self.last_tid.to_be_bytes());
            mad[17] = PORT_COUNTERS;
            mad[DATA + 1] = number;
            let to = Address::at(lid, self.pkey_index);
            (self
                .umad
                .send(self.agent, to, &mad, self.timeout_ms, Self::ATTEMPTS))
            .context("this port may not send without a GRH; ask from a physical function")?;
        }
        let mut counters = vec![None; ports.len()];
        for _ in ports {
            let Some(ended) = self.umad.await_end(self.timeout_ms)? else {
                break;
            };
            let index = ended.tid.wrapping_sub(first_tid) as usize;
            if let Some((&(lid, _), (from, mad))) = ports.get(index).zip(ended.reply) {
                let is_sound = from.lid() == lid && mad.get(4..6) == Some(&[0, 0]);
                let data = mad.get(DATA..).and_then(<[u8]>::first_chunk);
                counters[index] = data.filter(|_| is_sound).map(Counters::parse);
            }
        }
        Ok(counters)
    }
}
