// SPDX-License-Identifier: GPL-2.0

//! `ibsa cache`.

use super::path;
use crate::{
    arguments::{Cache, Scope},
    client::Client,
    failure,
    netlink::Attributes,
    output::{merge, Output},
    uapi::{self, Operation},
};
use anyhow::Result;
use serde_json::{json, Value};

const COLUMNS: [&str; 13] = [
    "dgid",
    "dlid",
    "source",
    "pkey",
    "for_service",
    "for_class",
    "sl",
    "mtu",
    "rate_gbps",
    "age_ms",
    "hits",
    "stale",
    "error",
];

fn describe(client: &Client, entry: &Attributes) -> Result<Value> {
    let answer = match entry.get(uapi::PATH) {
        Some(path) => path::describe(&path),
        None => json!({
            "dgid": entry.get(uapi::DGID).map(|gid| gid.to_string()),
            "dlid": entry.get(uapi::DLID).map(|lid| lid.0),
            "pkey": entry.get(uapi::PKEY).map(|pkey| pkey.0),
        }),
    };
    // The SA's record does not repeat the service and the class that it was asked for.
    let source = entry.get(uapi::SGID).filter(|&gid| gid != client.port.gid);
    let errno = entry.get(uapi::ERROR);
    let state = json!({
        "source": source.map(|gid| gid.to_string()),
        "for_service": entry.get(uapi::SERVICE_ID).map(path::describe_service),
        "for_class": entry.get(uapi::QOS_CLASS),
        "age_ms": entry.need(uapi::AGE_MS)?,
        "hits": entry.need(uapi::HITS)?,
        "stale": entry.has(uapi::STALE),
        "error": errno.map(|errno| failure::cause(errno, Operation::CacheGet)),
        "errno": errno,
    });
    Ok(merge(answer, state))
}

/// With QoS on, the SA may give each partition, service and class another path.
fn served_under_qos(scope: &Scope) -> String {
    let (Some(pkey), Some(service)) = (scope.pkey, scope.service_id) else {
        return "QoS is on, so these paths serve no connection of rdma_cm or SRP, only callers that \
            ask with just these fields. For connections give --pkey and --service-id (0x106PPPP for \
            port 0xPPPP of rdma_cm's TCP space), and over IPv4 --qos-class (the type of service)."
            .into();
    };
    let (served, not) = match scope.qos_class {
        Some(class) => (
            format!("rdma_cm over IPv4 with type of service {class}"),
            "IPv6 or SRP",
        ),
        None => (
            "SRP, and rdma_cm over IPv6 with traffic class 0".into(),
            "IPv4",
        ),
    };
    format!(
        "QoS is on, so these paths serve only connections to service {service:#x} in partition \
        {pkey}: {served}, but not {not}."
    )
}

pub fn run(client: &Client, action: Option<Cache>, out: &mut Output) -> Result<()> {
    let all = Attributes::default();
    match action.unwrap_or(Cache::Show) {
        Cache::Show => {
            let entries = client.request(Operation::CacheGet, all)?;
            let rows = entries.iter().map(|entry| describe(client, entry));
            let mut rows = rows.collect::<Result<Vec<_>>>()?;
            rows.sort_by_cached_key(|row| row["dlid"].as_u64());
            out.list(rows, &COLUMNS)
        }
        Cache::Flush { dest } => {
            let which = dest
                .into_iter()
                .fold(all, |request, target| client.to(target, request));
            let reply = client.ask(Operation::CacheFlush, which)?;
            out.count(reply.need(uapi::COUNT)?, "Paths forgotten")
        }
        Cache::Prefetch { scope, hold } => {
            let request = client.within(&scope).with(uapi::HOLD_S, hold);
            let reply = client.ask(Operation::CachePrefetch, request)?;
            let sa = client.port.attributes.get(uapi::CLASS_PORT_INFO);
            if sa.is_some_and(|sa| sa.has_qos()) {
                out.note(&served_under_qos(&scope));
            }
            out.count(reply.need(uapi::COUNT)?, "Paths cached")
        }
    }
}
