// SPDX-License-Identifier: GPL-2.0

//! `ibsa cache show`.

use crate::{
    cache_entry::CacheEntry,
    client::Client,
    command::path,
    failure,
    netlink::Attributes,
    output::{merge, Output},
    uapi::{self, Operation},
};
use anyhow::Result;
use sa::record::{Mask, PathRecord};
use serde_json::{json, Value};

const COLUMNS: [&str; 20] = [
    "device",
    "port",
    "dgid",
    "dlid",
    "pkey",
    "asked_by",
    "source",
    "for_pkey",
    "for_service",
    "for_class",
    "also_asked",
    "sl",
    "mtu",
    "rate_gbps",
    "confirmed_by",
    "age_ms",
    "hold_s",
    "hits",
    "stale",
    "error",
];

/// Returns the fields of the question that have no column. These tell IPoIB's entry from rdma_cm's.
fn also_asked(entry: &CacheEntry) -> Option<String> {
    use PathRecord as P;
    let mask = entry.mask;
    let q = &entry.query;
    let bound = |selector| [">", "<", "=", "=best:"][selector as usize & 3];
    let fields: [(Mask, &str, &str, u32); 11] = [
        (P::SLID, "slid", "=", q.slid.0.into()),
        (P::RAW_TRAFFIC, "raw", "=", q.raw_traffic.into()),
        (P::FLOW_LABEL, "flow_label", "=", q.flow_label),
        (P::HOP_LIMIT, "hop_limit", "=", q.hop_limit.into()),
        (
            P::TRAFFIC_CLASS,
            "traffic_class",
            "=",
            q.traffic_class.into(),
        ),
        (P::REVERSIBLE, "reversible", "=", q.reversible.into()),
        (P::SL, "sl", "=", q.sl.into()),
        (
            P::MTU | P::MTU_SELECTOR,
            "mtu_code",
            bound(q.mtu_selector),
            q.mtu.0.into(),
        ),
        (
            P::RATE | P::RATE_SELECTOR,
            "rate_code",
            bound(q.rate_selector),
            q.rate.0.into(),
        ),
        (
            P::PACKET_LIFETIME | P::PACKET_LIFETIME_SELECTOR,
            "packet_lifetime",
            bound(q.packet_lifetime_selector),
            q.packet_lifetime.into(),
        ),
        (P::PREFERENCE, "preference", "=", q.preference.into()),
    ];
    let asked = fields.into_iter().filter(|(field, ..)| mask.has(*field));
    let words = asked.map(|(_, name, relation, value)| format!("{name}{relation}{value}"));
    Some(Vec::from_iter(words).join(",")).filter(|words| !words.is_empty())
}

fn describe(client: &Client, entry: &CacheEntry) -> Value {
    let answer = match &entry.answer {
        Ok(path) => path::describe(path),
        Err(_) => json!({
            "dgid": entry.dgid().map(|gid| gid.to_string()),
            "dlid": entry.dlid().map(|lid| lid.0),
            "pkey": entry.pkey().map(|pkey| pkey.0),
        }),
    };
    // Different queries can have one answer, so it is the query that tells entries apart.
    let source = entry.sgid().filter(|&gid| gid != client.port.gid);
    let errno = entry.answer.err();
    let asked_by = match (entry.dgid(), entry.dlid()) {
        (Some(_), Some(_)) => "gid+lid",
        (Some(_), None) => "gid",
        (None, _) => "lid",
    };
    let state = json!({
        "device": client.port.device,
        "port": client.port.number,
        "asked_by": asked_by,
        "for_pkey": entry.pkey().map(|pkey| pkey.0),
        "source": source.map(|gid| gid.to_string()),
        "for_service": entry.service_id().map(path::describe_service),
        "for_class": entry.qos_class(),
        "also_asked": also_asked(entry),
        "confirmed_by": entry.confirmed_by.map(|by| uapi::name(&uapi::CONFIRMERS, by)),
        "age_ms": entry.age_ms,
        "hold_s": entry.hold_s,
        "hits": entry.hits,
        "stale": entry.stale,
        "error": errno.map(|errno| failure::cause(errno, Operation::CacheGet)),
        "errno": errno,
    });
    merge(answer, state)
}

pub fn run(rails: &[Client], out: &mut Output) -> Result<()> {
    let mut caches = Vec::new();
    for client in rails {
        let mut entries = Vec::new();
        client.for_each_reply(Operation::CacheGet, Attributes::default(), |message| {
            CacheEntry::new(&message).map(|entry| entries.push(entry))
        })?;
        entries
            .sort_by_cached_key(|entry| entry.answer.map_or(entry.dlid(), |path| Some(path.dlid)));
        caches.push((client, entries));
    }
    let rows = || {
        (caches.iter()).flat_map(|(client, all)| all.iter().map(|entry| describe(client, entry)))
    };
    out.long_list(rows, &COLUMNS)
}
