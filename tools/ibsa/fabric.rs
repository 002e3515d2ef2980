// SPDX-License-Identifier: GPL-2.0

//! A subnet's nodes and cables, whether they come from the SA or from a file.

use sa::{
    lookup::{Identity, Key},
    record::*,
    route::Link,
    Guid, Lid, Mtu,
};
use std::collections::{BTreeMap, BTreeSet};

pub mod cache_file;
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
    pub ports: BTreeMap<u8, Port>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    /// On a switch, that of port 0.
    pub guid: Guid,
    pub info: PortInfo,
    pub peer: Option<Place>,
}

/// One end of a cable.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub node: &'a Node,
    pub number: u8,
    pub port: &'a Port,
}

pub struct Cable<'a> {
    pub from: Side<'a>,
    pub to: Side<'a>,
}

pub fn type_name(node_type: NodeType) -> String {
    crate::uapi::name(&["unknown", "adapter", "switch", "router"], node_type.0)
}

pub fn description(description: &Description) -> String {
    String::from_utf8_lossy(description.as_bytes()).into()
}

impl Node {
    pub fn is_switch(&self) -> bool {
        self.info.node_type == NodeType::SWITCH
    }

    /// Returns the ports that have addresses: port 0 of a switch, or all of another node.
    pub fn end_ports(&self) -> impl Iterator<Item = (u8, &Port)> {
        let ports = self.ports.iter().map(|(&number, port)| (number, port));
        ports.filter(|&(number, _)| number == 0 || !self.is_switch())
    }

    pub fn sides(&self) -> impl Iterator<Item = Side<'_>> {
        self.ports.iter().map(|(&number, port)| Side {
            node: self,
            number,
            port,
        })
    }
}

impl Side<'_> {
    pub fn place(&self) -> Place {
        (self.node.info.node_guid, self.number)
    }

    /// Returns the port that holds this one's LID and capabilities.
    pub fn addressed(&self) -> &PortInfo {
        let port0 = self.node.ports.get(&0).filter(|_| self.node.is_switch());
        &port0.unwrap_or(self.port).info
    }
}

impl Cable<'_> {
    pub fn link(&self) -> Option<Link> {
        Link::slowest([self.from, self.to].map(|side| Link::of(&side.port.info, side.addressed())))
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
                ports: BTreeMap::new(),
            });
            node.ports.insert(
                record.port,
                Port {
                    guid: info.port_guid,
                    info: record.info,
                    peer,
                },
            );
        }
        let origin = by_lid.get(&own)?.node_guid;
        all.contains_key(&origin)
            .then_some(Self { origin, nodes: all })
    }

    /// Returns the far end of the cable in `port`.
    pub fn peer(&self, port: &Port) -> Option<Side<'_>> {
        let (guid, number) = port.peer?;
        let node = self.nodes.get(&guid)?;
        Some(Side {
            node,
            number,
            port: node.ports.get(&number)?,
        })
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

    /// Returns every port that has a LID, filed as [`sa::lookup::find`] expects.
    pub fn directory(&self) -> BTreeMap<Key, Identity> {
        let mut directory = BTreeMap::new();
        for node in self.nodes.values() {
            for (_, port) in node.end_ports() {
                let (lid, port_guid) = (port.info.lid(), port.guid);
                if let Ok(identity) = Identity::new(
                    &NodeRecord {
                        lid,
                        port_guid,
                        ..node.info
                    },
                    &port.info,
                ) {
                    directory.extend([(Key::Lid(lid), identity), (Key::Guid(port_guid), identity)]);
                }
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
                .flat_map(|node| node.ports.values())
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
