// SPDX-License-Identifier: GPL-2.0

//! The state machine of one port: all that it holds, and every decision that it takes.
//!
//! A [`Client`] does no I/O and reads no clock. Its driver passes in what callers ask for and what
//! happens ([`Client::handle`]), carries out what [`Client::poll_transmit`] and [`Client::poll`]
//! return, and comes back at [`Client::deadline`]. No call does more than a small amount of work,
//! however much the port holds: what is left shows as [`Action::Continue`].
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
//!         while let Some(post) = client.poll_transmit(now) {
//!             send(post); // Each ends in an `Event::Ended`.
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
use context::{Context, FollowUp, Waiter};
use membership::Memberships;
use notices::Notices;
use operation::Outcome;
use queries::Queries;
use replies::Replies;
use watch::Watches;

pub use host::{Counter, Host, Observation, PathEvent};
pub use interface::{
    Action, Answer, Command, Config, Event, Failure, Id, JoinNews, MembershipState, NoticeMode,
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
    /// When the port was last read for want of an event.
    last_read: Option<Instant>,
    /// Counts the calls of [`Self::poll`].
    polls: u8,
}

impl<H: Host> Client<H> {
    /// Makes the client of a port that is down until an [`Event::Port`] says otherwise.
    ///
    /// It takes charge of the two empty tables, which are hashed with `seed`.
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

    /// Starts a query that a caller made at `made`. Unless this fails, it ends in exactly one
    /// [`Action::Complete`]. Nothing happens if a query with this `id` is under way.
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

    /// Takes a request of the local service, which the kernel made at `made`. Returns the reply, or
    /// else none, and then the request ends in exactly one [`Action::Reply`].
    pub fn serve(
        &mut self,
        request: &ResolveRequest,
        made: Instant,
        now: Instant,
    ) -> Option<Disposition> {
        self.cx.now = now;
        local_service::serve(&mut self.cx, &mut self.queries, request, made)
    }

    /// Has a query complete with [`Error::Cancelled`], unless it has its answer.
    pub fn cancel(&mut self, id: Id, now: Instant) {
        self.cx.now = now;
        self.queries.cancel(&mut self.cx, id);
    }

    /// Keeps a destination resolved, with [`Action::Watch`], until [`Self::release`].
    pub fn watch(&mut self, id: Id, destination: &Destination) -> Result<(), Failure> {
        self.watches.add(&mut self.cx, id, destination)
    }

    /// Passes on the notices with a trap number, as [`Action::Notice`], until [`Self::release`].
    pub fn subscribe(&mut self, id: Id, trap: Trap) -> Result<(), Failure> {
        self.notices.subscribe(&self.cx, id, trap)
    }

    /// Keeps the port in a group, with [`Action::Membership`], until [`Self::release`].
    pub fn join(&mut self, id: Id, join: &Join) -> Result<(), Failure> {
        self.memberships
            .add(&mut self.cx, &mut self.notices, id, join)
    }

    /// Marks a membership as an operator's, of which a group has one.
    pub fn hold(&mut self, id: Id) -> Result<(), Failure> {
        self.memberships.hold(id)
    }

    /// Returns the operator's membership of a group.
    pub fn held(&self, mgid: Gid) -> Option<Id> {
        self.memberships.held(mgid)
    }

    /// Ends a watch, a subscription or a membership. No later action is for its owner.
    pub fn release(&mut self, id: Id) {
        self.watches.remove(&mut self.cx, &mut self.queries, id);
        self.notices.unsubscribe(id);
        self.memberships.release(&mut self.notices, id);
    }

    /// Takes a step of an invalidation. Returns how many paths it dropped, once it is over.
    pub fn invalidate(&mut self, invalidation: &mut Invalidation, now: Instant) -> Option<usize> {
        self.cx.now = now;
        invalidation.step(&mut self.cx, &mut self.watches)
    }

    /// Takes what has happened.
    pub fn handle(&mut self, event: Event<'_>, now: Instant) {
        self.cx.now = now;
        match event {
            Event::Port(snapshot) => self.port_read(snapshot),
            Event::Ended { tid, how, micros } => {
                let Some((finished, reply)) = replies::judge(&mut self.cx, tid, how, micros) else {
                    return;
                };
                let outcome = Outcome {
                    reply,
                    serial: finished.serial,
                    epoch: self.cx.port.epoch,
                };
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
            Event::Joined(id, news) => self.memberships.hear(id, news),
            Event::Configured(config) => self.configure(config),
            Event::KeyChanged => self.cx.engine.forget_ignored(),
            Event::Leaving => {
                self.cx.leaving = true;
                self.cx.aliases.abandon_all();
                self.notices.leave(&self.cx);
            }
        }
    }

    /// Takes a MAD that came unasked. Returns the Report in it, if that is to be acknowledged.
    pub fn receive(&mut self, mad: &[u8], sender: Lid, now: Instant) -> Option<Report> {
        self.cx.now = now;
        self.notices.receive(&self.cx, mad, sender)
    }

    fn port_read(&mut self, snapshot: Snapshot) {
        let (cx, sa) = (&mut self.cx, snapshot.sa());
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
        // Without an SM they wait on, since the next event often brings one.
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

    /// Hands the outcome of a request to the part that waited for it.
    fn deliver(&mut self, waiter: Waiter, outcome: Outcome<'_>) {
        let cx = &mut self.cx;
        match waiter {
            Waiter::Query(id, tag) => self.queries.resume(cx, id, tag, outcome),
            Waiter::Membership(id) => self.memberships.resume(cx, id, outcome.reply),
            Waiter::Capabilities => {
                let info = (outcome.reply).and_then(|reply| reply.record::<ClassPortInfo>());
                self.capabilities.finish(cx, info.is_ok());
            }
            Waiter::Subscription(order) => self.notices.finish(cx, order, outcome.reply),
            Waiter::OwnPort => self.notices.own_port_asked(cx, outcome.reply),
            Waiter::Burst => table::resume(cx, outcome),
            Waiter::Alias => cx.aliases.finish(outcome.reply, cx.now, &mut cx.jitter),
            // Every NodeRecord is learnt from as it arrives.
            Waiter::BaseGuid(_) => {}
        }
        self.follow_up();
    }

    /// Does what a query has asked for and cannot do itself.
    fn follow_up(&mut self) {
        match self.cx.follow_up.take() {
            Some(FollowUp::Renew(destination)) => {
                let id = Id::of_renewal(&destination, &self.cx.port, self.cx.cache.seed());
                let (command, now) = (Command::Resolve(destination, Purpose::Renewal), self.cx.now);
                // Without memory, the next hit asks again.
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
