// SPDX-License-Identifier: GPL-2.0

//! `ibsa cache`.

use super::path;
use crate::{
    address::Target,
    arguments::Cache,
    cache_entry::CacheEntry,
    client::Client,
    destination::{Destination, Peer, Resolver, Unresolved},
    failure,
    netlink::Attributes,
    options::{Options, Scope},
    output::{merge, Output},
    uapi::{self, Operation},
};
use anyhow::{Context, Result};
use sa::record::{Mask, PathRecord, PortInfo};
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

/// Returns the ports that `-C` and `-P` leave in. An OPA port has no cache.
fn rails(client: &Client, options: &Options) -> Result<Vec<Client>> {
    let mut ports = client.ports(options)?;
    if ports.iter().any(|port| !port.attributes.has(uapi::OPA)) {
        ports.retain(|port| !port.attributes.has(uapi::OPA));
    }
    Ok(ports.into_iter().map(|port| client.on(port)).collect())
}

fn show(rails: &[Client], out: &mut Output) -> Result<()> {
    let mut rows = Vec::new();
    for client in rails {
        let first = rows.len();
        for entry in client.request(Operation::CacheGet, Attributes::default())? {
            rows.push(describe(client, &CacheEntry::new(&entry)?));
        }
        rows[first..].sort_by_cached_key(|row| row["dlid"].as_u64());
    }
    out.list(rows, &COLUMNS)
}

fn forget(client: &Client, target: Option<Target>) -> Result<u32> {
    let all = Attributes::default();
    let which = target.into_iter().fold(all, |all, one| client.to(one, all));
    client.ask(Operation::CacheFlush, which)?.need(uapi::COUNT)
}

/// Has one port forget its paths to `peer`.
fn forget_peer(resolver: &Resolver, peer: &Peer) -> Result<u32> {
    let (client, target) = (&peer.client, resolver.target(peer)?);
    let count = forget(client, Some(target))?;
    // A flush by address must work at once while the SA is away.
    let holds_paths = client.port.attributes.get(uapi::CACHED) != Some(0);
    if count > 0 || !holds_paths || !client.port.contact_is("answering") {
        return Ok(count);
    }
    let port = resolver.port_of_node(client, target)?;
    port.map_or(Ok(0), |port| forget(client, Some(port)))
}

/// Returns each port's count. A name need be known in only one of the subnets, but a port that
/// cannot find out is reported.
fn forget_everywhere(
    resolver: &Resolver,
    rails: &[Client],
    destination: &Destination,
    out: &mut Output,
) -> Result<Vec<u32>> {
    let peer = resolver.pin(resolver.locate(destination)?)?;
    let (mut counts, mut unknown, mut known) = (Vec::new(), None, false);
    let is_active = |client: &Client| client.port.state == PortInfo::STATE_ACTIVE;
    for client in rails {
        let outcome = forget_peer(resolver, &peer.seen_from(client.clone()));
        known |= outcome.is_ok();
        counts.push(outcome.unwrap_or_else(|error| {
            let idle = !is_active(client) && client.port.attributes.get(uapi::CACHED) == Some(0);
            match error.downcast_ref() {
                Some(Unresolved::Unknown(_)) => unknown = Some(error),
                _ if idle => unknown = unknown.take().or(Some(error)),
                _ => out.fail(&error.context(destination.clone())),
            }
            0
        }));
    }
    unknown.filter(|_| !known).map_or(Ok(counts), Err)
}

fn flush(options: &Options, destination: Option<Destination>, out: &mut Output) -> Result<()> {
    let resolver = Resolver::open(options)?;
    let rails = rails(&resolver.client, options)?;
    let counts = match destination {
        Some(one) => forget_everywhere(&resolver, &rails, &one, out).context(one)?,
        None => Result::from_iter(rails.iter().map(|client| forget(client, None)))?,
    };
    let describe = |(client, count): (&Client, &u32)| json!({ "device": client.port.device, "port": client.port.number, "count": count });
    let ports: Vec<_> = rails.iter().zip(&counts).map(describe).collect();
    let count: u64 = counts.iter().copied().map(u64::from).sum();
    out.show(&json!({ "count": count, "ports": ports }), |_| {
        format!("Paths forgotten: {count}\n")
    })
}

pub fn run(options: &Options, action: Option<Cache>, out: &mut Output) -> Result<()> {
    match action.unwrap_or(Cache::Show) {
        Cache::Show => show(&rails(&Client::open(options)?, options)?, out),
        Cache::Flush { dest } => flush(options, dest, out),
        Cache::Prefetch { scope, hold } => {
            let client = Client::open(options)?;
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
