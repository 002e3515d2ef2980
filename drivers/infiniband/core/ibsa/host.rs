// SPDX-License-Identifier: GPL-2.0

//! The kernel's implementation of `sa::client::Host`: memory, ib_core's caches, counters and
//! events.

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

/// An owned reference to an adapter's port. The adapter's removal waits until it is dropped.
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

/// Returns the GID at `index` of the port's GID table, or zero if there is none.
pub(crate) fn gid_at(ib_port: rdma::Port<'_>, index: u16) -> Gid {
    gid::Entry::at(ib_port, index).map_or(Gid::ZERO, |entry| Gid::from_bytes(entry.gid()))
}

pub(crate) struct Host {
    pub(crate) port_ref: PortRef,
    pub(crate) cache: Arc<Cache>,
    pub(crate) events: Events,
    pub(crate) receives_reports: bool,
}

impl sa::memory::Memory for Host {
    type Map<K: Ord + Copy, V> = Tree<K, V>;
    type List<T> = Array<T>;
}

impl client::Host for Host {
    type Paths = PathTableWriter;
    type Identities = IdentityTableWriter;

    fn find_path(&self, key: &PathKey, view: &View, max_age: MaxAge) -> Option<(Entry, Freshness)> {
        let guard = rcu::read_lock();
        let (slot, freshness) = self.cache.find_path(&guard, key, view, max_age)?;
        Some((slot.entry, freshness))
    }

    fn is_dispatching_event(&self) -> bool {
        self.port_ref.device.is_dispatching_event()
    }

    fn is_infiniband(&self) -> bool {
        self.port_ref
            .port()
            .is_some_and(|ib_port| !ib_port.is_opa())
    }

    fn receives_reports(&self) -> bool {
        self.receives_reports
    }

    fn gid(&self, index: u8) -> Option<Gid> {
        let ib_port = self.port_ref.port()?;
        (u32::from(index) < ib_port.gid_slots()).then(|| gid_at(ib_port, index.into()))
    }

    fn has_gid(&self, gid: Gid) -> bool {
        (self.port_ref.port())
            .is_some_and(|ib_port| find_source(ib_port, gid, gid::Kind::IB).is_ok())
    }

    fn pkey_index(&self, pkey: PKey) -> Option<u16> {
        self.port_ref.pkey_index(pkey)
    }

    fn is_full_member(&self, pkey: PKey) -> bool {
        let own = || self.port_ref.port()?.pkey(self.port_ref.pkey_index(pkey)?);
        own().is_some_and(|own| PKey(own).is_full())
    }

    fn known_group(&self, mgid: Gid) -> Option<McMemberRecord> {
        let known = multicast::known_group(self.port_ref.port()?, mgid.to_bytes());
        known.as_ref().map(member_from_c)
    }

    fn observe(&self, observation: Observation<'_>) {
        let Some(ib_port) = self.port_ref.port() else {
            return;
        };
        let cache = &self.cache;
        match observation {
            Observation::Count(counter, amount) => cache.stats.add(counter.into(), amount),
            Observation::Request(send) => trace::request(ib_port, send),
            Observation::Reply { tid, error, micros } => {
                cache.stats.count(Counter::Replies);
                cache.stats.round_trip(micros);
                trace::reply(ib_port, tid, error, micros);
            }
            Observation::Hit(entry, freshness) => {
                let hash = entry.hash(cache.seed);
                let guard = rcu::read_lock();
                let slot = cache
                    .paths
                    .find(hash, &guard, |other| entry.replaces(other));
                slot.inspect(|slot| cache.count_hit(ib_port, slot, freshness));
            }
            Observation::Miss(key) => cache.count_miss(ib_port, key),
            Observation::Path(event, path) => {
                match event {
                    PathEvent::PeerReplied => {}
                    PathEvent::PeerSilent => _ = cache.stats.count(Counter::PeerSilent),
                    PathEvent::FoundWrong => _ = cache.stats.count(Counter::FoundWrong),
                }
                trace::confirm(ib_port, event, path);
            }
            Observation::Invalidated(address, count) => {
                cache.stats.add(Counter::Invalidated, count);
                trace::invalidate(ib_port, address, count);
                self.events.invalidation(ib_port, address, count);
            }
            Observation::Notice(notice) => {
                cache.stats.count(Counter::Notices);
                self.events.notice(ib_port, notice);
            }
        }
    }
}

/// The state machine's write access to the path table.
pub(crate) struct PathTableWriter(pub(crate) Arc<Cache>, pub(crate) PortRef);

impl Table<Entry> for PathTableWriter {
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

/// The state machine's write access to the identity table.
pub(crate) struct IdentityTableWriter(pub(crate) Arc<Cache>);

impl Table<lookup::Entry> for IdentityTableWriter {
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
