// SPDX-License-Identifier: GPL-2.0

//! What was seen on the way to a peer. Each fact holds those that could only be sought after it.

use crate::route::Link;
use sa::{
    record::{PathRecord, PortInfo},
    Guid, Lid, PKey,
};

#[derive(Clone, Debug)]
pub struct Facts {
    pub port: LocalPort,
    /// The partition that was asked about.
    pub pkey: Option<PKey>,
    pub sa: Sa,
}

#[derive(Clone, Debug)]
pub struct LocalPort {
    pub device: String,
    pub number: u32,
    pub state: u8,
    /// Whether somebody has turned its link off.
    pub disabled: bool,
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
    /// The local port is outside the partition, so it does not matter.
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
#[derive(Clone, Debug)]
pub struct Place {
    /// In quotes, or else its LID.
    pub name: String,
    pub lid: Lid,
    pub port: u8,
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
