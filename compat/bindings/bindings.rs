// SPDX-License-Identifier: GPL-2.0

//! The C side of the bundled `kernel` crate, as bindgen reads it from the target's headers.

#![no_std]
#![allow(warnings, unsafe_op_in_unsafe_fn)]

// bindgen would make these `c_ulong` and `c_long` only by way of other typedefs.
type __kernel_size_t = usize;
type __kernel_ssize_t = isize;

include!(env!("GENERATED_BINDINGS"));

// SAFETY: It consists of integers, raw pointers and optional function pointers.
unsafe impl pin_init::Zeroable for file_operations {}
// SAFETY: It consists of integers and raw pointers.
unsafe impl pin_init::Zeroable for miscdevice {}

#[cfg(CONFIG_COMPAT)]
pub const compat_ptr_ioctl: Option<unsafe extern "C" fn(*mut file, u32, usize) -> isize> =
    Some(compat_ioctl);
