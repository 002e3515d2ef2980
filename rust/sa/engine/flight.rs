// SPDX-License-Identifier: GPL-2.0

//! A transaction in the window, and the pace of its attempts.

use super::Setback;
use crate::{
    mad::Request,
    port::SaAddress,
    time::{Instant, Millis},
};

#[derive(Clone, Copy)]
pub(super) struct Flight {
    pub(super) transaction: u64,
    /// Set while a post is outstanding.
    pub(super) posted_to: Option<SaAddress>,
    /// Set between two posts.
    pub(super) rests_until: Option<Instant>,
    pub(super) attempts: u32,
    pub(super) redirects: u8,
    /// How many replies came from elsewhere.
    foreign: u8,
    /// The exponent of the backoff.
    doublings: u32,
}

impl Flight {
    /// The first step of a backoff is at least this long,
    pub(super) const SHORTEST: Millis = Millis(20);
    /// and at most this,
    const LONGEST_FIRST: Millis = Millis(2_000);
    /// and no step is longer than this, or the last hosts sit out an SA that has recovered.
    const LONGEST: Millis = Millis(4_000);
    /// A post for a table may last this long all the same.
    const LONGEST_TABLE: Millis = Millis(16_000);
    /// After this many foreign replies, each further one earns a rest.
    const PROMPT_REPOSTS: u8 = 3;

    pub(super) fn new(transaction: u64) -> Self {
        Self {
            transaction,
            posted_to: None,
            rests_until: None,
            attempts: 0,
            redirects: 0,
            foreign: 0,
            doublings: 0,
        }
    }

    /// Starts from a sixteenth of the caller's time, which leaves room for five attempts.
    fn step(&self, patience: Millis) -> Millis {
        let first = Millis(patience.0 / 16).clamp(Self::SHORTEST, Self::LONGEST_FIRST);
        first.doubled(self.doublings, Self::LONGEST)
    }

    /// Notes a post, and returns its timeout before jitter.
    pub(super) fn post(&mut self, to: SaAddress, request: &Request, patience: Millis) -> Millis {
        (self.posted_to, self.rests_until) = (Some(to), None);
        self.attempts = self.attempts.saturating_add(1);
        // A table must arrive whole within one post: the MAD layer gives no credit for progress.
        let for_table = Millis(patience.0 / 2).min(Self::LONGEST_TABLE);
        let step = self.step(patience);
        if request.method().returns_table() {
            step.max(for_table)
        } else {
            step
        }
    }

    /// Returns how long to rest after `setback`, before jitter.
    pub(super) fn back_off(&mut self, setback: Setback, patience: Millis) -> Millis {
        let pause = match setback {
            // The SA's own reply may be right behind. But if every reply is foreign, reposting at
            // once would flood the SA.
            Setback::Foreign if self.foreign < Self::PROMPT_REPOSTS => {
                self.foreign = self.foreign.saturating_add(1);
                return Millis(0);
            }
            Setback::Busy | Setback::Failed | Setback::Foreign => self.step(patience),
            // The MAD layer drops a reply unless the request is posted, so the wait for a slow SA
            // goes into the next timeout.
            Setback::TimedOut => Millis(0),
            Setback::Redirected => return Millis(0),
        };
        self.doublings = self.doublings.saturating_add(1);
        pause
    }
}
