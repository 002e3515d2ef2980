// SPDX-License-Identifier: GPL-2.0

//! From an IP address to a port, the way rdma_cm goes: the route gives the IPoIB interface, and
//! the neighbour's hardware address holds the GID.

use super::{
    gid_in,
    rtnetlink::{self, Link, Neighbour, Via},
    Unresolved,
};
use crate::{options::Options, port::Port, sysfs};
use anyhow::{bail, Result};
use sa::{Gid, PKey};
use std::{
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};

/// How often to look whether the neighbour has answered.
const PAUSE: Duration = Duration::from_millis(10);

/// An IPoIB interface, or a bond of them.
#[derive(Clone)]
pub struct Interface {
    pub name: String,
    pub index: u32,
    pub(super) hardware_address: Vec<u8>,
    pub(super) broadcast: Vec<u8>,
    /// The MGID of the broadcast group.
    pub group: Gid,
    pub is_up: bool,
    pub has_carrier: bool,
    pub is_bond: bool,
    /// The port's GID, or an alias of it.
    pub gid: Gid,
    /// The partition. IPoIB sets the bit of full membership, whatever the port has.
    pub pkey: PKey,
    pub port: Port,
}

/// An IP address on the link of an IPoIB interface.
#[derive(Clone)]
pub struct OnLink {
    pub address: IpAddr,
    pub interface: Interface,
    pub is_own: bool,
    /// Whether the link has been asked already, so that a failed neighbour is not asked again.
    is_solicited: bool,
}

/// The interfaces of this network namespace.
pub(super) struct Network {
    links: Vec<Link>,
    ports: Vec<Port>,
}

/// Returns whether any slot of the port's GID table holds `gid`.
fn has_alias(port: &Port, gid: Gid) -> bool {
    sysfs::gids(port).is_ok_and(|mut gids| gids.any(|(_, own)| own == gid))
}

impl Network {
    pub fn read(ports: Vec<Port>) -> Result<Self> {
        let links = rtnetlink::links()?;
        Ok(Self { links, ports })
    }

    pub fn has_ipoib(&self) -> bool {
        self.links.iter().any(|link| link.is_infiniband)
    }

    /// Returns whether a local port is in the subnet with this prefix.
    pub fn has_subnet(&self, prefix: u64) -> bool {
        self.ports.iter().any(|port| port.gid.prefix == prefix)
    }

    fn interface(&self, link: &Link) -> Option<Interface> {
        let gid = gid_in(&link.address).filter(|_| link.is_infiniband)?;
        let ports = || self.ports.iter();
        let port = ports()
            .find(|port| port.gid.guid == gid.guid)
            .or_else(|| ports().find(|port| has_alias(port, gid)))?;
        let group = gid_in(&link.broadcast)?;
        Some(Interface {
            name: link.name.clone(),
            index: link.index,
            hardware_address: link.address.clone(),
            broadcast: link.broadcast.clone(),
            group,
            is_up: link.is_up,
            has_carrier: link.has_carrier,
            is_bond: link.is_bond,
            gid,
            // The broadcast group is ff1S:401b:P_Key::ffff:ffff.
            pkey: PKey((group.prefix >> 16) as u16),
            port: port.clone(),
        })
    }

