// SPDX-License-Identifier: GPL-2.0

//! The RDMA headers as bindgen reads them, on top of the kernel's own bindings.
//!
//! bindgen asserts the size and the offsets of each struct, so a type that `kernel::bindings` has
//! only as a stub cannot go unnoticed.

#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

pub use kernel::bindings::*;
use kernel::ffi;

include!(env!("GENERATED_BINDINGS"));
