// SPDX-License-Identifier: GPL-2.0

//! Whether the SA answers, and which changes of that to log.

use crate::{
    port::Snapshot,
    time::{Instant, Millis},
    Error, Lid,
};

/// Whether a port's SA answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaState {
    /// The SA has not replied since the last port event, or since it ignored a request.
    Unconfirmed,
    /// The SA answers.
    Answering,
    /// The SA does not answer, or the port has no SA address.
    Silent,
}

/// A change of [`SaState`] to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaStateChange {
    /// The SA at this LID answers again, after any other change was logged.
    Answering(Lid),
    /// The SA at this LID has stopped answering.
    Silent(Lid),
    /// The port is no longer active.
    PortDown,
    /// The port has no valid SM LID.
    NoSubnetManager,
}

/// Picks the changes to log: each loss of the SA once, and then the recovery.
#[derive(Default)]
pub struct SaStateLog {
    /// The loss that was logged last. `None` once the SA answers again.
    loss: Option<SaStateChange>,
    /// A port that never had an SA, such as a port without a cable, logs no loss.
    had_sa: bool,
    period_ends: Instant,
    losses_in_period: u32,
}

impl SaStateLog {
    /// How many losses are logged per period, since an overloaded SA can come and go many times a
    /// second. A further loss is logged only if it outlasts the period.
    const LOSSES: u32 = 5;
    const PERIOD: Millis = Millis(60_000);

    /// Returns what to log, if anything, given the current `sa_state` of `port`.
    #[inline]
    pub fn review(
        &mut self,
        sa_state: SaState,
        port: &Snapshot,
        now: impl FnOnce() -> Instant,
    ) -> Option<SaStateChange> {
        self.had_sa = self.had_sa || port.sa().is_ok();
        match sa_state {
            SaState::Answering => (self.loss.take()).map(|_| SaStateChange::Answering(port.sm_lid)),
            SaState::Silent if self.had_sa => self.lose(port, now()),
            _ => None,
        }
    }

    fn lose(&mut self, port: &Snapshot, now: Instant) -> Option<SaStateChange> {
        let loss = Some(match port.sa() {
            Ok(sa) => SaStateChange::Silent(sa.lid),
            Err(Error::PortDown) => SaStateChange::PortDown,
            Err(_) => SaStateChange::NoSubnetManager,
        });
        if loss == self.loss {
            return None;
        }
        if now >= self.period_ends {
            self.period_ends = now.after(Self::PERIOD);
            self.losses_in_period = 0;
        }
        if self.losses_in_period >= Self::LOSSES {
            return None;
        }
        self.loss = loss;
        self.losses_in_period = self.losses_in_period.saturating_add(1);
        loss
    }
}

/// What replies and timeouts have shown about whether the SA is alive.
#[derive(Default)]
pub(super) struct SaLiveness {
    /// Counts the SA's replies, including BUSY and redirections.
    replies: u64,
    /// When a reply last finished a transaction.
    last_answer: Option<Instant>,
    /// The SA was alive at this time: it has answered a request that was first sent then.
    alive_at: Option<Instant>,
    /// When the latest failed attempt was sent.
    last_failure: Option<Instant>,
    confirmed: bool,
    /// Consecutive timeouts of requests that every SA answers.
    timeouts: u32,
    wants_check: bool,
}

impl SaLiveness {
    /// How many timeouts in a row show that the SA is silent.
    const SILENCE: u32 = 2;

    pub(super) fn restart(&mut self) {
        self.confirmed = false;
        self.timeouts = 0;
        self.wants_check = false;
    }

    pub(super) fn sa_state(&self) -> SaState {
        match self.confirmed {
            _ if self.timeouts >= Self::SILENCE => SaState::Silent,
            true => SaState::Answering,
            false => SaState::Unconfirmed,
        }
    }

    pub(super) fn replies(&self) -> u64 {
        self.replies
    }

    pub(super) fn last_answer(&self) -> Option<Instant> {
        self.last_answer
    }

    pub(super) fn answered_after(&self, time: Instant) -> bool {
        self.last_answer.is_some_and(|last| last > time)
    }

    pub(super) fn last_failure(&self) -> Option<Instant> {
        self.last_failure
    }

    pub(super) fn note_failure(&mut self, attempted: Instant) {
        self.last_failure = self.last_failure.max(Some(attempted));
    }

    pub(super) fn was_alive_at(&self, time: Instant) -> bool {
        self.alive_at >= Some(time)
    }

    /// Notes a reply to a request that was first sent at `first_sent`.
    pub(super) fn note_reply(&mut self, first_sent: Instant) {
        self.alive_at = self.alive_at.max(Some(first_sent));
        self.replies = self.replies.wrapping_add(1);
        self.confirmed = true;
        self.timeouts = 0;
        self.wants_check = false;
    }

    pub(super) fn note_answer(&mut self, now: Instant) {
        self.last_answer = Some(now);
    }

    /// Notes a timeout of a request that every SA answers, with no other reply meanwhile.
    pub(super) fn note_timeout(&mut self) {
        self.timeouts = self.timeouts.saturating_add(1);
    }

    /// Notes that the SM's host has no SA running.
    pub(super) fn note_sm_absent(&mut self) {
        self.timeouts = self.timeouts.max(Self::SILENCE);
    }

    /// Notes a failure that a live SA could also cause. If the SA counted as answering, asks for a
    /// liveness check.
    pub(super) fn suspect_silence(&mut self) {
        self.wants_check |= core::mem::take(&mut self.confirmed);
    }

    /// Asks for a liveness check, whatever the SA's state.
    pub(super) fn request_check(&mut self) {
        self.wants_check = true;
    }

    pub(super) fn wants_check(&self) -> bool {
        self.wants_check
    }

    pub(super) fn take_check_request(&mut self) -> bool {
        core::mem::take(&mut self.wants_check)
    }
}
