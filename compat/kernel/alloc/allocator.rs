// SPDX-License-Identifier: GPL-2.0

//! The allocators. 7.3's call `k[v]realloc_node_align()`; these allocate, copy and free.

use super::{dangling_from_layout, AllocError, Allocator, Flags, NumaNode};
use crate::{bindings, ffi::*, page::PAGE_SIZE};
use core::{
    alloc::Layout,
    ptr::{self, NonNull},
};

pub use crate::page::VmallocPageIter;

type Allocate = unsafe extern "C" fn(usize, bindings::gfp_t, c_int) -> *mut c_void;
type Free = unsafe extern "C" fn(*const c_void);

/// # Safety
///
/// As for [`Allocator::realloc`]. `old` came from `allocate`, and `free` is its counterpart.
#[inline]
unsafe fn reallocate(
    (allocate, free): (Allocate, Free),
    old: Option<NonNull<u8>>,
    layout: Layout,
    old_layout: Layout,
    flags: Flags,
    node: NumaNode,
) -> Result<NonNull<[u8]>, AllocError> {
    let new = if layout.size() == 0 {
        dangling_from_layout(layout)
    } else {
        // Before Linux 6.11, kmalloc aligns an object to its size only if that is a power of two.
        let size = match layout.align() {
            ..=bindings::ARCH_KMALLOC_MINALIGN => layout.size(),
            align @ ..=PAGE_SIZE => layout.size().max(align).next_power_of_two(),
            _ => return Err(AllocError),
        };
        // SAFETY: It only allocates. A `NumaNode` is a valid node, or none.
        NonNull::new(unsafe { allocate(size, flags.0, node.0) }.cast()).ok_or(AllocError)?
    };
    // An allocation of no bytes is a dangling pointer.
    if let Some(old) = old.filter(|_| old_layout.size() != 0) {
        // SAFETY: The two allocations are distinct, and each has the bytes of its layout. The
        // caller gives up the old one, since the call succeeds.
        unsafe {
            let kept = layout.size().min(old_layout.size());
            ptr::copy_nonoverlapping(old.as_ptr(), new.as_ptr(), kept);
            free(old.as_ptr().cast());
        }
    }
    Ok(NonNull::slice_from_raw_parts(new, layout.size()))
}

macro_rules! allocator {
    ($name:ident, $allocate:ident, $free:ident, $align:expr) => {
        #[doc = concat!("The allocator behind `", stringify!($allocate), "()`.")]
        pub struct $name;

        // SAFETY: Memory stays valid until it is passed back, has the layout's size and alignment,
        // and is left alone if the call fails.
        unsafe impl Allocator for $name {
            const MIN_ALIGN: usize = $align;

            #[inline]
            unsafe fn realloc(
                old: Option<NonNull<u8>>,
                layout: Layout,
                old_layout: Layout,
                flags: Flags,
                node: NumaNode,
            ) -> Result<NonNull<[u8]>, AllocError> {
                let functions: (Allocate, Free) = (bindings::$allocate, bindings::$free);
                // SAFETY: The caller's contract is the same, and the two functions are a pair.
                unsafe { reallocate(functions, old, layout, old_layout, flags, node) }
            }
        }
    };
}

allocator!(
    Kmalloc,
    kmalloc_node,
    kfree,
    bindings::ARCH_KMALLOC_MINALIGN
);
allocator!(
    KVmalloc,
    kvmalloc_node,
    kvfree,
    bindings::ARCH_KMALLOC_MINALIGN
);
allocator!(Vmalloc, vmalloc_node, vfree, PAGE_SIZE);

impl Kmalloc {
    /// Returns the layout with its size rounded up to its alignment.
    pub fn aligned_layout(layout: Layout) -> Layout {
        layout.pad_to_align()
    }
}
