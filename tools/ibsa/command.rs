// SPDX-License-Identifier: GPL-2.0

//! The subcommands.

use crate::{
    address::Target,
    arguments::{Arguments, Command},
    backend,
    client::Client,
    destination::{list, Destination, List, Peer, Resolver, Unresolved},
    failure, manual,
    output::Output,
};
use anyhow::{Context, Result};
use serde_json::{json, Value};

mod alias;
mod cache;
mod fabric;
mod lookup;
mod mcast;
mod monitor;
mod multipath;
mod path;
mod ping;
pub mod ports;
mod routes;
mod trace;
pub(crate) mod why;

pub fn run(Arguments { options, command }: Arguments, out: &mut Output) -> Result<()> {
    let module = || Client::of_module(&options);
    // The list comes first, so that one which is too long is refused at once.
    let resolve = |lists: &[List]| {
        let destinations = list::expand(lists)?;
        let resolver = Resolver::open(&options)?.expecting(destinations.len());
        anyhow::Ok((resolver, destinations))
    };
    match command {
        Command::Ports(arguments) => ports::list(&options, &arguments, out),
        Command::Stats { prometheus } => ports::stats(&options, prometheus, out),
        Command::Monitor { count } => monitor::run(&options, count, out),
        Command::Ping(arguments) => {
            let (resolver, to) = resolve(&arguments.dest)?;
            ping::run(&resolver, &options, &arguments, &to, out)
        }
        Command::Why(arguments) => {
            let (resolver, to) = resolve(&[arguments.dest])?;
            why::run(&resolver, &options, &arguments.scope, &to, out)
        }
        Command::Path { scope, dest } => {
            let (resolver, to) = resolve(&dest)?;
            path::path(&resolver, &scope, &to, out)
        }
        Command::Ah { scope, grh, dest } => {
            backend::connect()?;
            let (resolver, to) = resolve(&dest)?;
            path::ah(&resolver, &scope, grh, &to, out)
        }
        Command::Multipath(arguments) => {
            let (resolver, to) = resolve(&arguments.dest)?;
            multipath::run(&resolver, &arguments, &to, out)
        }
        Command::Trace { from, pkey, dest } => {
            let (resolver, to) = resolve(&dest)?;
            trace::run(&resolver, from.as_ref(), pkey, &to, out)
        }
        Command::Mcast { action } => mcast::run(&module()?, action, out),
        Command::Alias { action } => alias::run(&module()?, action, out),
        Command::Cache { action } => cache::run(module()?, &options, action, out),
        Command::Lookup(arguments) => lookup::run(&options, &arguments, out),
        Command::Fabric(arguments) => fabric::run(&options, &arguments, out),
        Command::Completions { shell } => out.write(&manual::completions(shell)?),
        Command::Man { folder } => manual::write_man_pages(&folder)
            .with_context(|| format!("cannot write to {}", folder.display())),
    }
}

/// Returns whether `error` concerns just one destination, while any other would only repeat.
fn is_unknown(error: &anyhow::Error) -> bool {
    failure::not_found(error).is_some() || error.is::<Unresolved>()
}

fn describe_failure(destination: &Destination, error: &anyhow::Error) -> Value {
    json!({
        "destination": destination.to_string(),
        "error": format!("{error:#}"),
        "errno": failure::errno(error),
    })
}

/// Reports that a destination has failed. In JSON it gets its object all the same.
fn report_failure(destination: &Destination, error: anyhow::Error, out: &mut Output) -> Result<()> {
    let object = describe_failure(destination, &error);
    out.fail(&error.context(destination.clone()));
    out.json_only(&object)
}

/// Serves each destination. An unknown one fails alone.
fn for_each(
    resolver: &Resolver,
    destinations: &[Destination],
    out: &mut Output,
    mut serve: impl FnMut(&Peer, Target, &mut Output) -> Result<()>,
) -> Result<()> {
    for (index, destination) in destinations.iter().enumerate() {
        let peer = resolver.locate(destination);
        match peer.and_then(|peer| resolver.serve(&peer, |target| serve(&peer, target, out))) {
            Ok(()) => {}
            Err(error) if is_unknown(&error) => report_failure(destination, error, out)?,
            Err(error) => {
                for rest in &destinations[index..] {
                    out.json_only(&describe_failure(rest, &error))?;
                }
                return Err(error);
            }
        }
    }
    Ok(())
}
