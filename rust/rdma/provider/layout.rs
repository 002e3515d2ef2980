// SPDX-License-Identifier: GPL-2.0

//! What describes an adapter, a port and a packet, in host order and without padding, so that a
//! driver can pass it to user space as it is. The `wire` daemon compiles this file too.

use zerocopy_derive::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The size of a P_Key table.
pub const PKEYS: usize = 64;
/// The size of the largest GID table.
pub const MAX_GIDS: usize = 256;
/// The largest payload of a datagram.
pub const MAX_PAYLOAD: usize = 4096;
/// The most data in a connection's packet, whatever the MTU.
pub const MAX_FRAGMENT: usize = 16384;
/// The most header bytes in a connection's packet.
pub const MAX_FRAGMENT_HEADER: usize = 32;
/// The destination QP of a multicast packet.
pub const MULTICAST_QPN: u32 = 0xff_ffff;

/// What never changes about an adapter.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes, KnownLayout)]
pub struct Identity {
    /// The node GUID.
    pub guid: u64,
    /// The device's name, with a NUL at its end.
    pub name: [u8; 32],
    /// The node description.
    pub description: [u8; 64],
    /// The number of ports.
    pub ports: u32,
    /// The size of each port's GID table.
    pub gids: u16,
    /// Not 0 if the ports require a GRH.
    pub grh_required: u8,
    /// Not 0 if the ports have OPA's address handles.
    pub opa: u8,
}

/// A port's attributes, in the encodings of `struct ib_port_attr`, and its tables.
#[repr(C)]
#[derive(Clone, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[allow(missing_docs, reason = "the fields are those of `struct ib_port_attr`")]
pub struct PortState {
    pub subnet_prefix: u64,
    pub capabilities: u32,
    pub lid: u16,
    pub sm_lid: u16,
    pub speed: u16,
    pub width: u8,
    pub state: u8,
    pub physical_state: u8,
    pub lmc: u8,
    pub sm_sl: u8,
    pub subnet_timeout: u8,
    pub max_mtu: u32,
    pub mtu: u32,
    pub pkeys: [u16; PKEYS],
    pub guids: [u64; MAX_GIDS],
}

impl PortState {
    /// The GID in a slot, which is 0 if the slot is empty.
    pub fn gid(&self, slot: usize) -> u128 {
        match self.guids.get(slot) {
            None | Some(0) => 0,
            Some(&guid) => (u128::from(self.subnet_prefix) << 64) | u128::from(guid),
        }
    }

    /// The bits of a LID that choose among the port's paths.
    pub fn path_mask(&self) -> u16 {
        (1 << (self.lmc & 7)) - 1
    }
}

/// The headers of a packet.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[allow(missing_docs, reason = "the fields are those of LRH, BTH and DETH")]
pub struct Envelope {
    pub dqpn: u32,
    pub sqpn: u32,
    pub qkey: u32,
    /// A connection's MTU as an `enum ib_mtu`, or 0 for a datagram.
    pub path_mtu: u32,
    /// A datagram's immediate data as it was posted, if `has_immediate` is not 0.
    pub immediate: u32,
    pub has_immediate: u32,
    pub dlid: u16,
    pub slid: u16,
    pub pkey: u16,
    pub sl: u8,
    pub has_grh: u8,
    pub grh: Grh,
}

impl Envelope {
    /// Whether the packet is a reliable connection's.
    pub fn is_reliable(&self) -> bool {
        self.path_mtu != 0
    }
}

/// A global route header, as it is on the wire.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes, KnownLayout)]
pub struct Grh {
    version_class_flow: [u8; 4],
    length: [u8; 2],
    next_header: u8,
    hop_limit: u8,
    /// The source GID.
    pub sgid: [u8; 16],
    /// The destination GID.
    pub dgid: [u8; 16],
}

impl Grh {
    /// A header without its GIDs, for a datagram with `payload` bytes.
    pub fn new(traffic_class: u8, flow_label: u32, hop_limit: u8, payload: usize) -> Self {
        const BTH_DETH_AND_ICRC: usize = 24;
        let first = (6 << 28) | (u32::from(traffic_class) << 20) | (flow_label & 0xf_ffff);
        Self {
            version_class_flow: first.to_be_bytes(),
            length: ((payload.next_multiple_of(4) + BTH_DETH_AND_ICRC) as u16).to_be_bytes(),
            next_header: 0x1b,
            hop_limit,
            ..Self::default()
        }
    }
}
