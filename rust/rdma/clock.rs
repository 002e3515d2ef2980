// SPDX-License-Identifier: GPL-2.0

//! A clock that is cheap enough for a fast path, and random numbers.

use crate::bindings;

const HZ: u64 = bindings::RDMA_HELPER_HZ as u64;

/// How many milliseconds [`millis`] can be behind.
pub const TICK: u32 = 1000u64.div_ceil(HZ) as u32;

/// Returns monotonic milliseconds from an arbitrary origin, at the resolution of a tick.
#[inline]
pub fn millis() -> u64 {
    kernel::static_assert!(
        usize::BITS == 64,
        "a narrower load of `jiffies_64` could tear"
    );
    // SAFETY: `jiffies_64` is a static of the kernel, and an aligned volatile load of one word is
    // `READ_ONCE()`.
    let jiffies = unsafe { (&raw const bindings::jiffies_64).read_volatile() };
    match 1000 % HZ {
        0 => jiffies.wrapping_mul(1000 / HZ),
        _ => jiffies.wrapping_mul(1000) / HZ,
    }
}

/// Returns a random number, in any context.
pub fn random() -> u64 {
    // SAFETY: The function takes no argument, and guards its per-CPU batch against interrupts
    // itself.
    unsafe { bindings::get_random_u64() }
}
