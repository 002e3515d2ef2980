// SPDX-License-Identifier: GPL-2.0

//! A value that a callback hands to a thread that sleeps.

use kernel::{alloc::Flags, prelude::*, sync::Arc};
use rdma::{irq_lock::IrqLock, worker::Completion};

#[pin_data]
pub(crate) struct Mailbox<T> {
    #[pin]
    value: IrqLock<Option<T>>,
    #[pin]
    pub(crate) filled: Completion,
}

impl<T: Send> Mailbox<T> {
    pub(crate) fn new(flags: Flags) -> Result<Arc<Self>> {
        let (name, key) = rdma::lock_class!();
        Arc::pin_init(
            pin_init!(Self { value <- IrqLock::new(None, name, key), filled <- Completion::new() }),
            flags,
        )
    }

    pub(crate) fn put(&self, value: T) {
        drop(self.value.with(|slot| slot.replace(value)));
        self.filled.open();
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.value.with(Option::take)
    }
}
