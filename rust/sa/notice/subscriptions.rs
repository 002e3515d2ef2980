// SPDX-License-Identifier: GPL-2.0

//! Keeps a port's InformInfo subscriptions at the SA in step with the traps that its users want.

use crate::{
    mad::{Method, Request},
    record::{InformInfo, Mask, Trap},
    time::{Instant, Jitter, Millis},
    Error,
};

/// A request to send, whose outcome goes to [`Subscriptions::complete`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InformRequest {
    /// The trap.
    pub trap: Trap,
    /// Whether to subscribe or to unsubscribe.
    pub subscribe: bool,
}

impl InformRequest {
    /// Returns the request.
    pub fn request(self) -> Request {
        let record = InformInfo::any_issuer(self.trap, self.subscribe);
        Request::new(Method::SET, &record, Mask::NONE)
    }
}

/// The port has [`Subscriptions::LIMIT`] traps already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyTraps;

/// The subscription to one trap. Its slot is free if it has no users, the SA cannot hold it, and no
/// request is in flight.
#[derive(Clone, Copy, Debug, Default)]
struct Subscription {
    trap: Trap,
    users: u32,
    /// The SA may hold the subscription. Set on sending, since an unanswered Set may still have
    /// arrived.
    may_be_held: bool,
    /// The outcome of subscribing. `None` until there is one since the last port event.
    status: Option<Result<(), Error>>,
    /// One request at a time, or the SA might see a subscription and its removal swapped.
    in_flight: bool,
    /// The request in flight was sent before the last port event.
    outdated: bool,
    failures: u8,
    refusals: u8,
    due: Instant,
}

impl Subscription {
    fn is_free(&self) -> bool {
        self.users == 0 && !self.may_be_held && !self.in_flight
    }

    fn needed_request(&self) -> Option<InformRequest> {
        let subscribe = self.users > 0;
        let needed = match subscribe {
            true => self.status != Some(Ok(())) && self.refusals < Subscriptions::REFUSALS,
            false => self.may_be_held,
        };
        (needed && !self.in_flight).then_some(InformRequest {
            trap: self.trap,
            subscribe,
        })
    }

    fn start_over(&mut self, due: Instant) {
        self.status = None;
        self.failures = 0;
        self.refusals = 0;
        self.due = due;
    }
}

/// A port's subscriptions: one at the SA for each trap, however many users it has.
#[derive(Debug)]
pub struct Subscriptions {
    slots: [Subscription; Self::LIMIT],
    /// Whether any slot was ever used. Every query computes the deadline, and this lets most ports
    /// skip the scan.
    used: bool,
    online: bool,
    jitter: Jitter,
}

impl Subscriptions {
    /// How many different traps a port can subscribe to.
    pub const LIMIT: usize = 24;
    /// An SM change hits every host at once, so each host waits a random part of this time.
    pub const SPREAD: Millis = Millis(500);
    /// The pause after the first failure. It doubles with each further failure.
    pub const FIRST_PAUSE: Millis = Millis(500);
    /// The longest pause.
    pub const LONGEST_PAUSE: Millis = Millis(60_000);
    /// After this many refusals, stop until the next port event. One refusal is not final: OpenSM
    /// gives the same status for a forbidden trap as for a port that it has yet to discover.
    pub const REFUSALS: u8 = 6;

    /// Starts with no users, on a port that cannot reach an SA.
    pub fn new(jitter: Jitter) -> Self {
        Self {
            slots: Default::default(),
            used: false,
            online: false,
            jitter,
        }
    }

    fn position(&self, trap: Trap) -> Option<usize> {
        self.slots
            .iter()
            .position(|slot| slot.trap == trap && !slot.is_free())
    }

