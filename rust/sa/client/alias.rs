// SPDX-License-Identifier: GPL-2.0

//! Adding and deleting alias GUIDs, and restoring them at the SA.

use super::{
    base_guids::{ask_own_port, finish_own_lookup},
    context::{Context, FollowUp, WaiterKey},
    operation::{Operation, Outcome, Progress, Step, Task},
    Action, Answer, Command, Failure, Host,
};
use crate::{
    alias::{Alias, AliasState},
    engine::RequestOptions,
    time::{Instant, Millis},
    Error, Gid, Guid,
};

/// Polls the port's GID table until `alias` appears (if `present`) or disappears (if not). The SA
/// replies before the SM has programmed the port, and ib_core sends no event for the change.
fn await_table<H: Host>(cx: &Context<H>, task: &Task, alias: Alias, present: bool) -> Progress<H> {
    let shows = cx.host.gid(alias.index).map(|gid| gid.guid) == Some(alias.guid);
    if shows == present {
        return Ok(Step::Done(Answer::Alias(alias.index, gid_of(cx, alias))));
    }
    match cx.now < task.deadline {
        true => Ok(Step::WakeAt(cx.now.after(Millis(4)))),
        false => Err(Error::TimedOut.into()),
    }
}

fn gid_of<H: Host>(cx: &Context<H>, alias: Alias) -> Gid {
    Gid::new(cx.port.base_gid.prefix, alias.guid)
}

pub(super) struct AddAlias {
    guid: Guid,
    /// The reserved slot, with the GUID that the SM assigned once the SA has replied.
    alias: Option<Alias>,
    /// Whether the query waits for the NodeRecord that shows if the port is a virtual function.
    asks_own_port: bool,
}

impl AddAlias {
    pub(super) fn new(guid: Guid) -> Self {
        Self {
            guid,
            alias: None,
            asks_own_port: false,
        }
    }

    fn reserve<H: Host>(&self, cx: &mut Context<H>) -> Result<Alias, Failure> {
        // A virtual function shares the physical port's GUID table with other functions.
        if cx.base_guids.is_virtual_function(&cx.port) {
            return Err(Failure::Unsupported);
        }
        let mut table =
            (0..Alias::LIMIT).map_while(|index| Some((index, cx.host.gid(index)?.guid)));
        let in_use = cx.aliases.find(self.guid).is_some()
            || table.clone().any(|(_, guid)| guid == self.guid);
        if self.guid != Guid(0) && in_use {
            return Err(Error::Duplicate.into());
        }
        let is_free =
            |&(index, guid): &_| index > 0 && guid == Guid(0) && cx.aliases.is_free(index);
        let (index, _) = table.find(is_free).ok_or(Failure::NoSpace)?;
        let guid = self.guid;
        cx.aliases.reserve(Alias { index, guid })?;
        Ok(Alias { index, guid })
    }

    fn register<H: Host>(&mut self, cx: &mut Context<H>, task: &Task) -> Progress<H> {
        let alias = match self.alias {
            Some(alias) => alias,
            None => *self.alias.insert(self.reserve(cx)?),
        };
        task.ask(cx, alias.register(cx.port.lid), 0)
    }
}

