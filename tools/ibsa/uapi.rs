// SPDX-License-Identifier: GPL-2.0

//! The generic netlink family. A test holds it equal to the header.

use crate::netlink::Attribute;
use sa::{record::*, Gid, Guid, Lid, PKey, Rate};
use std::ffi::OsString;

pub const FAMILY: &str = "ibsa";
pub const VERSION: u8 = 1;
pub const MONITOR_GROUP: &str = "monitor";

macro_rules! attributes {
    ($($name:ident: $type:ty = $number:literal,)*) => {
        $(pub const $name: Attribute<$type> = Attribute::new($number, stringify!($name));)*

        /// The name and number of every attribute.
        pub const ATTRIBUTES: &[(&str, u16)] =
            &[$((stringify!($name), $number)),*];
    };
}

attributes! {
    DEVICE: OsString = 1,
    PORT: u32 = 2,
    TIMEOUT_MS: u32 = 3,
    DGID: Gid = 4,
    DLID: Lid = 5,
    SGID: Gid = 6,
    PKEY: PKey = 7,
    SERVICE_ID: u64 = 8,
    QOS_CLASS: u16 = 9,
    GRH: () = 10,
    STATE: u8 = 11,
    GID: Gid = 12,
    LID: u32 = 13,
    LMC: u8 = 14,
    SM_LID: u32 = 15,
    SM_SL: u8 = 16,
    OPA: () = 17,
    CONTACT: u8 = 18,
    CLASS_PORT_INFO: ClassPortInfo = 19,
    NOTICES: u8 = 20,
    CACHED: u32 = 21,
    WAITING: u32 = 22,
    COUNTERS: Vec<u64> = 23,
    LATENCY: Vec<u64> = 24,
    PATH: PathRecord = 25,
    ERROR: u32 = 26,
    STALE: () = 27,
    AGE_MS: u32 = 28,
    HITS: u32 = 29,
    COUNT: u32 = 30,
    SL: u8 = 31,
    RATE: Rate = 32,
    PATH_BITS: u8 = 34,
    PKEY_INDEX: u16 = 35,
    SGID_INDEX: u8 = 36,
    SOURCES: Vec<Gid> = 37,
    DESTINATIONS: Vec<Gid> = 38,
    FAILOVER: () = 39,
    MEMBER: McMemberRecord = 40,
    MASK: u64 = 41,
    HELD: () = 42,
    GUID: Guid = 43,
    RESTORING: () = 44,
    NODE_TYPE: u8 = 45,
    DESCRIPTION: Vec<u8> = 46,
    ATTRIBUTE: u16 = 47,
    RECORD: Vec<u8> = 48,
    EVENT: u8 = 49,
    NOTICE: Notice = 50,
    LOCAL_SERVICE: u8 = 51,
    HOLD_S: u32 = 52,
    LAST_REPLY_MS: u64 = 53,
    CONFIRMED_BY: u8 = 54,
}

/// The commands, numbered as in the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    PortGet = 1,
    PathGet,
    AhGet,
    CacheGet,
    CacheFlush,
    CachePrefetch,
    MultipathGet,
    McastGet,
    McastJoin,
    McastLeave,
    AliasGet,
    AliasAdd,
    AliasDel,
    LookupGet,
    LookupPrefetch,
    TableGet,
    ClassPortInfoGet = 18,
}

impl Operation {
    /// Returns whether the answer is a dump.
    pub fn is_dump(self) -> bool {
        self.is_local() || matches!(self, Self::MultipathGet | Self::TableGet)
    }

    /// Returns whether it only reads the module's state, which needs no privilege and no timeout.
    pub fn is_local(self) -> bool {
        matches!(
            self,
            Self::PortGet | Self::CacheGet | Self::McastGet | Self::AliasGet
        )
    }

    /// Returns whether it rests on records that a locked-down SA gives only for its key.
    pub fn may_need_key(self) -> bool {
        matches!(
            self,
            Self::CachePrefetch | Self::LookupGet | Self::LookupPrefetch | Self::TableGet
        )
    }

    /// Returns whether doing it twice is the same as doing it once.
    pub fn is_repeatable(self) -> bool {
        !matches!(
            self,
            Self::McastJoin | Self::McastLeave | Self::AliasAdd | Self::AliasDel
        )
    }
}

/// The values of PortState.
pub const STATES: [&str; 6] = ["unknown", "down", "init", "armed", "active", "active_defer"];

pub const CONTACTS: [&str; 3] = ["unconfirmed", "answering", "silent"];

pub const NOTICE_STATES: [&str; 5] = ["off", "unavailable", "pending", "subscribed", "failed"];

pub const SERVERS: [&str; 4] = ["off", "ibsa", "other", "paused"];

pub const CONFIRMERS: [&str; 3] = ["sa", "peer", "peer_alone"];

pub const EVENTS: [&str; 8] = [
    "port_active",
    "port_error",
    "lid_change",
    "pkey_change",
    "sm_change",
    "reregister",
    "notice",
    "invalidate",
];

/// The name and meaning of each value of [`COUNTERS`].
pub const COUNTER_NAMES: [(&str, &str); 31] = [
    ("queries", "Calls that waited for the port's worker."),
    ("shared", "Calls that another's request served."),
    ("rejected", "Calls refused because the queue was full."),
    ("cancelled", "Calls that were cancelled."),
    ("expired", "Calls whose time ran out."),
    ("requests", "Requests sent for the first time."),
    ("retries", "Requests sent again."),
    ("replies", "Replies from the SA."),
    ("timeouts", "Attempts without a reply."),
    ("busy", "Replies that said BUSY."),
    ("redirects", "Replies that named another address."),
    ("send_errors", "Requests that the adapter failed to send."),
    ("malformed", "Malformed replies and Reports."),
    ("foreign", "Replies and Reports that the SA did not send."),
    ("hits", "Fresh paths served from the cache."),
    ("stale_hits", "Stale paths served from the cache."),
    ("misses", "Questions that the cache could not answer."),
    ("invalidated", "Cache entries that were invalidated."),
    ("evicted", "Cache entries that the size limit removed."),
    ("notices", "Notices received."),
    ("notices_dropped", "Notices over the rate limit."),
    ("port_events", "Events of the local port."),
    ("latency_us", "The sum of all round trips, in microseconds."),
    (
        "local_served",
        "Queries of the kernel's client that ibsa answered.",
    ),
    (
        "local_declined",
        "Queries of the kernel's client that ibsa handed back.",
    ),
    (
        "local_missed",
        "Queries of the kernel's client, on any port, that found no room.",
    ),
    ("from_table", "Calls of a burst that one table served."),
    (
        "saved",
        "Requests that the cache, sharing, tables and peers spared the SA.",
    ),
    ("peer_confirmed", "Calls whose path its peer confirmed."),
    ("peer_silent", "Probes that the peer did not reply to."),
    ("found_wrong", "Cached paths that the SA contradicted."),
];

/// Returns the longest round trip, in microseconds, in a bucket of [`LATENCY`] other than the last.
pub fn latency_bound(bucket: usize) -> Option<u64> {
    (bucket < 60).then(|| 16 << bucket)
}

/// Returns the name of `value`, or its number if the module is newer than the command.
pub fn name(names: &[&str], value: u8) -> String {
    names
        .get(usize::from(value))
        .map_or_else(|| value.to_string(), |name| name.to_string())
}
