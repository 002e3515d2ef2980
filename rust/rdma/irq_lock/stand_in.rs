// SPDX-License-Identifier: GPL-2.0

//! Stands in for the `SpinLockIrq` that kernels before 7.3 lack.

use crate::bindings;
use core::cell::UnsafeCell;
use kernel::{prelude::*, sync::LockClassKey, types::Opaque};

#[pin_data]
pub(super) struct SpinLockIrq<T> {
    #[pin]
    lock: Opaque<bindings::spinlock_t>,
    value: UnsafeCell<T>,
}

// SAFETY: The lock is held only within `with`, which borrows it, so it never moves to another
// thread while it is held. `T` is `Send`.
unsafe impl<T: Send> Send for SpinLockIrq<T> {}
// SAFETY: The lock hands the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLockIrq<T> {}

impl<T> SpinLockIrq<T> {
    pub(super) fn new(
        value: T,
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: The slot is writable, and the name and the key live for ever.
            lock <- Opaque::ffi_init(|slot| unsafe {
                bindings::__spin_lock_init(slot, name.as_char_ptr(), key.as_ptr())
            }),
            value: UnsafeCell::new(value),
        })
    }

    /// Runs `f`, which must not sleep, under the lock.
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: `new` initialised the lock, and it is pinned.
        let flags = unsafe { bindings::rdma_helper_spin_lock_irqsave(self.lock.get()) };
        // SAFETY: This thread holds the lock, and the borrow cannot outlive the call of `f`.
        let result = f(unsafe { &mut *self.value.get() });
        // SAFETY: This call took the lock above, and `flags` is the state that it saved then.
        unsafe { bindings::rdma_helper_spin_unlock_irqrestore(self.lock.get(), flags) };
        result
    }
}
