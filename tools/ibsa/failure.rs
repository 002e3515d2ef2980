// SPDX-License-Identifier: GPL-2.0

//! What an errno of the module means, and what to do about it.

use crate::{
    netlink::Refusal,
    port::Port,
    sysfs,
    uapi::Operation::{self, *},
};
use libc::*;
use sa::record::PortInfo;
use std::{fmt, io};

pub const NO_PORTS: &str = "this network namespace has no InfiniBand port; \
    load the adapter's driver, or look for it with \"rdma link\"";

pub const NO_MODULE: &str =
    "the ibsa module is not loaded, and this command needs it; run \"modprobe ibsa\"";

pub const NO_UMAD: &str = "without the ibsa module, this takes root and \"modprobe ib_umad\"";

const START_SM: &str = "start OpenSM, or the subnet manager of a switch";
const SEE_SM_LOG: &str = "see the subnet manager's log";

/// A locked-down SA drops the requests of a port that it does not trust, with no status.
const IGNORED: (&str, &str) = (
    "timeout: the SA answers, but not this request",
    "it may want a key, so set or check the module parameter sa_key, or else wait longer with -t",
);

const UNSERVED: (&str, &str) = (
    "the port is down, though its link is up",
    "its cable is sound, so see why the subnet manager does not serve it",
);

/// Returns the cause that `errno` stands for in an answer to `operation`, and the remedy.
fn explain(errno: i32, operation: Operation) -> Option<(&'static str, &'static str)> {
    Some(match (errno, operation) {
        (EPERM, _) => ("no permission", "run it as root, or with CAP_NET_ADMIN"),
        (ENODEV, _) => ("the adapter is gone", "see \"ibsa ports\""),
        (ENETDOWN, _) => (
            "the port is down",
            "check its cable and its switch with \"ibstat\"",
        ),
        (EAGAIN, _) => ("no subnet manager", START_SM),
        (ETIMEDOUT, _) => (
            "timeout: the SA did not answer",
            "check the subnet manager with \"sminfo\", or wait longer with -t",
        ),
        (EINTR, _) => (
            "a signal interrupted the request",
            "see whether it took effect",
        ),
        (ENXIO | EADDRNOTAVAIL, LookupGet) => (
            "the SA shows no such port",
            "check the address, and that the ports share a partition",
        ),
        (ENXIO, _) => (
            "no path",
            "check that the port is up and shares a partition with this one",
        ),
        (EADDRNOTAVAIL, _) => (
            "no path: the SA does not know the GID",
            "check the address, and that its port is up",
        ),

        (EEXIST, AliasAdd) => (
            "the GUID is in use",
            "choose another, or let the SM assign one",
        ),
        (ENOSPC, AliasAdd) => ("the port's GUID table is full", "delete an alias first"),
        (ENOENT, AliasDel) => ("ibsa did not register that alias", "see \"ibsa alias\""),
        (EEXIST | EALREADY, McastJoin) => ("the group is joined already", "leave it first"),
        (ENOENT, McastLeave) => (
            "\"mcast join\" did not join that group",
            "see \"ibsa mcast\"",
        ),
        (ECONNREFUSED, _) => (
            "the SA refused the join",
            "give --qkey to create the group, or check that its attributes match",
        ),
        (ENOSR, McastJoin | McastGet) => (
            "the SA has no MLID left for a new group",
            "have unused groups left, or let groups share an MLID",
        ),
        (EMEDIUMTYPE, _) => (
            "the port is too slow for the group, or its MTU too small",
            "check its link with \"ibstat\", or give the group a lower rate or MTU",
        ),
        (ERANGE, McastJoin | McastGet) => (
            "the group has another rate or MTU",
            "relax --rate and --mtu",
        ),
        (EADDRINUSE, _) => (
            "the port is in the group under another GID",
            "join under that one",
        ),
        (ENETRESET, _) => (
            "the SA has forgotten the membership",
            "wait for ibsa to join again",
        ),
        (ENOKEY, McastJoin | McastGet) => (
            "the group is in another partition, or the port is no member of it",
            "check --pkey, and the subnet manager's partitions",
        ),
        (ENOKEY, _) => ("the port is not in that partition", "check --pkey"),
        (ENOENT, _) => (
            "the port does not have that source GID",
            "see \"ibsa alias\"",
        ),
        (ESTALE, _) => ("the fabric kept changing", "try again once it has settled"),

        (ENOBUFS, _) => (
            "too many queries are waiting",
            "try again, and see \"ibsa stats\"",
        ),
        (EBUSY | ENOSR, _) => ("the SA is overloaded", "try again, or wait longer with -t"),
        (EACCES, _) => (
            "the SA denied the request",
            "check the subnet manager's policy",
        ),
        (E2BIG, _) => ("the SA found too many records", "narrow the question"),
        (EBADR | EDESTADDRREQ | EBADRQC | EDOM, _) => ("the SA rejected the request", SEE_SM_LOG),
        (EPROTONOSUPPORT | ENOPROTOOPT, _) => ("the SA does not support the request", SEE_SM_LOG),
        (EOPNOTSUPP, CachePrefetch) => (
            "the port is an OPA port, or QoS is on and a table for that partition would flood the \
             SM's log",
            "name the destinations, since only a full member may prefetch all, and only in the \
             default partition",
        ),
        (EOPNOTSUPP, _) => (
            "the port or its SA does not support the request",
            "see \"ibsa ports\": an OPA port has no such service, and a virtual function has no \
             aliases or notices",
        ),
        (ELOOP, _) => (
            "the SA keeps redirecting, or to a Q_Key that the kernel cannot use",
            SEE_SM_LOG,
        ),
        (EREMOTEIO, _) => ("the SA gave an unknown status", SEE_SM_LOG),
        (EBADMSG, _) => ("the SA's reply is malformed", SEE_SM_LOG),
        (EMSGSIZE, _) => (
            "the SA's reply is too large",
            "see the module's limits in the manual",
        ),
        (EIO, _) => ("the adapter could not send", "see \"dmesg\""),
        _ => return None,
    })
}

