// SPDX-License-Identifier: GPL-2.0

//! How cached answers age.

use crate::time::{Instant, Millis};

/// How long answers last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetimes {
    /// The lifetime of a path. Each entry's is shortened at random by up to a quarter.
    pub path: Millis,
    /// The lifetime of a "no path" answer.
    pub negative: Millis,
    /// How much longer than `path` a path may serve as stale.
    pub stale: Millis,
}

/// Counts the cache's flushes. An entry from an earlier generation is dropped, so a flush touches
/// no entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generations {
    /// The generation of positive answers.
    pub positive: u16,
    /// The generation of negative answers, such as "no path".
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

/// Whether a peer's reply to a probe is enough to renew a cached path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    /// Rises when the SA switches QoS on or off, or contradicts a path that a peer had confirmed.
    /// Only the SA can renew a path from an earlier generation.
    pub generation: u8,
    /// A peer has confirmed a path because the SA did not answer, and the SA has not answered
    /// since.
    pub sa_is_missed: bool,
}

/// Who last confirmed an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmer {
    /// The SA.
    Sa,
    /// The peer replied to a probe, and the SA would have returned the same path.
    Peer,
    /// The peer replied to a probe while the SA did not answer. The SA might choose another SL or
    /// rate.
    PeerAlone,
}

/// The port's state that a cache lookup needs, to find an entry and to judge its [`Freshness`].
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The current time.
    pub now: Instant,
    /// The epoch of the port's snapshot.
    pub epoch: u32,
    /// The last epoch in which the SA said that QoS is off, or zero.
    pub qos_off_in: u32,
    /// The current flush generations.
    pub generations: Generations,
    /// Which entries only the SA can renew.
    pub trust: Trust,
    /// The hash seed, so that nobody can force collisions by choosing ServiceIDs.
    pub seed: u64,
    /// How long answers last.
    pub lifetimes: Lifetimes,
}

/// Whether an entry can still be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The entry can be served.
    Fresh,
    /// The entry can be served, and should be renewed now so that its users never miss.
    Aging,
    /// The entry may be served, marked as stale, while the SA is unreachable.
    Stale,
    /// The entry is never served. A path is kept so that its peer can be probed, and "no path" to
    /// save the SA a request.
    Expired,
    /// The entry can be freed.
    Dead,
}

/// When an answer was last confirmed, and by whom.
#[derive(Clone, Copy, Debug)]
pub struct EntryAge {
    /// Packed to keep entries small. From the high bits down: the time of confirmation (40 bits),
    /// the lifetime's jitter in 1024ths (8 bits), and the hold in seconds (16 bits).
    packed: u64,
    pub(super) epoch: u32,
    generation: u16,
    /// The [`Trust::generation`] in which the SA gave the answer.
    pub(crate) trust: u8,
    /// Who confirmed the answer.
    pub by: Confirmer,
}

impl EntryAge {
    /// How long "no path" is remembered, in milliseconds. This outlasts its lifetime.
    const NO_PATH_MEMORY: u64 = 60_000;

    /// Returns the age of an answer that the SA has just given. `positive` is false if the SA found
    /// no record. `chance` is a random byte, so that entries learnt together expire at different
    /// times.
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

    /// Returns the time of confirmation, rounded down to a second. A renewed entry then inherits
    /// the same end of its hold, without rounding it up again.
    fn hold_start(&self) -> Instant {
        Instant((self.at().0 / 1000).saturating_mul(1000))
    }

    /// Returns when the path's *hold* ends. A prefetch sets the hold. Until it ends, the path does
    /// not expire, and a probe is enough to confirm it, whatever the SA's QoS policy.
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

    /// Returns the time since the last confirmation.
    #[inline]
    pub fn age(&self, now: Instant) -> Millis {
        now.since(self.at())
    }

    /// Returns whether the answer has been flushed.
    #[inline]
    pub fn is_dropped(&self, view: &View, positive: bool) -> bool {
        self.generation != view.generations.of(positive)
    }

    /// Returns whether the answer can still be used.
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
        // A peer that stood in for the SA counts only until the SA answers again.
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
