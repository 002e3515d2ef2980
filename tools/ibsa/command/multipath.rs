// SPDX-License-Identifier: GPL-2.0

//! `ibsa multipath`.

use super::{describe_failure, is_unknown, path};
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
use std::collections::BTreeSet;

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
        Address::Lid(_) => Ok(client.lookup(target)?.gid),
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
        let pair = match reply.get(uapi::DGID) {
            Some(dgid) => {
                json!({ "dgid": dgid.to_string(), "sgid": reply.need(uapi::SGID)?.to_string() })
            }
            None => json!({ "dlid": reply.need(uapi::DLID)?.0 }),
        };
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

/// A path or a failure, in the few bytes that the module sent. A list may have millions.
struct Row(Vec<u8>);

impl Row {
    fn new(reply: &Attributes) -> Result<Self> {
        reply.emit().map(Self)
    }

    fn reply(&self) -> Attributes {
        Attributes::parse(&self.0).unwrap_or_default()
    }
}

/// Returns a row for each path, and for each pair that has none.
fn search(
    client: &Client,
    want: &Multipath,
    scope: &Scope,
    [sources, destinations]: &[Vec<Target>; 2],
) -> Result<Vec<Row>> {
    let sources = sources
        .iter()
        .map(|&source| gid(client, source).context(source));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let (mut gids, mut unknown) = (Vec::new(), Vec::new());
    for &target in destinations {
        match (gid(client, target), target) {
            (Err(error), Target::Lid(lid)) => {
                let errno = failure::not_found(&error).ok_or(error)?;
                let reply = Attributes::default().with(uapi::DLID, lid);
                unknown.push(Row::new(&reply.with(uapi::ERROR, errno))?);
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
        client.for_each_reply(Operation::MultipathGet, question, |reply| {
            Row::new(&reply).map(|row| rows.push(row))
        })?;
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
    rows: &[Row],
    ends: &mut [Vec<Target>; 2],
) -> Result<bool> {
    let mut changed = false;
    for (end, targets) in ends.iter_mut().enumerate() {
        let paths = rows.iter().filter_map(|row| row.reply().get(uapi::PATH));
        let reached: BTreeSet<_> = paths.map(|path| [path.sgid, path.dgid][end].guid).collect();
        for target in targets {
            if matches!(target, Target::Guid(guid) | Target::Gid(Gid { guid, .. }) if !reached.contains(guid))
            {
                let port = resolver.port_of_node(client, *target).context(*target)?;
                changed |= port.is_some();
                *target = port.unwrap_or(*target);
            }
        }
    }
    Ok(changed)
}

pub fn run(
    resolver: &Resolver,
    want: &Multipath,
    to: &[Destination],
    out: &mut Output,
) -> Result<()> {
    ensure!(
        !want.failover || want.from.len().max(to.len()) <= 2,
        "--failover takes at most two sources and two destinations"
    );
    // Each end with whether it is a destination, which fails alone.
    let given = (want.from.iter().map(|source| (source, false)))
        .chain(to.iter().map(|destination| (destination, true)));
    let mut unresolved = Vec::new();
    let mut sift = |error: anyhow::Error, end: &Destination, alone: bool| {
        if !alone || !is_unknown(&error) {
            return Err(error.context(end.clone()));
        }
        unresolved.extend(out.is_json().then(|| describe_failure(end, &error)));
        out.fail(&error.context(end.clone()));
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
    let errno = |row: &Row| row.reply().get(uapi::ERROR).map(|errno| errno as i32);
    let unknown = |row: &Row| matches!(errno(row), Some(libc::ENXIO | libc::EADDRNOTAVAIL));
    if rows.iter().any(unknown) && try_as_nodes(resolver, &client, &rows, &mut ends)? {
        rows = search(&client, want, &scope, &ends)?;
    }
    let failures = rows.iter().filter_map(errno).count();
    let value = |row: &Row| {
        describe(&row.reply()).unwrap_or_else(|error| json!({ "error": error.to_string() }))
    };
    out.long_list(
        || rows.iter().map(value).chain(unresolved.clone()),
        &COLUMNS,
    )?;
    ensure!(
        failures == 0,
        "no path for {failures} of the pairs; the list says why"
    );
    Ok(())
}
