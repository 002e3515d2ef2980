// SPDX-License-Identifier: GPL-2.0

//! A query for one path, from a caller of `ibsa_path_rec_get()` or from the local service.

use super::{
    confirmation::{self, Confirmation, PATH, QOS},
    context::Context,
    operation::{Operation, Outcome, Progress, Step, Task},
    Answer, Counter, Failure, Host, Observation,
};
use crate::{
    cache::{Caller, Entry, Fit, Freshness, Known, PathKey, Scope},
    engine::{RequestOptions, SaState, TimeLimit},
    mad::{Method, Request},
    peer::ProbeResult,
    record::{Mask, PathRecord},
    time::{Instant, Millis},
    Error,
};

/// The tag under which a query is shown the record for its destination in a table.
pub(super) const TABLE: u32 = 2;

/// For how long the SA may answer nothing before a request of the local service goes back to the
/// kernel's client. Only that knows the caller's timeout, so a query fails this much later.
const LOCAL_PATIENCE: Millis = Millis(1_800);
/// However well the SA answers others, such a request goes back after this long.
const LOCAL_LIMIT: Millis = Millis(55_000);
/// So does one that still waits to be sent, once a request has left that came this much later. It
/// may have been cancelled, which only the kernel knows, and must not starve if it has not.
const OVERTAKEN_BY: Millis = Millis(500);

/// Returns the entry that a caller can have without any request.
pub(super) fn cached<H: Host>(
    cx: &Context<H>,
    question: &PathKey,
    caller: Caller,
) -> Option<(Entry, Freshness)> {
    let found = cx.find_path(question, caller.max_age(cx.config.twin_max_age));
    // A ULP may hear of a port event before ibsa does, and cannot be told of it later.
    found.filter(|_| !cx.host.is_dispatching_event())
}

/// Asks for a path, as `ib_sa_path_rec_get()` does.
pub(super) struct PathGet {
    record: PathRecord,
    mask: Mask,
    /// How many invalidations came before the call.
    serial: u64,
    /// When the query last started, and whether the SA was silent then.
    taken: (Instant, bool),
    /// Whether the port had an SM when the caller came.
    accepted: bool,
    confirmation: Confirmation,
    /// It may share the request of a caller with another ServiceID, and whether it does.
    any_service: bool,
    shares_service: bool,
    in_burst: bool,
}

impl PathGet {
    pub(super) fn new<H: Host>(cx: &Context<H>, record: &PathRecord, mask: Mask) -> Self {
        Self {
            record: record.masked(mask),
            mask,
            serial: cx.cache.invalidations.serial(),
            taken: Default::default(),
            accepted: cx.port.sa().is_ok(),
            confirmation: Confirmation::default(),
            any_service: mask.has(PathRecord::SERVICE_ID),
            shares_service: false,
            in_burst: false,
        }
    }

    fn begin<H: Host>(&mut self, cx: &Context<H>) {
        self.taken = (cx.now, cx.engine.sa_state() == SaState::Silent);
        self.confirmation = Confirmation::default();
    }

    fn question(&self) -> Option<PathKey> {
        PathKey::new(&self.record, self.mask)
    }

    /// Requests the path. It shares no request from before the invalidation `since`.
    fn ask<H: Host>(&mut self, cx: &mut Context<H>, task: &Task, since: u64) -> Result<(), Error> {
        let limit = match task.has_timeout() {
            true => TimeLimit::AsKernel(task.timeout),
            false => TimeLimit::Local,
        };
        let options = RequestOptions {
            since,
            any_service: self.any_service && cx.sa_has_qos() == Some(false),
            accepted: self.accepted,
            ..RequestOptions::new(limit)
        };
        // A table names every port by its GIDs in this subnet.
        let fits_table = self.question().is_some_and(|question| question.is_plain())
            && self.record.traffic_class == 0
            && self.record.sgid == cx.port.base_gid
            && self.record.dgid.prefix == cx.port.base_gid.prefix;
        if fits_table && !self.in_burst && !cx.engine.is_idle() {
            let chance = cx.jitter.draw() as u8;
            self.in_burst = cx.burst.join(self.record.dgid.guid, task.id, chance);
        }
        let request = Request::new(Method::GET, &self.record, self.mask);
        self.shares_service = cx.share(task.waiter(PATH), request, options)? && options.any_service;
        Ok(())
    }

