// SPDX-License-Identifier: GPL-2.0

//! `ibsa multipath`.

use super::{lookup, path};
use crate::{
    address::Target,
    arguments::Multipath,
    client::Client,
    failure,
    netlink::Attributes,
    output::{merge, Output},
    uapi::{self, Operation},
};
use anyhow::{ensure, Context, Result};
use sa::{cache::Address, Gid};
use serde_json::{json, Value};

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

pub fn run(client: &Client, want: &Multipath, out: &mut Output) -> Result<()> {
    ensure!(
        !want.failover || want.from.len().max(want.dest.len()) <= 2,
        "--failover takes at most two sources and two destinations"
    );
    let sources = want
        .from
        .iter()
        .map(|&source| gid(client, source).context(source));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let (mut destinations, mut unknown) = (Vec::new(), Vec::new());
    for &target in &want.dest {
        match (gid(client, target), target) {
            (Err(error), Target::Lid(lid)) => {
                let errno = failure::not_found(&error).ok_or(error)?;
                unknown.push(describe_error(json!({ "dlid": lid.0 }), errno));
            }
            (gid, _) => destinations.push(gid?),
        }
    }

    let mut rows = Vec::new();
    // The module bounds the pairs of one request, and netlink the size of an attribute.
    for destinations in destinations.chunks((2048 / sources.len().max(1)).max(1)) {
        let question = client
            .within(&want.scope)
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
    let failures = rows.iter().filter(|row| !row["error"].is_null()).count();
    out.list(rows, &COLUMNS)?;
    ensure!(
        failures == 0,
        "no path for {failures} of the pairs; the list says why"
    );
    Ok(())
}
