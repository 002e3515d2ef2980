// SPDX-License-Identifier: GPL-2.0

//! Containers with fallible allocation. The crate allocates only through these traits.

mod set;

pub use set::Set;

use crate::Error;
use core::ops::DerefMut;

/// The container types that the kernel, or a test, provides.
pub trait Memory {
    /// An ordered map.
    type Map<K: Ord + Copy, V>: Map<K, V>;
    /// A growable array.
    type List<T>: List<T>;
}

/// An ordered map.
pub trait Map<K: Ord + Copy, V>: Default {
    /// Adds or replaces a value. Fails with [`Error::NoMemory`], and then changes nothing.
    fn insert(&mut self, key: K, value: V) -> Result<(), Error>;

    /// Removes a value and returns it.
    fn remove(&mut self, key: &K) -> Option<V>;

    /// Removes a value and drops it. For a large value this can be cheaper than [`Self::remove`].
    fn discard(&mut self, key: &K) {
        self.remove(key);
    }

    /// Finds a value.
    fn get(&self, key: &K) -> Option<&V>;

    /// Finds a value, to change it.
    fn get_mut(&mut self, key: &K) -> Option<&mut V>;

    /// Returns the least key that is not below `key`.
    fn key_from(&self, key: &K) -> Option<K>;

    /// Returns the least key that is above `key`.
    fn key_after(&self, key: &K) -> Option<K>;

    /// Moves the value at `from`, if any, to the unused key `to`.
    ///
    /// This never allocates. So an item in a queue or a timer map can always be rescheduled, and is
    /// never lost to a failed allocation.
    fn rekey(&mut self, from: &K, to: K)
    where
        V: Copy;
}

/// A growable array. Growing fails with [`Error::NoMemory`], and then changes nothing.
pub trait List<T>: Default + DerefMut<Target = [T]> {
    /// Appends a value.
    fn push(&mut self, value: T) -> Result<(), Error>;

    /// Makes a copy of `values`.
    fn copied(values: &[T]) -> Result<Self, Error>
    where
        T: Copy;

    /// Makes `len` copies of `value`.
    fn filled(value: T, len: usize) -> Result<Self, Error>
    where
        T: Copy;
}
