// SPDX-License-Identifier: GPL-2.0

//! What the SA can do, from its ClassPortInfo. Every SA answers that, so it also shows who is
//! alive.

use super::{
    context::{Context, Waiter},
    Action, Host,
};
use crate::{
    engine::{RequestOptions, SaState, TimeLimit},
    poll::Poll,
    record::ClassPortInfo,
    time::{Instant, Jitter, Millis},
};

/// An SM can restart with QoS and send no event, so a port whose paths are in use asks about this
/// often. Jitter takes off up to half.
const PERIOD: Millis = Millis(80_000);

/// Returns the terms on which to ask for the ClassPortInfo. After a failover every host asks, and
/// the new SA is silent until its first sweep is over. So the attempts are few and long.
pub(super) fn options<H: Host>(cx: &Context<H>) -> RequestOptions {
    let least = match cx.capabilities_missed {
        true => Millis(4_000),
        false => Millis(2_000),
    };
    RequestOptions::new(TimeLimit::Once(cx.engine.latency().percent(200).max(least)))
}

pub(super) struct Capabilities {
    poll: Poll,
    /// The engine wants a sign of life from the SA.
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

    /// A request that is out goes to the new SA by itself.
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
        if self.is_content(cx) && cx.now < cx.capabilities_heard().after(PERIOD.percent(50)) {
            // A caller has just asked.
            self.poll.finish(Some(PERIOD.percent(50)), cx.now);
            return Some(Action::Continue);
        }
        let options = match self.check_is_urgent {
            // Somebody wants to know soon whether the SA is silent.
            true => cx.own_options(Millis(5_000)),
            false => RequestOptions {
                background: true,
                ..options(cx)
            },
        };
        if (cx.ask(Waiter::Capabilities, ClassPortInfo::request(), options)).is_err() {
            self.finish(cx, false);
        }
        Some(Action::Continue)
    }

    fn is_content<H: Host>(&self, cx: &Context<H>) -> bool {
        cx.sa_has_qos().is_some()
            && !(cx.capabilities_missed || self.check_is_urgent || cx.engine.wants_check())
            && cx.engine.sa_state() == SaState::Answering
    }

    /// An answer is renewed only for the sake of paths in use, so an idle port sends nothing.
    fn is_wanted<H: Host>(&self, cx: &Context<H>) -> bool {
        cx.is_online() && !cx.leaving && (!self.is_content(cx) || cx.now < cx.in_use_until)
    }

    /// Takes the end of the port's own request. The answer itself is learnt as it arrives.
    pub(super) fn finish<H: Host>(&mut self, cx: &mut Context<H>, answered: bool) {
        (cx.capabilities_missed, self.check_is_urgent) = (!answered, false);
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
