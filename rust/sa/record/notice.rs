// SPDX-License-Identifier: GPL-2.0

//! Notice (IBA 13.4.8.2), and InformInfo (13.4.8.3), which subscribes to notices.

use super::Record;
use crate::{mad::Attribute, Gid, Lid};
use core::fmt;
use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

const LOW_24_BITS: u32 = 0xff_ffff;

/// The number of a generic notice, which says what happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Trap(pub u16);

impl Trap {
    /// A port became reachable.
    pub const PORT_CAME: Self = Self(64);
    /// A port ceased to be reachable.
    pub const PORT_WENT: Self = Self(65);
    /// A multicast group was created.
    pub const GROUP_CREATED: Self = Self(66);
    /// A multicast group was deleted.
    pub const GROUP_DELETED: Self = Self(67);
    /// Paths are no longer valid.
    pub const UNPATH: Self = Self(68);
    /// Paths were recomputed.
    pub const REPATH: Self = Self(69);
    /// In an [`InformInfo`], every trap.
    pub const ANY: Self = Self(0xffff);
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Something that happened in the subnet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether the specification defines the notice, and not a vendor.
    pub is_generic: bool,
    /// From 0 to 4: fatal, urgent, security, subnet management or informational.
    pub severity: u8,
    /// The kind of node or manager that issued it. In a vendor's notice, the vendor.
    pub producer: u32,
    /// The trap number. In a vendor's notice, the device ID.
    pub trap: Trap,
    /// The issuer's LID. The SM issues traps 64 to 69.
    pub issuer_lid: Lid,
    /// The toggle and count of the issuer's notice queue.
    pub toggle_count: u16,
    /// The DataDetails, in wire format. Their layout depends on the trap.
    pub details: [u8; 54],
    /// The issuer's GID.
    pub issuer_gid: Gid,
}

impl Notice {
    /// Returns the port or group that one of traps 64 to 67 is about.
    pub fn subject(&self) -> Option<Gid> {
        let has_gid = (Trap::PORT_CAME.0..=Trap::GROUP_DELETED.0).contains(&self.trap.0);
        let gid = self.details.get(6..)?.first_chunk()?;
        (self.is_generic && has_gid).then(|| Gid::from_bytes(*gid))
    }
}

/// A Notice on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct NoticeWire {
    generic_severity_producer: U32,
    trap: U16,
    issuer_lid: U16,
    toggle_count: U16,
    details: [u8; 54],
    issuer_gid: [u8; 16],
}

impl Record for Notice {
    const ATTRIBUTE: Attribute = Attribute::NOTICE;
    type Wire = NoticeWire;

    fn parse(wire: &NoticeWire) -> Self {
        let first = wire.generic_severity_producer.get();
        Self {
            is_generic: first >> 31 != 0,
            severity: (first >> 24) as u8 & 0x7f,
            producer: first & LOW_24_BITS,
            trap: Trap(wire.trap.get()),
            issuer_lid: Lid(wire.issuer_lid.get()),
            toggle_count: wire.toggle_count.get(),
            details: wire.details,
            issuer_gid: Gid::from_bytes(wire.issuer_gid),
        }
    }

    fn emit(&self) -> NoticeWire {
        let first = (u32::from(self.is_generic) << 31)
            | (u32::from(self.severity & 0x7f) << 24)
            | (self.producer & LOW_24_BITS);
        NoticeWire {
            generic_severity_producer: first.into(),
            trap: self.trap.0.into(),
            issuer_lid: self.issuer_lid.0.into(),
            toggle_count: self.toggle_count.into(),
            details: self.details,
            issuer_gid: self.issuer_gid.to_bytes(),
        }
    }
}

/// A request to subscribe to notices, or to unsubscribe. Its filters apply to a notice's issuer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct InformInfo {
    pub gid: Gid,
    pub lid_range_begin: Lid,
    pub lid_range_end: Lid,
    pub is_generic: bool,
    pub subscribe: bool,
    pub severity: u16,
    pub trap: Trap,
    pub qpn: u32,
    pub response_time: u8,
    pub producer: u32,
}

impl InformInfo {
    /// Returns the record that subscribes a port's QP 1 to `trap` from any issuer, or undoes that.
    pub fn any_issuer(trap: Trap, subscribe: bool) -> Self {
        Self {
            gid: Gid::ZERO,
            lid_range_begin: Lid::PERMISSIVE,
            lid_range_end: Lid(0),
            is_generic: true,
            subscribe,
            severity: u16::MAX,
            trap,
            // The SA ignores the QPN when subscribing, but needs it to find the subscription to
            // remove.
            qpn: 1,
            // 4.096 us << 18: a Report is acknowledged within about a second.
            response_time: 18,
            producer: LOW_24_BITS,
        }
    }
}

/// An InformInfo on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct InformInfoWire {
    gid: [u8; 16],
    lid_range_begin: U16,
    lid_range_end: U16,
    reserved: U16,
    is_generic: u8,
    subscribe: u8,
    severity: U16,
    trap: U16,
    qpn_response_time: U32,
    producer: U32,
}

impl Record for InformInfo {
    const ATTRIBUTE: Attribute = Attribute::INFORM_INFO;
    type Wire = InformInfoWire;

    fn parse(wire: &InformInfoWire) -> Self {
        Self {
            gid: Gid::from_bytes(wire.gid),
            lid_range_begin: Lid(wire.lid_range_begin.get()),
            lid_range_end: Lid(wire.lid_range_end.get()),
            is_generic: wire.is_generic != 0,
            subscribe: wire.subscribe != 0,
            severity: wire.severity.get(),
            trap: Trap(wire.trap.get()),
            qpn: wire.qpn_response_time.get() >> 8,
            response_time: wire.qpn_response_time.get() as u8 & 0x1f,
            producer: wire.producer.get() & LOW_24_BITS,
        }
    }

    fn emit(&self) -> InformInfoWire {
        InformInfoWire {
            gid: self.gid.to_bytes(),
            lid_range_begin: self.lid_range_begin.0.into(),
            lid_range_end: self.lid_range_end.0.into(),
            reserved: 0.into(),
            is_generic: self.is_generic.into(),
            subscribe: self.subscribe.into(),
            severity: self.severity.into(),
            trap: self.trap.0.into(),
            qpn_response_time: ((self.qpn << 8) | u32::from(self.response_time & 0x1f)).into(),
            producer: (self.producer & LOW_24_BITS).into(),
        }
    }
}
