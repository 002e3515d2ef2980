// SPDX-License-Identifier: GPL-2.0

//! The error codes of RDMA, on every supported kernel. The `kernel` crate lacks many of them before
//! 7.3.

use crate::bindings;
use core::num::NonZeroI32;
use kernel::error::{code, Error};

/// Stands in for the constructor that Linux 7.2 keeps private. It runs only at compile time.
#[allow(clippy::unwrap_used)]
const fn from_errno(errno: u32) -> Error {
    assert!(errno <= bindings::MAX_ERRNO);
    let negative = NonZeroI32::new(-(errno as i32)).unwrap();
    // SAFETY: The assertions below fail the build unless an `Error` is exactly its negative errno,
    // and the lines above fail the build unless the number meets the invariant of `Error`.
    unsafe { core::mem::transmute::<NonZeroI32, Error>(negative) }
}

kernel::static_assert!(matches!(from_errno(bindings::EPERM), code::EPERM));
kernel::static_assert!(matches!(from_errno(bindings::ERANGE), code::ERANGE));

macro_rules! errors {
    ($($name:ident),* $(,)?) => {$(
        #[doc = concat!("`-", stringify!($name), "`.")]
        #[allow(dead_code, unused_imports)] // Which of the two is unused depends on the kernel.
        pub const $name: Error = {
            const $name: Error = from_errno(bindings::$name);
            {
                // The kernel's own constant, if there is one, shadows the stand-in.
                use code::*;
                $name
            }
        };
    )*};
}

errors! {
    E2BIG,
    EACCES,
    EADDRINUSE,
    EADDRNOTAVAIL,
    EAGAIN,
    EBADMSG,
    EBADR,
    EBADRQC,
    EBUSY,
    ECONNREFUSED,
    EDEADLK,
    EDESTADDRREQ,
    EDOM,
    EEXIST,
    EINPROGRESS,
    EINTR,
    EINVAL,
    EIO,
    ELOOP,
    EMEDIUMTYPE,
    EMSGSIZE,
    ENETDOWN,
    ENETRESET,
    ENOBUFS,
    ENODATA,
    ENODEV,
    ENOENT,
    ENOKEY,
    ENOMEM,
    ENOPROTOOPT,
    ENOSPC,
    ENOSR,
    ENXIO,
    EOPNOTSUPP,
    EOVERFLOW,
    EPROTONOSUPPORT,
    EREMOTEIO,
    ESTALE,
    ETIMEDOUT,
}
