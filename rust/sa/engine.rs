// SPDX-License-Identifier: GPL-2.0

//! A port's transactions with the SA: queueing, sharing, retries and timeouts.
//!
//! A *waiter* is anything that needs the reply to a request. Waiters with equal requests share one
//! *transaction*. A transaction waits in a queue until the *window* of outstanding requests has
//! room. There its MAD is sent and retried until it is answered or has no waiter left. Each send is
//! an *attempt*. A transaction keeps its window slot while it backs off, so a busy SA slows the
//! whole port down.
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
use kinds::{IgnoredKinds, RequestKind};
use sa_state::SaLiveness;
use transactions::{Queue, Transactions};
use waiters::Waiters;
use window::Window;

pub use options::{Limits, RequestOptions, TimeLimit};
pub use replies::{Finished, NextStep, RetryReason, SendResult};
pub use sa_state::{SaState, SaStateChange, SaStateLog};

/// How many requests ib_mad lets ib_sa have outstanding.
const KERNEL_WINDOW: u32 = 128;
/// How many times ib_sa sends a request: once, and ten retries.
const KERNEL_ATTEMPTS: u32 = 11;
/// How many waiters one call handles, which bounds the work of that call.
const STEP: usize = 64;

/// One MAD for the transport to send, without retries.
#[derive(Debug)]
pub struct MadSend {
    /// The lower half of the transaction ID. All attempts share it, so a late reply still matches.
    pub tid: u32,
    /// The SA's address.
    pub to: SaAddress,
    /// The method, attribute and record.
    pub request: Request,
    /// Whether to put the SA_Key into the header. OpenSM drops a request with a wrong key, so the
    /// key is sent only where it is needed.
    pub keyed: bool,
    /// How long to wait for the reply.
    pub timeout: Millis,
    /// The number of this attempt, from 0.
    pub attempt: u32,
}

/// The transactions of one port. `T` is a waiter's key. `T::default()` must sort first.
pub struct Engine<T: Ord + Copy, M: Memory> {
    waiters: Waiters<T, M>,
    transactions: Transactions<M>,
    /// The transactions in the window, by TID.
    in_window: M::Map<u32, Attempts>,
    window: Window,
    liveness: SaLiveness,
    ignored_kinds: IgnoredKinds,
    /// No backoff in the window ends before this time.
    resume: Option<Instant>,
    /// After a failed allocation, no transaction enters the window before this time.
    stalled_until: Instant,
    /// A transaction whose waiters' timeouts are being started in batches, and the next waiter.
    starting: Option<(u64, T)>,
    /// While [`Self::fail_all`] is in progress: the next waiter, and the error to fail it with.
    failure: Option<(T, Error)>,
    /// When the local service last submitted a request.
    last_local: Instant,
    /// The value of `last_local` when a local service request last entered the window.
    last_local_sent: Instant,
    next_tid: u32,
    sa: Option<SaAddress>,
    /// The LID of the SM that `ignored_kinds` describes.
    sm_lid: Lid,
    redirect: Option<SaAddress>,
    jitter: Jitter,
    /// The limits, which the caller may change at any time.
    pub limits: Limits,
}

impl<T: Ord + Copy + Default, M: Memory> Engine<T, M> {
    /// How often a timed-out GetTable checks whether it may be retried.
    const TABLE_RECHECK: Millis = Millis(250);

