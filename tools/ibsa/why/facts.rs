// SPDX-License-Identifier: GPL-2.0

//! What was seen on the way to a peer. Each fact holds those that could only be sought after it.

use crate::{counters::Counters, route::Link};
use sa::{
    record::{PathRecord, PortInfo},
    Guid, Lid, Mtu, PKey, Rate,
};
use std::{fmt, net::IpAddr};

#[derive(Clone, Debug)]
pub struct Facts {
    pub port: LocalPort,
    /// The partition that was asked about.
    pub pkey: Option<PKey>,
    pub sa: Sa,
    /// The IPoIB interfaces in question that have no carrier.
    pub stalled: Vec<Stalled>,
}

/// An IPoIB interface that is up, and has not joined its broadcast group.
#[derive(Clone, Debug)]
pub struct Stalled {
    pub name: String,
    pub pkey: PKey,
    pub group: BroadcastGroup,
}

/// What the SA says of a partition's broadcast group.
#[derive(Clone, Copy, Debug)]
pub enum BroadcastGroup {
    Missing,
    /// With the group's rate and MTU, and those that the port can carry.
    Exists {
        needs: (Rate, Mtu),
        port_has: Option<(Rate, Mtu)>,
    },
    Unreadable,
}

#[derive(Clone, Debug)]
pub struct LocalPort {
    pub device: String,
    pub number: u32,
    pub state: u8,
    /// Whether somebody has turned its link off.
    pub disabled: bool,
    /// Whether the link is up, as it can be under a virtual function that is down.
    pub has_link: bool,
    pub lid: Lid,
    pub sm_lid: Lid,
    pub pkeys: Vec<PKey>,
}

impl LocalPort {
    /// Returns whether there is an SA to ask.
    pub fn is_managed(&self) -> bool {
        self.state >= PortInfo::STATE_ACTIVE && self.sm_lid.is_unicast()
    }

    pub fn is_in(&self, pkey: PKey) -> bool {
        self.pkeys.iter().any(|own| own.same_partition(pkey))
    }
}

#[derive(Clone, Debug)]
pub enum Sa {
    /// The port knows of none.
    Unasked,
    Silent(Manager),
    /// It answers a path query with this error, or answers only others.
    Refuses(String),
    /// Its record cannot be right, for this reason.
    Malformed(String),
    Answers(Sought),
}

/// What SMPs show at the SM's LID.
#[derive(Clone, Debug)]
pub enum Manager {
    /// This node says that it runs an SM.
    Running(String),
    /// This node says that it runs none.
    Gone(String),
    CutOff(Break),
    /// SMPs show nothing, for this reason.
    Unseen(String),
}

/// What became of the search for the destination.
#[derive(Clone, Debug)]
pub enum Sought {
    /// An earlier fault makes the search pointless.
    Needless,
    Absent(Absence),
    /// The SA does not show it and may be hiding it, and SMPs do not tell, for this reason.
    Hidden(String),
    Found(Box<Remote>),
}

/// How it is known that there is no such destination.
#[derive(Clone, Debug)]
pub enum Absence {
    /// The SA hides no port from this one.
    NotInSa,
    /// The SA knows no such GID, and it may be an IPv6 address, to be written as this says.
    PerhapsIpv6(String),
    /// SMPs reached every node.
    NotInSubnet,
    /// The SA does not show the LID, and this first switch has no route to it.
    Unrouted(String),
    /// This node has a link, and no LID.
    Unconfigured(String),
    /// It is in another subnet, and the SA names no router.
    NoRouter,
    /// ARP or neighbour discovery found nobody on this interface.
    NoNeighbour(String),
}

