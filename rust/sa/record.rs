// SPDX-License-Identifier: GPL-2.0

//! The SA's records: for each, a wire layout and a value in host order.

use crate::mad::Attribute;
use core::ops::BitOr;
use zerocopy::{FromBytes, Immutable, IntoBytes};

mod class_port_info;
mod guid_info;
mod mcmember;
mod multipath;
mod node;
mod notice;
mod path;
mod port_info;
mod topology;

pub use class_port_info::ClassPortInfo;
pub use guid_info::GuidInfoRecord;
pub use mcmember::McMemberRecord;
pub use multipath::MultiPathRecord;
pub use node::{Description, NodeRecord, NodeType};
pub use notice::{InformInfo, Notice, Trap};
pub use path::PathRecord;
pub use port_info::{LinkModes, PortInfo, PortInfoRecord};
pub use topology::{ForwardingRecord, LinkRecord, SwitchInfo, SwitchInfoRecord};

/// A record that the SA stores or computes.
pub trait Record: Sized {
    /// The attribute that names it in a MAD.
    const ATTRIBUTE: Attribute;

    /// Its layout on the wire.
    type Wire: FromBytes + IntoBytes + Immutable;

    /// Converts from the wire. Any bytes are a valid record, and reserved bits are dropped.
    fn parse(wire: &Self::Wire) -> Self;

    /// Converts to the wire. A value loses the bits that its field has no room for.
    fn emit(&self) -> Self::Wire;

    /// Parses the start of `bytes`, unless they are too few.
    fn read(bytes: &[u8]) -> Option<Self> {
        let (wire, _padding) = Self::Wire::read_from_prefix(bytes).ok()?;
        Some(Self::parse(&wire))
    }
}

/// A component mask: which fields of a record are part of a request. Each record names its bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mask(pub u64);

impl Mask {
    /// No field.
    pub const NONE: Self = Self(0);

    /// Returns the mask of the field with this position in its record.
    pub const fn bit(position: u32) -> Self {
        Self(1u64.wrapping_shl(position))
    }

    /// Returns whether any bit of `fields` is set.
    #[inline]
    pub const fn has(self, fields: Self) -> bool {
        self.0 & fields.0 != 0
    }

    /// Returns the mask less `fields`.
    #[inline]
    pub const fn without(self, fields: Self) -> Self {
        Self(self.0 & !fields.0)
    }

    /// Returns the mask if `condition` holds, and no field otherwise.
    #[inline]
    pub const fn when(self, condition: bool) -> Self {
        if condition {
            self
        } else {
            Self::NONE
        }
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
