// SPDX-License-Identifier: GPL-2.0

//! The paths that IPoIB keeps for itself, which only debugfs shows.

use super::survey::Paths;
use crate::{
    destination::{Interface, Peer},
    options::Scope,
    sysfs::hex,
    why::facts::{Ipoib, IpoibPath},
};
use anyhow::Result;
use sa::{cache::Address, Gid, Lid, PKey};
use socket2::SockRef;
use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket},
    thread,
    time::Duration,
};

/// `ip netns exec` mounts a sysfs without debugfs, which init still has.
const DEBUGFS: [&str; 2] = ["/sys/kernel/debug", "/proc/1/root/sys/kernel/debug"];

/// How often, and how far apart, to look whether IPoIB has renewed a path.
const RENEWAL_POLLS: u32 = 40;
const RENEWAL_PAUSE: Duration = Duration::from_millis(50);

/// Reads one paragraph of `ipoib/INTERFACE_path`. A path that is still being asked for has no DLID.
fn read_path(paragraph: &str) -> Option<(Gid, (Lid, u8))> {
    let field = |key| {
        let mut lines = paragraph.lines();
        Some(lines.find_map(|line| line.trim().strip_prefix(key))?.trim())
    };
    let gid = field("GID:")?.parse::<Ipv6Addr>().ok()?.into();
    Some((
        gid,
        (Lid(hex(field("DLID:")?)?), field("SL:")?.parse().ok()?),
    ))
}

fn held(paths: &mut Paths<'_>, name: &str, names: &[Address], pkey: PKey) -> Result<IpoibPath> {
    let read = |root| fs::read_to_string(format!("{root}/ipoib/{name}_path")).ok();
    let Some(table) = DEBUGFS.into_iter().find_map(read) else {
        return Ok(IpoibPath::Unreadable);
    };
    let is_it = |gid: Gid| {
        let same = |&name| matches!(name, Address::Gid(name) if gid.answers(name));
        names.iter().any(same)
    };
    let mut entries = table.split("\n\n").filter_map(read_path);
    let Some((gid, kept)) = entries.find(|&(gid, _)| is_it(gid)) else {
        return Ok(IpoibPath::None);
    };
    let scope = Scope {
        pkey: Some(pkey),
        ..Scope::default()
    };
    let present = paths.present(Address::Gid(gid), &scope)?;
    let present = present.map(|path| (path.dlid, path.sl));
    Ok(IpoibPath::Held { kept, present })
}

/// Sends an empty datagram to the peer's discard port.
fn nudge(address: IpAddr, interface: &Interface) -> Option<()> {
    const DISCARD: u16 = 9;
    let (any, peer): (IpAddr, SocketAddr) = match address {
        IpAddr::V4(address) => (Ipv4Addr::UNSPECIFIED.into(), (address, DISCARD).into()),
        IpAddr::V6(address) => {
            let peer = SocketAddrV6::new(address, DISCARD, 0, interface.index);
            (Ipv6Addr::UNSPECIFIED.into(), peer.into())
        }
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    // With two rails in one IP subnet, the routing table may choose the other.
    (SockRef::from(&socket).bind_device(Some(interface.name.as_bytes()))).ok()?;
    socket.send_to(&[], peer).ok().map(drop)
}

/// Returns each of the port's interfaces, with its path to the port that has these `names`.
pub fn interfaces(
    paths: &mut Paths<'_>,
    peer: &Peer,
    names: &[Address],
    all: &[Interface],
) -> Result<Vec<Ipoib>> {
    let mut interfaces = Vec::new();
    // A bond's paths are its members'.
    for interface in all.iter().filter(|interface| !interface.is_bond) {
        let name = interface.name.clone();
        let pkey = interface.pkey;
        let mut path = held(paths, &name, names, pkey)?;
        // After a port event IPoIB renews a path with the next packet, and debugfs does not show
        // that it is going to.
        let ip = peer.ipoib().filter(|_| path.is_outdated());
        if ip.and_then(|(address, ip)| nudge(address, ip)).is_some() {
            for _ in 0..RENEWAL_POLLS {
                thread::sleep(RENEWAL_PAUSE);
                path = held(paths, &name, names, pkey)?;
                if !path.is_outdated() {
                    break;
                }
            }
        }
        interfaces.push(Ipoib { name, path });
    }
    Ok(interfaces)
}
