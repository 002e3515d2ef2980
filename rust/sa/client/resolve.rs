// SPDX-License-Identifier: GPL-2.0

//! The query that resolves a destination to AH attributes: first the path, then whether it needs a
//! GRH.

use super::{
    base_guids::BaseGuidSearch,
    confirmation::{Confirmation, PATH, QOS},
    context::{Context, FollowUp},
    operation::{Operation, Outcome, Progress, Step, Task},
    Answer, Failure, Host, Observation, Purpose,
};
use crate::{
    cache::{
        BaseGuid, Destination, EndGuids, Entry, EntryAge, Freshness, MaxAge, PathKey, Resolution,
    },
    engine::{RequestOptions, SaState},
    peer::ProbeResult,
    record::PathRecord,
    Error,
};

/// A confirmed answer, and what is needed to check that it is still valid at delivery.
#[derive(Clone, Copy)]
struct Confirmed {
    /// `None` means "no path".
    path: Option<PathRecord>,
    stamp: EntryAge,
    /// The invalidation serial as of which the answer is valid.
    serial: u64,
}

/// Withdraws the probe and the requests for the path, so that any later reply is a NodeRecord.
fn withdraw<H: Host>(cx: &mut Context<H>, task: &Task) {
    cx.probes.withdraw(task.id);
    for tag in [PATH, QOS] {
        cx.engine.withdraw(task.waiter(tag));
    }
}

pub(super) struct Resolve {
    destination: Destination,
    /// The subnet prefix when the query was made.
    prefix: u64,
    purpose: Purpose,
    confirmed: Option<Confirmed>,
    confirmation: Confirmation,
    base_guids: BaseGuidSearch,
}

impl Resolve {
    pub(super) fn new<H: Host>(
        cx: &Context<H>,
        destination: Destination,
        purpose: Purpose,
    ) -> Self {
        Self {
            destination,
            prefix: cx.port.base_gid.prefix,
            purpose,
            confirmed: None,
            confirmation: Confirmation::default(),
            base_guids: BaseGuidSearch::new(BaseGuid::NOT_REQUESTED),
        }
    }

    fn destination<H: Host>(&self, cx: &Context<H>) -> Destination {
        self.destination.renumbered(&cx.port, self.prefix)
    }

    fn key<H: Host>(&self, cx: &Context<H>) -> Result<PathKey, Failure> {
        (self.destination(cx).key(cx.port.base_gid)).ok_or(Failure::Invalid)
    }

