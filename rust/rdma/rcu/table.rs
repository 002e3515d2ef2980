// SPDX-License-Identifier: GPL-2.0

//! A hash table with open addressing.

use super::{Guard, Node, NodePtr, Prepared};
use crate::{alloc::NOWAIT, clock, lock_class, LockClass};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Mutex, MutexGuard},
};

/// A value that can be stored in a [`Table`].
pub trait Keyed: Send + Sync + 'static {
    /// Returns the value's hash, which must never change for a given seed.
    fn hash(&self, seed: u64) -> u64;
}

/// The slot array, whose length is a power of two. The table owns the nodes, so dropping an array
/// frees none of them.
type Slots<T> = KVVec<NodePtr<T>>;

#[derive(Default)]
struct Occupancy {
    live: usize,
    vacated: usize,
}

/// A set of values, of which several may have the same hash. The table grows without waiting for
/// reclaim.
///
/// # Examples
///
/// ```
/// use rdma::rcu::{self, Keyed, Prepared, Table};
///
/// struct Peer {
///     guid: u64,
///     lid: u16,
/// }
///
/// impl Keyed for Peer {
///     fn hash(&self, seed: u64) -> u64 {
///         self.guid ^ seed
///     }
/// }
///
/// fn learn(table: &Table<Peer>, guid: u64, lid: u16) -> Result {
///     let peer = Prepared::new(Peer { guid, lid }, GFP_KERNEL)?;
///     table.lock().insert(peer, |old| old.guid == guid)
/// }
///
/// fn lid_of(table: &Table<Peer>, guid: u64) -> Option<u16> {
///     let guard = rcu::read_lock();
///     let mut peers = table.read(&guard).candidates(guid ^ table.seed());
///     peers.find(|peer| peer.guid == guid).map(|peer| peer.lid)
/// }
/// ```
///
/// # Invariants
///
/// Each node in the current slots is owned by the table, and is freed only a grace period after it
/// left them. The slots and the pointer to their array change only under `occupancy`.
#[pin_data(PinnedDrop)]
pub struct Table<T: Keyed> {
    slots: NodePtr<Slots<T>>,
    seed: u64,
    #[pin]
    occupancy: Mutex<Occupancy>,
}

/// Read access to a table. No value is freed while the reader exists.
pub struct Reader<'a, T> {
    slots: &'a [NodePtr<T>],
}

impl<'a, T> Reader<'a, T> {
    #[inline(always)]
    fn value(node: *mut Node<T>) -> Option<&'a T> {
        // SAFETY: A reader exists only under an RCU guard or the table's mutex, which `'a` borrows.
        // By the table's invariant, no node of its slots is freed under either.
        NodePtr::is_node(node).then(|| unsafe { &(*node).value })
    }

    /// Returns the slots that a value with `hash` can be in, in the order of search.
    #[inline(always)]
    fn probe(&self, hash: u64) -> impl Iterator<Item = &'a NodePtr<T>> {
        let slots = self.slots;
        let mask = slots.len().wrapping_sub(1);
        (0..slots.len()).map_while(move |step| slots.get((hash as usize).wrapping_add(step) & mask))
    }

    /// Returns the values that have `hash`, and possibly others that collide with them.
    #[inline(always)]
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = &'a T> {
        self.probe(hash)
            .map(NodePtr::load)
            .take_while(|node| !node.is_null())
            .filter_map(Self::value)
    }

    /// Returns the values from `position` on, each with its position.
    pub fn iter_from(&self, position: usize) -> impl Iterator<Item = (usize, &'a T)> {
        let slots = self.slots.iter().enumerate().skip(position);
        slots.filter_map(|(position, slot)| Some((position, Self::value(slot.load())?)))
    }
}

impl<T: Keyed> Table<T> {
    /// Makes the initialiser of an empty table, which has allocated nothing.
    pub fn new() -> impl PinInit<Self> {
        Self::with_class(lock_class!())
    }

    /// Like [`Self::new`], for a table whose lock needs its own lock class.
    pub fn with_class((name, key): LockClass) -> impl PinInit<Self> {
        pin_init!(Self {
            slots: NodePtr::new(),
            seed: clock::random(),
            occupancy <- Mutex::new(Occupancy::default(), name, key),
        })
    }

    /// Returns what the table passes to [`Keyed::hash`].
    #[inline]
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// # Safety
    ///
    /// The result must not be used past the end of an RCU read section, or past a change.
    #[inline(always)]
    unsafe fn reader(&self) -> Reader<'_, T> {
        // SAFETY: `slots` is null or a node, never `VACATED`. The caller guarantees that the result
        // is gone before replaced slots can be freed.
        let slots = unsafe { self.slots.load().as_ref() };
        Reader {
            slots: slots.map_or(&[], |node| &node.value),
        }
    }

    /// Reads the table. A search finds any value that stays in the table throughout the search.
    #[inline(always)]
    pub fn read<'a>(&'a self, _guard: &'a Guard) -> Reader<'a, T> {
        // SAFETY: The result borrows the guard, so it cannot be used past the read section.
        unsafe { self.reader() }
    }

    /// Locks the table for writing. May sleep.
    pub fn lock(&self) -> Writer<'_, T> {
        Writer {
            table: self,
            occupancy: self.occupancy.lock(),
        }
    }
}

