// SPDX-License-Identifier: GPL-2.0

//! A spinlock for any context.

use kernel::{prelude::*, sync::LockClassKey};

// The provider crate includes this file by `#[path]`, so the submodule needs an explicit path.
#[cfg(NO_SPINLOCK_IRQ)]
#[path = "irq_lock/stand_in.rs"]
mod stand_in;

#[cfg(not(NO_SPINLOCK_IRQ))]
use kernel::sync::SpinLockIrq;
#[cfg(NO_SPINLOCK_IRQ)]
use stand_in::SpinLockIrq;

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
/// It has no guard: before Linux 7.3, guards dropped out of order would enable interrupts too
/// early.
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
    lock: SpinLockIrq<Movable<T>>,
}

/// The value is never pinned, whatever its type.
struct Movable<T>(T);

impl<T> Unpin for Movable<T> {}

impl<T> IrqLock<T> {
    /// Makes the initialiser. See [`new_irq_lock`].
    pub fn new(
        value: T,
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            lock <- SpinLockIrq::new(Movable(value), name, key),
        })
    }

    /// Runs `f`, which must not sleep, under the lock.
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        #[cfg(NO_SPINLOCK_IRQ)]
        return self.lock.with(|value| f(&mut value.0));
        #[cfg(not(NO_SPINLOCK_IRQ))]
        f(&mut self.lock.lock().0)
    }
}
