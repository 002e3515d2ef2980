// SPDX-License-Identifier: GPL-2.0

//! The schedule of a request that is repeated periodically.

use crate::time::{Instant, Jitter, Millis};

/// Schedules one request at a time: at regular intervals while it is answered, and with exponential
/// backoff while it fails.
#[derive(Debug)]
pub struct Poll {
    /// `None` while the request is outstanding.
    due: Option<Instant>,
    /// [`Self::hasten`] was called while the request was outstanding, so its reply may be old.
    overtaken: bool,
    failures: u32,
    jitter: Jitter,
}

impl Poll {
    /// The shortest pause, before jitter takes off up to half.
    pub const SHORTEST: Millis = Millis(1_000);
    /// The longest pause after a failure.
    pub const LONGEST: Millis = Millis(60_000);

    /// Creates a schedule whose first request is due at once.
    pub fn new(jitter: Jitter) -> Self {
        Self {
            due: Some(Instant(0)),
            overtaken: false,
            failures: 0,
            jitter,
        }
    }

    /// Returns whether to send the request now. If so, the caller must call [`Self::finish`] later.
    pub fn begin(&mut self, now: Instant) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }

    /// Schedules the next request. `good_for` is the answer's lifetime, or `None` after a failure.
    pub fn finish(&mut self, good_for: Option<Millis>, now: Instant) {
        let backoff = Self::SHORTEST.doubled(self.failures, Self::LONGEST);
        let pause = good_for.map_or(backoff, |span| span.max(Self::SHORTEST));
        self.failures = good_for.map_or(self.failures.saturating_add(1), |_| 0);
        self.due = Some(now.after(self.jitter.shorten(pause, 50)));
        if core::mem::take(&mut self.overtaken) {
            self.hasten();
        }
    }

    /// Notes that the answer may have changed. The next request is due at once, or as soon as the
    /// outstanding request ends.
    pub fn hasten(&mut self) {
        self.overtaken = self.due.is_none();
        self.due = self.due.and(Some(Instant(0)));
        self.failures = 0;
    }

    /// Makes the request due now, unless it is outstanding.
    pub fn ask_now(&mut self) {
        self.due = self.due.and(Some(Instant(0)));
    }

    /// Like [`Self::ask_now`], and also resets the backoff.
    pub fn start_over(&mut self) {
        self.failures = 0;
        self.ask_now();
    }

    /// Returns when the request is next due.
    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }
}
