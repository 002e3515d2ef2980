// SPDX-License-Identifier: GPL-2.0

//! Where a packet goes: what an address handle and a connection's path have in common.

use crate::{
    bindings,
    layout::{Envelope, Grh, PortState},
};
use kernel::prelude::*;

#[derive(Clone, Copy, Default)]
struct GlobalRoute {
    dgid: [u8; 16],
    flow_label: u32,
    sgid_index: u8,
    hop_limit: u8,
    traffic_class: u8,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Address {
    pub(crate) dlid: u16,
    path_bits: u8,
    sl: u8,
    global: Option<GlobalRoute>,
}

impl Address {
    /// # Safety
    ///
    /// `attr` must be initialised as its type and its flags say, and not be RoCE's.
    pub(crate) unsafe fn new(attr: &bindings::rdma_ah_attr) -> Self {
        let link = &attr.__bindgen_anon_1;
        // SAFETY: The type says which member is in use.
        let (dlid, path_bits) = unsafe {
            match attr.type_ {
                bindings::RDMA_AH_ATTR_TYPE_OPA => (link.opa.dlid as u16, link.opa.src_path_bits),
                _ => (link.ib.dlid, link.ib.src_path_bits),
            }
        };
        let global = match attr.ah_flags & bindings::IB_AH_GRH as u8 {
            0 => None,
            _ => Some(GlobalRoute {
                // SAFETY: Any bytes are a valid `raw`.
                dgid: unsafe { attr.grh.dgid.raw },
                flow_label: attr.grh.flow_label,
                sgid_index: attr.grh.sgid_index,
                hop_limit: attr.grh.hop_limit,
                traffic_class: attr.grh.traffic_class,
            }),
        };
        Self {
            dlid,
            path_bits,
            // ib_uverbs passes on any byte.
            sl: attr.sl & 0xf,
            global,
        }
    }

    /// The attributes that this address was made from, for an InfiniBand port.
    pub(crate) fn attributes(&self, port: u32) -> bindings::rdma_ah_attr {
        let mut attr = bindings::rdma_ah_attr {
            type_: bindings::RDMA_AH_ATTR_TYPE_IB,
            sl: self.sl,
            port_num: port,
            ..Default::default()
        };
        attr.__bindgen_anon_1.ib.dlid = self.dlid;
        attr.__bindgen_anon_1.ib.src_path_bits = self.path_bits;
        if let Some(route) = self.global {
            attr.ah_flags = bindings::IB_AH_GRH as u8;
            attr.grh.dgid.raw = route.dgid;
            attr.grh.flow_label = route.flow_label;
            attr.grh.sgid_index = route.sgid_index;
            attr.grh.hop_limit = route.hop_limit;
            attr.grh.traffic_class = route.traffic_class;
        }
        attr
    }

    /// The headers for `length` bytes from `port`, with 0 in the fields that the queue pair fills
    /// in.
    pub(crate) fn envelope(
        &self,
        port: &PortState,
        pkey_index: u16,
        length: usize,
    ) -> Result<Envelope> {
        let mut grh = Grh::default();
        if let Some(route) = self.global {
            grh = Grh::new(
                route.traffic_class,
                route.flow_label,
                route.hop_limit,
                length,
            );
            grh.sgid = port.gid(route.sgid_index.into()).to_be_bytes();
            grh.dgid = route.dgid;
        }
        Ok(Envelope {
            dqpn: 0,
            sqpn: 0,
            qkey: 0,
            path_mtu: 0,
            immediate: 0,
            has_immediate: 0,
            dlid: self.dlid,
            slid: port.lid | (u16::from(self.path_bits) & port.path_mask()),
            pkey: *port.pkeys.get(usize::from(pkey_index)).ok_or(EINVAL)?,
            sl: self.sl,
            has_grh: self.global.is_some().into(),
            grh,
        })
    }
}
