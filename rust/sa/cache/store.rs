// SPDX-License-Identifier: GPL-2.0

//! The writer of a cache: it files, evicts and sweeps, and finds entries by the port they are
//! about.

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

    /// Returns where to file it.
    fn hash(&self, seed: u64) -> u32;

    /// Returns whether both answer one question.
    fn replaces(&self, other: &Self) -> bool;

    /// Takes over what still holds of the entry that it replaces.
    fn inherit(&mut self, _earlier: &Self) {}

    /// Returns the names of the port that it is about. They need not differ.
    fn names(&self) -> [Name; 3];

    /// Returns a LID of that port, if it tells one.
    fn lid(&self) -> Option<Lid>;

    /// Returns its stamp, and whether it found something.
    fn stamp(&self) -> (&EntryAge, bool);
}

/// A hash table, as its one writer sees it.
pub trait Table<T: Cached> {
    /// Returns the first of the entries under exactly `hash` that is `wanted`.
    fn find(&self, hash: u32, wanted: impl FnMut(&T) -> bool) -> Option<T>;

    /// Files an entry, in place of the one that it replaces. A failure changes nothing.
    fn insert(&mut self, hash: u32, entry: T) -> Result<(), Error>;

    /// Removes the entry that `entry` would replace.
    fn remove(&mut self, hash: u32, entry: &T);
}

/// A table with an index. No method does more than a few entries' worth of work.
pub struct Store<T, S, M: Memory> {
    table: S,
    /// A name above a hash, for each name of each entry. The order is also that of sweeps.
    index: Set<M>,
    /// How many entries have not been dropped in bulk: the negative, and the positive.
    counts: [usize; 2],
    /// Where in the index the next victim is looked for.
    hand: u64,
    /// Where the sweep has got to, and whether another follows it.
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
    /// Among how many neighbours a victim is chosen.
    const SAMPLE: usize = 8;
    /// Under how many hashes [`Self::find_named`] looks. With QoS on, a port has one for each
    /// service.
    const NAMESAKES: usize = 16;

    /// Takes charge of an empty table.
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

    /// Returns how many entries there are, but for those that were dropped in bulk.
    pub fn count(&self) -> usize {
        self.counts[0].saturating_add(self.counts[1])
    }

    /// Returns whether an entry says that there is no such thing.
    pub fn has_negatives(&self) -> bool {
        self.counts[0] != 0
    }

    /// Returns an entry that is `wanted`, among the first few that have `name`.
    pub fn find_named(&self, name: Name, mut wanted: impl FnMut(&T) -> bool) -> Option<T> {
        let mut from = item(name, 0);
        for _ in 0..Self::NAMESAKES {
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

    /// Counts an entry in or out, and returns whether it counts at all.
    fn tally(&mut self, entry: &T, view: &View, change: isize) -> bool {
        let (stamp, positive) = entry.stamp();
        let count = self.counts.get_mut(usize::from(positive));
        let count = count.filter(|_| !stamp.is_dropped(view, positive));
        count
            .map(|count| *count = count.saturating_add_signed(change))
            .is_some()
    }

    /// Files an entry, and returns whether another had to go to keep to `limit`, which is not zero.
    pub fn insert(&mut self, mut entry: T, view: &View, limit: usize) -> Result<bool, Error> {
        // This keeps dropped entries from piling up behind a writer that is never idle.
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
        let filed = (names.into_iter().filter(|_| !is_indexed))
            .try_for_each(|name| self.index.insert(item(name, hash)))
            .and_then(|()| self.table.insert(hash, entry));
        if let Err(error) = filed {
            self.unindex(hash, &entry);
            return Err(error);
        }
        self.tally(&entry, view, 1);
        if let Some(earlier) = earlier {
            self.tally(&earlier, view, -1);
            if !is_indexed {
                self.unindex(hash, &earlier);
            }
        }
        Ok(self.count() > limit && self.evict(view, Some(&entry)))
    }

    /// Removes those items of `entry` that no entry in the table needs.
    fn unindex(&mut self, hash: u32, entry: &T) {
        for name in entry.names() {
            let needs = |other: &T| other.names().contains(&name);
            if self.table.find(hash, needs).is_none() {
                self.index.remove(item(name, hash));
            }
        }
    }

    /// Returns whether the entry counted.
    fn remove(&mut self, hash: u32, entry: &T, view: &View) -> bool {
        self.table.remove(hash, entry);
        self.unindex(hash, entry);
        self.tally(entry, view, -1)
    }

    /// Removes an entry that has a name in the range, and returns it with whether it counted.
    pub fn take(&mut self, (first, last): (Name, Name), view: &View) -> Option<(T, bool)> {
        let found = self.index.first_from(item(first, 0))?;
        let (name, hash) = (Name((found >> 32) as u32), found as u32);
        let named = |entry: &T| name <= last && entry.names().contains(&name);
        let entry = self.table.find(hash, named)?;
        Some((entry, self.remove(hash, &entry, view)))
    }

    /// Removes the least useful of the next few entries but `spared`. Returns whether it counted.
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
                let worth = stamp.freshness(view, positive);
                // One that was dropped in bulk makes no room.
                let rank = (
                    !stamp.is_dropped(view, positive),
                    is_dead(entry, view),
                    matches!(worth, Freshness::Stale | Freshness::Expired),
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

    /// Notes that the negative entries have been dropped in bulk, or `all`. Returns how many.
    pub fn drop_in_bulk(&mut self, all: bool) -> usize {
        let before = self.count();
        self.counts = [0, if all { 0 } else { self.counts[1] }];
        before.saturating_sub(self.count())
    }

    /// Has [`Self::sweep_one`] go once more over all entries.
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

    /// Returns whether nothing is held, not even what was dropped in bulk.
    pub fn is_empty(&self) -> bool {
        self.index.first_from(0).is_none()
    }

    /// Takes a step of the sweep, which frees what is too old for any use.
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
