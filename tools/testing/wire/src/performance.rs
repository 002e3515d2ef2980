// SPDX-License-Identifier: GPL-2.0

//! Cables that lose packets, and the performance agents that count the errors.

use crate::{
    fabric::Fabric,
    forge,
    packet::{put, Packet, ATTRIBUTE, CLASS, GET, METHOD, SET, STATUS},
    topology::{Port, Topology},
};
use std::collections::HashMap;

const PERFORMANCE_CLASS: u8 = 4;
const CLASS_PORT_INFO: u64 = 0x01;
const PORT_COUNTERS: u64 = 0x12;
const UNSUPPORTED_ATTRIBUTE: u16 = 0x000c;

/// Offsets within a MAD that has PortCounters.
const PORT_SELECT: usize = 65;
const SYMBOL_ERRORS: usize = 68;
const RECEIVE_ERRORS: usize = 72;

#[derive(Clone, Copy, Default)]
struct Errors {
    symbol: u16,
    receive: u16,
}

#[derive(Default)]
pub struct Links {
    /// The percentage of packets that are damaged on their way into a port.
    loss: HashMap<Port, u8>,
    errors: HashMap<Port, Errors>,
    random: fastrand::Rng,
}

impl Links {
    /// Has the cable in `port` lose packets both ways.
    pub fn damage(&mut self, topology: &Topology, port: Port, percent: u8) {
        self.random.seed(1);
        let ends = [Some(port), topology.peer(port)].into_iter().flatten();
        self.loss.extend(ends.map(|end| (end, percent)));
    }

    /// Ends the losses. The counters keep what they have counted.
    pub fn mend(&mut self) {
        self.loss.clear();
    }

    pub fn saturate(&mut self, port: Port) {
        self.errors.entry(port).or_default().symbol = u16::MAX;
    }

    /// Returns whether a packet is lost on its way into `port`, which then counts that.
    fn loses(&mut self, port: Port) -> bool {
        let lost = (self.loss.get(&port)).is_some_and(|&percent| self.random.u8(..100) < percent);
        if lost {
            let errors = self.errors.entry(port).or_default();
            errors.symbol = errors.symbol.saturating_add(2);
            errors.receive = errors.receive.saturating_add(1);
        }
        lost
    }
}

impl Packet {
    pub fn is_performance_request(&self) -> bool {
        let is_request = [GET, SET].contains(&self.byte(METHOD));
        self.is_mad() && self.byte(CLASS) == PERFORMANCE_CLASS && is_request
    }
}

impl Fabric {
    /// Takes a packet through the switches. Returns the port at which it ends, or why it is lost.
    pub fn carry(&self, from: Port, dlid: u16) -> Result<Port, &'static str> {
        let mut links = self.links.borrow_mut();
        let mut lost = false;
        let end = self.forwarding.route(&self.topology, from, dlid, |exit| {
            let is_at_risk = !lost && !links.loss.is_empty();
            lost |=
                is_at_risk && (self.topology.peer(exit)).is_some_and(|entry| links.loses(entry));
        });
        if lost {
            return Err("link-error");
        }
        end
    }

    /// Answers a request for the performance agent of any node, and returns the request's fate.
    pub fn answer_for_performance(&self, request: &Packet) -> Result<(), &'static str> {
        let asker = &self.hosts[request.from.as_ref().ok_or("no-port")?.host];
        let is_own = asker.has_lid(request.envelope.dlid);
        let (node, entry) = match is_own {
            true => asker.place,
            false => self.carry(asker.place, request.envelope.dlid)?,
        };
        let mut reply = forge::reply(request);
        reply.envelope.pkey |= 0x8000;
        match request.field(ATTRIBUTE) {
            CLASS_PORT_INFO => put(&mut reply.payload, 64, &[1, 1]),
            PORT_COUNTERS => {
                let selected = request.byte(PORT_SELECT);
                let port = match self.topology.is_switch(node) {
                    true => (node, selected),
                    false => (node, entry),
                };
                let mut links = self.links.borrow_mut();
                if request.byte(METHOD) == SET {
                    links.errors.remove(&port);
                }
                let errors = links.errors.get(&port).copied().unwrap_or_default();
                reply.set_byte(PORT_SELECT, selected);
                put(
                    &mut reply.payload,
                    SYMBOL_ERRORS,
                    &errors.symbol.to_be_bytes(),
                );
                put(
                    &mut reply.payload,
                    RECEIVE_ERRORS,
                    &errors.receive.to_be_bytes(),
                );
            }
            _ => put(
                &mut reply.payload,
                STATUS.start,
                &UNSUPPORTED_ATTRIBUTE.to_be_bytes(),
            ),
        }
        let slid = asker.routed_lid(request.envelope.slid);
        if is_own || self.carry((node, entry), slid) == Ok(asker.place) {
            self.deliver(&reply);
        }
        Ok(())
    }
}
