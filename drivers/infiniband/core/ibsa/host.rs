// SPDX-License-Identifier: GPL-2.0

//! The kernel, as a port's state machine sees it: memory, ib_core's caches, and an operator.

use crate::{
    ah::find_source,
    cache::Cache,
    events::Events,
    memory::{Array, Tree},
    records::member_from_c,
    stats::Counter,
    trace,
};
use kernel::sync::Arc;
use rdma::{client::Attached, gid, multicast, rcu};
use sa::{
    cache::{Cached, Entry, Freshness, MaxAge, PathKey, Table, View},
    client::{self, Observation, PathEvent},
    lookup,
    record::McMemberRecord,
    Gid, PKey,
};

/// A port of an adapter whose removal waits for this value.
#[derive(Clone)]
pub(crate) struct PortRef {
    pub(crate) device: Attached,
    pub(crate) number: u32,
}

impl PortRef {
    /// Returns the port, which exists if `number` came from the device.
    pub(crate) fn port(&self) -> Option<rdma::Port<'_>> {
        self.device.port(self.number).ok()
    }

    fn pkey_index(&self, pkey: PKey) -> Option<u16> {
        self.port()?.pkey_index(pkey.0)
    }
}

/// Returns the GID in a slot of a port's table, or zero.
pub(crate) fn gid_at(link: rdma::Port<'_>, index: u16) -> Gid {
    gid::Entry::at(link, index).map_or(Gid::ZERO, |entry| Gid::from_bytes(entry.gid()))
}

pub(crate) struct Host {
    pub(crate) link: PortRef,
    pub(crate) cache: Arc<Cache>,
    pub(crate) events: Events,
    pub(crate) receives_reports: bool,
}

impl sa::memory::Memory for Host {
    type Map<K: Ord + Copy, V> = Tree<K, V>;
    type List<T> = Array<T>;
}

impl client::Host for Host {
    type Paths = Paths;
    type Identities = Identities;

    fn find_path(
        &self,
        question: &PathKey,
        view: &View,
        max_age: MaxAge,
    ) -> Option<(Entry, Freshness)> {
        let guard = rcu::read_lock();
        let (slot, freshness) = self.cache.find_path(&guard, question, view, max_age)?;
        Some((slot.entry, freshness))
    }

    fn is_dispatching_event(&self) -> bool {
        self.link.device.is_dispatching_event()
    }

    fn is_infiniband(&self) -> bool {
        self.link.port().is_some_and(|link| !link.is_opa())
    }

    fn receives_reports(&self) -> bool {
        self.receives_reports
    }

    fn gid(&self, index: u8) -> Option<Gid> {
        let link = self.link.port()?;
        (u32::from(index) < link.gid_slots()).then(|| gid_at(link, index.into()))
    }

    fn has_gid(&self, gid: Gid) -> bool {
        (self.link.port()).is_some_and(|link| find_source(link, gid, gid::Kind::IB).is_ok())
    }

    fn pkey_index(&self, pkey: PKey) -> Option<u16> {
        self.link.pkey_index(pkey)
    }

    fn is_full_member(&self, pkey: PKey) -> bool {
        let own = || self.link.port()?.pkey(self.link.pkey_index(pkey)?);
        own().is_some_and(|own| PKey(own).is_full())
    }

    fn known_group(&self, mgid: Gid) -> Option<McMemberRecord> {
        let known = multicast::known_group(self.link.port()?, mgid.to_bytes());
        known.as_ref().map(member_from_c)
    }

    fn observe(&self, observation: Observation<'_>) {
        let (Some(link), cache) = (self.link.port(), &self.cache) else {
            return;
        };
        match observation {
            Observation::Count(counter, amount) => cache.stats.add(counter.into(), amount),
            Observation::Request(post) => trace::request(link, post),
            Observation::Reply { tid, error, micros } => {
                cache.stats.count(Counter::Replies);
                cache.stats.round_trip(micros);
                trace::reply(link, tid, error, micros);
            }
            Observation::Hit(entry, freshness) => {
                let (hash, guard) = (entry.hash(cache.seed), rcu::read_lock());
                let slot = cache
                    .paths
                    .find(hash, &guard, |other| entry.replaces(other));
                slot.inspect(|slot| cache.count_hit(link, slot, freshness));
            }
            Observation::Miss(question) => cache.count_miss(link, question),
            Observation::Path(event, path) => {
                match event {
                    PathEvent::PeerReplied => {}
                    PathEvent::PeerSilent => _ = cache.stats.count(Counter::PeerSilent),
                    PathEvent::FoundWrong => _ = cache.stats.count(Counter::FoundWrong),
                }
                trace::confirm(link, event, path);
            }
            Observation::Invalidated(address, count) => {
                cache.stats.add(Counter::Invalidated, count);
                trace::invalidate(link, address, count);
                self.events.invalidation(link, address, count);
            }
            Observation::Notice(notice) => {
                cache.stats.count(Counter::Notices);
                self.events.notice(link, notice);
            }
        }
    }
}

/// The right to write the table of paths.
pub(crate) struct Paths(pub(crate) Arc<Cache>, pub(crate) PortRef);

impl Table<Entry> for Paths {
    fn find(&self, hash: u32, wanted: impl FnMut(&Entry) -> bool) -> Option<Entry> {
        Some(self.0.paths.find(hash, &rcu::read_lock(), wanted)?.entry)
    }

    fn insert(&mut self, hash: u32, entry: Entry) -> Result<(), sa::Error> {
        let pkey_index = (entry.answer().ok()).and_then(|path| self.1.pkey_index(path.pkey));
        (self.0.paths.insert(hash, entry, pkey_index)).map_err(|_| sa::Error::NoMemory)
    }

    fn remove(&mut self, hash: u32, entry: &Entry) {
        self.0.paths.remove(hash, entry);
    }
}

/// The right to write the table of identities.
pub(crate) struct Identities(pub(crate) Arc<Cache>);

impl Table<lookup::Entry> for Identities {
    fn find(&self, hash: u32, wanted: impl FnMut(&lookup::Entry) -> bool) -> Option<lookup::Entry> {
        Some(
            self.0
                .identities
                .find(hash, &rcu::read_lock(), wanted)?
                .entry,
        )
    }

    fn insert(&mut self, hash: u32, entry: lookup::Entry) -> Result<(), sa::Error> {
        (self.0.identities.insert(hash, entry, None)).map_err(|_| sa::Error::NoMemory)
    }

    fn remove(&mut self, hash: u32, entry: &lookup::Entry) {
        self.0.identities.remove(hash, entry);
    }
}
