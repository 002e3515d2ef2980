// SPDX-License-Identifier: GPL-2.0

//! Allocation flags that the `kernel` crate cannot express.

use crate::bindings;
use kernel::alloc::{flags, Flags};

/// [`NOWAIT`] for a C function.
pub(crate) const RAW_NOWAIT: u32 = bindings::GFP_NOWAIT | bindings::__GFP_NOWARN;

/// Never reclaims, and fails quietly. For the path to an SA reply, which storage I/O may be waiting
/// for.
pub const NOWAIT: Flags = from_gfp(RAW_NOWAIT);
/// May sleep, but starts no I/O.
pub const NOIO: Flags = from_gfp(bindings::RDMA_HELPER_GFP_NOIO);
/// Like [`NOIO`], but fails quietly after one round of reclaim, so it never waits for storage.
pub const NOIO_NORETRY: Flags = from_gfp(
    bindings::RDMA_HELPER_GFP_NOIO | bindings::RDMA_HELPER_GFP_NORETRY | bindings::__GFP_NOWARN,
);
/// Like [`NOIO`], and waits until it succeeds. For small objects only.
pub const NOIO_NOFAIL: Flags =
    from_gfp(bindings::RDMA_HELPER_GFP_NOIO | bindings::RDMA_HELPER_GFP_NOFAIL);

/// Converts the `gfp_t` of a C caller.
///
/// `Flags` has no constructor, and no combination of its constants sleeps without starting I/O.
pub const fn from_gfp(gfp: u32) -> Flags {
    // SAFETY: The assertions below fail the build unless a `Flags` is exactly the bits of its
    // `gfp_t`. `Flags` has no invariant: its safe `!` and `|` already set bits that name no flag.
    unsafe { core::mem::transmute::<u32, Flags>(gfp) }
}

macro_rules! assert_same_bits {
    ($($name:ident),*) => {$(
        kernel::static_assert!(matches!(from_gfp(bindings::$name), flags::$name));
    )*};
}
assert_same_bits!(GFP_KERNEL, GFP_ATOMIC, GFP_NOWAIT, __GFP_ZERO, __GFP_NOWARN);

/// Returns whether an allocation with `flags` may sleep. This is `gfpflags_allow_blocking()`.
#[inline]
pub fn may_sleep(flags: Flags) -> bool {
    flags.contains(from_gfp(bindings::RDMA_HELPER_GFP_DIRECT_RECLAIM))
}
