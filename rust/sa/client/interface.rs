// SPDX-License-Identifier: GPL-2.0

//! What goes into a client, and what comes out.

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

/// Names a query, a watch, a subscription or a membership.
///
/// The driver chooses those below 2^62, and never uses one twice. Above them lie the requests of
/// the local service. Those from 2^63 on are for queries that only fill a cache: they follow from
/// the question, so that each is under way once at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub u64);

impl Id {
    const LOCAL: u64 = 1 << 62;
    const RELEARNING: u64 = 3 << 61;
    const UNWAITED: u64 = 1 << 63;

    /// Names the request of the local service that has this netlink sequence number.
    pub(super) fn of_request(sequence: u32) -> Self {
        Self(Self::LOCAL | u64::from(sequence))
    }

    /// Returns the sequence number, if it names a request of the local service.
    pub(super) fn sequence(self) -> Option<u32> {
        (self.0 >> 32 == Self::LOCAL >> 32).then_some(self.0 as u32)
    }

    /// Names the query that gets to know the port with `guid` again. Its driver never sees it.
    pub(super) fn of_relearning(guid: Guid) -> Self {
        Self(Self::RELEARNING | (guid.0 & (u64::MAX >> 3)))
    }

    pub(super) fn is_relearning(self) -> bool {
        self.0 >> 61 == Self::RELEARNING >> 61
    }

    /// Names the query that fills the cache for `destination`.
    pub fn of_renewal(destination: &Destination, port: &Snapshot, seed: u64) -> Self {
        let request = (destination.scope).request(port.base_gid, Some(destination.address));
        Self(request.digest(seed ^ u64::from(destination.force_grh)) | Self::UNWAITED)
    }

    /// Names the query that fills the cache of identities for `address`.
    pub fn of_lookup(address: Address, port: &Snapshot, seed: u64) -> Self {
        Self::of_renewal(&Destination::new(address), port, !seed)
    }

    /// Returns whether it names a query that no caller waits for.
    pub fn is_unwaited(self) -> bool {
        self.0 & Self::UNWAITED != 0
    }
}

/// Which notices a port subscribes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeMode {
    /// None.
    Off,
    /// Those that a ULP asks for. Each costs the SM a Report, and too many at once crash OpenSM.
    OnDemand,
    /// Also those that outdate what is cached.
    Cache,
}

/// What the administrator has chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Of the engine.
    pub limits: Limits,
    /// Of cached answers.
    pub lifetimes: Lifetimes,
    /// How many paths to cache.
    pub cache_size: usize,
    /// How many requests of the local service can wait.
    pub queue_limit: u32,
    /// How old a confirmation a connection takes, from a [`Command::Path`] or the local service.
    /// With zero, those get nothing from the cache and always ask the SA.
    pub twin_max_age: Millis,
    /// Only its first value counts.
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
    /// To send there.
    Send,
    /// For the record alone. The attributes then have a GRH that may not be needed.
    Record,
    /// To renew the cache, so that only a young entry will do.
    Renewal,
}

/// A query. Each names the [`Answer`] that it gets.
pub enum Command<M: Memory> {
    /// [`Answer::Path`], for a caller of the kernel's interface, who cannot be told that a path is
    /// stale. The timeout means what it means to the kernel's client.
    Path(PathRecord, Mask),
    /// Asks for a path once "no path" has been forgotten, only to cache it: [`Answer::Count`].
    Relearn(PathRecord, Mask),
    /// [`Answer::Records`], never from a cache, with the timeout of the kernel's client.
    Compatible(Request),
    /// The same, but the timeout starts with the call, as it does for all below.
    Request(Request),
    /// [`Answer::Resolved`].
    Resolve(Destination, Purpose),
    /// [`Answer::Identity`].
    Lookup(Address),
    /// Caches the SA's path to one port, or to every port, and holds what it caches for so long:
    /// [`Answer::Count`].
    Prefetch(Scope, Option<Address>, Millis),
    /// Caches the identity of every port: [`Answer::Count`]. The timeout is for each of two tables.
    LookupPrefetch,
    /// [`Answer::Paths`].
    Multipath(Search<M>),
    /// [`Answer::Alias`]. The timeout is for the SA, and once more for the port.
    AddAlias(Guid),
    /// Likewise.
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
    /// A port.
    Identity(Identity),
    /// How many entries were cached.
    Count(usize),
    /// By source, then by destination, then in the SA's order.
    Paths(M::List<Found>),
    /// The slot and the GID.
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
    /// The port cannot do that, as a virtual function cannot have aliases or hear notices.
    Unsupported,
    /// The fabric kept changing meanwhile.
    Outdated,
    /// Notices were dropped.
    Overflow,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Sa(error)
    }
}

