// SPDX-License-Identifier: GPL-2.0

//! Whether the SA is there.

use crate::time::Instant;

/// What a port knows of the SA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    /// It has not been heard from since the last port event, or since it ignored a request.
    Unconfirmed,
    /// It answers.
    Answering,
    /// It does not answer, or the port knows of none.
    Silent,
}

/// What replies and timeouts have shown.
#[derive(Default)]
pub(super) struct Evidence {
    /// Counts all that the SA has sent, BUSY and redirections too.
    replies: u64,
    /// When it last ended a transaction.
    last_answer: Option<Instant>,
    /// It was still there at this time: it has answered a request that was first sent then.
    alive_at: Option<Instant>,
    /// When the latest attempt was made that has come to nothing.
    last_failure: Option<Instant>,
    confirmed: bool,
    /// Timeouts in a row of requests that every SA answers.
    timeouts: u32,
    doubt: bool,
}

impl Evidence {
    /// How many timeouts in a row show that the SA is silent.
    const SILENCE: u32 = 2;

    pub(super) fn restart(&mut self) {
        (self.confirmed, self.timeouts, self.doubt) = (false, 0, false);
    }

    pub(super) fn contact(&self) -> Contact {
        match self.confirmed {
            _ if self.timeouts >= Self::SILENCE => Contact::Silent,
            true => Contact::Answering,
            false => Contact::Unconfirmed,
        }
    }

    pub(super) fn replies(&self) -> u64 {
        self.replies
    }

    pub(super) fn answered_after(&self, time: Instant) -> bool {
        self.last_answer.is_some_and(|last| last > time)
    }

    pub(super) fn last_failure(&self) -> Option<Instant> {
        self.last_failure
    }

    pub(super) fn fail(&mut self, attempted: Instant) {
        self.last_failure = self.last_failure.max(Some(attempted));
    }

    pub(super) fn was_alive_at(&self, time: Instant) -> bool {
        self.alive_at >= Some(time)
    }

    /// Notes a reply to a request that was first sent at `asked`.
    pub(super) fn hear(&mut self, asked: Instant) {
        self.alive_at = self.alive_at.max(Some(asked));
        self.replies = self.replies.wrapping_add(1);
        (self.confirmed, self.timeouts, self.doubt) = (true, 0, false);
    }

    pub(super) fn answer(&mut self, now: Instant) {
        self.last_answer = Some(now);
    }

    /// Notes that a request which every SA answers went unanswered, as did all others meanwhile.
    pub(super) fn miss(&mut self) {
        self.timeouts = self.timeouts.saturating_add(1);
    }

    /// Notes that the SM's host has no SA running.
    pub(super) fn vacate(&mut self) {
        self.timeouts = self.timeouts.max(Self::SILENCE);
    }

    /// Notes a failure that a live SA may cause too.
    pub(super) fn doubt(&mut self) {
        self.doubt |= core::mem::take(&mut self.confirmed);
    }

    pub(super) fn has_doubt(&self) -> bool {
        self.doubt
    }

    pub(super) fn take_doubt(&mut self) -> bool {
        core::mem::take(&mut self.doubt)
    }
}
