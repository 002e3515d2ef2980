// SPDX-License-Identifier: GPL-2.0

//! Reads routes and remote ports: with SMPs, which show the present and cost the SA nothing, or
//! else from the SA's records.

use crate::{
    client::Client,
    command::trace::Records,
    destination::NameMap,
    route::{self, End, Fault, Hop, Link, Subnet},
    smp::{Census, LiveSubnet, Prober, Station, Unanswered},
    why::facts::{Break, Cable, LocalPort, Manager, Place, Route, RouteEnd},
};
use anyhow::Result;
use sa::{
    record::{ForwardingRecord, LinkRecord, NodeRecord, PortInfo},
    Guid, Lid, PKey,
};
use std::collections::HashMap;

/// Reads each node, port and link once, since the way back and other routes cross the same switches.
struct Remembered<S> {
    subnet: S,
    nodes: HashMap<Lid, NodeRecord>,
    ports: HashMap<(Lid, u8), PortInfo>,
    links: HashMap<(Lid, u8), LinkRecord>,
}

impl<S> Remembered<S> {
    fn new(subnet: S) -> Self {
        Self {
            subnet,
            nodes: HashMap::new(),
            ports: HashMap::new(),
            links: HashMap::new(),
        }
    }

    /// Returns a port that a walk has crossed, and the port that holds its capabilities.
    fn side(&self, End { node, port, .. }: &End) -> Option<(&PortInfo, &PortInfo)> {
        let info = |port| self.ports.get(&(node.lid, port));
        info(*port).zip(info(node.end_port()))
    }
}

impl<S: Subnet> Subnet for Remembered<S> {
    type Error = S::Error;

    fn node(&mut self, lid: Lid) -> Result<Option<NodeRecord>, S::Error> {
        if !self.nodes.contains_key(&lid) {
            let node = self.subnet.node(lid)?;
            self.nodes.extend(node.map(|node| (lid, node)));
        }
        Ok(self.nodes.get(&lid).copied())
    }

    fn port(&mut self, lid: Lid, port: u8) -> Result<Option<PortInfo>, S::Error> {
        if !self.ports.contains_key(&(lid, port)) {
            let info = self.subnet.port(lid, port)?;
            self.ports.extend(info.map(|info| ((lid, port), info)));
        }
        Ok(self.ports.get(&(lid, port)).copied())
    }

    fn link(&mut self, lid: Lid, port: u8) -> Result<Option<LinkRecord>, S::Error> {
        if !self.links.contains_key(&(lid, port)) {
            let link = self.subnet.link(lid, port)?;
            self.links.extend(link.map(|link| ((lid, port), link)));
        }
        Ok(self.links.get(&(lid, port)).copied())
    }

    fn forwarding(&mut self, lid: Lid, dlid: Lid) -> Result<Option<ForwardingRecord>, S::Error> {
        self.subnet.forwarding(lid, dlid)
    }
}

fn name(names: &NameMap, node: Option<&NodeRecord>, lid: Lid) -> String {
    match node {
        Some(node) => format!("\"{}\"", names.name_of(node)),
        None => format!("LID {lid}"),
    }
}

/// A walk's cables, and the node that it arrives at or where it breaks. `None` is a hidden record.
type Walked = (Vec<Cable>, Result<Option<Result<NodeRecord, Break>>>);

fn walk<S>(subnet: &mut Remembered<S>, names: &NameMap, from: Lid, dlid: Lid) -> Walked
where
    S: Subnet<Error = anyhow::Error>,
{
    let mut hops: Vec<Hop> = Vec::new();
    let outcome = route::walk(subnet, from, dlid, |hop| hops.push(hop));
    let name = |lid| name(names, subnet.nodes.get(&lid), lid);
    let place = |lid, port| Place {
        name: name(lid),
        lid,
        port,
    };
    let cable = |hop: &Hop| {
        let sides = subnet.side(&hop.from).zip(subnet.side(&hop.to));
        Cable {
            from: place(hop.from.node.lid, hop.from.port),
            to: place(hop.to.node.lid, hop.to.port),
            link: hop.limits().link,
            expected: sides.and_then(|(near, far)| Link::could_be([near, far])),
        }
    };
    let last = hops.last().map_or(from, |hop| hop.to.node.lid);
    let end = outcome.map(|outcome| {
        Some(Err(match outcome {
            Ok(_) => return subnet.nodes.get(&last).copied().map(Ok),
            Err(Fault::PortDown(lid, port)) => match subnet.ports.get(&(lid, port))?.state() {
                PortInfo::STATE_DOWN => Break::NoLink(place(lid, port)),
                _ => Break::Inactive(place(lid, port)),
            },
            Err(Fault::NoRoute(lid)) => Break::NoEntry(name(lid)),
            Err(Fault::WrongEnd(lid)) => Break::WrongEnd(name(lid)),
            Err(Fault::Loop(lid) | Fault::TooLong(lid)) => Break::Loop(name(lid)),
            Err(Fault::HiddenNode(_) | Fault::HiddenPort(..) | Fault::HiddenLink(..)) => {
                return None
            }
        }))
    });
    (hops.iter().map(cable).collect(), end)
}

