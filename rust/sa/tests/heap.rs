// SPDX-License-Identifier: GPL-2.0

//! The crate's memory seam on the host, with a count of what is held and failures on demand.

use sa::{
    memory::{List, Map, Memory},
    Error,
};
use std::{
    cell::Cell,
    collections::BTreeMap,
    ops::{Bound, Deref, DerefMut},
};

thread_local! {
    /// How many values this thread's maps hold.
    pub static HELD: Cell<usize> = const { Cell::new(0) };
    /// One bit for each of this thread's next allocations, lowest first. A set bit fails it.
    pub static FAILURES: Cell<u64> = const { Cell::new(0) };
    /// How many operations this thread's maps have done, as a measure of work.
    pub static STEPS: Cell<u64> = const { Cell::new(0) };
}

/// Counts an operation.
pub fn step() {
    STEPS.set(STEPS.get() + 1);
}

/// Fails if this is one of the allocations that are to.
pub fn allocate() -> Result<(), Error> {
    step();
    match FAILURES.replace(FAILURES.get() >> 1) & 1 {
        0 => Ok(()),
        _ => Err(Error::NoMemory),
    }
}

pub struct Heap;

impl Memory for Heap {
    type Map<K: Ord + Copy, V> = Tree<K, V>;
    type List<T> = Array<T>;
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
        allocate()?;
        HELD.set(HELD.get() + usize::from(self.0.insert(key, value).is_none()));
        Ok(())
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        step();
        self.0.remove(key).inspect(|_| HELD.set(HELD.get() - 1))
    }

    fn get(&self, key: &K) -> Option<&V> {
        step();
        self.0.get(key)
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        step();
        self.0.get_mut(key)
    }

    fn key_from(&self, key: &K) -> Option<K> {
        step();
        self.0.range(key..).next().map(|(key, _)| *key)
    }

    fn key_after(&self, key: &K) -> Option<K> {
        step();
        let mut after = self.0.range((Bound::Excluded(key), Bound::Unbounded));
        after.next().map(|(key, _)| *key)
    }

    fn rekey(&mut self, from: &K, to: K) {
        step();
        if let Some(value) = self.0.remove(from) {
            assert!(self.0.insert(to, value).is_none(), "the key is in use");
        }
    }
}

impl<T> List<T> for Array<T> {
    fn push(&mut self, value: T) -> Result<(), Error> {
        allocate().map(|()| self.0.push(value))
    }

    fn copied(values: &[T]) -> Result<Self, Error>
    where
        T: Copy,
    {
        allocate().map(|()| Self(values.to_vec()))
    }

    fn filled(value: T, len: usize) -> Result<Self, Error>
    where
        T: Copy,
    {
        allocate().map(|()| Self(vec![value; len]))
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
