// SPDX-License-Identifier: GPL-2.0

//! The query engine of one port: who waits for what, what is on the wire, and what to do next.
//!
//! Callers are *waiters*. Waiters with equal requests share a *transaction*. Transactions enter a
//! window in the order of their arrival, and are then *flights*, which are posted until they are
//! answered or nobody waits any more. A resting flight keeps its place in the window, so a busy
//! SA slows the whole port down.
//!
//! The transport ends each [`Post`] with exactly one call of [`Engine::complete`], and never
//! retries by itself.

mod flight;
mod waiters;

use crate::{
    mad::{Header, Reply, Request},
    memory::{Map, Memory},
    port::SaAddress,
    record::{ClassPortInfo, Record},
    time::{Instant, Jitter, Millis},
    Error, Lid, Status,
};
use flight::Flight;
use waiters::Waiters;

pub use waiters::Ticket;

/// How many times one transaction follows a redirection.
const MAX_REDIRECTS: u8 = 3;
/// How many timeouts in a row show that the SA is silent.
const TIMEOUTS_OF_SILENCE: u32 = 2;

/// The bounds of an engine.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many requests may be outstanding.
    pub window: u32,
    /// The size of the largest reply, in bytes.
    pub reply: usize,
    /// The largest share of a timeout or pause that is cut off at random, in percent.
    pub jitter: u32,
}

impl Limits {
    /// What the simulation in the manual found best.
    pub const DEFAULT: Self = Self {
        window: 32,
        reply: 32 << 20,
        jitter: 50,
    };
}

/// What the engine knows of the SA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    /// It has not been heard from since the last port event.
    Unconfirmed,
    /// It answers.
    Answering,
    /// It does not answer, or the port knows of none.
    Silent,
}

/// A request to send once.
#[derive(Debug)]
pub struct Post {
    /// The lower half of the transaction ID. Every attempt has the same, so a late reply counts.
    pub tid: u32,
    /// Where to.
    pub to: SaAddress,
    /// What.
    pub request: Request,
    /// How long to wait for the reply.
    pub timeout: Millis,
    /// How many attempts came before.
    pub attempt: u32,
}

/// What the engine wants done.
#[derive(Debug)]
#[expect(clippy::large_enum_variant)] // Boxing would allocate, and the value is short-lived.
pub enum Action<T> {
    /// Send this.
    Post(Post),
    /// Tell this waiter that its time is up, and what went wrong last.
    Expire(T, Error),
}

/// How a [`Post`] ended.
#[derive(Clone, Copy, Debug)]
pub enum Completion<'a> {
    /// A MAD with its transaction ID came.
    Reply {
        /// From where.
        sender: Lid,
        /// The whole transfer. It may be cut short once it exceeds [`Limits::reply`].
        mad: &'a [u8],
    },
    /// None came in time.
    TimedOut,
    /// It could not be sent, or its reply could not be kept.
    Failed(Error),
}

/// What a [`Completion`] amounts to.
#[derive(Debug)]
#[expect(clippy::large_enum_variant)] // Boxing would allocate, and the value is short-lived.
pub enum Verdict<'a> {
    /// The transaction is over. [`Engine::next_waiter`] has those who waited for it.
    Finished(Finished, Result<Reply<'a>, Error>),
    /// The request will go out again, if anyone still waits.
    Retry(Setback),
    /// The post is from before a restart.
    Obsolete,
}

/// Why a request goes out again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Setback {
    TimedOut,
    Busy,
    Redirected,
    /// The reply did not come from where the request went.
    Foreign,
    Failed,
}

/// A transaction that is over.
#[derive(Debug)]
pub struct Finished {
    id: u64,
    /// What it asked.
    pub request: Request,
    /// The generation in which it was first posted. Its answer may be cached only in that one.
    pub generation: u64,
}

struct Transaction {
    request: Request,
    digest: u64,
    /// The timeout of the waiter that sets the pace of its attempts.
    patience: Millis,
    waiters: u32,
    /// The generation in which it entered the window, if it has.
    generation: Option<u64>,
    last_error: Error,
}

