// SPDX-License-Identifier: GPL-2.0

//! The [`Operation`] trait, which each kind of query implements.

use super::{
    context::{Context, WaiterKey},
    Answer, Failure, Host, Id,
};
use crate::{
    engine::{RequestOptions, TimeLimit},
    mad::{Reply, Request},
    peer::ProbeResult,
    time::{Instant, Millis},
    Error,
};

/// The reply to a request, or its error.
#[derive(Clone, Copy)]
pub(super) struct Outcome<'a> {
    pub(super) reply: Result<Reply<'a>, Error>,
    /// The invalidation serial when the request was sent.
    pub(super) serial: u64,
    /// The epoch in which the request ended.
    pub(super) epoch: u32,
}

/// The state that every kind of query has.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub(super) id: Id,
    /// When the call was made.
    pub(super) made: Instant,
    pub(super) timeout: Millis,
    pub(super) deadline: Instant,
    /// No caller waits for the query.
    pub(super) background: bool,
    /// The epoch in which the query last started.
    pub(super) epoch: u32,
    /// How often an invalidation has restarted the query.
    pub(super) retries: u8,
}

impl Task {
    /// How often invalidations can restart a query. After that, a prefetch fails, and other queries
    /// deliver their answer despite further invalidations.
    pub(super) const RETRIES: u8 = 2;

    /// Returns whether the query has its caller's timeout. A local service request has none.
    pub(super) fn has_timeout(&self) -> bool {
        self.id.sequence().is_none()
    }

    /// Returns `start` plus `percent` of the caller's timeout, or never if there is no timeout.
    pub(super) fn after_share(&self, start: Instant, percent: u32) -> Instant {
        match self.has_timeout() {
            true => start.after(self.timeout.percent(percent)),
            false => Instant::NEVER,
        }
    }

    pub(super) fn waiter(&self, tag: u32) -> WaiterKey {
        WaiterKey::Query(self.id, tag)
    }

    /// Returns the options for a request that a port event cancels, so that the query restarts.
    pub(super) fn options(&self) -> RequestOptions {
        RequestOptions {
            background: self.background,
            bound: true,
            ..RequestOptions::new(TimeLimit::Until(self.deadline))
        }
    }

    /// Submits `request` with [`Self::options`] under tag 0. The query shares no request that was
    /// sent before the invalidation serial `since`.
    pub(super) fn ask<H: Host>(
        &self,
        cx: &mut Context<H>,
        request: Request,
        since: u64,
    ) -> Progress<H> {
        let options = RequestOptions {
            since,
            ..self.options()
        };
        cx.ask(self.waiter(0), request, options)?;
        Ok(Step::Wait)
    }

    /// Gives the next step the whole timeout again.
    pub(super) fn renew_deadline(&mut self, now: Instant) {
        self.deadline = now.after(self.timeout).after(Instant::COARSEST_TICK);
    }
}

/// What a query does next.
pub(super) enum Step<H: Host> {
    /// Wait for the outcome of a request.
    Wait,
    /// Call [`Operation::wake`] at this time.
    WakeAt(Instant),
    /// Call [`Operation::start`] again, because of an invalidation.
    Retry,
    Done(Answer<H>),
}

pub(super) type Progress<H> = Result<Step<H>, Failure>;

/// The state machine of one kind of query.
pub(super) trait Operation<H: Host> {
    /// Starts or restarts the query. Its earlier requests have been withdrawn.
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H>;

    /// Handles the outcome of the request under `tag`.
    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        tag: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H>;

    /// Goes on after [`Step::WakeAt`].
    fn wake(&mut self, _cx: &mut Context<H>, _task: &mut Task) -> Progress<H> {
        Ok(Step::Wait)
    }

    /// Handles the result of the query's probe.
    fn on_probe_result(
        &mut self,
        _cx: &mut Context<H>,
        _task: &mut Task,
        _: ProbeResult,
    ) -> Progress<H> {
        Ok(Step::Wait)
    }

    /// Returns whether a port event outdates the query's progress, so that the query must restart.
    fn is_bound(&self) -> bool {
        true
    }

    /// Returns whether the answer is still valid, just before delivery. If not, the query restarts.
    fn still_holds(
        &self,
        _cx: &Context<H>,
        _task: &Task,
        _answer: &mut Result<Answer<H>, Failure>,
    ) -> bool {
        true
    }

    /// Undoes what a failure or a cancellation leaves half done.
    fn abort(&mut self, _cx: &mut Context<H>, _task: &Task) {}
}
