// SPDX-License-Identifier: GPL-2.0

//! How what was learnt from the SA grows old.

use crate::time::{Instant, Millis};

/// How long answers last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetimes {
    /// Of a path. Each entry loses a random part of up to a quarter of it.
    pub path: Millis,
    /// Of "no path".
    pub negative: Millis,
    /// How much longer than `path` a path may serve as stale.
    pub stale: Millis,
}

/// How often all answers have been dropped at once. Counting drops them without touching one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generations {
    /// Of those that found something.
    pub positive: u16,
    /// Of "no such thing".
    pub negative: u16,
}

impl Generations {
    #[inline]
    fn of(self, positive: bool) -> u16 {
        if positive {
            self.positive
        } else {
            self.negative
        }
    }
}

/// All that decides, at one moment, what the entries of a port are worth.
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The time.
    pub now: Instant,
    /// The epoch of the port's snapshot.
    pub epoch: u32,
    /// The last epoch in which the SA said that QoS is off, or zero.
    pub qos_off_in: u32,
    /// Which entries have been dropped in bulk.
    pub generations: Generations,
    /// Keeps whoever chooses a ServiceID from choosing its hash.
    pub seed: u64,
    /// How long answers last.
    pub lifetimes: Lifetimes,
}

/// What an entry is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// It can be served.
    Fresh,
    /// It can be served, and is worth asking for again so that its users never miss.
    Aging,
    /// It is better than nothing while the SA cannot be reached.
    Stale,
    /// It can be dropped.
    Dead,
}

/// When something was learnt.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// The time, above 16 bits with the seconds for which it is held. An entry has no room for
    /// more.
    at_and_hold: u64,
    pub(super) epoch: u32,
    /// The share of its lifetime that the entry gets, in 1024ths.
    share: u16,
    generation: u16,
}

impl Stamp {
    /// Stamps an answer, which is `positive` unless it says that there is no such thing. `chance`
    /// is random, so that what was learnt together expires apart.
    pub fn new(view: &View, positive: bool, chance: u8) -> Self {
        Self {
            at_and_hold: view.now.0 << 16,
            epoch: view.epoch,
            share: 1024u16.wrapping_sub(chance.into()),
            generation: view.generations.of(positive),
        }
    }

    #[inline]
    fn at(&self) -> Instant {
        Instant(self.at_and_hold >> 16)
    }

    /// Returns until when the answer is held: taken for the SA's present one, whatever its age.
    pub fn held_until(&self) -> Instant {
        let seconds = u32::from(self.at_and_hold as u16);
        self.at().after(Millis(seconds.saturating_mul(1000)))
    }

    /// Holds the answer at least until `end`, and for at most 18 hours.
    pub fn hold_until(&mut self, end: Instant) {
        let seconds = end.max(self.held_until()).since(self.at()).0.div_ceil(1000);
        self.at_and_hold = (self.at().0 << 16) | u64::from(seconds.min(u16::MAX.into()));
    }

    /// Returns whether it is held or younger than `limit`, unless that is zero.
    pub(super) fn is_present(&self, now: Instant, limit: Millis) -> bool {
        self.age(now) < limit || (limit.0 != 0 && now < self.held_until())
    }

    /// Returns how long ago that was.
    #[inline]
    pub fn age(&self, now: Instant) -> Millis {
        now.since(self.at())
    }

    /// Returns whether the answer has been dropped in bulk.
    #[inline]
    pub fn is_dropped(&self, view: &View, positive: bool) -> bool {
        self.generation != view.generations.of(positive)
    }

    /// Judges the answer.
    #[inline]
    pub fn freshness(&self, view: &View, positive: bool) -> Freshness {
        let Lifetimes {
            path,
            negative,
            stale,
        } = view.lifetimes;
        let age = view.now.0.saturating_sub(self.at().0);
        let full = u64::from(if positive { path } else { negative }.0);
        let lifetime = full.wrapping_mul(self.share.into()) / 1024;
        if self.is_dropped(view, positive) {
            Freshness::Dead
        } else if self.epoch == view.epoch && age < lifetime {
            let aging = positive && lifetime.wrapping_sub(age) <= lifetime / 8;
            if aging {
                Freshness::Aging
            } else {
                Freshness::Fresh
            }
        } else if self.epoch == view.epoch && view.now < self.held_until() {
            Freshness::Fresh
        } else if positive && stale.0 != 0 && age < full.wrapping_add(stale.0.into()) {
            Freshness::Stale
        } else {
            Freshness::Dead
        }
    }
}
