// SPDX-License-Identifier: GPL-2.0

//! LIDs, GUIDs, GIDs and P_Keys.

use core::{fmt, net::Ipv6Addr};

/// A local identifier: a port's address within its subnet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lid(pub u16);

impl Lid {
    /// The last LID that a port can have.
    pub const LAST_UNICAST: Self = Self(0xbfff);
    /// The LID that every port accepts.
    pub const PERMISSIVE: Self = Self(0xffff);

    /// Returns whether a port can have this LID.
    #[inline]
    pub const fn is_unicast(self) -> bool {
        self.0 != 0 && self.0 <= Self::LAST_UNICAST.0
    }

    /// Returns whether this LID names a multicast group.
    #[inline]
    pub const fn is_multicast(self) -> bool {
        self.0 > Self::LAST_UNICAST.0 && self.0 != Self::PERMISSIVE.0
    }
}

impl fmt::Display for Lid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A LID mask control: a port answers to 2^LMC consecutive LIDs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lmc(u8);

impl Lmc {
    /// Takes the three bits that the field has on the wire.
    #[inline]
    pub const fn new(bits: u8) -> Self {
        Self(bits & 7)
    }

    /// Returns the count, from 0 to 7.
    #[inline]
    pub const fn get(self) -> u8 {
        self.0
    }

    /// Returns the bits of a LID that choose among the port's LIDs.
    #[inline]
    pub const fn path_mask(self) -> u8 {
        !u8::MAX.wrapping_shl(self.0 as u32)
    }
}

/// A globally unique identifier of a node or a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    /// Where the SA listens for ports that must send it a GRH.
    pub const SA_WELL_KNOWN: Self = Self(0x0200_0000_0000_0002);
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

/// A global identifier: a port's or a multicast group's address across subnets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gid {
    /// The upper half: for a port, its subnet's prefix.
    pub prefix: u64,
    /// The lower half: for a port, its GUID or an alias.
    pub guid: Guid,
}

impl Gid {
    /// The all-zero GID, which also marks an empty slot of a GID table.
    pub const ZERO: Self = Self::new(0, Guid(0));
    /// The default subnet prefix, which names the local subnet whatever its own prefix is.
    pub const LINK_LOCAL: u64 = 0xfe80 << 48;

    /// Joins a subnet prefix and a GUID.
    #[inline]
    pub const fn new(prefix: u64, guid: Guid) -> Self {
        Self { prefix, guid }
    }

    /// Reads a GID in network order.
    #[inline]
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        let value = u128::from_be_bytes(bytes);
        Self::new((value >> 64) as u64, Guid(value as u64))
    }

    /// Returns the GID in network order.
    #[inline]
    pub const fn to_bytes(self) -> [u8; 16] {
        (((self.prefix as u128) << 64) | self.guid.0 as u128).to_be_bytes()
    }

    /// Returns whether this GID, from an SA's reply, matches the GID that was `asked` for. An SA
    /// answers a link-local GID with the port's global GID.
    #[inline]
    pub fn answers(self, asked: Self) -> bool {
        self.guid == asked.guid && [self.prefix, Self::LINK_LOCAL].contains(&asked.prefix)
    }

    /// Returns whether this GID names a multicast group.
    #[inline]
    pub const fn is_multicast(self) -> bool {
        self.prefix >> 56 == 0xff
    }
}

impl From<Ipv6Addr> for Gid {
    fn from(address: Ipv6Addr) -> Self {
        Self::from_bytes(address.octets())
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.to_bytes()).fmt(f)
    }
}

/// A partition key: the membership bit, set for a full member, and a 15-bit partition number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PKey(pub u16);

impl PKey {
    /// Full membership of the default partition.
    pub const DEFAULT: Self = Self(0xffff);

    /// Returns the partition's number, which is the same for full and limited members.
    #[inline]
    pub const fn partition(self) -> u16 {
        self.0 & 0x7fff
    }

    /// Returns whether both keys name one partition.
    #[inline]
    pub const fn same_partition(self, other: Self) -> bool {
        self.partition() == other.partition()
    }

    /// Returns whether the membership bit says "full".
    pub const fn is_full(self) -> bool {
        self.0 != self.partition()
    }
}

impl fmt::Display for PKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x}", self.0)
    }
}
