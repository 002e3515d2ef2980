// SPDX-License-Identifier: GPL-2.0

//! The queries of a port, from their submission to their one completion.

use super::{
    alias::{AddAlias, DeleteAlias},
    context::{Context, Waiter},
    exchange::Exchange,
    lookup::Lookup,
    multipath::Multipath,
    operation::{Operation, Outcome, Progress, Step, Task},
    path::PathGet,
    prefetch::{LookupPrefetch, Prefetch},
    relearn::Relearn,
    resolve::Resolve,
    Action, Answer, Command, Failure, Host, Id, Purpose,
};
use crate::{
    memory::Map,
    peer::ProbeResult,
    time::{Instant, Millis},
    Error,
};

enum Work<H: Host> {
    Path(PathGet),
    Relearn(Relearn),
    Exchange(Exchange),
    Resolve(Resolve),
    Lookup(Lookup),
    Prefetch(Prefetch<H>),
    LookupPrefetch(LookupPrefetch<H>),
    Multipath(Multipath<H>),
    AddAlias(AddAlias),
    DeleteAlias(DeleteAlias),
}

impl<H: Host> Work<H> {
    fn new(cx: &Context<H>, command: Command<H>) -> Self {
        match command {
            Command::Relearn(record, mask) => Self::Relearn(Relearn::new(cx, record, mask)),
            Command::Path(record, mask) => Self::Path(PathGet::new(cx, &record, mask)),
            Command::Compatible(request) => Self::Exchange(Exchange::new(request, true)),
            Command::Request(request) => Self::Exchange(Exchange::new(request, false)),
            Command::Resolve(to, purpose) => Self::Resolve(Resolve::new(cx, to, purpose)),
            Command::Lookup(address) => Self::Lookup(Lookup::new(cx, address)),
            Command::Prefetch(scope, to, hold) => Self::Prefetch(Prefetch::new(scope, to, hold)),
            Command::LookupPrefetch => Self::LookupPrefetch(LookupPrefetch::default()),
            Command::Multipath(search) => Self::Multipath(Multipath::new(search)),
            Command::AddAlias(guid) => Self::AddAlias(AddAlias::new(guid)),
            Command::DeleteAlias(guid) => Self::DeleteAlias(DeleteAlias::new(guid)),
        }
    }

    fn operation(&mut self) -> &mut dyn Operation<H> {
        match self {
            Self::Path(operation) => operation,
            Self::Relearn(operation) => operation,
            Self::Exchange(operation) => operation,
            Self::Resolve(operation) => operation,
            Self::Lookup(operation) => operation,
            Self::Prefetch(operation) => operation,
            Self::LookupPrefetch(operation) => operation,
            Self::Multipath(operation) => operation,
            Self::AddAlias(operation) => operation,
            Self::DeleteAlias(operation) => operation,
        }
    }
}

/// Where a query stands among the timers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    /// It has its answer.
    Complete {
        background: bool,
    },
    At(Instant),
}

enum Input<'a> {
    Start,
    Outcome(u32, Outcome<'a>),
    Peer(ProbeResult),
    Wake,
    Cancel,
}

struct Query<H: Host> {
    work: Work<H>,
    task: Task,
    due: Due,
    answer: Option<Result<Answer<H>, Failure>>,
}

/// Withdraws all requests of a query, and its probe.
fn withdraw<H: Host>(cx: &mut Context<H>, id: Id) {
    cx.probes.withdraw(id);
    while let Some(waiter @ Waiter::Query(of, _)) = cx.engine.waiter_from(Waiter::Query(id, 0)) {
        if of != id {
            return;
        }
        cx.engine.withdraw(waiter);
    }
}

impl<H: Host> Query<H> {
    fn start(&mut self, cx: &mut Context<H>) -> Progress<H> {
        withdraw(cx, self.task.id);
        self.task.epoch = cx.port.epoch;
        self.work.operation().start(cx, &mut self.task)
    }

    /// Lets the operation go on, and returns when it is next due.
    fn advance(&mut self, cx: &mut Context<H>, input: Input<'_>) -> Due {
        let operation = self.work.operation();
        let outdated = self.task.epoch != cx.port.epoch && operation.is_bound();
        let mut progress = match input {
            Input::Cancel => Err(Error::Cancelled.into()),
            Input::Outcome(_, outcome)
                if operation.is_bound() && matches!(outcome.reply, Err(Error::PortDown)) =>
            {
                Err(Error::PortDown.into())
            }
            Input::Outcome(tag, outcome) if !outdated => {
                operation.resume(cx, &mut self.task, tag, outcome)
            }
            Input::Peer(verdict) if !outdated => operation.hear_peer(cx, &mut self.task, verdict),
            Input::Wake if !outdated => operation.wake(cx, &mut self.task),
            _ => self.start(cx),
        };
        self.answer = Some(loop {
            match progress {
                Ok(Step::Wait) => return Due::At(Instant::NEVER),
                Ok(Step::WakeAt(time)) => return Due::At(time),
                Ok(Step::Retry) => {
                    self.task.retries = self.task.retries.saturating_add(1);
                    progress = self.start(cx);
                }
                Ok(Step::Done(answer)) => break Ok(answer),
                Err(failure) => {
                    self.work.operation().abort(cx, &self.task);
                    break Err(failure);
                }
            }
        });
        withdraw(cx, self.task.id);
        let background = self.task.background;
        Due::Complete { background }
    }
}

