// SPDX-License-Identifier: GPL-2.0

//! A client's inputs (commands, events, configuration) and outputs (actions, answers).

use crate::{
    cache::{
        Address, BaseGuid, Destination, EntryAge, Generations, Lifetimes, Resolution, Scope, Trust,
    },
    engine::{Limits, SaState, SendResult},
    local_service::Disposition,
    lookup::Identity,
    mad::{Records, Request},
    memory::Memory,
    multicast::JoinError,
    multipath::{Found, Search},
    peer::{Probe, Responder},
    port::Snapshot,
    record::{Mask, McMemberRecord, Notice, PathRecord},
    time::Millis,
    Error, Gid, Guid,
};

/// Identifies a query, a watch, a subscription or a membership.
///
/// The module chooses IDs below 2^62, and never reuses one. IDs from 2^62 belong to the local
/// service. IDs from 2^63 are for queries that only fill a cache. Each of those is a hash of the
/// request, so the same query never runs twice at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub u64);

impl Id {
    const LOCAL: u64 = 1 << 62;
    const RELEARNING: u64 = 3 << 61;
    const UNWAITED: u64 = 1 << 63;

    /// Returns the ID of the local service request with this netlink sequence number.
    pub(super) fn of_request(sequence: u32) -> Self {
        Self(Self::LOCAL | u64::from(sequence))
    }

    /// Returns the netlink sequence number, if this is the ID of a local service request.
    pub(super) fn sequence(self) -> Option<u32> {
        (self.0 >> 32 == Self::LOCAL >> 32).then_some(self.0 as u32)
    }

    /// Returns the ID of the [`Command::Relearn`] for the port with `guid`. The module never sees
    /// this ID.
    pub(super) fn of_relearning(guid: Guid) -> Self {
        Self(Self::RELEARNING | (guid.0 & (u64::MAX >> 3)))
    }

    pub(super) fn is_relearning(self) -> bool {
        self.0 >> 61 == Self::RELEARNING >> 61
    }

    /// Returns the ID of the query that fills the path cache for `destination`.
    pub fn of_renewal(destination: &Destination, port: &Snapshot, seed: u64) -> Self {
        let request = (destination.scope).request(port.base_gid, Some(destination.address));
        Self(request.digest(seed ^ u64::from(destination.force_grh)) | Self::UNWAITED)
    }

    /// Returns the ID of the query that fills the identity cache for `address`.
    pub fn of_lookup(address: Address, port: &Snapshot, seed: u64) -> Self {
        Self::of_renewal(&Destination::new(address), port, !seed)
    }

    /// Returns whether this is the ID of a query that no caller waits for.
    pub fn is_unwaited(self) -> bool {
        self.0 & Self::UNWAITED != 0
    }
}

/// Which notices a port subscribes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeMode {
    /// None.
    Off,
    /// Only the traps that a ULP subscribes to. Each subscription costs the SM a Report per event,
    /// and too many Reports at once crash OpenSM.
    OnDemand,
    /// Also the traps that invalidate cached answers.
    Cache,
}

/// The module parameters that a client uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// The engine's limits.
    pub limits: Limits,
    /// The lifetimes of cached answers.
    pub lifetimes: Lifetimes,
    /// How many paths to cache.
    pub cache_size: usize,
    /// How many local service requests can wait.
    pub queue_limit: u32,
    /// The maximum age of a cached path that [`Command::Path`] or the local service returns for a
    /// connection. Age counts from the path's last confirmation. With zero, these queries always
    /// ask the SA.
    pub twin_max_age: Millis,
    /// Which notices to subscribe to. Read only when the client is created.
    pub notices: NoticeMode,
}

impl Config {
    /// The module's defaults.
    pub const DEFAULT: Self = Self {
        limits: Limits::DEFAULT,
        lifetimes: Lifetimes {
            path: Millis(300_000),
            negative: Millis(2_000),
            stale: Millis(120_000),
        },
        cache_size: 65_536,
        queue_limit: 65_536,
        twin_max_age: Millis(1_000),
        notices: NoticeMode::OnDemand,
    };
}

/// What a destination is resolved for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To send to the destination.
    Send,
    /// Only for the PathRecord. The AH attributes may then have a GRH that is not needed.
    Record,
    /// To renew the cache entry. An *aging* entry, which is usable but due for renewal, counts as a
    /// miss.
    Renewal,
}

/// A query. Each variant says which [`Answer`] it gets.
pub enum Command<M: Memory> {
    /// An ib_sa-compatible path query: [`Answer::Path`]. The caller cannot be told that a path is
    /// stale. The timeout is as in `ib_sa_path_rec_get()`.
    Path(PathRecord, Mask),
    /// Requests and caches a path after its "no path" entry has gone: [`Answer::Count`].
    Relearn(PathRecord, Mask),
    /// Any other ib_sa-compatible request: [`Answer::Records`], never from a cache. The timeout is
    /// as in ib_sa, and starts at the first send.
    Compatible(Request),
    /// Like [`Self::Compatible`], but the timeout starts with the call, as for all commands below.
    Request(Request),
    /// Finds a path and its AH attributes: [`Answer::Resolved`].
    Resolve(Destination, Purpose),
    /// Finds the port that has a LID or GID: [`Answer::Identity`].
    Lookup(Address),
    /// Caches the path to one port, or to every port, with a hold of this length (see
    /// [`EntryAge::held_until`]): [`Answer::Count`].
    Prefetch(Scope, Option<Address>, Millis),
    /// Caches the identity of every port: [`Answer::Count`]. The timeout applies separately to the
    /// NodeRecord table and the PortInfoRecord table.
    LookupPrefetch,
    /// Finds several paths: [`Answer::Paths`].
    Multipath(Search<M>),
    /// Registers an alias GUID: [`Answer::Alias`]. The timeout applies to the SA's reply, and again
    /// to the update of the port's GID table.
    AddAlias(Guid),
    /// Deletes an alias GUID, with the answer and the timeout of [`Self::AddAlias`].
    DeleteAlias(Guid),
}

