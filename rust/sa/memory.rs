// SPDX-License-Identifier: GPL-2.0

//! The one seam through which this crate allocates: an ordered map whose insertion can fail.

use crate::Error;

/// Names the map type of an environment.
pub trait Memory {
    /// An ordered map.
    type Map<K: Ord + Copy, V>: Map<K, V>;
}

/// An ordered map.
pub trait Map<K: Ord + Copy, V>: Default {
    /// Adds or replaces a value. Fails with [`Error::NoMemory`], and then changes nothing.
    fn insert(&mut self, key: K, value: V) -> Result<(), Error>;

    /// Takes a value out.
    fn remove(&mut self, key: &K) -> Option<V>;

    /// Finds a value.
    fn get_mut(&mut self, key: &K) -> Option<&mut V>;

    /// Returns the least key that is not below `key`.
    fn key_from(&mut self, key: &K) -> Option<K>;
}
