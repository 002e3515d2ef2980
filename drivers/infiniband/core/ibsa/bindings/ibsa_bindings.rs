// SPDX-License-Identifier: GPL-2.0

//! ibsa's own headers as bindgen reads them, on top of the RDMA bindings.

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

use kernel::ffi;
pub use rdma_bindings::*;

include!(env!("GENERATED_BINDINGS"));
