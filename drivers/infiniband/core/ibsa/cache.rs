// SPDX-License-Identifier: GPL-2.0

//! The state of a port that callers read under RCU: its snapshot, and the tables of paths and
//! identities. Only the port's state machine writes the tables.

use crate::{
    memory::now,
    params,
    stats::{Counter, Stats},
    trace,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{
    alloc::NOWAIT,
    clock,
    rcu::{self, Keyed, Prepared, Word},
    PortAttributes,
};
use sa::{
    cache::{
        self, Address, BaseGuid, Cached, Entry, Freshness, Generations, MaxAge, PathKey, Trust,
        View,
    },
    client::PublishedState,
    engine::SaState,
    lookup::{self, Identity},
    port::Snapshot,
    time::mix,
    Guid,
};

/// A cache entry of the `sa` crate, with the module's own data for that entry.
pub(crate) struct CacheSlot<T> {
    pub(crate) entry: T,
    hash: u32,
    /// Approximate, since an exact count would have every hit write to a shared cache line.
    pub(crate) hits: Atomic<u32>,
    /// The second in which a hit last started a renewal.
    renewed: Atomic<i16>,
    /// Valid during the entry's epoch. Cached because `ib_find_cached_pkey()` takes a lock.
    pub(crate) pkey_index: Option<u16>,
}

// With its share of the table and of the index, a path stays below 256 bytes.
kernel::static_assert!(Prepared::<CacheSlot<Entry>>::SIZE <= 192);

impl<T> CacheSlot<T> {
    /// Returns `true` at most once a second, to the caller that should start the entry's renewal.
    pub(crate) fn claim_renewal(&self) -> bool {
        let second = (now().0 / 1024) as i16;
        self.renewed.load(Relaxed) != second && self.renewed.xchg(second, Relaxed) != second
    }
}

impl AsRef<Entry> for CacheSlot<Entry> {
    #[inline]
    fn as_ref(&self) -> &Entry {
        &self.entry
    }
}

impl<T: Send + Sync + 'static> Keyed for CacheSlot<T> {
    fn hash(&self, _seed: u64) -> u64 {
        self.hash.into()
    }
}

/// Growing a table rehashes all its entries. Sharding bounds the time that takes.
const SHARDS: usize = 64;

#[pin_data]
pub(crate) struct ShardedTable<T: Cached + Send + Sync + 'static> {
    #[pin]
    shards: [rcu::Table<CacheSlot<T>>; SHARDS],
}

impl<T: Cached + Send + Sync + 'static> ShardedTable<T> {
    fn new() -> impl PinInit<Self> {
        pin_init!(Self { shards <- pin_init::pin_init_array_from_fn(|_| rcu::Table::new()) })
    }

    #[inline]
    #[expect(clippy::indexing_slicing)] // The index is a remainder.
    fn shard(&self, hash: u32) -> &rcu::Table<CacheSlot<T>> {
        &self.shards[(hash >> 26) as usize % SHARDS]
    }

    /// Returns the slots with `hash`, and possibly others that collide with them.
    #[inline(always)]
    fn candidates<'a>(
        &'a self,
        hash: u32,
        guard: &'a rcu::Guard,
    ) -> impl Iterator<Item = &'a CacheSlot<T>> {
        self.shard(hash).read(guard).candidates(hash.into())
    }

    pub(crate) fn find<'a>(
        &'a self,
        hash: u32,
        guard: &'a rcu::Guard,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Option<&'a CacheSlot<T>> {
        (self.candidates(hash, guard)).find(|slot| slot.hash == hash && wanted(&slot.entry))
    }

    /// Inserts an entry. If it replaces another entry, it inherits the hit count.
    pub(crate) fn insert(&self, hash: u32, entry: T, pkey_index: Option<u16>) -> Result {
        let hits = self
            .find(hash, &rcu::read_lock(), |other| entry.replaces(other))
            .map_or(0, |slot| slot.hits.load(Relaxed));
        let slot = CacheSlot {
            entry,
            hash,
            hits: Atomic::new(hits),
            renewed: Atomic::new(0),
            pkey_index,
        };
        let slot = Prepared::new(slot, NOWAIT)?;
        (self.shard(hash).lock()).insert(slot, |other| entry.replaces(&other.entry))
    }

    pub(crate) fn remove(&self, hash: u32, entry: &T) {
        (self.shard(hash).lock()).remove(hash.into(), |other| entry.replaces(&other.entry));
    }

    /// Returns the first slot from `position` on that is `wanted`, and that slot's position.
    pub(crate) fn search<'a>(
        &'a self,
        position: usize,
        guard: &'a rcu::Guard,
        wanted: &dyn Fn(&T) -> bool,
    ) -> Option<(usize, &'a CacheSlot<T>)> {
        for (index, shard) in self.shards.iter().enumerate().skip(position >> 32) {
            let first = position.saturating_sub(index << 32);
            for (at, slot) in shard.read(guard).iter_from(first) {
                if wanted(&slot.entry) {
                    return Some(((index << 32) | at, slot));
                }
            }
        }
        None
    }
}

struct TableReader<'a>(&'a ShardedTable<Entry>, &'a rcu::Guard);

impl<'a> cache::TableReader<'a> for TableReader<'a> {
    type Item = CacheSlot<Entry>;

    #[inline(always)]
    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a CacheSlot<Entry>> {
        self.0.candidates(hash, self.1)
    }
}

/// The result of the last `ib_query_port()`.
#[derive(Clone, Copy, Default)]
pub(crate) struct QueriedPort {
    pub(crate) snapshot: Snapshot,
    pub(crate) attributes: PortAttributes,
}