/// The destination's port, or the router that leads to it.
#[derive(Clone, Debug)]
pub struct Remote {
    /// In quotes, or else its LID.
    pub name: String,
    pub guid: Option<Guid>,
    pub lid: Lid,
    pub is_router: bool,
    /// Its P_Key table, or why that could not be read.
    pub pkeys: Result<Vec<PKey>, String>,
    /// What the SA says now.
    pub path: Option<PathRecord>,
    /// Whether the SA has a path if it may choose the partition, the service and the class.
    pub has_other_path: bool,
    /// Whether the SA is known to have no QoS policy, which could rule paths out.
    pub qos_is_off: bool,
    pub cached: Vec<Cached>,
    pub ipoib: Vec<Ipoib>,
    pub there: Route,
    /// Followed only if the way there is whole.
    pub back: Option<Route>,
    /// How many pings were sent and how many answered, or why none was sent.
    pub pings: Result<(u32, u32), String>,
    /// Each port of both routes, or why no counters could be read.
    pub counters: Result<Vec<PortCounters>, String>,
    /// Only for a destination that was given by its IP address.
    pub ip: Option<IpFacts>,
}

#[derive(Clone, Debug)]
pub struct PortCounters {
    pub place: Place,
    /// The other end of its cable.
    pub far: Place,
    /// Before the pings and after them, if the port answered.
    pub readings: Option<[Counters; 2]>,
}

/// How IP finds the destination.
#[derive(Clone, Debug)]
pub struct IpFacts {
    pub address: IpAddr,
    pub interface: String,
    /// Who claims the address, or why that could not be asked.
    pub neighbours: Result<Neighbours, String>,
    /// The interface's own address, and the other interface that its packets leave by.
    pub detour: Option<(IpAddr, String)>,
}

/// Each port is given by its name.
#[derive(Clone, Debug)]
pub struct Neighbours {
    /// The port in the kernel's neighbour entry, before anybody was asked.
    pub entry: Option<String>,
    /// The ports that answer ARP or neighbour discovery now.
    pub answers: Vec<String>,
}

/// An entry of ibsa's cache, and what the SA now says to the same question. `None` is "no path".
#[derive(Clone, Debug)]
pub struct Cached {
    /// What `ibsa cache flush` takes for it.
    pub address: String,
    pub age_ms: u32,
    pub kept: Option<PathRecord>,
    pub present: Option<PathRecord>,
}

/// An IPoIB interface of the local port.
#[derive(Clone, Debug)]
pub struct Ipoib {
    pub name: String,
    pub path: IpoibPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IpoibPath {
    /// debugfs does not show the interface's paths.
    Unreadable,
    None,
    Held {
        kept: (Lid, u8),
        /// The DLID and the SL that the SA gives now.
        present: Option<(Lid, u8)>,
    },
}

impl IpoibPath {
    pub fn is_outdated(self) -> bool {
        matches!(self, Self::Held { kept, present } if Some(kept) != present)
    }
}

/// The way of a packet, as far as it could be followed.
#[derive(Clone, Debug)]
pub struct Route {
    pub cables: Vec<Cable>,
    pub end: RouteEnd,
    /// Whether the switches themselves were read, and not the SA's records of them.
    pub live: bool,
}

#[derive(Clone, Debug)]
pub struct Cable {
    pub from: Place,
    pub to: Place,
    pub link: Option<Link>,
    /// What it should run at, if that is more.
    pub expected: Option<Link>,
}

/// A port of a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// In quotes, or else its LID.
    pub name: String,
    pub lid: Lid,
    pub port: u8,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.name, self.port)
    }
}

#[derive(Clone, Debug)]
pub enum RouteEnd {
    Arrives,
    Broken(Break),
    /// SMPs fail on the way, for this reason, though nearer nodes answer.
    Unreadable(String),
    /// The SA hides the rest, and SMPs do not show it, for this reason.
    Hidden(String),
}

/// Where packets are lost. A string names a node.
#[derive(Clone, Debug)]
pub enum Break {
    NoLink(Place),
    /// The port has a link that the SM has not activated.
    Inactive(Place),
    NoEntry(String),
    WrongEnd(String),
    Loop(String),
}
