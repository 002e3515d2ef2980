// SPDX-License-Identifier: GPL-2.0

//! The callers that wait, by transaction and by deadline.

use crate::{
    memory::{Map, Memory},
    time::Instant,
    Error,
};

/// Names a waiter. No two waiters of an engine ever have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub(super) transaction: u64,
    serial: u64,
}

pub(super) struct Waiters<T, M: Memory> {
    by_ticket: M::Map<Ticket, (T, Instant)>,
    by_deadline: M::Map<(Instant, Ticket), ()>,
    serial: u64,
}

impl<T, M: Memory> Default for Waiters<T, M> {
    fn default() -> Self {
        Self {
            by_ticket: Default::default(),
            by_deadline: Default::default(),
            serial: 0,
        }
    }
}

impl<T, M: Memory> Waiters<T, M> {
    pub(super) fn add(
        &mut self,
        transaction: u64,
        waiter: T,
        due: Instant,
    ) -> Result<Ticket, Error> {
        self.serial = self.serial.wrapping_add(1);
        let ticket = Ticket {
            transaction,
            serial: self.serial,
        };
        self.by_deadline.insert((due, ticket), ())?;
        self.by_ticket
            .insert(ticket, (waiter, due))
            .inspect_err(|_| {
                self.by_deadline.remove(&(due, ticket));
            })?;
        Ok(ticket)
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let (waiter, due) = self.by_ticket.remove(&ticket)?;
        self.by_deadline.remove(&(due, ticket));
        Some(waiter)
    }

    /// Returns the oldest waiter of `transaction`, or else of a later one.
    pub(super) fn first_from(&mut self, transaction: u64) -> Option<Ticket> {
        self.by_ticket.key_from(&Ticket {
            transaction,
            serial: 0,
        })
    }

    pub(super) fn earliest(&mut self) -> Option<(Instant, Ticket)> {
        self.by_deadline.key_from(&Default::default())
    }
}
