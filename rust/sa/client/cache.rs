// SPDX-License-Identifier: GPL-2.0

//! A port's path cache and identity cache, with their eviction and *sweeps*: passes over a cache
//! that free its dead entries.

use super::Host;
use crate::{
    cache::{Entry, Generations, InvalidationLog, Store, Trust, View},
    lookup,
    time::{Instant, Millis},
};

pub(super) struct Cache<H: Host> {
    pub(super) paths: Store<Entry, H::Paths, H>,
    pub(super) identities: Store<lookup::Entry, H::Identities, H>,
    pub(super) invalidations: InvalidationLog<H>,
    /// The last epoch in which the SA said that QoS is off.
    pub(super) qos_off_in: u32,
    pub(super) trust: Trust,
    /// The SA has given a path with an SL other than 0 since the last flush or [`Self::distrust`].
    pub(super) has_other_sls: bool,
    /// When the last prefetch hold ends. Invalidating single paths does not move this time back.
    pub(super) held_until: Instant,
    generations: Generations,
    seed: u64,
    /// `None` while the caches hold nothing that a sweep could free.
    next_sweep: Option<Instant>,
    /// The invalidation log is being freed. Freeing the log is safe only while no query or request
    /// is outstanding.
    forgetting: bool,
}

impl<H: Host> Cache<H> {
    /// How often dead entries are freed.
    const SWEEP_PERIOD: Millis = Millis(30_000);
    /// How many entries one call of [`Self::tidy`] looks at.
    const STEP: usize = 32;

    pub(super) fn new(paths: H::Paths, identities: H::Identities, seed: u64) -> Self {
        Self {
            paths: Store::new(paths),
            identities: Store::new(identities),
            invalidations: InvalidationLog::default(),
            qos_off_in: 0,
            trust: Trust::default(),
            has_other_sls: false,
            held_until: Instant(0),
            generations: Generations::default(),
            seed,
            next_sweep: None,
            forgetting: false,
        }
    }

    pub(super) fn seed(&self) -> u64 {
        self.seed
    }

    pub(super) fn generations(&self) -> Generations {
        self.generations
    }

    /// Returns the size limit of the identity cache. Each remote port takes two entries: one by LID
    /// and one by GUID.
    pub(super) fn identity_limit(cache_size: usize) -> usize {
        cache_size.saturating_mul(2)
    }

    /// Makes every path stale until the SA renews it. The paths stay cached, since a probe can
    /// still confirm them while the SA does not answer.
    pub(super) fn distrust(&mut self) {
        self.trust.generation = self.trust.generation.wrapping_add(1);
        self.has_other_sls = false;
    }

    /// Drops all negative entries ("no path" and "no such port"), and returns how many were in the
    /// path cache.
    pub(super) fn drop_negatives(&mut self) -> usize {
        self.generations.negative = self.generations.negative.wrapping_add(1);
        self.identities.drop_in_bulk(false);
        self.paths.drop_in_bulk(false)
    }

    /// Flushes both caches, and returns how many paths were dropped. Sweeps free the memory later.
    pub(super) fn drop_all(&mut self, view: &View) -> usize {
        // A flushed entry must be freed before the 16-bit generation wraps around, however fast
        // flushes come. So each flush sweeps 512 entries: 65,536 flushes then sweep even the
        // largest cache completely.
        (0..512).for_each(|_| self.sweep_one(view));
        self.generations = Generations {
            positive: self.generations.positive.wrapping_add(1),
            negative: self.generations.negative.wrapping_add(1),
        };
        self.has_other_sls = false;
        self.held_until = Instant(0);
        self.start_sweep();
        self.identities.drop_in_bulk(true);
        self.paths.drop_in_bulk(true)
    }

    fn start_sweep(&mut self) {
        self.paths.start_sweep();
        self.identities.start_sweep();
    }

    fn sweep_one(&mut self, view: &View) {
        self.paths.sweep_one(view);
        self.identities.sweep_one(view);
    }

    /// Runs one step of sweeping and eviction if one is due. Returns how many paths were evicted.
    pub(super) fn tidy(&mut self, view: &View, limit: usize, idle: bool) -> Option<usize> {
        self.deadline(limit).filter(|&due| due <= view.now)?;
        match self.next_sweep {
            Some(due) if due <= view.now => {
                self.next_sweep = None;
                self.forgetting = true;
                self.start_sweep();
            }
            None if self.holds_what_expires() => {
                self.next_sweep = Some(view.now.after(Self::SWEEP_PERIOD))
            }
            _ => {}
        }
        let mut evicted = 0usize;
        for _ in 0..Self::STEP {
            self.sweep_one(view);
            if self.paths.count() > limit {
                evicted = evicted.saturating_add(self.paths.evict(view, None).into());
            }
            if self.identities.count() > Self::identity_limit(limit) {
                self.identities.evict(view, None);
            }
            self.forgetting &= idle && !self.invalidations.is_empty();
            if self.forgetting {
                self.invalidations.forget_oldest();
            }
        }
        Some(evicted)
    }

    /// Returns whether a sweep could free anything. Paths do not count: they stay until evicted.
    fn holds_what_expires(&self) -> bool {
        self.paths.has_negatives() || !self.identities.is_empty() || !self.invalidations.is_empty()
    }

    pub(super) fn deadline(&self, limit: usize) -> Option<Instant> {
        let at_once = self.paths.is_sweeping()
            || self.identities.is_sweeping()
            || self.forgetting
            || self.paths.count() > limit
            || self.identities.count() > Self::identity_limit(limit);
        match at_once {
            true => Some(Instant(0)),
            false => self
                .next_sweep
                .or(self.holds_what_expires().then_some(Instant(0))),
        }
    }
}