    /// Returns when a request of the local service is better left to the kernel's client.
    fn gives_up_at<H: Host>(&self, cx: &Context<H>, task: &Task) -> Instant {
        if task.has_timeout() {
            return Instant::NEVER;
        }
        let (taken, was_silent) = self.taken;
        // A known peer's probes take longer than the short wait for a silent SA.
        let hopeless = was_silent && !self.confirmation.has_probes_left();
        let patience = confirmation::sa_patience(cx, hopeless, LOCAL_PATIENCE);
        let last_sign = taken.max(cx.engine.last_answer().unwrap_or_default());
        let probe = cx.probes.overdue_at(task.id).unwrap_or_default();
        (last_sign.after(patience).max(probe)).min(task.made.after(LOCAL_LIMIT))
    }

    /// Returns when to look again whether newer requests of the local service keep this one from
    /// being sent, or an error if they do.
    fn check_overtaken<H: Host>(&self, cx: &Context<H>, task: &Task) -> Result<Instant, Error> {
        let waiter = task.waiter(PATH);
        if task.has_timeout() || !cx.engine.is_waiting(waiter) || cx.engine.is_posted(waiter) {
            return Ok(Instant::NEVER);
        }
        let since = self.taken.0;
        let is_overtaken = cx.engine.newest_local_sent() >= since.after(OVERTAKEN_BY);
        // While the SA is silent, the peer may still confirm the path.
        if is_overtaken && cx.engine.last_answer() > Some(since) {
            return Err(Error::TimedOut);
        }
        Ok(cx.now.after(cx.now.since(since).max(OVERTAKEN_BY)))
    }

    /// Asks whoever is due.
    fn advance<H: Host>(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        if core::mem::replace(&mut task.epoch, cx.port.epoch) != cx.port.epoch {
            cx.probes.withdraw(task.id);
            self.begin(cx);
        }
        let question = self.question();
        let dispatching = cx.host.is_dispatching_event();
        let known = match &question {
            Some(question) if cx.config.twin_max_age.0 != 0 && !dispatching => cx.known(question),
            _ => Known::Nothing,
        };
        let since = question.map_or(self.serial, |question| {
            cx.last_invalidation_of_key(&question)
        });
        let mut confirmation = self.confirmation;
        let due = confirmation.advance(cx, task, known, |cx| self.ask(cx, task, since));
        self.confirmation = confirmation;
        let due = match dispatching {
            // The cache can be read again once ibsa has heard of the event.
            true => due?.min(cx.now.after(Instant::COARSEST_TICK)),
            false => due?,
        };
        let due = due.min(self.check_overtaken(cx, task)?);
        match self.gives_up_at(cx, task) {
            end if end <= cx.now => {
                // An SA that is only very slow shows so by its answer to this.
                if !self.taken.1 {
                    cx.engine.request_check();
                }
                Err(Error::TimedOut.into())
            }
            end => Ok(Step::WakeAt(due.min(end))),
        }
    }