impl<H: Host> Operation<H> for AddAlias {
    /// After a port event the SA may have forgotten the alias, so it is registered again.
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.asks_own_port =
            self.alias.is_none() && ask_own_port(cx, task.waiter(0), task.options());
        match self.asks_own_port {
            true => Ok(Step::Wait),
            false => self.register(cx, task),
        }
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        _: u32,
        Outcome { reply, .. }: Outcome<'_>,
    ) -> Progress<H> {
        let Some(alias) = self.alias.as_mut().filter(|_| !self.asks_own_port) else {
            self.asks_own_port = false;
            finish_own_lookup(cx);
            task.renew_deadline(cx.now);
            return self.register(cx, task);
        };
        match reply.and_then(|reply| alias.granted(&reply)) {
            Ok(guid) => alias.guid = guid,
            // The SA left the slot unchanged. The slot may hold somebody else's GUID, so do not
            // send a Delete.
            Err(error @ Error::Duplicate) => {
                cx.aliases.free(alias.index);
                self.alias = None;
                return Err(error.into());
            }
            Err(error) => return Err(error.into()),
        }
        task.renew_deadline(cx.now);
        self.wake(cx, task)
    }

    fn wake(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let alias = self.alias.ok_or(Failure::NotFound)?;
        let step = await_table(cx, task, alias, true)?;
        if matches!(step, Step::Done(_)) {
            let standing = match cx.leaving {
                true => AliasState::Abandoned,
                false => AliasState::Registered,
            };
            cx.aliases.set(alias, standing);
            cx.follow_up = Some(FollowUp::Invalidate(gid_of(cx, alias)));
        }
        Ok(step)
    }

    /// The SA may have applied the Set without its reply arriving, so the alias must be deleted.
    fn abort(&mut self, cx: &mut Context<H>, _: &Task) {
        if let Some(alias) = self.alias.take() {
            cx.aliases.set(alias, AliasState::Abandoned);
        }
    }
}

pub(super) struct DeleteAlias {
    guid: Guid,
    alias: Option<Alias>,
    /// Whether the SA has confirmed the Delete.
    deleted: bool,
}

impl DeleteAlias {
    pub(super) fn new(guid: Guid) -> Self {
        Self {
            guid,
            alias: None,
            deleted: false,
        }
    }
}

impl<H: Host> Operation<H> for DeleteAlias {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        if self.deleted {
            return self.wake(cx, task);
        }
        let listed = || cx.aliases.find(self.guid).filter(|found| found.1.is_kept());
        let alias = self.alias.or_else(|| Some(listed()?.0));
        let alias = *self.alias.insert(alias.ok_or(Failure::NotFound)?);
        cx.aliases.set(alias, AliasState::Reserved);
        // A Set that is still being retried could reach the SA after the Delete.
        if cx.aliases.withdraw(alias.index) {
            cx.engine.withdraw(WaiterKey::Alias);
        }
        task.ask(cx, alias.delete(cx.port.lid), 0)
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        _: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        let alias = outcome
            .reply
            .map(|_| self.alias)?
            .ok_or(Failure::NotFound)?;
        self.deleted = true;
        cx.aliases.free(alias.index);
        cx.follow_up = Some(FollowUp::Invalidate(gid_of(cx, alias)));
        task.renew_deadline(cx.now);
        self.wake(cx, task)
    }

    fn wake(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        await_table(cx, task, self.alias.ok_or(Failure::NotFound)?, false)
    }

    /// The caller gets an error, so the alias must stay. The SA may have applied the Delete anyway,
    /// so register the alias again, unless the port is going away.
    fn abort(&mut self, cx: &mut Context<H>, _: &Task) {
        if let Some(alias) = self.alias.take().filter(|_| !self.deleted) {
            let standing = match cx.leaving {
                true => AliasState::Abandoned,
                false => AliasState::Restoring,
            };
            cx.aliases.set(alias, standing);
        }
    }
}

/// Registers again an alias that the SA may have forgotten, or deletes an *abandoned* alias: one
/// that the SA may still have but the port no longer wants.
pub(super) fn poll<H: Host>(cx: &mut Context<H>) -> Option<Action<H>> {
    deadline(cx).filter(|&due| due <= cx.now)?;
    let request = cx.aliases.begin(cx.port.lid)?;
    let options = RequestOptions {
        bound: true,
        ..cx.own_options(Command::<H>::UNWAITED)
    };
    if let Err(error) = cx.ask(WaiterKey::Alias, request, options) {
        cx.aliases.finish(Err(error), cx.now, &mut cx.jitter);
    }
    Some(Action::Continue)
}

pub(super) fn deadline<H: Host>(cx: &Context<H>) -> Option<Instant> {
    cx.aliases.deadline().filter(|_| cx.is_online())
}
