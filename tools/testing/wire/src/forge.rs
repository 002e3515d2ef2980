// SPDX-License-Identifier: GPL-2.0

//! Makes the packets that OpenSM never sends.

use crate::{
    cli::{Answer, Notice, Redirection},
    filter::ATTRIBUTES,
    host::Host,
    layout::{Envelope, Grh},
    packet::*,
};
use anyhow::{ensure, Result};
use zerocopy::FromZeros;

const SEGMENT_SIZE: usize = MAD_SIZE - RECORDS;
const PATH_RECORD: u16 = 0x35;

/// A packet back to the sender of `request`, with its MAD header and nothing else.
pub fn reply(request: &Packet) -> Packet {
    let asked = request.envelope;
    let mut envelope = Envelope {
        dlid: asked.slid,
        slid: asked.dlid,
        dqpn: asked.sqpn,
        sqpn: asked.dqpn,
        qkey: GSI_QKEY,
        ..asked
    };
    (envelope.grh.sgid, envelope.grh.dgid) = (asked.grh.dgid, asked.grh.sgid);
    let mut payload = request.payload.clone();
    payload.truncate(RECORDS);
    payload.resize(MAD_SIZE, 0);
    payload[RMPP].fill(0);
    payload[METHOD] = RESPONSE
        | if payload[METHOD] == SET {
            GET
        } else {
            payload[METHOD]
        };
    Packet {
        from: request.to.clone(),
        to: request.from.clone(),
        envelope,
        payload,
        forged: true,
    }
}

/// The reply to a request. For a table, its header and the records.
pub fn answer(request: &Packet, answer: &Answer) -> (Packet, Option<Vec<u8>>) {
    let mut packet = reply(request);
    packet.envelope.slid = answer.slid.unwrap_or(packet.envelope.slid);
    put(
        &mut packet.payload,
        STATUS.start,
        &answer.status.to_be_bytes(),
    );
    if request.byte(METHOD) == GET_MULTI {
        put(
            &mut packet.payload,
            ATTRIBUTE.start,
            &PATH_RECORD.to_be_bytes(),
        );
    }
    let record = match &answer.data {
        Some(data) => {
            let mut record = data.0.clone();
            record.resize(record.len().next_multiple_of(8), 0);
            record
        }
        None => {
            let known = ATTRIBUTES
                .iter()
                .find(|known| u64::from(known.1) == request.field(ATTRIBUTE));
            let size = known.map_or(SEGMENT_SIZE, |known| known.2);
            (RECORDS..RECORDS + size)
                .map(|offset| request.byte(offset))
                .collect()
        }
    };
    let is_table = matches!(request.byte(METHOD), GET_TABLE | GET_MULTI) && answer.status == 0;
    let words = if is_table && answer.records == 0 {
        0
    } else {
        record.len() as u16 / 8
    };
    put(
        &mut packet.payload,
        RECORD_WORDS.start,
        &words.to_be_bytes(),
    );
    put(&mut packet.payload, RECORDS, &record);
    (
        packet,
        is_table.then(|| record.repeat(answer.records.into())),
    )
}

pub fn redirection(request: &Packet, target: Redirection) -> Packet {
    const STATUS_REDIRECT: [u8; 2] = [0, 2];
    const CLASS_PORT_INFO: [u8; 2] = [0, 1];
    let mut packet = reply(request);
    let mad = &mut packet.payload;
    mad[METHOD] = GET | RESPONSE;
    put(mad, STATUS.start, &STATUS_REDIRECT);
    put(mad, ATTRIBUTE.start, &CLASS_PORT_INFO);
    put(mad, RECORD_WORDS.start, &[0, 9]);
    put(mad, RECORDS, &[1, 2]);
    put(mad, RECORDS + 28, &target.lid.to_be_bytes());
    put(mad, RECORDS + 30, &request.envelope.pkey.to_be_bytes());
    put(mad, RECORDS + 32, &target.qpn.to_be_bytes());
    put(mad, RECORDS + 36, &target.qkey.to_be_bytes());
    packet
}

fn set_rmpp(mad: &mut [u8], kind: u8, flags: u8, segment: usize, last_word: usize) {
    const ACTIVE: u8 = 1;
    put(mad, RMPP.start, &[1, kind, ACTIVE | flags, 0]);
    put(mad, SEGMENT.start, &(segment as u32).to_be_bytes());
    put(mad, WINDOW.start, &(last_word as u32).to_be_bytes());
}

/// Acknowledges a request that came by RMPP.
pub fn acknowledgement(request: &Packet) -> Packet {
    let (mut packet, segment) = (reply(request), request.segment() as usize);
    set_rmpp(&mut packet.payload, RMPP_ACK, 0, segment, segment + 1);
    packet
}

