// SPDX-License-Identifier: GPL-2.0

//! Wakes a thread from any context. The `kernel` crate's `Completion` can be completed only once.

use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    task::MAX_SCHEDULE_TIMEOUT,
    time::{msecs_to_jiffies, Jiffies},
    types::Opaque,
};

/// Lets one wait end for each time that it is rung.
#[pin_data]
pub struct Doorbell {
    #[pin]
    completion: Opaque<bindings::completion>,
}

// SAFETY: A completion belongs to no thread.
unsafe impl Send for Doorbell {}
// SAFETY: A completion has a lock of its own.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    /// Makes the initialiser.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: The slot is writable.
            completion <- Opaque::ffi_init(|slot| unsafe { bindings::init_completion(slot) }),
        })
    }

    /// Ends a wait, now or later.
    pub fn ring(&self) {
        // SAFETY: The completion is initialised.
        unsafe { bindings::complete(self.completion.get()) }
    }

    /// Sleeps until the bell rings, a signal comes, or the milliseconds have passed.
    pub fn wait(&self, milliseconds: Option<u32>) -> Result {
        let jiffies = milliseconds.map_or(MAX_SCHEDULE_TIMEOUT as Jiffies, msecs_to_jiffies);
        // SAFETY: The completion is initialised.
        let left = unsafe {
            bindings::wait_for_completion_interruptible_timeout(self.completion.get(), jiffies)
        };
        to_result(left.min(0) as c_int)
    }
}
