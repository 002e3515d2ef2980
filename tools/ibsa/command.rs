// SPDX-License-Identifier: GPL-2.0

//! The subcommands.

use crate::{
    address::Target,
    arguments::{Arguments, Command},
    client::Client,
    destination::{Destination, Peer, Resolver, Unresolved},
    failure,
    output::Output,
};
use anyhow::{Context, Result};
use clap::CommandFactory;
use std::{fs, path::Path};

mod alias;
mod cache;
mod fabric;
mod lookup;
mod mcast;
mod monitor;
mod multipath;
mod path;
pub mod ports;
mod trace;
pub(crate) mod why;

pub fn run(Arguments { options, command }: Arguments, out: &mut Output) -> Result<()> {
    let client = || Client::open(&options);
    let resolver = || Resolver::open(&options);
    match command {
        Command::Ports(arguments) => ports::list(&options, &arguments, out),
        Command::Stats { prometheus } => ports::stats(&options, prometheus, out),
        Command::Monitor { count } => monitor::run(&options, count, out),
        Command::Path { scope, dest } => path::path(&resolver()?, &scope, &dest, out),
        Command::Ah { scope, grh, dest } => path::ah(&resolver()?, &scope, grh, &dest, out),
        Command::Multipath(arguments) => multipath::run(&resolver()?, &arguments, out),
        Command::Mcast { action } => mcast::run(&client()?, action, out),
        Command::Alias { action } => alias::run(&client()?, action, out),
        Command::Cache { action } => cache::run(&options, action, out),
        Command::Trace { from, pkey, dest } => {
            trace::run(&resolver()?, from.as_ref(), pkey, &dest, out)
        }
        Command::Why(arguments) => why::run(&resolver()?, &arguments, out),
        Command::Lookup(arguments) => lookup::run(&options, &arguments, out),
        Command::Fabric(arguments) => fabric::run(&options, &arguments, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ibsa", &mut script);
            out.write(&String::from_utf8(script)?)
        }
        Command::Man { folder } => {
            let mut command = Arguments::command().disable_help_subcommand(true);
            command.build();
            fs::create_dir_all(&folder)
                .and_then(|()| write_man_pages(&command, &folder))
                .with_context(|| format!("cannot write to {}", folder.display()))
        }
    }
}

fn write_man_pages(command: &clap::Command, folder: &Path) -> std::io::Result<()> {
    for subcommand in command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        write_man_pages(subcommand, folder)?;
    }
    let source = concat!("ibsa ", env!("CARGO_PKG_VERSION"));
    let page = clap_mangen::Man::new(command.clone())
        .section("8")
        .source(source);
    page.generate_to(folder).map(drop)
}

/// Returns whether `error` concerns just one destination, while any other would only repeat.
fn is_unknown(error: &anyhow::Error) -> bool {
    failure::not_found(error).is_some() || error.is::<Unresolved>()
}

/// Serves each destination. An unknown one fails alone.
fn for_each(
    resolver: &Resolver,
    destinations: &[Destination],
    out: &mut Output,
    mut serve: impl FnMut(&Peer, Target, &mut Output) -> Result<()>,
) -> Result<()> {
    for destination in destinations {
        let peer = resolver.locate(destination);
        match peer.and_then(|peer| resolver.serve(&peer, |target| serve(&peer, target, out))) {
            Err(error) if is_unknown(&error) => out.fail(&error.context(destination.clone())),
            outcome => outcome?,
        }
    }
    Ok(())
}
