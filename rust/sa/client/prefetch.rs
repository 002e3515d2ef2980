// SPDX-License-Identifier: GPL-2.0

//! Filling a cache from the SA's tables, a few records at a time.

use super::{
    confirmation::QOS,
    context::Context,
    lookup::store,
    operation::{Operation, Outcome, Progress, Step, Task},
    paths::SaAnswer,
    Answer, Failure, Host,
};
use crate::{
    cache::{Address, BaseGuid, PathsPerLid, Scope},
    lookup::{self, Key, Matcher},
    mad::{Records, Reply, Request},
    record::{ClassPortInfo, PathRecord, PortInfoRecord},
    time::Millis,
    PKey,
};

/// A table that is being stored.
struct Cursor<H: Host> {
    records: Records<H>,
    position: usize,
}

impl<H: Host> Cursor<H> {
    /// How many records one step takes.
    const STEP: usize = 64;

    fn new(outcome: Outcome<'_>) -> Result<Self, Failure> {
        Ok(Self {
            records: Records::new(&outcome.reply?)?,
            position: 0,
        })
    }

    fn next(&mut self) -> Option<Reply<'_>> {
        let part = self.records.slice(self.position, Self::STEP);
        self.position = self.position.saturating_add(Self::STEP);
        part.wire_records().next().map(|_| part)
    }
}

/// How far a prefetch has got.
#[derive(Default)]
struct Tally {
    starts: u8,
    /// The tables take account of so many invalidations.
    serial: u64,
    stored: usize,
}

impl Tally {
    fn start<H: Host>(&mut self, cx: &mut Context<H>, task: &Task, first: Request) -> Progress<H> {
        // Waiting for the port to be read, and one more start once it is, is no sign of change.
        self.starts = self.starts.saturating_add(cx.port.active.into());
        if self.starts > Task::RETRIES + 1 {
            return Err(Failure::Outdated);
        }
        (self.serial, self.stored) = (cx.cache.invalidations.serial(), 0);
        task.ask(cx, first, cx.cache.invalidations.last_flush())
    }

    /// Returns whether everything was invalidated since. Invalidating one port costs only its
    /// record.
    fn is_void<H: Host>(&self, cx: &Context<H>) -> bool {
        cx.cache.invalidations.last_flush() > self.serial
    }

    fn count(&mut self, stored: bool) {
        self.stored = self.stored.saturating_add(stored.into());
    }
}

/// Caches the SA's path to one port, or to every port.
pub(super) struct Prefetch<H: Host> {
    /// The scope of the request.
    scope: Scope,
    destination: Option<Address>,
    /// The partition that the caller wants.
    pkey: Option<PKey>,
    hold: Millis,
    tally: Tally,
    table: Option<(Cursor<H>, PathsPerLid<H>)>,
}

impl<H: Host> Prefetch<H> {
    pub(super) fn new(scope: Scope, destination: Option<Address>, hold: Millis) -> Self {
        Self {
            scope,
            destination,
            pkey: scope.pkey,
            hold,
            tally: Tally::default(),
            table: None,
        }
    }
}

