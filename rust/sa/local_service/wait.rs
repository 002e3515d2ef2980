// SPDX-License-Identifier: GPL-2.0

//! How long the kernel waits for the service.

use crate::time::{Instant, Millis};

const STEP: Millis = Millis(1_000);

/// By how much one port needs the kernel's wait lengthened, so that a slow SA is not asked by both
/// clients.
///
/// It grows a second at a time. ib_core does not rearm its timer when the wait shrinks with no
/// query left, so after one long step the next query could wait for all of that. And it never
/// shrinks while a query waits: ib_core takes the milliseconds off that query's time as if they
/// were jiffies. So a port with any request has an extension, if only of zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extension(Option<Millis>);

impl Extension {
    fn length(self) -> Millis {
        self.0.unwrap_or(Millis(0))
    }

    /// Returns what follows this extension, given when the port's oldest request was made.
    pub fn review(self, oldest: Option<Instant>, now: Instant) -> Self {
        Self(oldest.map(|made| {
            let age = now.since(made).0;
            let whole_steps = age.saturating_sub(age.checked_rem(STEP.0).unwrap_or(0));
            self.length().max(Millis(whole_steps))
        }))
    }

    /// Returns when the request that was made at `oldest` next needs a review.
    pub fn deadline(self, oldest: Instant) -> Instant {
        oldest.after(self.length()).after(STEP)
    }
}

/// The kernel's wait. It is one value for all ports, which cannot be read and outlives whoever set
/// it. So it is changed only while a port needs that, and then set back to the kernel's default.
#[derive(Default)]
pub struct KernelWait {
    extra: Millis,
    /// How many ports have requests.
    ports: u32,
}

impl KernelWait {
    /// `IB_SA_LOCAL_SVC_TIMEOUT_DEFAULT`.
    pub const DEFAULT: Millis = Millis(2_000);

    /// Notes that a port's extension has changed. Returns the wait to set, if any.
    pub fn change(&mut self, from: Extension, to: Extension) -> Option<Millis> {
        let needs = |extension: Extension| u32::from(extension != Extension::default());
        self.ports = (self.ports.saturating_add(needs(to))).saturating_sub(needs(from));
        let extra = match self.ports {
            0 => Millis(0),
            _ => self.extra.max(to.length()),
        };
        let changed = core::mem::replace(&mut self.extra, extra) != extra;
        changed.then_some(Millis(Self::DEFAULT.0.saturating_add(extra.0)))
    }
}