pub struct Routes<'a> {
    names: &'a NameMap,
    client: &'a Client,
    own: Lid,
    /// Opened when it is first needed. The error says why SMPs are of no use.
    live: Option<Result<Remembered<LiveSubnet>, String>>,
    recorded: Remembered<Records<'a>>,
}

impl<'a> Routes<'a> {
    pub fn new(client: &'a Client, names: &'a NameMap, own: Lid) -> Self {
        Self {
            names,
            client,
            own,
            live: None,
            recorded: Remembered::new(Records(client)),
        }
    }

    pub fn own_lid(&self) -> Lid {
        self.own
    }

    pub fn name(&self, node: Option<&NodeRecord>, lid: Lid) -> String {
        name(self.names, node, lid)
    }

    fn live(&mut self) -> Result<&mut Remembered<LiveSubnet>, String> {
        let (port, timeout_ms) = (&self.client.port, self.client.remaining_ms());
        let live = self.live.get_or_insert_with(|| {
            Prober::open(port, timeout_ms)
                .and_then(|prober| LiveSubnet::new(prober, self.own))
                .map(Remembered::new)
                .map_err(|error| format!("{error:#}"))
        });
        live.as_mut().map_err(|why| why.clone())
    }

    /// Returns the route and the node that it arrives at, or why SMPs are of no use.
    pub fn probe(&mut self, from: Lid, dlid: Lid) -> Result<(Route, Option<NodeRecord>), String> {
        let names = self.names;
        let (cables, end) = walk(self.live()?, names, from, dlid);
        let (end, arrival) = match end {
            Ok(Some(Ok(node))) => (RouteEnd::Arrives, Some(node)),
            Ok(Some(Err(at))) => (RouteEnd::Broken(at), None),
            Ok(None) => return Err(format!("no SMP has reached LID {from}")),
            // If not even the first switch answers, an M_Key or the adapter keeps SMPs out.
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|Unanswered(way)| way.hops() < 2) =>
            {
                self.live = Some(Err(error.to_string()));
                return Err(error.to_string());
            }
            Err(error) => (RouteEnd::Unreadable(format!("{error:#}")), None),
        };
        let live = true;
        Ok((Route { cables, end, live }, arrival))
    }

    /// Returns the route from the base LID `from`, and the node that it arrives at.
    pub fn follow(&mut self, from: Lid, dlid: Lid) -> (Route, Option<NodeRecord>) {
        self.probe(from, dlid).unwrap_or_else(|why| {
            let (cables, end) = walk(&mut self.recorded, self.names, from, dlid);
            let (end, arrival) = match end {
                Ok(Some(Ok(node))) => (RouteEnd::Arrives, Some(node)),
                Ok(Some(Err(at))) => (RouteEnd::Broken(at), None),
                Ok(None) | Err(_) => (RouteEnd::Hidden(why), None),
            };
            let live = false;
            (Route { cables, end, live }, arrival)
        })
    }

    /// Looks at the port that has the SM's LID.
    pub fn manager(&mut self, port: &LocalPort) -> Manager {
        let node = match self.probe(port.lid, port.sm_lid) {
            Ok((_, Some(node))) => node,
            Ok((route, None)) => {
                return match route.end {
                    RouteEnd::Broken(at) => Manager::CutOff(at),
                    RouteEnd::Unreadable(why) | RouteEnd::Hidden(why) => Manager::Unseen(why),
                    RouteEnd::Arrives => Manager::Unseen("the route has no end".into()),
                }
            }
            Err(why) => return Manager::Unseen(why),
        };
        let name = self.name(Some(&node), node.lid);
        match self.station(&node) {
            Ok(station) if station.info.is_sm() => Manager::Running(name),
            Ok(_) => Manager::Gone(name),
            Err(why) => Manager::Unseen(why),
        }
    }

    fn station(&mut self, node: &NodeRecord) -> Result<Station, String> {
        let station = self.live()?.subnet.station(node.lid).cloned();
        let station = station.filter(|station| station.node.port_guid == node.port_guid);
        station.ok_or_else(|| "the route does not reach it".into())
    }

    /// Reads the P_Keys of a port that a search has `found`, or that a route has come by.
    pub fn pkeys(
        &mut self,
        found: Option<Station>,
        node: Option<&NodeRecord>,
    ) -> Result<Vec<PKey>, String> {
        let station = match found {
            Some(station) => station,
            None => self.station(node.unwrap_or(&NodeRecord::default()))?,
        };
        let pkeys = self.live()?.subnet.prober.pkeys(&station);
        let mut pkeys = pkeys.map_err(|error| format!("{error:#}"))?;
        pkeys.sort_by_key(|pkey| (pkey.partition(), pkey.0));
        Ok(pkeys)
    }

    pub fn search(
        &mut self,
        guid: Option<Guid>,
        wanted: impl Fn(&NodeRecord) -> bool,
    ) -> Result<Census, String> {
        let census = self.live()?.subnet.prober.search(guid, wanted);
        census.map_err(|error| format!("{error:#}"))
    }
}
