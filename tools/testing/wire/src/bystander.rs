// SPDX-License-Identifier: GPL-2.0

//! The topology's hosts that have no adapter. Each answers a Get of the CM's class as ib_mad does,
//! so that a port can have thousands of peers which confirm its paths.

use crate::{
    fabric::Fabric,
    forge,
    packet::{be, put, Packet, CLASS, GET, METHOD, STATUS},
    topology::Port,
};

pub const CM_CLASS: u8 = 7;
const UNSUPPORTED_ATTRIBUTE: u16 = 0x000c;

/// What the SM has read from such a host, or set.
#[derive(Default)]
pub struct Bystander {
    pub guid: u64,
    pkeys: Vec<u16>,
}

impl Bystander {
    pub fn set_pkeys(&mut self, block: usize, data: &[u8]) {
        let first = block * data.len() / 2;
        self.pkeys
            .resize(self.pkeys.len().max(first + data.len() / 2), 0);
        for (pkey, bytes) in self.pkeys[first..].iter_mut().zip(data.chunks(2)) {
            *pkey = be(bytes, 0..2) as u16;
        }
    }

    /// Returns its own P_Key that matches `pkey`. Two limited members do not match.
    fn admit(&self, pkey: u16) -> Option<u16> {
        let matches = |&own: &u16| own & 0x7fff == pkey & 0x7fff && (own | pkey) & 0x8000 != 0;
        self.pkeys.iter().copied().find(matches)
    }
}

impl Fabric {
    /// Returns the port without an adapter that the switches take a probe to.
    pub fn bystander_for(&self, packet: &Packet) -> Option<Port> {
        let is_probe = packet.to.is_none()
            && packet.is_mad()
            && (packet.byte(CLASS), packet.byte(METHOD)) == (CM_CLASS, GET);
        let from = &self.hosts[packet.from.as_ref().filter(|_| is_probe)?.host];
        let route = self.carry(from.place, packet.envelope.dlid);
        // A host whose adapter has been removed answers nothing.
        let had_adapter = |place: &Port| self.hosts.iter().any(|host| host.place == *place);
        route
            .ok()
            .filter(|place| self.bystanders.contains_key(place) && !had_adapter(place))
    }

    /// Has the host at `place` answer a probe, and returns the probe's fate.
    pub fn answer_as_bystander(&self, place: Port, probe: &Packet) -> Result<(), &'static str> {
        let (host, asked) = (&self.bystanders[&place], &probe.envelope);
        let pkey = host.admit(asked.pkey).ok_or("bad-pkey")?;
        if asked.has_grh != 0 && be(&asked.grh.dgid, 8..16) != host.guid {
            return Err("bad-dgid");
        }
        let mut reply = forge::reply(probe);
        reply.envelope.pkey = pkey;
        put(
            &mut reply.payload,
            STATUS.start,
            &UNSUPPORTED_ATTRIBUTE.to_be_bytes(),
        );
        let asker = &self.hosts[probe.from.as_ref().ok_or("no-port")?.host];
        let back = self.carry(place, asker.routed_lid(asked.slid));
        if back == Ok(asker.place) {
            self.deliver(&reply);
        }
        Ok(())
    }
}
