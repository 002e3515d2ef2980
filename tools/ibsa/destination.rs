// SPDX-License-Identifier: GPL-2.0

//! From what the user typed to a port. A [`Destination`] is the text, and a [`Resolver`] finds the
//! [`Target`] that it stands for.

use crate::address::{Target, NOT_A_PORT};
use sa::{Gid, Guid};
use std::{fmt, net::IpAddr, str::FromStr};

mod ipoib;
pub mod list;
mod name;
mod name_map;
mod neighbours;
mod nodes;
mod resolver;
mod rtnetlink;

pub use ipoib::{Interface, OnLink};
pub use list::List;
pub use name::Name;
pub use name_map::NameMap;
pub use neighbours::Claims;
pub use nodes::Nodes;
pub use resolver::{Peer, Resolver};

/// A destination, as far as its spelling tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A GUID may turn out to be a node's, and a GID of no local subnet an IPv6 address.
    Port(Target),
    /// With the interface that follows a `%`.
    Ip(IpAddr, Option<String>),
    Name(Name),
}

/// Why a destination stands for no one port. Each holds a sentence with the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// Nothing that this port can see has the name.
    Unknown(String),
    /// Several ports have it. With their GUIDs, if they are few enough to be one host's.
    Ambiguous(String, Vec<Guid>),
    /// The IP address is on the link of no IPoIB interface.
    NotIpoib(String),
    /// Nobody on that link answers for it.
    NoNeighbour(String),
}

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unknown(why)
        | Self::Ambiguous(why, _)
        | Self::NotIpoib(why)
        | Self::NoNeighbour(why)) = self;
        f.write_str(why)
    }
}

impl std::error::Error for Unresolved {}

/// Returns the GID in an IPoIB hardware address, where flags and a QPN precede it (RFC 4391).
fn gid_in(hardware_address: &[u8]) -> Option<Gid> {
    let gid = hardware_address.get(4..)?.try_into().ok()?;
    Some(Gid::from_bytes(gid))
}

fn read_hardware_address(text: &str) -> Option<Gid> {
    let byte = |pair: &str| {
        let digits = pair.len() == 2 && !pair.starts_with('+');
        u8::from_str_radix(pair, 16).ok().filter(|_| digits)
    };
    let bytes: Option<Vec<_>> = text.split([':', '-']).map(byte).collect();
    gid_in(&bytes?)
}

/// Reads an address as `ip` prints it or `ping` takes it.
fn read_ip(text: &str) -> Option<(IpAddr, Option<String>)> {
    let text = match text.split_once('/') {
        Some((address, length)) => length.parse::<u8>().ok().map(|_| address)?,
        None => text,
    };
    let bracketed = text.strip_prefix('[').and_then(|t| t.strip_suffix(']'));
    let text = bracketed.unwrap_or(text);
    let (address, zone) = match text.split_once('%') {
        Some((address, zone)) => (address, Some(zone.to_owned())),
        None => (text, None),
    };
    Some((address.parse::<IpAddr>().ok()?.to_canonical(), zone))
}

/// Returns whether `text` was meant as a number or an address, so that a slip in one is reported
/// as such and costs the SA nothing.
fn is_numeric(text: &str) -> bool {
    let grouped = text.chars().all(|c| c == ':' || c.is_ascii_hexdigit());
    !text.contains(char::is_alphabetic)
        || ["0x", "0X"].iter().any(|prefix| text.starts_with(prefix))
        || text.contains("::")
        || grouped && text.contains(':')
}

/// Returns the host in what Lustre, NFS and others print: `ADDRESS@o2ib`, `server:/path`,
/// `host:port` or a URL.
fn host_in(text: &str) -> Result<&str, String> {
    let authority = (text.split_once("://")).and_then(|(_, rest)| rest.split('/').next());
    let text = authority.filter(|host| !host.is_empty()).unwrap_or(text);
    let text = text.split_once(":/").map_or(text, |(server, _)| server);
    if let Some((address, network)) = text.split_once('@') {
        let is_network = ["o2ib", "tcp"].contains(&network.trim_end_matches(char::is_numeric));
        let form = "expected a Lustre NID such as 192.0.2.7@o2ib, or a name without @";
        return is_network.then_some(address).ok_or_else(|| form.into());
    }
    let has_port = |&(host, port): &(&str, &str)| {
        let is_host = host.ends_with(']') || !host.contains(':') && host.parse::<u64>().is_err();
        is_host && port.parse::<u16>().is_ok()
    };
    Ok((text.rsplit_once(':').filter(has_port)).map_or(text, |(host, _)| host))
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_quoted = name::unquote(text) != text.trim();
        let mut text = name::unquote(text);
        let is_word = !is_quoted && !text.contains(char::is_whitespace);
        // An IPv6 network such as 2001:db8::/64 has ":/" too.
        if is_word && read_ip(text).is_none() {
            text = host_in(text)?;
        }
        if let Some(gid) = read_hardware_address(text) {
            return Target::of_gid(gid).map(Self::Port);
        }
        match (text.parse::<Target>(), read_ip(text)) {
            (_, Some((ip, _))) if ip.is_multicast() => Err(NOT_A_PORT.into()),
            (_, Some((ip, zone))) if ip.is_ipv4() => Ok(Self::Ip(ip, zone)),
            (Ok(target), _) => Ok(Self::Port(target)),
            (_, Some((ip, zone))) if text.contains(['%', '/', '[']) => Ok(Self::Ip(ip, zone)),
            (Err(complaint), _) if is_numeric(text) => Err(complaint),
            // Of descriptions, only a managed switch's has a colon, after a semicolon.
            _ if is_word && text.contains(':') && !text.contains(';') => {
                Err("expected host:port or server:/path, or a description in quotes".into())
            }
            _ => Ok(Self::Name(Name::new(text))),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(target) => target.fmt(f),
            Self::Ip(ip, None) => ip.fmt(f),
            Self::Ip(ip, Some(zone)) => write!(f, "{ip}%{zone}"),
            Self::Name(name) => name.fmt(f),
        }
    }
}
