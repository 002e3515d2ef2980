// SPDX-License-Identifier: GPL-2.0

//! Keeps what the SA holds for a port in step with what the port's users want.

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
    /// Whether to subscribe to it, or to unsubscribe.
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

/// A slot that has no users, nothing at the SA and nothing in flight is free.
#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    trap: Trap,
    users: u32,
    /// A request that got no answer may still have arrived, so this is set on sending.
    may_be_held: bool,
    /// The outcome of subscribing, since the SA last may have forgotten it.
    status: Option<Result<(), Error>>,
    /// One request at a time, or the SA might see a subscription and its removal swapped.
    in_flight: bool,
    /// The request in flight was sent before the SA last may have forgotten.
    outdated: bool,
    failures: u8,
    refusals: u8,
    due: Instant,
}

impl Slot {
    fn is_free(&self) -> bool {
        self.users == 0 && !self.may_be_held && !self.in_flight
    }

    fn order(&self) -> Option<InformRequest> {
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
        (self.status, self.failures, self.refusals, self.due) = (None, 0, 0, due);
    }
}

/// A port's subscriptions: one at the SA for each trap, however many users it has.
#[derive(Debug)]
pub struct Subscriptions {
    slots: [Slot; Self::LIMIT],
    /// Whether any slot was ever taken. On most ports none is, and each query needs the deadline.
    used: bool,
    online: bool,
    jitter: Jitter,
}

impl Subscriptions {
    /// How many different traps a port can subscribe to.
    pub const LIMIT: usize = 24;
    /// An SM change hits every host at once, so each waits a random part of this.
    pub const SPREAD: Millis = Millis(500);
    /// The pause after the first failure, which doubles with each further one.
    pub const FIRST_PAUSE: Millis = Millis(500);
    /// The longest pause.
    pub const LONGEST_PAUSE: Millis = Millis(60_000);
    /// After so many refusals the SA is left alone until the next port event. OpenSM gives the
    /// same status to a forbidden trap as to a port that it has yet to discover.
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
            .or_else(|| self.slots.iter().position(Slot::is_free));
        let slot = index
            .and_then(|index| self.slots.get_mut(index))
            .ok_or(TooManyTraps)?;
        if slot.is_free() {
            *slot = Slot {
                trap,
                ..Slot::default()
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

    /// Removes every user.
    pub fn clear(&mut self) {
        for slot in &mut self.slots {
            (slot.users, slot.due) = (0, Instant(0));
        }
    }

    /// Removes every user, and leaves whatever the SA holds as it is.
    pub fn forget(&mut self) {
        self.slots = Default::default();
    }

    /// Notes a port event after which the SA may have forgotten the port, and whether the port can
    /// now reach an SA. If it cannot, subscribing waits until a later call says that it can.
    pub fn reset(&mut self, online: bool, now: Instant) {
        self.online = online;
        let due = now.after(self.jitter.shorten(Self::SPREAD, 100));
        for slot in &mut self.slots {
            slot.outdated = slot.in_flight;
            slot.start_over(due);
        }
    }

    /// Returns a request that is due. Call it until it returns none.
    pub fn poll(&mut self, now: Instant) -> Option<InformRequest> {
        let mut due = self
            .slots
            .iter_mut()
            .filter(|slot| self.online && slot.due <= now);
        let (order, slot) = due.find_map(|slot| Some((slot.order()?, slot)))?;
        (slot.in_flight, slot.outdated, slot.may_be_held) = (true, false, true);
        if !order.subscribe {
            slot.start_over(now);
        }
        Some(order)
    }

    /// Takes the outcome of an order.
    pub fn complete(&mut self, order: InformRequest, outcome: Result<(), Error>, now: Instant) {
        let Some(slot) = self
            .position(order.trap)
            .and_then(|index| self.slots.get_mut(index))
        else {
            return;
        };
        slot.in_flight = false;
        if !order.subscribe {
            // Not worth insisting on, unless the SA could not be asked at all.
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

    /// Returns whether the SA sends `trap`, or why not, or none while that is being settled.
    pub fn status(&self, trap: Trap) -> Option<Result<(), Error>> {
        match self.online {
            true => self.slots.get(self.position(trap)?)?.status,
            false => Some(Err(Error::PortDown)),
        }
    }

    /// Returns when [`Self::poll`] next has a request.
    pub fn deadline(&self) -> Option<Instant> {
        (self.used && self.online).then_some(())?;
        let waiting = self.slots.iter().filter(|slot| slot.order().is_some());
        waiting.map(|slot| slot.due).min()
    }

    /// Returns whether nothing is in flight and nothing is left to send.
    pub fn is_settled(&self) -> bool {
        self.deadline().is_none() && !self.slots.iter().any(|slot| slot.in_flight)
    }
}
