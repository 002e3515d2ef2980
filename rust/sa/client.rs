// SPDX-License-Identifier: GPL-2.0

//! The SA client of one port, as a state machine.
//!
//! A [`Client`] does no I/O and reads no clock. The kernel module, or a simulation, drives it:
//!
//! 1. Pass in calls ([`Client::submit`]) and events ([`Client::handle`]).
//! 2. Send the MADs from [`Client::poll_transmit`], and carry out the actions from
//!    [`Client::poll`].
//! 3. Poll again at [`Client::deadline`].
//!
//! Long work is split into steps, so that a call stays short however much is cached. The exceptions
//! include the invalidation after an alias change, which runs to its end. [`Action::Continue`]
//! means that more work is left.
//!
//! # Vocabulary
//!
//! - A *query* is one call, such as a path lookup. It completes exactly once.
//! - A *request* is a MAD to the SA. A query may need none or several. See [`crate::engine`].
//! - The *engine* queues, sends and retries requests. Queries that need the same request *share*
//!   it, and each of them is a *waiter* for the reply.
//! - An *ib_sa-compatible* call keeps the contract of ib_sa, such as that of
//!   `ib_sa_path_rec_get()`.
//! - The *local service* answers ib_sa's own path queries over netlink. See
//!   [`crate::local_service`].
//! - A *probe* is a MAD to the *peer*, the destination of a cached path, to confirm that path
//!   without the SA. See [`crate::peer`].
//! - A *watch* keeps a destination resolved, and reports each change of its path.
//! - The *epoch* counts port events. An answer from an earlier epoch must be confirmed again.
//! - The *invalidation serial* counts invalidations. See [`crate::cache::InvalidationLog`].
//! - A *flush* invalidates all cached answers.
//! - A *stale* path is too old or was invalidated, so it may be wrong.
//! - A *prefetch* caches paths before they are needed, and can set a *hold* on them. Until the hold
//!   ends, a path does not expire and a probe is enough to confirm it.
//! - The *trust generation* rises when a probe may no longer be enough to confirm the cached paths.
//!   A path from the current generation is *trusted*. See [`crate::cache::Trust`].
//! - The SA is *silent* while it answers no request.
//! - The *owner* of a watch or a membership is the caller that created it and gets its callbacks.
//!
//! # Examples
//!
//! ```
//! use sa::{client::{Action, Client, Host}, engine::MadSend, time::Instant};
//!
//! /// Does all that is due, and returns when to come back.
//! fn drive<H: Host>(
//!     client: &mut Client<H>,
//!     now: Instant,
//!     mut send: impl FnMut(MadSend),
//!     mut carry_out: impl FnMut(Action<H>),
//! ) -> Option<Instant> {
//!     loop {
//!         while let Some(mad) = client.poll_transmit(now) {
//!             send(mad); // Each send ends in an `Event::Ended`.
//!         }
//!         match client.poll(now) {
//!             Some(action) => carry_out(action),
//!             None => return client.deadline(),
//!         }
//!     }
//! }
//! ```

mod admission;
mod alias;
mod base_guids;
mod burst;
mod cache;
mod capabilities;
mod confirmation;
mod context;
mod exchange;
mod host;
mod interface;
mod invalidation;
mod local_service;
mod lookup;
mod membership;
mod multipath;
mod notices;
mod operation;
mod path;
mod paths;
mod poll;
mod prefetch;
mod queries;
mod refusal;
mod relearn;
mod replies;
mod resolve;
mod status;
mod table;
mod watch;

use crate::{
    cache::{Address, Destination},
    engine::Engine,
    local_service::{Disposition, ResolveRequest},
    multicast::Join,
    notice::Report,
    port::Snapshot,
    record::{ClassPortInfo, Trap},
    time::{Instant, Jitter, Millis},
    Error, Gid, Lid,
};
use cache::Cache;
use capabilities::Capabilities;
use context::{Context, FollowUp, WaiterKey};
use membership::Memberships;
use notices::Notices;
use operation::Outcome;
use queries::Queries;
use replies::Replies;
use watch::Watches;

pub use host::{Counter, Host, Observation, PathEvent};
pub use interface::{
    Action, Answer, Command, Config, Event, Failure, Id, JoinResult, MembershipState, NoticeMode,
    NoticeState, PublishedState, Purpose,
};
pub use invalidation::Invalidation;

