// SPDX-License-Identifier: GPL-2.0

//! How IP fares on the way to the peer: the broadcast group, the neighbour and the source route.

use super::survey::Paths;
use crate::{
    address::Target,
    destination::{Claims, Interface, OnLink, Peer, Resolver},
    options::Scope,
    output::description,
    why::facts::{BroadcastGroup, IpFacts, Neighbours, Stalled},
};
use anyhow::Result;
use sa::{cache::Address, record::McMemberRecord, Gid, PKey};
use std::net::IpAddr;

/// Returns the interfaces within `scope` that are up, on the port that leads to `peer`.
pub fn interfaces(resolver: &Resolver, peer: &Peer, scope: &Scope) -> Result<Vec<Interface>> {
    let own = peer.ipoib().map_or(peer.client.port.gid, |(_, ip)| ip.gid);
    let mut all = resolver.interfaces()?;
    all.retain(|interface| {
        let is_wanted = (scope.pkey).is_none_or(|wanted| wanted.same_partition(interface.pkey));
        interface.is_up && interface.gid.guid == own.guid && is_wanted
    });
    all.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(all)
}

fn broadcast_group(paths: &mut Paths<'_>, interface: &Interface) -> Result<BroadcastGroup> {
    let like = McMemberRecord {
        mgid: interface.group,
        ..Default::default()
    };
    let Some(group) = paths.client.table(&like, McMemberRecord::MGID)?.pop() else {
        return Ok(BroadcastGroup::Missing);
    };
    // The path from the port to itself has what the port can carry.
    let own = paths.present(Address::Gid(paths.client.port.gid), &Scope::default())?;
    Ok(BroadcastGroup::Exists {
        needs: (group.rate, group.mtu),
        port_has: own.map(|path| (path.rate, path.mtu)),
    })
}

/// Returns those of `interfaces` in the partition of `scope`, or else in the default partition, that
/// have no carrier.
pub fn stalled(paths: &mut Paths<'_>, interfaces: &[Interface], scope: &Scope) -> Vec<Stalled> {
    let partition = scope.pkey.unwrap_or(PKey::DEFAULT);
    let all = interfaces
        .iter()
        .filter(|it| it.pkey.same_partition(partition));
    // A bond's spare member may well have none.
    if all.clone().any(|interface| interface.has_carrier) {
        return Vec::new();
    }
    let describe = |interface: &Interface| Stalled {
        name: interface.name.clone(),
        pkey: interface.pkey,
        group: broadcast_group(paths, interface).unwrap_or(BroadcastGroup::Unreadable),
    };
    all.map(describe).collect()
}

/// Names ports only if there is a fault to tell of, since each name costs the SA a request.
fn neighbours(peer: &Peer, Claims { entry, answers }: Claims) -> Neighbours {
    let is_sound = answers.len() == 1 && entry.is_none_or(|gid| answers == [gid]);
    let name = |gid: Gid| {
        let port = (!is_sound).then(|| peer.client.lookup(Target::Gid(gid)).ok());
        match port.flatten() {
            Some(port) => format!("\"{}\" ({})", description(&port.description), gid.guid),
            None => gid.guid.to_string(),
        }
    };
    Neighbours {
        entry: entry.map(name),
        answers: answers.into_iter().map(name).collect(),
    }
}

pub fn facts(resolver: &Resolver, peer: &Peer, link: &OnLink) -> Result<IpFacts> {
    let interface = link.interface.name.clone();
    // The routing table has no say in where a link-local address is.
    let is_link_local = matches!(link.address, IpAddr::V6(ip) if ip.is_unicast_link_local());
    let detour = match link.source()?.filter(|_| !is_link_local) {
        Some(source) => (resolver.exit_for(link.address, source)?)
            .filter(|&exit| exit != interface)
            .map(|exit| (source, exit.to_owned())),
        None => None,
    };
    let claims = link.claims().map_err(|error| format!("{error:#}"));
    Ok(IpFacts {
        address: link.address,
        interface,
        neighbours: claims.map(|claims| neighbours(peer, claims)),
        detour,
    })
}
