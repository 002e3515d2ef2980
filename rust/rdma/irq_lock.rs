// SPDX-License-Identifier: GPL-2.0

//! A spinlock for any context. Linux 7.2 has no `SpinLockIrq`.

use crate::bindings;
use core::cell::UnsafeCell;
use kernel::{prelude::*, sync::LockClassKey, types::Opaque};

/// Makes the initialiser of an [`IrqLock`] with a lock class of its own.
#[macro_export]
macro_rules! new_irq_lock {
    ($value:expr) => {
        $crate::irq_lock::IrqLock::new(
            $value,
            kernel::optional_name!(),
            kernel::static_lock_class!(),
        )
    };
}

/// A spinlock that disables interrupts.
///
/// It has no guard: guards can be dropped out of order, which would enable interrupts too early.
///
/// # Examples
///
/// ```
/// use rdma::{irq_lock::IrqLock, new_irq_lock};
///
/// fn counter() -> Result<Pin<KBox<IrqLock<u64>>>> {
///     let counter: Pin<KBox<IrqLock<u64>>> = KBox::pin_init(new_irq_lock!(0), GFP_KERNEL)?;
///     counter.with(|count| *count += 1);
///     Ok(counter)
/// }
/// ```
#[pin_data]
pub struct IrqLock<T> {
    #[pin]
    lock: Opaque<bindings::spinlock_t>,
    value: UnsafeCell<T>,
}

// SAFETY: The lock is held only within `with`, which borrows it, so it never moves to another
// thread while it is held. `T` is `Send`.
unsafe impl<T: Send> Send for IrqLock<T> {}
// SAFETY: The lock hands the value to one thread at a time.
unsafe impl<T: Send> Sync for IrqLock<T> {}

impl<T> IrqLock<T> {
    /// Makes the initialiser. See [`new_irq_lock`].
    pub fn new(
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
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: `new` initialised the lock, and it is pinned.
        let flags = unsafe { bindings::rdma_helper_spin_lock_irqsave(self.lock.get()) };
        // SAFETY: This thread holds the lock, and the borrow cannot outlive the call of `f`.
        let result = f(unsafe { &mut *self.value.get() });
        // SAFETY: This call took the lock above, and `flags` is the state that it saved then.
        unsafe { bindings::rdma_helper_spin_unlock_irqrestore(self.lock.get(), flags) };
        result
    }
}
