// SPDX-License-Identifier: GPL-2.0

//! The errno of each failure, which the module and the command must agree on.

/// Gives the errno of a [`Failure`](crate::client::Failure).
///
/// The kernel and libc have different types for errnos, so this is a macro. `$errno` is the
/// module that has the constants.
#[macro_export]
macro_rules! errno_of {
    ($failure:expr, $errno:ident) => {{
        use $crate::{client::Failure, Error, Status};
        match $failure {
            Failure::Sa(Error::Refused(Status::BUSY)) => $errno::EBUSY,
            Failure::Sa(Error::Refused(Status::REDIRECT)) => $errno::ELOOP,
            Failure::Sa(Error::Refused(Status::BAD_VERSION)) => $errno::EPROTONOSUPPORT,
            Failure::Sa(Error::Refused(Status::UNSUPPORTED_METHOD)) => $errno::EOPNOTSUPP,
            Failure::Sa(Error::Refused(Status::UNSUPPORTED_ATTRIBUTE)) => $errno::ENOPROTOOPT,
            Failure::Sa(Error::Refused(Status::INVALID_FIELD)) => $errno::EBADRQC,
            Failure::Sa(Error::Refused(Status::NO_RESOURCES)) => $errno::ENOSR,
            Failure::Sa(Error::Refused(Status::REQUEST_INVALID)) => $errno::EBADR,
            Failure::Sa(Error::Refused(Status::NO_RECORDS)) => $errno::ENXIO,
            Failure::Sa(Error::Refused(Status::TOO_MANY_RECORDS)) => $errno::E2BIG,
            Failure::Sa(Error::Refused(Status::INVALID_GID)) => $errno::EADDRNOTAVAIL,
            Failure::Sa(Error::Refused(Status::INSUFFICIENT_COMPONENTS)) => $errno::EDESTADDRREQ,
            Failure::Sa(Error::Refused(Status::DENIED)) => $errno::EACCES,
            Failure::Sa(Error::Refused(Status::PRIORITY_SUGGESTED)) => $errno::EDOM,
            Failure::Sa(Error::Refused(_)) => $errno::EREMOTEIO,
            Failure::Sa(Error::TimedOut) => $errno::ETIMEDOUT,
            Failure::Sa(Error::Malformed) => $errno::EBADMSG,
            Failure::Sa(Error::Oversized) => $errno::EMSGSIZE,
            Failure::Sa(Error::Transport) => $errno::EIO,
            Failure::Sa(Error::QueueFull) => $errno::ENOBUFS,
            Failure::Sa(Error::NoMemory) => $errno::ENOMEM,
            Failure::Sa(Error::Duplicate) => $errno::EEXIST,
            Failure::Sa(Error::Cancelled) => $errno::EINTR,
            Failure::Sa(Error::PortDown) => $errno::ENETDOWN,
            Failure::Sa(Error::NoSubnetManager) => $errno::EAGAIN,
            Failure::Sa(Error::Removed) => $errno::ENODEV,
            Failure::Invalid => $errno::EINVAL,
            Failure::NotFound => $errno::ENOENT,
            Failure::NoPKey => $errno::ENOKEY,
            Failure::NoSpace => $errno::ENOSPC,
            Failure::Unsupported => $errno::EOPNOTSUPP,
            Failure::Outdated => $errno::ESTALE,
            Failure::Overflow => $errno::EOVERFLOW,
        }
    }};
}
