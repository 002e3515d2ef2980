// SPDX-License-Identifier: GPL-2.0

//! The paths that IPoIB keeps for itself, which only debugfs shows.

use super::survey::Paths;
use crate::{
    destination::Peer,
    options::Scope,
    sysfs::hex,
    why::facts::{Ipoib, IpoibPath},
};
use anyhow::Result;
use sa::{cache::Address, Gid, Guid, Lid, PKey};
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

fn attribute(interface: &str, name: &str) -> Option<String> {
    fs::read_to_string(format!("/sys/class/net/{interface}/{name}")).ok()
}

/// Returns the GID in one of an IPoIB interface's hardware addresses, behind flags and a QPN.
fn gid(interface: &str, address: &str) -> Option<Gid> {
    let digits = attribute(interface, address)?.trim().replace(':', "");
    let gid = digits.get(8..).filter(|gid| gid.len() == 32)?;
    Some(Ipv6Addr::from(u128::from_str_radix(gid, 16).ok()?).into())
}

/// Returns the port's GUID and the partition of an IPoIB interface that is up. A bond's paths are
/// its members'.
fn membership(interface: &str) -> Option<(Guid, PKey)> {
    // A child that "ip link add" made has no file "pkey". The group is ff1S:401b:P_Key::ffff:ffff.
    let pkey = PKey((gid(interface, "broadcast")?.prefix >> 16) as u16);
    let is_up = i32::from(hex(&attribute(interface, "flags")?)?) & libc::IFF_UP != 0;
    let is_bond = attribute(interface, "bonding/mode").is_some();
    (is_up && !is_bond).then_some((gid(interface, "address")?.guid, pkey))
}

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
fn nudge(address: IpAddr, interface: &str) -> Option<()> {
    const DISCARD: u16 = 9;
    let (any, peer): (IpAddr, SocketAddr) = match address {
        IpAddr::V4(address) => (Ipv4Addr::UNSPECIFIED.into(), (address, DISCARD).into()),
        IpAddr::V6(address) => {
            let zone = attribute(interface, "ifindex")?.trim().parse().ok()?;
            let peer = SocketAddrV6::new(address, DISCARD, 0, zone);
            (Ipv6Addr::UNSPECIFIED.into(), peer.into())
        }
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.send_to(&[], peer).ok().map(drop)
}

/// Returns the port's interfaces within `scope`, with their paths to the port that has these `names`.
pub fn interfaces(
    paths: &mut Paths<'_>,
    peer: &Peer,
    names: &[Address],
    scope: &Scope,
) -> Result<Vec<Ipoib>> {
    let all = fs::read_dir("/sys/class/net")
        .into_iter()
        .flatten()
        .flatten();
    let mut all = Vec::from_iter(all.filter_map(|entry| entry.file_name().into_string().ok()));
    all.sort();
    let own = peer.ipoib().map_or(peer.client.port.gid, |(_, ip)| ip.gid);
    let mut interfaces = Vec::new();
    for name in all {
        let Some((_, pkey)) = membership(&name).filter(|&(guid, pkey)| {
            guid == own.guid && scope.pkey.is_none_or(|wanted| wanted.same_partition(pkey))
        }) else {
            continue;
        };
        let mut path = held(paths, &name, names, pkey)?;
        // After a port event IPoIB renews a path with the next packet, and debugfs does not show
        // that it is going to.
        let ip = peer.ipoib().filter(|_| path.is_outdated());
        if ip
            .and_then(|(address, ip)| nudge(address, &ip.name))
            .is_some()
        {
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
