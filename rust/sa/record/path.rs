// SPDX-License-Identifier: GPL-2.0

//! PathRecord (IBA 15.2.5.16).

use super::{Mask, Record};
use crate::{mad::Attribute, Gid, Lid, Mtu, PKey, Rate, Selector};
use zerocopy::byteorder::big_endian::{U16, U32, U64};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// A path from a source port to a destination, or a query for such paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct PathRecord {
    pub service_id: u64,
    pub dgid: Gid,
    pub sgid: Gid,
    pub dlid: Lid,
    pub slid: Lid,
    pub raw_traffic: bool,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub reversible: bool,
    pub numb_path: u8,
    pub pkey: PKey,
    pub qos_class: u16,
    pub sl: u8,
    pub mtu_selector: Selector,
    pub mtu: Mtu,
    pub rate_selector: Selector,
    pub rate: Rate,
    pub packet_lifetime_selector: Selector,
    /// A packet lives at most 4.096 µs times two to this power.
    pub packet_lifetime: u8,
    pub preference: u8,
}

#[expect(missing_docs)] // The component mask of each field.
impl PathRecord {
    pub const SERVICE_ID: Mask = Mask(0b11);
    pub const DGID: Mask = Mask::bit(2);
    pub const SGID: Mask = Mask::bit(3);
    pub const DLID: Mask = Mask::bit(4);
    pub const SLID: Mask = Mask::bit(5);
    pub const RAW_TRAFFIC: Mask = Mask::bit(6);
    pub const FLOW_LABEL: Mask = Mask::bit(8);
    pub const HOP_LIMIT: Mask = Mask::bit(9);
    pub const TRAFFIC_CLASS: Mask = Mask::bit(10);
    pub const REVERSIBLE: Mask = Mask::bit(11);
    pub const NUMB_PATH: Mask = Mask::bit(12);
    pub const PKEY: Mask = Mask::bit(13);
    pub const QOS_CLASS: Mask = Mask::bit(14);
    pub const SL: Mask = Mask::bit(15);
    pub const MTU_SELECTOR: Mask = Mask::bit(16);
    pub const MTU: Mask = Mask::bit(17);
    pub const RATE_SELECTOR: Mask = Mask::bit(18);
    pub const RATE: Mask = Mask::bit(19);
    pub const PACKET_LIFETIME_SELECTOR: Mask = Mask::bit(20);
    pub const PACKET_LIFETIME: Mask = Mask::bit(21);
    pub const PREFERENCE: Mask = Mask::bit(22);
}

impl PathRecord {
    /// Returns whether the LIDs and the MTU are valid, so that a packet can be sent along the path.
    pub fn is_usable(&self) -> bool {
        self.slid.is_unicast() && self.dlid.0 != 0 && self.mtu.bytes().is_some()
    }

    /// Returns whether this reply echoes the query's ServiceID or QoS class. An SA that echoes them
    /// gives each ServiceID a different record, even with QoS off.
    #[inline]
    pub fn echoes_qos(&self) -> bool {
        self.service_id != 0 || self.qos_class != 0
    }

    /// Returns the record with zero in each field outside `mask`, so that equal queries compare
    /// equal.
    #[inline(always)]
    pub fn masked(&self, mask: Mask) -> Self {
        #[inline]
        fn keep<T: Default>(mask: Mask, field: Mask, value: T) -> T {
            if mask.has(field) {
                value
            } else {
                T::default()
            }
        }
        Self {
            service_id: keep(mask, Self::SERVICE_ID, self.service_id),
            dgid: keep(mask, Self::DGID, self.dgid),
            sgid: keep(mask, Self::SGID, self.sgid),
            dlid: keep(mask, Self::DLID, self.dlid),
            slid: keep(mask, Self::SLID, self.slid),
            raw_traffic: keep(mask, Self::RAW_TRAFFIC, self.raw_traffic),
            flow_label: keep(mask, Self::FLOW_LABEL, self.flow_label),
            hop_limit: keep(mask, Self::HOP_LIMIT, self.hop_limit),
            traffic_class: keep(mask, Self::TRAFFIC_CLASS, self.traffic_class),
            reversible: keep(mask, Self::REVERSIBLE, self.reversible),
            numb_path: keep(mask, Self::NUMB_PATH, self.numb_path),
            pkey: keep(mask, Self::PKEY, self.pkey),
            qos_class: keep(mask, Self::QOS_CLASS, self.qos_class),
            sl: keep(mask, Self::SL, self.sl),
            mtu_selector: keep(mask, Self::MTU_SELECTOR, self.mtu_selector),
            mtu: keep(mask, Self::MTU, self.mtu),
            rate_selector: keep(mask, Self::RATE_SELECTOR, self.rate_selector),
            rate: keep(mask, Self::RATE, self.rate),
            packet_lifetime_selector: keep(
                mask,
                Self::PACKET_LIFETIME_SELECTOR,
                self.packet_lifetime_selector,
            ),
            packet_lifetime: keep(mask, Self::PACKET_LIFETIME, self.packet_lifetime),
            preference: keep(mask, Self::PREFERENCE, self.preference),
        }
    }
}

