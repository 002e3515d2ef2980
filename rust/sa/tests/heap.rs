// SPDX-License-Identifier: GPL-2.0

//! The crate's memory seam on the host, with a count of what is held and failures on demand.

use sa::{
    memory::{Map, Memory},
    Error,
};
use std::{cell::Cell, collections::BTreeMap};

thread_local! {
    /// How many values this thread's maps hold.
    pub static HELD: Cell<usize> = const { Cell::new(0) };
    /// One bit for each of this thread's next insertions, lowest first. A set bit fails it.
    pub static FAILURES: Cell<u64> = const { Cell::new(0) };
}

pub struct Heap;

impl Memory for Heap {
    type Map<K: Ord + Copy, V> = Tree<K, V>;
}

pub struct Tree<K, V>(BTreeMap<K, V>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K, V> Drop for Tree<K, V> {
    fn drop(&mut self) {
        HELD.set(HELD.get() - self.0.len());
    }
}

impl<K: Ord + Copy, V> Map<K, V> for Tree<K, V> {
    fn insert(&mut self, key: K, value: V) -> Result<(), Error> {
        if FAILURES.replace(FAILURES.get() >> 1) & 1 != 0 {
            return Err(Error::NoMemory);
        }
        HELD.set(HELD.get() + usize::from(self.0.insert(key, value).is_none()));
        Ok(())
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key).inspect(|_| HELD.set(HELD.get() - 1))
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    fn key_from(&mut self, key: &K) -> Option<K> {
        self.0.range(key..).next().map(|(key, _)| *key)
    }
}
