// SPDX-License-Identifier: GPL-2.0

//! A hash table with open addressing.

use super::{Guard, Link, Node, Prepared};
use crate::{alloc::NOWAIT, clock, lock_class, LockClass};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Mutex, MutexGuard},
};

/// A value that knows where it is filed.
pub trait Keyed: Send + Sync + 'static {
    /// Returns its hash, which never changes for one seed.
    fn hash(&self, seed: u64) -> u64;
}

/// A power of two of links. They do not own their nodes by themselves: the table does.
type Slots<T> = KVVec<Link<T>>;

#[derive(Default)]
struct Occupancy {
    live: usize,
    vacated: usize,
}

/// A set of values, of which several may have one hash. It grows without waiting for reclaim.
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
/// Each node in the current slots is owned by the table, and is freed only a grace period after
/// it left them. The links and the slots change only under `occupancy`.
#[pin_data(PinnedDrop)]
pub struct Table<T: Keyed> {
    slots: Link<Slots<T>>,
    seed: u64,
    #[pin]
    occupancy: Mutex<Occupancy>,
}

/// The values of a table, for as long as none of them can be freed.
pub struct Reader<'a, T> {
    slots: &'a [Link<T>],
}

impl<'a, T> Reader<'a, T> {
    #[inline(always)]
    fn value(node: *mut Node<T>) -> Option<&'a T> {
        // SAFETY: A reader exists only under an RCU guard or the table's mutex, which `'a` borrows.
        // By the table's invariant, no node of its slots is freed under either.
        Link::is_node(node).then(|| unsafe { &(*node).value })
    }

    /// Returns the links that a value with `hash` can be in, in the order of search.
    #[inline(always)]
    fn probe(&self, hash: u64) -> impl Iterator<Item = &'a Link<T>> {
        let slots = self.slots;
        let mask = slots.len().wrapping_sub(1);
        (0..slots.len()).map_while(move |step| slots.get((hash as usize).wrapping_add(step) & mask))
    }

    /// Returns the values that have `hash`, and maybe others.
    #[inline(always)]
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = &'a T> {
        self.probe(hash)
            .map(Link::load)
            .take_while(|node| !node.is_null())
            .filter_map(Self::value)
    }

    /// Returns the values from `position` on, each with its own.
    pub fn iter_from(&self, position: usize) -> impl Iterator<Item = (usize, &'a T)> {
        let links = self.slots.iter().enumerate().skip(position);
        links.filter_map(|(position, link)| Some((position, Self::value(link.load())?)))
    }
}

impl<T: Keyed> Table<T> {
    /// Makes the initialiser of an empty table, which has allocated nothing.
    pub fn new() -> impl PinInit<Self> {
        Self::with_class(lock_class!())
    }

    /// Like [`Self::new`], for a table whose lock has another place in the order than the others'.
    pub fn with_class((name, key): LockClass) -> impl PinInit<Self> {
        pin_init!(Self {
            slots: Link::new(),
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
        // SAFETY: This link is null or a node, never vacated. The caller guarantees that the result
        // is gone before replaced slots can be freed.
        let slots = unsafe { self.slots.load().as_ref() };
        Reader {
            slots: slots.map_or(&[], |node| &node.value),
        }
    }

    /// Reads the table. A value that is there all the while is found.
    #[inline(always)]
    pub fn read<'a>(&'a self, _guard: &'a Guard) -> Reader<'a, T> {
        // SAFETY: The result borrows the guard, so it cannot be used past the read section.
        unsafe { self.reader() }
    }

    /// Waits for the right to change the table.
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
        // SAFETY: This link is null or a node, never vacated. Readers borrow the table, so the
        // exclusive reference shows that there are none.
        if let Some(slots) = unsafe { this.slots.load().as_mut() } {
            slots.value.iter_mut().for_each(Link::clear);
        }
        this.slots.clear();
    }
}

/// The right to change a table.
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

    /// Adds a value in place of the first with its hash that it `replaces`. No reader misses both.
    pub fn insert(&mut self, new: Prepared<T>, replaces: impl Fn(&T) -> bool) -> Result {
        let hash = new.get().hash(self.table.seed);
        let reader = self.read();
        let mut chain = reader.probe(hash).take_while(|link| !link.load().is_null());
        if let Some(link) = chain.find(|link| Reader::value(link.load()).is_some_and(&replaces)) {
            link.set(Some(new));
            return Ok(());
        }
        drop(chain);

        let used = self.occupancy.live + self.occupancy.vacated;
        if used >= reader.slots.len() / 2 {
            let nearly_full = used >= reader.slots.len() / 8 * 7;
            self.rebuild()
                .or_else(|error| if nearly_full { Err(error) } else { Ok(()) })?;
        }
        let link = self
            .read()
            .probe(hash)
            .find(|link| !Link::is_node(link.load()))
            .ok_or(ENOMEM)?;
        let reused = !link.load().is_null();
        link.set(Some(new));
        self.occupancy.vacated -= usize::from(reused);
        self.occupancy.live += 1;
        Ok(())
    }

    /// Moves the values to slots of which they fill a sixth to a third.
    fn rebuild(&mut self) -> Result {
        let count = (self.occupancy.live * 3).next_power_of_two().max(16);
        let mut slots = Slots::with_capacity(count, NOWAIT)?;
        while slots.len() < count {
            slots.push(Link::new(), NOWAIT)?;
        }
        let fresh = Reader { slots: &slots };
        for node in self.read().slots.iter().map(Link::load) {
            if let Some(value) = Reader::value(node) {
                let mut free = fresh.probe(value.hash(self.table.seed));
                let link = free.find(|link| link.load().is_null()).ok_or(ENOMEM)?;
                link.node.store(node.cast(), Relaxed);
            }
        }
        self.table.slots.set(Some(Prepared::new(slots, NOWAIT)?));
        self.occupancy.vacated = 0;
        Ok(())
    }

    fn vacate<'a>(
        links: impl Iterator<Item = &'a Link<T>>,
        mut doomed: impl FnMut(&T) -> bool,
    ) -> usize {
        let links = links.filter(|link| Reader::value(link.load()).is_some_and(&mut doomed));
        links.map(|link| link.replace(Link::VACATED)).count()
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

    /// Removes the `doomed` among the values that may have `hash`, and returns how many.
    pub fn remove(&mut self, hash: u64, doomed: impl FnMut(&T) -> bool) -> usize {
        let chain = self
            .read()
            .probe(hash)
            .take_while(|link| !link.load().is_null());
        let count = Self::vacate(chain, doomed);
        self.removed(count)
    }

    /// Removes all the `doomed`, and returns how many.
    pub fn remove_all(&mut self, doomed: impl FnMut(&T) -> bool) -> usize {
        let count = Self::vacate(self.read().slots.iter(), doomed);
        self.removed(count)
    }

    /// Removes the value that ranks highest among a few that are picked at random.
    pub fn evict<R: Ord>(&mut self, rank: impl Fn(&T) -> R) {
        let links = self.read().probe(clock::random());
        let sample = links
            .filter_map(|link| Some((link, Reader::value(link.load())?)))
            .take(8);
        let victim = sample
            .max_by_key(|(_, value)| rank(value))
            .map(|(link, _)| link);
        let count = Self::vacate(victim.into_iter(), |_| true);
        self.removed(count);
    }
}
