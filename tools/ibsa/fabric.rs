// SPDX-License-Identifier: GPL-2.0

//! A subnet's nodes and cables, whether they come from the SA or from a file.

use crate::route::Link;
use sa::{
    lookup::{Identity, Key},
    record::*,
    Guid, Lid, Mtu,
};
use std::collections::{BTreeMap, BTreeSet};

pub mod cache_file;
pub mod diff;
pub mod graphviz;

/// A node's GUID, and the number of one of its ports.
pub type Place = (Guid, u8);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fabric {
    /// The node that it was seen from.
    pub origin: Guid,
    pub nodes: BTreeMap<Guid, Node>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// The node as seen through any one of its ports, with LID 0.
    pub info: NodeRecord,
    pub switch: SwitchInfo,
    /// In the order of their numbers. A map would take a kilobyte for a host's one port.
    pub ports: Vec<Port>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub number: u8,
    /// On a switch, that of port 0.
    pub guid: Guid,
    pub info: PortInfo,
    pub peer: Option<Place>,
}

/// One end of a cable.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub node: &'a Node,
    pub port: &'a Port,
}

pub struct Cable<'a> {
    pub from: Side<'a>,
    pub to: Side<'a>,
}

pub fn type_name(node_type: NodeType) -> String {
    crate::uapi::name(&["unknown", "adapter", "switch", "router"], node_type.0)
}

/// Returns a width and a speed, as in `4x EDR`.
pub fn label(link: Link) -> String {
    format!("{}x {}", link.width, link.speed.name())
}

impl Node {
    pub fn is_switch(&self) -> bool {
        self.info.node_type == NodeType::SWITCH
    }

    pub fn port(&self, number: u8) -> Option<&Port> {
        let found = self.ports.binary_search_by_key(&number, |port| port.number);
        self.ports.get(found.ok()?)
    }

    /// Adds a port, unless the node has one with that number. Returns whether it did.
    pub fn add(&mut self, port: Port) -> bool {
        let found = (self.ports).binary_search_by_key(&port.number, |port| port.number);
        if let Err(position) = found {
            self.ports.reserve_exact(1);
            self.ports.insert(position, port);
        }
        found.is_err()
    }

    /// Returns the ports that have addresses: port 0 of a switch, or all of another node.
    pub fn end_ports(&self) -> impl Iterator<Item = &Port> {
        let ports = self.ports.iter();
        ports.filter(|port| port.number == 0 || !self.is_switch())
    }

    pub fn sides(&self) -> impl Iterator<Item = Side<'_>> {
        self.ports.iter().map(|port| Side { node: self, port })
    }
}

impl Side<'_> {
    pub fn place(&self) -> Place {
        (self.node.info.node_guid, self.port.number)
    }

    /// Returns the port that holds this one's LID and capabilities.
    pub fn addressed(&self) -> &PortInfo {
        let port0 = self.node.port(0).filter(|_| self.node.is_switch());
        &port0.unwrap_or(self.port).info
    }
}

impl Cable<'_> {
    pub fn link(&self) -> Option<Link> {
        Link::slowest([self.from, self.to].map(|side| Link::of(&side.port.info, side.addressed())))
    }

    /// Returns what both ends are capable of, if the link runs below that.
    pub fn could_be(&self) -> Option<Link> {
        Link::could_be([&self.from, &self.to].map(|side| (&side.port.info, side.addressed())))
    }

    pub fn mtu(&self) -> Mtu {
        self.from
            .port
            .info
            .mtu_cap()
            .min(self.to.port.info.mtu_cap())
    }
}

