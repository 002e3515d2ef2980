// SPDX-License-Identifier: GPL-2.0

//! What callers ask for, and what must hold of all that they are told.

use super::{host_of, Rig, Sm, Subnet};
use crate::host::Machine;
use sa::{
    cache::{Address, Destination, Resolution},
    client::{Answer, Command, Failure, Id, Purpose},
    multicast::{Join, JoinError},
    record::{Mask, McMemberRecord, PathRecord as Path, Trap},
    time::{Instant, Millis},
    Error, Status,
};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
enum Asked {
    Path(Path, Mask),
    Compatible,
    Resolve(Destination),
    Lookup(Address),
    /// Anything else, which may take its timeout so many times.
    Other(u32),
}

pub struct Query {
    asked: Asked,
    made: Instant,
    /// For how long the worker had slept by then.
    slept: u32,
    timeout: Millis,
    revision: u32,
    prefix: u64,
}

pub struct Watch {
    destination: Destination,
    prefix: u64,
    pub told: Vec<Result<Resolution, Failure>>,
}

/// What callers hold and have been told.
#[derive(Default)]
pub struct Owners {
    pub waiting: BTreeMap<Id, Query>,
    /// Each answer, and how long it took.
    pub answers: BTreeMap<Id, (Result<Answer<Machine>, Failure>, Millis)>,
    pub watches: BTreeMap<Id, Watch>,
    pub subscribers: BTreeMap<Id, Trap>,
    pub members: BTreeMap<Id, (Join, Option<Result<McMemberRecord, JoinError>>)>,
    /// The SA has answered all in good time, so that a watch has no reason to time out.
    pub expect_answers: bool,
    /// The test has the SM die twice within one call, so its host's refusal passes for the SA's.
    pub expect_refusal: bool,
    last: u64,
}

impl Owners {
    pub fn count(&self) -> usize {
        self.waiting.len() + self.watches.len() + self.subscribers.len() + self.members.len()
    }

    fn next_id(&mut self) -> Id {
        self.last += 1;
        Id(self.last)
    }
}

impl Rig {
    /// Starts a query. One that is refused has its answer at once.
    pub fn submit(&mut self, command: Command<Machine>, timeout: u32) -> Id {
        let asked = match command {
            Command::Path(record, mask) => Asked::Path(record.masked(mask), mask),
            Command::Compatible(_) => Asked::Compatible,
            Command::Resolve(to, _) => Asked::Resolve(to),
            Command::Lookup(address) => Asked::Lookup(address),
            Command::Prefetch(_, _, hold) if hold.0 > 0 => {
                let end = self
                    .now
                    .after(hold)
                    .after(Millis(timeout + self.slept + 5_000));
                self.history.held_until = self.history.held_until.max(Some(end));
                Asked::Other(1)
            }
            Command::LookupPrefetch => Asked::Other(4),
            // Each port event has the alias registered anew.
            Command::AddAlias(_) | Command::DeleteAlias(_) => Asked::Other(6),
            _ => Asked::Other(1),
        };
        let (id, timeout) = (self.owners.next_id(), Millis(timeout));
        self.log(format_args!("{id:?} asks {asked:x?}, {timeout:?}"));
        let query = Query {
            asked,
            made: self.now,
            slept: self.slept - self.asleep_until.since(self.now).0,
            timeout,
            revision: self.subnet.revision,
            prefix: self.client.port().base_gid.prefix,
        };
        self.owners.waiting.insert(id, query);
        if let Err(error) = self.call(|client, now| client.submit(id, command, timeout, now, now)) {
            self.complete(id, Err(error.into()));
        }
        id
    }

    pub fn resolve(&mut self, to: Destination, timeout: u32) -> Id {
        self.submit(Command::Resolve(to, Purpose::Send), timeout)
    }

    pub fn cancel(&mut self, id: Id) {
        self.log(format_args!("cancel {id:?}"));
        self.call(|client, now| client.cancel(id, now));
    }

