// SPDX-License-Identifier: GPL-2.0

//! Subscribing to the SA's notices, and acting on them.

use super::{
    base_guids::{ask_own_port, finish_own_lookup},
    context::{Context, WaiterKey},
    invalidation::Invalidation,
    watch::Watches,
    Action, Command, Counter, Failure, Host, Id, NoticeMode, NoticeState, Observation,
};
use crate::{
    cache::BaseGuid,
    mad::Reply,
    memory::Map,
    notice::{
        Admission, InformRequest, Outdated, Report, ReportFilter, Subscriptions, CACHE_TRAPS,
    },
    record::{Notice, Trap},
    time::{Instant, Jitter},
    Error, Gid, Lid,
};

/// A notice that is being delivered, or the error that tells subscribers of missing notices.
#[derive(Clone, Copy)]
struct Delivery {
    news: Result<Notice, Failure>,
    /// Runs before the delivery, so that a subscriber that reacts with a query gets no outdated
    /// answer from the cache.
    invalidation: Option<Invalidation>,
    /// The next subscriber to deliver to, as its key in `by_trap`.
    next: (u16, Id),
}

impl Delivery {
    fn new(news: Result<Notice, Failure>, outdated: Option<Outdated>) -> Self {
        Self {
            news,
            invalidation: outdated.map(Invalidation::after),
            next: (news.map_or(0, |notice| notice.trap.0), Id(0)),
        }
    }
}

pub(super) struct Notices<H: Host> {
    mode: NoticeMode,
    /// Whether notices are enabled and, as far as the client knows, Reports can reach the port.
    listens: bool,
    subscriptions: Subscriptions,
    gate: ReportFilter,
    subscribers: H::Map<Id, Trap>,
    by_trap: H::Map<(u16, Id), ()>,
    current: Option<Delivery>,
    /// The notices that wait behind `current`, in the order of arrival.
    queue: H::Map<u64, Notice>,
    last: u64,
    /// A group that the SA has deleted, until the memberships have been told.
    deleted: Option<Gid>,
}

impl<H: Host> Notices<H> {
    /// How many notices can wait for slow subscribers.
    const BACKLOG: u64 = 1024;

    pub(super) fn new(mode: NoticeMode, receives_reports: bool, jitter: Jitter) -> Self {
        let listens = receives_reports && mode != NoticeMode::Off;
        let mut this = Self {
            mode,
            listens,
            subscriptions: Subscriptions::new(jitter),
            gate: ReportFilter::new(),
            subscribers: Default::default(),
            by_trap: Default::default(),
            current: None,
            queue: Default::default(),
            last: 0,
            deleted: None,
        };
        CACHE_TRAPS.into_iter().for_each(|trap| _ = this.want(trap));
        this
    }

    /// Subscribes to a trap for the port's own use, if the mode allows. Returns whether it did.
    pub(super) fn want(&mut self, trap: Trap) -> bool {
        self.listens && self.mode == NoticeMode::Cache && self.subscriptions.add(trap).is_ok()
    }

    /// Undoes a successful [`Self::want`].
    pub(super) fn unwant(&mut self, trap: Trap) {
        self.subscriptions.remove(trap);
    }

    pub(super) fn subscribe(&mut self, cx: &Context<H>, id: Id, trap: Trap) -> Result<(), Failure> {
        if !self.listens || cx.base_guids.is_virtual_function(&cx.port) {
            return Err(Failure::Unsupported);
        }
        self.subscriptions.add(trap).map_err(|_| Failure::NoSpace)?;
        let listed = (self.by_trap.insert((trap.0, id), ()))
            .and_then(|()| self.subscribers.insert(id, trap));
        Ok(listed.inspect_err(|_| {
            self.by_trap.remove(&(trap.0, id));
            self.subscriptions.remove(trap);
        })?)
    }

    pub(super) fn unsubscribe(&mut self, id: Id) {
        if let Some(trap) = self.subscribers.remove(&id) {
            self.by_trap.remove(&(trap.0, id));
            self.subscriptions.remove(trap);
        }
    }

    pub(super) fn port_changed(&mut self, cx: &Context<H>) {
        self.gate.forget();
        self.subscriptions.reset(cx.is_online(), cx.now);
    }

    pub(super) fn leave(&mut self, cx: &Context<H>) {
        self.listens = false;
        // If the port may be a virtual function, unsubscribing could end the subscriptions of the
        // physical function.
        match cx.base_guids.own().is_known() {
            true => self.subscriptions.clear(),
            false => self.subscriptions.forget(),
        }
    }

    pub(super) fn has_left(&self) -> bool {
        self.subscriptions.is_settled()
    }

    pub(super) fn receive(&mut self, cx: &Context<H>, mad: &[u8], sender: Lid) -> Option<Report> {
        let Ok(report) = Report::parse(mad) else {
            cx.count(Counter::Malformed);
            return None;
        };
        let sa = [
            cx.port.sm_lid,
            cx.engine.redirected_to().unwrap_or_default(),
        ];
        match self.gate.admit(&report, sender, &sa, cx.now) {
            Admission::Foreign => {
                cx.count(Counter::Foreign);
                return None;
            }
            Admission::Duplicate => {}
            Admission::OverLimit => cx.count(Counter::NoticesDropped),
            Admission::Fresh => {
                cx.host.observe(Observation::Notice(&report.notice));
                self.last = self.last.wrapping_add(1);
                let oldest = self.queue.key_from(&0).unwrap_or(self.last);
                let room = self.last.wrapping_sub(oldest) < Self::BACKLOG;
                if !room || self.queue.insert(self.last, report.notice).is_err() {
                    cx.count(Counter::NoticesDropped);
                    self.gate.overflow();
                }
            }
        }
        Some(report)
    }

