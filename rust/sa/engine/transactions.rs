// SPDX-License-Identifier: GPL-2.0

//! The transactions of a port, and the queues in which they wait for the window.

use super::{kinds::Kind, window::Share, RequestOptions, TimeLimit};
use crate::{
    mad::Request,
    memory::{Map, Memory},
    time::{Instant, Millis},
    Error,
};

/// Where a transaction is. Each queue is in the order of arrival, but for [`Self::Local`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Queue {
    /// Those of [`Self::Callers`] whose clocks run already.
    Timed,
    /// A caller waits for it.
    Callers,
    /// Only the local service waits for it. ib_core does not tell the service of a cancellation,
    /// so the newest goes first: the oldest are the likeliest to have no caller any more.
    Local,
    /// No caller waits for it.
    Background,
    /// Of a kind that a locked-down SA ignores, and that is dear to one which does not.
    Restricted,
    /// It will not be sent, and its waiters have yet to hear that.
    Abandoned,
    /// In the window.
    Posted,
}

pub(super) struct Transaction {
    pub(super) request: Request,
    pub(super) kind: Option<Kind>,
    digest: u64,
    pub(super) queue: Queue,
    /// The queue that its most urgent waiter calls for.
    home: Queue,
    waiters: u32,
    /// The time limit of the waiter that sets the pace of its attempts.
    pub(super) patience: Millis,
    /// Whether all its waiters can do without it.
    pub(super) optional: bool,
    /// Whether it is posted only once.
    pub(super) once: bool,
    /// Whether one of its waiters is owed what the kernel's client would do.
    pub(super) as_kernel: bool,
    /// Whether the clocks of such waiters run.
    pub(super) timed: bool,
    /// When the kernel's client would make its last attempt.
    pub(super) last_attempt: Instant,
    /// The epoch outside which no waiter wants it sent.
    bound_to: Option<u32>,
    /// The number of invalidations when it entered the window.
    pub(super) serial: u64,
    /// How often it has been posted, to any SA.
    pub(super) attempts: u32,
    pub(super) last_error: Error,
}

impl Queue {
    /// Returns the place of a transaction in the queue, and given a place the transaction.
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
    /// Returns whether only the local service has waited for it.
    pub(super) fn is_local(&self) -> bool {
        self.home == Queue::Local
    }

    /// Returns the part of the window that it takes when it leaves its queue.
    pub(super) fn share(&self) -> Share {
        match self.queue {
            Queue::Background => Share::Background,
            Queue::Restricted => Share::Restricted,
            _ if self.kind.is_some() => Share::Aside,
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
    /// How many are timed.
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

    /// Returns a transaction for `request`, and whether it was there already.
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
        let (id, kind) = (self.next_id, Kind::of(&request));
        let queue = Self::queue_for(kind, options);
        let transaction = Transaction {
            request,
            kind,
            digest,
            queue,
            home: queue,
            waiters: 0,
            patience: options.limit.patience(now),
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
            Queue::Posted => found.serial >= options.since,
            queue => queue != Queue::Abandoned,
        };
        let equal = found.request == *request
            || (options.any_service
                && found.request.without_service() == request.without_service());
        (current && request.method().only_reads() && equal).then_some(id)
    }

    fn queue_for(kind: Option<Kind>, options: &RequestOptions) -> Queue {
        match kind {
            Some(_) if !options.is_as_kernel() => Queue::Restricted,
            _ if options.background => Queue::Background,
            _ if options.limit == TimeLimit::Local => Queue::Local,
            _ => Queue::Callers,
        }
    }

    /// Counts a waiter in, and returns whether the transaction's clocks run.
    pub(super) fn join(&mut self, id: u64, options: &RequestOptions, now: Instant) -> bool {
        let Some(found) = self.by_id.get_mut(&id) else {
            return false;
        };
        let patience = options.limit.patience(now);
        // A table needs the longest post, and a hurried caller needs retries in time.
        found.patience = match found.request.method().returns_table() {
            true => found.patience.max(patience),
            false => found.patience.min(patience),
        };
        found.waiters = found.waiters.saturating_add(1);
        found.optional &= options.optional;
        found.bound_to = found.bound_to.and(options.bound.then_some(self.epoch));
        found.home = found.home.min(Self::queue_for(found.kind, options));
        if options.is_as_kernel() {
            found.as_kernel = true;
            found.last_attempt = now.after(patience);
        }
        let (timed, posted) = (found.timed, found.queue == Queue::Posted);
        if !posted {
            self.requeue(id);
        }
        timed
    }

    /// Counts a waiter out. A posted transaction stays, since the SA is still at work on it.
    pub(super) fn leave(&mut self, id: u64) {
        if let Some(found) = self.get_mut(id) {
            found.waiters = found.waiters.saturating_sub(1);
        }
        self.remove_if_unwanted(id);
    }

    pub(super) fn remove_if_unwanted(&mut self, id: u64) {
        let unwanted = |found: &Transaction| found.waiters == 0 && found.queue != Queue::Posted;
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
            let (from, to) = (found.queue, queue(found));
            if from != to {
                found.queue = to;
                self.queues.rekey(&from.key(id), to.key(id));
            }
        }
    }

    /// Puts a transaction into the queue that its waiters call for.
    pub(super) fn requeue(&mut self, id: u64) {
        self.move_to(id, |found| match found.home {
            Queue::Callers if found.timed => Queue::Timed,
            home => home,
        });
    }

    /// Notes that the clocks of a queued transaction's waiters start.
    pub(super) fn start_clock(&mut self, id: u64, now: Instant) {
        if let Some(found) = self.by_id.get_mut(&id) {
            let new = !core::mem::replace(&mut found.timed, true);
            self.timed = self.timed.saturating_add(new.into());
            found.last_attempt = now.after(found.patience);
        }
        self.requeue(id);
    }

    /// Notes that a transaction enters the window.
    pub(super) fn send(&mut self, id: u64) {
        let serial = self.serial;
        self.move_to(id, |found| {
            found.serial = serial;
            Queue::Posted
        });
    }

    /// Has the waiters of a transaction that is not in the window fail with `error`.
    pub(super) fn abandon(&mut self, id: u64, error: Error) {
        self.move_to(id, |found| {
            found.last_error = error;
            Queue::Abandoned
        });
        self.remove_if_unwanted(id);
    }
}
