// SPDX-License-Identifier: GPL-2.0

//! From an IP address to a port, the way rdma_cm goes: the route gives the IPoIB interface, and
//! the neighbour's hardware address holds the GID.

use super::{
    gid_in,
    rtnetlink::{self, Link, Neighbour},
    Unresolved,
};
use crate::{port::Port, sysfs};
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
    index: u32,
    /// The port's GID, or an alias of it.
    pub gid: Gid,
    /// The partition. IPoIB sets the bit of full membership, whatever the port has.
    pub pkey: PKey,
    pub port: Port,
}

/// An IP address on the link of an IPoIB interface.
#[derive(Clone)]
pub(super) struct OnLink {
    pub address: IpAddr,
    pub interface: Interface,
    is_own: bool,
}

/// The interfaces of this network namespace.
pub(super) struct Network {
    links: Vec<Link>,
    ports: Vec<Port>,
}

/// Returns whether any slot of the port's GID table holds `gid`.
fn has_alias(port: &Port, gid: Gid) -> bool {
    sysfs::gids(port).is_ok_and(|mut gids| gids.any(|own| own == gid))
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
        Some(Interface {
            name: link.name.clone(),
            index: link.index,
            gid,
            // The broadcast group is ff1S:401b:P_Key::ffff:ffff.
            pkey: PKey((gid_in(&link.broadcast)?.prefix >> 16) as u16),
            port: port.clone(),
        })
    }

    /// Finds the interface on whose link `address` lies. Sends no packet.
    pub fn locate(&self, address: IpAddr, zone: Option<&str>) -> Result<OnLink> {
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
        let found = rtnetlink::route(address, through.transpose()?)?.and_then(|route| {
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
    /// Returns the GID that IP packets go to, and asks the link if the kernel does not know it.
    pub fn gid(&self, timeout: Duration) -> Result<Gid> {
        let Interface { name, index, .. } = &self.interface;
        if self.is_own {
            return Ok(self.interface.gid);
        }
        let start = Instant::now();
        let mut neighbour = rtnetlink::neighbour(*index, self.address)?;
        if matches!(neighbour, Neighbour::Unknown) {
            rtnetlink::solicit(*index, self.address)?;
            neighbour = Neighbour::Pending;
        }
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
