// SPDX-License-Identifier: GPL-2.0

//! Paths, address handle attributes and any other records, by callback or by sleeping.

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

/// Each command has one kind of answer, so the functions below never give this.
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

pub(crate) fn ah_in(link: rdma::Port<'_>, answer: Result<Answer<Host>>) -> Result<Ah<'_>> {
    match answer? {
        Answer::Resolved(resolution, _) => Ah::of_path(link, &resolution, None),
        _ => Err(OTHER_ANSWER),
    }
}

impl<'l> Sa<'l> {
    /// Asks for the path that has the fields of `record` which `mask` names. The SA or the peer
    /// confirms it first: see [`sa::cache::Caller`]. `timeout` means
    /// what it means to `ib_sa_path_rec_get()`: it starts when the request is sent.
    ///
    /// Works in any context that `flags` allow. `callback` runs exactly once, and not in this call.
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
    pub fn resolve_ah_wait(&self, destination: &Destination, timeout: Millis) -> Result<Ah<'l>> {
        let command = Command::Resolve(*destination, Purpose::Send);
        ah_in(self.link, self.wait(command, timeout))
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
        self.start(call, |link, answer| callback(ah_in(link, answer)))
    }

    /// Resolves a destination for an operator, who wants the record too. Sleeps.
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
