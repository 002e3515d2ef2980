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

/// The tag under which a query gets its destination's record from a burst's GetTable.
pub(super) const TABLE: u32 = 2;

/// How long the SA may go without answering any request before a local service request goes back to
/// ib_sa. ib_sa starts the caller's timeout only then, so a failing query takes this much longer.
const LOCAL_PATIENCE: Millis = Millis(1_800);
/// A local service request goes back to ib_sa after this long, even if the SA answers other
/// requests.
const LOCAL_LIMIT: Millis = Millis(55_000);
/// An unsent local service request goes back to ib_sa once a request this much newer has been sent.
/// ibsa cannot tell whether the older request was cancelled, and a request that is still wanted
/// must not starve.
const OVERTAKEN_BY: Millis = Millis(500);

/// Returns a cached entry that `caller` may have without any confirmation.
pub(super) fn cached<H: Host>(
    cx: &Context<H>,
    key: &PathKey,
    caller: Caller,
) -> Option<(Entry, Freshness)> {
    let found = cx.find_path(key, caller.max_age(cx.config.twin_max_age));
    // A ULP may see a port event before ibsa does, and a wrong path cannot be recalled later.
    found.filter(|_| !cx.host.is_dispatching_event())
}

/// Asks for a path, as `ib_sa_path_rec_get()` does.
pub(super) struct PathGet {
    record: PathRecord,
    mask: Mask,
    /// The invalidation serial at the time of the call.
    serial: u64,
    /// When the query last started, and whether the SA was silent then.
    started: (Instant, bool),
    /// Whether the port had an SM at the time of the call.
    accepted: bool,
    confirmation: Confirmation,
    /// Whether the query may share a request that has another ServiceID.
    any_service: bool,
    /// Whether the query has joined a request that may have another ServiceID.
    shares_service: bool,
    in_burst: bool,
}

impl PathGet {
    pub(super) fn new<H: Host>(cx: &Context<H>, record: &PathRecord, mask: Mask) -> Self {
        Self {
            record: record.masked(mask),
            mask,
            serial: cx.cache.invalidations.serial(),
            started: Default::default(),
            accepted: cx.port.sa().is_ok(),
            confirmation: Confirmation::default(),
            any_service: mask.has(PathRecord::SERVICE_ID),
            shares_service: false,
            in_burst: false,
        }
    }

    fn begin<H: Host>(&mut self, cx: &Context<H>) {
        self.started = (cx.now, cx.engine.sa_state() == SaState::Silent);
        self.confirmation = Confirmation::default();
    }

    fn key(&self) -> Option<PathKey> {
        PathKey::new(&self.record, self.mask)
    }

    /// Requests the path. Shares no request that was sent before the invalidation serial `since`.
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
        // A burst's table has only paths from the base GID to GIDs in this subnet, and can answer
        // only queries that use no unusual fields (see `PathKey::is_plain`).
        let fits_table = self.key().is_some_and(|key| key.is_plain())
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

    /// Returns when to hand a local service request back to ib_sa.
    fn gives_up_at<H: Host>(&self, cx: &Context<H>, task: &Task) -> Instant {
        if task.has_timeout() {
            return Instant::NEVER;
        }
        let (started, was_silent) = self.started;
        // Shorten the wait for a silent SA only if no probe is left: a probe takes longer than the
        // shortened wait.
        let hopeless = was_silent && !self.confirmation.has_probes_left();
        let patience = confirmation::silence_threshold(cx, hopeless, LOCAL_PATIENCE);
        let silence_start = started.max(cx.engine.last_answer().unwrap_or_default());
        let probe = cx.probes.overdue_at(task.id).unwrap_or_default();
        (silence_start.after(patience).max(probe)).min(task.made.after(LOCAL_LIMIT))
    }

    /// Fails if newer local service requests keep this query's request from being sent. Otherwise
    /// returns when to check again.
    fn check_overtaken<H: Host>(&self, cx: &Context<H>, task: &Task) -> Result<Instant, Error> {
        let waiter = task.waiter(PATH);
        if task.has_timeout() || !cx.engine.is_waiting(waiter) || cx.engine.is_in_window(waiter) {
            return Ok(Instant::NEVER);
        }
        let since = self.started.0;
        let is_overtaken = cx.engine.newest_local_sent() >= since.after(OVERTAKEN_BY);
        // Give up only while the SA answers. While it is silent, a probe may still confirm the
        // path.
        if is_overtaken && cx.engine.last_answer() > Some(since) {
            return Err(Error::TimedOut);
        }
        Ok(cx.now.after(cx.now.since(since).max(OVERTAKEN_BY)))
    }

