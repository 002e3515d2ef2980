// SPDX-License-Identifier: GPL-2.0

//! What the SA can do, from its ClassPortInfo. Every SA answers that, so it also shows who is
//! alive.

use super::{
    context::{Context, Waiter},
    Action, Host,
};
use crate::{
    engine::{Contact, Terms, TimeLimit},
    poll::Poll,
    record::ClassPortInfo,
    time::{Instant, Jitter, Millis},
};

/// An SM can restart with QoS and send no event, so a port whose paths are in use asks about this
/// often. Jitter takes off up to half.
const PERIOD: Millis = Millis(80_000);

/// Returns the terms on which to ask for the ClassPortInfo. After a failover every host asks, and
/// the new SA is silent until its first sweep is over. So the attempts are few and long.
pub(super) fn terms<H: Host>(cx: &Context<H>) -> Terms {
    let least = match cx.capabilities_missed {
        true => Millis(4_000),
        false => Millis(2_000),
    };
    Terms::new(TimeLimit::Once(cx.engine.latency().percent(200).max(least)))
}

pub(super) struct Capabilities {
    poll: Poll,
    /// The engine wants a sign of life from the SA.
    in_doubt: bool,
}

impl Capabilities {
    pub(super) fn new(jitter: Jitter) -> Self {
        let poll = Poll::new(jitter);
        Self {
            poll,
            in_doubt: false,
        }
    }

    /// A request that is out goes to the new SA by itself.
    pub(super) fn port_changed<H: Host>(&mut self, cx: &mut Context<H>) {
        cx.capabilities_missed = false;
        self.poll.start_over();
    }

    pub(super) fn poll<H: Host>(&mut self, cx: &mut Context<H>) -> Option<Action<H>> {
        if cx.engine.take_doubt() {
            self.in_doubt = true;
            self.poll.ask_now();
        }
        (self.is_wanted(cx) && self.poll.begin(cx.now)).then_some(())?;
        if self.is_content(cx) && cx.now < cx.capabilities_heard().after(PERIOD.percent(50)) {
            // A caller has just asked.
            self.poll.finish(Some(PERIOD.percent(50)), cx.now);
            return Some(Action::Continue);
        }
        let terms = match self.in_doubt {
            // Somebody wants to know soon whether the SA is silent.
            true => cx.own_terms(Millis(5_000)),
            false => Terms {
                background: true,
                ..terms(cx)
            },
        };
        if (cx.ask(Waiter::Capabilities, ClassPortInfo::request(), terms)).is_err() {
            self.finish(cx, false);
        }
        Some(Action::Continue)
    }

    fn is_content<H: Host>(&self, cx: &Context<H>) -> bool {
        cx.sa_has_qos().is_some()
            && !(cx.capabilities_missed || self.in_doubt || cx.engine.has_doubt())
            && cx.engine.contact() == Contact::Answering
    }

    /// An answer is renewed only for the sake of paths in use, so an idle port sends nothing.
    fn is_wanted<H: Host>(&self, cx: &Context<H>) -> bool {
        cx.is_online() && !cx.leaving && (!self.is_content(cx) || cx.now < cx.in_use_until)
    }

    /// Takes the end of the port's own request. The answer itself is learnt as it arrives.
    pub(super) fn finish<H: Host>(&mut self, cx: &mut Context<H>, answered: bool) {
        (cx.capabilities_missed, self.in_doubt) = (!answered, false);
        self.poll.finish(answered.then_some(PERIOD), cx.now);
    }

    pub(super) fn deadline<H: Host>(&self, cx: &Context<H>) -> Option<Instant> {
        let due = self.poll.deadline().filter(|_| self.is_wanted(cx))?;
        Some(match cx.engine.has_doubt() {
            true => Instant(0),
            false => due,
        })
    }
}