/// The query engine of one port, whose waiters are `T`s.
pub struct Engine<T, M: Memory> {
    waiters: Waiters<T, M>,
    /// Those from `next_to_fly` on are the queue.
    transactions: M::Map<u64, Transaction>,
    /// The latest transaction for each digest of a request.
    shared: M::Map<u64, u64>,
    flights: M::Map<u32, Flight>,
    flying: u32,
    /// No resting flight is due before this.
    wake: Option<Instant>,
    next_transaction: u64,
    next_to_fly: u64,
    next_tid: u32,
    sa: Option<SaAddress>,
    redirect: Option<SaAddress>,
    heard: bool,
    timeouts: u32,
    generation: u64,
    seed: u64,
    jitter: Jitter,
    /// May change at any time.
    pub limits: Limits,
}

impl<T: Clone, M: Memory> Engine<T, M> {
    /// Makes an engine that knows of no SA.
    pub fn new(limits: Limits, mut jitter: Jitter) -> Self {
        Self {
            waiters: Waiters::default(),
            transactions: Default::default(),
            shared: Default::default(),
            flights: Default::default(),
            flying: 0,
            wake: None,
            next_transaction: 0,
            next_to_fly: 0,
            next_tid: jitter.draw() as u32,
            sa: None,
            redirect: None,
            heard: false,
            timeouts: 0,
            generation: 0,
            seed: jitter.draw(),
            jitter,
            limits,
        }
    }

    /// Notes a port event: what is on the wire is forgotten, and asked again of the SA at `sa`.
    pub fn restart(&mut self, sa: Option<SaAddress>) {
        (self.sa, self.redirect, self.heard, self.timeouts) = (sa, None, false, 0);
        while let Some(tid) = self.flights.key_from(&0) {
            if let Some(flight) = self.flights.remove(&tid) {
                // It is back in the queue, where anyone may share it.
                if let Some(transaction) = self.transactions.get_mut(&flight.transaction) {
                    transaction.generation = None;
                }
                self.drop_if_unwanted(flight.transaction);
            }
        }
        (self.flying, self.wake, self.next_to_fly) = (0, None, 0);
    }

    /// Notes how many invalidations there have been. A new waiter shares no request that was sent
    /// before the latest.
    pub fn set_generation(&mut self, generation: u64) {
        self.generation = generation;
    }

    /// Returns what the engine knows of the SA.
    pub fn contact(&self) -> Contact {
        match self.heard {
            _ if self.sa.is_none() || self.timeouts >= TIMEOUTS_OF_SILENCE => Contact::Silent,
            true => Contact::Answering,
            false => Contact::Unconfirmed,
        }
    }

    /// Returns the LID that the SA has redirected to, if any.
    pub fn redirected_to(&self) -> Option<Lid> {
        self.redirect.map(|address| address.lid)
    }

    /// Adds a waiter, and returns its ticket and whether it shares another's request.
    pub fn submit(
        &mut self,
        request: Request,
        waiter: T,
        now: Instant,
        deadline: Instant,
    ) -> Result<(Ticket, bool), Error> {
        let digest = request.digest(self.seed);
        let existing = self.shareable(&request, digest);
        let id = existing.unwrap_or(self.next_transaction);
        let ticket = self.waiters.add(id, waiter, deadline)?;
        if existing.is_none() {
            let transaction = Transaction {
                request,
                digest,
                patience: deadline.since(now),
                waiters: 0,
                generation: None,
                last_error: Error::TimedOut,
            };
            if let Err(error) = self.transactions.insert(id, transaction) {
                self.waiters.remove(ticket);
                return Err(error);
            }
            self.next_transaction = id.wrapping_add(1);
            // Without this entry the request is merely not shared.
            let _ = self.shared.insert(digest, id);
        }
        if let Some(transaction) = self.transactions.get_mut(&id) {
            transaction.waiters = transaction.waiters.saturating_add(1);
            // A table needs the longest post, and a hurried caller needs retries in time.
            transaction.patience = match transaction.request.method().returns_table() {
                true => transaction.patience.max(deadline.since(now)),
                false => transaction.patience.min(deadline.since(now)),
            };
        }
        Ok((ticket, existing.is_some()))
    }

