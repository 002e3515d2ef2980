// SPDX-License-Identifier: GPL-2.0

//! What the SA can do, from its ClassPortInfo. Every SA answers that, so it also shows who is
//! alive.

use super::{
    context::{Context, Waiter},
    Action, Host,
};
use crate::{
    engine::Contact,
    mad::Reply,
    poll::Poll,
    record::ClassPortInfo,
    time::{Instant, Jitter, Millis},
    Error,
};

pub(super) struct Capabilities {
    poll: Poll,
    /// Whether the last question since the last port event was answered.
    known: bool,
}

impl Capabilities {
    const TIMEOUT: Millis = Millis(5_000);

    pub(super) fn new(jitter: Jitter) -> Self {
        let poll = Poll::new(jitter);
        Self { poll, known: false }
    }

    /// A request that is out goes to the new SA by itself.
    pub(super) fn port_changed(&mut self) {
        self.known = false;
        self.poll.ask_now();
    }

    pub(super) fn poll<H: Host>(&mut self, cx: &mut Context<H>) -> Option<Action<H>> {
        if cx.engine.take_doubt() {
            self.poll.ask_now();
        }
        (self.asks(cx) && self.poll.begin(cx.now)).then_some(())?;
        let request = ClassPortInfo::request();
        if let Err(error) = cx.ask(Waiter::Capabilities, request, cx.own_terms(Self::TIMEOUT)) {
            self.finish(cx, Err(error));
        }
        Some(Action::Continue)
    }

    /// An answer is renewed only for the sake of cached paths, so an idle port sends nothing.
    fn asks<H: Host>(&self, cx: &Context<H>) -> bool {
        let content = self.known && cx.engine.contact() == Contact::Answering;
        cx.is_online() && !cx.leaving && (!content || cx.cache.paths.count() > 0)
    }

    /// Takes the outcome. Returns whether QoS came on under paths that were cached without it.
    pub(super) fn finish<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        reply: Result<Reply<'_>, Error>,
    ) -> bool {
        let info = reply.and_then(|reply| reply.record::<ClassPortInfo>()).ok();
        // An SM can take up a QoS policy without any event.
        let good_for = info.map(|_| cx.config.lifetimes.path.max(Poll::LONGEST));
        self.poll.finish(good_for, cx.now);
        self.known = info.is_some();
        let Some(info) = info else {
            return false;
        };
        cx.capabilities = Some(info);
        let off_in = if info.has_qos() { 0 } else { cx.port.epoch };
        core::mem::replace(&mut cx.cache.qos_off_in, off_in) == cx.port.epoch && info.has_qos()
    }

    pub(super) fn deadline<H: Host>(&self, cx: &Context<H>) -> Option<Instant> {
        let due = self.poll.deadline().filter(|_| self.asks(cx))?;
        Some(if cx.engine.has_doubt() {
            Instant(0)
        } else {
            due
        })
    }
}
