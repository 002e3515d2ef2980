// SPDX-License-Identifier: GPL-2.0

//! A port's transactions with the SA: who waits for what, what is on the wire, what to send next.
//!
//! *Waiters* with equal requests share a *transaction*. Transactions wait in a queue, and then
//! enter the *window*, where they are posted again and again until they are answered or nobody
//! waits any more. One that pauses keeps its place, so a busy SA slows the whole port down.
//!
//! The transport ends each [`MadSend`] with exactly one call of [`Engine::complete`], and never
//! retries by itself.

mod attempts;
mod kinds;
mod options;
mod replies;
mod sa_state;
mod transactions;
mod waiters;
mod window;

use crate::{
    mad::Request,
    memory::{Map, Memory},
    port::SaAddress,
    time::{Instant, Jitter, Millis},
    Error, Lid, Status,
};
use attempts::Attempts;
use kinds::{Kind, Kinds};
use sa_state::Evidence;
use transactions::{Queue, Transactions};
use waiters::Waiters;
use window::Window;

pub use options::{Limits, RequestOptions, TimeLimit};
pub use replies::{Finished, NextStep, RetryReason, SendResult};
pub use sa_state::{SaState, SaStateChange, SaStateLog};

/// How many requests ib_mad lets the kernel's client have outstanding, and how often that sends
/// one.
const KERNEL_WINDOW: u32 = 128;
const KERNEL_ATTEMPTS: u32 = 11;
/// How many waiters one call gives more time.
const STEP: usize = 64;

/// A request to send once.
#[derive(Debug)]
pub struct MadSend {
    /// The lower half of the transaction ID. Every attempt has the same, so a late reply counts.
    pub tid: u32,
    /// Where to.
    pub to: SaAddress,
    /// What.
    pub request: Request,
    /// Whether to put the SA_Key into the header. OpenSM drops a request with a wrong key, so one
    /// that needs none gets none.
    pub keyed: bool,
    /// How long to wait for the reply.
    pub timeout: Millis,
    /// How many attempts came before.
    pub attempt: u32,
}

/// The transactions of one port. A `T` names a waiter, and its default is the least name.
pub struct Engine<T: Ord + Copy, M: Memory> {
    waiters: Waiters<T, M>,
    transactions: Transactions<M>,
    /// The transactions in the window, by TID.
    posted: M::Map<u32, Attempts>,
    window: Window,
    evidence: Evidence,
    kinds: Kinds,
    /// No transaction in the window ends its pause before this.
    resume: Option<Instant>,
    /// No transaction enters the window before this, for want of memory.
    stalled_until: Instant,
    /// The waiters of this transaction, from this one on, have yet to have their clocks started.
    starting: Option<(u64, T)>,
    /// What the waiters from this one on are to fail with.
    failure: Option<(T, Error)>,
    /// When the local service last submitted a request, and that time as of its last one to be
    /// sent.
    last_local: Instant,
    last_local_sent: Instant,
    next_tid: u32,
    sa: Option<SaAddress>,
    /// The SM that `kinds` is about.
    sm_lid: Lid,
    redirect: Option<SaAddress>,
    jitter: Jitter,
    /// May change at any time.
    pub limits: Limits,
}

impl<T: Ord + Copy + Default, M: Memory> Engine<T, M> {
    /// How often a request for a table looks whether it may be repeated.
    const TABLE_RECHECK: Millis = Millis(250);

    /// Makes an engine that knows of no SA.
    pub fn new(limits: Limits, mut jitter: Jitter) -> Self {
        Self {
            waiters: Waiters::default(),
            transactions: Transactions::new(jitter.draw()),
            posted: Default::default(),
            window: Window::new(),
            evidence: Evidence::default(),
            kinds: Kinds::default(),
            resume: None,
            stalled_until: Instant(0),
            starting: None,
            failure: None,
            last_local: Instant(0),
            last_local_sent: Instant(0),
            next_tid: jitter.draw() as u32,
            sa: None,
            sm_lid: Lid(0),
            redirect: None,
            jitter,
            limits,
        }
    }

