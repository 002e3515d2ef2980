// SPDX-License-Identifier: GPL-2.0

//! The writer of a cache: it inserts, evicts and sweeps entries, and indexes them by remote port.

use super::{EntryAge, Freshness, Name, View};
use crate::{
    memory::{Memory, Set},
    Error, Lid,
};
use core::marker::PhantomData;

/// An answer that a cache can hold.
pub trait Cached: Copy {
    /// Whether an entry that is [`Freshness::Expired`] is still of use.
    const OUTLIVES_EXPIRY: bool;

    /// Returns the entry's hash.
    fn hash(&self, seed: u64) -> u32;

    /// Returns whether both entries have the same key.
    fn replaces(&self, other: &Self) -> bool;

    /// Copies what is still valid from the entry that this entry replaces.
    fn inherit(&mut self, _earlier: &Self) {}

    /// Returns the [`Name`]s of the remote port. They may repeat.
    fn names(&self) -> [Name; 3];

    /// Returns a LID of the remote port, if the entry has one.
    fn lid(&self) -> Option<Lid>;

    /// Returns the entry's age, and whether the answer is positive.
    fn stamp(&self) -> (&EntryAge, bool);
}

/// A hash table, as its one writer sees it.
pub trait Table<T: Cached> {
    /// Returns the first entry with exactly this `hash` for which `wanted` is true.
    fn find(&self, hash: u32, wanted: impl FnMut(&T) -> bool) -> Option<T>;

    /// Inserts an entry, replacing any entry with the same key. A failure changes nothing.
    fn insert(&mut self, hash: u32, entry: T) -> Result<(), Error>;

    /// Removes the entry that `entry` would replace.
    fn remove(&mut self, hash: u32, entry: &T);
}

/// A hash table with an index by [`Name`]. No method touches more than a few entries.
pub struct Store<T, S, M: Memory> {
    table: S,
    /// One item for each name of each entry: the name in the high half, and the entry's hash in the
    /// low half. Sweeps and eviction walk the items in order.
    index: Set<M>,
    /// How many negative and positive entries there are, not counting flushed entries.
    counts: [usize; 2],
    /// The index position at which eviction looks for the next victim.
    hand: u64,
    /// The index position of the running sweep, and whether another sweep follows.
    sweep: Option<(u64, bool)>,
    entries: PhantomData<T>,
}

fn item(name: Name, hash: u32) -> u64 {
    (u64::from(name.0) << 32) | u64::from(hash)
}

fn is_dead<T: Cached>(entry: &T, view: &View) -> bool {
    let (stamp, positive) = entry.stamp();
    match stamp.freshness(view, positive) {
        Freshness::Expired => !T::OUTLIVES_EXPIRY,
        freshness => freshness == Freshness::Dead,
    }
}

impl<T: Cached, S: Table<T>, M: Memory> Store<T, S, M> {
    /// How many index items eviction samples to choose a victim.
    const SAMPLE: usize = 8;
    /// How many hashes [`Self::find_named`] tries. With QoS on, a remote port has a hash for each
    /// ServiceID.
    const HASHES_PER_NAME: usize = 16;

    /// Takes ownership of an empty table.
    pub fn new(table: S) -> Self {
        Self {
            table,
            index: Set::default(),
            counts: [0; 2],
            hand: 0,
            sweep: None,
            entries: PhantomData,
        }
    }

    /// Returns the table.
    pub fn table(&self) -> &S {
        &self.table
    }

    /// Returns how many entries there are, not counting flushed entries.
    pub fn count(&self) -> usize {
        self.counts[0].saturating_add(self.counts[1])
    }

    /// Returns whether any entry is negative.
    pub fn has_negatives(&self) -> bool {
        self.counts[0] != 0
    }

    /// Returns an entry that is `wanted`, among the first few that have `name`.
    pub fn find_named(&self, name: Name, mut wanted: impl FnMut(&T) -> bool) -> Option<T> {
        let mut from = item(name, 0);
        for _ in 0..Self::HASHES_PER_NAME {
            let found = self.index.first_from(from);
            let found = found.filter(|&found| found <= item(name, u32::MAX))?;
            if let Some(entry) = self.table.find(found as u32, &mut wanted) {
                return Some(entry);
            }
            from = found.checked_add(1)?;
        }
        None
    }

    /// Removes an entry.
    pub fn discard(&mut self, entry: &T, view: &View) {
        self.remove(entry.hash(view.seed), entry, view);
    }

    /// Adds `change` to the count for `entry`. Returns false, and does nothing, for a flushed
    /// entry.
    fn adjust_count(&mut self, entry: &T, view: &View, change: isize) -> bool {
        let (stamp, positive) = entry.stamp();
        let count = self.counts.get_mut(usize::from(positive));
        let count = count.filter(|_| !stamp.is_dropped(view, positive));
        count
            .map(|count| *count = count.saturating_add_signed(change))
            .is_some()
    }

