// SPDX-License-Identifier: GPL-2.0

//! `ibsa cache`.

mod prefetch;
mod show;

use crate::{
    address::Target,
    arguments::Cache,
    client::Client,
    destination::{list, Destination, Peer, Resolver, Unresolved},
    netlink::Attributes,
    options::Options,
    output::Output,
    uapi::{self, Operation},
};
use anyhow::{Context, Result};
use sa::record::PortInfo;
use serde_json::json;

/// Returns the ports that `-C` and `-P` leave in. An OPA port has no cache.
fn rails(client: &Client, options: &Options) -> Result<Vec<Client>> {
    let mut ports = client.ports(options)?;
    if ports.iter().any(|port| !port.attributes.has(uapi::OPA)) {
        ports.retain(|port| !port.attributes.has(uapi::OPA));
    }
    Ok(ports.into_iter().map(|port| client.on(port)).collect())
}

fn forget(client: &Client, target: Option<Target>) -> Result<u32> {
    let all = Attributes::default();
    let which = target.into_iter().fold(all, |all, one| client.to(one, all));
    client.ask(Operation::CacheFlush, which)?.need(uapi::COUNT)
}

/// Has one port forget its paths to `peer`.
fn forget_peer(resolver: &Resolver, peer: &Peer) -> Result<u32> {
    let (client, target) = (&peer.client, resolver.target(peer)?);
    let count = forget(client, Some(target))?;
    // A flush by address must work at once while the SA is away.
    let holds_paths = client.port.attributes.get(uapi::CACHED) != Some(0);
    if count > 0 || !holds_paths || !client.port.contact_is("answering") {
        return Ok(count);
    }
    let port = resolver.port_of_node(client, target)?;
    port.map_or(Ok(0), |port| forget(client, Some(port)))
}

/// Returns each port's count. A name need be known in only one of the subnets, but a port that
/// cannot find out is reported.
fn forget_everywhere(
    resolver: &Resolver,
    rails: &[Client],
    destination: &Destination,
    out: &mut Output,
) -> Result<Vec<u32>> {
    let peer = resolver.pin(resolver.locate(destination)?)?;
    let (mut counts, mut unknown, mut known) = (Vec::new(), None, false);
    let is_active = |client: &Client| client.port.state == PortInfo::STATE_ACTIVE;
    for client in rails {
        let outcome = forget_peer(resolver, &peer.seen_from(client.clone()));
        known |= outcome.is_ok();
        counts.push(outcome.unwrap_or_else(|error| {
            let idle = !is_active(client) && client.port.attributes.get(uapi::CACHED) == Some(0);
            match error.downcast_ref() {
                Some(Unresolved::Unknown(_)) => unknown = Some(error),
                _ if idle => unknown = unknown.take().or(Some(error)),
                _ => out.fail(&error.context(destination.clone())),
            }
            0
        }));
    }
    unknown.filter(|_| !known).map_or(Ok(counts), Err)
}

fn flush(
    resolver: &Resolver,
    rails: &[Client],
    to: &[Destination],
    out: &mut Output,
) -> Result<()> {
    let mut counts = match to {
        [] => Result::from_iter(rails.iter().map(|client| forget(client, None)))?,
        [one] => forget_everywhere(resolver, rails, one, out).with_context(|| one.clone())?,
        _ => vec![0; rails.len()],
    };
    for destination in to.iter().filter(|_| to.len() > 1) {
        match forget_everywhere(resolver, rails, destination, out) {
            Ok(more) => (counts.iter_mut().zip(more)).for_each(|(count, more)| *count += more),
            Err(error) => out.fail(&error.context(destination.clone())),
        }
    }
    let describe = |(client, count): (&Client, &u32)| json!({ "device": client.port.device, "port": client.port.number, "count": count });
    let ports: Vec<_> = rails.iter().zip(&counts).map(describe).collect();
    let count: u64 = counts.iter().copied().map(u64::from).sum();
    out.show(&json!({ "count": count, "ports": ports }), |_| {
        format!("Paths forgotten: {count}\n")
    })
}

pub fn run(
    client: Client,
    options: &Options,
    action: Option<Cache>,
    out: &mut Output,
) -> Result<()> {
    let rails = rails(&client, options)?;
    match action.unwrap_or(Cache::Show) {
        Cache::Show => show::run(&rails, out),
        Cache::Flush { dest } => flush(
            &Resolver::new(client, options)?,
            &rails,
            &list::expand(&dest)?,
            out,
        ),
        Cache::Prefetch(want) => prefetch::run(client, options, &want, out),
    }
}
