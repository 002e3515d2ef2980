// SPDX-License-Identifier: GPL-2.0

//! Finding nodes by name or GUID, at the least cost to the SA.
//!
//! The SA compares a whole description, case and all, and answers that with one packet. Any other
//! name takes the table of all nodes, which is then kept for the rest of the command.

use super::{name::index_key, Name, NameMap, Unresolved};
use crate::{address::Target, client::Client, output::description};
use anyhow::{bail, Context, Result};
use sa::{
    record::{Description, Mask, NodeRecord},
    Guid, Lid,
};
use std::{
    cell::{Cell, OnceCell},
    collections::HashMap,
};

/// The component mask of a NodeRecord's description.
const DESCRIPTION: Mask = Mask::bit(14);

/// OpenSM searches every node for each single record, so beyond this many the table is asked for.
pub(super) const MAX_SINGLES: u32 = 32;

/// How many candidates of an ambiguous name are listed, and how many ports one host may have.
const MAX_LISTED: usize = 16;

/// The NodeRecords that one port can see, or that a file holds.
pub struct Nodes {
    sa: Option<Client>,
    singles: Cell<u32>,
    table: OnceCell<Vec<NodeRecord>>,
    /// The table, by the [`index_key`] of each description.
    index: OnceCell<HashMap<String, Vec<NodeRecord>>>,
}

fn ambiguous(what: &str, candidates: &[String]) -> String {
    let (listed, rest) = candidates.split_at(candidates.len().min(MAX_LISTED));
    let more = match rest.len() {
        0 => String::new(),
        count => format!(", and {count} more"),
    };
    let (count, listed) = (candidates.len(), listed.join(", "));
    format!("ambiguous: {count} {what}; choose from {listed}{more}")
}

/// Returns the only port of `found`, if it has any.
fn only(what: &str, mut found: Vec<NodeRecord>, map: &NameMap) -> Result<Option<Target>> {
    found.sort_by_key(|node| node.port_guid);
    found.dedup();
    let candidate = |node: &NodeRecord| {
        let (name, port) = (map.name_of(node), node.end_port());
        format!(
            "{} (\"{name}\" port {port}, LID {})",
            node.port_guid, node.lid
        )
    };
    match found.as_slice() {
        [] => Ok(None),
        [node] => Ok(Some(Target::Guid(node.port_guid))),
        all => {
            let message = ambiguous(what, &Vec::from_iter(all.iter().map(candidate)));
            let few = all.iter().filter(|_| all.len() <= MAX_LISTED);
            bail!(Unresolved::Ambiguous(
                message,
                few.map(|node| node.port_guid).collect()
            ))
        }
    }
}

impl Nodes {
    /// With `many` destinations, the table is asked for at once.
    pub(super) fn of_sa(client: Client, many: bool) -> Self {
        Self {
            sa: Some(client),
            singles: Cell::new(if many { MAX_SINGLES } else { 0 }),
            table: OnceCell::new(),
            index: OnceCell::new(),
        }
    }

    pub fn of_records(records: Vec<NodeRecord>) -> Self {
        Self {
            sa: None,
            singles: Cell::new(0),
            table: records.into(),
            index: OnceCell::new(),
        }
    }

    fn all(&self) -> Result<&[NodeRecord]> {
        if let (Some(sa), None) = (&self.sa, self.table.get()) {
            let table = sa.table(&NodeRecord::default(), Mask::NONE)?;
            self.table.get_or_init(|| table);
        }
        Ok(self.table.get().map_or(&[], Vec::as_slice))
    }

    /// Returns the SA, if it is still to be asked for single records.
    fn sa_for_single(&self) -> Option<&Client> {
        let single = self.table.get().is_none() && self.singles.get() < MAX_SINGLES;
        self.sa.as_ref().filter(|_| single)
    }

