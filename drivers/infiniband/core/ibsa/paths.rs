// SPDX-License-Identifier: GPL-2.0

//! A port's path cache. Readers take no lock.

use crate::{
    errno, ffi,
    memory::now,
    netlink,
    port::{Local, Sa},
    stats::Counter,
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::atomic::{Acquire, Atomic, Full, Relaxed},
};
use rdma::{
    alloc::{NOIO, NOWAIT},
    clock,
    irq_lock::IrqLock,
    new_irq_lock,
    rcu::{self, Keyed, Prepared, Table, Writer},
    worker::yield_now,
};
use sa::{
    cache::{
        self, Address, Census, Entry, Freshness, Owner, Purge, Question, Scope, Shelf, Tolerance,
        View,
    },
    record::PathRecord,
    time::{mix, Millis},
};

/// An entry, with what the module keeps beside it.
pub(crate) struct Slot {
    pub(crate) entry: Entry,
    /// Holds for the entry's epoch.
    pub(crate) pkey_index: Option<u16>,
    /// Approximate, since an exact count would have every hit write to a shared cache line.
    pub(crate) hits: Atomic<u32>,
    /// The second in which a hit last asked for a newer answer.
    renewed: Atomic<u32>,
}

// With its share of the table, a path stays below 256 bytes.
kernel::static_assert!(Prepared::<Slot>::SIZE <= 192);

impl Slot {
    /// Returns whether the caller is the one to renew the entry in this second.
    pub(crate) fn claim_renewal(&self) -> bool {
        let second = (now().0 / 1024) as u32;
        self.renewed.load(Relaxed) != second && self.renewed.xchg(second, Relaxed) != second
    }
}

impl AsRef<Entry> for Slot {
    #[inline(always)]
    fn as_ref(&self) -> &Entry {
        &self.entry
    }
}

impl Keyed for Slot {
    fn hash(&self, seed: u64) -> u64 {
        self.entry.hash(seed)
    }
}

struct Slots<'a>(rcu::Reader<'a, Slot>);

impl<'a> Shelf<'a> for Slots<'a> {
    type Item = Slot;

    #[inline(always)]
    fn candidates(&self, hash: u64) -> impl Iterator<Item = &'a Slot> {
        self.0.candidates(hash)
    }
}

#[pin_data]
pub(crate) struct Paths {
    #[pin]
    pub(crate) table: Table<Slot>,
    /// Counts invalidations. It changes before the tables are purged, so an answer that was asked
    /// for earlier is either purged or not stored.
    generation: Atomic<u64>,
    count: Atomic<u32>,
    /// The digests of the questions that are being asked for callers who do not wait.
    #[pin]
    pub(crate) errands: IrqLock<RBTree<u64, ()>>,
}

