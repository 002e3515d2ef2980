// SPDX-License-Identifier: GPL-2.0

//! When a membership joins again, and which errors its owner is told.

use super::JoinError;
use crate::time::{Instant, Jitter, Millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RejoinState {
    Waiting(Instant),
    /// Waiting for the next port event.
    Parked,
    Joining,
    Member,
}

/// The schedule of one membership, which tries to be a member for as long as it exists.
#[derive(Debug)]
pub struct Rejoin {
    state: RejoinState,
    /// Attempts that failed since the last success or port event.
    failures: u32,
    /// A port event came during the attempt, and may be why it fails.
    disturbed: bool,
    reported: Option<JoinError>,
    jitter: Jitter,
}

impl Rejoin {
    /// The pause after the first failure. It doubles with each further failure.
    pub const FIRST_PAUSE: Millis = Millis(100);
    /// The longest pause.
    pub const LONGEST_PAUSE: Millis = Millis(30_000);
    /// An SM change hits every host at once, so each host waits a random part of this time.
    pub const SPREAD: Millis = Millis(250);

    /// Starts a schedule whose first attempt is due at once.
    pub fn new(jitter: Jitter) -> Self {
        let state = RejoinState::Waiting(Instant(0));
        Self {
            state,
            failures: 0,
            disturbed: false,
            reported: None,
            jitter,
        }
    }

    /// Returns whether to make an attempt now, which must end in [`Self::joined`] or
    /// [`Self::failed`].
    pub fn begin(&mut self, now: Instant) -> bool {
        let due = self.deadline().is_some_and(|due| due <= now);
        if due {
            self.state = RejoinState::Joining;
            self.disturbed = false;
        }
        due
    }

    /// Notes that the port is a member.
    pub fn joined(&mut self) {
        self.state = RejoinState::Member;
        self.failures = 0;
        self.reported = None;
    }

    /// Notes that an attempt failed or the membership was lost. Returns whether to tell the owner,
    /// who is told of a recurring error only once.
    pub fn failed(&mut self, join_error: JoinError, now: Instant) -> bool {
        let failures = self.failures;
        if join_error == JoinError::Reset || self.disturbed {
            self.start_over(now);
        } else if join_error == JoinError::PortDown {
            self.state = RejoinState::Parked;
        } else {
            let pause = Self::FIRST_PAUSE.doubled(failures, Self::LONGEST_PAUSE);
            self.state = RejoinState::Waiting(now.after(self.jitter.shorten(pause, 50)));
            self.failures = failures.saturating_add(1);
        }

        let unreported_failures = match join_error {
            // Normal for a moment after any port event.
            JoinError::NotReady => 5,
            // These can stem from another user's join or leave that is still under way.
            JoinError::Refused
            | JoinError::OutOfRange
            | JoinError::WrongPartition
            | JoinError::SourceInUse => 1,
            _ => 0,
        };
        failures >= unreported_failures && self.reported.replace(join_error) != Some(join_error)
    }

    /// Notes a port event, which may have removed the cause of the failures so far.
    pub fn port_changed(&mut self, now: Instant) {
        match self.state {
            RejoinState::Waiting(_) | RejoinState::Parked => self.start_over(now),
            RejoinState::Joining => self.disturbed = true,
            RejoinState::Member => {}
        }
    }

    fn start_over(&mut self, now: Instant) {
        self.state = RejoinState::Waiting(now.after(self.jitter.shorten(Self::SPREAD, 100)));
        self.failures = 0;
        self.disturbed = false;
    }

    /// Returns when the next attempt is due.
    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            RejoinState::Waiting(due) => Some(due),
            _ => None,
        }
    }
}
