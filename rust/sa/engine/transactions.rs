// SPDX-License-Identifier: GPL-2.0

//! The transactions of a port, and the queues in which they wait for the window.

use super::{kinds::RequestKind, window::Share, RequestOptions, TimeLimit};
use crate::{
    mad::Request,
    memory::{Map, Memory},
    time::{Instant, Millis},
    Error,
};

/// Where a transaction is. Each queue is first in, first out, except [`Self::Local`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Queue {
    /// Like [`Self::Callers`], but the waiters' timeouts are already running.
    Timed,
    /// A caller waits for the transaction.
    Callers,
    /// Only the local service waits. The newest goes first: ib_core does not pass on cancellations,
    /// so the oldest requests are the likeliest to have lost their caller.
    Local,
    /// No caller waits for the transaction.
    Background,
    /// The request is of a kind that a locked-down SA ignores, and that is expensive for other SAs.
    Restricted,
    /// The request will not be sent, and its waiters have yet to be failed.
    Abandoned,
    /// The transaction is in the window.
    InWindow,
}

/// One request to the SA, which several waiters may share.
pub(super) struct Transaction {
    pub(super) request: Request,
    /// `None` if every SA answers the request.
    pub(super) kind: Option<RequestKind>,
    digest: u64,
    pub(super) queue: Queue,
    /// The queue of the most urgent waiter so far.
    home: Queue,
    waiters: u32,
    /// The waiter's timeout from which the lengths of the attempts are derived.
    pub(super) base_timeout: Millis,
    /// Whether all waiters can do without the reply.
    pub(super) optional: bool,
    /// Whether the request is sent only once.
    pub(super) once: bool,
    /// Whether a waiter has [`TimeLimit::AsKernel`].
    pub(super) as_kernel: bool,
    /// Whether the [`TimeLimit::AsKernel`] timeouts are running.
    pub(super) timed: bool,
    /// When ib_sa would make its last attempt.
    pub(super) last_attempt: Instant,
    /// The only epoch in which the request may be sent. `None` if a waiter wants it in any epoch.
    bound_to: Option<u32>,
    /// The invalidation serial when the transaction entered the window.
    pub(super) serial: u64,
    /// How often the request has been sent, to any SA.
    pub(super) attempts: u32,
    pub(super) last_error: Error,
}

impl Queue {
    /// Converts a transaction ID to its position in the queue, or a position back to the ID.
    fn place(self, id: u64) -> u64 {
        match self {
            Self::Local => !id,
            _ => id,
        }
    }

    fn key(self, id: u64) -> (Self, u64) {
        (self, self.place(id))
    }
}

impl Transaction {
    /// Returns whether the local service is the most urgent waiter so far.
    pub(super) fn is_local(&self) -> bool {
        self.home == Queue::Local
    }

    /// Returns the share of the window that the transaction counts against once it is sent.
    pub(super) fn share(&self) -> Share {
        match self.queue {
            Queue::Background => Share::Background,
            Queue::Restricted => Share::Restricted,
            _ if self.kind.is_some() => Share::Ignorable,
            _ => Share::Callers,
        }
    }
}

pub(super) struct Transactions<M: Memory> {
    by_id: M::Map<u64, Transaction>,
    queues: M::Map<(Queue, u64), ()>,
    /// The latest transaction for each digest of a request.
    by_digest: M::Map<u64, u64>,
    next_id: u64,
    /// How many transactions have running timeouts.
    timed: u32,
    epoch: u32,
    seed: u64,
    pub(super) serial: u64,
}

