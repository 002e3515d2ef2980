// SPDX-License-Identifier: GPL-2.0

//! What a client needs of its environment.

use crate::{
    cache::{Address, Entry, Freshness, MaxAge, PathKey, Table, View},
    engine::MadSend,
    lookup,
    memory::Memory,
    record::{McMemberRecord, Notice, PathRecord},
    Error, Gid, PKey,
};

/// Memory, and what the host keeps in memory about the port. No method waits, or reaches the
/// fabric.
pub trait Host: Memory + Sized {
    /// The table of paths.
    type Paths: Table<Entry>;
    /// The table of identities.
    type Identities: Table<lookup::Entry>;

    /// Runs [`crate::cache::find`] on the table of paths.
    fn find_path(
        &self,
        question: &PathKey,
        view: &View,
        max_age: MaxAge,
    ) -> Option<(Entry, Freshness)>;

    /// Returns whether ib_core is handing out a port event, which the client may not have had yet.
    fn is_dispatching_event(&self) -> bool;

    /// Returns whether the SA has InfiniBand's wire format, and not Omni-Path's.
    fn is_infiniband(&self) -> bool;

    /// Returns whether the port's Reports come to this client.
    fn receives_reports(&self) -> bool;

    /// Returns the GID in a slot of the port's table, zero if it is empty, and none past the end.
    fn gid(&self, index: u8) -> Option<Gid>;

    /// Returns whether the port's table has a GID.
    fn has_gid(&self, gid: Gid) -> bool;

    /// Returns where the port has the partition of `pkey`.
    fn pkey_index(&self, pkey: PKey) -> Option<u16>;

    /// Returns whether the port is a full member of the partition of `pkey`.
    fn is_full_member(&self, pkey: PKey) -> bool;

    /// Returns what ib_core's multicast layer knows of a group on this port.
    fn known_group(&self, mgid: Gid) -> Option<McMemberRecord>;

    /// Takes something that an operator may want to see.
    fn observe(&self, observation: Observation<'_>);
}

/// What feeds counters, tracepoints and `ibsa monitor`.
#[derive(Clone, Copy, Debug)]
pub enum Observation<'a> {
    /// A counter rises by so much.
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
    /// No entry served a caller.
    Miss(&'a PathKey),
    /// A cached path was put to the test.
    Path(PathEvent, &'a PathRecord),
    /// An invalidation of one port, or of all, dropped so many paths.
    Invalidated(Option<Address>, usize),
    /// The SA sent a notice.
    Notice(&'a Notice),
}

/// What has been found out about a cached path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathEvent {
    /// Its peer replied to a probe.
    PeerReplied,
    /// Its peer did not.
    PeerSilent,
    /// The SA gave another path, or none.
    FoundWrong,
}

/// What a client counts, beside the other observations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Waiters that were served by another's request.
    Shared,
    /// Waiters whose time ran out.
    Expired,
    /// First attempts.
    Requests,
    /// Further attempts.
    Retries,
    /// Attempts without a reply from the SA.
    Timeouts,
    /// Replies that said BUSY.
    Busy,
    /// Redirections.
    Redirects,
    /// Attempts that the adapter did not send.
    SendErrors,
    /// Replies and Reports that make no sense.
    Malformed,
    /// Replies and Reports that the SA did not send.
    Foreign,
    /// Paths that went for the size limit.
    Evicted,
    /// Notices over the rate limit.
    NoticesDropped,
    /// Queries that a table answered, in place of a request of their own.
    FromTable,
    /// Queries whose path its peer confirmed.
    PeerConfirmed,
    /// Requests of the local service that the port took on as queries.
    Queries,
    /// Requests of the local service that got a path.
    LocalServed,
    /// Requests of the local service that went back to the kernel's client.
    LocalDeclined,
}
