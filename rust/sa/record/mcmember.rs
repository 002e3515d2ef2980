// SPDX-License-Identifier: GPL-2.0

//! MCMemberRecord (IBA 15.2.5).

use super::{Mask, Record};
use crate::{mad::Attribute, Gid, Lid, Mtu, PKey, Rate, Selector};
use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// A port's membership of a multicast group, with the group's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct McMemberRecord {
    pub mgid: Gid,
    pub port_gid: Gid,
    pub qkey: u32,
    pub mlid: Lid,
    pub mtu_selector: Selector,
    pub mtu: Mtu,
    pub traffic_class: u8,
    pub pkey: PKey,
    pub rate_selector: Selector,
    pub rate: Rate,
    pub packet_lifetime_selector: Selector,
    pub packet_lifetime: u8,
    pub sl: u8,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub scope: u8,
    pub join_state: u8,
    pub proxy_join: bool,
}

#[expect(missing_docs)] // The component mask of each field.
impl McMemberRecord {
    pub const MGID: Mask = Mask::bit(0);
    pub const PORT_GID: Mask = Mask::bit(1);
    pub const QKEY: Mask = Mask::bit(2);
    pub const MLID: Mask = Mask::bit(3);
    pub const MTU_SELECTOR: Mask = Mask::bit(4);
    pub const MTU: Mask = Mask::bit(5);
    pub const TRAFFIC_CLASS: Mask = Mask::bit(6);
    pub const PKEY: Mask = Mask::bit(7);
    pub const RATE_SELECTOR: Mask = Mask::bit(8);
    pub const RATE: Mask = Mask::bit(9);
    pub const PACKET_LIFETIME_SELECTOR: Mask = Mask::bit(10);
    pub const PACKET_LIFETIME: Mask = Mask::bit(11);
    pub const SL: Mask = Mask::bit(12);
    pub const FLOW_LABEL: Mask = Mask::bit(13);
    pub const HOP_LIMIT: Mask = Mask::bit(14);
    pub const SCOPE: Mask = Mask::bit(15);
    pub const JOIN_STATE: Mask = Mask::bit(16);
    pub const PROXY_JOIN: Mask = Mask::bit(17);
}

/// An MCMemberRecord on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Wire {
    mgid: [u8; 16],
    port_gid: [u8; 16],
    qkey: U32,
    mlid: U16,
    mtu: u8,
    traffic_class: u8,
    pkey: U16,
    rate: u8,
    packet_lifetime: u8,
    sl_flow_hop: U32,
    scope_join_state: u8,
    proxy_join: u8,
    reserved: [u8; 2],
}

impl Record for McMemberRecord {
    const ATTRIBUTE: Attribute = Attribute::MC_MEMBER_RECORD;
    type Wire = Wire;

    fn parse(wire: &Wire) -> Self {
        let (mtu_selector, mtu) = Selector::unpack(wire.mtu);
        let (rate_selector, rate) = Selector::unpack(wire.rate);
        let (packet_lifetime_selector, packet_lifetime) = Selector::unpack(wire.packet_lifetime);
        let sl_flow_hop = wire.sl_flow_hop.get();
        Self {
            mgid: Gid::from_bytes(wire.mgid),
            port_gid: Gid::from_bytes(wire.port_gid),
            qkey: wire.qkey.get(),
            mlid: Lid(wire.mlid.get()),
            mtu_selector,
            mtu: Mtu(mtu),
            traffic_class: wire.traffic_class,
            pkey: PKey(wire.pkey.get()),
            rate_selector,
            rate: Rate(rate),
            packet_lifetime_selector,
            packet_lifetime,
            sl: (sl_flow_hop >> 28) as u8,
            flow_label: (sl_flow_hop >> 8) & 0xf_ffff,
            hop_limit: sl_flow_hop as u8,
            scope: wire.scope_join_state >> 4,
            join_state: wire.scope_join_state & 0xf,
            proxy_join: wire.proxy_join >> 7 != 0,
        }
    }

    fn emit(&self) -> Wire {
        let sl_flow_hop = (u32::from(self.sl) << 28)
            | ((self.flow_label & 0xf_ffff) << 8)
            | u32::from(self.hop_limit);
        Wire {
            mgid: self.mgid.to_bytes(),
            port_gid: self.port_gid.to_bytes(),
            qkey: self.qkey.into(),
            mlid: self.mlid.0.into(),
            mtu: self.mtu_selector.pack(self.mtu.0),
            traffic_class: self.traffic_class,
            pkey: self.pkey.0.into(),
            rate: self.rate_selector.pack(self.rate.0),
            packet_lifetime: self.packet_lifetime_selector.pack(self.packet_lifetime),
            sl_flow_hop: sl_flow_hop.into(),
            scope_join_state: (self.scope << 4) | (self.join_state & 0xf),
            proxy_join: u8::from(self.proxy_join) << 7,
            reserved: [0; 2],
        }
    }
}
