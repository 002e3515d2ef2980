// SPDX-License-Identifier: GPL-2.0

//! Whether the SA is there.

use crate::{
    port::Snapshot,
    time::{Instant, Millis},
    Error, Lid,
};

/// What a port knows of the SA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaState {
    /// It has not been heard from since the last port event, or since it ignored a request.
    Unconfirmed,
    /// It answers.
    Answering,
    /// It does not answer, or the port knows of none.
    Silent,
}

/// A change of contact that is worth a line in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaStateChange {
    /// The SA at this LID answers, after one of the others.
    Answering(Lid),
    /// It does not.
    Silent(Lid),
    /// The port is no longer active.
    PortDown,
    /// The port has no valid SM LID.
    NoSubnetManager,
}

/// Picks the changes of contact to log: each loss once, and then its end.
#[derive(Default)]
pub struct SaStateLog {
    /// The last line, until the SA answers again.
    loss: Option<SaStateChange>,
    /// A port that never had an SA, such as one without a cable, has lost none.
    had_sa: bool,
    period_ends: Instant,
    losses_in_period: u32,
}

impl SaStateLog {
    /// An overloaded SA can come and go many times a second. A loss beyond so many in a period is
    /// logged only if it outlasts that.
    const LOSSES: u32 = 5;
    const PERIOD: Millis = Millis(60_000);

    /// Takes the present contact of `port`, and returns what to log, if anything.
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
            (self.period_ends, self.losses_in_period) = (now.after(Self::PERIOD), 0);
        }
        if self.losses_in_period >= Self::LOSSES {
            return None;
        }
        (self.loss, self.losses_in_period) = (loss, self.losses_in_period.saturating_add(1));
        loss
    }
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
    wants_check: bool,
}

impl Evidence {
    /// How many timeouts in a row show that the SA is silent.
    const SILENCE: u32 = 2;

    pub(super) fn restart(&mut self) {
        (self.confirmed, self.timeouts, self.wants_check) = (false, 0, false);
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
        (self.confirmed, self.timeouts, self.wants_check) = (true, 0, false);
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
    pub(super) fn suspect_silence(&mut self) {
        self.wants_check |= core::mem::take(&mut self.confirmed);
    }

    /// Has the port ask for the ClassPortInfo, whatever it knows of the SA.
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
