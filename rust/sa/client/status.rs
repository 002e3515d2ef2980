// SPDX-License-Identifier: GPL-2.0

//! Read-only access to a client's state, for the module and the operator.

use super::{Client, Host, Id, MembershipState, NoticeState, PublishedState};
use crate::{alias::Alias, engine::SaState, port::Snapshot, record::ClassPortInfo, time::Instant};

impl<H: Host> Client<H> {
    /// Returns how many send completions the module may collect before it passes them in as a
    /// batch.
    pub fn slack(&self) -> u32 {
        self.cx.engine.slack()
    }

    /// Returns whether the cleanup after [`Event::Leaving`](super::Event::Leaving) is done, or is
    /// impossible because the port has no SA.
    pub fn has_left(&self) -> bool {
        let told = self.notices.has_left() && self.cx.aliases.are_gone();
        told || self.cx.port.sa().is_err()
    }

    /// Returns how many local service requests wait.
    pub fn local_requests(&self) -> u32 {
        self.queries.local()
    }

    /// Returns when ib_sa made the oldest waiting local service request.
    pub fn oldest_local_request(&self) -> Option<Instant> {
        self.queries.oldest_local().map(|(_, made)| made)
    }

    /// Returns the state that lock-free readers need. Any `&mut self` call may change it.
    pub fn published_state(&self) -> PublishedState {
        PublishedState {
            generations: self.cx.cache.generations(),
            qos_off_in: self.cx.cache.qos_off_in,
            trust: self.cx.cache.trust,
            own: self.cx.base_guids.own(),
            sa_state: self.sa_state(),
        }
    }

    /// Returns the client's current snapshot of the port.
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

    /// Returns the SA's last ClassPortInfo.
    pub fn capabilities(&self) -> Option<ClassPortInfo> {
        self.cx.capabilities
    }

    /// Returns how many paths are cached.
    pub fn cached(&self) -> usize {
        self.cx.cache.paths.count()
    }

    /// Returns when the last prefetch hold ends.
    pub fn held_until(&self) -> Instant {
        self.cx.cache.held_until
    }

    /// Returns the state of the cache's subscriptions.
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
