// SPDX-License-Identifier: GPL-2.0

//! Polling the SA's ClassPortInfo for its capabilities. Every SA answers that request, so it is
//! also the liveness check.

use super::{
    context::{Context, WaiterKey},
    Action, Host,
};
use crate::{
    engine::{RequestOptions, SaState, TimeLimit},
    poll::Poll,
    record::ClassPortInfo,
    time::{Instant, Jitter, Millis},
};

/// The polling interval while paths are in use. Polling is needed because an SM can restart with
/// QoS on and cause no port event. Jitter shortens each interval by up to half.
const PERIOD: Millis = Millis(80_000);

/// Returns the options for a ClassPortInfo request. After a failover every host sends one, and the
/// new SA is silent until the SM's first sweep of the subnet ends. So there is a single attempt
/// with a long timeout.
pub(super) fn options<H: Host>(cx: &Context<H>) -> RequestOptions {
    let least = match cx.capabilities_missed {
        true => Millis(4_000),
        false => Millis(2_000),
    };
    RequestOptions::new(TimeLimit::Once(cx.engine.latency().percent(200).max(least)))
}

pub(super) struct Capabilities {
    poll: Poll,
    /// The engine has asked for a liveness check.
    check_is_urgent: bool,
}

impl Capabilities {
    pub(super) fn new(jitter: Jitter) -> Self {
        let poll = Poll::new(jitter);
        Self {
            poll,
            check_is_urgent: false,
        }
    }

    /// Restarts polling after a port event. The engine resends any outstanding request to the new
    /// SA.
    pub(super) fn port_changed<H: Host>(&mut self, cx: &mut Context<H>) {
        cx.capabilities_missed = false;
        self.poll.start_over();
    }

    pub(super) fn poll<H: Host>(&mut self, cx: &mut Context<H>) -> Option<Action<H>> {
        if cx.engine.take_check_request() {
            self.check_is_urgent = true;
            self.poll.ask_now();
        }
        (self.is_wanted(cx) && self.poll.begin(cx.now)).then_some(())?;
        if self.is_up_to_date(cx) && cx.now < cx.capabilities_received().after(PERIOD.percent(50)) {
            // A query has fetched the ClassPortInfo recently, so skip this poll.
            self.poll.finish(Some(PERIOD.percent(50)), cx.now);
            return Some(Action::Continue);
        }
        let options = match self.check_is_urgent {
            // Allow retries, since a query needs to know soon whether the SA is silent.
            true => cx.own_options(Millis(5_000)),
            false => RequestOptions {
                background: true,
                ..options(cx)
            },
        };
        if (cx.ask(WaiterKey::Capabilities, ClassPortInfo::request(), options)).is_err() {
            self.finish(cx, false);
        }
        Some(Action::Continue)
    }

    fn is_up_to_date<H: Host>(&self, cx: &Context<H>) -> bool {
        cx.sa_has_qos().is_some()
            && !(cx.capabilities_missed || self.check_is_urgent || cx.engine.wants_check())
            && cx.engine.sa_state() == SaState::Answering
    }

    /// A current ClassPortInfo is renewed only while paths are in use, so an idle port sends
    /// nothing.
    fn is_wanted<H: Host>(&self, cx: &Context<H>) -> bool {
        cx.is_online() && !cx.leaving && (!self.is_up_to_date(cx) || cx.now < cx.in_use_until)
    }

    /// Schedules the next poll. `replies::complete_send` has already stored the ClassPortInfo.
    pub(super) fn finish<H: Host>(&mut self, cx: &mut Context<H>, answered: bool) {
        cx.capabilities_missed = !answered;
        self.check_is_urgent = false;
        self.poll.finish(answered.then_some(PERIOD), cx.now);
    }

    pub(super) fn deadline<H: Host>(&self, cx: &Context<H>) -> Option<Instant> {
        let due = self.poll.deadline().filter(|_| self.is_wanted(cx))?;
        Some(match cx.engine.wants_check() {
            true => Instant(0),
            false => due,
        })
    }
}