/// Returns the cause of an errno that stands in place of a result.
pub fn cause(errno: u32, operation: Operation) -> String {
    match explain(errno as i32, operation) {
        Some((cause, _)) => cause.into(),
        None => io::Error::from_raw_os_error(errno as i32).to_string(),
    }
}

/// Returns the errno if `error` is a request that the module refused.
pub fn errno(error: &anyhow::Error) -> Option<i32> {
    Some(error.downcast_ref::<Failure>()?.refusal.errno)
}

/// Returns the errno if `error` is the SA saying that there is no such thing.
pub fn not_found(error: &anyhow::Error) -> Option<u32> {
    let errno = errno(error)?;
    matches!(errno, ENXIO | EADDRNOTAVAIL).then_some(errno as u32)
}

/// A request that the module refused.
#[derive(Clone, Debug)]
pub struct Failure {
    refusal: Refusal,
    operation: Operation,
    port: String,
    state: u8,
    has_link: bool,
    /// Whether it timed out while the SA answered other requests.
    ignored: bool,
}

impl Failure {
    pub fn new(refusal: Refusal, operation: Operation, port: &Port, ignored: bool) -> Self {
        Self {
            operation,
            port: port.name(),
            state: port.state,
            has_link: refusal.errno == ENETDOWN && sysfs::has_link(port),
            ignored,
            refusal,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A port with a link stays short of active until a subnet manager configures it.
        let linked = self.state > PortInfo::STATE_DOWN && self.state < PortInfo::STATE_ACTIVE;
        let errno = match self.refusal.errno {
            ENETDOWN if linked => EAGAIN,
            errno => errno,
        };
        let unserved = errno == ENETDOWN && self.has_link;
        let explanation = (self.ignored.then_some(IGNORED)).or(unserved.then_some(UNSERVED));
        match explanation.or_else(|| explain(errno, self.operation)) {
            Some((cause, remedy)) => write!(f, "{cause} ({}); {remedy}", self.port),
            None => write!(f, "{} ({})", self.refusal, self.port),
        }
    }
}

impl std::error::Error for Failure {}
