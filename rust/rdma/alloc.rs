// SPDX-License-Identifier: GPL-2.0

//! Allocation flags that the `kernel` crate cannot express.

use crate::bindings;
use core::mem::transmute;
use kernel::alloc::Flags;

/// Never reclaims, and fails quietly. For the way to a reply, on which storage may wait.
pub const NOWAIT: Flags = from_gfp(bindings::GFP_NOWAIT | bindings::__GFP_NOWARN);
/// May sleep, but starts no I/O.
pub const NOIO: Flags = from_gfp(bindings::RDMA_HELPER_GFP_NOIO);
/// Like [`NOIO`], and waits until it succeeds. For small objects only.
pub const NOIO_NOFAIL: Flags =
    from_gfp(bindings::RDMA_HELPER_GFP_NOIO | bindings::RDMA_HELPER_GFP_NOFAIL);

/// Takes the `gfp_t` of a C caller.
pub const fn from_gfp(gfp: u32) -> Flags {
    // SAFETY: `Flags` has one field, a `u32` without invariants. It has that field's size, which
    // `transmute` checks, and so its layout.
    unsafe { transmute::<u32, Flags>(gfp) }
}

/// Returns whether an allocation with `flags` may sleep. This is `gfpflags_allow_blocking()`.
#[inline]
pub fn may_sleep(flags: Flags) -> bool {
    flags.contains(from_gfp(bindings::RDMA_HELPER_GFP_DIRECT_RECLAIM))
}

pub(crate) const fn to_gfp(flags: Flags) -> u32 {
    // SAFETY: As in `from_gfp`.
    unsafe { transmute::<Flags, u32>(flags) }
}
