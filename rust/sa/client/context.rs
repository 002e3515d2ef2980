// SPDX-License-Identifier: GPL-2.0

//! The state that all parts of a client share.

use super::{burst::Burst, cache::Cache, Action, Config, Counter, Host, Id, Observation};
use crate::{
    alias::Aliases,
    cache::{BaseGuidCache, Destination, Entry, Freshness, MaxAge, Name, PathKey, View},
    engine::{Engine, RequestOptions, TimeLimit},
    mad::{Attribute, Request},
    notice::InformRequest,
    peer::Probes,
    port::Snapshot,
    record::{ClassPortInfo, PathRecord},
    time::{Instant, Jitter, Millis},
    Error, Gid, Lid, Status,
};

/// Identifies a *waiter* to the engine: the part of the client that gets a request's outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WaiterKey {
    #[default]
    Capabilities,
    Alias,
    Burst,
    Subscription(InformRequest),
    /// The subscriptions, which wait for the NodeRecord that shows if the port is a virtual
    /// function.
    OwnPort,
    /// Keeps the NodeRecord request for this LID alive after its caller has timed out. LID 0 stands
    /// for the table of all NodeRecords.
    BaseGuid(Lid),
    Membership(Id),
    /// A query, and a *tag* by which the query tells its concurrent requests apart.
    Query(Id, u32),
}

/// Work that a query leaves to the client, because it involves other queries or the watches.
#[derive(Clone, Copy)]
pub(super) enum FollowUp {
    Renew(Destination),
    Invalidate(Gid),
}

pub(super) struct Context<H: Host> {
    pub(super) host: H,
    pub(super) engine: Engine<WaiterKey, H>,
    pub(super) cache: Cache<H>,
    pub(super) base_guids: BaseGuidCache<H>,
    pub(super) aliases: Aliases<H>,
    pub(super) burst: Burst<H>,
    pub(super) probes: Probes<Id, H>,
    pub(super) capabilities: Option<ClassPortInfo>,
    /// In which epoch, and when, the SA last gave its ClassPortInfo.
    capabilities_received: (u32, Instant),
    /// The port's last request for the ClassPortInfo went unanswered.
    pub(super) capabilities_missed: bool,
    /// Until when the port's paths count as being in use.
    pub(super) in_use_until: Instant,
    pub(super) port: Snapshot,
    /// A request was submitted while the snapshot said that the port is down, so read the port's
    /// state again.
    pub(super) port_needs_recheck: bool,
    /// The port is being removed. See [`super::Event::Leaving`].
    pub(super) leaving: bool,
    pub(super) follow_up: Option<FollowUp>,
    pub(super) config: Config,
    pub(super) now: Instant,
    pub(super) jitter: Jitter,
}

impl<H: Host> Context<H> {
    pub(super) fn new(
        host: H,
        engine: Engine<WaiterKey, H>,
        cache: Cache<H>,
        config: Config,
        jitter: Jitter,
    ) -> Self {
        Self {
            host,
            engine,
            cache,
            base_guids: BaseGuidCache::default(),
            aliases: Aliases::default(),
            burst: Burst::default(),
            probes: Probes::default(),
            capabilities: None,
            capabilities_received: (0, Instant(0)),
            capabilities_missed: false,
            in_use_until: Instant(0),
            port: Snapshot::default(),
            port_needs_recheck: false,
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
            trust: self.cache.trust,
            seed: self.cache.seed(),
            lifetimes: self.config.lifetimes,
        }
    }

    /// Stores the SA's ClassPortInfo, whoever requested it.
    pub(super) fn learn_capabilities(&mut self, info: ClassPortInfo) {
        let before = self.capabilities.replace(info);
        if before.is_some_and(|before| before.has_qos() != info.has_qos()) {
            self.cache.distrust();
        }
        self.capabilities_received = (self.port.epoch, self.now);
        self.capabilities_missed = false;
        self.cache.qos_off_in = if info.has_qos() { 0 } else { self.port.epoch };
    }

    /// Returns when the SA last gave its ClassPortInfo.
    pub(super) fn capabilities_received(&self) -> Instant {
        self.capabilities_received.1
    }

    /// Returns whether QoS is on, if the SA has said so since the last port event.
    pub(super) fn sa_has_qos(&self) -> Option<bool> {
        let current = self.capabilities_received.0 == self.port.epoch;
        Some(self.capabilities.filter(|_| current)?.has_qos())
    }