/// The SA client of one port.
pub struct Client<H: Host> {
    cx: Context<H>,
    queries: Queries<H>,
    replies: Replies<H>,
    watches: Watches<H>,
    memberships: Memberships<H>,
    notices: Notices<H>,
    capabilities: Capabilities,
    /// When the port's attributes were last polled, in case an event was lost.
    last_read: Option<Instant>,
    /// Counts the calls of [`Self::poll`].
    polls: u8,
}

impl<H: Host> Client<H> {
    /// Creates the client of a port. The port counts as down until the first [`Event::Port`].
    ///
    /// The client takes ownership of the two empty tables, and hashes their keys with `seed`.
    pub fn new(
        host: H,
        (paths, identities): (H::Paths, H::Identities),
        seed: u64,
        config: Config,
        mut jitter: Jitter,
    ) -> Self {
        let mut fork = || Jitter::new(jitter.draw());
        Self {
            notices: Notices::new(config.notices, host.receives_reports(), fork()),
            cx: Context::new(
                host,
                Engine::new(config.limits, fork()),
                Cache::new(paths, identities, seed),
                config,
                fork(),
            ),
            queries: Queries::default(),
            replies: Replies::default(),
            watches: Watches::default(),
            memberships: Memberships::default(),
            capabilities: Capabilities::new(fork()),
            last_read: None,
            polls: 0,
        }
    }

    /// Starts a query. `made` is when the caller called the module, which may be before `now`.
    /// Unless `submit` returns an error, the query ends in exactly one [`Action::Complete`]. Does
    /// nothing if a query with this `id` is in progress.
    pub fn submit(
        &mut self,
        id: Id,
        command: Command<H>,
        timeout: Millis,
        made: Instant,
        now: Instant,
    ) -> Result<(), Error> {
        self.cx.now = now;
        self.queries
            .submit(&mut self.cx, id, command, timeout, made)?;
        self.follow_up();
        Ok(())
    }

    /// Handles a local service request that ib_sa made at time `made`. Returns the reply if it is
    /// known at once. Otherwise exactly one [`Action::Reply`] follows.
    pub fn serve(
        &mut self,
        request: &ResolveRequest,
        made: Instant,
        now: Instant,
    ) -> Option<Disposition> {
        self.cx.now = now;
        local_service::serve(&mut self.cx, &mut self.queries, request, made)
    }

    /// Makes a query complete with [`Error::Cancelled`], unless it already has its answer.
    pub fn cancel(&mut self, id: Id, now: Instant) {
        self.cx.now = now;
        self.queries.cancel(&mut self.cx, id);
    }

    /// Keeps a destination resolved until [`Self::release`]. [`Action::Watch`] reports each change.
    pub fn watch(&mut self, id: Id, destination: &Destination) -> Result<(), Failure> {
        self.watches.add(&mut self.cx, id, destination)
    }

    /// Delivers the notices with this trap number as [`Action::Notice`], until [`Self::release`].
    pub fn subscribe(&mut self, id: Id, trap: Trap) -> Result<(), Failure> {
        self.notices.subscribe(&self.cx, id, trap)
    }

    /// Keeps the port in a multicast group until [`Self::release`]. [`Action::Membership`] reports
    /// each change.
    pub fn join(&mut self, id: Id, join: &Join) -> Result<(), Failure> {
        self.memberships
            .add(&mut self.cx, &mut self.notices, id, join)
    }

    /// Marks a membership as made by the operator (the host's administrator), and not by a ULP. A
    /// group can have only one such membership.
    pub fn hold(&mut self, id: Id) -> Result<(), Failure> {
        self.memberships.hold(id)
    }

    /// Returns the operator's membership of a group.
    pub fn held(&self, mgid: Gid) -> Option<Id> {
        self.memberships.held(mgid)
    }

    /// Ends a watch, a subscription or a membership. Its owner gets no further callback.
    pub fn release(&mut self, id: Id) {
        self.watches.remove(&mut self.cx, &mut self.queries, id);
        self.notices.unsubscribe(id);
        self.memberships.release(&mut self.notices, id);
    }

    /// Runs one step of an invalidation. After the last step, returns how many paths were dropped.
    pub fn invalidate(&mut self, invalidation: &mut Invalidation, now: Instant) -> Option<usize> {
        self.cx.now = now;
        invalidation.step(&mut self.cx, &mut self.watches)
    }