    /// Creates an engine without an SA address.
    pub fn new(limits: Limits, mut jitter: Jitter) -> Self {
        Self {
            waiters: Waiters::default(),
            transactions: Transactions::new(jitter.draw()),
            in_window: Default::default(),
            window: Window::new(),
            liveness: SaLiveness::default(),
            ignored_kinds: IgnoredKinds::default(),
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

    /// Handles a port event: forgets the outstanding MADs, and requeues their transactions for the
    /// SA at `sa`.
    pub fn restart(&mut self, sa: Option<SaAddress>) {
        self.sa = sa;
        self.redirect = None;
        self.resume = None;
        self.failure = None;
        self.liveness.restart();
        self.transactions.outdate();
        while let Some(tid) = self.in_window.key_from(&0) {
            if let Some(id) = self.leave_window(tid) {
                self.transactions.requeue(id);
                self.transactions.remove_if_unwanted(id);
            }
        }
        self.window = Window::new();
        self.ignored_kinds.hasten_trials();
        if let Some(other) = sa.filter(|sa| sa.lid != self.sm_lid) {
            self.sm_lid = other.lid;
            self.ignored_kinds = IgnoredKinds::default();
        }
    }

    /// Makes [`Self::poll`] fail the waiters with `error`. An ib_sa-compatible call that was made
    /// while the port had an SA keeps waiting: in ib_sa it would succeed if the link returned in
    /// time.
    pub fn fail_all(&mut self, error: Error) {
        self.failure = Some((T::default(), error));
    }

    /// Returns whether the SA answers.
    pub fn sa_state(&self) -> SaState {
        self.sa
            .map_or(SaState::Silent, |_| self.liveness.sa_state())
    }

    /// Returns when an SA last answered a request. BUSY and redirections do not count.
    pub fn last_answer(&self) -> Option<Instant> {
        self.liveness.last_answer()
    }

    /// Returns and clears the flag that asks for a liveness check, which is a ClassPortInfo Get.
    /// The check tells a dead SA from a live SA that ignores some kinds of request.
    pub fn take_check_request(&mut self) -> bool {
        self.liveness.take_check_request()
    }

    /// Asks for a liveness check, because a caller suspects that the SA is silent.
    pub fn request_check(&mut self) {
        self.liveness.request_check();
    }

    /// Returns whether a liveness check is wanted, without clearing the flag.
    pub fn wants_check(&self) -> bool {
        self.liveness.wants_check()
    }

    /// Returns whether the SA has been found to ignore this kind of request.
    pub fn ignores(&self, request: &Request) -> bool {
        RequestKind::of(request).is_some_and(|kind| self.ignored_kinds.is_ignored(kind))
    }

    /// Returns whether to send `request` as a test of whether the SA still ignores its kind. Each
    /// test doubles the pause before the next.
    pub fn claim_trial(&mut self, request: &Request, now: Instant) -> bool {
        RequestKind::of(request).is_some_and(|kind| self.ignored_kinds.claim_trial(kind, now))
    }

    /// Forgets which requests the SA ignores, because the port has another SA_Key.
    pub fn forget_ignored(&mut self) {
        self.ignored_kinds = IgnoredKinds::default();
    }

    /// Returns how long the SA has lately taken to answer.
    pub fn latency(&self) -> Millis {
        self.window.latency()
    }

    /// Returns the LID that the SA has redirected to, if any.
    pub fn redirected_to(&self) -> Option<Lid> {
        self.redirect.map(|address| address.lid)
    }

    /// Adds `waiter`, replacing any waiter with the same key. Returns whether it joined an existing
    /// transaction.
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
            self.waiters.start_timeout(waiter, now);
        }
        Ok(shared)
    }

    /// Returns the first waiter whose key is not below `from`.
    pub fn waiter_from(&self, from: T) -> Option<T> {
        self.waiters.first_from(from)
    }

    /// Returns whether there is a waiter with this key.
    pub fn is_waiting(&self, waiter: T) -> bool {
        self.waiter_from(waiter) == Some(waiter)
    }

    /// Returns whether nothing is queued, on the wire or waiting.
    pub fn is_idle(&self) -> bool {
        self.transactions.is_empty() && self.waiter_from(T::default()).is_none()
    }

    /// Removes a waiter, and returns whether it existed. Its transaction goes on for other waiters.
    pub fn withdraw(&mut self, waiter: T) -> bool {
        let id = self.waiters.remove(waiter);
        id.inspect(|&id| self.transactions.leave(id)).is_some()
    }

    /// Returns whether a waiter's request is in the window.
    pub fn is_in_window(&self, waiter: T) -> bool {
        let transaction =
            (self.waiters.transaction(waiter)).and_then(|id| self.transactions.get(id));
        transaction.is_some_and(|found| found.queue == Queue::InWindow)
    }

    /// Returns when the newest local service request that has been sent was submitted. Such
    /// requests are sent newest first, so an older request that is still queued has been overtaken.
    pub fn newest_local_sent(&self) -> Instant {
        self.last_local_sent
    }

    /// Returns how many requests are in the window.
    pub fn outstanding(&self) -> u32 {
        self.window.occupied()
    }

    /// Removes and returns the next waiter of `finished`.
    pub fn next_waiter(&mut self, finished: &Finished) -> Option<T> {
        let waiter = self.waiters.of(finished.id)?;
        self.waiters.remove(waiter).map(|_| waiter)
    }

