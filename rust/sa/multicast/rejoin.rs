// SPDX-License-Identifier: GPL-2.0

//! When a membership joins, and which setbacks its owner hears of.

use super::JoinError;
use crate::time::{Instant, Jitter, Millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting(Instant),
    /// Until the next port event.
    Parked,
    Joining,
    Member,
}

/// The schedule of one membership, which tries to be a member for as long as it exists.
#[derive(Debug)]
pub struct Rejoin {
    state: State,
    /// Attempts that failed since the last success or port event.
    failures: u32,
    /// A port event came during the attempt, and may be why it fails.
    disturbed: bool,
    reported: Option<JoinError>,
    jitter: Jitter,
}

impl Rejoin {
    /// The pause after the first failure, which doubles with each further one.
    pub const FIRST_PAUSE: Millis = Millis(100);
    /// The longest pause.
    pub const LONGEST_PAUSE: Millis = Millis(30_000);
    /// An SM change hits every host at once, so each waits a random part of this.
    pub const SPREAD: Millis = Millis(250);

    /// Starts a schedule whose first attempt is due at once.
    pub fn new(jitter: Jitter) -> Self {
        let state = State::Waiting(Instant(0));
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
            (self.state, self.disturbed) = (State::Joining, false);
        }
        due
    }

    /// Notes that the port is a member.
    pub fn joined(&mut self) {
        (self.state, self.failures, self.reported) = (State::Member, 0, None);
    }

    /// Notes that an attempt failed or the membership was lost, and returns whether to tell the
    /// owner, who hears of a setback once however often it recurs.
    pub fn failed(&mut self, join_error: JoinError, now: Instant) -> bool {
        let failures = self.failures;
        if join_error == JoinError::Reset || self.disturbed {
            self.start_over(now);
        } else if join_error == JoinError::PortDown {
            self.state = State::Parked;
        } else {
            let pause = Self::FIRST_PAUSE.doubled(failures, Self::LONGEST_PAUSE);
            self.state = State::Waiting(now.after(self.jitter.shorten(pause, 50)));
            self.failures = failures.saturating_add(1);
        }

        let patience = match join_error {
            // Normal for a moment after any port event.
            JoinError::NotReady => 5,
            // These can stem from another user's join or leave that is still under way.
            JoinError::Refused
            | JoinError::OutOfRange
            | JoinError::WrongPartition
            | JoinError::SourceInUse => 1,
            _ => 0,
        };
        failures >= patience && self.reported.replace(join_error) != Some(join_error)
    }

    /// Notes a port event, which may have removed the cause of the failures so far.
    pub fn port_changed(&mut self, now: Instant) {
        match self.state {
            State::Waiting(_) | State::Parked => self.start_over(now),
            State::Joining => self.disturbed = true,
            State::Member => {}
        }
    }

    fn start_over(&mut self, now: Instant) {
        self.state = State::Waiting(now.after(self.jitter.shorten(Self::SPREAD, 100)));
        (self.failures, self.disturbed) = (0, false);
    }

    /// Returns when the next attempt is due.
    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Waiting(due) => Some(due),
            _ => None,
        }
    }
}