    /// Returns the records that are `wanted`, which `like` and `mask` say to the SA.
    fn matching(
        &self,
        (like, mask): (NodeRecord, Mask),
        wanted: impl Fn(&NodeRecord) -> bool,
    ) -> Result<Vec<NodeRecord>> {
        match self.sa_for_single() {
            Some(sa) => {
                self.singles.set(self.singles.get() + 1);
                Ok(sa.table(&like, mask)?.into_iter().filter(wanted).collect())
            }
            None => Ok(self.all()?.iter().copied().filter(wanted).collect()),
        }
    }

    fn of_node(&self, node_guid: Guid) -> Result<Vec<NodeRecord>> {
        let like = NodeRecord {
            node_guid,
            ..Default::default()
        };
        self.matching((like, NodeRecord::NODE_GUID), |node| {
            node.node_guid == node_guid
        })
    }

    fn of_port(&self, port_guid: Guid) -> Result<Vec<NodeRecord>> {
        let like = NodeRecord {
            port_guid,
            ..Default::default()
        };
        self.matching((like, NodeRecord::PORT_GUID), |node| {
            node.port_guid == port_guid
        })
    }

    /// Returns the node whose port has the base LID `lid`.
    pub fn at(&self, lid: Lid) -> Result<Option<NodeRecord>> {
        let like = NodeRecord {
            lid,
            ..Default::default()
        };
        let mut found = self.matching((like, NodeRecord::LID), |node| node.lid == lid)?;
        Ok(found.pop())
    }

    /// Returns the port of the node with this GUID, unless the GUID is that port's as well.
    pub fn port_of(&self, node_guid: Guid, map: &NameMap) -> Result<Option<Target>> {
        let ports = self.of_node(node_guid)?;
        match ports.iter().any(|port| port.port_guid == node_guid) {
            true => Ok(None),
            false => only("ports belong to that node", ports, map),
        }
    }

    fn described_as(&self, name: &Name) -> Result<Vec<NodeRecord>> {
        let typed = name.as_str().as_bytes();
        let like = NodeRecord {
            description: Description::new(typed),
            ..Default::default()
        };
        if self.sa_for_single().is_some() {
            let is_exact = |node: &NodeRecord| node.description.as_bytes() == typed;
            let exact = self.matching((like, DESCRIPTION), is_exact)?;
            if !exact.is_empty() {
                return Ok(exact);
            }
        }
        let all = self.all()?;
        let index = self.index.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            for node in all {
                let key = index_key(&description(&node.description));
                index.entry(key).or_default().push(*node);
            }
            index
        });
        let nodes = index.get(&index_key(name.as_str())).into_iter().flatten();
        Ok(name.select(nodes.map(|node| (*node, description(&node.description)))))
    }

    fn mapped(&self, guids: &[Guid]) -> Result<Vec<NodeRecord>> {
        let mut found = Vec::new();
        for &guid in guids {
            let ports = self.of_node(guid)?;
            found.extend(match ports.is_empty() {
                true => self.of_port(guid)?,
                false => ports,
            });
        }
        Ok(found)
    }

    /// Returns the port that `name` stands for in the map, or else among the descriptions.
    pub fn find(&self, name: &Name, map: &NameMap) -> Result<Target> {
        let guids = map.find(name);
        let found = match guids.as_slice() {
            [] => self.described_as(name),
            // Most adapters and switches give port and node one GUID, so the SA need not be asked.
            [guid] => return Ok(Target::Guid(*guid)),
            // A host has an adapter in each subnet, and only those in this one are candidates.
            guids => self.mapped(guids),
        };
        let found = found.context("cannot look up the name")?;
        let unknown = || {
            let what = match guids.len() {
                0 => "no node with that name or host part".into(),
                count => format!("none of the {count} nodes of that name in the node-name-map"),
            };
            Unresolved::Unknown(match &self.sa {
                Some(sa) => format!(
                    "the SA shows {what} ({}); see \"ibsa fabric\", and check that the ports \
                     share a partition",
                    sa.port.name()
                ),
                None => format!("the saved fabric has {what}; it may be out of date"),
            })
        };
        Ok(only("ports have that name", found, map)?.ok_or_else(unknown)?)
    }
}
