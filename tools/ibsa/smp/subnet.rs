// SPDX-License-Identifier: GPL-2.0

//! The records that a route's walk needs, made from SMPs in place of the SA's.

use super::{Attribute, Prober, Route, Station};
use crate::route::Subnet;
use anyhow::{ensure, Context, Result};
use sa::{
    record::{ForwardingRecord, LinkRecord, NodeRecord, PortInfo},
    Lid,
};
use std::collections::HashMap;

/// The part of the subnet that walks from the local port have crossed.
pub struct LiveSubnet {
    pub prober: Prober,
    stations: HashMap<Lid, Station>,
    /// The way back over each cable. An adapter forwards no SMP, so it cannot be probed.
    links: HashMap<(Lid, u8), LinkRecord>,
}

impl LiveSubnet {
    /// Starts at the local port, which has the LID `lid`.
    pub fn new(mut prober: Prober, lid: Lid) -> Result<Self> {
        let node = prober.node_info(&Route::default())?;
        let local = prober.station(Route::default(), node)?;
        Ok(Self {
            prober,
            stations: [(lid, local)].into(),
            links: HashMap::new(),
        })
    }

    /// Returns the station with the base LID `lid`, if a walk has come by it.
    pub fn station(&self, lid: Lid) -> Option<&Station> {
        self.stations.get(&lid)
    }

    fn route_to(&self, lid: Lid) -> Result<Route> {
        let station = self.station(lid);
        let station = station.with_context(|| format!("no SMP has reached LID {lid}"))?;
        Ok(station.route.clone())
    }

    /// Returns the LID of `node`, which `route` leads to.
    fn meet(&mut self, route: Route, node: NodeRecord) -> Result<Lid> {
        let mut known = self.stations.iter();
        if let Some((&lid, _)) = known.find(|(_, old)| old.node.port_guid == node.port_guid) {
            return Ok(lid);
        }
        let station = self.prober.station(route, node)?;
        let lid = station.node.lid;
        ensure!(self.station(lid).is_none(), "two ports have LID {lid}");
        self.stations.insert(lid, station);
        Ok(lid)
    }
}

impl Subnet for LiveSubnet {
    type Error = anyhow::Error;

    fn node(&mut self, lid: Lid) -> Result<Option<NodeRecord>> {
        Ok(self.station(lid).map(|station| station.node))
    }

    fn port(&mut self, lid: Lid, port: u8) -> Result<Option<PortInfo>> {
        match self.station(lid) {
            Some(station) if station.node.end_port() == port => Ok(Some(station.info)),
            _ => self.prober.port_info(&self.route_to(lid)?, port).map(Some),
        }
    }

    fn link(&mut self, from_lid: Lid, from_port: u8) -> Result<Option<LinkRecord>> {
        if let Some(&link) = self.links.get(&(from_lid, from_port)) {
            return Ok(Some(link));
        }
        let route = self.route_to(from_lid)?.then(from_port);
        let node = self.prober.node_info(&route)?;
        let (to_lid, to_port) = (self.meet(route, node)?, node.local_port);
        let link = |(from_lid, from_port), (to_lid, to_port)| LinkRecord {
            from_lid,
            from_port,
            to_port,
            to_lid,
        };
        let (near, far) = ((from_lid, from_port), (to_lid, to_port));
        self.links.insert(far, link(far, near));
        Ok(Some(link(near, far)))
    }

    fn forwarding(&mut self, lid: Lid, dlid: Lid) -> Result<Option<ForwardingRecord>> {
        let route = self.route_to(lid)?;
        // A switch drops what lies beyond LinearFDBTop, whatever its table holds there.
        let switch = self.prober.get(&route, Attribute::SwitchInfo, 0)?;
        if dlid.0 > u16::from_be_bytes([switch[6], switch[7]]) {
            return Ok(None);
        }
        let block = ForwardingRecord::covering(lid, dlid);
        let table = Attribute::LinearForwardingTable;
        let ports = self.prober.get(&route, table, block.block.into())?;
        Ok(Some(ForwardingRecord { ports, ..block }))
    }
}
