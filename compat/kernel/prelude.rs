// SPDX-License-Identifier: GPL-2.0

//! The names of 7.3's prelude that this crate has.

pub use crate::{
    alloc::{flags::*, Box, KBox, KVBox, KVVec, KVec, VBox, VVec, Vec},
    build_assert::{build_assert, build_error, const_assert, static_assert},
    current,
    error::{code::*, Error, Result},
    init::InPlaceInit,
    pr_emerg, pr_err, pr_info, pr_notice, pr_warn,
    str::CStrExt as _,
    try_init, try_pin_init, ThisModule,
};
pub use core::pin::Pin;
pub use ffi::*;
pub use macros::{fmt, kunit_tests, module, vtable};
pub use pin_init::{init, pin_data, pin_init, pinned_drop, InPlaceWrite, Init, PinInit, Zeroable};
pub use zerocopy::{FromBytes, IntoBytes};
pub use zerocopy_derive::{FromBytes, IntoBytes};
