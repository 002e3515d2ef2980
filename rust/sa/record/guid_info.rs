// SPDX-License-Identifier: GPL-2.0

//! GUIDInfoRecord (IBA 15.2.5.18).

use super::{Mask, Record};
use crate::{mad::Attribute, Guid, Lid};
use zerocopy::byteorder::big_endian::{U16, U64};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// One block of a port's GUID table. Entry 0 is the base GUID, and alias GUIDs follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GuidInfoRecord {
    /// The port's base LID.
    pub lid: Lid,
    /// The block's position in the table.
    pub block: u8,
    /// The block's slots. An empty one holds zero.
    pub guids: [Guid; Self::SLOTS],
}

impl GuidInfoRecord {
    /// The number of slots in a block.
    pub const SLOTS: usize = 8;

    /// The component mask of `lid`.
    pub const LID: Mask = Mask::bit(0);
    /// The component mask of `block`.
    pub const BLOCK: Mask = Mask::bit(1);

    /// Returns the component mask of the slot that holds entry `index` of the table.
    pub const fn slot_mask(index: u8) -> Mask {
        Mask::bit(((index as usize % Self::SLOTS) as u32).wrapping_add(4))
    }
}

/// A GUIDInfoRecord on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Wire {
    lid: U16,
    block: u8,
    reserved: [u8; 5],
    guids: [U64; GuidInfoRecord::SLOTS],
}

impl Record for GuidInfoRecord {
    const ATTRIBUTE: Attribute = Attribute::GUID_INFO_RECORD;
    type Wire = Wire;

    fn parse(wire: &Wire) -> Self {
        Self {
            lid: Lid(wire.lid.get()),
            block: wire.block,
            guids: wire.guids.map(|guid| Guid(guid.get())),
        }
    }

    fn emit(&self) -> Wire {
        Wire {
            lid: self.lid.0.into(),
            block: self.block,
            reserved: [0; 5],
            guids: self.guids.map(|guid| guid.0.into()),
        }
    }
}