impl Paths {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            table <- Table::new(),
            generation: Atomic::new(0),
            count: Atomic::new(0),
            errands <- new_irq_lock!(RBTree::new()),
        })
    }

    #[inline]
    pub(crate) fn seed(&self) -> u64 {
        self.table.seed()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    pub(crate) fn count(&self) -> u32 {
        self.count.load(Relaxed)
    }

    fn change<R>(&self, f: impl FnOnce(&mut Writer<'_, Slot>) -> R) -> R {
        let mut writer = self.table.lock();
        let result = f(&mut writer);
        self.count.store(writer.count() as u32, Relaxed);
        result
    }
}

impl<'a> Local<'a, '_> {
    #[inline(always)]
    pub(crate) fn find_path(
        &self,
        guard: &'a rcu::Guard,
        question: &Question,
        tolerance: Tolerance,
    ) -> Option<(&'a Slot, Freshness)> {
        cache::find(
            &Slots(self.port.paths.table.read(guard)),
            question,
            &self.view(),
            tolerance,
        )
    }

    #[inline(always)]
    pub(crate) fn count_hit(&self, slot: &Slot, freshness: Freshness) {
        let stale = freshness == Freshness::Stale;
        let serial = self.port.stats.count(if stale {
            Counter::StaleHits
        } else {
            Counter::Hits
        });
        // The more hits an entry has had, the rarer and the larger its steps.
        let hits = slot.hits.load(Relaxed);
        let skipped = u32::MAX
            .checked_shr((hits >> 5).leading_zeros())
            .unwrap_or(0);
        if mix(serial) as u32 & skipped == 0 {
            slot.hits
                .store(hits.saturating_add(skipped).saturating_add(1), Relaxed);
        }
        ffi::trace::hit(self.link, &slot.entry, stale);
    }

    pub(crate) fn count_miss(&self, question: &Question) {
        self.port.stats.count(Counter::Misses);
        ffi::trace::miss(self.link, question);
    }

    /// Stores an answer that was asked for in `generation` and in this epoch, and returns whether
    /// it did.
    pub(crate) fn store_path(
        &self,
        generation: u64,
        question: Question,
        answer: Result<PathRecord, sa::Error>,
        owner: Owner,
    ) -> Result<bool> {
        let (paths, view) = (&self.port.paths, self.view());
        let Some(mut entry) = Entry::new(question, answer, &view, clock::random_byte()) else {
            return Ok(false);
        };
        entry.owner = owner;
        paths.change(|writer| match paths.generation() == generation {
            true => self.file(writer, entry, &view),
            false => Ok(false),
        })
    }

    fn file(&self, writer: &mut Writer<'_, Slot>, mut entry: Entry, view: &View) -> Result<bool> {
        let question = *entry.question();
        let same = |slot: &Slot| slot.entry.question().same(&question);
        let earlier = writer
            .read()
            .candidates(entry.hash(view.seed))
            .find(|slot| same(slot));
        let hits = earlier
            .inspect(|slot| entry.inherit(&slot.entry))
            .map(|slot| slot.hits.load(Relaxed));

        let limit = ffi::params::cache_size();
        while writer.count() > limit.saturating_sub(hits.is_none().into()) {
            writer.evict(|slot| {
                let worth = slot.entry.freshness(view);
                (
                    worth == Freshness::Dead,
                    worth == Freshness::Stale,
                    slot.entry.stamp.age(view.now),
                )
            });
            self.port.stats.count(Counter::Evicted);
        }
        if limit == 0 {
            return Ok(false);
        }
        let slot = Slot {
            entry,
            pkey_index: entry
                .answer()
                .ok()
                .and_then(|path| self.link.pkey_index(path.pkey.0)),
            hits: Atomic::new(hits.unwrap_or(0)),
            renewed: Atomic::new(0),
        };
        writer.insert(Prepared::new(slot, NOWAIT)?, same)?;
        Ok(true)
    }

    /// Notes the base GUID of the port that `path`, the answer to `question`, leads to.
    pub(crate) fn store_owner(&self, question: &Question, path: &PathRecord, owner: Owner) {
        let view = self.view();
        self.port.paths.change(|writer| {
            let found = cache::find(&Slots(writer.read()), question, &view, Tolerance::Fresh);
            if let Some(mut entry) = found
                .map(|(slot, _)| slot.entry)
                .filter(|entry| entry.dlid() == path.dlid)
            {
                entry.owner = owner;
                // Without memory, the next caller finds it out again.
                let _ = self.file(writer, entry, &view);
            }
        });
    }

    /// Frees what is too old for any use.
    pub(crate) fn sweep(&self) {
        let view = self.view();
        self.port.paths.change(|writer| {
            writer.remove_all(|slot| slot.entry.freshness(&view) == Freshness::Dead)
        });
        self.port.identities.sweep(&view);
    }

    /// Forgets what is known of one port, or of all, and returns how many paths that was.
    pub(crate) fn forget(&self, address: Option<Address>, thorough: bool) -> usize {
        let mut purge = address.map(|address| Purge::of(address, self.snapshot.lmc));
        purge = purge.map(|purge| if thorough { purge.thorough() } else { purge });
        self.port.paths.generation.fetch_add(1, Full);
        let count = self.port.paths.change(|writer| {
            if let Some(purge) = &mut purge {
                writer
                    .read()
                    .iter_from(0)
                    .for_each(|(_, slot)| purge.learn(&slot.entry));
            }
            writer.remove_all(|slot| purge.as_ref().is_none_or(|purge| purge.takes(&slot.entry)))
        });
        self.port.identities.forget(purge.as_ref());
        self.port.stats.add(Counter::Invalidated, count);
        self.port.stir();
        ffi::trace::invalidate(self.link, address, count);
        netlink::events::invalidation(self.link, address, count);
        count
    }
}

impl Sa<'_> {
    /// Forgets what is cached about a port, or about all, because a path failed. Returns how many
    /// paths that was. May sleep.
    pub fn invalidate(&self, address: Option<Address>) -> Result<usize> {
        if address.is_some_and(|address| !address.is_unicast()) {
            return Err(EINVAL);
        }
        Ok(self.with(|at| at.forget(address, false)))
    }

    /// Runs `fill` until no invalidation and no port event has come in between.
    pub(crate) fn fill_cache(
        &self,
        mut fill: impl FnMut(Local<'_, '_>, u64) -> Result<usize>,
    ) -> Result<usize> {
        for _ in 0..3 {
            let (generation, snapshot) = (self.port.paths.generation(), self.snapshot());
            let count = self.with(|at| fill(at, generation))?;
            if (generation, snapshot.epoch) == (self.port.paths.generation(), self.snapshot().epoch)
            {
                return Ok(count);
            }
        }
        Err(rdma::errno::ESTALE)
    }

    /// Caches a path within `scope` to every port, with one request. Returns how many. Sleeps.
    pub fn prefetch(&self, scope: &Scope, timeout: Millis) -> Result<usize> {
        if !scope.is_valid() {
            return Err(EINVAL);
        }
        self.fill_cache(|at, generation| {
            let base = at.snapshot.base_gid;
            let records = self.request_wait(scope.request(base, None), timeout)?;
            let paths = records
                .reply()
                .and_then(|reply| reply.records::<PathRecord>())
                .map_err(errno::of)?;
            let mut lids = KVVec::from_elem(0, Census::LEN, NOIO)?;
            let census = Census::new(&mut lids, paths.clone());

            // The SA's capabilities may have come in meanwhile.
            let at = Local {
                knowledge: &self.port.knowledge(),
                ..at
            };
            let mut count = 0usize;
            for path in paths {
                if let Some(question) = scope.question_behind(base, &path) {
                    let stored =
                        at.store_path(generation, question, Ok(path), census.owner(&path))?;
                    count = count.saturating_add(stored.into());
                }
                yield_now();
            }
            Ok(count.min(ffi::params::cache_size()))
        })
    }
}