/// A PathRecord on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Wire {
    service_id: U64,
    dgid: [u8; 16],
    sgid: [u8; 16],
    dlid: U16,
    slid: U16,
    raw_flow_hop: U32,
    traffic_class: u8,
    reversible_numb_path: u8,
    pkey: U16,
    qos_class_sl: U16,
    mtu: u8,
    rate: u8,
    packet_lifetime: u8,
    preference: u8,
    reserved: [u8; 6],
}

impl Record for PathRecord {
    const ATTRIBUTE: Attribute = Attribute::PATH_RECORD;
    type Wire = Wire;

    fn parse(wire: &Wire) -> Self {
        let (mtu_selector, mtu) = Selector::unpack(wire.mtu);
        let (rate_selector, rate) = Selector::unpack(wire.rate);
        let (packet_lifetime_selector, packet_lifetime) = Selector::unpack(wire.packet_lifetime);
        let raw_flow_hop = wire.raw_flow_hop.get();
        Self {
            service_id: wire.service_id.get(),
            dgid: Gid::from_bytes(wire.dgid),
            sgid: Gid::from_bytes(wire.sgid),
            dlid: Lid(wire.dlid.get()),
            slid: Lid(wire.slid.get()),
            raw_traffic: raw_flow_hop >> 31 != 0,
            flow_label: (raw_flow_hop >> 8) & 0xf_ffff,
            hop_limit: raw_flow_hop as u8,
            traffic_class: wire.traffic_class,
            reversible: wire.reversible_numb_path >> 7 != 0,
            numb_path: wire.reversible_numb_path & 0x7f,
            pkey: PKey(wire.pkey.get()),
            qos_class: wire.qos_class_sl.get() >> 4,
            sl: wire.qos_class_sl.get() as u8 & 0xf,
            mtu_selector,
            mtu: Mtu(mtu),
            rate_selector,
            rate: Rate(rate),
            packet_lifetime_selector,
            packet_lifetime,
            preference: wire.preference,
        }
    }

    fn emit(&self) -> Wire {
        let raw_flow_hop = (u32::from(self.raw_traffic) << 31)
            | ((self.flow_label & 0xf_ffff) << 8)
            | u32::from(self.hop_limit);
        Wire {
            service_id: self.service_id.into(),
            dgid: self.dgid.to_bytes(),
            sgid: self.sgid.to_bytes(),
            dlid: self.dlid.0.into(),
            slid: self.slid.0.into(),
            raw_flow_hop: raw_flow_hop.into(),
            traffic_class: self.traffic_class,
            reversible_numb_path: (u8::from(self.reversible) << 7) | (self.numb_path & 0x7f),
            pkey: self.pkey.0.into(),
            qos_class_sl: ((self.qos_class << 4) | u16::from(self.sl & 0xf)).into(),
            mtu: self.mtu_selector.pack(self.mtu.0),
            rate: self.rate_selector.pack(self.rate.0),
            packet_lifetime: self.packet_lifetime_selector.pack(self.packet_lifetime),
            preference: self.preference,
            reserved: [0; 6],
        }
    }
}
