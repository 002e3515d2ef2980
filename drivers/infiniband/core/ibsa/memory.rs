// SPDX-License-Identifier: GPL-2.0

//! The containers, the clock and the randomness that the state machine uses.
//!
//! Nothing here waits for I/O, since a storage ULP may be waiting for the answer.

use core::ops::{Deref, DerefMut};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
};
use rdma::{alloc::NOIO_NORETRY, clock};
use sa::time::{Instant, Jitter};

fn no_memory<E>(_: E) -> sa::Error {
    sa::Error::NoMemory
}

pub(crate) struct Tree<K, V>(RBTree<K, V>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self(RBTree::new())
    }
}

impl<K: Ord + Copy, V> sa::memory::Map<K, V> for Tree<K, V> {
    // Inlined so that a large value is built in its node, not copied there.
    #[inline(always)]
    fn insert(&mut self, key: K, value: V) -> Result<(), sa::Error> {
        let room = RBTreeNodeReservation::new(NOIO_NORETRY).map_err(no_memory)?;
        self.0.insert(room.into_node(key, value));
        Ok(())
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    fn discard(&mut self, key: &K) {
        self.0.remove_node(key);
    }

    fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    fn key_from(&self, key: &K) -> Option<K> {
        Some(*self.0.cursor_lower_bound(key)?.current().0)
    }

    fn key_after(&self, key: &K) -> Option<K> {
        let cursor = self.0.cursor_lower_bound(key)?;
        match cursor.current().0 {
            found if found == key => cursor.peek_next().map(|(next, _)| *next),
            found => Some(*found),
        }
    }

    fn rekey(&mut self, from: &K, to: K)
    where
        V: Copy,
    {
        if let Some(entry) = self.0.find_mut(from) {
            let value = *entry.get();
            let node = entry.remove_node().into_reservation();
            self.0.insert(node.into_node(to, value));
        }
    }
}

pub(crate) struct Array<T>(pub(crate) KVVec<T>);

impl<T> Default for Array<T> {
    fn default() -> Self {
        Self(KVVec::new())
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

impl<T> sa::memory::List<T> for Array<T> {
    fn push(&mut self, value: T) -> Result<(), sa::Error> {
        self.0.push(value, NOIO_NORETRY).map_err(no_memory)
    }

    fn copied(values: &[T]) -> Result<Self, sa::Error>
    where
        T: Copy,
    {
        let mut copy = KVVec::new();
        copy.extend_from_slice(values, NOIO_NORETRY)
            .map_err(no_memory)?;
        Ok(Self(copy))
    }

    fn filled(value: T, len: usize) -> Result<Self, sa::Error>
    where
        T: Copy,
    {
        (KVVec::from_elem(value, len, NOIO_NORETRY).map(Self)).map_err(no_memory)
    }
}

#[inline]
pub(crate) fn now() -> Instant {
    Instant(clock::millis())
}

// The state machine's deadlines allow for a clock tick of at most `COARSEST_TICK`.
kernel::static_assert!(clock::TICK <= Instant::COARSEST_TICK.0);

pub(crate) fn jitter() -> Jitter {
    Jitter::new(clock::random())
}