pub fn report(host: &Host, notice: &Notice, tid: u64) -> Result<Packet> {
    const DETAILS: usize = RECORDS + 10;
    const GENERIC_FROM_THE_SM: [u8; 4] = [0x83, 0, 0, 4];
    let port = &host.port;
    let mut mad = vec![0; MAD_SIZE];
    put(&mut mad, 0, &[1, SA_CLASS, 2, REPORT]);
    put(&mut mad, TID.start, &tid.to_be_bytes());
    put(&mut mad, ATTRIBUTE.start, &[0, 2]);
    put(&mut mad, RECORD_WORDS.start, &[0, 10]);
    put(&mut mad, RECORDS, &GENERIC_FROM_THE_SM);
    put(&mut mad, RECORDS + 4, &notice.trap.to_be_bytes());
    put(&mut mad, RECORDS + 6, &port.sm_lid.to_be_bytes());
    if let Some(gid) = notice.gid {
        put(&mut mad, DETAILS + 6, &gid.octets());
    }
    if let Some(details) = &notice.details {
        ensure!(details.0.len() <= 54, "DataDetails has 54 bytes");
        put(&mut mad, DETAILS, &details.0);
    }
    let mut envelope = Envelope {
        dlid: port.lid,
        slid: notice.slid.unwrap_or(port.sm_lid),
        dqpn: 1,
        sqpn: 1,
        qkey: GSI_QKEY,
        pkey: 0xffff,
        ..Envelope::new_zeroed()
    };
    if host.plug.as_ref().is_some_and(|plug| plug.grh_required) {
        envelope.has_grh = 1;
        envelope.grh = Grh::new(0, 0, 0, MAD_SIZE);
        envelope.grh.dgid = port.gid(0).to_be_bytes();
        put(&mut envelope.grh.sgid, 0, &port.subnet_prefix.to_be_bytes());
        put(
            &mut envelope.grh.sgid,
            8,
            &crate::host::SA_GUID.to_be_bytes(),
        );
    }
    Ok(Packet {
        from: None,
        to: None,
        envelope,
        payload: mad,
        forged: true,
    })
}

/// A port's request to the SA for these GUIDs in these slots of its first block.
pub fn alias_request(host: &Host, aliases: impl Iterator<Item = (usize, u64)>, tid: u64) -> Packet {
    const LID_AND_BLOCK: u64 = 0b11;
    const FIRST_GUID: u64 = 1 << 4;
    let port = &host.configured;
    let (mut mad, mut mask) = (vec![0; MAD_SIZE], LID_AND_BLOCK);
    put(&mut mad, 0, &[1, SA_CLASS, 2, SET]);
    put(&mut mad, TID.start, &tid.to_be_bytes());
    put(&mut mad, ATTRIBUTE.start, &GUID_INFO_RECORD.to_be_bytes());
    put(&mut mad, RECORDS, &port.lid.to_be_bytes());
    for (slot, guid) in aliases {
        mask |= FIRST_GUID << slot;
        put(&mut mad, RECORDS + 8 + slot * 8, &guid.to_be_bytes());
    }
    put(&mut mad, MASK.start, &mask.to_be_bytes());
    Packet {
        from: None,
        to: None,
        envelope: Envelope {
            dlid: port.sm_lid,
            slid: port.lid,
            dqpn: 1,
            sqpn: 1,
            qkey: GSI_QKEY,
            pkey: port.pkeys[0],
            ..Envelope::new_zeroed()
        },
        payload: mad,
        forged: false,
    }
}

/// The sending side of an RMPP transfer. It sends no segment twice.
pub struct Transfer {
    header: Packet,
    records: Vec<u8>,
    sent: usize,
}

impl Transfer {
    pub fn new(mut header: Packet, records: Vec<u8>) -> Self {
        header.payload.resize(RECORDS, 0);
        Self {
            header,
            records,
            sent: 0,
        }
    }

    /// A transfer of the packet's first record, repeated and cut to `size` bytes.
    pub fn resized(packet: Packet, size: usize) -> Self {
        let record = match packet.field(RECORD_WORDS) as usize * 8 {
            0 => SEGMENT_SIZE,
            size => size,
        };
        let records = (0..size)
            .map(|offset| packet.byte(RECORDS + offset % record))
            .collect();
        Self::new(packet, records)
    }

    pub fn segments(&self) -> usize {
        self.records.len().div_ceil(SEGMENT_SIZE).max(1)
    }

    /// The segments not yet sent, up to the one numbered `window`.
    pub fn advance(&mut self, window: usize) -> Vec<Packet> {
        let first = self.sent + 1;
        self.sent = window.min(self.segments()).max(self.sent);
        (first..=self.sent)
            .map(|number| self.segment(number))
            .collect()
    }

    fn segment(&self, number: usize) -> Packet {
        const FIRST: u8 = 2;
        const LAST: u8 = 4;
        // PayloadLength counts the SA header of each segment.
        const SA_HEADER: usize = RECORDS - RMPP.end;
        let data = self
            .records
            .chunks(SEGMENT_SIZE)
            .nth(number - 1)
            .unwrap_or_default();
        let whole = self.records.len() + SA_HEADER * self.segments();
        let (flags, length) = match (number == 1, number == self.segments()) {
            (true, true) => (FIRST | LAST, whole),
            (true, false) => (FIRST, whole),
            (false, true) => (LAST, data.len() + SA_HEADER),
            (false, false) => (0, 0),
        };
        let mut packet = self.header.clone();
        packet.payload.extend(data);
        packet.payload.resize(MAD_SIZE, 0);
        set_rmpp(&mut packet.payload, RMPP_DATA, flags, number, length);
        packet
    }
}