impl<H: Host> Operation<H> for Prefetch<H> {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        if !self.scope.is_valid() {
            return Err(Failure::Invalid);
        }
        self.table = None;
        if self.destination.is_some() {
            let request = self.scope.request(cx.port.base_gid, self.destination);
            return self.tally.start(cx, task, request);
        }
        // For a table with a P_Key, OpenSM logs an error for each port outside the partition.
        if let Some(pkey) = self.pkey.filter(|_| cx.port.active) {
            cx.host.pkey_index(pkey).ok_or(Failure::NoPKey)?;
            self.scope.pkey = match cx.sa_has_qos() {
                None => {
                    cx.ask(task.waiter(QOS), ClassPortInfo::request(), task.options())?;
                    return Ok(Step::Wait);
                }
                // Each peer shows by its reply to a probe that it is in the partition.
                Some(false) => None,
                // A policy may match on the P_Key. The SM puts every port into the default
                // partition.
                Some(true)
                    if pkey.same_partition(PKey::DEFAULT) && cx.host.is_full_member(pkey) =>
                {
                    Some(pkey)
                }
                Some(true) => return Err(Failure::Unsupported),
            };
        }
        let request = self.scope.request(cx.port.base_gid, None);
        self.tally.start(cx, task, request)
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        tag: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        if tag == QOS {
            outcome.reply?.record::<ClassPortInfo>()?;
            return self.start(cx, task);
        }
        if let Some(address) = self.destination {
            let question = self.scope.question(cx.port.base_gid, address);
            let said = SaAnswer {
                question: question.ok_or(Failure::Invalid)?,
                answer: Ok(outcome.reply?.record()?),
                serial: outcome.serial,
            };
            let stored = cx.store_path(&said, BaseGuid::UNASKED, self.hold)?;
            return Ok(Step::Done(Answer::Count(stored.into())));
        }
        let per_lid = PathsPerLid::new(outcome.reply?.records()?)?;
        self.table = Some((Cursor::new(outcome)?, per_lid));
        self.tally.serial = outcome.serial;
        Ok(Step::WakeAt(cx.now))
    }

    fn wake(&mut self, cx: &mut Context<H>, _: &mut Task) -> Progress<H> {
        let Some((cursor, per_lid)) = self.table.as_mut().filter(|_| !self.tally.is_void(cx))
        else {
            return Ok(Step::Retry);
        };
        let Some(part) = cursor.next() else {
            let count = self.tally.stored.min(cx.config.cache_size);
            return Ok(Step::Done(Answer::Count(count)));
        };
        for path in part.records::<PathRecord>()? {
            if let Some(question) = self.scope.key_of_record(cx.port.base_gid, &path) {
                let base_guid = per_lid.base_guid(&path);
                cx.base_guids.learn_own(base_guid, &cx.port);
                let said = SaAnswer {
                    question,
                    answer: Ok(path),
                    serial: self.tally.serial,
                };
                let stored = cx.store_path(&said, base_guid, self.hold)?;
                self.tally.count(stored);
            }
        }
        Ok(Step::WakeAt(cx.now))
    }
}

/// Caches the identity of every port, from the table of nodes and then that of ports.
pub(super) struct LookupPrefetch<H: Host> {
    tally: Tally,
    matcher: Matcher<H>,
    table: Option<Cursor<H>>,
    has_nodes: bool,
}

impl<H: Host> Default for LookupPrefetch<H> {
    fn default() -> Self {
        Self {
            tally: Tally::default(),
            matcher: Matcher::default(),
            table: None,
            has_nodes: false,
        }
    }
}

impl<H: Host> Operation<H> for LookupPrefetch<H> {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        (self.matcher, self.table, self.has_nodes) = (Matcher::default(), None, false);
        self.tally.start(cx, task, lookup::all_nodes())
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        _: &mut Task,
        _: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        self.table = Some(Cursor::new(outcome)?);
        self.tally.serial = self.tally.serial.min(outcome.serial);
        Ok(Step::WakeAt(cx.now))
    }

    fn wake(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let Some(cursor) = self.table.as_mut().filter(|_| !self.tally.is_void(cx)) else {
            return Ok(Step::Retry);
        };
        match (cursor.next(), self.has_nodes) {
            (Some(nodes), false) => self.matcher.add_nodes(&nodes)?,
            (None, false) => {
                (self.table, self.has_nodes) = (None, true);
                task.renew_deadline(cx.now);
                return task.ask(cx, lookup::all_ports(), cx.cache.invalidations.last_flush());
            }
            (Some(ports), true) => {
                let ports = ports.records::<PortInfoRecord>()?;
                for port in ports.filter_map(|port| self.matcher.identify(&port)) {
                    let stored = store(cx, Key::Lid(port.base_lid), Ok(port), self.tally.serial)?;
                    self.tally.count(stored);
                }
            }
            (None, true) => return Ok(Step::Done(Answer::Count(self.tally.stored))),
        }
        Ok(Step::WakeAt(cx.now))
    }
}
