// SPDX-License-Identifier: GPL-2.0

//! ClassPortInfo (IBA 13.4.8.1).

use super::{Mask, Record};
use crate::{
    mad::{Attribute, Method, Request},
    Gid, Lid, PKey,
};
use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// The SA's capabilities and redirection address. A client has no use for the trap fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct ClassPortInfo {
    pub base_version: u8,
    pub class_version: u8,
    pub capabilities: u16,
    pub capabilities2: u32,
    pub response_time: u8,
    /// Zero where the redirection needs no GRH.
    pub redirect_gid: Gid,
    pub redirect_traffic_class: u8,
    pub redirect_sl: u8,
    pub redirect_flow_label: u32,
    pub redirect_lid: Lid,
    pub redirect_pkey: PKey,
    pub redirect_qpn: u32,
    pub redirect_qkey: u32,
}

impl ClassPortInfo {
    /// Returns the Get for the SA's ClassPortInfo, which every SA answers.
    pub fn request() -> Request {
        Request::new(Method::GET, &Self::default(), Mask::NONE)
    }

    /// Returns whether the SA answers MultiPathRecord queries.
    pub const fn has_multipath(&self) -> bool {
        self.capabilities & (1 << 10) != 0
    }

    /// Returns whether a ServiceID or a QoS class can alter a path.
    pub const fn has_qos(&self) -> bool {
        self.capabilities2 & (1 << 1) != 0
    }
}

/// A ClassPortInfo on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Wire {
    base_version: u8,
    class_version: u8,
    capabilities: U16,
    capabilities2_response_time: U32,
    redirect_gid: [u8; 16],
    redirect_class_sl_flow: U32,
    redirect_lid: U16,
    redirect_pkey: U16,
    redirect_qpn: U32,
    redirect_qkey: U32,
    trap_destination: [u8; 32],
}

impl Record for ClassPortInfo {
    const ATTRIBUTE: Attribute = Attribute::CLASS_PORT_INFO;
    type Wire = Wire;

    fn parse(wire: &Wire) -> Self {
        let class_sl_flow = wire.redirect_class_sl_flow.get();
        Self {
            base_version: wire.base_version,
            class_version: wire.class_version,
            capabilities: wire.capabilities.get(),
            capabilities2: wire.capabilities2_response_time.get() >> 5,
            response_time: wire.capabilities2_response_time.get() as u8 & 0x1f,
            redirect_gid: Gid::from_bytes(wire.redirect_gid),
            redirect_traffic_class: (class_sl_flow >> 24) as u8,
            redirect_sl: (class_sl_flow >> 20) as u8 & 0xf,
            redirect_flow_label: class_sl_flow & 0xf_ffff,
            redirect_lid: Lid(wire.redirect_lid.get()),
            redirect_pkey: PKey(wire.redirect_pkey.get()),
            redirect_qpn: wire.redirect_qpn.get() & 0xff_ffff,
            redirect_qkey: wire.redirect_qkey.get(),
        }
    }

    fn emit(&self) -> Wire {
        let capabilities2_response_time =
            (self.capabilities2 << 5) | u32::from(self.response_time & 0x1f);
        let class_sl_flow = (u32::from(self.redirect_traffic_class) << 24)
            | (u32::from(self.redirect_sl & 0xf) << 20)
            | (self.redirect_flow_label & 0xf_ffff);
        Wire {
            base_version: self.base_version,
            class_version: self.class_version,
            capabilities: self.capabilities.into(),
            capabilities2_response_time: capabilities2_response_time.into(),
            redirect_gid: self.redirect_gid.to_bytes(),
            redirect_class_sl_flow: class_sl_flow.into(),
            redirect_lid: self.redirect_lid.0.into(),
            redirect_pkey: self.redirect_pkey.0.into(),
            redirect_qpn: (self.redirect_qpn & 0xff_ffff).into(),
            redirect_qkey: self.redirect_qkey.into(),
            trap_destination: [0; 32],
        }
    }
}
