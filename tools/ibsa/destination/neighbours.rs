// SPDX-License-Identifier: GPL-2.0

//! Asks an IPoIB link who has an IP address, and hears every answer. The kernel keeps only the
//! first, and asks again only when it doubts that one.

use super::{
    gid_in,
    rtnetlink::{self, Neighbour},
    Interface, OnLink,
};
use anyhow::{Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::retry_on_intr,
    net::{self, eth, ipproto, AddressFamily, RecvFlags, SendFlags, SocketType},
};
use sa::Gid;
use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV6},
    os::fd::{AsRawFd, OwnedFd},
    time::{Duration, Instant},
};

/// The length of an IPoIB hardware address (RFC 4391).
const ADDRESS_LEN: usize = 20;
/// An ARP packet's start: InfiniBand, IPv4, the lengths of their addresses, and half an operation.
const ARP_START: [u8; 7] = [0, 32, 8, 0, ADDRESS_LEN as u8, 4, 0];
const NEIGHBOUR_SOLICITATION: u8 = 135;
const NEIGHBOUR_ADVERTISEMENT: u8 = 136;

/// How long each round listens, and how many rounds there are while nobody answers.
const ROUND: Duration = Duration::from_millis(700);
const ROUNDS: u32 = 3;

/// Who claims an IP address.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    /// The port in the kernel's neighbour entry.
    pub entry: Option<Gid>,
    /// The ports that answer now.
    pub answers: Vec<Gid>,
}

/// `struct sockaddr_ll`, with room for an IPoIB address.
#[repr(C)]
struct LinkAddress {
    family: u16,
    protocol: [u8; 2],
    index: u32,
    hardware_type: u16,
    packet_type: u8,
    length: u8,
    address: [u8; ADDRESS_LEN],
}

#[expect(unsafe_code)] // No safe call takes a hardware address of 20 bytes.
fn send_arp(socket: &OwnedFd, index: u32, to: &[u8], packet: &[u8]) -> Result<()> {
    let to = LinkAddress {
        family: libc::AF_PACKET as u16,
        protocol: (libc::ETH_P_ARP as u16).to_be_bytes(),
        index,
        hardware_type: libc::ARPHRD_INFINIBAND,
        packet_type: 0,
        length: ADDRESS_LEN as u8,
        address: to.try_into()?,
    };
    // SAFETY: sendto() only reads the packet and the address, within the lengths that it is given,
    // and both outlive the call.
    let sent = unsafe {
        libc::sendto(
            socket.as_raw_fd(),
            packet.as_ptr().cast(),
            packet.len(),
            0,
            (&raw const to).cast(),
            size_of::<LinkAddress>() as u32,
        )
    };
    match sent {
        0.. => Ok(()),
        _ => Err(io::Error::last_os_error().into()),
    }
}

/// A question for one address: by ARP, or by IPv6 neighbour discovery.
enum Inquiry {
    Arp { source: Ipv4Addr, peer: Ipv4Addr },
    Discovery { peer: Ipv6Addr },
}

impl Inquiry {
    fn open(&self) -> io::Result<OwnedFd> {
        if let Self::Arp { .. } = self {
            return Ok(net::socket(
                AddressFamily::PACKET,
                SocketType::DGRAM,
                Some(eth::ARP),
            )?);
        }
        let socket = net::socket(AddressFamily::INET6, SocketType::RAW, Some(ipproto::ICMPV6))?;
        // Neighbours ignore a solicitation that a router may have passed on (RFC 4861).
        net::sockopt::set_ipv6_unicast_hops(&socket, Some(255))?;
        net::sockopt::set_ipv6_multicast_hops(&socket, 255)?;
        Ok(socket)
    }