    /// Adds a user of `trap`.
    pub fn add(&mut self, trap: Trap) -> Result<(), TooManyTraps> {
        self.used = true;
        let index = self
            .position(trap)
            .or_else(|| self.slots.iter().position(Subscription::is_free));
        let slot = index
            .and_then(|index| self.slots.get_mut(index))
            .ok_or(TooManyTraps)?;
        if slot.is_free() {
            *slot = Subscription {
                trap,
                ..Subscription::default()
            };
        }
        slot.users = slot.users.checked_add(1).ok_or(TooManyTraps)?;
        Ok(())
    }

    /// Removes a user of `trap`.
    pub fn remove(&mut self, trap: Trap) {
        if let Some(slot) = self
            .position(trap)
            .and_then(|index| self.slots.get_mut(index))
        {
            slot.users = slot.users.saturating_sub(1);
            if slot.users == 0 {
                slot.due = Instant(0);
            }
        }
    }

    /// Removes every user, so that the port unsubscribes from every trap.
    pub fn clear(&mut self) {
        for slot in &mut self.slots {
            slot.users = 0;
            slot.due = Instant(0);
        }
    }

    /// Removes every user, without unsubscribing at the SA.
    pub fn forget(&mut self) {
        self.slots = Default::default();
    }

    /// Notes a port event, after which the SA may have forgotten the subscriptions. Unless the port
    /// is `online`, subscribing waits for a later call.
    pub fn reset(&mut self, online: bool, now: Instant) {
        self.online = online;
        let due = now.after(self.jitter.shorten(Self::SPREAD, 100));
        for slot in &mut self.slots {
            slot.outdated = slot.in_flight;
            slot.start_over(due);
        }
    }

    /// Returns a request that is due. Call this until it returns `None`.
    pub fn poll(&mut self, now: Instant) -> Option<InformRequest> {
        let mut due = self
            .slots
            .iter_mut()
            .filter(|slot| self.online && slot.due <= now);
        let (inform, slot) = due.find_map(|slot| Some((slot.needed_request()?, slot)))?;
        slot.in_flight = true;
        slot.outdated = false;
        slot.may_be_held = true;
        if !inform.subscribe {
            slot.start_over(now);
        }
        Some(inform)
    }

    /// Handles the outcome of a request from [`Self::poll`].
    pub fn complete(&mut self, inform: InformRequest, outcome: Result<(), Error>, now: Instant) {
        let Some(slot) = self
            .position(inform.trap)
            .and_then(|index| self.slots.get_mut(index))
        else {
            return;
        };
        slot.in_flight = false;
        if !inform.subscribe {
            // Retry an unsubscription only if the port was down.
            slot.may_be_held = outcome == Err(Error::PortDown);
        } else if !slot.outdated {
            slot.status = Some(outcome);
            if outcome.is_err() && slot.users > 0 {
                let pause = Self::FIRST_PAUSE.doubled(slot.failures.into(), Self::LONGEST_PAUSE);
                let refused = matches!(outcome, Err(Error::Refused(status)) if !status.is_busy());
                slot.due = now.after(self.jitter.shorten(pause, 50));
                slot.failures = slot.failures.saturating_add(1);
                slot.refusals = slot.refusals.saturating_add(refused.into());
            }
        }
    }

    /// Returns the outcome of subscribing to `trap`, or `None` while there is none yet.
    pub fn status(&self, trap: Trap) -> Option<Result<(), Error>> {
        match self.online {
            true => self.slots.get(self.position(trap)?)?.status,
            false => Some(Err(Error::PortDown)),
        }
    }

    /// Returns when [`Self::poll`] next has a request.
    pub fn deadline(&self) -> Option<Instant> {
        (self.used && self.online).then_some(())?;
        let waiting = self
            .slots
            .iter()
            .filter(|slot| slot.needed_request().is_some());
        waiting.map(|slot| slot.due).min()
    }

    /// Returns whether nothing is in flight and nothing is left to send.
    pub fn is_settled(&self) -> bool {
        self.deadline().is_none() && !self.slots.iter().any(|slot| slot.in_flight)
    }
}
