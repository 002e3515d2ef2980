// SPDX-License-Identifier: GPL-2.0

//! LinkRecord, LinearForwardingTableRecord and SwitchInfoRecord (IBA 15.2.5).

use super::{Mask, Record};
use crate::{mad::Attribute, Lid};
use zerocopy::byteorder::big_endian::U16;
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// One direction of a cable. Each end is named by the base LID of its port, or of its switch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct LinkRecord {
    pub from_lid: Lid,
    pub from_port: u8,
    pub to_port: u8,
    pub to_lid: Lid,
}

impl LinkRecord {
    /// The component mask of `from_lid`.
    pub const FROM_LID: Mask = Mask::bit(0);
    /// The component mask of `from_port`.
    pub const FROM_PORT: Mask = Mask::bit(1);
}

/// A LinkRecord on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LinkWire {
    from_lid: U16,
    from_port: u8,
    to_port: u8,
    to_lid: U16,
}

impl Record for LinkRecord {
    const ATTRIBUTE: Attribute = Attribute::LINK_RECORD;
    type Wire = LinkWire;

    fn parse(wire: &LinkWire) -> Self {
        Self {
            from_lid: Lid(wire.from_lid.get()),
            from_port: wire.from_port,
            to_port: wire.to_port,
            to_lid: Lid(wire.to_lid.get()),
        }
    }

    fn emit(&self) -> LinkWire {
        LinkWire {
            from_lid: self.from_lid.0.into(),
            from_port: self.from_port,
            to_port: self.to_port,
            to_lid: self.to_lid.0.into(),
        }
    }
}

/// One block of a switch's linear forwarding table (IBA 15.2.5.6).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForwardingRecord {
    /// The switch's base LID.
    pub lid: Lid,
    /// The block's position in the table.
    pub block: u16,
    /// The output port for each of the block's LIDs.
    pub ports: [u8; 64],
}

impl ForwardingRecord {
    /// The component mask of `lid`.
    pub const LID: Mask = Mask::bit(0);
    /// The component mask of `block`.
    pub const BLOCK: Mask = Mask::bit(1);

    /// The entry of a LID that the switch drops.
    pub const NO_ROUTE: u8 = 0xff;

    /// Returns the block of `switch` that covers `dlid`, with no route in it.
    pub const fn covering(switch: Lid, dlid: Lid) -> Self {
        Self {
            lid: switch,
            block: dlid.0 / 64,
            ports: [Self::NO_ROUTE; 64],
        }
    }

    /// Returns the output port for `dlid`, if this block has one.
    pub fn port_for(&self, dlid: Lid) -> Option<u8> {
        let port = *self.ports.get(usize::from(dlid.0 % 64))?;
        (dlid.0 / 64 == self.block && port != Self::NO_ROUTE).then_some(port)
    }
}

/// A LinearForwardingTableRecord on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ForwardingWire {
    lid: U16,
    block: U16,
    reserved: [u8; 4],
    ports: [u8; 64],
}

impl Record for ForwardingRecord {
    const ATTRIBUTE: Attribute = Attribute::LINEAR_FORWARDING_TABLE_RECORD;
    type Wire = ForwardingWire;

    fn parse(wire: &ForwardingWire) -> Self {
        Self {
            lid: Lid(wire.lid.get()),
            block: wire.block.get(),
            ports: wire.ports,
        }
    }

    fn emit(&self) -> ForwardingWire {
        ForwardingWire {
            lid: self.lid.0.into(),
            block: self.block.into(),
            reserved: [0; 4],
            ports: self.ports,
        }
    }
}

/// The SwitchInfo attribute (IBA 14.2.5.4), kept in wire format for dump files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SwitchInfo(pub [u8; 20]);

impl SwitchInfo {
    /// Returns whether port 0 is a full end port, which can have an LMC.
    pub const fn has_enhanced_port0(&self) -> bool {
        self.0[16] & 0x08 != 0
    }
}

/// A switch's [`SwitchInfo`], as the subnet manager last read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct SwitchInfoRecord {
    pub lid: Lid,
    pub info: SwitchInfo,
}

/// A SwitchInfoRecord on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SwitchInfoWire {
    lid: U16,
    reserved: U16,
    info: [u8; 20],
}

impl Record for SwitchInfoRecord {
    const ATTRIBUTE: Attribute = Attribute::SWITCH_INFO_RECORD;
    type Wire = SwitchInfoWire;

    fn parse(wire: &SwitchInfoWire) -> Self {
        Self {
            lid: Lid(wire.lid.get()),
            info: SwitchInfo(wire.info),
        }
    }

    fn emit(&self) -> SwitchInfoWire {
        SwitchInfoWire {
            lid: self.lid.0.into(),
            reserved: U16::ZERO,
            info: self.info.0,
        }
    }
}
