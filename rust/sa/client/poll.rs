// SPDX-License-Identifier: GPL-2.0

//! Polling: the order in which a client's parts run, and when they next have work.

use super::{
    alias, context::WaiterKey, local_service, operation::Outcome, table, Action, Client, Counter,
    Host, Observation,
};
use crate::{
    engine::MadSend,
    time::{Instant, Millis},
    Error,
};

impl<H: Host> Client<H> {
    /// How often a port that seems down is read again while requests wait.
    const READ_PAUSE: Millis = Millis(100);
    /// How often a port that seems down is read again while it has watches or memberships, but no
    /// request waits.
    const READ_PERIOD: Millis = Millis(2_000);

    /// Returns the next MAD to send. Call this until it returns `None`, before each [`Self::poll`].
    pub fn poll_transmit(&mut self, now: Instant) -> Option<MadSend> {
        let send = self.cx.engine.poll_transmit(now)?;
        self.cx.host.observe(Observation::Request(&send));
        self.cx.count(match send.attempt {
            0 => Counter::Requests,
            _ => Counter::Retries,
        });
        Some(send)
    }

    /// Runs the most urgent step that is due, and returns its action. Returns `None` if idle.
    pub fn poll(&mut self, now: Instant) -> Option<Action<H>> {
        self.cx.now = now;
        if self.read_due().is_some_and(|due| due <= now) {
            self.last_read = Some(now);
            self.cx.port_needs_recheck = false;
            return Some(Action::ReadPort);
        }
        // Completions go first, except at every eighth poll. Otherwise a callback that keeps
        // resubmitting a cached query would starve all other work.
        self.polls = self.polls.wrapping_add(1);
        let completion = (self.polls % 8 != 0)
            .then(|| self.next_complete())
            .flatten();
        let action = completion
            .or_else(|| self.serve_waiters())
            .or_else(|| self.serve_port())
            .or_else(|| self.next_complete());
        self.follow_up();
        // The engine may have more work, even if its last step produced no action.
        let behind = || self.cx.engine.deadline().is_some_and(|due| due <= now);
        action.or_else(|| behind().then_some(Action::Continue))
    }

    fn next_complete(&mut self) -> Option<Action<H>> {
        let action = self.queries.next_complete(&mut self.cx)?;
        let action = local_service::intercept(&self.cx, action);
        Some(self.watches.intercept(&mut self.cx, action))
    }

    fn serve_waiters(&mut self) -> Option<Action<H>> {
        let cx = &mut self.cx;
        if let Some(probe) = cx.probes.poll_transmit(cx.now) {
            return Some(Action::Probe(probe));
        }
        if let Some(ended) = cx.probes.poll() {
            if let Some((id, result)) = ended {
                self.queries.on_probe_result(cx, id, result);
            }
            return Some(Action::Continue);
        }
        if let Some((waiter, error)) = cx.engine.poll(cx.now) {
            if ![Error::Cancelled, Error::PortDown].contains(&error) {
                cx.count(Counter::Expired);
            }
            let outcome = Outcome {
                reply: Err(error),
                serial: cx.cache.invalidations.serial(),
                epoch: cx.port.epoch,
            };
            self.deliver(waiter, outcome);
            return Some(Action::Continue);
        }
        if let Some(kept) = self.replies.take() {
            if let Some(waiter) = cx.engine.next_waiter(&kept.finished) {
                self.deliver(waiter, kept.outcome());
                self.replies.put_back(kept);
            }
            return Some(Action::Continue);
        }
        None
    }

    fn serve_port(&mut self) -> Option<Action<H>> {
        let cx = &mut self.cx;
        if let Some(mgid) = self.notices.take_deleted_group() {
            self.memberships.group_deleted(mgid);
        }
        self.capabilities
            .poll(cx)
            .or_else(|| alias::poll(cx))
            .or_else(|| self.notices.poll(cx, &mut self.watches))
            .or_else(|| self.memberships.poll(cx))
            .or_else(|| table::poll(cx, &mut self.queries))
            .or_else(|| self.queries.poll(cx))
            .or_else(|| local_service::poll(cx, &mut self.queries))
            .or_else(|| self.watches.poll(cx, &mut self.queries))
            .or_else(|| cx.tidy(self.queries.is_empty()))
    }

    /// Returns when to read a port's attributes again if it seems down. Polling is needed because
    /// an HCA driver can lose `IB_EVENT_PORT_ACTIVE`.
    fn read_due(&self) -> Option<Instant> {
        if self.cx.port.active {
            return None;
        }

        let kept = !self.watches.is_empty() || !self.memberships.is_empty();

        let requests_wait = || self.cx.engine.waiter_from(WaiterKey::default()).is_some();
        let pause = match self.cx.port_needs_recheck || requests_wait() {
            true => Self::READ_PAUSE,
            false => kept.then_some(Self::READ_PERIOD)?,
        };
        Some(self.last_read.map_or(Instant(0), |last| last.after(pause)))
    }

    /// Returns when to poll next, unless a call or an event comes earlier.
    pub fn deadline(&self) -> Option<Instant> {
        let cx = &self.cx;
        if cx.probes.is_due() || table::is_due(cx) || local_service::is_due(cx, &self.queries) {
            return Some(Instant(0));
        }
        let deadlines = [
            self.read_due(),
            self.queries.deadline(),
            cx.engine.deadline(),
            self.replies.deadline(),
            self.capabilities.deadline(cx),
            alias::deadline(cx),
            self.notices.deadline(cx),
            self.memberships.deadline(),
            self.watches.deadline(cx),
            cx.tidy_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
