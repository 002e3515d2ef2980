// SPDX-License-Identifier: GPL-2.0

//! Standing aside while the SA is gone.

use crate::{
    engine::Contact,
    time::{Instant, Millis},
};

/// What to do with a query that the cache does not answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Ask the SA.
    Ask,
    /// Leave it to the kernel.
    Decline,
    /// The same, and ask for the ClassPortInfo, to learn whether the SA is back.
    DeclineAndProbe,
}

/// A port whose queries are left to the kernel, until the SA answers one again. An offer does not
/// carry its caller's timeout, so only the kernel can fail a query on time.
///
/// A port takes a slow SA for silent until its first reply. So it takes a query that has timed out
/// as a whole before the service gives up.
pub struct Silence {
    next_probe: Instant,
}

impl Silence {
    /// The timeout of a probe, and the least time between two.
    pub const PROBE: Millis = Millis(4_000);

    /// Returns a silence if the service is to give up on a port on which a query has timed out.
    pub fn after_timeout(contact: Contact) -> Option<Self> {
        let next_probe = Instant(0);
        (contact == Contact::Silent).then_some(Self { next_probe })
    }

    /// Judges a query on a port that has this `contact` with its SA.
    pub fn judge(&mut self, contact: Contact, now: Instant) -> Verdict {
        if contact != Contact::Silent {
            Verdict::Ask
        } else if now < self.next_probe {
            Verdict::Decline
        } else {
            self.next_probe = now.after(Self::PROBE);
            Verdict::DeclineAndProbe
        }
    }
}
