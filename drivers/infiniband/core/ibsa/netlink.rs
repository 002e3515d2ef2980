// SPDX-License-Identifier: GPL-2.0

//! The generic netlink family. `<uapi/rdma/ibsa.h>` describes its messages.

mod arguments;
mod commands;
mod dumps;

use ibsa_bindings::*;
use rdma::genl::{
    self,
    Handler::{self, Do, Dump},
    Kind::{self, *},
    Operation,
};

pub(crate) struct Family;

type AttributeSet = &'static [(u32, Kind)];

const GID: Kind = Bytes(16);
const GIDS: Kind = Bytes(i16::MAX as u16);
const PORT: AttributeSet = &[
    (IBSA_A_DEVICE, Text(IB_DEVICE_NAME_MAX as u16 - 1)),
    (IBSA_A_PORT, U32),
];
const TIMEOUT: AttributeSet = &[(IBSA_A_TIMEOUT_MS, U32)];
const DEST: AttributeSet = &[(IBSA_A_DGID, GID), (IBSA_A_DLID, U16)];
const SCOPE: AttributeSet = &[
    (IBSA_A_SGID, GID),
    (IBSA_A_PKEY, U16),
    (IBSA_A_SERVICE_ID, U64),
    (IBSA_A_QOS_CLASS, U16),
];
const HOLD: AttributeSet = &[(IBSA_A_HOLD_S, U32)];
const GRH: AttributeSet = &[(IBSA_A_GRH, Flag)];
const PAIRS: AttributeSet = &[
    (IBSA_A_SOURCES, GIDS),
    (IBSA_A_DESTINATIONS, GIDS),
    (IBSA_A_COUNT, U32),
    (IBSA_A_FAILOVER, Flag),
];
const JOIN: AttributeSet = &[(IBSA_A_MEMBER, Bytes(52)), (IBSA_A_MASK, U64)];
const MGID: AttributeSet = &[(IBSA_A_GID, GID)];
const GUID: AttributeSet = &[(IBSA_A_GUID, U64)];
const TABLE: AttributeSet = &[
    (IBSA_A_ATTRIBUTE, U16),
    (IBSA_A_MASK, U64),
    (IBSA_A_RECORD, Bytes(200)),
];

/// An operation that only reads the module's state.
const fn unprivileged(
    command: u32,
    attributes: &'static [AttributeSet],
    handler: Handler,
) -> Operation {
    Operation {
        command,
        privileged: false,
        attributes,
        handler,
    }
}

/// An operation that sends to the fabric or changes state, and needs `CAP_NET_ADMIN`. Only these
/// operations may wait for the SA, because only they run outside generic netlink's lock.
const fn admin(command: u32, attributes: &'static [AttributeSet], handler: Handler) -> Operation {
    Operation {
        command,
        privileged: true,
        attributes,
        handler,
    }
}

impl genl::Family for Family {
    const NAME: &'static core::ffi::CStr = c"ibsa";
    const VERSION: u32 = IBSA_FAMILY_VERSION;
    const GROUP: &'static core::ffi::CStr = c"monitor";
    #[rustfmt::skip]
    const OPERATIONS: &'static [Operation] = &[
        unprivileged(IBSA_CMD_PORT_GET, &[], Dump(dumps::ports)),
        unprivileged(IBSA_CMD_CACHE_GET, &[PORT], Dump(dumps::cache)),
        unprivileged(IBSA_CMD_MCAST_GET, &[PORT], Dump(dumps::memberships)),
        unprivileged(IBSA_CMD_ALIAS_GET, &[PORT], Dump(dumps::aliases)),
        admin(IBSA_CMD_PATH_GET, &[PORT, TIMEOUT, DEST, SCOPE], Do(commands::path)),
        admin(IBSA_CMD_AH_GET, &[PORT, TIMEOUT, DEST, SCOPE, GRH], Do(commands::ah)),
        admin(IBSA_CMD_CACHE_FLUSH, &[PORT, TIMEOUT, DEST], Do(commands::flush)),
        admin(IBSA_CMD_CACHE_PREFETCH, &[PORT, TIMEOUT, DEST, SCOPE, HOLD],
            Do(commands::prefetch)),
        admin(IBSA_CMD_MULTIPATH_GET, &[PORT, TIMEOUT, PAIRS, SCOPE, GRH],
            Dump(commands::multipath)),
        admin(IBSA_CMD_MCAST_JOIN, &[PORT, TIMEOUT, JOIN], Do(commands::join)),
        admin(IBSA_CMD_MCAST_LEAVE, &[PORT, TIMEOUT, MGID], Do(commands::leave)),
        admin(IBSA_CMD_ALIAS_ADD, &[PORT, TIMEOUT, GUID], Do(commands::alias_add)),
        admin(IBSA_CMD_ALIAS_DEL, &[PORT, TIMEOUT, GUID], Do(commands::alias_delete)),
        admin(IBSA_CMD_LOOKUP_GET, &[PORT, TIMEOUT, DEST], Do(commands::lookup)),
        admin(IBSA_CMD_LOOKUP_PREFETCH, &[PORT, TIMEOUT], Do(commands::lookup_prefetch)),
        admin(IBSA_CMD_TABLE_GET, &[PORT, TIMEOUT, TABLE], Dump(commands::table)),
        admin(IBSA_CMD_CLASS_PORT_INFO_GET, &[PORT, TIMEOUT], Do(commands::class_port_info)),
    ];
}