    /// Returns whether the SA has reported QoS off in this epoch, and within the last two minutes.
    /// A port whose paths are in use polls more often than that.
    pub(super) fn qos_is_off(&self) -> bool {
        const CURRENT_FOR: Millis = Millis(120_000);
        self.sa_has_qos() == Some(false)
            && self.now < self.capabilities_received.1.after(CURRENT_FOR)
    }

    /// Returns whether the port can send background requests: it is an active InfiniBand port with
    /// an SM.
    pub(super) fn is_online(&self) -> bool {
        self.port.sa().is_ok() && self.host.is_infiniband()
    }

    /// Returns the options for a background request that the port makes for itself.
    pub(super) fn own_options(&self, timeout: Millis) -> RequestOptions {
        RequestOptions {
            background: true,
            ..RequestOptions::new(TimeLimit::Until(self.now.after(timeout)))
        }
    }

    /// Submits `request` to the engine, on behalf of `waiter`.
    pub(super) fn ask(
        &mut self,
        waiter: WaiterKey,
        request: Request,
        options: RequestOptions,
    ) -> Result<(), Error> {
        self.share(waiter, request, options).map(drop)
    }

    /// Like [`Self::ask`], and returns whether the waiter joined an existing transaction.
    pub(super) fn share(
        &mut self,
        waiter: WaiterKey,
        request: Request,
        options: RequestOptions,
    ) -> Result<bool, Error> {
        match self.port.sa() {
            _ if !self.host.is_infiniband() => {
                return Err(Error::Refused(Status::UNSUPPORTED_METHOD))
            }
            // The snapshot may be old. The request fails once reading the port confirms that it is
            // down.
            Err(Error::PortDown) => self.port_needs_recheck = true,
            Err(_) if options.accepted => {}
            other => _ = other?,
        }
        // `Counter::Shared` counts requests saved compared with ib_sa. ib_sa would not send this
        // ClassPortInfo request, so sharing it does not count.
        let saves = request.attribute() != Attribute::CLASS_PORT_INFO;
        let shared = self.engine.submit(request, waiter, options, self.now)?;
        if shared && saves {
            self.count(Counter::Shared);
        }
        Ok(shared)
    }

    /// Logs an invalidation of the remote port with `name` (a LID or GUID), or of all ports.
    pub(super) fn note_invalidation(&mut self, name: Option<Name>) {
        match name {
            Some(name) => self.cache.invalidations.add(name, self.port.lmc),
            None => self.cache.invalidations.add_all(),
        }
        self.engine.set_serial(self.cache.invalidations.serial());
    }

    /// Returns the serial of the last invalidation that affects `key` or its answer. A `path` of
    /// `None` means that the answer is "no path". That answer is invalidated whenever a port joins
    /// the subnet.
    pub(super) fn last_invalidation(&self, key: &PathKey, path: Option<&PathRecord>) -> u64 {
        let names = key.names(path).into_iter();
        let came = path.is_none().then_some(Name::UNKNOWN_PORT);
        self.cache
            .invalidations
            .latest(names.chain(came), self.port.lmc)
    }

    /// Returns the serial of the last invalidation that affects `key`, whatever the answer.
    pub(super) fn last_invalidation_of_key(&self, key: &PathKey) -> u64 {
        (self.cache.invalidations).latest(key.names(None), self.port.lmc)
    }

    /// Finds a cached answer. A port that is down has none.
    pub(super) fn find_path(&self, key: &PathKey, max_age: MaxAge) -> Option<(Entry, Freshness)> {
        self.port.active.then_some(())?;
        self.host.find_path(key, &self.view(), max_age)
    }

    /// Inserts an entry into the path cache. `cache_size` must not be zero.
    pub(super) fn insert_path(&mut self, entry: Entry) -> Result<(), Error> {
        let view = self.view();
        let limit = self.config.cache_size;
        if self.cache.paths.insert(entry, &view, limit)? {
            self.count(Counter::Evicted);
        }
        Ok(())
    }

    /// Runs one step of sweeping and eviction, if one is due.
    pub(super) fn tidy(&mut self, no_queries: bool) -> Option<Action<H>> {
        let view = self.view();
        let idle = no_queries && self.engine.is_idle();
        let evicted = self.cache.tidy(&view, self.config.cache_size, idle)?;
        (self.host).observe(Observation::Count(Counter::Evicted, evicted));
        Some(Action::Continue)
    }

    pub(super) fn tidy_deadline(&self) -> Option<Instant> {
        self.cache.deadline(self.config.cache_size)
    }
}