    /// Removes and returns a waiter that will get no reply, with the reason. [`Error::Cancelled`]
    /// means that a port event outdated its request. Call this until [`Self::deadline`] is in the
    /// future.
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
        self.starting = (self.starting).and_then(|from| self.waiters.start_timeouts(from, now));
        // The SA is silent. ib_sa would have sent these queued requests by now, so start their
        // timeouts.
        while let Some(id) = self.next_timeout_to_start() {
            self.start_timeouts(id, now);
        }
        for _ in 0..STEP {
            let (waiter, id, kernel_timeout) = self.waiters.due(now)?;
            let transaction = self.transactions.get(id);
            let error = transaction.map_or(Error::TimedOut, |found| found.last_error);
            let Some((kernel_timeout, transaction)) = kernel_timeout.zip(transaction) else {
                return Some((waiter, error));
            };
            if transaction.attempts < KERNEL_ATTEMPTS
                && self.liveness.answered_after(kernel_timeout.started)
            {
                // ib_sa loses a query to packet loss only after all 11 attempts. While the SA
                // answers others, a narrow window and backoff must not leave this query fewer.
                self.waiters.start_timeout(waiter, now);
                continue;
            }
            // The SA may have come back while attempts with long timeouts filled the window, so
            // wait for an attempt as late as ib_sa's last.
            let failed = self.liveness.last_failure();
            if self.sa.is_none() || !self.waiters.postpone(waiter, failed, now) {
                return Some((waiter, error));
            }
        }
        None
    }

    /// Returns a queued transaction whose timeouts must start now, although it has not been sent.
    fn next_timeout_to_start(&self) -> Option<u64> {
        let room = self.sa_state() == SaState::Silent && self.transactions.timed() < KERNEL_WINDOW;
        (room && self.starting.is_none()).then(|| self.transactions.head(Queue::Callers))?
    }

    fn start_timeouts(&mut self, id: u64, now: Instant) {
        self.transactions.start_timeout(id, now);
        self.starting = self.waiters.start_timeouts((id, T::default()), now);
    }

    /// Returns the next MAD to send. Call this until it returns `None`.
    pub fn poll_transmit(&mut self, now: Instant) -> Option<MadSend> {
        let to = self.redirect.or(self.sa)?;
        let tid = self.next_resumed(now).or_else(|| self.admit(now))?;
        let attempts = self.in_window.get_mut(&tid)?;
        let transaction = self.transactions.get_mut(attempts.transaction)?;
        let attempt = attempts.count();
        let shorten = |span| self.jitter.shorten(span, self.limits.jitter);
        let timeout = attempts.timeout(transaction, &self.window, now, shorten);
        attempts.note_send(
            to,
            self.liveness.replies(),
            self.window.first_try_replies(),
            now,
        );
        transaction.attempts = transaction.attempts.saturating_add(1);
        Some(MadSend {
            tid,
            to,
            request: transaction.request.clone(),
            keyed: transaction.kind.is_some_and(RequestKind::needs_sa_key),
            timeout,
            attempt,
        })
    }

    /// Returns the TID of a transaction whose backoff is over. Drops those without waiters.
    fn next_resumed(&mut self, now: Instant) -> Option<u32> {
        self.resume.filter(|&resume| resume <= now)?;
        let mut resume = None;
        let mut from = Some(0);
        while let Some(tid) = from.and_then(|from| self.in_window.key_from(&from)) {
            from = tid.checked_add(1);
            let attempts = self.in_window.get(&tid)?;
            let id = attempts.transaction;
            let Some(mut due) = attempts.paused_until else {
                continue;
            };
            let transaction = self.transactions.get(id)?;
            let wanted = self.transactions.is_wanted(id);
            if wanted && attempts.awaits_sa && !self.liveness.was_alive_at(attempts.latest.at) {
                self.liveness.request_check();
                due = now.after(Self::TABLE_RECHECK);
            }
            // No reply is on its way after BUSY, so the transaction can give up its window slot.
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

    /// Moves the next transaction into the window, and returns its TID. Abandons it instead if it
    /// is outdated, or is optional and of a kind that the SA ignores.
    fn admit(&mut self, now: Instant) -> Option<u32> {
        let id = self.next_in_line().filter(|_| now >= self.stalled_until)?;
        let transaction = self.transactions.get(id)?;
        let tid = self.next_tid;
        let first = transaction.attempts == 0;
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
        if let Err(error) = self.in_window.insert(tid, attempts) {
            self.transactions.get_mut(id)?.last_error = error;
            self.stalled_until = now.after(Attempts::SHORTEST);
            // Start the timeout now: while allocations fail, the first send may never come.
            self.start_timeouts_once(id, now);
            self.liveness.note_failure(now);
            return None;
        }
        self.window.enter(attempts.share);
        self.next_tid = tid.wrapping_add(1);
        if first {
            self.start_timeouts(id, now);
        }
        self.transactions.send(id);
        Some(tid)
    }

    fn start_timeouts_once(&mut self, id: u64, now: Instant) {
        if self.transactions.get(id).is_some_and(|found| !found.timed) {
            self.start_timeouts(id, now);
        }
    }

    /// Frees the window slot of `tid`, and returns its transaction's ID.
    fn leave_window(&mut self, tid: u32) -> Option<u64> {
        let attempts = self.in_window.remove(&tid)?;
        self.window
            .leave(attempts.share, self.transactions.has_queued());
        Some(attempts.transaction)
    }

    /// Sets the current invalidation serial. Each transaction records the serial at which it
    /// entered the window.
    pub fn set_serial(&mut self, serial: u64) {
        self.transactions.serial = serial;
    }

    /// Returns how many send completions the caller may collect before it handles them as a batch.
    /// Batching pays only while requests queue, and half of the window must stay outstanding to
    /// keep the SA busy.
    pub fn slack(&self) -> u32 {
        match self.transactions.has_queued() {
            true => self.window.occupied().saturating_sub(1) / 2,
            false => 0,
        }
    }

    /// Returns when to poll next, unless a send completes earlier.
    pub fn deadline(&self) -> Option<Instant> {
        let at_once = self.failure.is_some()
            || self.starting.is_some()
            || self.transactions.head(Queue::Abandoned).is_some()
            || self.next_timeout_to_start().is_some();
        let deadlines = [
            at_once.then_some(Instant(0)),
            self.next_in_line().map(|_| self.stalled_until),
            self.resume,
            self.waiters.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
