// SPDX-License-Identifier: GPL-2.0

//! `ibsa alias`.

use crate::{
    arguments::Alias,
    client::Client,
    netlink::Attributes,
    output::{self, Output},
    uapi::{self, Operation},
};
use anyhow::Result;
use serde_json::{json, Value};

fn describe(alias: &Attributes) -> Result<Value> {
    let gid = alias.need(uapi::GID)?;
    Ok(json!({
        "guid": gid.guid.to_string(),
        "gid": gid.to_string(),
        "sgid_index": alias.need(uapi::SGID_INDEX)?,
        "restoring": alias.has(uapi::RESTORING),
    }))
}

pub fn run(client: &Client, action: Option<Alias>, out: &mut Output) -> Result<()> {
    let request = Attributes::default();
    match action.unwrap_or(Alias::List) {
        Alias::List => {
            let aliases = client.request(Operation::AliasGet, request)?;
            let rows = aliases.iter().map(describe).collect::<Result<_>>()?;
            out.list(rows, &["guid", "gid", "sgid_index", "restoring"])
        }
        Alias::Add { guid } => {
            let reply = client.ask(Operation::AliasAdd, request.with(uapi::GUID, guid))?;
            out.show(&describe(&reply)?, output::fields)
        }
        Alias::Delete { guid } => {
            client.ask(Operation::AliasDel, request.with(uapi::GUID, guid))?;
            out.show(&json!({ "guid": guid.to_string() }), |_| String::new())
        }
    }
}
