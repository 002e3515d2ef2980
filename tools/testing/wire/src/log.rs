// SPDX-License-Identifier: GPL-2.0

//! The record of the packets that were sent.

use crate::{
    bystander::CM_CLASS,
    capture::Capture,
    fabric::report,
    filter::Filter,
    packet::{End, Packet, ATTRIBUTE, CLASS, MAD_SIZE, MASK, METHOD, RECORDS, STATUS, TID},
};
use anyhow::{ensure, Result};
use serde_json::{json, Value};
use std::{net::Ipv6Addr, ops::Range, time::Instant};

const CAPACITY: usize = 131_072;
const CONNECT_REQUEST: u64 = 0x10;
const SERVICE_ID: Range<usize> = 32..40;

pub struct Entry {
    /// With no more of its payload than a MAD has.
    pub packet: Packet,
    length: usize,
    microseconds: u64,
    fate: &'static str,
}

pub struct Log {
    entries: Vec<Entry>,
    overflowed: bool,
    start: Instant,
    pub capture: Option<Capture>,
}

impl Log {
    pub fn new() -> Self {
        Self {
            entries: Vec::new(),
            overflowed: false,
            start: Instant::now(),
            capture: None,
        }
    }

    pub fn record(&mut self, mut packet: Packet, fate: &'static str) {
        // A connection's packets do not have InfiniBand's format.
        if let (Some(capture), false) = (&mut self.capture, packet.envelope.is_reliable()) {
            report(capture.write(&packet));
        }
        self.overflowed |= self.entries.len() == CAPACITY;
        if !self.overflowed {
            let (length, microseconds) = (
                packet.payload.len(),
                self.start.elapsed().as_micros() as u64,
            );
            packet.payload.truncate(MAD_SIZE);
            packet.payload.shrink_to_fit();
            self.entries.push(Entry {
                packet,
                length,
                microseconds,
                fate,
            });
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.overflowed = false;
    }

    pub fn select<'a>(&'a self, filter: &'a Filter) -> Result<impl Iterator<Item = &'a Entry>> {
        ensure!(
            !self.overflowed,
            "more than {CAPACITY} packets were sent since `wire clear`"
        );
        Ok(self
            .entries
            .iter()
            .filter(|entry| filter.matches(&entry.packet)))
    }
}

impl Entry {
    pub fn describe(&self) -> Value {
        let (packet, envelope) = (&self.packet, &self.packet.envelope);
        let name = |end: &Option<End>| end.as_ref().map(|end| end.name.to_string());
        let gid = |gid: [u8; 16]| (envelope.has_grh != 0).then(|| Ipv6Addr::from(gid).to_string());
        let mut value = json!({
            "time_us": self.microseconds,
            "from": name(&packet.from),
            "to": name(&packet.to),
            "slid": envelope.slid,
            "dlid": envelope.dlid,
            "sl": envelope.sl,
            "pkey": envelope.pkey,
            "sqpn": envelope.sqpn,
            "dqpn": envelope.dqpn,
            "sgid": gid(envelope.grh.sgid),
            "dgid": gid(envelope.grh.dgid),
            "length": self.length,
            "forged": packet.forged,
            "fate": self.fate,
        });
        if packet.is_mad() {
            value["class"] = packet.byte(CLASS).into();
            value["method"] = packet.byte(METHOD).into();
            value["attr"] = packet.field(ATTRIBUTE).into();
            value["status"] = packet.field(STATUS).into();
            value["segment"] = packet.segment().into();
            value["tid"] = format!("{:016x}", packet.field(TID)).into();
            value["mask"] = format!("{:016x}", packet.field(MASK)).into();
            value["data"] = hex::encode(packet.payload.get(RECORDS..).unwrap_or_default()).into();
            if packet.byte(CLASS) == CM_CLASS && packet.field(ATTRIBUTE) == CONNECT_REQUEST {
                value["service_id"] = format!("{:016x}", packet.field(SERVICE_ID)).into();
            }
        }
        value
    }
}
