// SPDX-License-Identifier: GPL-2.0

//! All that callers read of a port without a lock: its snapshot, and the tables of paths and
//! identities. The port's state machine alone writes the tables, and decides what is in them.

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

/// An entry, with what the module keeps beside it.
pub(crate) struct Slot<T> {
    pub(crate) entry: T,
    hash: u32,
    /// Approximate, since an exact count would have every hit write to a shared cache line.
    pub(crate) hits: Atomic<u32>,
    /// The second in which a hit last asked for a newer answer.
    renewed: Atomic<i16>,
    /// Holds for the entry's epoch. Looking it up takes a lock of ib_core's.
    pub(crate) pkey_index: Option<u16>,
}

// With its share of the table and of the index, a path stays below 256 bytes.
kernel::static_assert!(Prepared::<Slot<Entry>>::SIZE <= 192);

impl<T> Slot<T> {
    /// Returns whether the caller is the one to renew the entry in this second.
    pub(crate) fn claim_renewal(&self) -> bool {
        let second = (now().0 / 1024) as i16;
        self.renewed.load(Relaxed) != second && self.renewed.xchg(second, Relaxed) != second
    }
}

impl AsRef<Entry> for Slot<Entry> {
    #[inline]
    fn as_ref(&self) -> &Entry {
        &self.entry
    }
}

impl<T: Send + Sync + 'static> Keyed for Slot<T> {
    fn hash(&self, _seed: u64) -> u64 {
        self.hash.into()
    }
}

/// Growing a table moves all that is in it, so the entries are spread over this many.
const SHARDS: usize = 64;

#[pin_data]
pub(crate) struct Table<T: Cached + Send + Sync + 'static> {
    #[pin]
    shards: [rcu::Table<Slot<T>>; SHARDS],
}

