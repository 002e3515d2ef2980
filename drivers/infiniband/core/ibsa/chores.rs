// SPDX-License-Identifier: GPL-2.0

//! What a port asks of the SA by itself: its capabilities, subscriptions, and aliases once more.

use crate::{
    exchange::{as_reply, Exchange, Records},
    ffi,
    memory::{jitter, now},
    port::{Knowledge, Local},
    query::Terms,
    resolve::BACKGROUND_TIMEOUT,
};
use kernel::prelude::*;
use rdma::{alloc::NOWAIT, rcu::Prepared};
use sa::{
    alias::{Alias, Aliases},
    mad::{Attribute, Method, Request},
    notice::{Order, Subscriptions, CACHE_TRAPS},
    poll::Poll,
    record::{ClassPortInfo, Mask},
    time::Instant,
};

pub(crate) struct Chores {
    pub(crate) aliases: KBox<Aliases>,
    pub(crate) subscriptions: KBox<Subscriptions>,
    /// Whether the port can receive Reports.
    pub(crate) listens: bool,
    capabilities: Poll,
    /// Whether there is an SA to ask.
    online: bool,
    leaving: bool,
}

#[derive(Clone, Copy)]
enum Chore {
    Capabilities,
    Subscription(Order),
    Alias(Alias),
}

impl Chores {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            aliases: KBox::new(Aliases::new(jitter()), GFP_KERNEL)?,
            subscriptions: KBox::new(Subscriptions::new(jitter()), GFP_KERNEL)?,
            listens: false,
            capabilities: Poll::new(jitter()),
            online: false,
            leaving: false,
        })
    }

    /// Lets ULPs subscribe, and subscribes for the cache if the operator wants that.
    pub(crate) fn listen(&mut self) {
        self.listens = !ffi::params::cache_subscribes()
            || CACHE_TRAPS
                .iter()
                .all(|&trap| self.subscriptions.add(trap).is_ok());
    }

    /// Notes a port event, after which the SA may be another or may have forgotten the port.
    pub(crate) fn reset(&mut self, online: bool) {
        self.online = online;
        self.capabilities.hasten();
        self.subscriptions.reset(online, now());
        self.aliases.reset(now());
    }

    pub(crate) fn leave(&mut self) {
        (self.leaving, self.listens) = (true, false);
        self.subscriptions.clear();
    }

    pub(crate) fn has_left(&self) -> bool {
        self.subscriptions.is_settled()
    }

    fn is_busy(&self) -> bool {
        self.online && !self.leaving
    }

    fn next(&mut self, now: Instant) -> Option<Chore> {
        if self.is_busy() && self.capabilities.begin(now) {
            return Some(Chore::Capabilities);
        }
        let alias = self.is_busy().then(|| self.aliases.poll(now)).flatten();
        alias
            .map(Chore::Alias)
            .or_else(|| self.subscriptions.poll(now).map(Chore::Subscription))
    }

    fn deadline(&self) -> Option<Instant> {
        let own = Instant::earliest(self.capabilities.deadline(), self.aliases.deadline());
        Instant::earliest(
            own.filter(|_| self.is_busy()),
            self.subscriptions.deadline(),
        )
    }
}

impl Local<'_, '_> {
    /// Starts the chores that are due, and returns when the next one is.
    pub(crate) fn do_chores(&self) -> Option<Instant> {
        loop {
            let mut chores = self.port.chores.lock();
            // Every run of the worker comes here, and seldom is one due.
            let due = chores.deadline()?;
            let Some(chore) = (due <= now()).then(|| chores.next(now())).flatten() else {
                return Some(due);
            };
            drop(chores);
            let request = match chore {
                Chore::Capabilities => {
                    Request::from_wire(Method::GET, Attribute::CLASS_PORT_INFO, &[], Mask::NONE)?
                }
                Chore::Subscription(order) => order.request(),
                Chore::Alias(alias) => alias.register(self.snapshot.lid),
            };
            let terms = Terms::new(BACKGROUND_TIMEOUT, NOWAIT);
            let finish = move |at: Local<'_, '_>, outcome| at.finish_chore(chore, &outcome);
            if self.sa().submit(Exchange(request), terms, finish).is_err() {
                self.finish_chore(chore, &Err(sa::Error::QueueFull));
            }
        }
    }

    fn finish_chore(&self, chore: Chore, outcome: &Result<Records, sa::Error>) {
        let reply = as_reply(outcome);
        match chore {
            Chore::Capabilities => {
                let learnt = reply
                    .and_then(|reply| reply.record())
                    .is_ok_and(|info| self.learn(info));
                // An SM can take up a QoS policy without any event.
                let good_for = learnt.then_some(ffi::params::lifetimes().path.max(Poll::LONGEST));
                self.port.chores.lock().capabilities.finish(good_for, now());
            }
            Chore::Subscription(order) => {
                self.port
                    .chores
                    .lock()
                    .subscriptions
                    .complete(order, reply.map(drop), now());
            }
            Chore::Alias(alias) => {
                let restored = reply.and_then(|reply| alias.granted(&reply)).is_ok();
                self.port
                    .chores
                    .lock()
                    .aliases
                    .restored(alias, restored, now());
            }
        }
    }

    fn learn(&self, info: ClassPortInfo) -> bool {
        let before = self.port.knowledge();
        let qos_off_in = if info.has_qos() {
            0
        } else {
            self.snapshot.epoch
        };
        let published = self.publish(Knowledge {
            qos_off_in,
            capabilities: Some(info),
            ..before
        });
        if info.has_qos() && before.qos_off_in == self.snapshot.epoch {
            self.forget(None, false);
        }
        published
    }

    /// Lets readers see what the worker knows, unless there is no memory for that.
    pub(crate) fn publish(&self, knowledge: Knowledge) -> bool {
        Prepared::new(knowledge, NOWAIT)
            .map(|new| self.port.knowledge.set(Some(new)))
            .is_ok()
    }
}
