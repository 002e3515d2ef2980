// SPDX-License-Identifier: GPL-2.0

//! The pace of a question that is asked again and again.

use crate::time::{Instant, Jitter, Millis};

/// Asks one at a time: regularly while there are answers, and ever more rarely while there are
/// none.
#[derive(Debug)]
pub struct Poll {
    /// None while the question is out.
    due: Option<Instant>,
    /// The answer to come may be from before the last [`Self::hasten`].
    overtaken: bool,
    failures: u32,
    jitter: Jitter,
}

impl Poll {
    /// No pause is shorter than half of this.
    pub const SHORTEST: Millis = Millis(1_000);
    /// No pause after a failure is longer.
    pub const LONGEST: Millis = Millis(60_000);

    /// Starts with the question due.
    pub fn new(jitter: Jitter) -> Self {
        Self {
            due: Some(Instant(0)),
            overtaken: false,
            failures: 0,
            jitter,
        }
    }

    /// Returns whether to ask now, which must end in [`Self::finish`].
    pub fn begin(&mut self, now: Instant) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }

    /// Takes the outcome: for how long the answer is good, or none for a failure.
    pub fn finish(&mut self, good_for: Option<Millis>, now: Instant) {
        let backoff = Self::SHORTEST.doubled(self.failures, Self::LONGEST);
        let pause = good_for.map_or(backoff, |span| span.max(Self::SHORTEST));
        self.failures = good_for.map_or(self.failures.saturating_add(1), |_| 0);
        self.due = Some(now.after(self.jitter.shorten(pause, 50)));
        if core::mem::take(&mut self.overtaken) {
            self.hasten();
        }
    }

    /// Notes that the answer may have changed.
    pub fn hasten(&mut self) {
        self.overtaken = self.due.is_none();
        (self.due, self.failures) = (self.due.and(Some(Instant(0))), 0);
    }

    /// Has the question asked now, unless it is out already.
    pub fn ask_now(&mut self) {
        self.due = self.due.and(Some(Instant(0)));
    }

    /// The same, and forgets the failures so far.
    pub fn start_over(&mut self) {
        self.failures = 0;
        self.ask_now();
    }

    /// Returns when the question is next due.
    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }
}
