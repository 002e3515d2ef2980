// SPDX-License-Identifier: GPL-2.0

//! ib_sa's timeout for replies from the local service.

use crate::time::{Instant, Millis};

const STEP: Millis = Millis(1_000);

/// How much one port needs ib_sa's timeout extended, so that ib_sa does not repeat a request that
/// ibsa has outstanding at a slow SA.
///
/// The extension grows a second at a time. ib_core does not rearm its timer when the timeout
/// shrinks with no query left, so after one large step the next query could wait for all of that
/// step.
///
/// The timeout must never shrink while a query waits: ib_core subtracts the milliseconds from that
/// query's time as if they were jiffies. So a port with any request has an extension, even of zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extension(Option<Millis>);

impl Extension {
    fn length(self) -> Millis {
        self.0.unwrap_or(Millis(0))
    }

    /// Returns the updated extension, given when the port's `oldest` request was made.
    pub fn review(self, oldest: Option<Instant>, now: Instant) -> Self {
        Self(oldest.map(|made| {
            let age = now.since(made).0;
            let whole_steps = age.saturating_sub(age.checked_rem(STEP.0).unwrap_or(0));
            self.length().max(Millis(whole_steps))
        }))
    }

    /// Returns when to call [`Self::review`] next, given when the `oldest` request was made.
    pub fn deadline(self, oldest: Instant) -> Instant {
        oldest.after(self.length()).after(STEP)
    }
}

/// ib_sa's local service timeout. It is global, cannot be read back, and outlives whoever set it.
/// So ibsa changes it only while a port needs that, and then restores the default.
#[derive(Default)]
pub struct KernelWait {
    extra: Millis,
    /// How many ports have requests.
    ports: u32,
}

impl KernelWait {
    /// `IB_SA_LOCAL_SVC_TIMEOUT_DEFAULT`.
    pub const DEFAULT: Millis = Millis(2_000);

    /// Notes that a port's extension has changed. Returns the timeout to set, if any.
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
