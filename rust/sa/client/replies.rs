// SPDX-License-Identifier: GPL-2.0

//! What a port caches from each reply, and the replies that are saved for further waiters.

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

/// Handles the completion of a send, and caches what the reply shows. If that finishes the
/// transaction, returns the transaction and its outcome.
pub(super) fn complete_send<'a, H: Host>(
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
                RetryReason::TimedOut | RetryReason::SmAbsent => Counter::Timeouts,
                RetryReason::Busy => Counter::Busy,
                RetryReason::Redirected => Counter::Redirects,
                RetryReason::Foreign => Counter::Foreign,
                RetryReason::Failed => Counter::SendErrors,
            });
            return None;
        }
    };
    // Any final reply but "no resources" shows that the SA is serving again.
    cx.cache.trust.sa_is_missed &= matches!(reply, Err(Error::Refused(Status::NO_RESOURCES)));
    if let Some(key) = PathKey::of(&finished.request) {
        let answer = reply.and_then(|reply| key.answer_in(&reply));
        let sa_answer = SaAnswer {
            key,
            answer,
            serial: finished.serial,
        };
        // If allocation fails, the answer is not cached and the next caller asks the SA again.
        let _ = cx.store_path(&sa_answer, BaseGuid::NOT_REQUESTED, Millis(0));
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

/// A copy of a reply, for the waiters that have yet to be served.
pub(super) struct SavedReply<H: Host> {
    pub(super) finished: Finished,
    records: Result<Records<H>, Error>,
    epoch: u32,
}

impl<H: Host> SavedReply<H> {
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
    /// The reply that is being served. It is outside the map, so that putting it back cannot fail.
    current: Option<SavedReply<H>>,
    others: H::Map<u64, SavedReply<H>>,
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
    /// How many waiters are served before the reply is saved for the rest.
    pub(super) const AT_ONCE: usize = 16;

    /// Saves a copy of a reply. Returns false if allocation fails.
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
            SavedReply {
                finished,
                records,
                epoch,
            },
        ))
        .is_ok()
    }

    pub(super) fn take(&mut self) -> Option<SavedReply<H>> {
        (self.current.take()).or_else(|| self.others.remove(&self.others.key_from(&0)?))
    }

    pub(super) fn put_back(&mut self, kept: SavedReply<H>) {
        self.current = Some(kept);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        (self.current.is_some() || self.others.key_from(&0).is_some()).then_some(Instant(0))
    }
}
