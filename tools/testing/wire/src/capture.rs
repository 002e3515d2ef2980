// SPDX-License-Identifier: GPL-2.0

//! Writes packets as ibdump does: ERF records of type InfiniBand in a pcap file.

use crate::packet::Packet;
use anyhow::{Context, Result};
use std::{fs::File, io::Write, path::Path, time::UNIX_EPOCH};
use zerocopy::IntoBytes;

pub struct Capture(File);

impl Capture {
    pub fn create(path: &Path) -> Result<Self> {
        const LINKTYPE_ERF: u32 = 197;
        let mut file = File::create(path).with_context(|| path.display().to_string())?;
        let version = [2u16, 4];
        let rest = [0, 0, 65_535, LINKTYPE_ERF];
        file.write_all(
            &[
                0xa1b2_c3d4_u32.as_bytes(),
                version.as_bytes(),
                rest.as_bytes(),
            ]
            .concat(),
        )?;
        Ok(Self(file))
    }

    pub fn write(&mut self, packet: &Packet) -> Result<()> {
        const INFINIBAND_OF_VARYING_LENGTH: [u8; 2] = [21, 4];
        const ERF_HEADER: usize = 16;
        let (frame, now) = (frame(packet), UNIX_EPOCH.elapsed()?);
        let size = (ERF_HEADER + frame.len()) as u32;
        let fraction = (u64::from(now.subsec_nanos()) << 32) / 1_000_000_000;
        let record = [
            [now.as_secs() as u32, now.subsec_micros(), size, size].as_bytes(),
            &((now.as_secs() << 32) | fraction).to_le_bytes(),
            &INFINIBAND_OF_VARYING_LENGTH,
            &(size as u16).to_be_bytes(),
            &[0, 0],
            &(frame.len() as u16).to_be_bytes(),
            &frame,
        ]
        .concat();
        Ok(self.0.write_all(&record)?)
    }
}

/// The packet from its LRH to its VCRC. Both checksums are 0.
fn frame(packet: &Packet) -> Vec<u8> {
    const UD_SEND_ONLY: u8 = 0x64;
    let envelope = &packet.envelope;
    let (next_header, grh) = match envelope.has_grh {
        0 => (2, &[][..]),
        _ => (3, envelope.grh.as_bytes()),
    };
    let padding = packet.payload.len().wrapping_neg() % 4;
    let words = (8 + grh.len() + 12 + 8 + packet.payload.len() + padding + 4) / 4;
    [
        &[0, (envelope.sl << 4) | next_header][..],
        &envelope.dlid.to_be_bytes(),
        &(words as u16).to_be_bytes(),
        &envelope.slid.to_be_bytes(),
        grh,
        &[UD_SEND_ONLY, (padding as u8) << 4],
        &envelope.pkey.to_be_bytes(),
        &envelope.dqpn.to_be_bytes(),
        &[0; 4],
        &envelope.qkey.to_be_bytes(),
        &envelope.sqpn.to_be_bytes(),
        &packet.payload,
        &[0; 9][..padding + 6],
    ]
    .concat()
}
