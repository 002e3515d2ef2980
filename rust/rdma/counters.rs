// SPDX-License-Identifier: GPL-2.0

//! Per-CPU counters.

use crate::bindings;
use core::ptr::NonNull;
use kernel::prelude::*;

/// `N` counters that any context can increment without writing to a shared cache line.
///
/// # Invariants
///
/// The pointer is a per-CPU allocation of `N` `u64`s that this value owns.
pub struct Counters<const N: usize>(NonNull<u64>);

// SAFETY: Per-CPU memory can be used and freed from any thread.
unsafe impl<const N: usize> Send for Counters<N> {}
// SAFETY: Each CPU writes only its own copy, with an operation that interrupts cannot split.
unsafe impl<const N: usize> Sync for Counters<N> {}

impl<const N: usize> Counters<N> {
    /// Makes counters that are zero. May sleep.
    pub fn new() -> Result<Self> {
        // SAFETY: The helper checks the count, and returns null or that many zeroed counters.
        NonNull::new(unsafe { bindings::rdma_helper_alloc_counters(N) }.cast())
            .map(Self)
            .ok_or(ENOMEM)
    }

    /// Adds to a counter, and returns this CPU's part of it. An index out of range returns 0.
    #[inline]
    pub fn add(&self, index: usize, amount: u64) -> u64 {
        if index >= N {
            return 0;
        }
        // SAFETY: By the type invariant there are `N` counters, and `index` is less than `N`.
        unsafe { bindings::rdma_helper_counter_add(self.0.as_ptr(), index, amount) }
    }

    /// Returns a counter's total.
    pub fn sum(&self, index: usize) -> u64 {
        if index >= N {
            return 0;
        }
        // SAFETY: By the type invariant there are `N` counters, and `index` is less than `N`.
        unsafe { bindings::rdma_helper_counter_sum(self.0.as_ptr(), index) }
    }
}

impl<const N: usize> Drop for Counters<N> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant this value owns the allocation, and no borrow of it is
        // left.
        unsafe { bindings::rdma_helper_free_counters(self.0.as_ptr()) }
    }
}
