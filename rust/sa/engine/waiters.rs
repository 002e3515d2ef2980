// SPDX-License-Identifier: GPL-2.0

//! Those who wait for a reply: by name, by transaction and by deadline.

use super::{TimeLimit, STEP};
use crate::{
    memory::{Map, Memory},
    time::{Instant, Millis},
    Error,
};

/// The time of a waiter that is owed what the kernel's client would do.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub(super) started: Instant,
    timeout: Millis,
    /// Its deadline is that for the reply to an attempt as late as the kernel's last.
    is_final: bool,
}

impl Clock {
    /// Returns when the kernel's client would make its last attempt.
    fn last_attempt(self) -> Instant {
        self.started.after(self.timeout)
    }

    /// Returns when that would time out. A clock that counts whole ticks may be about to move on.
    fn end(self) -> Instant {
        (self.started.after(self.timeout.percent(110))).after(Instant::COARSEST_TICK)
    }
}

#[derive(Clone, Copy)]
struct Waiter {
    transaction: u64,
    due: Instant,
    /// A waiter with a fixed deadline has none.
    clock: Option<Clock>,
    /// It waits on while the port is down.
    outlasts: bool,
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
    pub(super) fn add(
        &mut self,
        name: T,
        transaction: u64,
        limit: TimeLimit,
        online: bool,
    ) -> Result<(), Error> {
        let (due, clock) = match limit {
            TimeLimit::Until(deadline) => (deadline, None),
            // These end with their transactions.
            TimeLimit::Local | TimeLimit::Once(_) => (Instant::NEVER, None),
            TimeLimit::AsKernel(timeout) => {
                let started = Instant::NEVER;
                (
                    started,
                    Some(Clock {
                        started,
                        timeout,
                        is_final: false,
                    }),
                )
            }
        };
        let waiter = Waiter {
            transaction,
            due,
            clock,
            outlasts: online && clock.is_some(),
        };
        self.by_name.insert(name, waiter)?;
        let indexed = (self.by_transaction.insert((transaction, name), ()))
            .and_then(|()| self.by_deadline.insert((due, name), ()));
        indexed.inspect_err(|_| {
            self.remove(name);
        })
    }

    pub(super) fn transaction(&self, name: T) -> Option<u64> {
        self.by_name.get(&name).map(|waiter| waiter.transaction)
    }

    /// Returns the transaction that the waiter waited for.
    pub(super) fn remove(&mut self, name: T) -> Option<u64> {
        let waiter = self.by_name.remove(&name)?;
        self.by_transaction.remove(&(waiter.transaction, name));
        self.by_deadline.remove(&(waiter.due, name));
        Some(waiter.transaction)
    }

    /// Moves the deadline of a waiter that has a clock.
    fn adjust(&mut self, name: T, change: impl FnOnce(&mut Clock) -> Instant) {
        if let Some(Waiter {
            due,
            clock: Some(clock),
            ..
        }) = self.by_name.get_mut(&name)
        {
            let next = change(clock);
            self.by_deadline.rekey(&(*due, name), (next, name));
            *due = next;
        }
    }

    /// Gives a waiter its whole time from now on, unless its deadline is fixed.
    pub(super) fn start_clock(&mut self, name: T, now: Instant) {
        self.adjust(name, |clock| {
            (clock.started, clock.is_final) = (now, false);
            clock.end()
        });
    }

    /// Gives a waiter whose time is up some more, and returns whether it did. It is owed an attempt
    /// as late as the last of the kernel's client, and as long a wait for the reply. `failed` is
    /// when the latest attempt was made that has come to nothing.
    pub(super) fn postpone(&mut self, name: T, failed: Option<Instant>, now: Instant) -> bool {
        let mut next = now;
        self.adjust(name, |clock| {
            next = match failed.filter(|&time| time >= clock.last_attempt()) {
                _ if clock.is_final => now,
                Some(time) => {
                    clock.is_final = true;
                    time.after(clock.timeout.percent(10))
                }
                None => now.after(
                    now.since(clock.end())
                        .percent(50)
                        .max(Instant::COARSEST_TICK),
                ),
            };
            next
        });
        next > now
    }

    /// Starts the clocks of a few of a transaction's waiters, from a name on. Returns where to go
    /// on.
    pub(super) fn start_clocks(&mut self, from: (u64, T), now: Instant) -> Option<(u64, T)> {
        let mut next = self.by_transaction.key_from(&from);
        for _ in 0..STEP {
            let key = next.filter(|key| key.0 == from.0)?;
            self.start_clock(key.1, now);
            next = self.by_transaction.key_after(&key);
        }
        next.filter(|key| key.0 == from.0)
    }

    /// Looks among a few waiters, from a name on, for one that does not outlast a port's going
    /// down. Returns it, or else where to go on, and which of the two that is.
    pub(super) fn next_to_fail(&self, from: T) -> Option<(T, bool)> {
        let mut name = self.by_name.key_from(&from)?;
        for _ in 0..STEP {
            if !self.by_name.get(&name)?.outlasts {
                return Some((name, true));
            }
            name = self.by_name.key_after(&name)?;
        }
        Some((name, false))
    }

    pub(super) fn first_from(&self, name: T) -> Option<T> {
        self.by_name.key_from(&name)
    }

    /// Returns the first waiter of `transaction`.
    pub(super) fn of(&self, transaction: u64) -> Option<T> {
        let (found, name) = self.by_transaction.key_from(&(transaction, T::default()))?;
        (found == transaction).then_some(name)
    }

    /// Returns a waiter whose time is up, its transaction, and its clock if it has one.
    pub(super) fn due(&self, now: Instant) -> Option<(T, u64, Option<Clock>)> {
        let (due, name) = self.by_deadline.key_from(&Default::default())?;
        let waiter = self.by_name.get(&name).filter(|_| due <= now)?;
        Some((name, waiter.transaction, waiter.clock))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let (due, _) = self.by_deadline.key_from(&Default::default())?;
        due.unless_never()
    }
}
