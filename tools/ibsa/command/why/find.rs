// SPDX-License-Identifier: GPL-2.0

//! Finds the destination's LID: from the SA, or with SMPs where that may be hiding the port.

use super::survey::Survey;
use crate::{
    address::Target,
    client::Client,
    command::trace::Records,
    destination::{Destination, Name, Nodes, Unresolved},
    failure,
    options::Scope,
    output::description,
    route::Subnet,
    smp::{Census, Station, MAX_SMPS},
    why::facts::{Absence, Sought},
};
use anyhow::Result;
use sa::{cache::Address, record::NodeRecord, Gid, Guid, Lid, PKey};
use std::ops::ControlFlow::{self, Break, Continue};

/// Where the destination is.
pub struct Lead {
    pub address: Address,
    pub lid: Lid,
    /// Whether the SA shows the port.
    pub is_shown: bool,
    /// Whether the SA has any path to it.
    pub has_path: bool,
    pub node: Option<NodeRecord>,
    /// How SMPs reach it, if a search found it.
    pub station: Option<Station>,
}

/// A lead, or all that there is to say without one.
type Found = Result<ControlFlow<Sought, Lead>>;

/// Returns whether `error` is a locked-down SA keeping a record to itself.
fn is_withheld(error: &anyhow::Error) -> bool {
    matches!(failure::errno(error), Some(libc::ETIMEDOUT | libc::EACCES))
}

/// Returns the SA's record of a node, which only serves to name it.
pub fn node_record(client: &Client, lid: Lid) -> Option<NodeRecord> {
    Records(client).node(lid).ok().flatten()
}

/// OpenSM shows a port whatever shares a partition with it, and keeps every port in the default one.
fn sees_all(survey: &Survey<'_>) -> bool {
    survey.port.pkeys.contains(&PKey::DEFAULT)
}

pub fn find(survey: &mut Survey<'_>, destination: &Destination) -> Found {
    let error = match survey.resolver.target(survey.peer) {
        Ok(target) => return by_target(survey, target),
        Err(error) => error,
    };
    let absence = match (error.downcast_ref(), survey.peer.ipoib()) {
        (Some(Unresolved::NoNeighbour(_)), Some((_, ipoib))) => {
            Absence::NoNeighbour(ipoib.name.clone())
        }
        (Some(Unresolved::Unknown(_)), _) => Absence::NotInSa,
        _ if is_withheld(&error) => Absence::NotInSubnet,
        _ => return Err(error),
    };
    let may_be_hidden = !sees_all(survey) || is_withheld(&error);
    match destination {
        Destination::Name(name) if may_be_hidden => search_name(survey, name),
        _ => Ok(Break(Sought::Absent(absence))),
    }
}

fn by_target(survey: &mut Survey<'_>, target: Target) -> Found {
    let client = survey.paths.client;
    let address = target.address(client.port.gid.prefix);
    let lead = |lid, node: Option<NodeRecord>, has_path| Lead {
        address,
        lid,
        is_shown: has_path || node.is_some(),
        has_path,
        node,
        station: None,
    };
    let any = Scope {
        sgid: survey.scope.sgid,
        ..Scope::default()
    };
    for scope in [survey.scope, any] {
        if let Some(path) = survey.paths.present(address, &scope)? {
            return Ok(Continue(lead(path.dlid, None, true)));
        }
    }

    let mut like = NodeRecord::default();
    let mask;
    match address {
        Address::Lid(lid) => (like.lid, mask) = (lid, NodeRecord::LID),
        Address::Gid(gid) if [Gid::LINK_LOCAL, client.port.gid.prefix].contains(&gid.prefix) => {
            (like.port_guid, mask) = (gid.guid, NodeRecord::PORT_GUID);
        }
        Address::Gid(_) => return Ok(Break(Sought::Absent(Absence::NoRouter))),
    }
    let is_whole = match client.table(&like, mask).map(|mut nodes| nodes.pop()) {
        Ok(Some(node)) => return Ok(Continue(lead(node.lid.max(like.lid), Some(node), false))),
        Ok(None) => match survey.resolver.port_of_node(client, target)? {
            Some(port) if port != target => return by_target(survey, port),
            _ => sees_all(survey),
        },
        Err(error) if is_withheld(&error) => false,
        Err(error) => return Err(error),
    };
    match address {
        _ if is_whole => {
            let hint = survey.resolver.ipv6_hint(survey.peer);
            Ok(Break(Sought::Absent(
                hint.map_or(Absence::NotInSa, Absence::PerhapsIpv6),
            )))
        }
        Address::Lid(lid) => Ok(Continue(lead(lid, None, false))),
        Address::Gid(gid) => search_guid(survey, gid.guid),
    }
}

fn search_guid(survey: &mut Survey<'_>, guid: Guid) -> Found {
    let wanted = |node: &NodeRecord| [node.port_guid, node.node_guid].contains(&guid);
    let census = survey.routes.search(Some(guid), wanted);
    let names = survey.resolver.names();
    choose(survey, census, |nodes| {
        Ok(nodes.port_of(guid, names)?.unwrap_or(Target::Guid(guid)))
    })
}

fn search_name(survey: &mut Survey<'_>, name: &Name) -> Found {
    let names = survey.resolver.names();
    let mapped = names.find(name);
    let census = survey.routes.search(None, |node| match mapped.as_slice() {
        [] => !name
            .select([((), description(&node.description))])
            .is_empty(),
        guids => guids.contains(&node.node_guid) || guids.contains(&node.port_guid),
    });
    choose(survey, census, |nodes| nodes.find(name, names))
}

/// Has `pick` choose among what a search found, by the rules that hold for the SA's records.
fn choose(
    survey: &mut Survey<'_>,
    census: Result<Census, String>,
    pick: impl FnOnce(Nodes) -> Result<Target>,
) -> Found {
    let census = match census {
        Ok(census) => census,
        Err(why) => return Ok(Break(Sought::Hidden(why))),
    };
    let records = Vec::from_iter(census.found.iter().map(|station| station.node));
    let target = (!records.is_empty()).then(|| pick(Nodes::of_records(records)));
    let target = target.transpose()?;
    let mut found = census.found.into_iter();
    let Some(station) = found.find(|it| Some(Target::Guid(it.node.port_guid)) == target) else {
        return Ok(Break(match (census.unanswered, census.cut_short) {
            (_, true) => Sought::Hidden(format!("{MAX_SMPS} SMPs did not come by it")),
            (Some(node), _) => Sought::Hidden(node.to_string()),
            (None, false) => Sought::Absent(Absence::NotInSubnet),
        }));
    };
    let node = station.node;
    if !node.lid.is_unicast() {
        let name = survey.routes.name(Some(&node), node.lid);
        return Ok(Break(Sought::Absent(Absence::Unconfigured(name))));
    }
    Ok(Continue(Lead {
        address: Address::Gid(survey.paths.client.gid(node.port_guid)),
        lid: node.lid,
        is_shown: false,
        has_path: false,
        node: Some(node),
        station: Some(station),
    }))
}
