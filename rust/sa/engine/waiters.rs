// SPDX-License-Identifier: GPL-2.0

//! The waiters, indexed by key, by transaction and by deadline.

use super::{TimeLimit, STEP};
use crate::{
    memory::{Map, Memory},
    time::{Instant, Millis},
    Error,
};

/// A timeout as in `ib_sa_path_rec_get()`: it starts at the first send and covers 11 attempts.
#[derive(Clone, Copy)]
pub(super) struct KernelTimeout {
    pub(super) started: Instant,
    length: Millis,
    /// The deadline has had its last extension. See [`Waiters::postpone`].
    is_final: bool,
}

impl KernelTimeout {
    /// Returns when ib_sa would make its last attempt.
    fn last_attempt(self) -> Instant {
        self.started.after(self.length)
    }

    /// Returns when ib_sa's last attempt would time out, plus a tick by which the clock may lag.
    fn end(self) -> Instant {
        (self.started.after(self.length.percent(110))).after(Instant::COARSEST_TICK)
    }
}

#[derive(Clone, Copy)]
struct WaiterEntry {
    transaction: u64,
    due: Instant,
    /// Set only for [`TimeLimit::AsKernel`].
    kernel_timeout: Option<KernelTimeout>,
    /// The waiter keeps waiting while the port is down.
    survives_port_down: bool,
}

pub(super) struct Waiters<T: Ord + Copy, M: Memory> {
    by_key: M::Map<T, WaiterEntry>,
    by_transaction: M::Map<(u64, T), ()>,
    by_deadline: M::Map<(Instant, T), ()>,
}

impl<T: Ord + Copy, M: Memory> Default for Waiters<T, M> {
    fn default() -> Self {
        Self {
            by_key: Default::default(),
            by_transaction: Default::default(),
            by_deadline: Default::default(),
        }
    }
}

impl<T: Ord + Copy + Default, M: Memory> Waiters<T, M> {
    pub(super) fn add(
        &mut self,
        key: T,
        transaction: u64,
        limit: TimeLimit,
        online: bool,
    ) -> Result<(), Error> {
        let (due, kernel_timeout) = match limit {
            TimeLimit::Until(deadline) => (deadline, None),
            // These waiters fail when the engine abandons their transaction.
            TimeLimit::Local | TimeLimit::Once(_) => (Instant::NEVER, None),
            TimeLimit::AsKernel(length) => {
                let started = Instant::NEVER;
                (
                    started,
                    Some(KernelTimeout {
                        started,
                        length,
                        is_final: false,
                    }),
                )
            }
        };
        let waiter = WaiterEntry {
            transaction,
            due,
            kernel_timeout,
            survives_port_down: online && kernel_timeout.is_some(),
        };
        self.by_key.insert(key, waiter)?;
        let indexed = (self.by_transaction.insert((transaction, key), ()))
            .and_then(|()| self.by_deadline.insert((due, key), ()));
        indexed.inspect_err(|_| {
            self.remove(key);
        })
    }

    pub(super) fn transaction(&self, key: T) -> Option<u64> {
        self.by_key.get(&key).map(|waiter| waiter.transaction)
    }

    /// Removes a waiter, and returns the ID of its transaction.
    pub(super) fn remove(&mut self, key: T) -> Option<u64> {
        let waiter = self.by_key.remove(&key)?;
        self.by_transaction.remove(&(waiter.transaction, key));
        self.by_deadline.remove(&(waiter.due, key));
        Some(waiter.transaction)
    }

    /// Moves the deadline of a waiter that has a [`KernelTimeout`].
    fn adjust(&mut self, key: T, change: impl FnOnce(&mut KernelTimeout) -> Instant) {
        if let Some(WaiterEntry {
            due,
            kernel_timeout: Some(timeout),
            ..
        }) = self.by_key.get_mut(&key)
        {
            let next = change(timeout);
            self.by_deadline.rekey(&(*due, key), (next, key));
            *due = next;
        }
    }

    /// Starts or restarts a waiter's [`KernelTimeout`], if it has one.
    pub(super) fn start_timeout(&mut self, key: T, now: Instant) {
        self.adjust(key, |timeout| {
            timeout.started = now;
            timeout.is_final = false;
            timeout.end()
        });
    }

    /// Extends an expired timeout, and returns whether it did.
    ///
    /// A waiter may fail only after an attempt that was sent no earlier than ib_sa's last, and has
    /// had as long for its reply. `failed` is when the latest failed attempt was sent.
    pub(super) fn postpone(&mut self, key: T, failed: Option<Instant>, now: Instant) -> bool {
        let mut next = now;
        self.adjust(key, |timeout| {
            next = match failed.filter(|&time| time >= timeout.last_attempt()) {
                _ if timeout.is_final => now,
                Some(time) => {
                    timeout.is_final = true;
                    time.after(timeout.length.percent(10))
                }
                // No attempt that late has failed yet. Check again, at growing intervals.
                None => now.after(
                    now.since(timeout.end())
                        .percent(50)
                        .max(Instant::COARSEST_TICK),
                ),
            };
            next
        });
        next > now
    }

    /// Starts the timeouts of a batch of a transaction's waiters, beginning at `from`. Returns
    /// where the next batch begins.
    pub(super) fn start_timeouts(&mut self, from: (u64, T), now: Instant) -> Option<(u64, T)> {
        let mut next = self.by_transaction.key_from(&from);
        for _ in 0..STEP {
            let key = next.filter(|key| key.0 == from.0)?;
            self.start_timeout(key.1, now);
            next = self.by_transaction.key_after(&key);
        }
        next.filter(|key| key.0 == from.0)
    }

    /// Searches a batch of waiters, beginning at `from`, for one that fails when the port goes
    /// down. Returns that waiter and `true`, or the start of the next batch and `false`.
    pub(super) fn next_to_fail(&self, from: T) -> Option<(T, bool)> {
        let mut key = self.by_key.key_from(&from)?;
        for _ in 0..STEP {
            if !self.by_key.get(&key)?.survives_port_down {
                return Some((key, true));
            }
            key = self.by_key.key_after(&key)?;
        }
        Some((key, false))
    }

    pub(super) fn first_from(&self, key: T) -> Option<T> {
        self.by_key.key_from(&key)
    }

    /// Returns the first waiter of `transaction`.
    pub(super) fn of(&self, transaction: u64) -> Option<T> {
        let (found, key) = self.by_transaction.key_from(&(transaction, T::default()))?;
        (found == transaction).then_some(key)
    }

    /// Returns an expired waiter, the ID of its transaction, and its [`KernelTimeout`] if any.
    pub(super) fn due(&self, now: Instant) -> Option<(T, u64, Option<KernelTimeout>)> {
        let (due, key) = self.by_deadline.key_from(&Default::default())?;
        let waiter = self.by_key.get(&key).filter(|_| due <= now)?;
        Some((key, waiter.transaction, waiter.kernel_timeout))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let (due, _) = self.by_deadline.key_from(&Default::default())?;
        due.unless_never()
    }
}
