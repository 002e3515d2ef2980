// SPDX-License-Identifier: GPL-2.0

//! What a client needs from the kernel module, or from a simulation.

use crate::{
    cache::{Address, Entry, Freshness, MaxAge, PathKey, Table, View},
    engine::MadSend,
    lookup,
    memory::Memory,
    record::{McMemberRecord, Notice, PathRecord},
    Error, Gid, PKey,
};

/// The client's environment: an allocator, and the state that the kernel caches about the port. No
/// method sleeps or sends a MAD.
pub trait Host: Memory + Sized {
    /// The table of paths.
    type Paths: Table<Entry>;
    /// The table of identities: the port and node that have a given LID or GUID.
    type Identities: Table<lookup::Entry>;

    /// Runs [`crate::cache::find`] on the table of paths.
    fn find_path(&self, key: &PathKey, view: &View, max_age: MaxAge) -> Option<(Entry, Freshness)>;

    /// Returns whether ib_core is dispatching a port event, which the client may not have seen yet.
    fn is_dispatching_event(&self) -> bool;

    /// Returns whether the SA uses InfiniBand's wire format, and not Omni-Path's.
    fn is_infiniband(&self) -> bool;

    /// Returns whether the port's Reports come to this client.
    fn receives_reports(&self) -> bool;

    /// Returns an entry of the port's GID table: zero if it is empty, and `None` past the end.
    fn gid(&self, index: u8) -> Option<Gid>;

    /// Returns whether `gid` is in the port's GID table.
    fn has_gid(&self, gid: Gid) -> bool;

    /// Returns the index of the partition of `pkey` in the port's P_Key table.
    fn pkey_index(&self, pkey: PKey) -> Option<u16>;

    /// Returns whether the port is a full member of the partition of `pkey`.
    fn is_full_member(&self, pkey: PKey) -> bool;

    /// Returns what ib_core's multicast layer knows of a group on this port.
    fn known_group(&self, mgid: Gid) -> Option<McMemberRecord>;

    /// Reports an event to the counters, the tracepoints and `ibsa monitor`.
    fn observe(&self, observation: Observation<'_>);
}

/// An event for the counters, the tracepoints and `ibsa monitor`.
#[derive(Clone, Copy, Debug)]
pub enum Observation<'a> {
    /// A counter rises by this amount.
    Count(Counter, usize),
    /// A request is sent.
    Request(&'a MadSend),
    /// A transaction got its reply.
    Reply {
        /// Its transaction ID.
        tid: u32,
        /// What is wrong with the reply, if anything.
        error: Option<Error>,
        /// How long its last attempt took.
        micros: u32,
    },
    /// A caller was served from this entry.
    Hit(&'a Entry, Freshness),
    /// A caller found no usable entry in the cache.
    Miss(&'a PathKey),
    /// A cached path was probed, or contradicted by the SA.
    Path(PathEvent, &'a PathRecord),
    /// An invalidation of one port, or of all ports, dropped this many paths.
    Invalidated(Option<Address>, usize),
    /// The SA sent a notice.
    Notice(&'a Notice),
}

/// What has been found out about a cached path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathEvent {
    /// The peer replied to a probe.
    PeerReplied,
    /// The peer did not reply to a probe.
    PeerSilent,
    /// The SA gave another path, or none.
    FoundWrong,
}

/// What a client counts, beside the other observations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Waiters that shared another waiter's request.
    Shared,
    /// Waiters whose time ran out.
    Expired,
    /// First attempts.
    Requests,
    /// Retries.
    Retries,
    /// Attempts without a reply from the SA.
    Timeouts,
    /// Replies that said BUSY.
    Busy,
    /// Redirections.
    Redirects,
    /// Attempts that the adapter did not send.
    SendErrors,
    /// Malformed replies and Reports.
    Malformed,
    /// Replies and Reports whose sender is not the SA.
    Foreign,
    /// Paths evicted to stay within the cache size.
    Evicted,
    /// Notices over the rate limit.
    NoticesDropped,
    /// Queries that a GetTable answered before their own Get was sent.
    FromTable,
    /// Queries whose path a probe confirmed.
    PeerConfirmed,
    /// Local service requests that missed the cache and became queries.
    Queries,
    /// Local service requests that got a path.
    LocalServed,
    /// Local service requests that were handed back to ib_sa.
    LocalDeclined,
}