impl Fabric {
    /// Joins the SA's tables, unless they lack the port whose base LID is `own`. A GUID would not
    /// do: a virtual function's is an alias, which no NodeRecord has.
    ///
    /// The tables are read one after the other and filtered by partition, so a record that nothing
    /// else matches is left out.
    pub fn from_records(
        own: Lid,
        nodes: &[NodeRecord],
        ports: &[PortInfoRecord],
        links: &[LinkRecord],
        switches: &[SwitchInfoRecord],
    ) -> Option<Self> {
        let by_lid: BTreeMap<_, _> = nodes.iter().map(|node| (node.lid, node)).collect();
        let switches: BTreeMap<_, _> = switches
            .iter()
            .map(|record| (record.lid, record.info))
            .collect();
        let shown: BTreeSet<_> = ports.iter().map(|port| (port.lid, port.port)).collect();
        let mut peers = BTreeMap::new();
        for link in links {
            let (from, to) = ((link.from_lid, link.from_port), (link.to_lid, link.to_port));
            peers.extend([(from, to), (to, from)]);
        }

        let mut all = BTreeMap::new();
        for record in ports {
            let Some(&&info) = by_lid.get(&record.lid) else {
                continue;
            };
            let peer = peers
                .get(&(record.lid, record.port))
                .filter(|peer| shown.contains(peer));
            let peer = peer.and_then(|(lid, port)| Some((by_lid.get(lid)?.node_guid, *port)));
            let node = all.entry(info.node_guid).or_insert_with(|| Node {
                info: NodeRecord {
                    lid: Lid(0),
                    ..info
                },
                switch: switches.get(&info.lid).copied().unwrap_or_default(),
                ports: Vec::new(),
            });
            node.add(Port {
                number: record.port,
                guid: info.port_guid,
                info: record.info,
                peer,
            });
        }
        let origin = by_lid.get(&own)?.node_guid;
        all.contains_key(&origin)
            .then_some(Self { origin, nodes: all })
    }

    /// Returns the far end of the cable in `port`.
    pub fn peer(&self, port: &Port) -> Option<Side<'_>> {
        let (guid, number) = port.peer?;
        let node = self.nodes.get(&guid)?;
        let port = node.port(number)?;
        Some(Side { node, port })
    }

    /// Returns the ports that carry data to a node which is missing. One that is not yet active
    /// does not count: a large fabric always has some whose far end does not answer.
    pub fn loose_ends(&self) -> impl Iterator<Item = Side<'_>> {
        self.nodes.values().flat_map(Node::sides).filter(|side| {
            let Port { number, info, .. } = side.port;
            *number != 0 && info.state() == PortInfo::STATE_ACTIVE && self.peer(side.port).is_none()
        })
    }

    /// Returns the ports of switches that have no record. The SA hides a switch's port along with
    /// the host behind it.
    pub fn missing_ports(&self) -> impl Iterator<Item = (&Node, u8)> {
        let switches = self.nodes.values().filter(|node| node.is_switch());
        let ports = switches.flat_map(|node| (1..=node.info.num_ports).map(move |n| (node, n)));
        ports.filter(|(node, number)| node.port(*number).is_none())
    }

    /// Returns each cable once.
    pub fn cables(&self) -> impl Iterator<Item = Cable<'_>> {
        self.nodes
            .values()
            .flat_map(Node::sides)
            .filter_map(|from| {
                let to = self.peer(from.port)?;
                let mutual = to.port.peer == Some(from.place());
                (!mutual || from.place() <= to.place()).then_some(Cable { from, to })
            })
    }

    /// Returns every port that has addresses, with its NodeRecord.
    fn end_ports(&self) -> impl Iterator<Item = (NodeRecord, &Port)> {
        self.nodes.values().flat_map(|node| {
            node.end_ports().map(|port| {
                let record = NodeRecord {
                    lid: port.info.lid(),
                    port_guid: port.guid,
                    local_port: port.number,
                    ..node.info
                };
                (record, port)
            })
        })
    }

    /// Returns the NodeRecords that an SA would give.
    pub fn records(&self) -> Vec<NodeRecord> {
        let records = self.end_ports().map(|(record, _)| record);
        records.filter(|record| record.lid.is_unicast()).collect()
    }

    /// Returns every port that has a LID, filed as [`sa::lookup::find`] expects.
    pub fn directory(&self) -> BTreeMap<Key, Identity> {
        let mut directory = BTreeMap::new();
        for (record, port) in self.end_ports() {
            if let Ok(identity) = Identity::new(&record, &port.info) {
                let keys = [Key::Lid(record.lid), Key::Guid(record.port_guid)];
                directory.extend(keys.map(|key| (key, identity)));
            }
        }
        directory
    }

    /// Returns how many cables lie between the origin and the farthest node.
    pub fn depth(&self) -> u32 {
        let mut seen = BTreeSet::from([self.origin]);
        let (mut ring, mut depth) = (vec![self.origin], 0);
        loop {
            let nodes = ring.iter().filter_map(|guid| self.nodes.get(guid));
            let peers = nodes
                .flat_map(|node| &node.ports)
                .filter_map(|port| port.peer);
            ring = peers
                .map(|(guid, _)| guid)
                .filter(|&guid| seen.insert(guid))
                .collect();
            if ring.is_empty() {
                return depth;
            }
            depth += 1;
        }
    }
}