    /// Returns the IPoIB interfaces of the local ports.
    pub fn interfaces(&self) -> impl Iterator<Item = Interface> + '_ {
        self.links.iter().filter_map(|link| self.interface(link))
    }

    /// Returns the interface that packets for `peer` leave by, when they are from `source`.
    pub fn exit_for(&self, peer: IpAddr, source: IpAddr) -> Result<Option<&str>> {
        let index = rtnetlink::route(peer, Via::Source(source))?.map(|route| route.index);
        let link = self.links.iter().find(|link| Some(link.index) == index);
        Ok(link.map(|link| link.name.as_str()))
    }

    /// Finds the interface on whose link `address` lies, on a port that `options` leave in if
    /// possible. Sends no packet.
    pub fn locate(&self, address: IpAddr, zone: Option<&str>, options: &Options) -> Result<OnLink> {
        let allowed = |ipoib: &Interface| options.allow(&ipoib.port.device, ipoib.port.number);
        let routed = self.route(address, zone);
        if zone.is_some() || routed.as_ref().is_ok_and(|link| allowed(&link.interface)) {
            return routed;
        }
        // With several rails in one IP subnet, the main routing table knows only one, or none.
        let sources = rtnetlink::sources_for(address)?;
        let is_on_link = |ipoib: &Interface| sources.iter().any(|(at, _)| *at == ipoib.index);
        match self
            .interfaces()
            .find(|it| it.is_up && allowed(it) && is_on_link(it))
        {
            Some(interface) if !routed.as_ref().is_ok_and(|link| link.is_own) => Ok(OnLink {
                address,
                interface,
                is_own: false,
                is_solicited: false,
            }),
            _ => routed,
        }
    }

    fn route(&self, address: IpAddr, zone: Option<&str>) -> Result<OnLink> {
        let refuse = |why: String| {
            Unresolved::NotIpoib(format!(
                "{why}; give the peer's IPoIB address, its name or its GUID"
            ))
        };
        let through = zone.map(|zone| {
            let link = self.links.iter().find(|link| link.name == zone);
            link.map(|link| link.index)
                .ok_or_else(|| refuse(format!("there is no interface \"{zone}\"")))
        });
        let through = through.transpose()?.map_or(Via::Any, Via::Interface);
        let found = rtnetlink::route(address, through)?.and_then(|route| {
            let link = self.links.iter().find(|link| link.index == route.index)?;
            Some((route, link))
        });
        let Some((route, link)) = found else {
            bail!(refuse("this host has no route to it".into()));
        };
        let why = match self.interface(link) {
            Some(interface) if route.is_direct => {
                return Ok(OnLink {
                    address,
                    interface,
                    is_own: route.is_own,
                    is_solicited: false,
                })
            }
            Some(_) => "but to a gateway or to all hosts",
            None if link.is_infiniband => "whose port \"ibsa ports\" does not list",
            None => "which is no IPoIB interface",
        };
        bail!(refuse(format!(
            "its route leads through {}, {why}",
            link.name
        )))
    }
}

impl OnLink {
    /// Returns the interface's own address in the peer's IP subnet.
    pub fn source(&self) -> Result<Option<IpAddr>> {
        let mut sources = rtnetlink::sources_for(self.address)?.into_iter();
        Ok(sources.find_map(|(index, own)| (index == self.interface.index).then_some(own)))
    }

    /// Asks the link, unless the kernel knows the neighbour or is asking. Does not wait.
    pub(super) fn solicit(&mut self) -> Result<()> {
        let index = self.interface.index;
        if self.is_own || self.is_solicited {
            return Ok(());
        }
        if let Neighbour::Unknown = rtnetlink::neighbour(index, self.address)? {
            rtnetlink::solicit(index, self.address)?;
        }
        self.is_solicited = true;
        Ok(())
    }

    /// Returns the GID that IP packets go to, and asks the link if the kernel does not know it.
    pub fn gid(&self, timeout: Duration) -> Result<Gid> {
        let Interface { name, index, .. } = &self.interface;
        if self.is_own {
            return Ok(self.interface.gid);
        }
        let start = Instant::now();
        self.clone().solicit()?;
        let mut neighbour = rtnetlink::neighbour(*index, self.address)?;
        while matches!(neighbour, Neighbour::Pending) && start.elapsed() < timeout {
            thread::sleep(PAUSE);
            neighbour = rtnetlink::neighbour(*index, self.address)?;
        }
        let gid = match neighbour {
            Neighbour::At(hardware_address) => gid_in(&hardware_address),
            _ => None,
        };
        let silence = || {
            Unresolved::NoNeighbour(format!(
                "nobody answers for {} on {name}; check the address, and that the peer's IPoIB \
                 interface is up in partition {}, or give the peer's name or GUID",
                self.address, self.interface.pkey
            ))
        };
        Ok(gid.ok_or_else(silence)?)
    }
}