    /// Checks what holds of any failure, given what was asked about.
    fn check_failure(&mut self, failure: Failure, about: Option<Address>) {
        let (true_error, what) = match failure {
            Failure::Sa(Error::NoMemory) => (self.starved, "failures for want of memory"),
            Failure::Sa(Error::Refused(status)) if status.is_not_found() => (
                about.is_none_or(|address| !self.subnet.was_always_there(address)),
                "unknown ports",
            ),
            Failure::Sa(Error::Refused(Status::UNSUPPORTED_ATTRIBUTE)) => {
                (self.owners.expect_refusal, "refusals")
            }
            Failure::Sa(Error::QueueFull) | Failure::Overflow => (false, ""),
            Failure::Sa(Error::TimedOut) => (true, "timeouts"),
            Failure::Sa(Error::Cancelled) => (true, "cancellations"),
            _ => (true, "other failures"),
        };
        assert!(
            true_error,
            "a caller got a false error: {failure:x?} about {about:x?}"
        );
        self.note(what);
    }

    pub(super) fn complete(&mut self, id: Id, answer: Result<Answer<Machine>, Failure>) {
        if id.is_unwaited() {
            return self.note("renewals");
        }
        self.log(format_args!(
            "{id:?} completes, {:x?}",
            answer.as_ref().err()
        ));
        let query = self
            .owners
            .waiting
            .remove(&id)
            .expect("a query completed twice");
        let (took, port) = (self.now.since(query.made), *self.client.port());
        let (least, most) = match query.asked {
            Asked::Path(..) | Asked::Compatible => (query.timeout.percent(110), u32::MAX),
            Asked::Other(times) => (query.timeout, (query.timeout.0 + 14) * times),
            _ => (query.timeout, query.timeout.0 + Instant::COARSEST_TICK.0),
        };
        assert!(
            took.0 <= most.saturating_add(self.slept - query.slept),
            "a query completed late: {:x?} after {took:?}",
            query.asked
        );
        match (&answer, query.asked) {
            // It may have asked for what the SA lacks.
            (Err(Failure::Sa(Error::Refused(_))), Asked::Compatible)
                if self.subnet.sm == Sm::Running => {}
            (&Err(failure), asked) => {
                assert!(
                    failure != Error::TimedOut.into() || took >= least,
                    "a query timed out early: {asked:x?}"
                );
                let about = match asked {
                    Asked::Resolve(to) => Some(to.address),
                    Asked::Lookup(address) => Some(address),
                    _ => None,
                };
                self.check_failure(failure, about);
            }
            (Ok(Answer::Path(path)), Asked::Path(record, mask)) => {
                self.check_path((record, mask), path, query.revision);
                self.check_after_port_event(path);
                self.check_confirmed((record, mask), path, query.made);
                self.note("twins");
            }
            (Ok(Answer::Resolved(found, _)), Asked::Resolve(to)) => {
                self.check_resolution(&to.renumbered(&port, query.prefix), found);
                self.note(if found.stale {
                    "stale resolves"
                } else {
                    "resolves"
                });
            }
            (Ok(Answer::Identity(port)), Asked::Lookup(address)) => {
                let hosts = [Address::Gid(port.gid), Address::Lid(port.base_lid)].map(host_of);
                assert!(
                    hosts == [host_of(address); 2] && port.gid.guid.0 as u16 & Subnet::ALIAS == 0,
                    "a lookup found another port"
                );
                self.note("lookups");
            }
            (Ok(Answer::Paths(all)), _) => {
                for found in all.iter().filter_map(|found| found.resolution) {
                    assert!(
                        found.path.sl != 0 || !self.subnet.lash,
                        "a multipath has the SL of a MultiPathRecord"
                    );
                    let address = Address::Gid(found.path.dgid);
                    let mut first = found;
                    first.path.dlid.0 &= !3;
                    // The invalidation of one LID is that of all of its port.
                    self.check_resolution(&Destination::new(address), &first);
                }
                self.note("multipaths");
            }
            (Ok(Answer::Count(_)), _) => self.note("prefetches"),
            (Ok(Answer::Alias(..)), _) => self.note("aliases"),
            (Ok(Answer::Records(_)), _) => self.note("raw requests"),
            (Ok(_), asked) => panic!("an answer of the wrong kind: {asked:?}"),
        }
        self.owners.answers.insert(id, (answer, took));
    }

