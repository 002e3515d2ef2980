// SPDX-License-Identifier: GPL-2.0

//! A counted reference to a `struct device`.

use crate::{bindings, sync::aref::AlwaysRefCounted};
use core::ptr::NonNull;

crate::absent::opaque!(Device, from_raw, device);

// SAFETY: Any thread can drop a reference to a device.
unsafe impl Send for Device {}
// SAFETY: A shared reference only changes the count, which is atomic.
unsafe impl Sync for Device {}

// SAFETY: The driver core frees a device only when its last reference is put.
unsafe impl AlwaysRefCounted for Device {
    fn inc_ref(&self) {
        // SAFETY: The borrow shows that the count is not zero.
        unsafe { bindings::get_device(self.0.get()) };
    }

    unsafe fn dec_ref(device: NonNull<Self>) {
        // SAFETY: The caller gives up a reference that it owns.
        unsafe { bindings::put_device(device.cast().as_ptr()) }
    }
}
