// SPDX-License-Identifier: GPL-2.0

//! How fast a burst grows, and for how long it may be held back.

use crate::time::{Instant, Millis};

/// The longest that a burst is held back.
const LONGEST: Millis = Millis(250);
/// A burst has ended when nothing joins it for this long, or for a few round trips if that is less.
const LULL: Millis = Millis(50);
/// How long to hold nothing back after doing so in vain, as for a ULP that asks a few at a time.
const PAUSE: Millis = Millis(10_000);

/// The destinations that have joined a burst since its last lull.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    count: u32,
    first: Instant,
    last: Instant,
}

impl Growth {
    pub(super) fn note(&mut self, now: Instant) {
        if self.count == 0 || now.since(self.last) > LULL {
            (self.count, self.first) = (0, now);
        }
        (self.count, self.last) = (self.count.saturating_add(1), now);
    }

    pub(super) fn count(&self) -> u32 {
        self.count
    }

    /// Returns when the burst will count as ended, if at this pace `enough` come within the limit.
    pub(super) fn ends(&self, enough: u32, latency: Millis) -> Option<Instant> {
        let elapsed = u64::from(self.last.since(self.first).0);
        let in_time = elapsed.saturating_mul(enough.into())
            <= u64::from(LONGEST.0).saturating_mul(self.count.into());
        // A fast SA answers in no time at all, by a clock that counts ticks.
        let lull = latency.percent(400).max(Instant::COARSEST_TICK).min(LULL);
        in_time.then(|| self.last.after(lull))
    }
}

/// A port's allowance for holding bursts back.
#[derive(Default)]
pub(super) struct Gathering {
    end: Instant,
    next: Instant,
}

impl Gathering {
    pub(super) fn may_begin(&self, now: Instant) -> bool {
        now >= self.next
    }

    pub(super) fn begin(&mut self, now: Instant) {
        if self.may_begin(now) {
            (self.end, self.next) = (now.after(LONGEST), now.after(PAUSE));
        }
    }

    pub(super) fn end(&self) -> Instant {
        self.end
    }
}
