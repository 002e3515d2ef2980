// SPDX-License-Identifier: GPL-2.0

//! What the protocol crate takes from its environment: memory, time and chance.

use kernel::rbtree::{RBTree, RBTreeNode};
use rdma::{alloc::NOWAIT, clock};
use sa::time::{Instant, Jitter};

/// Memory that never waits for reclaim, since a storage ULP may be waiting for the answer.
pub(crate) struct Slab;

impl sa::memory::Memory for Slab {
    type Map<K: Ord + Copy, V> = Tree<K, V>;
}

pub(crate) struct Tree<K, V>(RBTree<K, V>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self(RBTree::new())
    }
}

impl<K: Ord + Copy, V> sa::memory::Map<K, V> for Tree<K, V> {
    fn insert(&mut self, key: K, value: V) -> Result<(), sa::Error> {
        self.0
            .insert(RBTreeNode::new(key, value, NOWAIT).map_err(|_| sa::Error::NoMemory)?);
        Ok(())
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    fn key_from(&mut self, key: &K) -> Option<K> {
        self.0
            .cursor_lower_bound(key)
            .map(|cursor| *cursor.current().0)
    }
}

#[inline]
pub(crate) fn now() -> Instant {
    Instant(clock::millis())
}

pub(crate) fn jitter() -> Jitter {
    Jitter::new(clock::random())
}
