// SPDX-License-Identifier: GPL-2.0

//! NodeRecord (IBA 15.2.5), which contains a NodeInfo (14.2.5.3).

use super::{Mask, Record};
use crate::{mad::Attribute, Guid, Lid};
use zerocopy::byteorder::big_endian::{U16, U32, U64};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// What kind of device a node is. An unknown kind passes through unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeType(pub u8);

impl NodeType {
    /// A channel adapter.
    pub const ADAPTER: Self = Self(1);
    /// A switch.
    pub const SWITCH: Self = Self(2);
    /// A router.
    pub const ROUTER: Self = Self(3);
}

/// A NodeDescription. The node chooses the bytes, which need not be text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description(pub [u8; Self::LEN]);

impl Description {
    /// The maximum length. A description of this length has no terminating NUL.
    pub const LEN: usize = 64;

    /// Takes as much of `name` as fits.
    pub fn new(name: &[u8]) -> Self {
        let mut bytes = [0; Self::LEN];
        bytes
            .iter_mut()
            .zip(name)
            .for_each(|(to, from)| *to = *from);
        Self(bytes)
    }

    /// Returns the bytes before the first NUL.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl Default for Description {
    fn default() -> Self {
        Self([0; Self::LEN])
    }
}

/// A node, as seen through one of its ports that has a LID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct NodeRecord {
    /// The port's base LID.
    pub lid: Lid,
    pub base_version: u8,
    pub class_version: u8,
    pub node_type: NodeType,
    pub num_ports: u8,
    pub system_image_guid: Guid,
    pub node_guid: Guid,
    pub port_guid: Guid,
    pub partition_cap: u16,
    pub device_id: u16,
    pub revision: u32,
    /// The port's number. For a switch, SAs give either 0 or the port that they reach it by.
    pub local_port: u8,
    pub vendor_id: u32,
    pub description: Description,
}

#[expect(missing_docs)] // The component mask of each field that names a node.
impl NodeRecord {
    pub const LID: Mask = Mask::bit(0);
    pub const NODE_TYPE: Mask = Mask::bit(4);
    pub const NODE_GUID: Mask = Mask::bit(7);
    pub const PORT_GUID: Mask = Mask::bit(8);
}

impl NodeRecord {
    /// Returns the port number of the PortInfoRecord that has this LID: 0 for a switch.
    pub fn end_port(&self) -> u8 {
        match self.node_type {
            NodeType::SWITCH => 0,
            _ => self.local_port,
        }
    }
}

/// A NodeRecord on the wire: four bytes, then the NodeInfo and NodeDescription attributes.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Wire {
    lid: U16,
    reserved: U16,
    base_version: u8,
    class_version: u8,
    node_type: u8,
    num_ports: u8,
    system_image_guid: U64,
    node_guid: U64,
    port_guid: U64,
    partition_cap: U16,
    device_id: U16,
    revision: U32,
    local_port_vendor_id: U32,
    description: [u8; Description::LEN],
}

impl Record for NodeRecord {
    const ATTRIBUTE: Attribute = Attribute::NODE_RECORD;
    type Wire = Wire;

    fn parse(wire: &Wire) -> Self {
        Self {
            lid: Lid(wire.lid.get()),
            base_version: wire.base_version,
            class_version: wire.class_version,
            node_type: NodeType(wire.node_type),
            num_ports: wire.num_ports,
            system_image_guid: Guid(wire.system_image_guid.get()),
            node_guid: Guid(wire.node_guid.get()),
            port_guid: Guid(wire.port_guid.get()),
            partition_cap: wire.partition_cap.get(),
            device_id: wire.device_id.get(),
            revision: wire.revision.get(),
            local_port: (wire.local_port_vendor_id.get() >> 24) as u8,
            vendor_id: wire.local_port_vendor_id.get() & 0xff_ffff,
            description: Description(wire.description),
        }
    }

    fn emit(&self) -> Wire {
        let local_port_vendor_id =
            (u32::from(self.local_port) << 24) | (self.vendor_id & 0xff_ffff);
        Wire {
            lid: self.lid.0.into(),
            reserved: U16::ZERO,
            base_version: self.base_version,
            class_version: self.class_version,
            node_type: self.node_type.0,
            num_ports: self.num_ports,
            system_image_guid: self.system_image_guid.0.into(),
            node_guid: self.node_guid.0.into(),
            port_guid: self.port_guid.0.into(),
            partition_cap: self.partition_cap.into(),
            device_id: self.device_id.into(),
            revision: self.revision.into(),
            local_port_vendor_id: local_port_vendor_id.into(),
            description: self.description.0,
        }
    }
}
