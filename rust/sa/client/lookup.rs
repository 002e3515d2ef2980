// SPDX-License-Identifier: GPL-2.0

//! The query for the port and node that have a given LID or GID.

use super::{
    cache::Cache,
    context::Context,
    operation::{Operation, Outcome, Progress, Step, Task},
    Answer, Failure, Host,
};
use crate::{
    cache::{Address, Cached, EntryAge, Name, Table},
    lookup::{self, Entry, Identity, Inquiry, Key},
    Error, Status,
};

/// Returns the serial of the last invalidation that affects `key` or its `answer`.
fn last_invalidation<H: Host>(cx: &Context<H>, key: Key, answer: Result<Identity, Status>) -> u64 {
    let stamp = EntryAge::new(&cx.view(), true, 0);
    let names = Entry { key, answer, stamp }.names().into_iter();
    let came = answer.is_err().then_some(Name::UNKNOWN_PORT);
    cx.cache
        .invalidations
        .latest(names.chain(came), cx.port.lmc)
}

/// Caches an identity under its base LID, its base GUID and, if `asked` is an alias GUID, that
/// GUID. Caches a negative answer under `asked` alone. Returns false, and caches nothing, if an
/// invalidation after `serial` affects the answer.
pub(super) fn store<H: Host>(
    cx: &mut Context<H>,
    asked: Key,
    answer: Result<Identity, Status>,
    serial: u64,
) -> Result<bool, Error> {
    if last_invalidation(cx, asked, answer) > serial {
        return Ok(false);
    }
    let keys = match (answer, asked) {
        (Ok(port), Key::Guid(guid)) if guid != port.gid.guid => {
            [Key::Lid(port.base_lid), Key::Guid(port.gid.guid), asked].map(Some)
        }
        (Ok(port), _) => [
            Some(Key::Lid(port.base_lid)),
            Some(Key::Guid(port.gid.guid)),
            None,
        ],
        (Err(_), _) => [Some(asked), None, None],
    };
    let view = cx.view();
    let limit = Cache::<H>::identity_limit(cx.config.cache_size);
    let stamp = EntryAge::new(&view, answer.is_ok(), cx.jitter.draw() as u8);
    for key in keys.into_iter().flatten().filter(|_| limit > 0) {
        (cx.cache.identities).insert(Entry { key, answer, stamp }, &view, limit)?;
    }
    Ok(true)
}

pub(super) struct Lookup {
    address: Address,
    /// The subnet prefix when the query was made.
    prefix: u64,
    inquiry: Inquiry,
    /// The invalidation serial when the lookup last started.
    serial: u64,
}

impl Lookup {
    pub(super) fn new<H: Host>(cx: &Context<H>, address: Address) -> Self {
        Self {
            address,
            prefix: cx.port.base_gid.prefix,
            inquiry: Inquiry::Node(address),
            serial: 0,
        }
    }

    fn ask<H: Host>(&self, cx: &mut Context<H>, task: &Task) -> Progress<H> {
        task.ask(cx, self.inquiry.request(cx.port.base_gid), self.serial)
    }
}

impl<H: Host> Operation<H> for Lookup {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let address = self.address.renumbered(&cx.port, self.prefix);
        if !address.is_unicast() {
            return Err(Failure::Invalid);
        }
        self.inquiry = Inquiry::Node(address);
        self.serial = cx.cache.invalidations.serial();
        let view = cx.view();
        let table = cx.cache.identities.table();
        let entry = |key: Key| table.find(key.hash(view.seed), |entry| entry.key == key);
        match lookup::cached(address, &cx.port, &view, entry) {
            Some(answer) => Ok(Step::Done(Answer::Identity(answer?))),
            None => self.ask(cx, task),
        }
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        _: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        let answer = match self.inquiry.advance(outcome.reply) {
            Ok(None) => return self.ask(cx, task),
            Ok(Some(identity)) => Ok(identity),
            Err(Error::Refused(status)) if status.is_not_found() => Err(status),
            Err(error) => return Err(error.into()),
        };
        // If allocation fails, the answer is not cached and the next caller asks the SA again.
        let current = store(cx, self.address.into(), answer, self.serial).unwrap_or(true);
        if !current && task.retries < Task::RETRIES {
            return Ok(Step::Retry);
        }
        Ok(Step::Done(Answer::Identity(
            answer.map_err(Error::Refused)?,
        )))
    }
}
