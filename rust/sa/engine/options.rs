// SPDX-License-Identifier: GPL-2.0

//! What bounds an engine, and what a waiter asks of it.

use crate::time::{Instant, Millis};

/// The bounds of an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How wide the window may grow.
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
    /// No sooner than the kernel's client would with this timeout. That starts when the request is
    /// sent, and covers eleven attempts of a tenth each.
    AsKernel(Millis),
    /// After a few lost attempts. It is for a request of the local service, which does not carry
    /// its caller's timeout, and which the kernel's client takes over when ibsa gives up.
    Local,
    /// After one attempt, which waits this long.
    Once(Millis),
}

impl TimeLimit {
    /// Returns the time that sets the pace of the attempts.
    pub(super) fn patience(self, now: Instant) -> Millis {
        match self {
            Self::Until(deadline) => deadline.since(now),
            Self::AsKernel(timeout) | Self::Once(timeout) => timeout,
            // The first attempt then waits 700 ms, so that a slow SA is not asked again.
            Self::Local => Millis(7_000),
        }
    }
}

/// How to go about a request.
#[derive(Clone, Copy, Debug)]
pub struct RequestOptions {
    /// When to give up.
    pub limit: TimeLimit,
    /// No caller waits for it, so callers go first.
    pub background: bool,
    /// The waiter can do without, and would sooner fail than wait on an SA that ignores the kind.
    pub optional: bool,
    /// The request names the port's own LID or GID, and must not be sent after a port event.
    pub bound: bool,
    /// It shares no request that was sent before the invalidation with this serial number.
    pub since: u64,
    /// QoS is off, so it shares a request for a path that differs only in ServiceID and QoS class.
    pub any_service: bool,
    /// The port had an SA when the caller came. In the kernel's client such a query outlasts a
    /// link flap or a failover.
    pub accepted: bool,
}

impl RequestOptions {
    /// Returns the terms of a caller who needs the answer, and shares any equal request.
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
