// SPDX-License-Identifier: GPL-2.0

//! Queries for paths, address handle attributes and other records, with a callback or blocking.

use super::{Call, Query, Sa};
use crate::{ah::Ah, host::Host};
use kernel::{alloc::Flags, prelude::*};
use sa::{
    cache::{Destination, Resolution},
    client::{Answer, Command, Purpose},
    mad::{self, Reply, Request},
    record::{Mask, PathRecord},
    time::Millis,
};

/// A copy of the records in a reply.
pub struct Records(mad::Records<Host>);

impl Records {
    /// Returns the reply, from which the records can be read.
    pub fn reply(&self) -> Reply<'_> {
        self.0.reply()
    }
}

/// The error for an answer of the wrong variant. It cannot occur: each command has one variant.
pub(super) const OTHER_ANSWER: Error = EIO;

pub(crate) fn path_in(answer: Result<Answer<Host>>) -> Result<PathRecord> {
    match answer? {
        Answer::Path(path) => Ok(path),
        _ => Err(OTHER_ANSWER),
    }
}

pub(crate) fn records_in(answer: Result<Answer<Host>>) -> Result<Records> {
    match answer? {
        Answer::Records(records) => Ok(Records(records)),
        _ => Err(OTHER_ANSWER),
    }
}

pub(crate) fn ah_in(ib_port: rdma::Port<'_>, answer: Result<Answer<Host>>) -> Result<Ah<'_>> {
    match answer? {
        Answer::Resolved(resolution, _) => Ah::of_path(ib_port, &resolution, None),
        _ => Err(OTHER_ANSWER),
    }
}

impl<'p> Sa<'p> {
    /// Queries the path that matches `record` in the components of `mask`. A cached path needs a
    /// confirmation by the SA or the peer: see [`sa::cache::Caller`]. As in `ib_sa_path_rec_get()`,
    /// `timeout` starts when the request is sent.
    ///
    /// Works in any context that `flags` allow. `callback` runs exactly once, and never inside this
    /// call.
    pub fn path(
        &self,
        record: &PathRecord,
        mask: Mask,
        timeout: Millis,
        flags: Flags,
        callback: impl FnOnce(Result<PathRecord>) + Send + 'static,
    ) -> Result<Query> {
        let call = Call::new(Command::Path(*record, mask), timeout, flags);
        self.start(call, |_, answer| callback(path_in(answer)))
    }

    /// Sends any request, such as one for service records. Otherwise like [`Self::path`].
    pub fn request(
        &self,
        request: Request,
        timeout: Millis,
        flags: Flags,
        callback: impl FnOnce(Result<Records>) + Send + 'static,
    ) -> Result<Query> {
        let call = Call::new(Command::Compatible(request), timeout, flags);
        self.start(call, |_, answer| callback(records_in(answer)))
    }

    /// Sends any request, and sleeps for at most `timeout` until it is answered.
    pub fn request_wait(&self, request: Request, timeout: Millis) -> Result<Records> {
        records_in(self.wait(Command::Request(request), timeout))
    }

    /// Resolves a destination, and sleeps for the SA if need be.
    pub fn resolve_ah_wait(&self, destination: &Destination, timeout: Millis) -> Result<Ah<'p>> {
        let command = Command::Resolve(*destination, Purpose::Send);
        ah_in(self.ib_port, self.wait(command, timeout))
    }

    /// Resolves a destination within `timeout`. Otherwise like [`Self::path`].
    pub fn resolve_ah_async(
        &self,
        destination: &Destination,
        timeout: Millis,
        flags: Flags,
        callback: impl FnOnce(Result<Ah<'_>>) + Send + 'static,
    ) -> Result<Query> {
        let call = Call::new(
            Command::Resolve(*destination, Purpose::Send),
            timeout,
            flags,
        );
        self.start(call, |ib_port, answer| callback(ah_in(ib_port, answer)))
    }

    /// Resolves a destination for netlink, which also reports the PathRecord. Sleeps.
    pub(crate) fn resolve(
        &self,
        destination: &Destination,
        purpose: Purpose,
        timeout: Millis,
    ) -> Result<Resolution> {
        match self.wait(Command::Resolve(*destination, purpose), timeout)? {
            Answer::Resolved(resolution, _) => Ok(resolution),
            _ => Err(OTHER_ANSWER),
        }
    }
}
