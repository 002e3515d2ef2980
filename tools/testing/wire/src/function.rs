// SPDX-License-Identifier: GPL-2.0

//! Virtual functions that share a port's LID and QP1, as mlx4's do.
//!
//! The daemon plays the physical function's driver: it registers each function's GUID with the SA as
//! an alias of the port, and sorts the packets that arrive there.

use crate::{
    cli::PortName,
    device::Event,
    fabric::Fabric,
    forge,
    packet::{be, Packet, ATTRIBUTE, GUID_INFO_RECORD, METHOD, RESPONSE, STATUS, TID},
};
use anyhow::{ensure, Context, Result};
use std::{
    ops::Range,
    time::{Duration, Instant},
};

/// The slots of a port's GUID table that functions get. One GUIDInfoRecord covers them.
const SLOTS: Range<usize> = 1..8;
/// The top byte of a TID names the slot that asked. This value names the driver itself.
const DRIVER: u8 = 0xff;
/// The SA is silent during its first sweep.
const RETRY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Function {
    /// The host whose port it shares.
    pub port: usize,
    /// The slot there that is the function's slot 0.
    pub slot: usize,
    pub guid: u64,
}

impl Fabric {
    /// The functions of a port, each with the index of its host.
    pub fn functions(&self, port: usize) -> impl Iterator<Item = (usize, Function)> + '_ {
        let all = self.hosts.iter().enumerate();
        all.filter_map(|(index, host)| Some((index, host.function?)))
            .filter(move |(_, function)| function.port == port)
    }

    /// The host for a function of `parent`: the one that `name` had, or a new one in a free slot.
    pub fn choose_function(&mut self, name: &PortName, parent: &PortName) -> Result<usize> {
        let port = self.index(parent)?;
        let host = &self.hosts[port];
        ensure!(host.function.is_none(), "{parent} is a function itself");
        let mut functions = self.functions(port);
        if let Some((index, _)) = functions.find(|(index, _)| name.covers(&self.hosts[*index].name))
        {
            return Ok(index);
        }
        drop(functions);
        let size = host.plug.as_ref().map_or(0, |plug| plug.gids);
        let is_free = |&slot: &usize| {
            host.configured.guids[slot] == 0 && self.functions(port).all(|(_, f)| f.slot != slot)
        };
        let slot = SLOTS
            .filter(|&slot| slot < size)
            .find(is_free)
            .with_context(|| format!("{parent} has no free GID slot among its first 8"))?;
        let guid = ((0xf100 + slot as u64) << 48) | (host.configured.guids[0] & 0xffff_ffff_ffff);
        let function = host.virtual_function(name.clone(), Function { port, slot, guid });
        self.hosts.push(function);
        Ok(self.hosts.len() - 1)
    }

    /// Gives each function the present state of its port.
    pub fn update_functions(&mut self) -> Result<()> {
        for index in 0..self.hosts.len() {
            let Some(Function { port, slot, .. }) = self.hosts[index].function else {
                continue;
            };
            let mut state = self.hosts[port].port.clone();
            let guid = state.guids[slot];
            state.guids = self.hosts[index].configured.guids;
            state.guids[0] = guid;
            self.hosts[index].configured = state;
            self.hosts[index].publish(true)?;
        }
        Ok(())
    }

    /// Passes on the SM's request to reregister, which also means that it has forgotten the aliases.
    pub fn reregister_functions(&mut self, port: usize) -> Result<()> {
        for (index, _) in self.functions(port).collect::<Vec<_>>() {
            self.register_aliases(port);
            self.hosts[index].dispatch(Event::Reregister)?;
        }
        Ok(())
    }

    pub fn register_aliases(&mut self, port: usize) {
        self.unregistered.insert(port, Instant::now());
        self.faults.wake_timer();
    }

    /// Sends the registrations whose time has come, past the log and the faults, and returns the
    /// time of the next.
    pub fn send_registrations(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let due = self.unregistered.iter().filter(|(_, due)| **due <= now);
        for port in due.map(|(port, _)| *port).collect::<Vec<_>>() {
            self.unregistered.insert(port, now + RETRY);
            let aliases = self.functions(port).map(|(_, f)| (f.slot, f.guid));
            let tid = (u64::from(DRIVER) << 56) | u64::from(fastrand::u32(..));
            let mut request = forge::alias_request(&self.hosts[port], aliases, tid);
            request.from = Some(self.end(port));
            request.to = self.owner(port, request.envelope.dlid);
            self.deliver(&request);
        }
        self.unregistered.values().min().copied()
    }

    /// Marks a function's request, so that the response can be told from the port's own.
    pub fn mark_request(&self, from: usize, packet: &mut Packet) {
        let is_request = packet.is_mad() && packet.byte(METHOD) & RESPONSE == 0;
        if let Some(function) = self.hosts[from].function.filter(|_| is_request) {
            packet.set_byte(TID.start, function.slot as u8);
        }
    }

    /// Takes the SA's response to a registration.
    pub fn take_registration(&mut self, port: usize, packet: &Packet) -> bool {
        let is_ours = packet.is_response()
            && packet.byte(TID.start) == DRIVER
            && packet.field(ATTRIBUTE) == u64::from(GUID_INFO_RECORD);
        if is_ours && packet.field(STATUS) == 0 {
            self.unregistered.remove(&port);
        }
        is_ours
    }

    /// The host that a packet at `port` is for: by its DGID, or a response by its mark. All else,
    /// such as a Report, is for the physical function.
    pub fn addressee(&self, port: usize, packet: &Packet) -> usize {
        let envelope = &packet.envelope;
        let is_meant = |(index, function): &(usize, Function)| match envelope.has_grh {
            0 => packet.is_response() && usize::from(packet.byte(TID.start)) == function.slot,
            _ => be(&envelope.grh.dgid, 8..16) == self.hosts[*index].port.guids[0],
        };
        let found = self.functions(port).find(is_meant);
        found.map_or(port, |(index, _)| index)
    }
}