    /// Makes a watch, a subscription or a membership, and returns whether the client took it.
    fn hold(&mut self, result: Result<(), Failure>) -> bool {
        result
            .inspect_err(|&failure| self.check_failure(failure, None))
            .is_ok()
    }

    pub fn watch(&mut self, destination: Destination) -> Id {
        let (id, prefix) = (self.owners.next_id(), self.client.port().base_gid.prefix);
        self.log(format_args!("{id:?} watches {destination:x?}"));
        let result = self.call(|client, _| client.watch(id, &destination));
        if self.hold(result) {
            self.owners.watches.insert(
                id,
                Watch {
                    destination,
                    prefix,
                    told: Vec::new(),
                },
            );
        }
        id
    }

    pub fn subscribe(&mut self, trap: Trap) -> Id {
        let id = self.owners.next_id();
        self.log(format_args!("{id:?} subscribes to {trap:?}"));
        let result = self.call(|client, _| client.subscribe(id, trap));
        if self.hold(result) {
            self.owners.subscribers.insert(id, trap);
        }
        id
    }

    pub fn join(&mut self, join: Join) -> Id {
        let id = self.owners.next_id();
        self.log(format_args!(
            "{id:?} joins {} as {:?}",
            join.mgid(),
            join.join_state()
        ));
        let result = self.call(|client, _| client.join(id, &join));
        if self.hold(result) {
            self.owners.members.insert(id, (join, None));
        }
        id
    }

    pub fn release(&mut self, id: Id) {
        self.log(format_args!("release {id:?}"));
        self.owners.watches.remove(&id);
        self.owners.subscribers.remove(&id);
        self.owners.members.remove(&id);
        self.call(|client, _| client.release(id));
    }

    /// Returns what a watch is about, under the port's present prefix.
    pub fn watched(&self, id: Id) -> Destination {
        let watch = self
            .owners
            .watches
            .get(&id)
            .expect("an action came after the release");
        watch
            .destination
            .renumbered(self.client.port(), watch.prefix)
    }

    pub(super) fn tell_watch(&mut self, id: Id, news: Result<(Resolution, u16), Failure>) {
        let (to, news) = (self.watched(id), news.map(|(found, _)| found));
        self.log(format_args!(
            "{id:?} hears {:x?}",
            news.map(|found| (
                found.path.dlid,
                found.path.flow_label,
                found.stale,
                found.attributes.grh.is_some()
            ))
        ));
        match news {
            Ok(found) => self.check_resolution(&to, &found),
            Err(failure) => {
                assert!(
                    failure != Error::TimedOut.into() || !self.owners.expect_answers,
                    "a watch timed out though the SA answers"
                );
                self.check_failure(failure, Some(to.address));
            }
        }
        self.owners
            .watches
            .entry(id)
            .and_modify(|watch| watch.told.push(news));
        self.note("news of watches");
    }

    pub(super) fn tell_subscriber(&mut self, id: Id) {
        assert!(
            self.owners.subscribers.contains_key(&id),
            "an action came after the release"
        );
        self.note("news of subscriptions");
    }

    pub(super) fn tell_member(&mut self, id: Id, news: Result<(McMemberRecord, u16), JoinError>) {
        self.log(format_args!(
            "{id:?} hears {:x?}",
            news.map(|(group, _)| group.mlid)
        ));
        let member = self
            .owners
            .members
            .get_mut(&id)
            .expect("an action came after the release");
        member.1 = Some(news.map(|(group, _)| group));
        self.note("news of memberships");
    }
}
