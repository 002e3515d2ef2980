// SPDX-License-Identifier: GPL-2.0

//! What a port learns from each reply, whoever waits for it.

use super::{context::Context, operation::Outcome, paths::SaAnswer, Counter, Host, Observation};
use crate::{
    cache::{BaseGuid, PathKey},
    engine::{Finished, NextStep, RetryReason, SendResult},
    lookup,
    mad::{Records, Reply},
    memory::Map,
    record::ClassPortInfo,
    time::{Instant, Millis},
    Error, Status,
};

/// Takes the end of a post. Returns its transaction and the outcome, if that is over.
pub(super) fn judge<'a, H: Host>(
    cx: &mut Context<H>,
    tid: u32,
    how: SendResult<'a>,
    micros: u32,
) -> Option<(Finished, Result<Reply<'a>, Error>)> {
    let (finished, mut reply) = match cx.engine.complete(tid, how, cx.now) {
        NextStep::Finished(finished, reply) => (finished, reply),
        NextStep::Obsolete => return None,
        NextStep::Retry(reason) => {
            cx.count(match reason {
                RetryReason::TimedOut | RetryReason::Vacant => Counter::Timeouts,
                RetryReason::Busy => Counter::Busy,
                RetryReason::Redirected => Counter::Redirects,
                RetryReason::Foreign => Counter::Foreign,
                RetryReason::Failed => Counter::SendErrors,
            });
            return None;
        }
    };
    cx.cache.trust.sa_is_missed &= matches!(reply, Err(Error::Refused(Status::NO_RESOURCES)));
    if let Some(question) = PathKey::of(&finished.request) {
        let answer = reply.and_then(|reply| question.answer_in(&reply));
        let said = SaAnswer {
            question,
            answer,
            serial: finished.serial,
        };
        // Without memory, the next caller asks again.
        let _ = cx.store_path(&said, BaseGuid::UNASKED, Millis(0));
        reply = answer.and(reply);
    } else if let Ok(reply) = &reply {
        cx.base_guids.learn(reply, &cx.port);
        if let Ok(info) = reply.record::<ClassPortInfo>() {
            cx.learn_capabilities(info);
        }
        if finished.request == lookup::all_nodes() {
            cx.base_guids.got_table(cx.now);
        }
    }
    let error = reply.err();
    if matches!(error, Some(Error::Malformed | Error::Oversized)) {
        cx.count(Counter::Malformed);
    }
    cx.host.observe(Observation::Reply { tid, error, micros });
    Some((finished, reply))
}

/// A reply that has more waiters.
pub(super) struct Kept<H: Host> {
    pub(super) finished: Finished,
    records: Result<Records<H>, Error>,
    epoch: u32,
}

impl<H: Host> Kept<H> {
    pub(super) fn outcome(&self) -> Outcome<'_> {
        Outcome {
            reply: (self.records.as_ref().map(Records::reply)).map_err(|error| *error),
            serial: self.finished.serial,
            epoch: self.epoch,
        }
    }
}

/// The replies whose waiters are too many to serve in one go.
pub(super) struct Replies<H: Host> {
    /// The one that is being served. It is here, so that putting it back needs no memory.
    current: Option<Kept<H>>,
    others: H::Map<u64, Kept<H>>,
    last: u64,
}

impl<H: Host> Default for Replies<H> {
    fn default() -> Self {
        Self {
            current: None,
            others: Default::default(),
            last: 0,
        }
    }
}

impl<H: Host> Replies<H> {
    /// So many waiters are served from the reply itself.
    pub(super) const AT_ONCE: usize = 16;

    /// Keeps a copy of a reply, unless there is no memory for that.
    pub(super) fn keep(
        &mut self,
        finished: &Finished,
        Outcome { reply, epoch, .. }: Outcome<'_>,
    ) -> bool {
        let records = reply.and_then(|reply| Records::new(&reply));
        if reply.is_ok() && records.is_err() {
            return false;
        }
        self.last = self.last.wrapping_add(1);
        let finished = finished.clone();
        (self.others.insert(
            self.last,
            Kept {
                finished,
                records,
                epoch,
            },
        ))
        .is_ok()
    }

    pub(super) fn take(&mut self) -> Option<Kept<H>> {
        (self.current.take()).or_else(|| self.others.remove(&self.others.key_from(&0)?))
    }

    pub(super) fn put_back(&mut self, kept: Kept<H>) {
        self.current = Some(kept);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        (self.current.is_some() || self.others.key_from(&0).is_some()).then_some(Instant(0))
    }
}