    /// Inserts an entry, and returns whether another was evicted to stay within `limit`. `limit`
    /// must not be zero.
    pub fn insert(&mut self, mut entry: T, view: &View, limit: usize) -> Result<bool, Error> {
        // Sweep here too, or flushed entries would pile up while the writer is never idle.
        (0..4).for_each(|_| self.sweep_one(view));
        let hash = entry.hash(view.seed);
        let earlier = self.table.find(hash, |other| entry.replaces(other));
        let counted = earlier.filter(|earlier| {
            let (stamp, positive) = earlier.stamp();
            !stamp.is_dropped(view, positive)
        });
        counted.inspect(|earlier| entry.inherit(earlier));
        // A renewal nearly always has the names of the entry that it replaces.
        let names = entry.names();
        let is_indexed = earlier.is_some_and(|earlier| earlier.names() == names);
        let inserted = (names.into_iter().filter(|_| !is_indexed))
            .try_for_each(|name| self.index.insert(item(name, hash)))
            .and_then(|()| self.table.insert(hash, entry));
        if let Err(error) = inserted {
            self.unindex(hash, &entry);
            return Err(error);
        }
        self.adjust_count(&entry, view, 1);
        if let Some(earlier) = earlier {
            self.adjust_count(&earlier, view, -1);
            if !is_indexed {
                self.unindex(hash, &earlier);
            }
        }
        Ok(self.count() > limit && self.evict(view, Some(&entry)))
    }

    /// Removes the index items of `entry` that no entry in the table needs.
    fn unindex(&mut self, hash: u32, entry: &T) {
        for name in entry.names() {
            let needs = |other: &T| other.names().contains(&name);
            if self.table.find(hash, needs).is_none() {
                self.index.remove(item(name, hash));
            }
        }
    }

    /// Removes an entry. Returns false if it had been flushed already.
    fn remove(&mut self, hash: u32, entry: &T, view: &View) -> bool {
        self.table.remove(hash, entry);
        self.unindex(hash, entry);
        self.adjust_count(entry, view, -1)
    }

    /// Removes and returns an entry that has a name in the range. The flag is false if the entry
    /// had been flushed already.
    pub fn take(&mut self, (first, last): (Name, Name), view: &View) -> Option<(T, bool)> {
        let found = self.index.first_from(item(first, 0))?;
        let name = Name((found >> 32) as u32);
        let hash = found as u32;
        let named = |entry: &T| name <= last && entry.names().contains(&name);
        let entry = self.table.find(hash, named)?;
        Some((entry, self.remove(hash, &entry, view)))
    }

    /// Evicts the least useful of the next few entries, never `spared`. Returns whether that
    /// lowered [`Self::count`].
    pub fn evict(&mut self, view: &View, spared: Option<&T>) -> bool {
        let mut victim: Option<(_, u32, T)> = None;
        for _ in 0..Self::SAMPLE {
            let next = self.index.first_from(self.hand);
            let Some(next) = next.or_else(|| self.index.first_from(0)) else {
                break;
            };
            self.hand = next.wrapping_add(1);
            self.table.find(next as u32, |entry| {
                let (stamp, positive) = entry.stamp();
                let freshness = stamp.freshness(view, positive);
                // The highest rank goes. Flushed entries rank lowest: they are not counted, so
                // evicting one makes no room.
                let rank = (
                    !stamp.is_dropped(view, positive),
                    is_dead(entry, view),
                    matches!(freshness, Freshness::Stale | Freshness::Expired),
                    stamp.age(view.now),
                );
                let worse = victim.is_none_or(|(worst, ..)| rank > worst);
                if worse && !spared.is_some_and(|spared| spared.replaces(entry)) {
                    victim = Some((rank, next as u32, *entry));
                }
                false
            });
        }
        victim.is_some_and(|(_, hash, entry)| self.remove(hash, &entry, view))
    }

    /// Notes a flush of the negative entries, or of `all` entries. Returns how many it dropped.
    pub fn drop_in_bulk(&mut self, all: bool) -> usize {
        let before = self.count();
        self.counts = [0, if all { 0 } else { self.counts[1] }];
        before.saturating_sub(self.count())
    }

    /// Makes [`Self::sweep_one`] pass over all entries once more.
    pub fn start_sweep(&mut self) {
        self.sweep = match self.sweep {
            Some((position, _)) => Some((position, position != 0)),
            None => self.index.first_from(0).map(|_| (0, false)),
        };
    }

    /// Returns whether a sweep is under way.
    pub fn is_sweeping(&self) -> bool {
        self.sweep.is_some()
    }

    /// Returns whether the table is empty, even of flushed entries.
    pub fn is_empty(&self) -> bool {
        self.index.first_from(0).is_none()
    }

    /// Takes one step of the sweep, which frees the entries that are of no more use.
    pub fn sweep_one(&mut self, view: &View) {
        let Some((position, again)) = self.sweep else {
            return;
        };
        let mut next = self.index.first_from(position);
        if let Some(hash) = next.map(|found| found as u32) {
            match self.table.find(hash, |entry| is_dead(entry, view)) {
                Some(entry) => _ = self.remove(hash, &entry, view),
                None => next = next.and_then(|found| found.checked_add(1)),
            }
        }
        self.sweep = (next.map(|next| (next, again))).or(again.then_some((0, false)));
    }
}
