// SPDX-License-Identifier: GPL-2.0

//! `ibsa why`. The modules here gather the facts, and [`crate::why`] judges them.

use crate::{
    arguments::Why,
    destination::Resolver,
    output::{merge, Output},
    why::{
        report::{self, Cause},
        verdict,
    },
};
use anyhow::{anyhow, Context, Result};
use serde_json::json;

mod cache;
mod find;
mod ipoib;
mod local;
mod routes;
mod survey;

pub fn run(resolver: &Resolver, Why { scope, dest }: &Why, out: &mut Output) -> Result<()> {
    let peer = resolver.locate(dest).with_context(|| dest.clone())?;
    let facts = survey::gather(resolver, &peer, dest, peer.scope(scope));
    let facts = facts.with_context(|| dest.clone())?;
    let report = verdict::judge(&facts);
    let question = json!({
        "device": facts.port.device,
        "port": facts.port.number,
        "destination": dest.to_string(),
        "pkey": facts.pkey.map(|pkey| pkey.0),
    });
    let shown = out.show(&merge(question, report.describe()), report::render);
    if report.cause() != Cause::None {
        out.fail(&anyhow!("{dest}: {}", report.cause().words().1));
    }
    shown
}