    /// Asks all hosts, or only the one with the hardware address `known`.
    fn send(&self, socket: &OwnedFd, from: &Interface, known: Option<&[u8]>) -> Result<()> {
        let own = from.hardware_address.as_slice();
        match self {
            Self::Arp { source, peer } => {
                let (source, peer) = (source.octets(), peer.octets());
                let packet = [&ARP_START, &[1][..], own, &source, &[0; ADDRESS_LEN], &peer];
                let to = known.unwrap_or(&from.broadcast);
                send_arp(socket, from.index, to, &packet.concat())
            }
            Self::Discovery { peer } => {
                let start = [NEIGHBOUR_SOLICITATION, 0, 0, 0, 0, 0, 0, 0];
                // The option "source link-layer address", of three words with its padding.
                let packet = [&start[..], &peer.octets(), &[1, 3, 0, 0], own].concat();
                let group = (0xff02 << 112) | (0x1ff << 24) | (peer.to_bits() & 0xff_ffff);
                let to = known.map_or(Ipv6Addr::from_bits(group), |_| *peer);
                let to = SocketAddrV6::new(to, 0, 0, from.index);
                Ok(net::sendto(socket, &packet, SendFlags::empty(), &to).map(drop)?)
            }
        }
    }

    /// Returns the GID of the port that claims the address in `packet`.
    fn claimant(&self, packet: &[u8], own: &Interface) -> Option<Gid> {
        let hardware_address = match self {
            Self::Arp { peer, .. } => {
                let reply = packet.strip_prefix(&ARP_START)?.strip_prefix(&[2])?;
                let (sender, rest) = reply.split_at_checked(ADDRESS_LEN)?;
                // The socket hears every interface.
                let receiver = rest.strip_prefix(&peer.octets())?.get(1..ADDRESS_LEN)?;
                (Some(receiver) == own.hardware_address.get(1..)).then_some(sender)?
            }
            Self::Discovery { peer } => {
                let target = packet.strip_prefix(&[NEIGHBOUR_ADVERTISEMENT])?.get(7..)?;
                let option = target.strip_prefix(&peer.octets())?;
                option.strip_prefix(&[2, 3, 0, 0])?.get(..ADDRESS_LEN)?
            }
        };
        gid_in(hardware_address)
    }
}

impl OnLink {
    fn entry(&self) -> Result<Option<Vec<u8>>> {
        Ok(
            match rtnetlink::neighbour(self.interface.index, self.address)? {
                Neighbour::At(hardware_address) => Some(hardware_address),
                _ => None,
            },
        )
    }

    /// Asks who has the address. The kernel hears the answers too, and so mends an entry whose port
    /// no longer answers.
    pub fn claims(&self) -> Result<Claims> {
        let inquiry = match (self.source()?, self.address) {
            (_, IpAddr::V6(peer)) => Inquiry::Discovery { peer },
            (Some(IpAddr::V4(source)), IpAddr::V4(peer)) => Inquiry::Arp { source, peer },
            _ => anyhow::bail!("{} has no address in that subnet", self.interface.name),
        };
        let socket = inquiry.open().context("cannot open a raw socket")?;
        let known = self.entry()?;
        let mut claims = Claims {
            entry: known.as_deref().and_then(gid_in),
            answers: Vec::new(),
        };
        for round in 0..ROUNDS {
            inquiry.send(&socket, &self.interface, None)?;
            // A host that the SM has dropped from the broadcast group still answers directly.
            if round > 0 && known.is_some() {
                inquiry.send(&socket, &self.interface, known.as_deref())?;
            }
            let end = Instant::now() + ROUND;
            while let Some(left) = end.checked_duration_since(Instant::now()) {
                let left = left.try_into()?;
                let mut file = [PollFd::new(&socket, PollFlags::IN)];
                if retry_on_intr(|| poll(&mut file, Some(&left)))? > 0 {
                    let mut packet = [0; 128];
                    let (length, _) = net::recv(&socket, &mut packet, RecvFlags::empty())?;
                    let claimant = inquiry.claimant(&packet[..length], &self.interface);
                    let claimant = claimant.filter(|gid| !claims.answers.contains(gid));
                    claims.answers.extend(claimant);
                }
            }
            if !claims.answers.is_empty() {
                break;
            }
        }
        // Of two ports that answer, the kernel may just have taken the wrong one.
        let still_answers = (claims.entry).is_some_and(|gid| claims.answers.contains(&gid));
        if let Some(known) = known.filter(|_| still_answers) {
            if self.entry()?.as_deref().and_then(gid_in) != claims.entry {
                rtnetlink::restore(self.interface.index, self.address, &known)?;
            }
        }
        Ok(claims)
    }
}
