// SPDX-License-Identifier: GPL-2.0

//! The current task, as far as waiting needs it.

use crate::{bindings, ffi::*};

/// The timeout that never ends.
pub const MAX_SCHEDULE_TIMEOUT: c_long = c_long::MAX;
pub(crate) const TASK_INTERRUPTIBLE: c_int = bindings::TASK_INTERRUPTIBLE as c_int;
pub(crate) const TASK_UNINTERRUPTIBLE: c_int = bindings::TASK_UNINTERRUPTIBLE as c_int;
pub(crate) const TASK_FREEZABLE: c_int = bindings::TASK_FREEZABLE as c_int;
pub(crate) const TASK_NORMAL: c_uint = bindings::TASK_NORMAL;

/// Whichever task calls a method.
pub struct Task;

impl Task {
    /// Returns `current`.
    #[inline]
    pub fn current_raw() -> *mut bindings::task_struct {
        // SAFETY: It works in any context.
        unsafe { bindings::get_current() }
    }

    /// Returns whether a signal waits for the task.
    #[inline]
    pub fn signal_pending(&self) -> bool {
        // SAFETY: The current task is there for as long as it runs.
        unsafe { bindings::signal_pending(Self::current_raw()) != 0 }
    }
}

/// The current task.
#[macro_export]
macro_rules! current {
    () => {
        $crate::task::Task
    };
}