pub(super) struct Queries<H: Host> {
    by_id: H::Map<Id, Query<H>>,
    /// Each query, once.
    timers: H::Map<(Due, Id), ()>,
    backgrounds_turn: bool,
    /// How many are requests of the local service.
    local: u32,
}

impl<H: Host> Default for Queries<H> {
    fn default() -> Self {
        Self {
            by_id: Default::default(),
            timers: Default::default(),
            backgrounds_turn: false,
            local: 0,
        }
    }
}

impl<H: Host> Queries<H> {
    pub(super) fn is_empty(&self) -> bool {
        self.first().is_none()
    }

    /// Returns how many requests of the local service wait.
    pub(super) fn local(&self) -> u32 {
        self.local
    }

    /// Returns the oldest of them, and when the kernel made it.
    pub(super) fn oldest_local(&self) -> Option<(Id, Instant)> {
        (self.local > 0).then_some(())?;
        let id = self.by_id.key_from(&Id::of_request(0))?;
        Some((id, self.by_id.get(&id)?.task.made))
    }

    fn first(&self) -> Option<(Due, Id)> {
        let background = false;
        self.timers.key_from(&(Due::Complete { background }, Id(0)))
    }

    /// Returns a query that has its answer. Callers and the background take turns, so that a
    /// timeout does not wait behind the renewals of a hundred watches, nor they behind a stream of
    /// hits.
    fn next_in_turn(&mut self) -> Option<(Due, Id)> {
        let is_complete = |(due, _): &(Due, Id)| matches!(due, Due::Complete { .. });
        let first = self.first().filter(is_complete)?;
        self.backgrounds_turn = !self.backgrounds_turn;
        let background = self.backgrounds_turn;
        let other = self.timers.key_from(&(Due::Complete { background }, Id(0)));
        other.filter(is_complete).or(Some(first))
    }

    pub(super) fn submit(
        &mut self,
        cx: &mut Context<H>,
        id: Id,
        command: Command<H>,
        timeout: Millis,
        made: Instant,
    ) -> Result<(), Error> {
        if self.by_id.get(&id).is_some() {
            return Ok(());
        }
        let renews = matches!(command, Command::Resolve(_, Purpose::Renewal));
        let mut task = Task {
            id,
            made,
            timeout,
            deadline: made,
            background: renews || id.is_unwaited(),
            epoch: cx.port.epoch,
            retries: 0,
        };
        task.renew_deadline(made);
        let (work, due) = (Work::new(cx, command), Due::At(Instant::NEVER));
        let query = Query {
            work,
            task,
            due,
            answer: None,
        };
        self.timers.insert((due, id), ())?;
        if let Err(error) = self.by_id.insert(id, query) {
            self.timers.remove(&(due, id));
            return Err(error);
        }
        self.local = self.local.saturating_add(id.sequence().is_some().into());
        self.advance(cx, id, Input::Start);
        Ok(())
    }

    fn advance(&mut self, cx: &mut Context<H>, id: Id, input: Input<'_>) {
        let Some(query) = self
            .by_id
            .get_mut(&id)
            .filter(|query| query.answer.is_none())
        else {
            return;
        };
        let due = query.advance(cx, input);
        if due != query.due {
            self.timers.rekey(&(query.due, id), (due, id));
            query.due = due;
        }
    }

    pub(super) fn resume(&mut self, cx: &mut Context<H>, id: Id, tag: u32, outcome: Outcome<'_>) {
        self.advance(cx, id, Input::Outcome(tag, outcome));
    }

    pub(super) fn hear_peer(&mut self, cx: &mut Context<H>, id: Id, verdict: ProbeResult) {
        self.advance(cx, id, Input::Peer(verdict));
    }

    pub(super) fn cancel(&mut self, cx: &mut Context<H>, id: Id) {
        self.advance(cx, id, Input::Cancel);
    }

    /// Ends a query without a completion.
    pub(super) fn remove(&mut self, cx: &mut Context<H>, id: Id) {
        self.cancel(cx, id);
        if let Some(query) = self.by_id.remove(&id) {
            self.timers.remove(&(query.due, id));
        }
    }

    /// Completes a query that has its answer, unless that was outdated while it waited here.
    pub(super) fn next_complete(&mut self, cx: &mut Context<H>) -> Option<Action<H>> {
        let (due, id) = self.next_in_turn()?;
        let query = self.by_id.get_mut(&id)?;
        let mut answer = query.answer.take()?;
        if !(query.work.operation()).still_holds(cx, &query.task, &mut answer) {
            let invalidated = query.task.epoch == cx.port.epoch;
            query.task.retries = query.task.retries.saturating_add(invalidated.into());
            self.advance(cx, id, Input::Start);
            return Some(Action::Continue);
        }
        self.by_id.discard(&id);
        self.local = self.local.saturating_sub(id.sequence().is_some().into());
        self.timers.remove(&(due, id));
        Some(Action::Complete(id, answer))
    }

    /// Wakes a query whose time has come.
    pub(super) fn poll(&mut self, cx: &mut Context<H>) -> Option<Action<H>> {
        let first = self.timers.key_from(&(Due::At(Instant(0)), Id(0)));
        let (_, id) = first.filter(|(due, _)| *due <= Due::At(cx.now))?;
        self.advance(cx, id, Input::Wake);
        Some(Action::Continue)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.first()?.0 {
            Due::Complete { .. } => Some(Instant(0)),
            Due::At(time) => time.unless_never(),
        }
    }
}
