// SPDX-License-Identifier: GPL-2.0

//! The query for several paths, each with its AH attributes.

use super::{
    base_guids::BaseGuidSearch,
    context::Context,
    operation::{Operation, Outcome, Progress, Step, Task},
    Answer, Failure, Host,
};
use crate::{
    cache::{BaseGuid, EndGuids},
    engine::{RequestOptions, TimeLimit},
    memory::List,
    multipath::{failover_pair, Advice, Found, Search},
    time::Millis,
    Error,
};

/// How many source-destination pairs are queried at once. Each such slot is a *lane*.
const LANES: usize = 16;
/// The tag of the MultiPathRecord request. Lower tags are lane numbers.
const ADVICE: u32 = LANES as u32;

/// What a lane waits for.
#[derive(Clone, Copy)]
enum Lane {
    /// The PathRecords of the pair with this number.
    Paths(usize),
    /// The NodeRecords that show whether the pair's paths need a GRH.
    EndGuids(usize, BaseGuidSearch),
}

pub(super) struct Multipath<H: Host> {
    search: Search<H>,
    /// The results of each pair that has been started.
    pairs: H::List<H::List<Found>>,
    lanes: H::List<Option<Lane>>,
    advice: Option<Advice>,
    /// The invalidation serial when the search last started.
    serial: u64,
    /// The combined result, and how many pairs it covers so far.
    all: (H::List<Found>, usize),
}

impl<H: Host> Multipath<H> {
    /// The longest wait for the MultiPathRecord reply. That reply is only *advice* on which two
    /// paths to choose for failover.
    const PATIENCE: Millis = Millis(2_000);

    pub(super) fn new(search: Search<H>) -> Self {
        Self {
            search,
            pairs: Default::default(),
            lanes: Default::default(),
            advice: None,
            serial: 0,
            all: Default::default(),
        }
    }

    fn ask_for_advice(&self, cx: &mut Context<H>, task: &Task) {
        let capable = cx.capabilities.is_none_or(|sa| sa.has_multipath());
        let request = self.search.advice_request();
        if let Some(request) = request.filter(|request| capable && !cx.engine.ignores(request)) {
            let patience = task.deadline.since(cx.now).percent(50).min(Self::PATIENCE);
            let options = RequestOptions {
                optional: true,
                limit: TimeLimit::Until(cx.now.after(patience)),
                ..task.options()
            };
            // The search can do without the advice.
            let _ = cx.ask(task.waiter(ADVICE), request, options);
        }
    }

    /// Gives each free lane the next pair.
    fn proceed(&mut self, cx: &mut Context<H>, task: &Task) -> Progress<H> {
        for (tag, lane) in (0..)
            .zip(self.lanes.iter_mut())
            .filter(|lane| lane.1.is_none())
        {
            let pair = self.pairs.len();
            let Some(request) = self.search.request(pair) else {
                break;
            };
            let options = RequestOptions {
                since: cx.cache.invalidations.serial(),
                ..task.options()
            };
            self.pairs.push(Default::default())?;
            cx.ask(task.waiter(tag), request, options)?;
            *lane = Some(Lane::Paths(pair));
        }
        let waits =
            self.lanes.iter().any(Option::is_some) || cx.engine.is_waiting(task.waiter(ADVICE));
        Ok(match waits {
            true => Step::Wait,
            false => Step::WakeAt(cx.now),
        })
    }

    /// Computes the AH attributes of a pair's paths. Returns the lane's next state if a NodeRecord
    /// is needed first.
    fn settle(
        &mut self,
        cx: &mut Context<H>,
        waiter: (&Task, u32),
        pair: usize,
        mut base_guids: BaseGuidSearch,
    ) -> Option<Lane> {
        let found = self.pairs.get_mut(pair)?;
        let first = (found.first()?.path.ok()).filter(|path| cx.port.owns(path.slid))?;
        let destination = self.search.destination_of(&first);
        if base_guids
            .advance(cx, waiter, &destination, &first)
            .is_none()
        {
            return Some(Lane::EndGuids(pair, base_guids));
        }
        let near = cx.base_guids.own();
        let far = base_guids.far;
        for item in found.iter_mut() {
            let ends = EndGuids { near, far };
            let resolve = |path| destination.resolve(path, ends, &cx.port, false, || false);
            item.resolution = item.path.ok().and_then(resolve);
        }
        None
    }
}

impl<H: Host> Operation<H> for Multipath<H> {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.pairs = Default::default();
        self.all = Default::default();
        self.lanes = List::filled(None, LANES)?;
        self.advice = None;
        self.serial = cx.cache.invalidations.serial();
        self.ask_for_advice(cx, task);
        self.proceed(cx, task)
    }

    fn resume(
        &mut self,
        cx: &mut Context<H>,
        task: &mut Task,
        tag: u32,
        Outcome { reply, .. }: Outcome<'_>,
    ) -> Progress<H> {
        let next = match self.lanes.get(tag as usize).copied().flatten() {
            Some(Lane::Paths(pair)) => {
                let found = self.pairs.get_mut(pair).ok_or(Error::Malformed)?;
                self.search.take(pair, reply, found)?;
                self.settle(
                    cx,
                    (task, tag),
                    pair,
                    BaseGuidSearch::new(BaseGuid::NOT_REQUESTED),
                )
            }
            Some(Lane::EndGuids(pair, mut base_guids)) => {
                let first = self.pairs.get(pair).and_then(|found| found.first());
                let path = first.ok_or(Error::Malformed)?.path?;
                base_guids.on_reply(cx, &path, reply);
                self.settle(cx, (task, tag), pair, base_guids)
            }
            None => {
                self.advice = reply.ok().and_then(|reply| Search::<H>::advice(&reply));
                None
            }
        };
        if let Some(lane) = self.lanes.get_mut(tag as usize) {
            *lane = next;
        }
        self.proceed(cx, task)
    }

    /// Puts the result together, a pair at a time.
    fn wake(&mut self, cx: &mut Context<H>, _: &mut Task) -> Progress<H> {
        let (all, gathered) = &mut self.all;
        if let Some(found) = self.pairs.get_mut(*gathered).map(core::mem::take) {
            found.iter().try_for_each(|&item| all.push(item))?;
            *gathered = gathered.saturating_add(1);
            return Ok(Step::WakeAt(cx.now));
        }
        let mut all = core::mem::take(all);
        if self.search.is_failover() {
            let pair = failover_pair(&core::mem::take(&mut all), self.advice);
            (pair.into_iter().flatten()).try_for_each(|item| all.push(item))?;
        }
        Ok(Step::Done(Answer::Paths(all)))
    }

    fn still_holds(
        &self,
        cx: &Context<H>,
        task: &Task,
        answer: &mut Result<Answer<H>, Failure>,
    ) -> bool {
        let Ok(Answer::Paths(all)) = answer else {
            return true;
        };
        if cx.cache.invalidations.serial() != self.serial {
            // Mark the affected paths as stale: searching again could cost thousands of requests.
            for found in all.iter_mut().filter_map(|found| found.resolution.as_mut()) {
                let names = [found.path.dlid.into(), found.path.dgid.guid.into()];
                found.stale = cx.cache.invalidations.latest(names, cx.port.lmc) > self.serial;
            }
        }
        task.epoch == cx.port.epoch
    }
}
