// SPDX-License-Identifier: GPL-2.0

//! QP0: carries SMPs between the adapters and ibsim, and plays the parts of an SMA that it lacks.

use crate::{
    device::Event,
    fabric::Fabric,
    ibsim::Smp,
    layout::Envelope,
    packet::{be, put, ATTRIBUTE, CLASS, METHOD, PERMISSIVE_LID, RESPONSE, SET, STATUS, TID},
    topology::Port,
};
use anyhow::Result;
use std::ops::Range;
use zerocopy::FromZeros;

const LID_ROUTED: u8 = 0x01;
pub const DIRECTED_ROUTE: u8 = 0x81;
const TRAP_REPRESS: u8 = 0x07;
pub const NODE_INFO: u16 = 0x11;
const GUID_INFO: u16 = 0x14;
const PORT_INFO: u16 = 0x15;
const PKEY_TABLE: u16 = 0x16;
const MELLANOX_PORT_INFO: u16 = 0xff90;

const RETURNING: u8 = 0x80;
const HOP_POINTER: usize = 6;
const HOP_COUNT: usize = 7;
const MODIFIER: Range<usize> = 20..24;
/// The part of the modifier that names a port.
const PORT_NUMBER: usize = 23;
pub const DATA: Range<usize> = 64..128;
const FIRST_HOP: usize = 129;

/// Without this capability OpenSM never asks a port's clients to reregister.
pub const CAN_REREGISTER: u32 = 1 << 25;
/// The most GUIDs that the SM is told a host has. OpenSM sizes its table when it first sees a port,
/// so hosts claim this many before they have an adapter.
pub const GUID_CAP: usize = 128;

/// A request that waits for its response: one that the host sent, or one that its SM is to answer.
pub struct Pending {
    request: [u8; 256],
    /// The port that one from the host arrives at.
    target: Option<Port>,
}

/// ibsim writes its client's number over the top 16 bits of a TID.
fn sent_key(mad: &[u8]) -> u64 {
    be(mad, TID.start + 2..TID.end)
}

fn received_key(mad: &[u8]) -> u64 {
    be(mad, TID) | (1 << 63)
}

impl Fabric {
    pub fn smp_from_adapter(
        &mut self,
        from: usize,
        envelope: &Envelope,
        payload: &[u8],
    ) -> Result<()> {
        let mut smp = Smp::new(envelope.dlid, payload.try_into()?);
        // A virtual function has no QP0.
        if smp.mad[METHOD] == TRAP_REPRESS || self.hosts[from].function.is_some() {
            return Ok(());
        } else if smp.mad[METHOD] & RESPONSE == 0 {
            let (request, target) = (smp.mad, self.target(from, &smp));
            self.hosts[from]
                .smps
                .insert(sent_key(payload), Pending { request, target });
            if let (Some((node, _)), PORT_INFO | MELLANOX_PORT_INFO) =
                (target, be(payload, ATTRIBUTE) as u16)
            {
                self.renumber(from, node, &mut smp.mad[PORT_NUMBER]);
            }
        } else if let Some(pending) = self.hosts[from].smps.remove(&received_key(payload)) {
            let mut directed = pending.request;
            for field in [METHOD..STATUS.end, DATA] {
                put(&mut directed, field.start, &payload[field]);
            }
            directed[STATUS.start] |= RETURNING;
            smp = Smp::new(PERMISSIVE_LID, directed);
        }
        if smp.mad[CLASS] == DIRECTED_ROUTE {
            smp.mad[HOP_POINTER] = 0;
        }
        self.hosts[from].client.send(&smp)
    }

    fn target(&self, from: usize, smp: &Smp) -> Option<Port> {
        let (host, dlid) = (&self.hosts[from], smp.dlid.get());
        if dlid == PERMISSIVE_LID {
            let route = smp.mad[FIRST_HOP..].get(..smp.mad[HOP_COUNT].into())?;
            self.topology.follow(host.place, route)
        } else if host.has_lid(dlid) {
            Some(host.place)
        } else {
            self.forwarding
                .route(&self.topology, host.place, dlid, drop)
                .ok()
        }
    }

    /// Changes a port number between ibsim's and the one that `asker` sees. That is the file's, but
    /// for its own node, where it must be the adapter's.
    fn renumber(&self, asker: usize, node: usize, number: &mut u8) {
        if node != self.hosts[asker].place.0 {
            *number = self.topology.renumber((node, *number));
        }
    }

