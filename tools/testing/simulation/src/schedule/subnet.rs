// SPDX-License-Identifier: GPL-2.0

//! An SA, and a link to it that loses, delays, repeats and forges.

use crate::fabric::{gid, path_to, reply, SM};
use sa::{
    engine::Post,
    record::{ClassPortInfo, Mask, PathRecord as Path},
    time::{Instant, Jitter, Millis},
    Error, Lid, PKey, Status,
};
use std::{cmp::Reverse, collections::BinaryHeap};

pub const HOSTS: u16 = 3;
const STRANGER: Lid = Lid(999);

pub struct Dice(pub Jitter);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0.draw() % limit
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N as u64) as usize]
    }
}

/// A reply's TID, sender and bytes.
type Packet = (u32, Lid, Vec<u8>);

pub struct Subnet {
    pub up: bool,
    pub sm: Lid,
    pub qos: bool,
    dice: Dice,
    /// The share of requests that meet a fault, in percent.
    faults: u64,
    silent_until: Instant,
    revision: u32,
    /// How often each host has moved. Every third move takes it away.
    moves: [u16; HOSTS as usize],
    travelling: BinaryHeap<Reverse<(Instant, Packet)>>,
}

/// Returns the revision of the subnet that the SA computed `path` in. A forgery has zero.
pub fn revision(path: &Path) -> u32 {
    path.flow_label
}

pub fn unmarked(path: Path) -> Path {
    Path {
        flow_label: 0,
        ..path
    }
}

impl Subnet {
    pub fn new(mut dice: Dice) -> Self {
        Self {
            up: true,
            sm: SM,
            qos: dice.pick([false, true]),
            faults: dice.pick([0, 10, 40, 90]),
            dice,
            silent_until: Instant(0),
            revision: 0,
            moves: Default::default(),
            travelling: BinaryHeap::new(),
        }
    }

    pub fn revise(&mut self) -> u32 {
        self.revision += 1;
        self.revision
    }

    pub fn move_host(&mut self, host: u16) {
        self.moves[usize::from(host)] += 1;
    }

    pub fn fail_over(&mut self, now: Instant) {
        self.sm = Lid(self.sm.0 + 1);
        self.qos = self.dice.pick([false, true]);
        self.silent_until = now.after(Millis(self.dice.pick([0, 100, 3_000])));
        self.move_host(0);
    }

    pub fn heal(&mut self) {
        self.faults = 0;
    }

    /// Answers as OpenSM does. A QoS policy matches on each field that a question has.
    pub fn answer(&self, asked: &Path, mask: Mask) -> Result<Path, Error> {
        let host = (0..HOSTS).find(|&host| gid(host) == asked.dgid).unwrap();
        let moves = self.moves[usize::from(host)];
        let pkey = if mask.has(Path::PKEY) {
            asked.pkey
        } else {
            PKey::DEFAULT
        };
        let policy = u8::from(mask.has(Path::PKEY))
            + u8::from(mask.has(Path::QOS_CLASS)) * 2
            + u8::from(mask.has(Path::SERVICE_ID)) * (4 << asked.service_id);
        let sl = if self.qos {
            policy
        } else {
            pkey.partition() as u8 & 3
        };
        let path = Path {
            dlid: Lid(16 + 4 * (moves * HOSTS + host)),
            pkey,
            sl,
            ..path_to(host)
        };
        (moves % 3 != 2)
            .then_some(path)
            .ok_or(Error::Refused(Status::NO_RECORDS))
    }

    /// Returns whether the adapter took the post.
    pub fn send(&mut self, post: &Post, now: Instant) -> bool {
        let Post {
            request, to, tid, ..
        } = post;
        let marked = |path| Path {
            flow_label: self.revision,
            ..path
        };
        let info = ClassPortInfo {
            capabilities2: u32::from(self.qos) << 1,
            ..Default::default()
        };
        let mut mad = match request
            .record()
            .map(|asked| self.answer(&asked, request.mask()))
        {
            Some(Ok(path)) => reply(request, Status::OK, &[marked(path)]),
            Some(Err(_)) => reply::<Path>(request, Status::NO_RECORDS, &[]),
            None => reply(request, Status::OK, &[info]),
        };
        let mut deliver = |delay, sender, mad| {
            self.travelling
                .push(Reverse((now.after(Millis(delay)), (*tid, sender, mad))));
        };
        // The SA has a second address to redirect to, which goes with it.
        let second = Lid(self.sm.0 + 100);
        if now < self.silent_until || ![self.sm, second].contains(&to.lid) {
            return true;
        }
        let mut delay = 1;
        if self.dice.below(100) < self.faults {
            match self.dice.below(12) {
                0..=2 => return true,
                3 => return false,
                4 | 5 => delay = self.dice.pick([10, 200, 3_000]),
                6 => deliver(self.dice.pick([1, 50, 3_000]), to.lid, mad.clone()),
                7 | 8 => mad = reply::<Path>(request, Status::BUSY, &[]),
                9 => {
                    let redirect_lid = self.dice.pick([second, second, STRANGER]);
                    let info = ClassPortInfo {
                        redirect_lid,
                        redirect_qpn: 1,
                        ..Default::default()
                    };
                    mad = reply(request, Status::REDIRECT, &[info]);
                }
                10 => deliver(
                    0,
                    Lid(STRANGER.0 + 1),
                    reply(request, Status::OK, &[path_to(1)]),
                ),
                _ => mad.truncate(self.dice.below(120) as usize),
            }
        }
        deliver(delay, to.lid, mad);
        true
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.travelling.peek().map(|next| next.0 .0)
    }

    pub fn arrival(&mut self, now: Instant) -> Option<Packet> {
        self.deadline().filter(|&due| due <= now)?;
        self.travelling.pop().map(|next| next.0 .1)
    }
}
