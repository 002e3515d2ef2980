// SPDX-License-Identifier: GPL-2.0

//! The errno of each failure of the protocol.

use kernel::prelude::*;
use rdma::errno;
use sa::{client::Failure, multicast::Setback, Status};

pub(crate) fn of(error: sa::Error) -> Error {
    match error {
        sa::Error::Refused(status) => of_status(status),
        sa::Error::TimedOut => errno::ETIMEDOUT,
        sa::Error::Malformed => errno::EBADMSG,
        sa::Error::Oversized => errno::EMSGSIZE,
        sa::Error::Transport => EIO,
        sa::Error::QueueFull => errno::ENOBUFS,
        sa::Error::NoMemory => ENOMEM,
        sa::Error::Duplicate => EEXIST,
        sa::Error::Cancelled => EINTR,
        sa::Error::PortDown => errno::ENETDOWN,
        sa::Error::NoSubnetManager => EAGAIN,
        sa::Error::Removed => ENODEV,
    }
}

pub(crate) fn of_failure(failure: Failure) -> Error {
    match failure {
        Failure::Sa(error) => of(error),
        Failure::Invalid => EINVAL,
        Failure::NotFound => ENOENT,
        Failure::NoPKey => errno::ENOKEY,
        Failure::NoSpace => ENOSPC,
        Failure::Unsupported => errno::EOPNOTSUPP,
        Failure::Outdated => errno::ESTALE,
        Failure::Overflow => errno::EOVERFLOW,
    }
}

fn of_status(status: Status) -> Error {
    match status {
        Status::BUSY => EBUSY,
        Status::REDIRECT => errno::ELOOP,
        Status::BAD_VERSION => errno::EPROTONOSUPPORT,
        Status::UNSUPPORTED_METHOD => errno::EOPNOTSUPP,
        Status::UNSUPPORTED_ATTRIBUTE => errno::ENOPROTOOPT,
        Status::INVALID_FIELD => errno::EBADRQC,
        Status::NO_RESOURCES => errno::ENOSR,
        Status::REQUEST_INVALID => errno::EBADR,
        Status::NO_RECORDS => ENXIO,
        Status::TOO_MANY_RECORDS => E2BIG,
        Status::INVALID_GID => errno::EADDRNOTAVAIL,
        Status::INSUFFICIENT_COMPONENTS => errno::EDESTADDRREQ,
        Status::DENIED => EACCES,
        Status::PRIORITY_SUGGESTED => EDOM,
        _ => errno::EREMOTEIO,
    }
}

/// The first five are also what ib_core's multicast layer means by their errno.
const SETBACKS: [(Setback, Error); 13] = [
    (Setback::Reset, errno::ENETRESET),
    (Setback::NotReady, EAGAIN),
    (Setback::TimedOut, errno::ETIMEDOUT),
    (Setback::NoMemory, ENOMEM),
    (Setback::Transport, EIO),
    (Setback::PortDown, errno::ENETDOWN),
    (Setback::Refused, errno::ECONNREFUSED),
    (Setback::OutOfRange, ERANGE),
    (Setback::WrongPartition, errno::ENOKEY),
    (Setback::UnknownSource, ENOENT),
    (Setback::SourceInUse, errno::EADDRINUSE),
    (Setback::NoMlid, errno::ENOSR),
    (Setback::PortTooSlow, errno::EMEDIUMTYPE),
];

pub(crate) fn of_setback(setback: Setback) -> Error {
    SETBACKS
        .iter()
        .find(|(known, _)| *known == setback)
        .map_or(EIO, |(_, error)| *error)
}

/// Reads an error of the multicast layer, which reports every status of the SA as `EINVAL`.
pub(crate) fn to_setback(error: Error) -> Setback {
    let found = SETBACKS.iter().take(5).find(|(_, known)| *known == error);
    found.map_or(Setback::Refused, |(setback, _)| *setback)
}
