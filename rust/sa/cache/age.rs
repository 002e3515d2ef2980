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

/// Whether the SA's earlier answers can still be believed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    /// Rises when the SA switches QoS, or contradicts a path that its peer had confirmed. Only the
    /// SA can renew a path of an earlier generation.
    pub generation: u8,
    /// A peer has stood in for the SA, and the SA has not answered since.
    pub sa_is_missed: bool,
}

/// Who last vouched for an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmer {
    /// The SA gave it.
    Sa,
    /// The peer replied along the path, and the SA would have nothing to add.
    Peer,
    /// The peer replied while the SA did not answer. The SA may prefer another SL or rate.
    PeerAlone,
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
    /// Which entries only the SA can renew.
    pub trust: Trust,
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
    /// It serves nobody. A path is kept to ask its peer, and "no path" to spare the SA a request.
    Expired,
    /// It can be dropped.
    Dead,
}

/// When an answer was last confirmed, and by whom.
#[derive(Clone, Copy, Debug)]
pub struct EntryAge {
    /// From the top: 40 bits of time, 8 that shorten the lifetime by so many 1024ths, and 16 with
    /// the seconds for which the answer is held. An entry has no room for more.
    packed: u64,
    pub(super) epoch: u32,
    generation: u16,
    /// The [`Trust::generation`] in which the SA gave the answer.
    pub(crate) trust: u8,
    /// Who confirmed the answer.
    pub by: Confirmer,
}

impl EntryAge {
    /// For how long "no path" is remembered, although it has expired.
    const NO_PATH_MEMORY: u64 = 60_000;

    /// Stamps an answer of the SA, which is `positive` unless it says that there is no such thing.
    /// `chance` is random, so that what was learnt together expires apart.
    pub fn new(view: &View, positive: bool, chance: u8) -> Self {
        Self {
            packed: (view.now.0 << 24) | (u64::from(chance) << 16),
            epoch: view.epoch,
            generation: view.generations.of(positive),
            trust: view.trust.generation,
            by: Confirmer::Sa,
        }
    }

    #[inline]
    fn at(&self) -> Instant {
        Instant(self.packed >> 24)
    }

    /// Returns the whole second from which a hold counts. A stamp that inherits the hold then
    /// gets the same end, and not one that is rounded up again.
    fn hold_start(&self) -> Instant {
        Instant((self.at().0 / 1000).saturating_mul(1000))
    }

    /// Returns until when the path is held: its peer alone confirms it, whatever the SA's policy.
    pub fn held_until(&self) -> Instant {
        let seconds = u32::from(self.packed as u16);
        self.hold_start()
            .after(Millis(seconds.saturating_mul(1000)))
    }

    /// Holds the path at least until `end`, and for at most 18 hours.
    pub fn hold_until(&mut self, end: Instant) {
        if end > self.held_until().max(self.at()) {
            let seconds = end.since(self.hold_start()).0.div_ceil(1000);
            self.packed = (self.packed & !0xffff) | u64::from(seconds.min(u16::MAX.into()));
        }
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
        let share = 1024u64.wrapping_sub((self.packed >> 16) & 0xff);
        let lifetime = full.wrapping_mul(share) / 1024;
        let current = self.epoch == view.epoch
            && match self.by {
                Confirmer::PeerAlone => view.trust.sa_is_missed,
                _ => self.trust == view.trust.generation,
            };
        if self.is_dropped(view, positive) {
            Freshness::Dead
        } else if current && age < lifetime {
            let aging = positive && lifetime.wrapping_sub(age) <= lifetime / 8;
            if aging {
                Freshness::Aging
            } else {
                Freshness::Fresh
            }
        } else if current && view.now < self.held_until() {
            Freshness::Fresh
        } else if positive && stale.0 != 0 && age < full.wrapping_add(stale.0.into()) {
            Freshness::Stale
        } else if positive || (current && age < Self::NO_PATH_MEMORY) {
            Freshness::Expired
        } else {
            Freshness::Dead
        }
    }
}
