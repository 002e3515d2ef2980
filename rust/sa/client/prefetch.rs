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
struct TableCursor<H: Host> {
    records: Records<H>,
    position: usize,
}

impl<H: Host> TableCursor<H> {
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
struct PrefetchProgress {
    starts: u8,
    /// The invalidation serial when the oldest of the tables was requested.
    serial: u64,
    stored: usize,
}

impl PrefetchProgress {
    fn start<H: Host>(&mut self, cx: &mut Context<H>, task: &Task, first: Request) -> Progress<H> {
        // Do not count a start while the port seems down: such a start sends nothing, and only
        // waits for the port's attributes to be read again.
        self.starts = self.starts.saturating_add(cx.port.active.into());
        if self.starts > Task::RETRIES + 1 {
            return Err(Failure::Outdated);
        }
        self.serial = cx.cache.invalidations.serial();
        self.stored = 0;
        task.ask(cx, first, cx.cache.invalidations.last_flush())
    }

    /// Returns whether a flush has outdated the tables. Invalidating one port outdates only that
    /// port's record.
    fn is_flushed<H: Host>(&self, cx: &Context<H>) -> bool {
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
    progress: PrefetchProgress,
    table: Option<(TableCursor<H>, PathsPerLid<H>)>,
}

impl<H: Host> Prefetch<H> {
    pub(super) fn new(scope: Scope, destination: Option<Address>, hold: Millis) -> Self {
        Self {
            scope,
            destination,
            pkey: scope.pkey,
            hold,
            progress: PrefetchProgress::default(),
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
            return self.progress.start(cx, task, request);
        }
        // For a table with a P_Key, OpenSM logs an error for each port outside the partition.
        if let Some(pkey) = self.pkey.filter(|_| cx.port.active) {
            cx.host.pkey_index(pkey).ok_or(Failure::NoPKey)?;
            self.scope.pkey = match cx.sa_has_qos() {
                None => {
                    cx.ask(task.waiter(QOS), ClassPortInfo::request(), task.options())?;
                    return Ok(Step::Wait);
                }
                // With QoS off, leave the P_Key out. A probe later shows whether a peer is in the
                // partition.
                Some(false) => None,
                // With QoS on, a policy may match on the P_Key, so the request needs it. A P_Key in
                // the request is safe only for the default partition, which has every port.
                Some(true)
                    if pkey.same_partition(PKey::DEFAULT) && cx.host.is_full_member(pkey) =>
                {
                    Some(pkey)
                }
                Some(true) => return Err(Failure::Unsupported),
            };
        }
        let request = self.scope.request(cx.port.base_gid, None);
        self.progress.start(cx, task, request)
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
            let key = self.scope.key(cx.port.base_gid, address);
            let sa_answer = SaAnswer {
                key: key.ok_or(Failure::Invalid)?,
                answer: Ok(outcome.reply?.record()?),
                serial: outcome.serial,
            };
            let stored = cx.store_path(&sa_answer, BaseGuid::NOT_REQUESTED, self.hold)?;
            return Ok(Step::Done(Answer::Count(stored.into())));
        }
        let per_lid = PathsPerLid::new(outcome.reply?.records()?)?;
        self.table = Some((TableCursor::new(outcome)?, per_lid));
        self.progress.serial = outcome.serial;
        Ok(Step::WakeAt(cx.now))
    }

    fn wake(&mut self, cx: &mut Context<H>, _: &mut Task) -> Progress<H> {
        let Some((cursor, per_lid)) = self
            .table
            .as_mut()
            .filter(|_| !self.progress.is_flushed(cx))
        else {
            return Ok(Step::Retry);
        };
        let Some(part) = cursor.next() else {
            let count = self.progress.stored.min(cx.config.cache_size);
            return Ok(Step::Done(Answer::Count(count)));
        };
        for path in part.records::<PathRecord>()? {
            if let Some(key) = self.scope.key_of_record(cx.port.base_gid, &path) {
                let base_guid = per_lid.base_guid(&path);
                cx.base_guids.learn_own(base_guid, &cx.port);
                let sa_answer = SaAnswer {
                    key,
                    answer: Ok(path),
                    serial: self.progress.serial,
                };
                let stored = cx.store_path(&sa_answer, base_guid, self.hold)?;
                self.progress.count(stored);
            }
        }
        Ok(Step::WakeAt(cx.now))
    }
}

/// Caches the identity of every port, from the NodeRecord table and then the PortInfoRecord table.
pub(super) struct LookupPrefetch<H: Host> {
    progress: PrefetchProgress,
    matcher: Matcher<H>,
    table: Option<TableCursor<H>>,
    has_nodes: bool,
}

impl<H: Host> Default for LookupPrefetch<H> {
    fn default() -> Self {
        Self {
            progress: PrefetchProgress::default(),
            matcher: Matcher::default(),
            table: None,
            has_nodes: false,
        }
    }
}

impl<H: Host> Operation<H> for LookupPrefetch<H> {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.matcher = Matcher::default();
        self.table = None;
        self.has_nodes = false;
        self.progress.start(cx, task, lookup::all_nodes())
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        _: &mut Task,
        _: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        self.table = Some(TableCursor::new(outcome)?);
        self.progress.serial = self.progress.serial.min(outcome.serial);
        Ok(Step::WakeAt(cx.now))
    }

    fn wake(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let Some(cursor) = self
            .table
            .as_mut()
            .filter(|_| !self.progress.is_flushed(cx))
        else {
            return Ok(Step::Retry);
        };
        match (cursor.next(), self.has_nodes) {
            (Some(nodes), false) => self.matcher.add_nodes(&nodes)?,
            (None, false) => {
                self.table = None;
                self.has_nodes = true;
                task.renew_deadline(cx.now);
                return task.ask(cx, lookup::all_ports(), cx.cache.invalidations.last_flush());
            }
            (Some(ports), true) => {
                let ports = ports.records::<PortInfoRecord>()?;
                for port in ports.filter_map(|port| self.matcher.identify(&port)) {
                    let stored =
                        store(cx, Key::Lid(port.base_lid), Ok(port), self.progress.serial)?;
                    self.progress.count(stored);
                }
            }
            (None, true) => return Ok(Step::Done(Answer::Count(self.progress.stored))),
        }
        Ok(Step::WakeAt(cx.now))
    }
}