impl<M: Memory> Command<M> {
    /// The timeout for a query that no caller waits for.
    pub const UNWAITED: Millis = Millis(10_000);
}

/// What a query yields.
pub enum Answer<M: Memory> {
    /// The SA's record.
    Path(PathRecord),
    /// The SA's records.
    Records(Records<M>),
    /// A path with its attributes, and when it was confirmed.
    Resolved(Resolution, EntryAge),
    /// A port and its node.
    Identity(Identity),
    /// How many entries were cached.
    Count(usize),
    /// Paths, sorted by source, then by destination, then in the SA's order.
    Paths(M::List<Found>),
    /// The alias's index in the GID table, and its GID.
    Alias(u8, Gid),
}

/// Why a caller gets no answer. It becomes an errno only at the module's boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Asking the SA failed.
    Sa(Error),
    /// An argument is out of range.
    Invalid,
    /// The port has no such GID or alias.
    NotFound,
    /// The port does not have the path's P_Key.
    NoPKey,
    /// A table is full.
    NoSpace,
    /// The port does not support the call. A virtual function, for one, has no aliases or notices.
    Unsupported,
    /// Port events or flushes restarted the query too often.
    Outdated,
    /// Notices were dropped.
    Overflow,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Sa(error)
    }
}

/// The result of an [`Action::Join`].
#[derive(Clone, Copy, Debug)]
pub enum JoinResult {
    /// The port is a member of this group.
    Joined(McMemberRecord),
    /// The SA accepted the join, but ib_core finds that the group does not match the request.
    Mismatch(McMemberRecord),
    /// The join failed, or the membership was lost.
    Failed(JoinError),
}

/// An input from the module.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The port's attributes were read. If the epoch is new, the module has aborted all outstanding
    /// MADs.
    Port(Snapshot),
    /// A [`MadSend`](crate::engine::MadSend) has completed.
    Ended {
        /// Its transaction ID.
        tid: u32,
        /// The reply, or why there is none.
        how: SendResult<'a>,
        /// The time since the send, in microseconds.
        micros: u32,
    },
    /// An [`Action::Probe`] is over.
    Probed {
        /// Its transaction ID.
        tid: u32,
        /// Who replied, or why nobody did.
        reply: Result<Responder, Error>,
    },
    /// ib_core's multicast layer has run the callback of a join.
    Joined(Id, JoinResult),
    /// A module parameter has changed.
    Configured(Config),
    /// The port's SA_Key has changed.
    KeyChanged,
    /// The port is being removed. The client deletes its subscriptions and alias GUIDs at the SA,
    /// and hands all local service requests back to ib_sa.
    Leaving,
}

/// What the module must do for a client.
pub enum Action<M: Memory> {
    /// Poll again, since more work may be due. The module may yield the CPU first.
    Continue,
    /// Read the port's attributes, and pass them in as [`Event::Port`].
    ReadPort,
    /// Send a probe, and pass its result in as [`Event::Probed`].
    Probe(Probe),
    /// Reply to the local service request with this netlink sequence number.
    Reply(u32, Disposition),
    /// Complete a query.
    Complete(Id, Result<Answer<M>, Failure>),
    /// Give the owner of a watch the new path and its P_Key index, or the error.
    Watch(Id, Result<(Resolution, u16), Failure>),
    /// Give a subscriber a notice, or the reason why notices are missing.
    Notice(Id, Result<Notice, Failure>),
    /// Give the owner of a membership the group's record and P_Key index, or the error.
    Membership(Id, Result<(McMemberRecord, u16), JoinError>),
    /// Join with `ib_sa_join_multicast()`, and pass its callbacks in as [`Event::Joined`].
    Join(Id, McMemberRecord, Mask),
    /// Undo an [`Action::Join`]. A membership always leaves before it joins again.
    Leave(Id),
}

/// What a lock-free reader of the caches needs, beside the port's snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublishedState {
    /// The current flush generations.
    pub generations: Generations,
    /// The last epoch in which the SA said that QoS is off, or zero.
    pub qos_off_in: u32,
    /// The state that decides whether a probe is enough to renew a path.
    pub trust: Trust,
    /// The port's own base GUID.
    pub own: BaseGuid,
    /// Whether the SA answers.
    pub sa_state: SaState,
}

/// The state of the cache's subscriptions to notices about ports and paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeState {
    /// The mode is not [`NoticeMode::Cache`].
    Off,
    /// Reports cannot reach the port.
    Unavailable,
    /// The SA has not yet confirmed every subscription.
    Pending,
    /// The SA has confirmed every subscription.
    Subscribed,
    /// The SA refused, or did not answer.
    Failed,
}

/// A membership, as an operator sees it.
#[derive(Clone, Copy, Debug)]
pub struct MembershipState {
    /// The group's MGID.
    pub mgid: Gid,
    /// Whether the operator made the membership.
    pub held: bool,
    /// The group's record, or why the port is not a member. `None` until the first join has ended.
    pub group: Option<Result<McMemberRecord, JoinError>>,
}
