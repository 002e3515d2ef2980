// SPDX-License-Identifier: GPL-2.0

//! A published number.

use kernel::sync::atomic::{Atomic, Release};

/// A `u64` that a writer publishes, and that readers load without a call into C.
///
/// A reader sees some value that was set, never a torn value. The load orders only the accesses
/// that depend on the value.
pub struct Word(Atomic<u64>);

impl Word {
    /// Makes a word.
    pub const fn new(value: u64) -> Self {
        Self(Atomic::new(value))
    }

    /// Returns the value. This is `READ_ONCE()`.
    #[inline(always)]
    pub fn get(&self) -> u64 {
        kernel::static_assert!(usize::BITS == 64, "a narrower load could tear");
        // SAFETY: The pointer is that of a live, aligned `Atomic`, which is only ever written
        // atomically. In the kernel's memory model, a volatile load of one word is atomic too.
        unsafe { self.0.as_ptr().read_volatile() }
    }

    /// Sets the value, after all that this thread wrote before. This is `smp_store_release()`.
    pub fn set(&self, value: u64) {
        self.0.store(value, Release);
    }
}
