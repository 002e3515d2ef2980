// SPDX-License-Identifier: GPL-2.0

//! What all parts of a client share.

use super::{burst::Bursts, cache::Cache, Action, Config, Counter, Host, Id, Observation};
use crate::{
    alias::Aliases,
    cache::{BaseGuids, Destination, Entry, Freshness, Name, Owner, Question, Tolerance, View},
    engine::{Engine, Terms, TimeLimit},
    mad::Request,
    notice::Order,
    port::Snapshot,
    record::{ClassPortInfo, PathRecord},
    time::{Instant, Jitter, Millis},
    Error, Gid, Lid, Status,
};

/// Who waits for a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Waiter {
    #[default]
    Capabilities,
    Alias,
    Burst,
    Subscription(Order),
    /// Subscriptions wait to hear whether the port is a virtual function.
    OwnPort,
    /// Keeps the request for the owner of a LID alive beyond a hurried caller. LID 0 stands for
    /// all.
    Owner(Lid),
    Membership(Id),
    /// A query, with a number of its own choice for each request that it has out.
    Query(Id, u32),
}

/// What a query leaves to the client, because it concerns other queries or the watches.
#[derive(Clone, Copy)]
pub(super) enum FollowUp {
    Renew(Destination),
    Invalidate(Gid),
}

pub(super) struct Context<H: Host> {
    pub(super) host: H,
    pub(super) engine: Engine<Waiter, H>,
    pub(super) cache: Cache<H>,
    pub(super) owners: BaseGuids<H>,
    pub(super) aliases: Aliases<H>,
    pub(super) bursts: Bursts<H>,
    pub(super) capabilities: Option<ClassPortInfo>,
    pub(super) port: Snapshot,
    /// A request waits although the port seems down.
    pub(super) port_in_doubt: bool,
    pub(super) leaving: bool,
    pub(super) follow_up: Option<FollowUp>,
    pub(super) config: Config,
    pub(super) now: Instant,
    pub(super) jitter: Jitter,
}

impl<H: Host> Context<H> {
    pub(super) fn new(
        host: H,
        engine: Engine<Waiter, H>,
        cache: Cache<H>,
        config: Config,
        jitter: Jitter,
    ) -> Self {
        Self {
            host,
            engine,
            cache,
            owners: BaseGuids::default(),
            aliases: Aliases::default(),
            bursts: Bursts::default(),
            capabilities: None,
            port: Snapshot::default(),
            port_in_doubt: false,
            leaving: false,
            follow_up: None,
            config,
            now: Instant(0),
            jitter,
        }
    }

    pub(super) fn count(&self, counter: Counter) {
        self.host.observe(Observation::Count(counter, 1));
    }

    pub(super) fn view(&self) -> View {
        View {
            now: self.now,
            epoch: self.port.epoch,
            qos_off_in: self.cache.qos_off_in,
            generations: self.cache.generations(),
            seed: self.cache.seed(),
            lifetimes: self.config.lifetimes,
        }
    }

    /// Returns whether there is an SA for the port's own requests.
    pub(super) fn is_online(&self) -> bool {
        self.port.sa().is_ok() && self.host.is_infiniband()
    }

    /// Returns the terms of a request of the port's own.
    pub(super) fn own_terms(&self, timeout: Millis) -> Terms {
        Terms {
            background: true,
            ..Terms::new(TimeLimit::Until(self.now.after(timeout)))
        }
    }

    /// Has `waiter` wait for the outcome of `request`.
    pub(super) fn ask(
        &mut self,
        waiter: Waiter,
        request: Request,
        terms: Terms,
    ) -> Result<(), Error> {
        match self.port.sa() {
            _ if !self.host.is_infiniband() => {
                return Err(Error::Refused(Status::UNSUPPORTED_METHOD))
            }
            // It fails once reading the port has confirmed that.
            Err(Error::PortDown) => self.port_in_doubt = true,
            other => _ = other?,
        }
        if self.engine.submit(request, waiter, terms, self.now)? {
            self.count(Counter::Shared);
        }
        Ok(())
    }

    /// Notes an invalidation of the port with `name`, or of all.
    pub(super) fn doubt(&mut self, name: Option<Name>) {
        match name {
            Some(name) => self.cache.doubts.add(name, self.port.lmc),
            None => self.cache.doubts.add_all(),
        }
        self.engine.set_serial(self.cache.doubts.serial());
    }

    /// Returns the number of the last invalidation that bears on `question`, and on its answer:
    /// a path, or else that there is none.
    pub(super) fn last_doubt(&self, question: &Question, path: Option<&PathRecord>) -> u64 {
        let names = question.names(path).into_iter();
        let came = path.is_none().then_some(Name::UNKNOWN_PORT);
        self.cache.doubts.latest(names.chain(came), self.port.lmc)
    }

    /// Returns the number of the last invalidation that is certain to bear on `question`.
    pub(super) fn last_doubt_about(&self, question: &Question) -> u64 {
        (self.cache.doubts).latest(question.names(None), self.port.lmc)
    }

    /// Finds a cached answer. A port that is down has none.
    pub(super) fn find_path(
        &self,
        question: &Question,
        tolerance: Tolerance,
    ) -> Option<(Entry, Freshness)> {
        self.port.active.then_some(())?;
        self.host.find_path(question, &self.view(), tolerance)
    }

    /// Caches the answer to a request that was sent after `serial` invalidations, unless a later
    /// one bears on it. Returns whether it did.
    pub(super) fn store_path(
        &mut self,
        question: Question,
        answer: Result<PathRecord, Error>,
        owner: Owner,
        serial: u64,
    ) -> Result<bool, Error> {
        self.hold_path(question, answer, owner, serial, Millis(0))
    }

    /// The same, and holds the answer for so long.
    pub(super) fn hold_path(
        &mut self,
        question: Question,
        answer: Result<PathRecord, Error>,
        owner: Owner,
        serial: u64,
        hold: Millis,
    ) -> Result<bool, Error> {
        if let Ok(path) = &answer {
            self.bursts.saw(path.dlid, self.port.sm_lid);
        }
        let entry = Entry::new(question, answer, &self.view(), self.jitter.draw() as u8);
        let current = self.last_doubt(&question, answer.as_ref().ok()) <= serial;
        let Some(mut entry) = entry.filter(|_| current && self.config.cache_size > 0) else {
            return Ok(false);
        };
        entry.owner = answer.map_or(owner, |path| self.owners.or_known(owner, &path));
        entry.stamp.hold_until(self.now.after(hold));
        self.file_path(entry).map(|()| true)
    }

    pub(super) fn file_path(&mut self, entry: Entry) -> Result<(), Error> {
        let (view, limit) = (self.view(), self.config.cache_size);
        if self.cache.paths.insert(entry, &view, limit)? {
            self.count(Counter::Evicted);
        }
        Ok(())
    }

    /// Takes a step of what keeps the caches within their bounds.
    pub(super) fn tidy(&mut self, no_queries: bool) -> Option<Action<H>> {
        let (view, idle) = (self.view(), no_queries && self.engine.is_idle());
        let evicted = self.cache.tidy(&view, self.config.cache_size, idle)?;
        (self.host).observe(Observation::Count(Counter::Evicted, evicted));
        Some(Action::Continue)
    }

    pub(super) fn tidy_deadline(&self) -> Option<Instant> {
        self.cache.deadline(self.config.cache_size)
    }
}
