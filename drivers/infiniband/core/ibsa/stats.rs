// SPDX-License-Identifier: GPL-2.0

//! A port's counters and its histogram of round trips.

use ibsa_bindings as uapi;
use kernel::prelude::*;
use rdma::counters::Counters;
use sa::client;

/// In the order of the netlink interface.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Counter {
    Queries = uapi::IBSA_COUNTER_QUERIES,
    Shared = uapi::IBSA_COUNTER_SHARED,
    Rejected = uapi::IBSA_COUNTER_REJECTED,
    Cancelled = uapi::IBSA_COUNTER_CANCELLED,
    Expired = uapi::IBSA_COUNTER_EXPIRED,
    Requests = uapi::IBSA_COUNTER_REQUESTS,
    Retries = uapi::IBSA_COUNTER_RETRIES,
    Replies = uapi::IBSA_COUNTER_REPLIES,
    Timeouts = uapi::IBSA_COUNTER_TIMEOUTS,
    Busy = uapi::IBSA_COUNTER_BUSY,
    Redirects = uapi::IBSA_COUNTER_REDIRECTS,
    SendErrors = uapi::IBSA_COUNTER_SEND_ERRORS,
    Malformed = uapi::IBSA_COUNTER_MALFORMED,
    Foreign = uapi::IBSA_COUNTER_FOREIGN,
    Hits = uapi::IBSA_COUNTER_HITS,
    StaleHits = uapi::IBSA_COUNTER_STALE_HITS,
    Misses = uapi::IBSA_COUNTER_MISSES,
    Invalidated = uapi::IBSA_COUNTER_INVALIDATED,
    Evicted = uapi::IBSA_COUNTER_EVICTED,
    Notices = uapi::IBSA_COUNTER_NOTICES,
    NoticesDropped = uapi::IBSA_COUNTER_NOTICES_DROPPED,
    PortEvents = uapi::IBSA_COUNTER_PORT_EVENTS,
    LatencyUs = uapi::IBSA_COUNTER_LATENCY_US,
    LocalServed = uapi::IBSA_COUNTER_LOCAL_SERVED,
    LocalDeclined = uapi::IBSA_COUNTER_LOCAL_DECLINED,
    LocalMissed = uapi::IBSA_COUNTER_LOCAL_MISSED,
    FromTable = uapi::IBSA_COUNTER_FROM_TABLE,
    Saved = uapi::IBSA_COUNTER_SAVED,
    PeerConfirmed = uapi::IBSA_COUNTER_PEER_CONFIRMED,
    PeerSilent = uapi::IBSA_COUNTER_PEER_SILENT,
    FoundWrong = uapi::IBSA_COUNTER_FOUND_WRONG,
}

impl From<client::Counter> for Counter {
    fn from(counter: client::Counter) -> Self {
        match counter {
            client::Counter::Shared => Self::Shared,
            client::Counter::Expired => Self::Expired,
            client::Counter::Requests => Self::Requests,
            client::Counter::Retries => Self::Retries,
            client::Counter::Timeouts => Self::Timeouts,
            client::Counter::Busy => Self::Busy,
            client::Counter::Redirects => Self::Redirects,
            client::Counter::SendErrors => Self::SendErrors,
            client::Counter::Malformed => Self::Malformed,
            client::Counter::Foreign => Self::Foreign,
            client::Counter::Evicted => Self::Evicted,
            client::Counter::NoticesDropped => Self::NoticesDropped,
            client::Counter::FromTable => Self::FromTable,
            client::Counter::PeerConfirmed => Self::PeerConfirmed,
            client::Counter::Queries => Self::Queries,
            client::Counter::LocalServed => Self::LocalServed,
            client::Counter::LocalDeclined => Self::LocalDeclined,
        }
    }
}

const COUNTERS: usize = Counter::FoundWrong as usize + 1;
/// Upper bounds double from 16 µs to 8 s. The last bucket has no bound.
const BUCKETS: usize = 21;

pub(crate) struct Stats {
    counters: Counters<COUNTERS>,
    latency: Counters<BUCKETS>,
}

impl Stats {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            counters: Counters::new()?,
            latency: Counters::new()?,
        })
    }

    /// Increments a counter, and returns this CPU's count so far.
    #[inline]
    pub(crate) fn count(&self, counter: Counter) -> u64 {
        self.counters.add(counter as usize, 1)
    }

    pub(crate) fn add(&self, counter: Counter, amount: usize) {
        self.counters.add(counter as usize, amount as u64);
    }

    pub(crate) fn round_trip(&self, microseconds: u32) {
        let bits = microseconds.saturating_sub(1).checked_ilog2().unwrap_or(0);
        self.latency
            .add((bits.saturating_sub(3) as usize).min(BUCKETS - 1), 1);
        self.add(Counter::LatencyUs, microseconds as usize);
    }

    /// Returns all counters, with `local_missed`, which is counted for the whole module.
    pub(crate) fn counters(&self, local_missed: u32) -> [u64; COUNTERS] {
        use Counter::*;
        let saved = [Hits, StaleHits, Shared, FromTable, PeerConfirmed]
            .map(|counter| self.counters.sum(counter as usize));
        core::array::from_fn(|index| match index {
            _ if index == LocalMissed as usize => local_missed.into(),
            _ if index == Saved as usize => saved.into_iter().fold(0, u64::wrapping_add),
            _ => self.counters.sum(index),
        })
    }

    pub(crate) fn latency(&self) -> [u64; BUCKETS] {
        core::array::from_fn(|index| self.latency.sum(index))
    }
}
