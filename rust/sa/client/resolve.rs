// SPDX-License-Identifier: GPL-2.0

//! From a destination to all that a sender needs: the path, then whether it needs a GRH.

use super::{
    context::{Context, FollowUp},
    operation::{Operation, Outcome, Progress, Step, Task},
    owners::OwnerSearch,
    Answer, Failure, Host, Observation, Purpose,
};
use crate::{
    cache::{Destination, Entry, Freshness, Owner, Question, Resolution, Stamp, Tolerance},
    record::PathRecord,
    Error,
};

/// What the SA said, and what tells whether that still holds.
#[derive(Clone, Copy)]
struct Said {
    /// None stands for "no path".
    path: Option<PathRecord>,
    stamp: Stamp,
    /// It takes account of so many invalidations.
    serial: u64,
}

pub(super) struct Resolve {
    destination: Destination,
    /// The subnet prefix that the destination was given under.
    prefix: u64,
    purpose: Purpose,
    said: Option<Said>,
    owners: OwnerSearch,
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
            said: None,
            owners: OwnerSearch::new(Owner::UNASKED),
        }
    }

    fn destination<H: Host>(&self, cx: &Context<H>) -> Destination {
        self.destination.renumbered(&cx.port, self.prefix)
    }

    fn question<H: Host>(&self, cx: &Context<H>) -> Result<Question, Failure> {
        (self.destination(cx).question(cx.port.base_gid)).ok_or(Failure::Invalid)
    }

    /// Goes on from a cached answer.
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
        let answer = entry.answer_to(&self.question(cx)?);
        self.said = Some(Said {
            path: answer.ok(),
            stamp: entry.stamp,
            serial: cx.cache.doubts.serial(),
        });
        let stale = freshness == Freshness::Stale;
        if let Some(found) = destination.resolved_by(&entry, stale, cx.owners.own(), &cx.port)? {
            // A GRH that stems from a lost record must not last through renewals.
            if stale || self.purpose != Purpose::Renewal || cx.owners.own() != Owner::UNTOLD {
                return Ok(Step::Done(Answer::Resolved(found, entry.stamp)));
            }
        }
        self.owners = OwnerSearch::new(entry.owner);
        self.settle_grh(cx, task)
    }

    fn settle_grh<H: Host>(&mut self, cx: &mut Context<H>, task: &Task) -> Progress<H> {
        let said = self.said.and_then(|said| Some((said.path?, said.stamp)));
        let (path, stamp) = said.ok_or(Error::Malformed)?;
        let resolution = match self.purpose {
            Purpose::Record => Resolution::with_grh(path, &cx.port, false),
            _ => match (self.owners).advance(cx, (task, 0), &self.destination(cx), &path) {
                Some(resolution) => resolution,
                None => return Ok(Step::Wait),
            },
        };
        let far = self.owners.far;
        let entry = self.entry_for(cx, &path)?;
        if let Some(mut entry) = entry.filter(|entry| !entry.owner.is_known() && entry.owner != far)
        {
            entry.owner = far;
            // Without memory, the next caller finds it out again.
            let _ = cx.file_path(entry);
        }
        Ok(Step::Done(Answer::Resolved(resolution, stamp)))
    }

    /// Returns the entry that holds `path`, if that is cached.
    fn entry_for<H: Host>(
        &self,
        cx: &Context<H>,
        path: &PathRecord,
    ) -> Result<Option<Entry>, Failure> {
        let found = cx.find_path(&self.question(cx)?, Tolerance::Fresh);
        let leads_there = |entry: &Entry| entry.answer().is_ok_and(|own| own.dlid == path.dlid);
        Ok(found.map(|(entry, _)| entry).filter(leads_there))
    }

    /// Makes do with a stale path, if the SA could not be reached.
    fn fall_back<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        error: Error,
    ) -> Progress<H> {
        let found = cx.find_path(&self.question(cx)?, Tolerance::Stale);
        let found = found.filter(|_| error.is_silence()).ok_or(error)?;
        self.use_entry(cx, task, found)
    }
}

impl<H: Host> Operation<H> for Resolve {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.said = None;
        let question = self.question(cx)?;
        let found = match self.purpose {
            Purpose::Renewal => (cx.find_path(&question, Tolerance::Fresh))
                .filter(|(_, freshness)| *freshness == Freshness::Fresh),
            _ => cx.find_path(&question, Tolerance::of_resolver(cx.engine.contact(), true)),
        };
        if let Some(found) = found {
            return self.use_entry(cx, task, found);
        }
        if self.purpose != Purpose::Renewal {
            cx.host.observe(Observation::Miss(&question));
        }
        let Destination { address, scope, .. } = self.destination(cx);
        let request = scope.request(cx.port.base_gid, Some(address));
        let since = match task.retries {
            0 => cx.last_doubt_about(&question),
            _ => cx.cache.doubts.serial(),
        };
        match task.ask(cx, request, since) {
            Err(Failure::Sa(error)) => self.fall_back(cx, task, error),
            progress => progress,
        }
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        _: u32,
        Outcome { reply, serial }: Outcome<'_>,
    ) -> Progress<H> {
        if let Some(path) = self.said.and_then(|said| said.path) {
            self.owners.hear(cx, &path, reply);
            return self.settle_grh(cx, task);
        }
        let answer = reply.and_then(|reply| reply.record::<PathRecord>());
        let chance = cx.jitter.draw() as u8;
        let said = Said {
            path: answer.ok(),
            stamp: Stamp::new(&cx.view(), true, chance),
            serial,
        };
        match answer {
            Ok(path) => {
                // The answer is in the cache by now, with what was known of its owner.
                let known = self.entry_for(cx, &path)?.map(|entry| entry.owner);
                self.owners = OwnerSearch::new(known.unwrap_or(Owner::UNASKED));
                self.said = Some(said);
                self.settle_grh(cx, task)
            }
            Err(error @ Error::Refused(status)) if status.is_definite() => {
                self.said = Some(said);
                Err(error.into())
            }
            Err(error) => self.fall_back(cx, task, error),
        }
    }

    fn confirm(
        &self,
        cx: &Context<H>,
        task: &Task,
        answer: &mut Result<Answer<H>, Failure>,
    ) -> bool {
        let from_the_sa = matches!(answer, Ok(_) | Err(Failure::Sa(Error::Refused(_))));
        let Some((said, question)) = self.said.zip(self.question(cx).ok()) else {
            return true;
        };
        // Notices name a port by its base GUID, which a path to an alias does not.
        let owner = self.owners.far.is_known().then(|| self.owners.far.0.into());
        let doubt = (cx.last_doubt(&question, said.path.as_ref()))
            .max(cx.cache.doubts.latest(owner, cx.port.lmc));
        if !from_the_sa || (task.epoch == cx.port.epoch && doubt <= said.serial) {
            return true;
        }
        let retries = task.epoch != cx.port.epoch || task.retries < Task::RETRIES;
        if let Ok(Answer::Resolved(resolution, _)) = answer {
            resolution.stale = true;
        }
        !retries
    }
}