#[pin_data]
pub(crate) struct Cache {
    pub(crate) state: rcu::Cell<QueriedPort>,
    /// This word and the next three hold a [`PublishedState`]. They are not an RCU cell, because
    /// publishing must not allocate. `validity` packs `qos_off_in` above the two generations.
    validity: Word,
    trust: Word,
    base_guid: Word,
    sa_state: Word,
    pub(crate) seed: u64,
    pub(crate) stats: Stats,
    #[pin]
    pub(crate) paths: ShardedTable<Entry>,
    #[pin]
    pub(crate) identities: ShardedTable<lookup::Entry>,
}

const SA_STATES: [SaState; 3] = [SaState::Unconfirmed, SaState::Answering, SaState::Silent];

impl Cache {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let cache = try_pin_init!(Self {
            state: rcu::Cell::new(),
            validity: Word::new(0),
            trust: Word::new(0),
            base_guid: Word::new(0),
            sa_state: Word::new(0),
            seed: clock::random(),
            stats: Stats::new()?,
            paths <- ShardedTable::new(),
            identities <- ShardedTable::new(),
        });
        let cache: Arc<Self> = Arc::pin_init(cache, GFP_KERNEL)?;
        (cache.state).set(Some(Prepared::new(QueriedPort::default(), GFP_KERNEL)?));
        Ok(cache)
    }

    pub(crate) fn state(&self) -> QueriedPort {
        let guard = rcu::read_lock();
        self.state.get(&guard).copied().unwrap_or_default()
    }

    /// Makes the state machine's state visible to lockless readers.
    pub(crate) fn publish(&self, published_state: PublishedState) {
        let Generations { positive, negative } = published_state.generations;
        let validity = (u64::from(published_state.qos_off_in) << 32)
            | (u64::from(negative) << 16)
            | u64::from(positive);
        let Trust {
            generation,
            sa_is_missed,
        } = published_state.trust;
        let sa_state = SA_STATES
            .iter()
            .position(|&state| state == published_state.sa_state);
        for (word, value) in [
            (&self.validity, validity),
            (
                &self.trust,
                (u64::from(sa_is_missed) << 8) | u64::from(generation),
            ),
            (&self.base_guid, published_state.own.0 .0),
            (&self.sa_state, sa_state.unwrap_or(0) as u64),
        ] {
            // Avoid a needless write: every hit reads this cache line.
            if word.get() != value {
                word.set(value);
            }
        }
    }

    #[inline]
    pub(crate) fn base_guid(&self) -> BaseGuid {
        BaseGuid(Guid(self.base_guid.get()))
    }

    pub(crate) fn sa_state(&self) -> SaState {
        let known = SA_STATES.get(self.sa_state.get() as usize);
        known.copied().unwrap_or(SaState::Unconfirmed)
    }

    #[inline(always)]
    pub(crate) fn view(&self, snapshot: &Snapshot) -> View {
        let validity = self.validity.get();
        let trust = self.trust.get();
        View {
            now: now(),
            epoch: snapshot.epoch,
            qos_off_in: (validity >> 32) as u32,
            generations: Generations {
                positive: validity as u16,
                negative: (validity >> 16) as u16,
            },
            trust: Trust {
                generation: trust as u8,
                sa_is_missed: trust >> 8 != 0,
            },
            seed: self.seed,
            lifetimes: params::lifetimes(),
        }
    }

    #[inline(always)]
    pub(crate) fn find_path<'a>(
        &'a self,
        guard: &'a rcu::Guard,
        key: &PathKey,
        view: &View,
        max_age: MaxAge,
    ) -> Option<(&'a CacheSlot<Entry>, Freshness)> {
        cache::find(&TableReader(&self.paths, guard), key, view, max_age)
    }

    /// Returns whether an entry would serve `key`.
    pub(crate) fn has_path(&self, key: Option<PathKey>, max_age: MaxAge) -> bool {
        let view = self.view(&self.state().snapshot);
        let guard = rcu::read_lock();
        key.is_some_and(|key| self.find_path(&guard, &key, &view, max_age).is_some())
    }

    pub(crate) fn find_identity(&self, address: Address) -> Option<Result<Identity, sa::Error>> {
        let snapshot = self.state().snapshot;
        let guard = rcu::read_lock();
        lookup::cached(address, &snapshot, &self.view(&snapshot), |key| {
            let found =
                (self.identities).find(key.hash(self.seed), &guard, |entry| entry.key == key);
            found.map(|slot| slot.entry)
        })
    }

    #[inline(always)]
    pub(crate) fn count_hit(
        &self,
        ib_port: rdma::Port<'_>,
        slot: &CacheSlot<Entry>,
        freshness: Freshness,
    ) {
        let stale = freshness == Freshness::Stale;
        let serial = self.stats.count(match stale {
            true => Counter::StaleHits,
            false => Counter::Hits,
        });
        // Count by sampling: the more hits an entry has, the rarer and larger the increments. That
        // keeps a busy entry's cache line shared.
        let hits = slot.hits.load(Relaxed);
        let skipped = (u32::MAX.checked_shr((hits >> 5).leading_zeros())).unwrap_or(0);
        if mix(serial) as u32 & skipped == 0 {
            let more = hits.saturating_add(skipped).saturating_add(1);
            slot.hits.store(more, Relaxed);
        }
        trace::hit(ib_port, &slot.entry, stale);
    }

    pub(crate) fn count_miss(&self, ib_port: rdma::Port<'_>, key: &PathKey) {
        self.stats.count(Counter::Misses);
        trace::miss(ib_port, key);
    }
}