    /// Asks the SA or probes the peer, whichever is due.
    fn advance<H: Host>(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        if core::mem::replace(&mut task.epoch, cx.port.epoch) != cx.port.epoch {
            cx.probes.withdraw(task.id);
            self.begin(cx);
        }
        let key = self.key();
        let dispatching = cx.host.is_dispatching_event();
        let known = match &key {
            Some(key) if cx.config.twin_max_age.0 != 0 && !dispatching => cx.known(key),
            _ => Known::Nothing,
        };
        let since = key.map_or(self.serial, |key| cx.last_invalidation_of_key(&key));
        let mut confirmation = self.confirmation;
        let due = confirmation.advance(cx, task, known, |cx| self.ask(cx, task, since));
        self.confirmation = confirmation;
        let due = match dispatching {
            // Try the cache again in a tick, when ibsa has seen the port event.
            true => due?.min(cx.now.after(Instant::COARSEST_TICK)),
            false => due?,
        };
        let due = due.min(self.check_overtaken(cx, task)?);
        match self.gives_up_at(cx, task) {
            end if end <= cx.now => {
                // A liveness check shows whether the SA is silent or only very slow.
                if !self.started.1 {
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

    /// Handles the outcome of the query's PathRecord request.
    fn on_sa_reply<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        let path = outcome.reply.and_then(|reply| reply.record::<PathRecord>());
        // A shared request may predate an invalidation of the peer's LID, and only the reply shows
        // that LID. A request sent after the caller's call needs no such check: ib_sa's own request
        // would be no newer.
        let invalidated = outcome.serial < self.serial
            && (self.key()).is_some_and(|asked| {
                cx.last_invalidation(&asked, path.as_ref().ok()) > outcome.serial
            });
        let from_the_sa = path.map_or_else(
            |error| matches!(error, Error::Refused(status) if status.is_definite()),
            |_| true,
        );
        // The reply for another ServiceID is valid only while QoS is off and the SA does not echo
        // the ServiceID.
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
            Err(error) if self.confirmation.on_sa_failure(cx, error) => self.advance(cx, task),
            Err(error) => Err(error.into()),
        }
    }

    /// Handles the destination's record from a burst's GetTable. That request named no P_Key, so
    /// the record may be for any partition.
    fn on_table_record<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        // `in_burst` stays set, so that the query does not join the burst again for the same table.
        let answer = || {
            let asked = self.key()?;
            let path = outcome.reply.ok()?.record::<PathRecord>().ok()?;
            let general = Scope::default().key_of_record(cx.port.base_gid, &path)?;
            let entry = Entry::new(general, Ok(path), &cx.view(), 0)?;
            let current = cx.last_invalidation(&asked, Some(&path)) <= outcome.serial;
            (current && entry.fit(&asked, true) == Some(Fit::Exact))
                .then(|| entry.answer_to(&asked).ok())?
        };
        let answer = answer();
        if !cx.engine.is_in_window(task.waiter(PATH)) {
            cx.engine.withdraw(task.waiter(PATH));
            answer.inspect(|_| cx.count(Counter::FromTable));
        }
        let progress = match answer {
            Some(path) => self.done(cx, task, path),
            // The record may be for another partition. It is cached now, so a probe may confirm it.
            None => self.advance(cx, task),
        };
        cx.burst.table_was_of_use |= answer.is_some() || !cx.engine.is_waiting(task.waiter(PATH));
        progress
    }
}

impl<H: Host> Operation<H> for PathGet {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.begin(cx);
        if let Some(key) = self.key() {
            if let Some((entry, freshness)) = cached(cx, &key, Caller::of(&self.record, self.mask))
            {
                cx.host.observe(Observation::Hit(&entry, freshness));
                return Ok(Step::Done(Answer::Path(entry.answer_to(&key)?)));
            }
            cx.host.observe(Observation::Miss(&key));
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
                self.confirmation.on_qos_reply(outcome);
                self.advance(cx, task)
            }
            TABLE => self.on_table_record(cx, task, outcome),
            _ => self.on_sa_reply(cx, task, outcome),
        }
    }

    fn on_probe_result(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        result: ProbeResult,
    ) -> Progress<H> {
        match (self.key()).and_then(|asked| self.confirmation.on_probe_result(cx, &asked, result)) {
            Some((path, _)) => self.done(cx, task, path),
            None => self.advance(cx, task),
        }
    }

    /// A port event may have come while the answer waited for another query's callback to return.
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

    /// After a port event the caller's request goes to the new SA unchanged.
    fn is_bound(&self) -> bool {
        false
    }
}
