// SPDX-License-Identifier: GPL-2.0

//! What has changed between two views of a fabric.

use super::{label, Cable, Fabric, Node, Place, Side};
use crate::destination::NameMap;
use sa::Guid;
use std::collections::{BTreeMap, BTreeSet};

/// One difference. `was` and `now` each name a switch port, a far end or a speed.
#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    pub kind: &'static str,
    pub node_guid: Guid,
    pub name: String,
    /// The node's port, if the change is of a cable.
    pub port: Option<u8>,
    pub was: Option<String>,
    pub now: Option<String>,
}

/// A fabric's cables by their ends. A host's end comes first, so that a host is said to have moved
/// and not its switch port.
fn cables(fabric: &Fabric) -> BTreeMap<[Place; 2], Cable<'_>> {
    let cables = fabric.cables().map(|Cable { from, to }| {
        let order = |side: &Side<'_>| (side.node.is_switch(), side.place());
        match order(&from) <= order(&to) {
            true => Cable { from, to },
            false => Cable { from: to, to: from },
        }
    });
    (cables.map(|cable| ([cable.from.place(), cable.to.place()], cable))).collect()
}

/// Returns the changes from `old` to `new`. The cables of a node that went or came are not listed.
pub fn compare(old: &Fabric, new: &Fabric, names: &NameMap) -> Vec<Change> {
    let place =
        |side: &Side<'_>| format!("{}[{}]", names.name_of(&side.node.info), side.port.number);
    let of_node = |kind, node: &Node| Change {
        kind,
        node_guid: node.info.node_guid,
        name: names.name_of(&node.info),
        port: None,
        was: None,
        now: None,
    };
    let of_port = |kind, side: &Side<'_>, was, now| Change {
        port: Some(side.port.number),
        was,
        now,
        ..of_node(kind, side.node)
    };
    let attachment = |fabric: &Fabric, node: &Node| {
        let peers = node.ports.iter().filter_map(|port| fabric.peer(port));
        peers
            .min_by_key(|peer| !peer.node.is_switch())
            .map(|peer| place(&peer))
    };
    let mut changes = Vec::new();
    for (_, node) in (old.nodes.iter()).filter(|(guid, _)| !new.nodes.contains_key(guid)) {
        let was = attachment(old, node);
        changes.push(Change {
            was,
            ..of_node("node_gone", node)
        });
    }
    for (_, node) in (new.nodes.iter()).filter(|(guid, _)| !old.nodes.contains_key(guid)) {
        let now = attachment(new, node);
        changes.push(Change {
            now,
            ..of_node("node_new", node)
        });
    }

    let (before, after) = (cables(old), cables(new));
    let in_both = |(guid, _): &Place| old.nodes.contains_key(guid) && new.nodes.contains_key(guid);
    let mut explained = BTreeSet::new();
    for (ends, cable) in &before {
        if let Some(same) = after.get(ends) {
            let links = cable.link().zip(same.link());
            if let Some((was, now)) = links.filter(|(was, now)| now.data_mbps() < was.data_mbps()) {
                let far = place(&same.to);
                let [was, now] = [was, now].map(|link| Some(format!("{} to {far}", label(link))));
                changes.push(of_port("link_slowed", &same.from, was, now));
            }
            continue;
        }
        let rewired = |(near, far): (&Side<'_>, &Side<'_>)| {
            let (guid, number) = near.place();
            let peer = new.peer(new.nodes.get(&guid)?.port(number)?)?;
            // A switch port that has another node now is that node's change.
            let is_own = !near.node.is_switch() || far.node.is_switch() && peer.node.is_switch();
            let change = of_port("cable_moved", near, Some(place(far)), Some(place(&peer)));
            let ends = BTreeSet::from([near.place(), peer.place()]);
            (is_own && !explained.contains(&ends)).then_some((change, ends))
        };
        let sides = [(&cable.from, &cable.to), (&cable.to, &cable.from)];
        match sides.into_iter().find_map(rewired) {
            Some((change, ends)) => {
                explained.insert(ends);
                changes.push(change);
            }
            None if ends.iter().all(in_both) => {
                changes.push(of_port(
                    "cable_gone",
                    &cable.from,
                    Some(place(&cable.to)),
                    None,
                ));
            }
            None => {}
        }
    }
    for (ends, cable) in &after {
        let is_new = !before.contains_key(ends) && !explained.contains(&BTreeSet::from(*ends));
        if is_new && ends.iter().all(in_both) {
            changes.push(of_port(
                "cable_new",
                &cable.from,
                None,
                Some(place(&cable.to)),
            ));
        }
    }
    changes
}
