// SPDX-License-Identifier: GPL-2.0

//! The kernel's interfaces, routes and neighbours, in the caller's network namespace.

use anyhow::{Context, Result};
use netlink_packet_core::{
    ErrorBuffer, NetlinkBuffer, NetlinkMessage, Parseable, NLMSG_DONE, NLMSG_ERROR, NLM_F_ACK,
    NLM_F_CREATE, NLM_F_DUMP, NLM_F_REPLACE, NLM_F_REQUEST,
};
use netlink_packet_route::{
    address::{AddressAttribute, AddressMessage, AddressMessageBuffer},
    link::{LinkMessage, LinkMessageBuffer},
    neighbour::{
        NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourMessageBuffer,
        NeighbourState,
    },
    route::{RouteAttribute, RouteFlags, RouteMessage, RouteMessageBuffer, RouteType},
    AddressFamily, RouteNetlinkMessage as Request,
};
use netlink_sys::{protocols::NETLINK_ROUTE, Socket};
use std::{io, net::IpAddr};

/// A network interface.
#[derive(Default)]
pub struct Link {
    pub index: u32,
    pub name: String,
    pub address: Vec<u8>,
    pub broadcast: Vec<u8>,
    pub is_infiniband: bool,
    pub is_up: bool,
    pub has_carrier: bool,
    pub is_bond: bool,
}

/// How the kernel reaches an address.
pub struct Route {
    /// The interface that packets leave by, or that has the address.
    pub index: u32,
    pub is_own: bool,
    /// Whether the address is one host's, on the interface's own link.
    pub is_direct: bool,
}

/// The kernel's answer: the payloads of its replies, or its errno.
type Answer = Result<Vec<Vec<u8>>, io::Error>;

fn ask(request: Request, flags: u16) -> Result<Answer> {
    let mut message = NetlinkMessage::from(request);
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE).context("cannot open a netlink socket")?;
    socket.send(&bytes, 0)?;

    let mut replies = Vec::new();
    loop {
        let (datagram, _) = socket.recv_from_full()?;
        let mut rest = datagram.as_slice();
        while !rest.is_empty() {
            let reply = NetlinkBuffer::new_checked(rest)?;
            match reply.message_type() {
                NLMSG_DONE => return Ok(Ok(replies)),
                NLMSG_ERROR => {
                    let code = ErrorBuffer::new_checked(reply.payload())?.code();
                    let error = code.map(|code| io::Error::from_raw_os_error(-code.get()));
                    return Ok(error.map_or(Ok(replies), Err));
                }
                _ => replies.push(reply.payload().to_vec()),
            }
            let length = (reply.length() as usize).next_multiple_of(4);
            rest = rest.get(length..).unwrap_or_default();
        }
    }
}

fn family(address: IpAddr) -> AddressFamily {
    match address {
        IpAddr::V4(_) => AddressFamily::Inet,
        IpAddr::V6(_) => AddressFamily::Inet6,
    }
}

/// Reads only the attributes that matter, since a new kernel may have changed any of the others.
fn read_link(reply: &[u8]) -> Result<Link> {
    let buffer = LinkMessageBuffer::new_checked(reply)?;
    let mut link = Link {
        index: buffer.link_index(),
        is_infiniband: buffer.link_layer_type() == libc::ARPHRD_INFINIBAND,
        is_up: buffer.flags() & libc::IFF_UP as u32 != 0,
        has_carrier: buffer.flags() & libc::IFF_LOWER_UP as u32 != 0,
        is_bond: buffer.flags() & libc::IFF_MASTER as u32 != 0,
        ..Link::default()
    };
    for attribute in buffer.attributes() {
        let attribute = attribute?;
        let value = attribute.value();
        match attribute.kind() {
            libc::IFLA_ADDRESS => link.address = value.into(),
            libc::IFLA_BROADCAST => link.broadcast = value.into(),
            libc::IFLA_IFNAME => link.name = String::from_utf8_lossy(value).replace('\0', ""),
            _ => {}
        }
    }
    Ok(link)
}

pub fn links() -> Result<Vec<Link>> {
    let replies = ask(Request::GetLink(LinkMessage::default()), NLM_F_DUMP)?;
    let replies = replies.context("cannot list the network interfaces")?;
    replies.iter().map(|reply| read_link(reply)).collect()
}

/// Returns the index and the address of each interface whose IP subnet has `peer`.
pub fn sources_for(peer: IpAddr) -> Result<Vec<(u32, IpAddr)>> {
    let bits = |address: IpAddr| match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    };
    let mut question = AddressMessage::default();
    question.header.family = family(peer);
    let replies = ask(Request::GetAddress(question), NLM_F_DUMP)?;
    let mut sources = Vec::new();
    for reply in replies.context("cannot list the IP addresses")? {
        let message = AddressMessage::parse(&AddressMessageBuffer::new_checked(&reply)?)?;
        for attribute in message.attributes {
            if let AddressAttribute::Address(own) = attribute {
                let common = (bits(own) ^ bits(peer)).leading_zeros();
                if own.is_ipv4() == peer.is_ipv4() && common >= message.header.prefix_len.into() {
                    sources.push((message.header.index, own));
                }
            }
        }
    }
    Ok(sources)
}

