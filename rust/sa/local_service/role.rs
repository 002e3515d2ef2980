// SPDX-License-Identifier: GPL-2.0

//! Whether ibsa joins the local service's netlink group.

use crate::time::{Instant, Millis};

/// Who serves the kernel's path queries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// Nobody: the service is switched off.
    Off,
    /// ibsa.
    Ibsa,
    /// Another member of the group, such as ibacm or ibarr.
    Other,
    /// Nobody, for a while after a request to resolve an IP gateway.
    Paused,
}

/// Decides who serves. ibsa is in the netlink group only while it is the server.
///
/// Ignoring requests is not enough: while the group has a member, ib_sa waits for a reply.
#[derive(Default)]
pub struct Role {
    paused_until: Instant,
}

impl Role {
    /// How often to check whether another member has left. There is no event for that.
    pub const POLL: Millis = Millis(2_000);
    const PAUSE: Millis = Millis(60_000);

    /// Notes a request to resolve an IP gateway, which only ibacm can answer. Such a request fails
    /// at once if the group is empty, but only at its timeout if ibsa is a member. So ibsa leaves
    /// the group for a while, and the caller's retries fail fast.
    pub fn pause(&mut self, now: Instant) {
        self.paused_until = now.after(Self::PAUSE);
    }

    /// Ends a pause, because the administrator has switched the service.
    pub fn resume(&mut self) {
        *self = Self::default();
    }

    /// Returns who serves, and when to decide again. `others` says whether the group has another
    /// member.
    pub fn decide(&self, enabled: bool, others: bool, now: Instant) -> (Server, Option<Instant>) {
        match (enabled, others) {
            (_, true) => (Server::Other, enabled.then(|| now.after(Self::POLL))),
            (false, _) => (Server::Off, None),
            _ if now < self.paused_until => (Server::Paused, Some(self.paused_until)),
            _ => (Server::Ibsa, None),
        }
    }
}