    /// Notes a port event: what is on the wire is forgotten, and asked again of the SA at `sa`.
    pub fn restart(&mut self, sa: Option<SaAddress>) {
        (self.sa, self.redirect, self.resume, self.failure) = (sa, None, None, None);
        self.evidence.restart();
        self.transactions.outdate();
        while let Some(tid) = self.posted.key_from(&0) {
            if let Some(id) = self.leave_window(tid) {
                self.transactions.requeue(id);
                self.transactions.remove_if_unwanted(id);
            }
        }
        self.window = Window::new();
        self.kinds.hasten_trials();
        if let Some(other) = sa.filter(|sa| sa.lid != self.sm_lid) {
            (self.sm_lid, self.kinds) = (other.lid, Kinds::default());
        }
    }

    /// Has [`Self::poll`] fail every waiter with `error`, but for the twins that came while there
    /// was an SA. In the kernel's client those go on, and succeed if the link returns in time.
    pub fn fail_all(&mut self, error: Error) {
        self.failure = Some((T::default(), error));
    }

    /// Returns what the engine knows of the SA.
    pub fn sa_state(&self) -> SaState {
        self.sa
            .map_or(SaState::Silent, |_| self.evidence.sa_state())
    }

    /// Returns when an SA last answered a request, with more than BUSY or a redirection.
    pub fn last_answer(&self) -> Option<Instant> {
        self.evidence.last_answer()
    }

    /// Returns, once, whether a request went unanswered that a live SA may ignore too. The answer
    /// to a ClassPortInfo request then tells the two apart.
    pub fn take_check_request(&mut self) -> bool {
        self.evidence.take_check_request()
    }

    /// Has [`Self::take_check_request`] say yes, since a caller has given up on the SA.
    pub fn request_check(&mut self) {
        self.evidence.request_check();
    }

    /// Returns whether [`Self::take_check_request`] has something to say.
    pub fn wants_check(&self) -> bool {
        self.evidence.wants_check()
    }

    /// Returns whether the SA has been found to ignore requests like this one.
    pub fn ignores(&self, request: &Request) -> bool {
        Kind::of(request).is_some_and(|kind| self.kinds.is_ignored(kind))
    }

    /// Returns whether it is time to see if the SA still ignores such requests. The pauses grow.
    pub fn claim_trial(&mut self, request: &Request, now: Instant) -> bool {
        Kind::of(request).is_some_and(|kind| self.kinds.claim_trial(kind, now))
    }

    /// Forgets which requests the SA ignores, because the port has another SA_Key.
    pub fn forget_ignored(&mut self) {
        self.kinds = Kinds::default();
    }

    /// Returns how long the SA has lately taken to answer.
    pub fn latency(&self) -> Millis {
        self.window.latency()
    }

    /// Returns the LID that the SA has redirected to, if any.
    pub fn redirected_to(&self) -> Option<Lid> {
        self.redirect.map(|address| address.lid)
    }

    /// Adds a waiter in place of any of that name. Returns whether it shares another's request.
    pub fn submit(
        &mut self,
        request: Request,
        waiter: T,
        options: RequestOptions,
        now: Instant,
    ) -> Result<bool, Error> {
        self.withdraw(waiter);
        let (id, shared) = self.transactions.find_or_add(request, &options, now)?;
        if let Err(error) = self.waiters.add(
            waiter,
            id,
            options.limit,
            options.accepted || self.sa.is_some(),
        ) {
            self.transactions.remove_if_unwanted(id);
            return Err(error);
        }
        if options.limit == TimeLimit::Local && !shared {
            self.last_local = now;
        }
        if self.transactions.join(id, &options, now) {
            self.waiters.start_clock(waiter, now);
        }
        Ok(shared)
    }

    /// Returns the first waiter whose name is not below `from`.
    pub fn waiter_from(&self, from: T) -> Option<T> {
        self.waiters.first_from(from)
    }

    /// Returns whether there is a waiter of that name.
    pub fn is_waiting(&self, waiter: T) -> bool {
        self.waiter_from(waiter) == Some(waiter)
    }

    /// Returns whether nothing is queued, on the wire or waiting.
    pub fn is_idle(&self) -> bool {
        self.transactions.is_empty() && self.waiter_from(T::default()).is_none()
    }

    /// Takes a waiter out, and returns whether it was there. The others of its transaction wait on.
    pub fn withdraw(&mut self, waiter: T) -> bool {
        let id = self.waiters.remove(waiter);
        id.inspect(|&id| self.transactions.leave(id)).is_some()
    }

    /// Returns whether a waiter's request is in the window.
    pub fn is_posted(&self, waiter: T) -> bool {
        let transaction =
            (self.waiters.transaction(waiter)).and_then(|id| self.transactions.get(id));
        transaction.is_some_and(|found| found.queue == Queue::Posted)
    }

