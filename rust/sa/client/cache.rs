// SPDX-License-Identifier: GPL-2.0

//! A port's two caches, and their upkeep.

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
    /// The SA has given a path with an SL other than 0, in this generation of trust.
    pub(super) has_other_sls: bool,
    /// When the last hold ends, unless its paths are invalidated one by one before.
    pub(super) held_until: Instant,
    generations: Generations,
    seed: u64,
    /// None until something is held that expires.
    next_sweep: Option<Instant>,
    /// The doubts are being freed, because no answer was under way at the last sweep.
    forgetting: bool,
}

impl<H: Host> Cache<H> {
    /// How often what is too old for any use is freed.
    const SWEEP_PERIOD: Millis = Millis(30_000);
    /// How many entries a step of upkeep looks at.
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

    /// Returns how many identities to cache. Each port is filed under its LID and under its GUID.
    pub(super) fn identity_limit(cache_size: usize) -> usize {
        cache_size.saturating_mul(2)
    }

    /// Makes every path stale, and leaves its renewal to the SA. Each is kept, since its peer can
    /// still confirm it while the SA does not answer.
    pub(super) fn distrust(&mut self) {
        self.trust.generation = self.trust.generation.wrapping_add(1);
        self.has_other_sls = false;
    }

    /// Drops every "no such port", and returns how many paths that was.
    pub(super) fn drop_negatives(&mut self) -> usize {
        self.generations.negative = self.generations.negative.wrapping_add(1);
        self.identities.drop_in_bulk(false);
        self.paths.drop_in_bulk(false)
    }

    /// Drops everything, and returns how many paths that was. Sweeps free it later.
    pub(super) fn drop_all(&mut self, view: &View) -> usize {
        // An entry must be freed before its generation comes round again, however fast flushes
        // follow each other: 65,536 times this many steps cover the largest cache.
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

    /// Takes a step of upkeep if one is due, and returns how many paths it evicted.
    pub(super) fn tidy(&mut self, view: &View, limit: usize, idle: bool) -> Option<usize> {
        self.deadline(limit).filter(|&due| due <= view.now)?;
        match self.next_sweep {
            Some(due) if due <= view.now => {
                (self.next_sweep, self.forgetting) = (None, true);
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

    /// A path stays until its room is needed, so paths alone call for no sweep.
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