    /// Handles an event.
    pub fn handle(&mut self, event: Event<'_>, now: Instant) {
        self.cx.now = now;
        match event {
            Event::Port(snapshot) => self.on_port_read(snapshot),
            Event::Ended { tid, how, micros } => {
                let Some((finished, reply)) =
                    replies::complete_send(&mut self.cx, tid, how, micros)
                else {
                    return;
                };
                let outcome = Outcome {
                    reply,
                    serial: finished.serial,
                    epoch: self.cx.port.epoch,
                };
                // Serve a few waiters now, and save the reply for the rest. If the reply cannot be
                // saved for lack of memory, serve all waiters now.
                for served in 0.. {
                    if served == Replies::<H>::AT_ONCE && self.replies.keep(&finished, outcome) {
                        return;
                    }
                    match self.cx.engine.next_waiter(&finished) {
                        Some(waiter) => self.deliver(waiter, outcome),
                        None => return,
                    }
                }
            }
            Event::Probed { tid, reply } => self.cx.probe_ended(tid, reply),
            Event::Joined(id, news) => self.memberships.on_join_result(id, news),
            Event::Configured(config) => self.configure(config),
            Event::KeyChanged => self.cx.engine.forget_ignored(),
            Event::Leaving => {
                self.cx.leaving = true;
                self.cx.aliases.abandon_all();
                self.notices.leave(&self.cx);
            }
        }
    }

    /// Handles an unsolicited MAD. Returns the parsed Report if the module must send a ReportResp.
    pub fn receive(&mut self, mad: &[u8], sender: Lid, now: Instant) -> Option<Report> {
        self.cx.now = now;
        self.notices.receive(&self.cx, mad, sender)
    }

    fn on_port_read(&mut self, snapshot: Snapshot) {
        let cx = &mut self.cx;
        let sa = snapshot.sa();
        if snapshot.epoch != cx.port.epoch {
            cx.port = snapshot;
            cx.engine.restart(sa.ok());
            cx.base_guids.port_changed(&snapshot);
            cx.probes.restart();
            cx.burst.port_changed(&snapshot);
            cx.aliases.port_changed(cx.now, &mut cx.jitter);
            self.capabilities.port_changed(cx);
            self.notices.port_changed(cx);
            self.watches.review_all();
            self.memberships.review_all();
        }
        cx.port_needs_recheck = false;
        // If the port is up but has no SM, requests keep waiting: the next port event often brings
        // an SM.
        if sa == Err(Error::PortDown) {
            cx.engine.fail_all(Error::PortDown);
        }
    }

    fn configure(&mut self, config: Config) {
        let before = core::mem::replace(&mut self.cx.config, config);
        self.cx.engine.limits = config.limits;
        if config.cache_size == 0 && before.cache_size != 0 {
            invalidation::flush(&mut self.cx, &mut self.watches);
        }
    }

    /// Passes the outcome of a request to its waiter.
    fn deliver(&mut self, waiter: WaiterKey, outcome: Outcome<'_>) {
        let cx = &mut self.cx;
        match waiter {
            WaiterKey::Query(id, tag) => self.queries.resume(cx, id, tag, outcome),
            WaiterKey::Membership(id) => self.memberships.resume(cx, id, outcome.reply),
            WaiterKey::Capabilities => {
                let info = (outcome.reply).and_then(|reply| reply.record::<ClassPortInfo>());
                self.capabilities.finish(cx, info.is_ok());
            }
            WaiterKey::Subscription(inform) => self.notices.finish(cx, inform, outcome.reply),
            WaiterKey::OwnPort => self.notices.finish_own_lookup(cx, outcome.reply),
            WaiterKey::Burst => table::resume(cx, outcome),
            WaiterKey::Alias => cx.aliases.finish(outcome.reply, cx.now, &mut cx.jitter),
            // `replies::complete_send` has already cached the NodeRecords.
            WaiterKey::BaseGuid(_) => {}
        }
        self.follow_up();
    }

    /// Runs the [`FollowUp`] that a query has left, if any.
    fn follow_up(&mut self) {
        match self.cx.follow_up.take() {
            Some(FollowUp::Renew(destination)) => {
                let id = Id::of_renewal(&destination, &self.cx.port, self.cx.cache.seed());
                let command = Command::Resolve(destination, Purpose::Renewal);
                let now = self.cx.now;
                // If allocation fails, the next cache hit starts the renewal again.
                let _ =
                    (self.queries).submit(&mut self.cx, id, command, Command::<H>::UNWAITED, now);
            }
            Some(FollowUp::Invalidate(gid)) => {
                let mut invalidation = Invalidation::of(Some(Address::Gid(gid)));
                while (invalidation.step(&mut self.cx, &mut self.watches)).is_none() {}
            }
            None => {}
        }
    }
}
