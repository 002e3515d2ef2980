// SPDX-License-Identifier: GPL-2.0

//! Maps the errors of the `sa` crate to errnos.

use kernel::prelude::*;
use rdma::errno;
use sa::{client::Failure, multicast::JoinError};

pub(crate) fn of(error: sa::Error) -> Error {
    of_failure(error.into())
}

pub(crate) fn of_failure(failure: Failure) -> Error {
    sa::errno_of!(failure, errno)
}

/// ib_core's multicast layer uses the first five errnos with the same meaning.
const JOIN_ERRORS: [(JoinError, Error); 13] = [
    (JoinError::Reset, errno::ENETRESET),
    (JoinError::NotReady, errno::EAGAIN),
    (JoinError::TimedOut, errno::ETIMEDOUT),
    (JoinError::NoMemory, errno::ENOMEM),
    (JoinError::Transport, errno::EIO),
    (JoinError::PortDown, errno::ENETDOWN),
    (JoinError::Refused, errno::ECONNREFUSED),
    (JoinError::OutOfRange, ERANGE),
    (JoinError::WrongPartition, errno::ENOKEY),
    (JoinError::UnknownSource, errno::ENOENT),
    (JoinError::SourceInUse, errno::EADDRINUSE),
    (JoinError::NoMlid, errno::ENOSR),
    (JoinError::PortTooSlow, errno::EMEDIUMTYPE),
];

pub(crate) fn of_join_error(join_error: JoinError) -> Error {
    JOIN_ERRORS
        .iter()
        .find(|(known, _)| *known == join_error)
        .map_or(EIO, |(_, error)| *error)
}

/// Converts an error of ib_core's multicast layer, which reports any SA status as `EINVAL`.
pub(crate) fn to_join_error(error: Error) -> JoinError {
    let found = JOIN_ERRORS
        .iter()
        .take(5)
        .find(|(_, known)| *known == error);
    found.map_or(JoinError::Refused, |(join_error, _)| *join_error)
}
