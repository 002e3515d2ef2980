// SPDX-License-Identifier: GPL-2.0

//! The way to the SA or a peer and back, which loses, delays, repeats and forges.

use super::{host_of, Dice, Sm, Subnet};
use crate::fabric::{path_to, reply};
use sa::{
    cache::Address,
    engine::MadSend,
    mad::Attribute,
    peer::Responder,
    record::{ClassPortInfo, PathRecord},
    time::Millis,
    Lid, Status,
};

const STRANGER: Lid = Lid(999);

pub struct Link {
    pub latency: Millis,
    /// The share of requests that meet a fault, in percent.
    pub faults: u64,
    /// Every request for this attribute is lost.
    pub loses: Option<Attribute>,
    /// The SA answers BUSY to every request.
    pub busy: bool,
    /// Whether the port has the SA_Key.
    pub has_key: bool,
    dice: Dice,
}

impl Link {
    pub fn new(seed: u64) -> Self {
        Self {
            latency: Millis(1),
            faults: 0,
            loses: None,
            busy: false,
            has_key: false,
            dice: Dice::new(!seed),
        }
    }

    /// Returns who replies to a probe and after how long, if anybody does.
    pub fn carry_probe(
        &mut self,
        path: &PathRecord,
        subnet: &Subnet,
    ) -> Option<(Millis, Responder)> {
        let (lid, gid) = (path.dlid, path.dgid);
        let arrives = subnet.carries(path) && !subnet.mute.contains(&host_of(Address::Lid(lid)));
        match (self.dice.below(100) < self.faults).then(|| self.dice.below(6)) {
            Some(0 | 1) => None,
            Some(2) => Some((Millis(0), Responder { lid: STRANGER, gid })),
            Some(3) => Some((
                Millis(0),
                Responder {
                    lid,
                    gid: path.sgid,
                },
            )),
            Some(4) => arrives.then_some((Millis(200), Responder { lid, gid })),
            _ => arrives.then_some((Millis(1), Responder { lid, gid })),
        }
    }

    /// Returns each MAD that comes back with its delay and sender, or none if the adapter fails.
    pub fn carry(
        &mut self,
        post: &MadSend,
        subnet: &mut Subnet,
    ) -> Option<Vec<(Millis, Lid, Vec<u8>)>> {
        let (request, to, mut delay) = (&post.request, post.to.lid, self.latency);
        // The SA has a second address to redirect to, which goes with it.
        let second = Lid(subnet.sm_lid.0 + 100);
        let fault = (self.dice.below(100) < self.faults).then(|| self.dice.below(12));
        let mut back = Vec::new();
        if ![subnet.sm_lid, second].contains(&to) || self.loses == Some(request.attribute()) {
            return Some(back);
        }
        let mad = match fault {
            _ if self.busy => Some(reply::<PathRecord>(request, Status::BUSY, &[])),
            Some(0 | 1) => None,
            Some(2) => return None,
            Some(3 | 4) if subnet.sm == Sm::Running => {
                Some(reply::<PathRecord>(request, Status::BUSY, &[]))
            }
            Some(5) if subnet.sm == Sm::Running => {
                let redirect_lid = self.dice.pick([second, second, STRANGER]);
                let info = ClassPortInfo {
                    redirect_lid,
                    redirect_qpn: 1,
                    ..Default::default()
                };
                Some(reply(request, Status::REDIRECT, &[info]))
            }
            _ => subnet.serve(request, post.keyed && self.has_key),
        };
        let Some(mut mad) = mad.filter(|_| fault != Some(6)) else {
            return Some(back);
        };
        match fault.filter(|_| subnet.sm == Sm::Running) {
            Some(7 | 8) => delay = Millis(self.dice.pick([10, 200, 3_000])),
            Some(9) => back.push((Millis(self.dice.pick([1, 50, 3_000])), to, mad.clone())),
            Some(10) => back.push((
                Millis(0),
                Lid(STRANGER.0 + 1),
                reply(request, Status::OK, &[path_to(3)]),
            )),
            Some(11) => mad.truncate(self.dice.below(100) as usize),
            _ => {}
        }
        back.push((delay, to, mad));
        Some(back)
    }
}
