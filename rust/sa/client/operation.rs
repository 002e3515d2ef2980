// SPDX-License-Identifier: GPL-2.0

//! What every kind of query implements.

use super::{
    context::{Context, Waiter},
    Answer, Failure, Host, Id,
};
use crate::{
    engine::{RequestOptions, TimeLimit},
    mad::{Reply, Request},
    peer::ProbeResult,
    time::{Instant, Millis},
    Error,
};

/// What became of a request.
#[derive(Clone, Copy)]
pub(super) struct Outcome<'a> {
    pub(super) reply: Result<Reply<'a>, Error>,
    /// How many invalidations there had been when it was sent.
    pub(super) serial: u64,
    /// The epoch in which it ended.
    pub(super) epoch: u32,
}

/// What all queries have.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub(super) id: Id,
    /// When the caller made it.
    pub(super) made: Instant,
    pub(super) timeout: Millis,
    pub(super) deadline: Instant,
    /// No caller waits for it.
    pub(super) background: bool,
    /// The epoch in which it last started.
    pub(super) epoch: u32,
    /// How often it has started again because of an invalidation.
    pub(super) retries: u8,
}

impl Task {
    /// After so many, an answer goes out whatever was invalidated meanwhile.
    pub(super) const RETRIES: u8 = 2;

    /// Returns whether the timeout is the caller's. A request of the local service carries none.
    pub(super) fn has_timeout(&self) -> bool {
        self.id.sequence().is_none()
    }

    /// Returns when `percent` of the caller's timeout have passed after `start`.
    pub(super) fn after_share(&self, start: Instant, percent: u32) -> Instant {
        match self.has_timeout() {
            true => start.after(self.timeout.percent(percent)),
            false => Instant::NEVER,
        }
    }

    pub(super) fn waiter(&self, tag: u32) -> Waiter {
        Waiter::Query(self.id, tag)
    }

    /// Returns the terms of a request that is made anew after a port event.
    pub(super) fn options(&self) -> RequestOptions {
        RequestOptions {
            background: self.background,
            bound: true,
            ..RequestOptions::new(TimeLimit::Until(self.deadline))
        }
    }

    /// Waits for the outcome of `request`, on those terms. It is not shared with one that was sent
    /// before the invalidation with the number `since`.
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
    /// It waits for the outcome of a request.
    Wait,
    /// It wants [`Operation::wake`] at this time.
    WakeAt(Instant),
    /// It wants [`Operation::start`] again, because of an invalidation.
    Retry,
    Done(Answer<H>),
}

pub(super) type Progress<H> = Result<Step<H>, Failure>;

/// The requests behind one answer.
pub(super) trait Operation<H: Host> {
    /// Starts, or starts again. All requests from before have been withdrawn.
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H>;

    /// Takes the outcome of the request under `tag`.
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

    /// Takes the end of its probe.
    fn hear_peer(&mut self, _cx: &mut Context<H>, _task: &mut Task, _: ProbeResult) -> Progress<H> {
        Ok(Step::Wait)
    }

    /// Returns whether it starts again after a port event, which outdates all that it has learnt.
    fn is_bound(&self) -> bool {
        true
    }

    /// Returns whether the answer, which is about to go out, still holds. If not, it starts again.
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