#[pinned_drop]
impl<T: Keyed> PinnedDrop for Table<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: Only `slots` is touched, which is not structurally pinned.
        let this = unsafe { self.get_unchecked_mut() };
        // SAFETY: `slots` is null or a node, never `VACATED`. Readers borrow the table, so the
        // exclusive reference shows that there are none.
        if let Some(slots) = unsafe { this.slots.load().as_mut() } {
            slots.value.iter_mut().for_each(NodePtr::clear);
        }
        this.slots.clear();
    }
}

/// Write access to a table, under its mutex.
pub struct Writer<'a, T: Keyed> {
    table: &'a Table<T>,
    occupancy: MutexGuard<'a, Occupancy>,
}

impl<T: Keyed> Writer<'_, T> {
    /// Reads the table.
    pub fn read(&self) -> Reader<'_, T> {
        // SAFETY: Only this writer can change the table, and the result borrows it.
        unsafe { self.table.reader() }
    }

    /// Returns how many values there are.
    pub fn count(&self) -> usize {
        self.occupancy.live
    }

    /// Adds a value. If `replaces` accepts a value with the same hash, the first such value is
    /// replaced atomically: a reader sees either the old or the new value.
    pub fn insert(&mut self, new: Prepared<T>, replaces: impl Fn(&T) -> bool) -> Result {
        let hash = new.get().hash(self.table.seed);
        let reader = self.read();
        let mut chain = reader.probe(hash).take_while(|slot| !slot.load().is_null());
        if let Some(slot) = chain.find(|slot| Reader::value(slot.load()).is_some_and(&replaces)) {
            slot.set(Some(new));
            return Ok(());
        }
        drop(chain);

        let used = self.occupancy.live + self.occupancy.vacated;
        if used >= reader.slots.len() / 2 {
            let nearly_full = used >= reader.slots.len() / 8 * 7;
            self.rebuild()
                .or_else(|error| if nearly_full { Err(error) } else { Ok(()) })?;
        }
        let slot = self
            .read()
            .probe(hash)
            .find(|slot| !NodePtr::is_node(slot.load()))
            .ok_or(ENOMEM)?;
        let reused = !slot.load().is_null();
        slot.set(Some(new));
        self.occupancy.vacated -= usize::from(reused);
        self.occupancy.live += 1;
        Ok(())
    }

    /// Rehashes into a new array that is between a sixth and a third full.
    fn rebuild(&mut self) -> Result {
        let count = (self.occupancy.live * 3).next_power_of_two().max(16);
        let mut slots = Slots::with_capacity(count, NOWAIT)?;
        while slots.len() < count {
            slots.push(NodePtr::new(), NOWAIT)?;
        }
        let fresh = Reader { slots: &slots };
        for node in self.read().slots.iter().map(NodePtr::load) {
            if let Some(value) = Reader::value(node) {
                let mut free = fresh.probe(value.hash(self.table.seed));
                let slot = free.find(|slot| slot.load().is_null()).ok_or(ENOMEM)?;
                slot.node.store(node.cast(), Relaxed);
            }
        }
        self.table.slots.set(Some(Prepared::new(slots, NOWAIT)?));
        self.occupancy.vacated = 0;
        Ok(())
    }

    fn vacate<'a>(
        slots: impl Iterator<Item = &'a NodePtr<T>>,
        mut matches: impl FnMut(&T) -> bool,
    ) -> usize {
        let slots = slots.filter(|slot| Reader::value(slot.load()).is_some_and(&mut matches));
        slots.map(|slot| slot.replace(NodePtr::VACATED)).count()
    }

    fn removed(&mut self, count: usize) -> usize {
        self.occupancy.live -= count;
        self.occupancy.vacated += count;
        if self.occupancy.live == 0 {
            self.table.slots.set(None);
            self.occupancy.vacated = 0;
        }
        count
    }

    /// Removes the candidates for `hash` that `matches` accepts, and returns how many.
    pub fn remove(&mut self, hash: u64, matches: impl FnMut(&T) -> bool) -> usize {
        let chain = self
            .read()
            .probe(hash)
            .take_while(|slot| !slot.load().is_null());
        let count = Self::vacate(chain, matches);
        self.removed(count)
    }

    /// Removes all values that `matches` accepts, and returns how many.
    pub fn remove_all(&mut self, matches: impl FnMut(&T) -> bool) -> usize {
        let count = Self::vacate(self.read().slots.iter(), matches);
        self.removed(count)
    }
}
