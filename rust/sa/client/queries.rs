// SPDX-License-Identifier: GPL-2.0

//! A port's queries, from submission to completion.

use super::{
    alias::{AddAlias, DeleteAlias},
    context::{Context, WaiterKey},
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

/// When a query next needs attention. Complete queries sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum QueryDue {
    /// The query has its answer, which has yet to be delivered.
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
    due: QueryDue,
    answer: Option<Result<Answer<H>, Failure>>,
}

/// Withdraws all requests of a query, and its probe.
fn withdraw<H: Host>(cx: &mut Context<H>, id: Id) {
    cx.probes.withdraw(id);
    while let Some(waiter @ WaiterKey::Query(of, _)) =
        cx.engine.waiter_from(WaiterKey::Query(id, 0))
    {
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
    fn advance(&mut self, cx: &mut Context<H>, input: Input<'_>) -> QueryDue {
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
            Input::Peer(result) if !outdated => {
                operation.on_probe_result(cx, &mut self.task, result)
            }
            Input::Wake if !outdated => operation.wake(cx, &mut self.task),
            _ => self.start(cx),
        };
        self.answer = Some(loop {
            match progress {
                Ok(Step::Wait) => return QueryDue::At(Instant::NEVER),
                Ok(Step::WakeAt(time)) => return QueryDue::At(time),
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
        QueryDue::Complete { background }
    }
}

pub(super) struct Queries<H: Host> {
    by_id: H::Map<Id, Query<H>>,
    /// One timer for each query.
    timers: H::Map<(QueryDue, Id), ()>,
    backgrounds_turn: bool,
    /// How many queries are local service requests.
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

    /// Returns how many local service requests wait.
    pub(super) fn local(&self) -> u32 {
        self.local
    }

    /// Returns the oldest local service request, and when ib_sa made it.
    pub(super) fn oldest_local(&self) -> Option<(Id, Instant)> {
        (self.local > 0).then_some(())?;
        let id = self.by_id.key_from(&Id::of_request(0))?;
        Some((id, self.by_id.get(&id)?.task.made))
    }

    fn first(&self) -> Option<(QueryDue, Id)> {
        let background = false;
        self.timers
            .key_from(&(QueryDue::Complete { background }, Id(0)))
    }

    /// Returns a query that has its answer. Callers' queries and background queries take turns, so
    /// that many renewals cannot delay a caller's completion, and a stream of cache hits cannot
    /// delay a renewal.
    fn next_in_turn(&mut self) -> Option<(QueryDue, Id)> {
        let is_complete = |(due, _): &(QueryDue, Id)| matches!(due, QueryDue::Complete { .. });
        let first = self.first().filter(is_complete)?;
        self.backgrounds_turn = !self.backgrounds_turn;
        let background = self.backgrounds_turn;
        let other = self
            .timers
            .key_from(&(QueryDue::Complete { background }, Id(0)));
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
        let work = Work::new(cx, command);
        let due = QueryDue::At(Instant::NEVER);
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

    pub(super) fn on_probe_result(&mut self, cx: &mut Context<H>, id: Id, result: ProbeResult) {
        self.advance(cx, id, Input::Peer(result));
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

    /// Completes a query that has its answer. Restarts it instead if the answer has been outdated.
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
        let first = self.timers.key_from(&(QueryDue::At(Instant(0)), Id(0)));
        let (_, id) = first.filter(|(due, _)| *due <= QueryDue::At(cx.now))?;
        self.advance(cx, id, Input::Wake);
        Some(Action::Continue)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.first()?.0 {
            QueryDue::Complete { .. } => Some(Instant(0)),
            QueryDue::At(time) => time.unless_never(),
        }
    }
}