/// What came of an [`Action::Join`].
#[derive(Clone, Copy, Debug)]
pub enum JoinNews {
    /// The port is a member of this group.
    Joined(McMemberRecord),
    /// The SA lets the port into this group, but ib_core finds that it is not what was asked for.
    Mismatch(McMemberRecord),
    /// The port is no member.
    Failed(JoinError),
}

/// What happens to a port.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The port was read. If the epoch is new, the driver has aborted all that was posted.
    Port(Snapshot),
    /// A post is over.
    Ended {
        /// Its transaction ID.
        tid: u32,
        /// How.
        how: SendResult<'a>,
        /// After how long.
        micros: u32,
    },
    /// An [`Action::Probe`] is over.
    Probed {
        /// Its transaction ID.
        tid: u32,
        /// Who replied, or why nobody did.
        reply: Result<Responder, Error>,
    },
    /// ib_core's multicast layer has news of a membership.
    Joined(Id, JoinNews),
    /// The parameters were written to.
    Configured(Config),
    /// The port has another SA_Key.
    KeyChanged,
    /// The port is going away, and is to take its subscriptions and aliases from the SA. Each
    /// request of the local service goes back to the kernel's client.
    Leaving,
}

/// What a client wants done.
pub enum Action<M: Memory> {
    /// Nothing, but there may be more to poll. The driver can let others run first.
    Continue,
    /// Read the port, and pass that on as [`Event::Port`].
    ReadPort,
    /// Send a probe, and pass its end on as [`Event::Probed`].
    Probe(Probe),
    /// Reply to the request of the local service that has this sequence number.
    Reply(u32, Disposition),
    /// A query is over.
    Complete(Id, Result<Answer<M>, Failure>),
    /// Tell the owner of a watch of a path and its P_Key index, or why there is none.
    Watch(Id, Result<(Resolution, u16), Failure>),
    /// Tell a subscriber.
    Notice(Id, Result<Notice, Failure>),
    /// Tell a member of the group and its P_Key index, or why the port is not in it.
    Membership(Id, Result<(McMemberRecord, u16), JoinError>),
    /// Join through ib_core's multicast layer, and pass its news on as [`Event::Joined`].
    Join(Id, McMemberRecord, Mask),
    /// Undo an [`Action::Join`]. Each has one of these before the next.
    Leave(Id),
}

/// What a reader of the tables needs beside the port's snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublishedState {
    /// Which entries have been dropped in bulk.
    pub generations: Generations,
    /// The last epoch in which the SA said that QoS is off, or zero.
    pub qos_off_in: u32,
    /// Which entries only the SA can renew.
    pub trust: Trust,
    /// The port's own base GUID.
    pub own: BaseGuid,
    /// Whether the SA answers.
    pub sa_state: SaState,
}

/// Whether the cache hears of ports that come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeState {
    /// It is not meant to.
    Off,
    /// Reports cannot reach the port.
    Unavailable,
    /// The SA has yet to confirm.
    Pending,
    /// It does.
    Subscribed,
    /// The SA refused, or did not answer.
    Failed,
}

/// A membership, as an operator sees it.
#[derive(Clone, Copy, Debug)]
pub struct MembershipState {
    /// The group's name.
    pub mgid: Gid,
    /// Whether it is the operator's own.
    pub held: bool,
    /// The group, or why the port is not in it, or none before the first attempt has ended.
    pub group: Option<Result<McMemberRecord, JoinError>>,
}
