// SPDX-License-Identifier: GPL-2.0

//! Whether to be in the group at all.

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
    /// Nobody, for a while after a question about an IP gateway.
    Paused,
}

/// Decides who serves. ibsa is in the group only while that is itself.
///
/// It is not enough to keep quiet: while the group has a member, the kernel waits for it.
#[derive(Default)]
pub struct Role {
    paused_until: Instant,
}

impl Role {
    /// How often to look whether another member has gone. No event tells.
    pub const POLL: Millis = Millis(2_000);
    const PAUSE: Millis = Millis(60_000);

    /// Notes a question about an IP gateway, which only ibacm can answer. With no member it fails
    /// at once, and with one only at its timeout. So the service makes way for the retries.
    pub fn pause(&mut self, now: Instant) {
        self.paused_until = now.after(Self::PAUSE);
    }

    /// Ends a pause, because the administrator has switched the service.
    pub fn resume(&mut self) {
        *self = Self::default();
    }

    /// Returns who serves, and when to ask again if nothing happens before.
    pub fn decide(&self, enabled: bool, others: bool, now: Instant) -> (Server, Option<Instant>) {
        match (enabled, others) {
            (_, true) => (Server::Other, enabled.then(|| now.after(Self::POLL))),
            (false, _) => (Server::Off, None),
            _ if now < self.paused_until => (Server::Paused, Some(self.paused_until)),
            _ => (Server::Ibsa, None),
        }
    }
}
