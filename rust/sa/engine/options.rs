// SPDX-License-Identifier: GPL-2.0

//! The limits of an engine, and the options of a request.

use crate::time::{Instant, Millis};

/// The limits of an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most requests that may be outstanding.
    pub window: u32,
    /// The size of the largest reply, in bytes.
    pub reply: usize,
    /// The largest share of a timeout or pause that is cut off at random, in percent.
    pub jitter: u32,
}

impl Limits {
    /// The module's defaults.
    pub const DEFAULT: Self = Self {
        window: 128,
        reply: 32 << 20,
        jitter: 50,
    };
}

/// When a waiter gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeLimit {
    /// At this time.
    Until(Instant),
    /// A timeout as in `ib_sa_path_rec_get()`: it starts at the first send and covers 11 attempts,
    /// each a tenth as long. The waiter never gives up sooner than ib_sa would.
    AsKernel(Millis),
    /// After a few timed-out attempts. For a local service request, which does not carry its
    /// caller's timeout. ib_sa takes the query over when ibsa gives up.
    Local,
    /// After one attempt, which waits this long.
    Once(Millis),
}

impl TimeLimit {
    /// Returns the timeout from which the lengths of the attempts are derived.
    pub(super) fn base_timeout(self, now: Instant) -> Millis {
        match self {
            Self::Until(deadline) => deadline.since(now),
            Self::AsKernel(timeout) | Self::Once(timeout) => timeout,
            // The first attempt then waits 700 ms, so that a slow SA is not asked again.
            Self::Local => Millis(7_000),
        }
    }
}

/// How the engine queues, shares and retries a request.
#[derive(Clone, Copy, Debug)]
pub struct RequestOptions {
    /// When to give up.
    pub limit: TimeLimit,
    /// No caller waits for the request, so callers' requests go first.
    pub background: bool,
    /// The waiter can do without the reply. The request fails at once if the SA ignores its kind.
    pub optional: bool,
    /// The request contains the port's own LID or GID, so it must not be sent after a port event.
    pub bound: bool,
    /// Do not share a request that was sent before the invalidation with this serial.
    pub since: u64,
    /// QoS is off, so share a path request that differs only in ServiceID and QoS class.
    pub any_service: bool,
    /// The port had an SA when the call was made. In ib_sa such a query survives a link flap or an
    /// SM failover.
    pub accepted: bool,
}

impl RequestOptions {
    /// Returns the default options: a caller needs the reply, and shares any equal request.
    pub const fn new(limit: TimeLimit) -> Self {
        Self {
            limit,
            background: false,
            optional: false,
            bound: false,
            since: 0,
            any_service: false,
            accepted: false,
        }
    }

    pub(super) fn is_once(&self) -> bool {
        matches!(self.limit, TimeLimit::Once(_))
    }

    pub(super) fn is_as_kernel(&self) -> bool {
        matches!(self.limit, TimeLimit::AsKernel(_))
    }
}
