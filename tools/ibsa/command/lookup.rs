// SPDX-License-Identifier: GPL-2.0

//! `ibsa lookup`.

use super::{for_each, report_failure};
use crate::{
    address::Target,
    arguments::Lookup,
    destination::{list, Destination, NameMap, Nodes, Resolver},
    fabric::{cache_file, type_name},
    failure,
    netlink::Attributes,
    options::Options,
    output::{self, description, Output},
    uapi::{self, Operation},
};
use anyhow::{bail, ensure, Context, Result};
use sa::{lookup::Identity, record::NodeRecord};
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
            Err(error) => report_failure(destination, error, out)?,
        }
    }
    Ok(())
}

pub fn run(options: &Options, want: &Lookup, out: &mut Output) -> Result<()> {
    let wanted = list::expand(&want.dest)?;
    if let Some(file) = &want.load_cache {
        let names = NameMap::open(options.node_name_map.as_deref())?;
        return offline(file, &names, &wanted, out);
    }
    let resolver = Resolver::open(options)?.expecting(wanted.len());
    if want.prefetch {
        // Without the module, what is learnt would end with this command.
        ensure!(
            resolver.client.has_module() || !wanted.is_empty(),
            failure::NO_MODULE
        );
        let all = Attributes::default();
        let reply = resolver.client.ask(Operation::LookupPrefetch, all)?;
        if want.dest.is_empty() {
            return out.count(reply.need(uapi::COUNT)?, "Ports learned");
        }
    }
    for_each(&resolver, &wanted, out, |peer, target, out| {
        let port = peer.client.lookup(target)?;
        let node = || {
            let purpose = "apply the node-name-map";
            resolver.if_possible(&peer.client, purpose, |nodes| nodes.at(port.base_lid))
        };
        show(&port, mapped(resolver.names(), &port, node)?, out)
    })
}