    fn shareable(&mut self, request: &Request, digest: u64) -> Option<u64> {
        let id = *self.shared.get_mut(&digest)?;
        let transaction = self.transactions.get_mut(&id)?;
        let current = transaction
            .generation
            .is_none_or(|posted| posted == self.generation);
        (current && request.method().only_reads() && transaction.request == *request).then_some(id)
    }

    /// Takes a waiter out, unless it is gone already. The others of its transaction wait on.
    pub fn withdraw(&mut self, ticket: Ticket) -> Option<T> {
        let waiter = self.waiters.remove(ticket)?;
        let id = ticket.transaction;
        if let Some(transaction) = self.transactions.get_mut(&id) {
            transaction.waiters = transaction.waiters.saturating_sub(1);
        }
        // A flight stays until its post ends, since the SA is still at work on it.
        if id >= self.next_to_fly {
            self.drop_if_unwanted(id);
        }
        Some(waiter)
    }

    /// Takes out the oldest waiter, for when all are to fail.
    pub fn withdraw_any(&mut self) -> Option<T> {
        let ticket = self.waiters.first_from(0)?;
        self.withdraw(ticket)
    }

    /// Takes out the next of those who waited for `finished`.
    pub fn next_waiter(&mut self, finished: &Finished) -> Option<T> {
        let ticket = self.waiters.first_from(finished.id)?;
        (ticket.transaction == finished.id).then(|| self.waiters.remove(ticket))?
    }

    fn remove_transaction(&mut self, id: u64) -> Option<Transaction> {
        let transaction = self.transactions.remove(&id)?;
        if self
            .shared
            .get_mut(&transaction.digest)
            .is_some_and(|latest| *latest == id)
        {
            self.shared.remove(&transaction.digest);
        }
        Some(transaction)
    }

    fn drop_if_unwanted(&mut self, id: u64) -> bool {
        let unwanted = self
            .transactions
            .get_mut(&id)
            .is_none_or(|found| found.waiters == 0);
        if unwanted {
            self.remove_transaction(id);
        }
        unwanted
    }

    /// Returns the next thing to do. Call it until it returns none.
    pub fn poll(&mut self, now: Instant) -> Option<Action<T>> {
        if let Some((_, ticket)) = self.waiters.earliest().filter(|(due, _)| *due <= now) {
            let transaction = self.transactions.get_mut(&ticket.transaction);
            let error = transaction.map_or(Error::TimedOut, |found| found.last_error);
            return self
                .withdraw(ticket)
                .map(|waiter| Action::Expire(waiter, error));
        }
        let to = self.redirect.or(self.sa)?;
        let tid = self.next_rested(now).or_else(|| self.admit(now))?;
        let flight = self.flights.get_mut(&tid)?;
        let transaction = self.transactions.get_mut(&flight.transaction)?;
        let request = transaction.request.clone();
        let attempt = flight.attempts;
        let timeout = flight.post(to, &request, transaction.patience);
        let timeout = self.jitter.shorten(timeout, self.limits.jitter);
        Some(Action::Post(Post {
            tid,
            to,
            request,
            timeout,
            attempt,
        }))
    }

    /// Returns a flight whose rest is over, and drops those that nobody waits for.
    fn next_rested(&mut self, now: Instant) -> Option<u32> {
        self.wake.filter(|&wake| wake <= now)?;
        let mut wake = None;
        let mut from = Some(0);
        while let Some(tid) = from.and_then(|from| self.flights.key_from(&from)) {
            from = tid.checked_add(1);
            let flight = *self.flights.get_mut(&tid)?;
            match flight.rests_until {
                Some(due) if due > now => wake = Instant::earliest(wake, Some(due)),
                Some(_) if self.drop_if_unwanted(flight.transaction) => self.land(tid),
                Some(_) => return Some(tid),
                None => {}
            }
        }
        self.wake = wake;
        None
    }

    /// Moves the head of the queue into the window, if there is room.
    fn admit(&mut self, now: Instant) -> Option<u32> {
        if self.flying >= self.limits.window {
            return None;
        }
        let id = self.transactions.key_from(&self.next_to_fly)?;
        let tid = self.next_tid;
        let transaction = self.transactions.get_mut(&id)?;
        if let Err(error) = self.flights.insert(tid, Flight::new(id)) {
            transaction.last_error = error;
            self.wake = Instant::earliest(self.wake, Some(now.after(Flight::SHORTEST)));
            return None;
        }
        transaction.generation = Some(self.generation);
        self.next_tid = tid.wrapping_add(1);
        self.next_to_fly = id.wrapping_add(1);
        self.flying = self.flying.saturating_add(1);
        Some(tid)
    }

