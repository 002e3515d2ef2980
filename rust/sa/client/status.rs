// SPDX-License-Identifier: GPL-2.0

//! What a client's driver and an operator can ask about its state.

use super::{Client, Host, Id, MembershipState, NoticeState, PublishedState};
use crate::{alias::Alias, engine::SaState, port::Snapshot, record::ClassPortInfo, time::Instant};

impl<H: Host> Client<H> {
    /// Returns how many ended posts the driver may leave for a moment, to take them in one go.
    pub fn slack(&self) -> u32 {
        self.cx.engine.slack()
    }

    /// Returns whether, after [`Event::Leaving`], the SA has been told all that it can be.
    pub fn has_left(&self) -> bool {
        let told = self.notices.has_left() && self.cx.aliases.are_gone();
        told || self.cx.port.sa().is_err()
    }

    /// Returns how many requests of the local service wait.
    pub fn local_requests(&self) -> u32 {
        self.queries.local()
    }

    /// Returns when the kernel made the oldest of them.
    pub fn oldest_local_request(&self) -> Option<Instant> {
        self.queries.oldest_local().map(|(_, made)| made)
    }

    /// Returns what readers of the tables need. It may change with any call that takes `&mut self`.
    pub fn published_state(&self) -> PublishedState {
        PublishedState {
            generations: self.cx.cache.generations(),
            qos_off_in: self.cx.cache.qos_off_in,
            trust: self.cx.cache.trust,
            own: self.cx.base_guids.own(),
            sa_state: self.sa_state(),
        }
    }

    /// Returns the port as the client last heard of it.
    pub fn port(&self) -> &Snapshot {
        &self.cx.port
    }

    /// Returns whether the SA answers.
    pub fn sa_state(&self) -> SaState {
        self.cx.engine.sa_state()
    }

    /// Returns when an SA last answered a request.
    pub fn last_answer(&self) -> Option<Instant> {
        self.cx.engine.last_answer()
    }

    /// Returns what the SA last said that it can do.
    pub fn capabilities(&self) -> Option<ClassPortInfo> {
        self.cx.capabilities
    }

    /// Returns how many paths are cached.
    pub fn cached(&self) -> usize {
        self.cx.cache.paths.count()
    }

    /// Returns when the last hold of a prefetch ends.
    pub fn held_until(&self) -> Instant {
        self.cx.cache.held_until
    }

    /// Returns whether the cache hears of ports that come and go.
    pub fn notices(&self) -> NoticeState {
        self.notices.state(&self.cx)
    }

    /// Returns the first alias from slot `index` on, and whether it is being restored.
    pub fn alias_from(&self, index: u8) -> Option<(Alias, bool)> {
        self.cx.aliases.listed_from(index)
    }

    /// Returns the first membership from `id` on.
    pub fn membership_from(&self, id: Id) -> Option<(Id, MembershipState)> {
        self.memberships.listed_from(id)
    }
}