/// What narrows the choice of a route, beside its destination.
#[derive(Clone, Copy)]
pub enum Via {
    Any,
    Interface(u32),
    Source(IpAddr),
}

fn get_route(to: IpAddr, through: Via, flags: RouteFlags) -> Result<Option<RouteMessage>> {
    let mut question = RouteMessage::default();
    question.header.address_family = family(to);
    question.header.flags = flags;
    question.attributes = vec![RouteAttribute::Destination(to.into())];
    question.attributes.extend(match through {
        Via::Any => None,
        Via::Interface(index) => Some(RouteAttribute::Oif(index)),
        Via::Source(address) => Some(RouteAttribute::Source(address.into())),
    });
    // Each kind of missing or forbidding route has an errno of its own.
    let replies = ask(Request::GetRoute(question), NLM_F_ACK)?.unwrap_or_default();
    let read = |reply: &Vec<u8>| RouteMessage::parse(&RouteMessageBuffer::new_checked(reply)?);
    Ok(replies.first().map(read).transpose()?)
}

/// Returns the route to an address, if there is one.
pub fn route(to: IpAddr, through: Via) -> Result<Option<Route>> {
    let mut found = get_route(to, through, RouteFlags::empty())?;
    let is_own = found.as_ref().map(|route| route.header.kind) == Some(RouteType::Local);
    if is_own {
        // Packets go through lo, and only the table's entry names the interface.
        found = get_route(to, through, RouteFlags::FibMatch)?;
    }
    Ok(found.map(|found| {
        let mut route = Route {
            index: 0,
            is_own,
            is_direct: is_own || found.header.kind == RouteType::Unicast,
        };
        for attribute in found.attributes {
            match attribute {
                RouteAttribute::Oif(index) => route.index = index,
                RouteAttribute::Gateway(_) | RouteAttribute::Via(_) => route.is_direct = false,
                _ => {}
            }
        }
        route
    }))
}

fn neighbour_at(index: u32, address: IpAddr) -> NeighbourMessage {
    let mut message = NeighbourMessage::default();
    message.header.family = family(address);
    message.header.ifindex = index;
    message.attributes = vec![NeighbourAttribute::Destination(match address {
        IpAddr::V4(address) => address.into(),
        IpAddr::V6(address) => address.into(),
    })];
    message
}

/// What the kernel knows of a neighbour.
pub enum Neighbour {
    At(Vec<u8>),
    /// It is being asked for.
    Pending,
    Unknown,
}

pub fn neighbour(index: u32, address: IpAddr) -> Result<Neighbour> {
    let question = Request::GetNeighbour(neighbour_at(index, address));
    let replies = match ask(question, NLM_F_ACK)? {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Neighbour::Unknown),
        replies => replies.context("cannot read the table of neighbours")?,
    };
    let reply = replies.first().context("the kernel sent no neighbour")?;
    let buffer = NeighbourMessageBuffer::new_checked(reply)?;
    for attribute in buffer.attributes() {
        let attribute = attribute?;
        if attribute.kind() == libc::NDA_LLADDR {
            return Ok(Neighbour::At(attribute.value().into()));
        }
    }
    Ok(match buffer.state() {
        libc::NUD_INCOMPLETE => Neighbour::Pending,
        _ => Neighbour::Unknown,
    })
}

/// Has the kernel start ARP or neighbour discovery, as a first packet would.
pub fn solicit(index: u32, address: IpAddr) -> Result<()> {
    let mut message = neighbour_at(index, address);
    message.header.flags = NeighbourFlags::Use;
    match ask(Request::NewNeighbour(message), NLM_F_ACK | NLM_F_CREATE)? {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            anyhow::bail!("no permission; run it as root, or with CAP_NET_ADMIN")
        }
        outcome => outcome.map(drop).context("cannot ask for the neighbour"),
    }
}

/// Gives a neighbour this hardware address, which the kernel verifies when it is next used.
pub fn restore(index: u32, address: IpAddr, hardware_address: &[u8]) -> Result<()> {
    let mut message = neighbour_at(index, address);
    message.header.state = NeighbourState::Stale;
    (message.attributes).push(NeighbourAttribute::LinkLocalAddress(
        hardware_address.into(),
    ));
    let outcome = ask(Request::NewNeighbour(message), NLM_F_ACK | NLM_F_REPLACE)?;
    outcome.map(drop).context("cannot restore the neighbour")
}
