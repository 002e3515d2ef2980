// SPDX-License-Identifier: GPL-2.0

//! `WARN_ON()`. 7.3's writes the bug table itself, whose layout differs between kernels.

/// Reports a kernel warning if the condition holds, and returns the condition.
#[macro_export]
macro_rules! warn_on {
    ($condition:expr) => {{
        let condition: bool = $condition;
        if condition {
            $crate::bug::warn($crate::optional_name!());
        }
        condition
    }};
}

#[doc(hidden)]
#[cold]
pub fn warn(place: &core::ffi::CStr) {
    // SAFETY: The function only prints the C string.
    unsafe { crate::bindings::warn_at(place.as_ptr().cast()) }
}
