// SPDX-License-Identifier: GPL-2.0

//! How long the kernel waits for the service.

use crate::time::{Instant, Millis};

/// Lengthens the kernel's wait while a slow SA would otherwise be asked by both clients.
///
/// The wait is one value for the whole kernel, which cannot be read and outlives whoever set it. So
/// it is changed only while a query is overdue, and then set back to the kernel's default.
///
/// It grows a second at a time. ib_core does not rearm its timer when the wait shrinks with no
/// query left, so after one long step the next query could wait for all of that. And it never
/// shrinks while a query waits: ib_core takes the milliseconds off that query's time as if they
/// were jiffies.
#[derive(Default)]
pub struct KernelWait {
    extra: Millis,
}

impl KernelWait {
    /// `IB_SA_LOCAL_SVC_TIMEOUT_DEFAULT`.
    pub const DEFAULT: Millis = Millis(2_000);
    const STEP: Millis = Millis(1_000);
    /// After this, a query is declined.
    const ABANDON: Millis = Millis(55_000);

    /// Takes the arrival of the oldest query without a reply. Returns the wait to set, if any.
    pub fn review(&mut self, oldest: Option<Instant>, now: Instant) -> Option<Millis> {
        let extra = oldest.map_or(Millis(0), |since| {
            let age = now.since(since).0;
            let steps = age.saturating_sub(age.checked_rem(Self::STEP.0).unwrap_or(0));
            self.extra.max(Millis(steps))
        });
        let changed = core::mem::replace(&mut self.extra, extra) != extra;
        changed.then_some(Millis(Self::DEFAULT.0.saturating_add(extra.0)))
    }

    /// Returns whether to give up on a query that arrived at `since`.
    pub fn abandons(since: Instant, now: Instant) -> bool {
        now.since(since) >= Self::ABANDON
    }

    /// Returns when the query that arrived at `oldest` next needs a look.
    pub fn deadline(&self, oldest: Instant) -> Instant {
        oldest.after(self.extra).after(Self::STEP)
    }
}
