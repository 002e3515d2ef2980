// SPDX-License-Identifier: GPL-2.0

//! The memory of the calling process.
//!
//! The adapter pins pages itself, because `ib_umem` has another interface and another module from
//! one kernel to the next. So `RLIMIT_MEMLOCK` does not apply.

use kernel::{page::PAGE_SIZE, prelude::*};

/// The largest region that a process can register.
pub(crate) const MAX_USER_REGION: u64 = 1 << 31;

extern "C" {
    fn provider_helper_pin_page(address: u64, writable: bool) -> u64;
    fn provider_helper_unpin_page(kernel_address: u64, dirty: bool);
    fn provider_helper_copy_from_user(to: *mut u8, from: u64, length: usize) -> bool;
}

/// Fills `to` from the process's `address`. It sleeps.
pub(crate) fn read(address: u64, to: &mut [u8]) -> Result {
    // SAFETY: `to` is writable for its length, and the helper checks `address`.
    let copied = unsafe { provider_helper_copy_from_user(to.as_mut_ptr(), address, to.len()) };
    copied.then_some(()).ok_or(EFAULT)
}

/// Pages that stay in memory, even if their process unmaps them or ends. Dropping them sleeps.
///
/// # Invariants
///
/// Each of `addresses` is the kernel address of a page on which this holds a pin, for writing if
/// `writable`.
pub(crate) struct PinnedPages {
    addresses: KVVec<u64>,
    writable: bool,
}

impl PinnedPages {
    /// Pins each page that has some of the `length` bytes from `start`. It sleeps.
    pub(crate) fn new(start: u64, length: u64, writable: bool) -> Result<Self> {
        if !(1..=MAX_USER_REGION).contains(&length) {
            return Err(EINVAL);
        }
        let end = start.checked_add(length).ok_or(EINVAL)?;
        let first = start & !(PAGE_SIZE as u64 - 1);
        let count = ((end - first) as usize).div_ceil(PAGE_SIZE);
        let mut this = Self {
            addresses: KVVec::with_capacity(count, GFP_KERNEL)?,
            writable,
        };
        for page in (first..end).step_by(PAGE_SIZE) {
            // SAFETY: The helper checks the address.
            match unsafe { provider_helper_pin_page(page, writable) } {
                0 => return Err(EFAULT),
                // There is room for every page, so this cannot fail and lose a pin.
                address => this.addresses.push(address, GFP_KERNEL)?,
            }
        }
        Ok(this)
    }

    pub(crate) fn addresses(&self) -> &[u64] {
        &self.addresses
    }
}

impl Drop for PinnedPages {
    fn drop(&mut self) {
        for &address in &self.addresses {
            // SAFETY: By the invariant this holds a pin on the page, and it is not used again.
            unsafe { provider_helper_unpin_page(address, self.writable) };
        }
    }
}