impl<T: Cached + Send + Sync + 'static> Table<T> {
    fn new() -> impl PinInit<Self> {
        pin_init!(Self { shards <- pin_init::pin_init_array_from_fn(|_| rcu::Table::new()) })
    }

    #[inline]
    #[expect(clippy::indexing_slicing)] // The index is a remainder.
    fn shard(&self, hash: u32) -> &rcu::Table<Slot<T>> {
        &self.shards[(hash >> 26) as usize % SHARDS]
    }

    /// Returns the slots under `hash`, and maybe others.
    #[inline(always)]
    fn candidates<'a>(
        &'a self,
        hash: u32,
        guard: &'a rcu::Guard,
    ) -> impl Iterator<Item = &'a Slot<T>> {
        self.shard(hash).read(guard).candidates(hash.into())
    }

    pub(crate) fn find<'a>(
        &'a self,
        hash: u32,
        guard: &'a rcu::Guard,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Option<&'a Slot<T>> {
        (self.candidates(hash, guard)).find(|slot| slot.hash == hash && wanted(&slot.entry))
    }

    /// Files an entry. It takes over the hits of the one that it replaces.
    pub(crate) fn insert(&self, hash: u32, entry: T, pkey_index: Option<u16>) -> Result {
        let hits = self
            .find(hash, &rcu::read_lock(), |other| entry.replaces(other))
            .map_or(0, |slot| slot.hits.load(Relaxed));
        let slot = Slot {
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

    /// Returns the first slot from `position` on that is `wanted`, and its own position.
    pub(crate) fn search<'a>(
        &'a self,
        position: usize,
        guard: &'a rcu::Guard,
        wanted: &dyn Fn(&T) -> bool,
    ) -> Option<(usize, &'a Slot<T>)> {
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

struct TableReader<'a>(&'a Table<Entry>, &'a rcu::Guard);

impl<'a> cache::TableReader<'a> for TableReader<'a> {
    type Item = Slot<Entry>;

    #[inline(always)]
    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a Slot<Entry>> {
        self.0.candidates(hash, self.1)
    }
}

/// What the adapter said of the port when it was last read.
#[derive(Clone, Copy, Default)]
pub(crate) struct State {
    pub(crate) snapshot: Snapshot,
    pub(crate) attributes: PortAttributes,
}

#[pin_data]
pub(crate) struct Cache {
    pub(crate) state: rcu::Cell<State>,
    /// The parts of a [`PublishedState`]. They are words, because publishing them must not fail: the
    /// generations below the epoch in which QoS was off, the trust, the port's base GUID, and the
    /// contact.
    validity: Word,
    trust: Word,
    own: Word,
    sa_state: Word,
    pub(crate) seed: u64,
    pub(crate) stats: Stats,
    #[pin]
    pub(crate) paths: Table<Entry>,
    #[pin]
    pub(crate) identities: Table<lookup::Entry>,
}

const SA_STATES: [SaState; 3] = [SaState::Unconfirmed, SaState::Answering, SaState::Silent];

impl Cache {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let cache = try_pin_init!(Self {
            state: rcu::Cell::new(),
            validity: Word::new(0),
            trust: Word::new(0),
            own: Word::new(0),
            sa_state: Word::new(0),
            seed: clock::random(),
            stats: Stats::new()?,
            paths <- Table::new(),
            identities <- Table::new(),
        });
        let cache: Arc<Self> = Arc::pin_init(cache, GFP_KERNEL)?;
        (cache.state).set(Some(Prepared::new(State::default(), GFP_KERNEL)?));
        Ok(cache)
    }

    pub(crate) fn state(&self) -> State {
        let guard = rcu::read_lock();
        self.state.get(&guard).copied().unwrap_or_default()
    }

    /// Lets readers see what the state machine knows.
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
            .position(|&one| one == published_state.sa_state);
        for (word, value) in [
            (&self.validity, validity),
            (
                &self.trust,
                (u64::from(sa_is_missed) << 8) | u64::from(generation),
            ),
            (&self.own, published_state.own.0 .0),
            (&self.sa_state, sa_state.unwrap_or(0) as u64),
        ] {
            // Every hit reads this cache line.
            if word.get() != value {
                word.set(value);
            }
        }
    }

    #[inline]
    pub(crate) fn own(&self) -> BaseGuid {
        BaseGuid(Guid(self.own.get()))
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
        question: &PathKey,
        view: &View,
        max_age: MaxAge,
    ) -> Option<(&'a Slot<Entry>, Freshness)> {
        cache::find(&TableReader(&self.paths, guard), question, view, max_age)
    }

    /// Returns whether an entry would serve `question`.
    pub(crate) fn has_path(&self, question: Option<PathKey>, max_age: MaxAge) -> bool {
        let (view, guard) = (self.view(&self.state().snapshot), rcu::read_lock());
        question.is_some_and(|asked| self.find_path(&guard, &asked, &view, max_age).is_some())
    }

    pub(crate) fn find_identity(&self, address: Address) -> Option<Result<Identity, sa::Error>> {
        let (snapshot, guard) = (self.state().snapshot, rcu::read_lock());
        lookup::cached(address, &snapshot, &self.view(&snapshot), |key| {
            let found = (self.identities).find(key.hash(self.seed), &guard, |one| one.key == key);
            found.map(|slot| slot.entry)
        })
    }

    #[inline(always)]
    pub(crate) fn count_hit(&self, link: rdma::Port<'_>, slot: &Slot<Entry>, freshness: Freshness) {
        let stale = freshness == Freshness::Stale;
        let serial = self.stats.count(match stale {
            true => Counter::StaleHits,
            false => Counter::Hits,
        });
        // The more hits an entry has had, the rarer and the larger its steps.
        let hits = slot.hits.load(Relaxed);
        let skipped = (u32::MAX.checked_shr((hits >> 5).leading_zeros())).unwrap_or(0);
        if mix(serial) as u32 & skipped == 0 {
            let more = hits.saturating_add(skipped).saturating_add(1);
            slot.hits.store(more, Relaxed);
        }
        trace::hit(link, &slot.entry, stale);
    }

    pub(crate) fn count_miss(&self, link: rdma::Port<'_>, question: &PathKey) {
        self.stats.count(Counter::Misses);
        trace::miss(link, question);
    }
}
