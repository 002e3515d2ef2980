// SPDX-License-Identifier: GPL-2.0

//! A packet on its way, and the fields of a MAD.
//!
//! These are offsets of the daemon's own and not ibsa's layouts, so that the lab cannot share a
//! mistake with what it tests. They also work on packets that have been cut short.

use crate::{cli::PortName, layout::Envelope};
use std::ops::Range;

pub const PERMISSIVE_LID: u16 = 0xffff;
pub const GSI_QKEY: u32 = 0x8001_0000;
pub const MAD_SIZE: usize = 256;

pub const CLASS: usize = 1;
pub const METHOD: usize = 3;
pub const STATUS: Range<usize> = 4..6;
pub const TID: Range<usize> = 8..16;
pub const ATTRIBUTE: Range<usize> = 16..18;
pub const RMPP: Range<usize> = 24..36;
pub const SEGMENT: Range<usize> = 28..32;
pub const WINDOW: Range<usize> = 32..36;
pub const RECORD_WORDS: Range<usize> = 44..46;
pub const MASK: Range<usize> = 48..56;
pub const RECORDS: usize = 56;

pub const SA_CLASS: u8 = 3;
pub const GET: u8 = 0x01;
pub const SET: u8 = 0x02;
pub const REPORT: u8 = 0x06;
pub const GET_TABLE: u8 = 0x12;
pub const GET_MULTI: u8 = 0x14;
pub const DELETE: u8 = 0x15;
pub const RESPONSE: u8 = 0x80;

pub const GUID_INFO_RECORD: u16 = 0x30;

pub const RMPP_DATA: u8 = 1;
pub const RMPP_ACK: u8 = 2;

/// A big-endian field, or 0 if it is cut off.
pub fn be(bytes: &[u8], field: Range<usize>) -> u64 {
    bytes
        .get(field)
        .unwrap_or_default()
        .iter()
        .fold(0, |value, &byte| (value << 8) | u64::from(byte))
}

/// Writes as much of `value` as fits.
pub fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes
        .iter_mut()
        .skip(offset)
        .zip(value)
        .for_each(|(to, from)| *to = *from);
}

/// One end of a packet's way: the index of a host, and the port that was there at the time.
#[derive(Clone)]
pub struct End {
    pub host: usize,
    pub name: PortName,
}

#[derive(Clone)]
pub struct Packet {
    pub from: Option<End>,
    /// `None` for a multicast packet, or if no port has its DLID.
    pub to: Option<End>,
    pub envelope: Envelope,
    pub payload: Vec<u8>,
    pub forged: bool,
}

impl Packet {
    pub fn byte(&self, offset: usize) -> u8 {
        self.payload.get(offset).copied().unwrap_or(0)
    }

    pub fn set_byte(&mut self, offset: usize, value: u8) {
        put(&mut self.payload, offset, &[value]);
    }

    pub fn field(&self, field: Range<usize>) -> u64 {
        be(&self.payload, field)
    }

    pub fn is_multicast(&self) -> bool {
        (0xc000..PERMISSIVE_LID).contains(&self.envelope.dlid)
    }

    pub fn is_mad(&self) -> bool {
        (self.envelope.sqpn == 1 || self.envelope.dqpn == 1) && !self.envelope.is_reliable()
    }

    pub fn is_response(&self) -> bool {
        self.is_mad() && self.byte(METHOD) & RESPONSE != 0
    }

    pub fn is_sa(&self) -> bool {
        self.is_mad() && self.byte(CLASS) == SA_CLASS
    }

    /// The RMPP type, if the packet is part of a transfer.
    pub fn rmpp_type(&self) -> Option<u8> {
        (self.is_sa() && self.byte(RMPP.start + 2) & 1 != 0).then(|| self.byte(RMPP.start + 1))
    }

    /// Whether this is an SA MAD other than RMPP's acknowledgements, stops and aborts.
    pub fn is_sa_message(&self) -> bool {
        self.is_sa() && self.rmpp_type().is_none_or(|kind| kind == RMPP_DATA)
    }

    pub fn segment(&self) -> u64 {
        self.rmpp_type().map_or(0, |_| self.field(SEGMENT))
    }
}
