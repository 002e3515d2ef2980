// SPDX-License-Identifier: GPL-2.0

//! Follows a packet through the SA's link, forwarding table and PortInfo records.

use sa::{
    record::{ForwardingRecord, LinkRecord, NodeRecord, NodeType, PortInfo},
    Lid, Mtu,
};

mod ability;
mod link;

pub use link::{Link, Speed};

/// The most switches on a route, which is as far as a subnet manager can reach.
pub const MAX_SWITCHES: usize = 64;

/// The SA's records. `lid` is a base LID, and `None` means that the SA shows no such record.
pub trait Subnet {
    /// Why the SA could not be asked.
    type Error;

    /// Returns the node at `lid`.
    fn node(&mut self, lid: Lid) -> Result<Option<NodeRecord>, Self::Error>;

    /// Returns a port of the node at `lid`.
    fn port(&mut self, lid: Lid, port: u8) -> Result<Option<PortInfo>, Self::Error>;

    /// Returns the link that leaves that port.
    fn link(&mut self, lid: Lid, port: u8) -> Result<Option<LinkRecord>, Self::Error>;

    /// Returns the block that covers `dlid` in the table of the switch at `lid`.
    fn forwarding(&mut self, lid: Lid, dlid: Lid) -> Result<Option<ForwardingRecord>, Self::Error>;
}

/// A port on a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    /// Whose it is.
    pub node: NodeRecord,
    /// Its number.
    pub port: u8,
    /// How fast it runs, if that is known.
    pub link: Option<Link>,
    /// The largest MTU that it supports.
    pub mtu: Mtu,
}

/// A cable on a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    /// Where packets enter it.
    pub from: End,
    /// Where they leave it.
    pub to: End,
}

impl Hop {
    /// Returns what the cable can carry.
    pub fn limits(&self) -> Limits {
        Limits::of(&self.from).and(&self.to)
    }
}

/// The least rate and MTU of some ports. One that is unknown limits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// The slowest link.
    pub link: Option<Link>,
    /// The smallest MTU.
    pub mtu: Option<Mtu>,
}

impl Limits {
    fn of(end: &End) -> Self {
        Self::default().and(end)
    }

    fn and(self, end: &End) -> Self {
        let mtu = end.mtu.bytes().map(|_| end.mtu);
        Self {
            link: Link::slowest([self.link, end.link]),
            mtu: self.mtu.into_iter().chain(mtu).min(),
        }
    }
}

/// Why a route does not reach its destination. Each names the base LID of the place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The route comes back to this switch.
    Loop(Lid),
    /// This switch is one more than [`MAX_SWITCHES`].
    TooLong(Lid),
    /// This switch has no way out for the destination.
    NoRoute(Lid),
    /// The way out is this port, which is not active and so passes no data.
    PortDown(Lid, u8),
    /// The route ends at this port, which is not the destination.
    WrongEnd(Lid),
    /// The SA does not show this node.
    HiddenNode(Lid),
    /// The SA does not show this port.
    HiddenPort(Lid, u8),
    /// The SA does not show where this port leads.
    HiddenLink(Lid, u8),
}

/// Follows a packet for `dlid` from the port with the base LID `source`, and reports each hop.
///
/// Each port is read once. The limits are those of every port on the way, including port 0 of a
/// switch that is the destination.
pub fn walk<S: Subnet>(
    subnet: &mut S,
    source: Lid,
    dlid: Lid,
    report: impl FnMut(Hop),
) -> Result<Result<Limits, Fault>, S::Error> {
    match (Walk { subnet, dlid }).run(source, report) {
        Ok(limits) => Ok(Ok(limits)),
        Err(Stop::Fault(fault)) => Ok(Err(fault)),
        Err(Stop::Error(error)) => Err(error),
    }
}

enum Stop<E> {
    Fault(Fault),
    Error(E),
}

