// SPDX-License-Identifier: GPL-2.0

//! Rates, MTUs, and their selectors in queries.

use core::cmp::Ordering;

/// The Mb/s of each rate code. Codes were assigned as link speeds appeared, so they are not sorted.
const MBPS: [u32; 26] = [
    0, 0, 2_500, 10_000, 30_000, 5_000, 20_000, 40_000, 60_000, 80_000, 120_000, 14_000, 56_000,
    112_000, 168_000, 25_000, 100_000, 200_000, 300_000, 28_000, 50_000, 400_000, 600_000, 800_000,
    1_200_000, 1_600_000,
];

/// A rate code. A code that is newer than this crate passes through unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rate(pub u8);

impl Rate {
    /// Returns the code of a nominal rate.
    pub fn from_mbps(mbps: u32) -> Option<Self> {
        (0..=MBPS.len() as u8)
            .map(Self)
            .find(|rate| rate.mbps() == Some(mbps))
    }

    /// Returns the nominal rate, if the code is known.
    pub fn mbps(self) -> Option<u32> {
        MBPS.get(usize::from(self.0)).copied().filter(|&m| m != 0)
    }

    /// Compares nominal rates. An unknown code is comparable only to itself.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        if self == other {
            return Some(Ordering::Equal);
        }
        Some(self.mbps()?.cmp(&other.mbps()?))
    }
}

/// An MTU code, from 1 for 256 bytes to 5 for 4096. Any other passes through unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mtu(pub u8);

impl Mtu {
    /// Returns the code of a size.
    pub fn from_bytes(bytes: u32) -> Option<Self> {
        (1..=5).map(Self).find(|mtu| mtu.bytes() == Some(bytes))
    }

    /// Returns the size, if the code is known.
    #[inline]
    pub fn bytes(self) -> Option<u32> {
        (1..=5)
            .contains(&self.0)
            .then(|| 128u32.wrapping_shl(self.0.into()))
    }
}

/// How a query bounds an MTU, a rate or a packet lifetime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Selector {
    /// More than the given value.
    #[default]
    Greater = 0,
    /// Less than the given value.
    Less = 1,
    /// The given value.
    Exactly = 2,
    /// The best that there is, whatever the given value.
    Best = 3,
}

impl Selector {
    /// Takes the two bits that the field has on the wire.
    #[inline]
    pub const fn new(bits: u8) -> Self {
        match bits & 3 {
            0 => Self::Greater,
            1 => Self::Less,
            2 => Self::Exactly,
            _ => Self::Best,
        }
    }

    /// Returns whether a value passes, given how it compares to the value in the query.
    pub fn accepts(self, ordering: Option<Ordering>) -> bool {
        match self {
            Self::Greater => ordering == Some(Ordering::Greater),
            Self::Less => ordering == Some(Ordering::Less),
            Self::Exactly => ordering == Some(Ordering::Equal),
            Self::Best => true,
        }
    }

    /// Packs the selector above a six-bit value, as every record does.
    #[inline]
    pub(crate) const fn pack(self, value: u8) -> u8 {
        ((self as u8) << 6) | (value & 0x3f)
    }

    /// The inverse of [`Self::pack`].
    #[inline]
    pub(crate) const fn unpack(byte: u8) -> (Self, u8) {
        (Self::new(byte >> 6), byte & 0x3f)
    }
}
