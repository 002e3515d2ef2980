// SPDX-License-Identifier: GPL-2.0

//! Those who wait for a reply: by name, by transaction and by deadline.

use super::TimeLimit;
use crate::{
    memory::{Map, Memory},
    time::{Instant, Millis},
    Error,
};

#[derive(Clone, Copy)]
struct Waiter {
    transaction: u64,
    due: Instant,
    /// How long its clock runs once it is started. A waiter with a fixed deadline has none.
    span: Option<Millis>,
}

pub(super) struct Waiters<T: Ord + Copy, M: Memory> {
    by_name: M::Map<T, Waiter>,
    by_transaction: M::Map<(u64, T), ()>,
    by_deadline: M::Map<(Instant, T), ()>,
}

impl<T: Ord + Copy, M: Memory> Default for Waiters<T, M> {
    fn default() -> Self {
        Self {
            by_name: Default::default(),
            by_transaction: Default::default(),
            by_deadline: Default::default(),
        }
    }
}

impl<T: Ord + Copy + Default, M: Memory> Waiters<T, M> {
    pub(super) fn add(&mut self, name: T, transaction: u64, limit: TimeLimit) -> Result<(), Error> {
        let (due, span) = match limit {
            TimeLimit::Until(deadline) => (deadline, None),
            TimeLimit::AsKernel(timeout) => {
                (Instant::NEVER, Some(timeout.percent(110).max(Millis(1))))
            }
        };
        let waiter = Waiter {
            transaction,
            due,
            span,
        };
        self.by_name.insert(name, waiter)?;
        let indexed = (self.by_transaction.insert((transaction, name), ()))
            .and_then(|()| self.by_deadline.insert((due, name), ()));
        indexed.inspect_err(|_| {
            self.remove(name);
        })
    }

    /// Returns the transaction that it waited for.
    pub(super) fn remove(&mut self, name: T) -> Option<u64> {
        let waiter = self.by_name.remove(&name)?;
        self.by_transaction.remove(&(waiter.transaction, name));
        self.by_deadline.remove(&(waiter.due, name));
        Some(waiter.transaction)
    }

    /// Gives a waiter its whole span from now on, unless its deadline is fixed.
    pub(super) fn start_clock(&mut self, name: T, now: Instant) {
        if let Some(Waiter {
            due,
            span: Some(span),
            ..
        }) = self.by_name.get_mut(&name)
        {
            // A clock that counts whole ticks may be about to move on.
            let next = now.after(*span).after(Instant::COARSEST_TICK);
            self.by_deadline.rekey(&(*due, name), (next, name));
            *due = next;
        }
    }

    pub(super) fn start_clocks(&mut self, transaction: u64, now: Instant) {
        let mut next = self.by_transaction.key_from(&(transaction, T::default()));
        while let Some(key) = next.filter(|key| key.0 == transaction) {
            self.start_clock(key.1, now);
            next = self.by_transaction.key_after(&key);
        }
    }

    pub(super) fn first_from(&self, name: T) -> Option<T> {
        self.by_name.key_from(&name)
    }

    /// Returns the first waiter of `transaction`.
    pub(super) fn of(&self, transaction: u64) -> Option<T> {
        let (found, name) = self.by_transaction.key_from(&(transaction, T::default()))?;
        (found == transaction).then_some(name)
    }

    /// Returns a waiter whose time is up, its transaction, and when its clock was started, if it
    /// has one.
    pub(super) fn due(&self, now: Instant) -> Option<(T, u64, Option<Instant>)> {
        let (due, name) = self.by_deadline.key_from(&Default::default())?;
        let waiter = self.by_name.get(&name).filter(|_| due <= now)?;
        let started = |span| due.before(span).before(Instant::COARSEST_TICK);
        Some((name, waiter.transaction, waiter.span.map(started)))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let (due, _) = self.by_deadline.key_from(&Default::default())?;
        due.unless_never()
    }
}