impl<E> From<Fault> for Stop<E> {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// A node, and the port that holds its LID and its capabilities.
struct Station {
    node: NodeRecord,
    info: PortInfo,
}

impl Station {
    fn end(&self, port: u8, info: &PortInfo) -> End {
        End {
            node: self.node,
            port,
            link: Link::of(info, &self.info),
            mtu: info.mtu_cap(),
        }
    }

    fn has(&self, lid: Lid) -> bool {
        lid.0 & !u16::from(self.info.lmc().path_mask()) == self.node.lid.0
    }

    fn is_switch(&self) -> bool {
        self.node.node_type == NodeType::SWITCH
    }
}

struct Walk<'a, S> {
    subnet: &'a mut S,
    dlid: Lid,
}

impl<S: Subnet> Walk<'_, S> {
    fn run(&mut self, source: Lid, mut report: impl FnMut(Hop)) -> Result<Limits, Stop<S::Error>> {
        let mut here = self.station(source)?;
        let mut limits = Limits::default();
        let mut switches = [None; MAX_SWITCHES];
        while !here.has(self.dlid) {
            let lid = here.node.lid;
            let port = if here.is_switch() {
                if switches.contains(&Some(lid)) {
                    return Err(Fault::Loop(lid).into());
                }
                let free = switches.iter_mut().find(|slot| slot.is_none());
                *free.ok_or(Fault::TooLong(lid))? = Some(lid);
                self.way_out(lid)?
            } else {
                here.node.end_port()
            };
            let hop;
            (hop, here) = self.cross(&here, port)?;
            limits = limits.and(&hop.from).and(&hop.to);
            report(hop);
            if !here.is_switch() {
                let arrived = here.has(self.dlid).then_some(limits);
                return Ok(arrived.ok_or(Fault::WrongEnd(here.node.lid))?);
            }
        }
        Ok(limits.and(&here.end(here.node.end_port(), &here.info)))
    }

    fn way_out(&mut self, switch: Lid) -> Result<u8, Stop<S::Error>> {
        let block = self
            .subnet
            .forwarding(switch, self.dlid)
            .map_err(Stop::Error)?;
        match block.and_then(|block| block.port_for(self.dlid)) {
            None => Err(Fault::NoRoute(switch).into()),
            Some(0) => Err(Fault::WrongEnd(switch).into()),
            Some(port) => Ok(port),
        }
    }

    fn cross(&mut self, here: &Station, port: u8) -> Result<(Hop, Station), Stop<S::Error>> {
        let lid = here.node.lid;
        let info = self.port_of(here, port)?;
        if info.state() < PortInfo::STATE_ACTIVE {
            return Err(Fault::PortDown(lid, port).into());
        }
        let link = self.subnet.link(lid, port).map_err(Stop::Error)?;
        let link = link.ok_or(Fault::HiddenLink(lid, port))?;
        let there = self.station(link.to_lid)?;
        let hop = Hop {
            from: here.end(port, &info),
            to: there.end(link.to_port, &self.port_of(&there, link.to_port)?),
        };
        Ok((hop, there))
    }

    fn station(&mut self, lid: Lid) -> Result<Station, Stop<S::Error>> {
        let node = self.subnet.node(lid).map_err(Stop::Error)?;
        let node = node.ok_or(Fault::HiddenNode(lid))?;
        let info = self.port(node.lid, node.end_port())?;
        Ok(Station { node, info })
    }

    fn port_of(&mut self, station: &Station, port: u8) -> Result<PortInfo, Stop<S::Error>> {
        if port == station.node.end_port() {
            return Ok(station.info);
        }
        self.port(station.node.lid, port)
    }

    fn port(&mut self, lid: Lid, port: u8) -> Result<PortInfo, Stop<S::Error>> {
        let info = self.subnet.port(lid, port).map_err(Stop::Error)?;
        Ok(info.ok_or(Fault::HiddenPort(lid, port))?)
    }
}
