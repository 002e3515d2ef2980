// SPDX-License-Identifier: GPL-2.0

//! `ibsa lookup`.

use super::for_each;
use crate::{
    address::Target,
    arguments::{Lookup, Options},
    client::Client,
    fabric::{cache_file, description, type_name},
    netlink::Attributes,
    output::{self, Output},
    uapi::{self, Operation},
};
use anyhow::{anyhow, Result};
use sa::{
    lookup::Identity,
    record::{Description, NodeType},
    Lid, Lmc,
};
use serde_json::json;
use std::path::Path;

fn show(identity: &Identity, out: &mut Output) -> Result<()> {
    let value = json!({
        "port_guid": identity.gid.guid.to_string(),
        "gid": identity.gid.to_string(),
        "base_lid": identity.base_lid.0,
        "lmc": identity.lmc.get(),
        "node_type": type_name(identity.node_type),
        "description": description(&identity.description),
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

fn offline(file: &Path, targets: &[Target], out: &mut Output) -> Result<()> {
    let directory = cache_file::load(file)?.directory();
    for &target in targets {
        let found = sa::lookup::find(target.address(0), |key| directory.get(&key).copied());
        match found.filter(|found| !matches!(target, Target::Gid(gid) if gid != found.gid)) {
            Some(identity) => show(&identity, out)?,
            None => out.fail(&anyhow!(
                "{target}: no such port in {}; it holds no aliases, and may be out of date",
                file.display()
            )),
        }
    }
    Ok(())
}

pub fn run(options: &Options, want: &Lookup, out: &mut Output) -> Result<()> {
    if let Some(file) = &want.load_cache {
        return offline(file, &want.dest, out);
    }
    let client = Client::open(options)?;
    if want.prefetch {
        let reply = client.ask(Operation::LookupPrefetch, Attributes::default())?;
        if want.dest.is_empty() {
            return out.count(reply.need(uapi::COUNT)?, "Ports learned");
        }
    }
    for_each(&want.dest, out, |target, out| {
        show(&ask(&client, target)?, out)
    })
}
