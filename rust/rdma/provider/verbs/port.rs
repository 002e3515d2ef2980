// SPDX-License-Identifier: GPL-2.0

//! The verbs that describe a device and its ports.

use super::{adapter, queues::MAX_QUEUE_SIZE, status};
use crate::{
    adapter::MAX_QUEUE_PAIRS,
    bindings::{self, ib_device},
    buffer::MAX_SEGMENTS,
    datagram::MAX_GROUPS,
    layout::PKEYS,
    memory::{MAX_PAGES, MAX_REGIONS},
    resources::MAX_SHARED_QUEUES,
    user_memory::MAX_USER_REGION,
};
use kernel::prelude::*;

#[expect(clippy::as_underscore)] // The limits are signed before Linux 7.3.
pub(super) unsafe extern "C" fn query_device(
    device: *mut ib_device,
    out: *mut bindings::ib_device_attr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By the verbs' contract. ib_core has zeroed the attributes.
    let (adapter, out) = unsafe { (adapter(device), &mut *out) };
    out.sys_image_guid = adapter.identity.guid.to_be();
    out.kernel_cap_flags = bindings::IBK_LOCAL_DMA_LKEY.into();
    out.max_qp = MAX_QUEUE_PAIRS as _;
    out.max_qp_wr = MAX_QUEUE_SIZE as _;
    out.max_cqe = MAX_QUEUE_SIZE as _;
    out.max_send_sge = MAX_SEGMENTS as _;
    out.max_recv_sge = MAX_SEGMENTS as _;
    out.max_mcast_grp = MAX_GROUPS as _;
    out.max_mcast_qp_attach = MAX_QUEUE_PAIRS as _;
    out.max_total_mcast_qp_attach = (MAX_GROUPS * MAX_QUEUE_PAIRS) as _;
    out.max_pkeys = PKEYS as _;
    out.device_cap_flags =
        (bindings::IB_DEVICE_MEM_MGT_EXTENSIONS | bindings::IB_DEVICE_RC_RNR_NAK_GEN) as _;
    out.max_sge_rd = MAX_SEGMENTS as _;
    // Reads wait their turn in the send queue, so any depth will do.
    out.max_qp_rd_atom = 16;
    out.max_qp_init_rd_atom = 16;
    out.max_srq = MAX_SHARED_QUEUES as _;
    out.max_srq_wr = MAX_QUEUE_SIZE as _;
    out.max_srq_sge = MAX_SEGMENTS as _;
    out.max_mr = MAX_REGIONS as _;
    out.max_mr_size = MAX_USER_REGION;
    out.max_fast_reg_page_list_len = MAX_PAGES;
    out.page_size_cap = !0xfff;
    // Only memory limits these.
    out.max_cq = 1 << 24;
    out.max_pd = 1 << 24;
    out.max_ah = 1 << 24;
    0
}

pub(super) unsafe extern "C" fn get_port_immutable(
    device: *mut ib_device,
    _port: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let (identity, out) = unsafe { (&adapter(device).identity, &mut *out) };
    out.pkey_tbl_len = PKEYS as c_int;
    out.gid_tbl_len = identity.gids.into();
    out.max_mad_size = bindings::IB_MGMT_MAD_SIZE;
    out.core_cap_flags = bindings::RDMA_CORE_PORT_IBA_IB;
    if identity.grh_required != 0 {
        out.core_cap_flags |= bindings::RDMA_CORE_CAP_IB_GRH_REQUIRED;
    }
    if identity.opa != 0 {
        out.core_cap_flags |= bindings::RDMA_CORE_CAP_OPA_AH;
    }
    0
}

pub(super) unsafe extern "C" fn query_port(
    device: *mut ib_device,
    port: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    // SAFETY: By the verbs' contract. ib_core has zeroed the attributes.
    let (adapter, out) = unsafe { (adapter(device), &mut *out) };
    status(|| {
        adapter.state.with(|state| {
            let port = state.resources.ports.get(port)?;
            out.subnet_prefix = port.subnet_prefix;
            out.state = port.state.into();
            out.phys_state = port.physical_state;
            out.max_mtu = port.max_mtu;
            out.active_mtu = port.mtu;
            out.gid_tbl_len = adapter.identity.gids.into();
            out.pkey_tbl_len = PKEYS as u16;
            out.port_cap_flags = port.capabilities;
            out.max_msg_sz = 1 << 31;
            out.lid = port.lid.into();
            out.lmc = port.lmc;
            out.sm_lid = port.sm_lid.into();
            out.sm_sl = port.sm_sl;
            out.subnet_timeout = port.subnet_timeout;
            out.max_vl_num = 1;
            out.active_width = port.width;
            out.active_speed = port.speed;
            Ok(())
        })
    })
}

pub(super) unsafe extern "C" fn modify_port(
    device: *mut ib_device,
    port: u32,
    _mask: c_int,
    change: *mut bindings::ib_port_modify,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let (adapter, change) = unsafe { (adapter(device), *change) };
    let set = change.set_port_cap_mask & bindings::IB_PORT_SM != 0;
    let clear = change.clr_port_cap_mask & bindings::IB_PORT_SM != 0;
    status(|| {
        if set || clear {
            adapter
                .state
                .with(|state| state.resources.link.set_is_sm(port, set))
        } else {
            Ok(())
        }
    })
}

pub(super) unsafe extern "C" fn query_gid(
    device: *mut ib_device,
    port: u32,
    slot: c_int,
    out: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let (adapter, out) = unsafe { (adapter(device), &mut *out) };
    status(|| {
        adapter.state.with(|state| {
            out.raw = state
                .resources
                .ports
                .get(port)?
                .gid(slot as usize)
                .to_be_bytes();
            Ok(())
        })
    })
}

pub(super) unsafe extern "C" fn query_pkey(
    device: *mut ib_device,
    port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let adapter = unsafe { adapter(device) };
    status(|| {
        adapter.state.with(|state| {
            let pkey = *state
                .resources
                .ports
                .get(port)?
                .pkeys
                .get(usize::from(index))
                .ok_or(EINVAL)?;
            // SAFETY: By the verbs' contract.
            unsafe { out.write(pkey) };
            Ok(())
        })
    })
}