impl<M: Memory> Transactions<M> {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            by_id: Default::default(),
            queues: Default::default(),
            by_digest: Default::default(),
            next_id: 0,
            timed: 0,
            epoch: 0,
            seed,
            serial: 0,
        }
    }

    pub(super) fn get(&self, id: u64) -> Option<&Transaction> {
        self.by_id.get(&id)
    }

    pub(super) fn get_mut(&mut self, id: u64) -> Option<&mut Transaction> {
        self.by_id.get_mut(&id)
    }

    pub(super) fn head(&self, queue: Queue) -> Option<u64> {
        let (found, place) = self.queues.key_from(&(queue, 0))?;
        (found == queue).then(|| queue.place(place))
    }

    pub(super) fn has_queued(&self) -> bool {
        let first = self.queues.key_from(&(Queue::Timed, 0));
        first.is_some_and(|(queue, _)| queue < Queue::Abandoned)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.key_from(&0).is_none()
    }

    pub(super) fn timed(&self) -> u32 {
        self.timed
    }

    pub(super) fn is_wanted(&self, id: u64) -> bool {
        self.get(id).is_some_and(|found| found.waiters > 0)
    }

    /// Notes a port event.
    pub(super) fn outdate(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    pub(super) fn is_outdated(&self, transaction: &Transaction) -> bool {
        transaction.bound_to.is_some_and(|at| at != self.epoch)
    }

    /// Returns the ID of a transaction for `request`, and whether the transaction already existed.
    pub(super) fn find_or_add(
        &mut self,
        request: Request,
        options: &RequestOptions,
        now: Instant,
    ) -> Result<(u64, bool), Error> {
        let digest = match options.any_service {
            true => request.without_service().digest(!self.seed),
            false => request.digest(self.seed ^ u64::from(options.is_once())),
        };
        if let Some(id) = self.shareable(&request, digest, options) {
            return Ok((id, true));
        }
        let id = self.next_id;
        let kind = RequestKind::of(&request);
        let queue = Self::queue_for(kind, options);
        let transaction = Transaction {
            request,
            kind,
            digest,
            queue,
            home: queue,
            waiters: 0,
            base_timeout: options.limit.base_timeout(now),
            optional: true,
            once: options.is_once(),
            as_kernel: false,
            timed: false,
            last_attempt: Instant(0),
            bound_to: Some(self.epoch),
            serial: 0,
            attempts: 0,
            last_error: Error::TimedOut,
        };
        self.queues.insert(queue.key(id), ())?;
        if let Err(error) = self.by_id.insert(id, transaction) {
            self.queues.remove(&queue.key(id));
            return Err(error);
        }
        self.next_id = id.wrapping_add(1);
        // Without this entry the request is merely not shared.
        let _ = self.by_digest.insert(digest, id);
        Ok((id, false))
    }

    fn shareable(&self, request: &Request, digest: u64, options: &RequestOptions) -> Option<u64> {
        let id = *self.by_digest.get(&digest)?;
        let found = self.get(id)?;
        let current = match found.queue {
            Queue::InWindow => found.serial >= options.since,
            queue => queue != Queue::Abandoned,
        };
        let equal = found.request == *request
            || (options.any_service
                && found.request.without_service() == request.without_service());
        (current && request.method().only_reads() && equal).then_some(id)
    }

    fn queue_for(kind: Option<RequestKind>, options: &RequestOptions) -> Queue {
        match kind {
            Some(_) if !options.is_as_kernel() => Queue::Restricted,
            _ if options.background => Queue::Background,
            _ if options.limit == TimeLimit::Local => Queue::Local,
            _ => Queue::Callers,
        }
    }

    /// Adds a waiter to the count, and returns whether the transaction's timeouts are running.
    pub(super) fn join(&mut self, id: u64, options: &RequestOptions, now: Instant) -> bool {
        let Some(found) = self.by_id.get_mut(&id) else {
            return false;
        };
        let base_timeout = options.limit.base_timeout(now);
        // A table needs the longest timeout to arrive whole. Any other request must be retried in
        // time for the waiter with the shortest timeout.
        found.base_timeout = match found.request.method().returns_table() {
            true => found.base_timeout.max(base_timeout),
            false => found.base_timeout.min(base_timeout),
        };
        found.waiters = found.waiters.saturating_add(1);
        found.optional &= options.optional;
        found.bound_to = found.bound_to.and(options.bound.then_some(self.epoch));
        found.home = found.home.min(Self::queue_for(found.kind, options));
        if options.is_as_kernel() {
            found.as_kernel = true;
            found.last_attempt = now.after(base_timeout);
        }
        let timed = found.timed;
        let in_window = found.queue == Queue::InWindow;
        if !in_window {
            self.requeue(id);
        }
        timed
    }

    /// Removes a waiter from the count. A transaction in the window stays, since the SA is still
    /// working on it.
    pub(super) fn leave(&mut self, id: u64) {
        if let Some(found) = self.get_mut(id) {
            found.waiters = found.waiters.saturating_sub(1);
        }
        self.remove_if_unwanted(id);
    }

    pub(super) fn remove_if_unwanted(&mut self, id: u64) {
        let unwanted = |found: &Transaction| found.waiters == 0 && found.queue != Queue::InWindow;
        if self.get(id).is_some_and(unwanted) {
            self.remove(id);
        }
    }

    pub(super) fn remove(&mut self, id: u64) {
        let Some(transaction) = self.by_id.get(&id) else {
            return;
        };
        self.queues.remove(&transaction.queue.key(id));
        self.timed = self.timed.saturating_sub(transaction.timed.into());
        if self.by_digest.get(&transaction.digest) == Some(&id) {
            self.by_digest.remove(&transaction.digest);
        }
        self.by_id.discard(&id);
    }

    fn move_to(&mut self, id: u64, queue: impl FnOnce(&mut Transaction) -> Queue) {
        if let Some(found) = self.by_id.get_mut(&id) {
            let from = found.queue;
            let to = queue(found);
            if from != to {
                found.queue = to;
                self.queues.rekey(&from.key(id), to.key(id));
            }
        }
    }

    /// Moves a transaction to the queue of its most urgent waiter.
    pub(super) fn requeue(&mut self, id: u64) {
        self.move_to(id, |found| match found.home {
            Queue::Callers if found.timed => Queue::Timed,
            home => home,
        });
    }

    /// Notes that the timeouts of a queued transaction's waiters start now.
    pub(super) fn start_timeout(&mut self, id: u64, now: Instant) {
        if let Some(found) = self.by_id.get_mut(&id) {
            let new = !core::mem::replace(&mut found.timed, true);
            self.timed = self.timed.saturating_add(new.into());
            found.last_attempt = now.after(found.base_timeout);
        }
        self.requeue(id);
    }

    /// Notes that a transaction enters the window.
    pub(super) fn send(&mut self, id: u64) {
        let serial = self.serial;
        self.move_to(id, |found| {
            found.serial = serial;
            Queue::InWindow
        });
    }

    /// Makes the waiters fail with `error`. The transaction must have left the window.
    pub(super) fn abandon(&mut self, id: u64, error: Error) {
        self.move_to(id, |found| {
            found.last_error = error;
            Queue::Abandoned
        });
        self.remove_if_unwanted(id);
    }
}