    fn land(&mut self, tid: u32) {
        self.flights.remove(&tid);
        self.flying = self.flying.saturating_sub(1);
    }

    /// Takes the end of the post of `tid`.
    pub fn complete<'a>(&mut self, tid: u32, how: Completion<'a>, now: Instant) -> Verdict<'a> {
        self.judge(tid, how, now).unwrap_or(Verdict::Obsolete)
    }

    fn judge<'a>(&mut self, tid: u32, how: Completion<'a>, now: Instant) -> Option<Verdict<'a>> {
        let flight = self.flights.get_mut(&tid)?;
        let to = flight.posted_to.take()?;
        let id = flight.transaction;
        let transaction = self.transactions.get_mut(&id)?;

        let mad = match how {
            Completion::Reply { sender, mad } if sender == to.lid => mad,
            Completion::Reply { .. } => return self.retry(tid, Setback::Foreign, now),
            Completion::Failed(error) => {
                transaction.last_error = error;
                return self.retry(tid, Setback::Failed, now);
            }
            Completion::TimedOut => {
                transaction.last_error = Error::TimedOut;
                self.timeouts = self.timeouts.saturating_add(1);
                if self.timeouts >= TIMEOUTS_OF_SILENCE {
                    self.redirect = None;
                }
                return self.retry(tid, Setback::TimedOut, now);
            }
        };
        (self.heard, self.timeouts) = (true, 0);

        // A redirection carries a ClassPortInfo, whatever was asked, so the status comes first.
        let result =
            match Header::split(mad).map(|(header, data)| (Status(header.status.get()), data)) {
                _ if mad.len() > self.limits.reply => Err(Error::Oversized),
                Ok((status, _)) if status.is_busy() => {
                    transaction.last_error = Error::Refused(Status::BUSY);
                    return self.retry(tid, Setback::Busy, now);
                }
                Ok((status, _)) if status.is_redirect() && flight.redirects >= MAX_REDIRECTS => {
                    self.redirect = None;
                    Err(Error::Refused(Status::REDIRECT))
                }
                Ok((status, data)) if status.is_redirect() => {
                    flight.redirects = flight.redirects.saturating_add(1);
                    self.redirect = ClassPortInfo::read(data).and_then(|info| to.redirected(&info));
                    if self.redirect.is_some() {
                        return self.retry(tid, Setback::Redirected, now);
                    }
                    Err(Error::Malformed)
                }
                _ => Reply::parse(&transaction.request, mad),
            };

        self.land(tid);
        let Transaction {
            request,
            generation,
            ..
        } = self.remove_transaction(id)?;
        Some(Verdict::Finished(
            Finished {
                id,
                request,
                generation: generation?,
            },
            result,
        ))
    }

    fn retry<'a>(&mut self, tid: u32, setback: Setback, now: Instant) -> Option<Verdict<'a>> {
        let flight = self.flights.get_mut(&tid)?;
        let patience = self.transactions.get_mut(&flight.transaction)?.patience;
        let pause = flight.back_off(setback, patience);
        let due = now.after(self.jitter.shorten(pause, self.limits.jitter));
        flight.rests_until = Some(due);
        self.wake = Instant::earliest(self.wake, Some(due));
        Some(Verdict::Retry(setback))
    }

    /// Returns how many ended posts may be left for a moment, so as to take them in one go. Only
    /// while requests queue is that worth a delay, and half of the window keeps the SA at work.
    pub fn slack(&mut self) -> u32 {
        let queued = self.transactions.key_from(&self.next_to_fly);
        queued.map_or(0, |_| self.flying.saturating_sub(1) / 2)
    }

    /// Returns when [`Self::poll`] next has something to do, if no post ends before.
    pub fn deadline(&mut self) -> Option<Instant> {
        Instant::earliest(self.wake, self.waiters.earliest().map(|(due, _)| due))
    }
}
