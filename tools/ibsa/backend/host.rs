// SPDX-License-Identifier: GPL-2.0

//! What the SA client's state machine needs of a process: containers, and the port's tables.

use crate::sysfs::Tables;
use sa::{
    cache::{self, Cached, Entry, Freshness, MaxAge, PathKey, Table, TableReader, View},
    client::{Host, Observation},
    lookup,
    memory::{List, Map, Memory},
    record::McMemberRecord,
    Error, Gid, PKey,
};
use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    ops::{Bound, Deref, DerefMut},
    rc::Rc,
};

pub struct Tree<K, V>(BTreeMap<K, V>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Copy, V> Map<K, V> for Tree<K, V> {
    fn insert(&mut self, key: K, value: V) -> Result<(), Error> {
        self.0.insert(key, value);
        Ok(())
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    fn key_from(&self, key: &K) -> Option<K> {
        Some(*self.0.range(key..).next()?.0)
    }

    fn key_after(&self, key: &K) -> Option<K> {
        let mut later = self.0.range((Bound::Excluded(key), Bound::Unbounded));
        Some(*later.next()?.0)
    }

    fn rekey(&mut self, from: &K, to: K) {
        if let Some(value) = self.0.remove(from) {
            self.0.insert(to, value);
        }
    }
}

pub struct Array<T>(pub Vec<T>);

impl<T> Default for Array<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> List<T> for Array<T> {
    fn push(&mut self, value: T) -> Result<(), Error> {
        self.0.push(value);
        Ok(())
    }

    fn copied(values: &[T]) -> Result<Self, Error>
    where
        T: Copy,
    {
        Ok(Self(values.into()))
    }

    fn filled(value: T, len: usize) -> Result<Self, Error>
    where
        T: Copy,
    {
        Ok(Self(vec![value; len]))
    }
}

struct Buckets<T>(HashMap<u32, Vec<Box<T>>>);

impl<'a> TableReader<'a> for &'a Buckets<Entry> {
    type Item = Box<Entry>;

    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a Box<Entry>> {
        self.0.get(&hash).into_iter().flatten()
    }
}

/// A cache's hash table. Its clones share the entries.
#[derive(Clone)]
pub struct HashTable<T>(Rc<RefCell<Buckets<T>>>);

impl<T> Default for HashTable<T> {
    fn default() -> Self {
        Self(Rc::new(RefCell::new(Buckets(HashMap::new()))))
    }
}

impl<T: Cached> Table<T> for HashTable<T> {
    fn find(&self, hash: u32, wanted: impl FnMut(&T) -> bool) -> Option<T> {
        let buckets = self.0.borrow();
        let mut entries = buckets.0.get(&hash)?.iter().map(|entry| **entry);
        entries.find(wanted)
    }

    fn insert(&mut self, hash: u32, entry: T) -> Result<(), Error> {
        self.remove(hash, &entry);
        let mut buckets = self.0.borrow_mut();
        buckets.0.entry(hash).or_default().push(entry.into());
        Ok(())
    }

    fn remove(&mut self, hash: u32, entry: &T) {
        if let Some(bucket) = self.0.borrow_mut().0.get_mut(&hash) {
            bucket.retain(|other| !entry.replaces(other));
        }
    }
}

/// The command's process, as the host of one port's client.
pub struct Process {
    pub tables: Tables,
    pub paths: HashTable<Entry>,
}

impl Memory for Process {
    type Map<K: Ord + Copy, V> = Tree<K, V>;
    type List<T> = Array<T>;
}

impl Host for Process {
    type Paths = HashTable<Entry>;
    type Identities = HashTable<lookup::Entry>;

    fn find_path(&self, key: &PathKey, view: &View, age: MaxAge) -> Option<(Entry, Freshness)> {
        let buckets = self.paths.0.borrow();
        let (entry, freshness) = cache::find(&&*buckets, key, view, age)?;
        Some((**entry, freshness))
    }

    fn is_dispatching_event(&self) -> bool {
        false
    }

    fn is_infiniband(&self) -> bool {
        true
    }

    fn receives_reports(&self) -> bool {
        false
    }

    fn gid(&self, index: u8) -> Option<Gid> {
        let mut later = (self.tables.gids.iter()).filter(|(slot, _)| *slot >= usize::from(index));
        (later.next()).map(|&(slot, gid)| {
            if slot == usize::from(index) {
                gid
            } else {
                Gid::ZERO
            }
        })
    }

    fn has_gid(&self, gid: Gid) -> bool {
        self.tables.gid_index(gid).is_some()
    }

    fn pkey_index(&self, pkey: PKey) -> Option<u16> {
        self.tables.partition(pkey).map(|(index, _)| index)
    }

    fn is_full_member(&self, pkey: PKey) -> bool {
        (self.tables.partition(pkey)).is_some_and(|(_, own)| own.is_full())
    }

    fn known_group(&self, _: Gid) -> Option<McMemberRecord> {
        None
    }

    fn observe(&self, _: Observation<'_>) {}
}
