// SPDX-License-Identifier: GPL-2.0

//! Queries of one request: the one for a path, and any other.

use super::{
    burst::Member,
    context::Context,
    operation::{Operation, Outcome, Progress, Step, Task},
    Answer, Host, Observation,
};
use crate::{
    cache::{Caller, Entry, Freshness, Question},
    engine::{Terms, TimeLimit},
    mad::{Method, Records, Request},
    record::{Mask, PathRecord},
    time::{Instant, Millis},
};

/// Asks for a path, as `ib_sa_path_rec_get()` does.
pub(super) struct PathGet {
    record: PathRecord,
    mask: Mask,
    /// How many invalidations came before the call.
    began: u64,
    member: Option<Member>,
    /// Until when it waits for a port that lost its link or its SM under its burst.
    flap_ends: Option<Instant>,
}

impl PathGet {
    pub(super) fn new<H: Host>(cx: &Context<H>, record: &PathRecord, mask: Mask) -> Self {
        Self {
            record: record.masked(mask),
            mask,
            began: cx.cache.doubts.serial(),
            member: None,
            flap_ends: None,
        }
    }

    /// Finds what the caller can bear. For a connection, looking counts as an attempt.
    fn find<H: Host>(&self, cx: &Context<H>, question: &Question) -> Option<(Entry, Freshness)> {
        cx.find_path(
            question,
            Caller::of(self.mask).tolerance(cx.config.twin_max_age),
        )
    }

    fn leave_burst<H: Host>(&mut self, cx: &mut Context<H>) {
        self.member
            .take()
            .inspect(|&member| cx.bursts.leave(member));
    }

    fn ask<H: Host>(&self, cx: &mut Context<H>, task: &Task, since: u64) -> Progress<H> {
        let terms = Terms {
            since,
            ..Terms::new(TimeLimit::AsKernel(task.timeout))
        };
        let request = Request::new(Method::GET, &self.record, self.mask);
        cx.ask(task.waiter(0), request, terms)?;
        Ok(Step::Wait)
    }
}

impl<H: Host> Operation<H> for PathGet {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let Some(question) = Question::new(&self.record, self.mask) else {
            return self.ask(cx, task, self.began);
        };
        if let Some((entry, freshness)) = self.find(cx, &question) {
            cx.host.observe(Observation::Hit(&entry, freshness));
            return Ok(Step::Done(Answer::Path(entry.answer_to(&question)?)));
        }
        cx.host.observe(Observation::Miss(&question));
        // A table names every port by its GIDs in this subnet.
        if self.mask.has(PathRecord::DGID) && self.record.dgid.prefix == cx.port.base_gid.prefix {
            let (query, overlaps) = ((&self.record, self.mask), !cx.engine.is_idle());
            let joined = cx.bursts.join(task.id, query, overlaps, cx.now);
            self.member = joined.map(|(member, _)| member);
            if matches!(joined, Some((_, true))) {
                return Ok(Step::Wait);
            }
        }
        self.ask(cx, task, cx.last_doubt_about(&question))
    }

    /// Its burst has got no table, or one without this path.
    fn wake(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.leave_burst(cx);
        if cx.engine.is_waiting(task.waiter(0)) {
            return Ok(Step::Wait);
        }
        // It came while the port had an SM, so like any other it outlasts a flap or a failover.
        let is_cut_off = cx.port.sa().is_err();
        if is_cut_off && cx.now < *self.flap_ends.get_or_insert(cx.now.after(task.timeout)) {
            cx.port_in_doubt = true;
            return Ok(Step::WakeAt(cx.now.after(Millis(100))));
        }
        self.ask(cx, task, self.began)
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        _: u32,
        Outcome { reply, serial }: Outcome<'_>,
    ) -> Progress<H> {
        self.leave_burst(cx);
        let path = reply.and_then(|reply| reply.record::<PathRecord>());
        // Only the answer shows that an invalidation of a LID bore on a shared request. If that
        // request was sent after the call, it is as new as the kernel's client would have it.
        let question = Question::new(&self.record, self.mask);
        let doubted = |asked| cx.last_doubt(&asked, path.as_ref().ok()) > serial;
        if serial < self.began && question.is_some_and(doubted) {
            return self.ask(cx, task, self.began);
        }
        // A retry must not get this answer once it is old.
        if Caller::of(self.mask) == Caller::Connection {
            question.and_then(|question| self.find(cx, &question));
        }
        Ok(Step::Done(Answer::Path(path?)))
    }

    fn abort(&mut self, cx: &mut Context<H>) {
        self.leave_burst(cx);
    }

    /// The request is the caller's own, and goes to the new SA as it is.
    fn is_bound(&self) -> bool {
        false
    }
}

/// Sends a caller's request, whose reply is never taken from a cache.
pub(super) struct Exchange {
    request: Request,
    as_kernel: bool,
}

impl Exchange {
    pub(super) fn new(request: Request, as_kernel: bool) -> Self {
        Self { request, as_kernel }
    }
}

impl<H: Host> Operation<H> for Exchange {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let limit = match self.as_kernel {
            true => TimeLimit::AsKernel(task.timeout),
            false => TimeLimit::Until(task.deadline),
        };
        // Nothing tells which ports the request is about.
        let terms = Terms {
            since: cx.cache.doubts.serial(),
            ..Terms::new(limit)
        };
        cx.ask(task.waiter(0), self.request.clone(), terms)?;
        Ok(Step::Wait)
    }

    fn resume(
        &mut self,
        _: &mut Context<H>,
        _: &mut Task,
        _: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        Ok(Step::Done(Answer::Records(Records::new(&outcome.reply?)?)))
    }

    fn is_bound(&self) -> bool {
        false
    }
}