    /// Returns when the newest request of the local service that has been sent was submitted.
    /// Those leave newest first, so any older one that is not posted has been overtaken.
    pub fn newest_local_sent(&self) -> Instant {
        self.last_local_sent
    }

    /// Returns how many requests are in the window.
    pub fn outstanding(&self) -> u32 {
        self.window.occupied()
    }

    /// Takes out the next of those who waited for `finished`.
    pub fn next_waiter(&mut self, finished: &Finished) -> Option<T> {
        let waiter = self.waiters.of(finished.id)?;
        self.waiters.remove(waiter).map(|_| waiter)
    }

    /// Takes out a waiter that will get no reply, with the reason. [`Error::Cancelled`] says that a
    /// port event has outdated its request. Call it until [`Self::deadline`] lies ahead.
    pub fn poll(&mut self, now: Instant) -> Option<(T, Error)> {
        let (waiter, error) = self
            .next_failed()
            .or_else(|| self.next_abandoned())
            .or_else(|| self.next_expired(now))?;
        self.withdraw(waiter);
        Some((waiter, error))
    }

    fn next_failed(&mut self) -> Option<(T, Error)> {
        let (from, error) = self.failure.take()?;
        let (waiter, fails) = self.waiters.next_to_fail(from)?;
        self.failure = Some((waiter, error));
        self.failure.filter(|_| fails)
    }

    fn next_abandoned(&self) -> Option<(T, Error)> {
        let id = self.transactions.head(Queue::Abandoned)?;
        let error = self.transactions.get(id)?.last_error;
        Some((self.waiters.of(id)?, error))
    }

    fn next_expired(&mut self, now: Instant) -> Option<(T, Error)> {
        self.starting = (self.starting).and_then(|from| self.waiters.start_clocks(from, now));
        // The kernel's client would have these on the wire by now, with their time running.
        while let Some(id) = self.next_to_time() {
            self.start_clocks(id, now);
        }
        for _ in 0..STEP {
            let (waiter, id, clock) = self.waiters.due(now)?;
            let transaction = self.transactions.get(id);
            let error = transaction.map_or(Error::TimedOut, |found| found.last_error);
            let Some((clock, transaction)) = clock.zip(transaction) else {
                return Some((waiter, error));
            };
            if transaction.attempts < KERNEL_ATTEMPTS && self.evidence.answered_after(clock.started)
            {
                // Loss costs the kernel's client a query only after all its attempts. A narrow
                // window and backoff must not make that fewer, while the SA answers others.
                self.waiters.start_clock(waiter, now);
                continue;
            }
            // The SA may have come back while longer posts took up the window.
            let failed = self.evidence.last_failure();
            if self.sa.is_none() || !self.waiters.postpone(waiter, failed, now) {
                return Some((waiter, error));
            }
        }
        None
    }

    fn next_to_time(&self) -> Option<u64> {
        let room = self.sa_state() == SaState::Silent && self.transactions.timed() < KERNEL_WINDOW;
        (room && self.starting.is_none()).then(|| self.transactions.head(Queue::Callers))?
    }

    fn start_clocks(&mut self, id: u64, now: Instant) {
        self.transactions.start_clock(id, now);
        self.starting = self.waiters.start_clocks((id, T::default()), now);
    }

    /// Returns a request to send. Call it until it returns none.
    pub fn poll_transmit(&mut self, now: Instant) -> Option<MadSend> {
        let to = self.redirect.or(self.sa)?;
        let tid = self.next_resumed(now).or_else(|| self.admit(now))?;
        let attempts = self.posted.get_mut(&tid)?;
        let transaction = self.transactions.get_mut(attempts.transaction)?;
        let attempt = attempts.count();
        let shorten = |span| self.jitter.shorten(span, self.limits.jitter);
        let timeout = attempts.timeout(transaction, &self.window, now, shorten);
        attempts.post(to, self.evidence.replies(), self.window.prompt(), now);
        transaction.attempts = transaction.attempts.saturating_add(1);
        Some(MadSend {
            tid,
            to,
            request: transaction.request.clone(),
            keyed: transaction.kind.is_some_and(Kind::needs_trust),
            timeout,
            attempt,
        })
    }