    /// Continues with a cached answer.
    fn use_entry<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        (entry, freshness): (Entry, Freshness),
    ) -> Progress<H> {
        let destination = self.destination(cx);
        if self.purpose != Purpose::Renewal {
            cx.host.observe(Observation::Hit(&entry, freshness));
            if freshness != Freshness::Fresh {
                cx.follow_up = Some(FollowUp::Renew(destination));
            }
        }
        let answer = entry.answer_to(&self.key(cx)?);
        self.confirmed = Some(Confirmed {
            path: answer.ok(),
            stamp: entry.stamp,
            serial: cx.cache.invalidations.serial(),
        });
        let stale = freshness == Freshness::Stale;
        let base_guids = EndGuids {
            near: cx.base_guids.own(),
            far: entry.base_guid,
        };
        if let Some(found) = destination.resolve(answer?, base_guids, &cx.port, stale, || true) {
            // A renewal requests the port's own NodeRecord again if that failed before. Otherwise,
            // after one lost MAD, paths would keep an unneeded GRH for good.
            if stale
                || self.purpose != Purpose::Renewal
                || cx.base_guids.own() != BaseGuid::UNAVAILABLE
            {
                return Ok(Step::Done(Answer::Resolved(found, entry.stamp)));
            }
        }
        self.base_guids = BaseGuidSearch::new(entry.base_guid);
        self.settle_grh(cx, task)
    }

    /// Decides whether the confirmed path needs a GRH, and caches the destination's base GUID if
    /// the decision needed it.
    fn settle_grh<H: Host>(&mut self, cx: &mut Context<H>, task: &Task) -> Progress<H> {
        let confirmed = self
            .confirmed
            .and_then(|confirmed| Some((confirmed.path?, confirmed.stamp)));
        let (path, stamp) = confirmed.ok_or(Error::Malformed)?;
        let resolution = match self.purpose {
            Purpose::Record => Resolution::with_grh(path, &cx.port, false),
            _ => match (self.base_guids).advance(cx, (task, 0), &self.destination(cx), &path) {
                Some(resolution) => resolution,
                None => return Ok(Step::Wait),
            },
        };
        let far = self.base_guids.far;
        let entry = self.entry_for(cx, &path)?;
        if let Some(mut entry) =
            entry.filter(|entry| !entry.base_guid.is_known() && entry.base_guid != far)
        {
            entry.base_guid = far;
            // If allocation fails, the next caller looks up the base GUID again.
            let _ = cx.insert_path(entry);
        }
        Ok(Step::Done(Answer::Resolved(resolution, stamp)))
    }

    /// Returns the entry that holds `path`, if that is cached.
    fn entry_for<H: Host>(
        &self,
        cx: &Context<H>,
        path: &PathRecord,
    ) -> Result<Option<Entry>, Failure> {
        let found = cx.find_path(&self.key(cx)?, MaxAge::Fresh);
        let leads_there = |entry: &Entry| entry.answer().is_ok_and(|own| own.dlid == path.dlid);
        Ok(found.map(|(entry, _)| entry).filter(leads_there))
    }

    /// Asks the SA or probes the peer, whichever is due.
    fn advance<H: Host>(&mut self, cx: &mut Context<H>, task: &Task) -> Progress<H> {
        let key = self.key(cx)?;
        let Destination { address, scope, .. } = self.destination(cx);
        let ask = |cx: &mut Context<H>| {
            let since = match task.retries {
                0 => cx.last_invalidation_of_key(&key),
                _ => cx.cache.invalidations.serial(),
            };
            let request = scope.request(cx.port.base_gid, Some(address));
            cx.ask(
                task.waiter(PATH),
                request,
                RequestOptions {
                    since,
                    ..task.options()
                },
            )
        };
        let due = match self.confirmation.advance(cx, task, cx.known(&key), ask) {
            Ok(due) => due,
            Err(error) => return self.fall_back(cx, task, error),
        };
        // Neither the SA nor the peer answers, so give the caller the stale path now, not at its
        // timeout. A renewal keeps asking.
        let hopeless = self.purpose != Purpose::Renewal
            && self.confirmation.peer_is_silent()
            && cx.engine.sa_state() == SaState::Silent
            && cx.find_path(&key, MaxAge::Stale).is_some();
        if hopeless {
            return self.fall_back(cx, task, Error::TimedOut);
        }
        // An outstanding path request needs no wake-up at the query's deadline: the engine fails
        // the request then, with a more exact error than `TimedOut`.
        match cx.engine.is_waiting(task.waiter(PATH)) {
            true => Ok(Step::WakeAt(due)),
            false if cx.now < task.deadline => Ok(Step::WakeAt(due.min(task.deadline))),
            false => self.fall_back(cx, task, Error::TimedOut),
        }
    }

    /// Continues with a path that has just been confirmed.
    fn use_path<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        path: PathRecord,
        stamp: EntryAge,
        serial: u64,
    ) -> Progress<H> {
        withdraw(cx, task);
        // The path is cached by now, with the destination's base GUID if that was known.
        let known = self.entry_for(cx, &path)?.map(|entry| entry.base_guid);
        self.base_guids = BaseGuidSearch::new(known.unwrap_or(BaseGuid::NOT_REQUESTED));
        self.confirmed = Some(Confirmed {
            path: Some(path),
            stamp,
            serial,
        });
        // A silent SA will give no NodeRecord, so add a GRH instead of waiting.
        let sa_is_silent = cx.cache.trust.sa_is_missed || cx.engine.sa_state() == SaState::Silent;
        let base_guids = EndGuids {
            near: cx.base_guids.own(),
            far: self.base_guids.far,
        };
        let destination = self.destination(cx);
        let resolution = destination.resolve(path, base_guids, &cx.port, false, || false);
        match resolution.filter(|_| sa_is_silent) {
            Some(resolution) => Ok(Step::Done(Answer::Resolved(resolution, stamp))),
            None => self.settle_grh(cx, task),
        }
    }

    /// Continues with a stale path if the SA was unreachable, and otherwise fails with `error`.
    fn fall_back<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        error: Error,
    ) -> Progress<H> {
        let found = cx.find_path(&self.key(cx)?, MaxAge::Stale);
        let found = found.filter(|_| error.is_silence()).ok_or(error)?;
        withdraw(cx, task);
        self.use_entry(cx, task, found)
    }
}