    pub(super) fn finish(
        &mut self,
        cx: &Context<H>,
        inform: InformRequest,
        reply: Result<Reply<'_>, Error>,
    ) {
        self.subscriptions.complete(inform, reply.map(drop), cx.now);
    }

    /// Handles the outcome of the request for the port's own NodeRecord.
    pub(super) fn finish_own_lookup(
        &mut self,
        cx: &mut Context<H>,
        reply: Result<Reply<'_>, Error>,
    ) {
        // After a port event, the NodeRecord is requested again.
        if !matches!(reply, Err(Error::Cancelled | Error::PortDown)) {
            finish_own_lookup(cx);
        }
    }

    /// Returns and clears the MGID from the current notice, if that reports a deleted group.
    pub(super) fn take_deleted_group(&mut self) -> Option<Gid> {
        self.deleted.take()
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<H>,
        watches: &mut Watches<H>,
    ) -> Option<Action<H>> {
        self.deadline(cx).filter(|&due| due <= cx.now)?;
        if self.current.is_none() {
            self.current = self.next_delivery(cx);
        }
        Some(match self.current.is_some() {
            true => self.deliver(cx, watches).unwrap_or(Action::Continue),
            false => self.send_inform(cx),
        })
    }

    fn next_delivery(&mut self, cx: &Context<H>) -> Option<Delivery> {
        // The SR-IOV functions of an mlx4 port share the port's LID and QP1. Reports reach only the
        // physical function, and the SA keeps one subscription for all functions, which any of them
        // could end.
        if self.listens && cx.base_guids.is_virtual_function(&cx.port) {
            self.listens = false;
            self.subscriptions.forget();
            return Some(Delivery::new(Err(Failure::Unsupported), None));
        }
        if self.gate.take_overflow(cx.now) {
            let everything = Some(Outdated::Everything);
            return Some(Delivery::new(Err(Failure::Overflow), everything));
        }
        let notice = self.queue.remove(&self.queue.key_from(&0)?)?;
        self.deleted = (notice.subject()).filter(|_| notice.trap == Trap::GROUP_DELETED);
        Some(Delivery::new(Ok(notice), Outdated::by(&notice)))
    }

    /// Runs a step of the invalidation, or delivers the notice to the next subscriber.
    fn deliver(&mut self, cx: &mut Context<H>, watches: &mut Watches<H>) -> Option<Action<H>> {
        let delivery = self.current.as_mut()?;
        if let Some(invalidation) = &mut delivery.invalidation {
            invalidation.step(cx, watches)?;
            delivery.invalidation = None;
            return None;
        }
        let mut next = self.by_trap.key_from(&delivery.next);
        if let Ok(notice) = delivery.news {
            // The subscribers of this trap come first, then those of `Trap::ANY`.
            let any = (Trap::ANY.0, Id(0)).max(delivery.next);
            next = (next.filter(|(trap, _)| *trap == notice.trap.0))
                .or_else(|| self.by_trap.key_from(&any))
                .filter(|_| notice.is_generic);
        }
        let Some((trap, id)) = next else {
            self.current = None;
            return None;
        };
        delivery.next = (trap, Id(id.0.wrapping_add(1)));
        Some(Action::Notice(id, delivery.news))
    }

    /// Sends the next InformInfo Set, after finding out whether the port is a virtual function.
    fn send_inform(&mut self, cx: &mut Context<H>) -> Action<H> {
        let options = cx.own_options(Command::<H>::UNWAITED);
        if self.listens
            && cx.base_guids.own() == BaseGuid::NOT_REQUESTED
            && ask_own_port(cx, WaiterKey::OwnPort, options)
        {
            return Action::Continue;
        }
        if let Some(inform) = self.subscriptions.poll(cx.now) {
            if let Err(error) = cx.ask(WaiterKey::Subscription(inform), inform.request(), options) {
                self.finish(cx, inform, Err(error));
            }
        }
        Action::Continue
    }

    pub(super) fn deadline(&self, cx: &Context<H>) -> Option<Instant> {
        if self.current.is_some()
            || self.deleted.is_some()
            || self.queue.key_from(&0).is_some()
            || (self.listens && cx.base_guids.is_virtual_function(&cx.port))
        {
            return Some(Instant(0));
        }
        let informs = self.subscriptions.deadline();
        let informs =
            informs.filter(|_| !self.listens || !cx.engine.is_waiting(WaiterKey::OwnPort));
        Instant::earliest(informs, self.gate.deadline())
    }

    pub(super) fn state(&self, cx: &Context<H>) -> NoticeState {
        let statuses = CACHE_TRAPS.map(|trap| self.subscriptions.status(trap));
        if self.mode != NoticeMode::Cache {
            NoticeState::Off
        } else if !self.listens || cx.base_guids.is_virtual_function(&cx.port) {
            NoticeState::Unavailable
        } else if statuses.iter().flatten().any(Result::is_err) {
            NoticeState::Failed
        } else if statuses.contains(&None) {
            NoticeState::Pending
        } else {
            NoticeState::Subscribed
        }
    }
}
