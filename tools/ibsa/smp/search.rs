// SPDX-License-Identifier: GPL-2.0

//! Looks for a port whose LID the SA does not tell, from the nearest switch outwards.

use super::{Prober, Route, Station, Unanswered};
use anyhow::Result;
use sa::{
    record::{NodeRecord, NodeType, PortInfo},
    Guid,
};
use std::collections::{HashSet, VecDeque};

/// The most SMPs of one search. Switches answer the SM with the same small processor, and many
/// hosts may search at once.
pub const MAX_SMPS: u32 = 10_000;

/// What a search found.
#[derive(Default)]
pub struct Census {
    pub found: Vec<Station>,
    /// Whether it gave up after [`MAX_SMPS`].
    pub cut_short: bool,
    /// A node that it could not look at or behind.
    pub unanswered: Option<Unanswered>,
}

impl Prober {
    /// Returns the node behind a port, if that has a link.
    fn neighbour(&mut self, from: &Route, port: u8) -> Result<Option<NodeRecord>> {
        match self.port_info(from, port)?.state() {
            PortInfo::STATE_DOWN => Ok(None),
            _ => self.node_info(&from.then(port)).map(Some),
        }
    }

    /// Finds the ports that are `wanted`. With a `guid`, `wanted` gets no descriptions, and the
    /// search ends at the port that has it.
    pub fn search(
        &mut self,
        guid: Option<Guid>,
        wanted: impl Fn(&NodeRecord) -> bool,
    ) -> Result<Census> {
        let (mut census, start) = (Census::default(), self.sent);
        let local = self.node_info(&Route::default())?;
        let mut seen = HashSet::from([local.port_guid]);
        let mut exits = VecDeque::from([(Route::default(), local.local_port)]);
        while let Some((from, port)) = exits.pop_front() {
            if self.sent - start >= MAX_SMPS {
                census.cut_short = true;
                break;
            }
            let mut node = match self.neighbour(&from, port) {
                Ok(Some(node)) if seen.insert(node.port_guid) => node,
                Ok(_) => continue,
                // Each costs a whole timeout, so a second one ends the search.
                Err(error) => match census.unanswered.replace(error.downcast()?) {
                    Some(_) => break,
                    None => continue,
                },
            };
            let route = from.then(port);
            if node.node_type == NodeType::SWITCH {
                let others = (1..=node.num_ports).filter(|&port| port != node.local_port);
                exits.extend(others.map(|port| (route.clone(), port)));
            }
            if guid.is_none() {
                self.describe(&route, &mut node)?;
            }
            if wanted(&node) {
                census.found.push(self.station(route, node)?);
            }
            if guid == Some(node.port_guid) {
                break;
            }
        }
        Ok(census)
    }
}
