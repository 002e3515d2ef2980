// SPDX-License-Identifier: GPL-2.0

//! Conversations of one request: any at all, and the one for a path.

use crate::{
    ffi,
    port::{Local, Sa},
    query::{Conversation, Heard, Query, Step},
};
use kernel::{alloc::Flags, prelude::*};
use rdma::{alloc::NOWAIT, rcu};
use sa::{
    cache::{Question, Tolerance},
    mad::{Attribute, Method, Reply, Request},
    record::{Mask, PathRecord},
    time::Millis,
};

/// A copy of the records in a reply.
pub struct Records {
    attribute: Attribute,
    stride: usize,
    data: KVVec<u8>,
}

impl Records {
    /// Reads them.
    pub fn reply(&self) -> Result<Reply<'_>, sa::Error> {
        Reply::table(self.attribute, self.stride, &self.data)
    }
}

/// Lends the outcome of an [`Exchange`] to the protocol crate.
pub(crate) fn as_reply(outcome: &Result<Records, sa::Error>) -> Result<Reply<'_>, sa::Error> {
    outcome.as_ref().map_err(|error| *error)?.reply()
}

/// A request, whose reply is never taken from the cache.
pub(crate) struct Exchange(pub(crate) Request);

impl Conversation for Exchange {
    type Answer = Records;

    fn advance(&mut self, _: Local<'_, '_>, heard: Heard<'_>) -> Result<Step<Records>, sa::Error> {
        let Some(reply) = heard.transpose()? else {
            return Ok(Step::Ask(self.0.clone()));
        };
        let ((stride, bytes), mut data) = (reply.parts(), KVVec::new());
        data.extend_from_slice(bytes, NOWAIT)
            .map_err(|_| sa::Error::NoMemory)?;
        Ok(Step::Done(Records {
            attribute: reply.attribute(),
            stride,
            data,
        }))
    }
}

/// Asks for a path on behalf of a caller who cannot be told that it is stale.
pub(crate) struct PathGet {
    record: PathRecord,
    mask: Mask,
}

impl PathGet {
    pub(crate) fn new(record: &PathRecord, mask: Mask) -> Self {
        Self {
            record: record.masked(mask),
            mask,
        }
    }
}

impl Conversation for PathGet {
    type Answer = PathRecord;

    fn advance(
        &mut self,
        at: Local<'_, '_>,
        heard: Heard<'_>,
    ) -> Result<Step<PathRecord>, sa::Error> {
        match (heard.transpose()?, Question::new(&self.record, self.mask)) {
            (Some(reply), Some(question)) => return question.answer_in(&reply).map(Step::Done),
            (Some(reply), None) => return reply.record().map(Step::Done),
            (None, Some(question)) => {
                let (guard, young) = (
                    rcu::read_lock(),
                    Tolerance::Younger(ffi::params::twin_max_age()),
                );
                if let Some((slot, freshness)) = at.find_path(&guard, &question, young) {
                    at.count_hit(slot, freshness);
                    return slot.entry.answer_to(&question).map(Step::Done);
                }
                at.count_miss(&question);
            }
            (None, None) => {}
        }
        Ok(Step::Ask(Request::new(
            Method::GET,
            &self.record,
            self.mask,
        )))
    }
}

impl Sa<'_> {
    /// Asks for the path that has the fields of `record` which `mask` names. A cached answer is
    /// younger than the last port event and than the parameter `twin_max_age_ms`.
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
        self.start(PathGet::new(record, mask), timeout, flags, |_, path| {
            callback(path)
        })
    }

    /// Sends any request, such as one for service records. Otherwise like [`Self::path`].
    pub fn request(
        &self,
        request: Request,
        timeout: Millis,
        flags: Flags,
        callback: impl FnOnce(Result<Records>) + Send + 'static,
    ) -> Result<Query> {
        self.start(Exchange(request), timeout, flags, |_, records| {
            callback(records)
        })
    }

    /// Sends any request, and sleeps until it is answered.
    pub fn request_wait(&self, request: Request, timeout: Millis) -> Result<Records> {
        self.wait(Exchange(request), timeout)
    }
}
