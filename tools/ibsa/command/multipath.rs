// SPDX-License-Identifier: GPL-2.0

//! `ibsa multipath`.

use super::{is_unknown, lookup, path};
use crate::{
    address::Target,
    arguments::Multipath,
    client::Client,
    destination::{Destination, Peer, Resolver},
    failure,
    netlink::Attributes,
    options::Scope,
    output::{merge, Output},
    uapi::{self, Operation},
};
use anyhow::{ensure, Context, Result};
use sa::{cache::Address, Gid};
use serde_json::{json, Value};
use std::{collections::BTreeSet, net::Ipv6Addr};

const COLUMNS: [&str; 9] = [
    "sgid",
    "dgid",
    "slid",
    "dlid",
    "sl",
    "pkey",
    "mtu",
    "rate_gbps",
    "error",
];

/// Returns the GID of `target`, since a MultiPathRecord names ports by nothing else.
fn gid(client: &Client, target: Target) -> Result<Gid> {
    match target.address(client.port.gid.prefix) {
        Address::Gid(gid) => Ok(gid),
        Address::Lid(_) => Ok(lookup::ask(client, target)?.gid),
    }
}

fn describe_error(pair: Value, errno: u32) -> Value {
    merge(
        pair,
        json!({ "error": failure::cause(errno, Operation::MultipathGet), "errno": errno }),
    )
}

fn describe(reply: &Attributes) -> Result<Value> {
    if let Some(errno) = reply.get(uapi::ERROR) {
        let (sgid, dgid) = (reply.need(uapi::SGID)?, reply.need(uapi::DGID)?);
        let pair = json!({ "dgid": dgid.to_string(), "sgid": sgid.to_string() });
        return Ok(describe_error(pair, errno));
    }
    // A path from another port has no address handle here.
    let ah = reply
        .has(uapi::PATH_BITS)
        .then(|| path::describe_ah(reply))
        .transpose()?;
    let rest = json!({ "ah": ah, "error": null, "errno": null });
    Ok(merge(path::describe(&reply.need(uapi::PATH)?), rest))
}

/// Returns a row for each path, and for each pair that has none.
fn search(
    client: &Client,
    want: &Multipath,
    scope: &Scope,
    [sources, destinations]: &[Vec<Target>; 2],
) -> Result<Vec<Value>> {
    let sources = sources
        .iter()
        .map(|&source| gid(client, source).context(source));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let (mut gids, mut unknown) = (Vec::new(), Vec::new());
    for &target in destinations {
        match (gid(client, target), target) {
            (Err(error), Target::Lid(lid)) => {
                let errno = failure::not_found(&error).ok_or(error)?;
                unknown.push(describe_error(json!({ "dlid": lid.0 }), errno));
            }
            (gid, _) => gids.push(gid?),
        }
    }

    let mut rows = Vec::new();
    // The module bounds the pairs of one request, and netlink the size of an attribute.
    for destinations in gids.chunks((2048 / sources.len().max(1)).max(1)) {
        let question = client
            .within(scope)
            .with(
                uapi::SOURCES,
                (!sources.is_empty()).then(|| sources.clone()),
            )
            .with(uapi::DESTINATIONS, destinations.to_vec())
            .with(uapi::COUNT, want.max_paths)
            .with_flag(uapi::FAILOVER, want.failover)
            .with_flag(uapi::GRH, want.grh);
        for reply in client.request(Operation::MultipathGet, question)? {
            rows.push(describe(&reply)?);
        }
    }
    rows.append(&mut unknown);
    Ok(rows)
}

/// Returns the one port and the one partition that serve all `peers`.
fn way(resolver: &Resolver, scope: &Scope, peers: &[&Peer]) -> Result<(Client, Scope)> {
    let mut by_ip = peers.iter().filter(|peer| peer.ipoib().is_some());
    let Some(first) = by_ip.next() else {
        return Ok((resolver.client.clone(), *scope));
    };
    let key = |peer: &Peer| (peer.client.port.name(), peer.scope(scope).pkey);
    ensure!(
        by_ip.all(|peer| key(peer) == key(first)),
        "these IP addresses lie behind different ports or in different partitions; \
         choose one with -C and --pkey"
    );
    Ok((first.client.clone(), first.scope(scope)))
}

/// Replaces each GUID that got no path by the port of the node that has it, if there is one.
/// Returns whether there was any.
fn try_as_nodes(
    resolver: &Resolver,
    client: &Client,
    rows: &[Value],
    ends: &mut [Vec<Target>; 2],
) -> Result<bool> {
    let mut changed = false;
    for (key, targets) in ["sgid", "dgid"].into_iter().zip(ends) {
        let found = rows.iter().filter(|row| row["error"].is_null());
        let gids = found.filter_map(|row| row[key].as_str()?.parse::<Ipv6Addr>().ok());
        let reached: BTreeSet<_> = gids.map(|gid| Gid::from(gid).guid).collect();
        for target in targets {
            if matches!(target, Target::Guid(guid) if !reached.contains(guid)) {
                let port = resolver.port_of_node(client, *target).context(*target)?;
                changed |= port.is_some();
                *target = port.unwrap_or(*target);
            }
        }
    }
    Ok(changed)
}

pub fn run(resolver: &Resolver, want: &Multipath, out: &mut Output) -> Result<()> {
    ensure!(
        !want.failover || want.from.len().max(want.dest.len()) <= 2,
        "--failover takes at most two sources and two destinations"
    );
    // Each end with whether it is a destination, which fails alone.
    let given = (want.from.iter().map(|source| (source, false)))
        .chain(want.dest.iter().map(|destination| (destination, true)));
    let mut sift = |error: anyhow::Error, end: &Destination, alone: bool| {
        let error = error.context(end.clone());
        match alone && is_unknown(&error) {
            true => out.fail(&error),
            false => return Err(error),
        }
        Ok(())
    };
    let mut located = Vec::new();
    for (end, is_destination) in given {
        match resolver.locate(end) {
            Ok(peer) => located.push((peer, end, is_destination)),
            Err(error) => sift(error, end, is_destination)?,
        }
    }
    let peers: Vec<_> = located.iter().map(|(peer, ..)| peer).collect();
    let (client, scope) = way(resolver, &want.scope, &peers)?;
    let client = client.with_one_timeout();
    let mut ends = [Vec::new(), Vec::new()];
    for (peer, end, is_destination) in located {
        match resolver.target(&peer.seen_from(client.clone())) {
            Ok(target) => ends[usize::from(is_destination)].push(target),
            Err(error) => sift(error, end, is_destination)?,
        }
    }

    let mut rows = search(&client, want, &scope, &ends)?;
    let unknown = |row: &Value| {
        [libc::ENXIO, libc::EADDRNOTAVAIL]
            .map(Value::from)
            .contains(&row["errno"])
    };
    if rows.iter().any(unknown) && try_as_nodes(resolver, &client, &rows, &mut ends)? {
        rows = search(&client, want, &scope, &ends)?;
    }
    let failures = rows.iter().filter(|row| !row["error"].is_null()).count();
    out.list(rows, &COLUMNS)?;
    ensure!(
        failures == 0,
        "no path for {failures} of the pairs; the list says why"
    );
    Ok(())
}