    pub fn smp_from_ibsim(&mut self, to: usize, mut smp: Smp) -> Result<()> {
        let directed = smp.mad[CLASS] == DIRECTED_ROUTE;
        let smps = &mut self.hosts[to].smps;
        if smp.lost != 0 {
            smps.remove(&sent_key(&smp.mad));
            return Ok(());
        } else if smp.mad[METHOD] & RESPONSE != 0 {
            let Some(Pending { request, target }) = smps.remove(&sent_key(&smp.mad)) else {
                return Ok(());
            };
            put(&mut smp.mad, TID.start, &request[TID]);
            smp.mad[HOP_POINTER] = directed.into();
            put(&mut smp.mad, MODIFIER.start, &request[MODIFIER]);
            if let Some(target) = target {
                self.play_sma(to, target, &request, &mut smp.mad)?;
            }
        } else if directed {
            // ib_mad drops a directed request, such as a standby's SMInfo, if the adapter has no SMA
            // in its driver. So the SM gets it as a LID-routed one.
            let (request, target) = (smp.mad, None);
            smps.insert(received_key(&smp.mad), Pending { request, target });
            smp.mad[CLASS] = LID_ROUTED;
            smp.mad[HOP_COUNT] = 0;
        }
        let envelope = Envelope {
            dlid: smp.dlid.get(),
            slid: if directed {
                PERMISSIVE_LID
            } else {
                smp.slid.get()
            },
            ..Envelope::new_zeroed()
        };
        // An SMP that finds no receiver is lost, and its sender tries again.
        let _ = self.hosts[to].receive(&envelope, &smp.mad);
        Ok(())
    }

    /// Learns from a switch's response, or completes a host's.
    fn play_sma(
        &mut self,
        asker: usize,
        target: Port,
        request: &[u8; 256],
        response: &mut [u8; 256],
    ) -> Result<()> {
        const LOCAL_PORT_IN_NODE_INFO: usize = 36;
        const LOCAL_PORT_IN_PORT_INFO: usize = 28;
        let (node, attribute) = (target.0, be(request, ATTRIBUTE) as u16);
        let succeeded = be(response, STATUS) & 0x7fff == 0;
        let data = &mut response[DATA];
        if self.topology.is_switch(node) {
            if succeeded && request[METHOD] == SET {
                self.forwarding
                    .learn(node, attribute, be(request, MODIFIER) as u32, data);
            }
            return Ok(());
        }
        let guid = self.topology.guid(target).map(u64::to_be_bytes);
        let guid = guid.as_ref().map_or(&[][..], |guid| guid);
        let mut is_about_target = true;
        match attribute {
            NODE_INFO => {
                put(data, 20, guid);
                self.renumber(asker, node, &mut data[LOCAL_PORT_IN_NODE_INFO]);
                self.bystanders.entry(target).or_default().guid = be(data, 20..28);
            }
            PKEY_TABLE if succeeded => {
                let block = be(request, MODIFIER) as u16;
                self.bystanders
                    .entry(target)
                    .or_default()
                    .set_pkeys(block.into(), data);
            }
            GUID_INFO if be(request, MODIFIER) == 0 => put(data, 0, guid),
            PORT_INFO => {
                self.renumber(asker, node, &mut data[LOCAL_PORT_IN_PORT_INFO]);
                is_about_target =
                    [0, data[LOCAL_PORT_IN_PORT_INFO]].contains(&request[PORT_NUMBER]);
            }
            _ => {}
        }
        let host = self.hosts.iter().position(|host| host.place == target);
        self.play_port(host.filter(|_| is_about_target), request, response)
    }

    /// Adds what ibsim does not keep of a port, and tells its adapter what a Set has changed.
    fn play_port(
        &mut self,
        target: Option<usize>,
        request: &[u8; 256],
        response: &mut [u8; 256],
    ) -> Result<()> {
        let (is_set, given) = (request[METHOD] == SET, &request[DATA]);
        let block = be(request, MODIFIER) as u16 as usize;
        let succeeded = be(response, STATUS) & 0x7fff == 0;
        let (header, data) = response[..DATA.end].split_at_mut(DATA.start);
        let mut reregistered = None;
        let host = target.map(|index| &mut self.hosts[index]);
        match (be(request, ATTRIBUTE) as u16, host) {
            (PORT_INFO, host) if succeeded => {
                let capabilities = be(data, 20..24) as u32 | CAN_REREGISTER;
                put(data, 20, &capabilities.to_be_bytes());
                data[50] = GUID_CAP as u8;
                let Some(host) = host else { return Ok(()) };
                data[50] = host.guids().len().min(GUID_CAP) as u8;
                if is_set {
                    host.configured.sm_sl = given[36] & 0xf;
                    host.configured.subnet_timeout = given[51] & 0x1f;
                    host.refresh()?;
                    if given[51] & 0x80 != 0 {
                        host.dispatch(Event::Reregister)?;
                        reregistered = target;
                    }
                }
                data[36] = (data[36] & 0xf0) | host.configured.sm_sl;
                data[51] = (data[51] & 0xe0) | host.configured.subnet_timeout;
            }
            (PKEY_TABLE, Some(host)) if succeeded && is_set => {
                host.set_pkeys(block, data);
                host.publish(true)?;
            }
            (GUID_INFO, Some(host)) => {
                for (slot, guid) in host.guids().iter_mut().enumerate().skip(block * 8).take(8) {
                    let offset = slot % 8 * 8;
                    if is_set && slot != 0 {
                        *guid = be(given, offset..offset + 8);
                    }
                    put(data, offset, &guid.to_be_bytes());
                }
                header[STATUS.start] &= RETURNING;
                header[STATUS.start + 1] = 0;
                host.publish(true)?;
            }
            _ => {}
        }
        self.update_functions()?;
        reregistered.map_or(Ok(()), |port| self.reregister_functions(port))
    }
}