    /// Returns a transaction whose pause is over, and drops those that nobody waits for.
    fn next_resumed(&mut self, now: Instant) -> Option<u32> {
        self.resume.filter(|&resume| resume <= now)?;
        let (mut resume, mut from) = (None, Some(0));
        while let Some(tid) = from.and_then(|from| self.posted.key_from(&from)) {
            from = tid.checked_add(1);
            let attempts = self.posted.get(&tid)?;
            let id = attempts.transaction;
            let Some(mut due) = attempts.paused_until else {
                continue;
            };
            let transaction = self.transactions.get(id)?;
            let wanted = self.transactions.is_wanted(id);
            if wanted && attempts.awaits_sa && !self.evidence.was_alive_at(attempts.latest.at) {
                self.evidence.request_check();
                due = now.after(Self::TABLE_RECHECK);
            }
            // No reply is on its way after a BUSY, so the transaction can give up its place.
            let makes_room = transaction.is_local()
                && transaction.last_error == Error::Refused(Status::BUSY)
                && self.window.is_overfull();
            if due > now {
                resume = Instant::earliest(resume, Some(due));
            } else if wanted && !makes_room {
                return Some(tid);
            } else {
                self.leave_window(tid);
                self.transactions.requeue(id);
                self.transactions.remove_if_unwanted(id);
            }
        }
        self.resume = resume;
        None
    }

    /// Returns the transaction whose turn it is, if the window has room for it.
    fn next_in_line(&self) -> Option<u64> {
        (self.sa).filter(|_| self.starting.is_none() && self.transactions.has_queued())?;
        let mut order = self.window.order(self.limits.window).into_iter().flatten();
        order.find_map(|queue| match queue {
            Queue::Callers => (self.transactions.head(Queue::Timed))
                .or_else(|| self.transactions.head(Queue::Callers)),
            queue => self.transactions.head(queue),
        })
    }

    /// Moves the next transaction into the window, unless it is no longer worth sending.
    fn admit(&mut self, now: Instant) -> Option<u32> {
        let id = self.next_in_line().filter(|_| now >= self.stalled_until)?;
        let transaction = self.transactions.get(id)?;
        let (tid, first) = (self.next_tid, transaction.attempts == 0);
        let futile = transaction.optional && self.ignores(&transaction.request);
        if futile || self.transactions.is_outdated(transaction) {
            let error = match futile {
                true => Error::TimedOut,
                false => Error::Cancelled,
            };
            self.transactions.abandon(id, error);
            return None;
        }
        if transaction.is_local() {
            self.last_local_sent = self.last_local;
        }
        let attempts = Attempts::new(id, transaction.share());
        if let Err(error) = self.posted.insert(tid, attempts) {
            self.transactions.get_mut(id)?.last_error = error;
            self.stalled_until = now.after(Attempts::SHORTEST);
            // Or a twin would wait for as long as memory is short.
            self.start_clocks_once(id, now);
            self.evidence.fail(now);
            return None;
        }
        self.window.enter(attempts.share);
        self.next_tid = tid.wrapping_add(1);
        if first {
            self.start_clocks(id, now);
        }
        self.transactions.send(id);
        Some(tid)
    }

    fn start_clocks_once(&mut self, id: u64, now: Instant) {
        if self.transactions.get(id).is_some_and(|found| !found.timed) {
            self.start_clocks(id, now);
        }
    }

    /// Frees the place of `tid`, and returns its transaction.
    fn leave_window(&mut self, tid: u32) -> Option<u64> {
        let attempts = self.posted.remove(&tid)?;
        self.window
            .leave(attempts.share, self.transactions.has_queued());
        Some(attempts.transaction)
    }

    /// Notes how many invalidations there have been. A transaction remembers the number at which
    /// it entered the window.
    pub fn set_serial(&mut self, serial: u64) {
        self.transactions.serial = serial;
    }

    /// Returns how many ended posts may be left for a moment, so as to take them in one go. Only
    /// while requests queue is that worth a delay, and half of the window keeps the SA at work.
    pub fn slack(&self) -> u32 {
        match self.transactions.has_queued() {
            true => self.window.occupied().saturating_sub(1) / 2,
            false => 0,
        }
    }

    /// Returns when there is next something to poll, if no post ends before.
    pub fn deadline(&self) -> Option<Instant> {
        let at_once = self.failure.is_some()
            || self.starting.is_some()
            || self.transactions.head(Queue::Abandoned).is_some()
            || self.next_to_time().is_some();
        let deadlines = [
            at_once.then_some(Instant(0)),
            self.next_in_line().map(|_| self.stalled_until),
            self.resume,
            self.waiters.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
