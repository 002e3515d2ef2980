// SPDX-License-Identifier: GPL-2.0

//! The error codes that the `kernel` crate of Linux 7.2 has no constants for.

use crate::bindings;
use core::{mem::transmute, num::NonZeroI32};
use kernel::error::Error;

macro_rules! errors {
    ($($name:ident),* $(,)?) => {$(
        #[doc = concat!("`-", stringify!($name), "`.")]
        // SAFETY: `Error` has one field, a `NonZeroI32` that must be a negative errno. It has
        // that field's size, which `transmute` checks, and so its layout.
        pub const $name: Error = unsafe {
            transmute::<NonZeroI32, Error>(NonZeroI32::new_unchecked(-(bindings::$name as i32)))
        };
    )*};
}

errors! {
    EADDRINUSE,
    EADDRNOTAVAIL,
    EBADMSG,
    EBADR,
    EBADRQC,
    ECONNREFUSED,
    EDEADLK,
    EDESTADDRREQ,
    EINPROGRESS,
    ELOOP,
    EMEDIUMTYPE,
    EMSGSIZE,
    ENETDOWN,
    ENETRESET,
    ENOBUFS,
    ENODATA,
    ENOKEY,
    ENOPROTOOPT,
    ENOSR,
    EOPNOTSUPP,
    EOVERFLOW,
    EPROTONOSUPPORT,
    EREMOTEIO,
    ESTALE,
    ETIMEDOUT,
}
