// SPDX-License-Identifier: GPL-2.0

//! PortInfoRecord (IBA 15.2.5), which contains a PortInfo (14.2.5.6).

use super::{Mask, Record};
use crate::{mad::Attribute, Lid, Lmc, Mtu};
use zerocopy::byteorder::big_endian::U16;
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// The PortInfo attribute in wire format. A client needs few fields, but dump files store them all.
///
/// On a switch only port 0 has addresses and capabilities, which hold for all its ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortInfo(pub [u8; 64]);

impl Default for PortInfo {
    fn default() -> Self {
        Self([0; 64])
    }
}

/// Sets of widths and speeds, each with the bits of its active field in [`PortInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct LinkModes {
    pub widths: u8,
    pub speeds: u8,
    pub speeds_ext: u8,
    pub speeds_ext2: u8,
}

impl PortInfo {
    /// The state of a port without a link.
    pub const STATE_DOWN: u8 = 1;
    /// The state of a port that carries data.
    pub const STATE_ACTIVE: u8 = 4;

    /// Returns the upper half of the port's GIDs.
    pub const fn gid_prefix(&self) -> u64 {
        let b = &self.0;
        u64::from_be_bytes([b[8], b[9], b[10], b[11], b[12], b[13], b[14], b[15]])
    }

    /// Returns the port's base LID.
    pub const fn lid(&self) -> Lid {
        Lid(u16::from_be_bytes([self.0[16], self.0[17]]))
    }

    /// Returns the LMC.
    pub const fn lmc(&self) -> Lmc {
        Lmc::new(self.0[34])
    }

    /// Returns the state, from 1 to 4: down, initialising, armed, active.
    pub const fn state(&self) -> u8 {
        self.0[32] & 0xf
    }

    /// Returns CapabilityMask.
    pub const fn capabilities(&self) -> u32 {
        u32::from_be_bytes([self.0[20], self.0[21], self.0[22], self.0[23]])
    }

    /// Returns CapabilityMask2, or zero if the port says that it has none.
    pub const fn capabilities2(&self) -> u16 {
        match self.capabilities() & (1 << 15) {
            0 => 0,
            _ => u16::from_be_bytes([self.0[60], self.0[61]]),
        }
    }

    /// Returns whether a subnet manager runs on the port, as master or not.
    pub const fn is_sm(&self) -> bool {
        self.capabilities() & (1 << 1) != 0
    }

    /// Returns whether [`Self::speed_ext_active`] is valid.
    pub const fn has_extended_speeds(&self) -> bool {
        self.capabilities() & (1 << 14) != 0
    }

    /// Returns whether [`Self::speed_ext2_active`] is valid.
    pub const fn has_extended_speeds2(&self) -> bool {
        self.capabilities2() & (1 << 11) != 0
    }

    /// Returns one bit: 1x, 4x, 8x, 12x or 2x, from the lowest up.
    pub const fn width_active(&self) -> u8 {
        self.0[31]
    }

    /// Returns one bit: SDR, DDR or QDR, from the lowest up.
    pub const fn speed_active(&self) -> u8 {
        self.0[35] >> 4
    }

    /// Returns no bit, or one: FDR, EDR, HDR or NDR, from the lowest up.
    pub const fn speed_ext_active(&self) -> u8 {
        self.0[62] >> 4
    }

    /// Returns no bit, or the lowest for XDR.
    pub const fn speed_ext2_active(&self) -> u8 {
        (self.0[56] >> 5) & 3
    }

    /// Returns the widths and speeds that the port is capable of.
    pub const fn supported(&self) -> LinkModes {
        LinkModes {
            widths: self.0[30],
            speeds: self.0[32] >> 4,
            speeds_ext: self.0[62] & 0xf,
            speeds_ext2: (self.0[56] >> 3) & 3,
        }
    }

    /// Returns the widths and speeds that the port may train its link to.
    pub const fn enabled(&self) -> LinkModes {
        LinkModes {
            widths: self.0[29],
            speeds: self.0[35] & 0xf,
            // 30 turns them all off.
            speeds_ext: match self.0[63] & 0x1f {
                30 => 0,
                speeds => speeds,
            },
            speeds_ext2: self.0[56] & 7,
        }
    }

    /// Returns the largest MTU that the port supports.
    pub const fn mtu_cap(&self) -> Mtu {
        Mtu(self.0[41] & 0xf)
    }
}

/// A port's [`PortInfo`], as the subnet manager last read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct PortInfoRecord {
    /// The base LID of the port, or of its switch.
    pub lid: Lid,
    pub port: u8,
    pub options: u8,
    pub info: PortInfo,
}

impl PortInfoRecord {
    /// The component mask of `lid`.
    pub const LID: Mask = Mask::bit(0);
    /// The component mask of `port`.
    pub const PORT: Mask = Mask::bit(1);
    /// The component mask of `options`.
    pub const OPTIONS: Mask = Mask::bit(2);

    /// The option by which a requester says that it understands extended speeds. Without it, the
    /// SA adds QDR to the active speed wherever an extended one is active.
    pub const OPTION_EXTENDED_SPEEDS: u8 = 0x80;
}

/// A PortInfoRecord on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Wire {
    lid: U16,
    port: u8,
    options: u8,
    info: [u8; 64],
}

impl Record for PortInfoRecord {
    const ATTRIBUTE: Attribute = Attribute::PORT_INFO_RECORD;
    type Wire = Wire;

    fn parse(wire: &Wire) -> Self {
        Self {
            lid: Lid(wire.lid.get()),
            port: wire.port,
            options: wire.options,
            info: PortInfo(wire.info),
        }
    }

    fn emit(&self) -> Wire {
        Wire {
            lid: self.lid.0.into(),
            port: self.port,
            options: self.options,
            info: self.info.0,
        }
    }
}