    fn done<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        path: PathRecord,
    ) -> Progress<H> {
        self.leave_burst(cx, task);
        task.epoch = cx.port.epoch;
        Ok(Step::Done(Answer::Path(path)))
    }

    fn leave_burst<H: Host>(&mut self, cx: &mut Context<H>, task: &Task) {
        if core::mem::take(&mut self.in_burst) {
            cx.burst.leave(self.record.dgid.guid, task.id);
        }
    }

    /// Takes the outcome of its own request.
    fn hear_sa<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        let path = outcome.reply.and_then(|reply| reply.record::<PathRecord>());
        // Only the answer shows that an invalidation of a LID bore on a shared request. If that
        // request was sent after the call, it is as new as the kernel's client would have it.
        let invalidated = outcome.serial < self.serial
            && (self.question()).is_some_and(|asked| {
                cx.last_invalidation(&asked, path.as_ref().ok()) > outcome.serial
            });
        let from_the_sa = path.map_or_else(
            |error| matches!(error, Error::Refused(status) if status.is_definite()),
            |_| true,
        );
        let for_another_service = from_the_sa
            && self.shares_service
            && (cx.sa_has_qos() != Some(false) || path.is_ok_and(|path| path.echoes_qos()));
        if invalidated || for_another_service || (from_the_sa && outcome.epoch != cx.port.epoch) {
            self.any_service &= !for_another_service;
            self.ask(cx, task, self.serial)?;
            return self.advance(cx, task);
        }
        match path {
            Ok(path) => {
                if self.in_burst {
                    cx.burst.count_answer();
                }
                self.done(cx, task, path)
            }
            Err(error) if self.confirmation.hear_failure(cx, error) => self.advance(cx, task),
            Err(error) => Err(error.into()),
        }
    }

    /// Takes the record for its destination from a table without a P_Key.
    fn hear_table<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        // It stays marked as a member, so that it does not join again for the same table.
        let answer = || {
            let (asked, path) = (
                self.question()?,
                outcome.reply.ok()?.record::<PathRecord>().ok()?,
            );
            let general = Scope::default().key_of_record(cx.port.base_gid, &path)?;
            let entry = Entry::new(general, Ok(path), &cx.view(), 0)?;
            let current = cx.last_invalidation(&asked, Some(&path)) <= outcome.serial;
            (current && entry.fit(&asked, true) == Some(Fit::Exact))
                .then(|| entry.answer_to(&asked).ok())?
        };
        let answer = answer();
        if !cx.engine.is_posted(task.waiter(PATH)) {
            cx.engine.withdraw(task.waiter(PATH));
            answer.inspect(|_| cx.count(Counter::FromTable));
        }
        let progress = match answer {
            Some(path) => self.done(cx, task, path),
            // In another partition the peer may now be able to confirm the path.
            None => self.advance(cx, task),
        };
        cx.burst.table_was_of_use |= answer.is_some() || !cx.engine.is_waiting(task.waiter(PATH));
        progress
    }
}

impl<H: Host> Operation<H> for PathGet {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.begin(cx);
        if let Some(question) = self.question() {
            if let Some((entry, freshness)) =
                cached(cx, &question, Caller::of(&self.record, self.mask))
            {
                cx.host.observe(Observation::Hit(&entry, freshness));
                return Ok(Step::Done(Answer::Path(entry.answer_to(&question)?)));
            }
            cx.host.observe(Observation::Miss(&question));
        }
        self.advance(cx, task)
    }

    fn wake(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.advance(cx, task)
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        tag: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        match tag {
            QOS => {
                self.confirmation.hear_qos(outcome);
                self.advance(cx, task)
            }
            TABLE => self.hear_table(cx, task, outcome),
            _ => self.hear_sa(cx, task, outcome),
        }
    }

    fn hear_peer(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        verdict: ProbeResult,
    ) -> Progress<H> {
        match (self.question()).and_then(|asked| self.confirmation.hear_peer(cx, &asked, verdict)) {
            Some((path, _)) => self.done(cx, task, path),
            None => self.advance(cx, task),
        }
    }

    /// The answer may have waited behind a callback that slept through a port event.
    fn still_holds(
        &self,
        cx: &Context<H>,
        task: &Task,
        answer: &mut Result<Answer<H>, Failure>,
    ) -> bool {
        answer.is_err() || task.epoch == cx.port.epoch
    }

    fn abort(&mut self, cx: &mut Context<H>, task: &Task) {
        self.leave_burst(cx, task);
    }

    /// The request is the caller's own, and goes to the new SA as it is.
    fn is_bound(&self) -> bool {
        false
    }
}
