// SPDX-License-Identifier: GPL-2.0

//! `ibsa lookup`.

use super::for_each;
use crate::{
    address::Target,
    arguments::Lookup,
    client::Client,
    destination::{Destination, NameMap, Nodes, Resolver},
    fabric::{cache_file, type_name},
    netlink::Attributes,
    options::Options,
    output::{self, description, Output},
    uapi::{self, Operation},
};
use anyhow::{bail, Context, Result};
use sa::{
    lookup::Identity,
    record::{Description, NodeRecord, NodeType},
    Lid, Lmc,
};
use serde_json::json;
use std::path::Path;

fn show(identity: &Identity, name: Option<&str>, out: &mut Output) -> Result<()> {
    let value = json!({
        "port_guid": identity.gid.guid.to_string(),
        "gid": identity.gid.to_string(),
        "base_lid": identity.base_lid.0,
        "lmc": identity.lmc.get(),
        "node_type": type_name(identity.node_type),
        "description": description(&identity.description),
        "name": name,
    });
    out.block(&value, output::fields)
}

pub fn ask(client: &Client, target: Target) -> Result<Identity> {
    let reply = client.ask(
        Operation::LookupGet,
        client.to(target, Attributes::default()),
    )?;
    Ok(Identity {
        gid: reply.need(uapi::GID)?,
        base_lid: Lid(reply.need(uapi::LID)?.try_into()?),
        lmc: Lmc::new(reply.need(uapi::LMC)?),
        node_type: NodeType(reply.need(uapi::NODE_TYPE)?),
        description: Description::new(&reply.need(uapi::DESCRIPTION)?),
    })
}

/// Returns the port's name in the map. That is by node GUID, which an identity lacks.
fn mapped<'a>(
    names: &'a NameMap,
    port: &Identity,
    node: impl FnOnce() -> Result<Option<NodeRecord>>,
) -> Result<Option<&'a str>> {
    match names.get(port.gid.guid) {
        None if !names.is_empty() => Ok(node()?.and_then(|node| names.get(node.node_guid))),
        name => Ok(name),
    }
}

fn offline(file: &Path, names: &NameMap, wanted: &[Destination], out: &mut Output) -> Result<()> {
    let fabric = cache_file::load(file)?;
    let (directory, nodes) = (fabric.directory(), Nodes::of_records(fabric.records()));
    let port = |target: Target| {
        let found = sa::lookup::find(target.address(0), |key| directory.get(&key).copied());
        found.filter(|found| !matches!(target, Target::Gid(gid) if gid != found.gid))
    };
    let find = |destination: &Destination| {
        let target = match destination {
            Destination::Port(target) => *target,
            Destination::Name(name) => nodes.find(name, names)?,
            Destination::Ip(..) => bail!("a file holds no IP addresses; give a name or a GUID"),
        };
        let found = match (port(target), target) {
            (None, Target::Guid(guid)) => nodes.port_of(guid, names)?.and_then(port),
            (found, _) => found,
        };
        found.with_context(|| {
            let file = file.display();
            format!("no such port in {file}; it holds no aliases, and may be out of date")
        })
    };
    for destination in wanted {
        match find(destination) {
            Ok(port) => show(
                &port,
                mapped(names, &port, || nodes.at(port.base_lid))?,
                out,
            )?,
            Err(error) => out.fail(&error.context(destination.clone())),
        }
    }
    Ok(())
}

pub fn run(options: &Options, want: &Lookup, out: &mut Output) -> Result<()> {
    if let Some(file) = &want.load_cache {
        let names = NameMap::open(options.node_name_map.as_deref())?;
        return offline(file, &names, &want.dest, out);
    }
    let resolver = Resolver::open(options)?;
    if want.prefetch {
        let all = Attributes::default();
        let reply = resolver.client.ask(Operation::LookupPrefetch, all)?;
        if want.dest.is_empty() {
            return out.count(reply.need(uapi::COUNT)?, "Ports learned");
        }
    }
    for_each(&resolver, &want.dest, out, |peer, target, out| {
        let port = ask(&peer.client, target)?;
        let node = || {
            let purpose = "apply the node-name-map";
            resolver.if_possible(&peer.client, purpose, |nodes| nodes.at(port.base_lid))
        };
        show(&port, mapped(resolver.names(), &port, node)?, out)
    })
}