impl<H: Host> Operation<H> for Resolve {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.confirmed = None;
        self.confirmation = Confirmation::default();
        let key = self.key(cx)?;
        let found = (cx.find_path(&key, MaxAge::Fresh)).filter(|(_, freshness)| {
            self.purpose != Purpose::Renewal || *freshness == Freshness::Fresh
        });
        if let Some(found) = found {
            return self.use_entry(cx, task, found);
        }
        if self.purpose != Purpose::Renewal {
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
        let Outcome { reply, serial, .. } = outcome;
        if let Some(path) = self.confirmed.and_then(|confirmed| confirmed.path) {
            self.base_guids.on_reply(cx, &path, reply);
            return self.settle_grh(cx, task);
        }
        if tag == QOS {
            self.confirmation.on_qos_reply(outcome);
            return self.advance(cx, task);
        }
        let stamp = EntryAge::new(&cx.view(), true, cx.jitter.draw() as u8);
        match reply.and_then(|reply| reply.record::<PathRecord>()) {
            Ok(path) => self.use_path(cx, task, path, stamp, serial),
            Err(error @ Error::Refused(status)) if status.is_definite() => {
                self.confirmed = Some(Confirmed {
                    path: None,
                    stamp,
                    serial,
                });
                Err(error.into())
            }
            Err(error) if self.confirmation.on_sa_failure(cx, error) && cx.now < task.deadline => {
                self.advance(cx, task)
            }
            Err(error) => self.fall_back(cx, task, error),
        }
    }

    fn on_probe_result(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        result: ProbeResult,
    ) -> Progress<H> {
        let key = self.key(cx)?;
        match self.confirmation.on_probe_result(cx, &key, result) {
            Some((path, stamp)) => {
                self.use_path(cx, task, path, stamp, cx.cache.invalidations.serial())
            }
            None => self.advance(cx, task),
        }
    }

    fn still_holds(
        &self,
        cx: &Context<H>,
        task: &Task,
        answer: &mut Result<Answer<H>, Failure>,
    ) -> bool {
        let from_the_sa = matches!(answer, Ok(_) | Err(Failure::Sa(Error::Refused(_))));
        let Some((confirmed, key)) = self.confirmed.zip(self.key(cx).ok()) else {
            return true;
        };
        // A notice names a port by its base GUID, which is not in a path to an alias GUID.
        let base_guid = self
            .base_guids
            .far
            .is_known()
            .then(|| self.base_guids.far.0.into());
        let invalidation = (cx.last_invalidation(&key, confirmed.path.as_ref()))
            .max(cx.cache.invalidations.latest(base_guid, cx.port.lmc));
        if !from_the_sa || (task.epoch == cx.port.epoch && invalidation <= confirmed.serial) {
            return true;
        }
        // Restart if allowed. Otherwise deliver the path, marked as stale.
        let retries = task.epoch != cx.port.epoch || task.retries < Task::RETRIES;
        if let Ok(Answer::Resolved(resolution, _)) = answer {
            resolution.stale = true;
        }
        !retries
    }
}
