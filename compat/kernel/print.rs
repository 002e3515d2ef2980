// SPDX-License-Identifier: GPL-2.0

//! The `pr_*!` macros. 7.3's pass `%pA` to `printk`, which knows it only under `CONFIG_RUST`.

use crate::bindings;
use core::fmt::{self, Write};

/// A line on the stack. What does not fit is cut off.
struct Line {
    bytes: [u8; 256],
    len: usize,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (slot, byte) in self.bytes.iter_mut().skip(self.len).zip(text.bytes()) {
            *slot = byte;
            self.len += 1;
        }
        Ok(())
    }
}

#[doc(hidden)]
#[inline(never)]
pub fn log(level: u8, module: &[u8], message: fmt::Arguments<'_>) {
    let mut line = Line {
        bytes: [0; 256],
        len: 0,
    };
    let module = core::ffi::CStr::from_bytes_until_nul(module).unwrap_or_default();
    // A failed `Display` leaves a shorter line, which is still worth printing.
    let _ = line.write_fmt(message);
    // SAFETY: `module` is a C string, and the function reads at most `len` bytes of the line.
    unsafe { bindings::log_line(level, module.as_ptr().cast(), line.bytes.as_ptr(), line.len) }
}

#[doc(hidden)]
#[macro_export]
macro_rules! pr_level {
    ($level:literal, $($argument:tt)+) => {
        $crate::print::log($level, crate::__LOG_PREFIX, $crate::prelude::fmt!($($argument)+))
    };
}

/// Like `pr_emerg()` in C, with Rust's formatting.
#[macro_export]
macro_rules! pr_emerg {
    ($($argument:tt)+) => { $crate::pr_level!(0, $($argument)+) };
}

/// Like `pr_err()` in C, with Rust's formatting.
#[macro_export]
macro_rules! pr_err {
    ($($argument:tt)+) => { $crate::pr_level!(3, $($argument)+) };
}

/// Like `pr_warn()` in C, with Rust's formatting.
#[macro_export]
macro_rules! pr_warn {
    ($($argument:tt)+) => { $crate::pr_level!(4, $($argument)+) };
}

/// Like `pr_notice()` in C, with Rust's formatting.
#[macro_export]
macro_rules! pr_notice {
    ($($argument:tt)+) => { $crate::pr_level!(5, $($argument)+) };
}

/// Like `pr_info()` in C, with Rust's formatting.
#[macro_export]
macro_rules! pr_info {
    ($($argument:tt)+) => { $crate::pr_level!(6, $($argument)+) };
}
