// SPDX-License-Identifier: GPL-2.0

//! The verbs that post work requests. They run in any context, and a send completes at once.

use super::{adapter, queues::with_qp, Ah};
use crate::{
    bindings::{self, ib_qp, ib_recv_wr, ib_send_wr, ib_sge},
    layout::{Envelope, Grh, PortState, MAX_PAYLOAD},
    queue_pair::{QueuePair, Receive},
};
use core::slice;
use kernel::prelude::*;

pub(super) const MAX_SEND_SEGMENTS: usize = 32;

/// # Safety
///
/// If `count` is positive, `list` must point to that many elements for `'a`.
unsafe fn segments<'a>(list: *const ib_sge, count: c_int) -> &'a [ib_sge] {
    match usize::try_from(count) {
        Ok(0) | Err(_) => &[],
        // SAFETY: By the contract of this function.
        Ok(count) => unsafe { slice::from_raw_parts(list, count) },
    }
}

fn envelope(
    qp: &QueuePair,
    port: &PortState,
    request: &bindings::ib_ud_wr,
    ah: &bindings::rdma_ah_attr,
    length: usize,
) -> Result<Envelope> {
    const USE_OWN_QKEY: u32 = 1 << 31;
    // SAFETY: The type says which member is in use, and the adapter has no RoCE port.
    let (dlid, path_bits) = unsafe {
        let address = &ah.__bindgen_anon_1;
        match ah.type_ {
            bindings::RDMA_AH_ATTR_TYPE_OPA => (address.opa.dlid as u16, address.opa.src_path_bits),
            _ => (address.ib.dlid, address.ib.src_path_bits),
        }
    };
    let has_grh = ah.ah_flags & bindings::IB_AH_GRH as u8;
    let mut grh = Grh::default();
    if has_grh != 0 {
        grh = Grh::new(
            ah.grh.traffic_class,
            ah.grh.flow_label,
            ah.grh.hop_limit,
            length,
        );
        grh.sgid = port.gid(ah.grh.sgid_index.into()).to_be_bytes();
        // SAFETY: Any bytes are a valid `raw`.
        grh.dgid = unsafe { ah.grh.dgid.raw };
    }
    let pkey_index = if qp.number == 1 {
        request.pkey_index
    } else {
        qp.pkey_index
    };
    Ok(Envelope {
        dqpn: request.remote_qpn,
        sqpn: qp.number,
        qkey: if request.remote_qkey & USE_OWN_QKEY != 0 {
            qp.qkey
        } else {
            request.remote_qkey
        },
        dlid,
        slid: port.lid | (u16::from(path_bits) & port.path_mask()),
        pkey: *port.pkeys.get(usize::from(pkey_index)).ok_or(EINVAL)?,
        sl: ah.sl,
        has_grh,
        grh,
    })
}

/// # Safety
///
/// As for a verb.
unsafe fn send(qp: *mut ib_qp, raw: *const ib_send_wr) -> Result {
    // SAFETY: By the verbs' contract. `wr_id` covers the whole union.
    let (link, request, id) = unsafe {
        (
            &adapter((*qp).device).link,
            *raw,
            (*raw).__bindgen_anon_1.wr_id,
        )
    };
    let post = |own: &mut QueuePair, ports: &mut crate::adapter::Ports| {
        let completion = own.completion(id, bindings::IB_WC_SEND);
        // This comes first: `ib_drain_sq` posts an RDMA write, whatever the queue pair's type.
        if own.state == bindings::IB_QPS_ERR {
            return own.send_cq.push(completion);
        }
        if own.state != bindings::IB_QPS_RTS || request.opcode != bindings::IB_WR_SEND {
            return Err(EINVAL);
        }
        // SAFETY: A send on a datagram queue pair is an `ib_ud_wr`, with an AH of this device.
        let (datagram, ah, list) = unsafe {
            let datagram = &*raw.cast::<bindings::ib_ud_wr>();
            let ah = datagram.ah.cast::<Ah>();
            if ah.is_null() {
                return Err(EINVAL);
            }
            (
                datagram,
                &(*ah).own,
                segments(request.sg_list, request.num_sge),
            )
        };
        let length = list.iter().map(|sge| sge.length as usize).sum();
        if length > MAX_PAYLOAD {
            return Err(EINVAL);
        }
        let envelope = envelope(own, ports.get(own.port)?, datagram, ah, length)?;
        let mut pieces = list.iter().filter(|sge| sge.length > 0).map(|sge| {
            // SAFETY: Without a DMA device the address is a kernel address. The memory is the
            // adapter's to read until the send completes, below.
            unsafe { slice::from_raw_parts(sge.addr as *const u8, sge.length as usize) }
        });
        link.transmit(own.port, &envelope, length, &mut pieces);
        if own.signal_all || request.send_flags & bindings::IB_SEND_SIGNALED != 0 {
            own.send_cq.push(completion)?;
        }
        Ok(())
    };
    // SAFETY: By the verbs' contract.
    unsafe { with_qp(qp, post) }
}

pub(super) unsafe extern "C" fn post_send(
    qp: *mut ib_qp,
    mut request: *const ib_send_wr,
    bad: *mut *const ib_send_wr,
) -> c_int {
    while !request.is_null() {
        // SAFETY: By the verbs' contract. The link is read before a completion can free it.
        unsafe {
            let next = (*request).next;
            if let Err(error) = send(qp, request) {
                bad.write(request);
                return error.to_errno();
            }
            request = next;
        }
    }
    0
}

pub(super) unsafe extern "C" fn post_recv(
    qp: *mut ib_qp,
    mut request: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    while !request.is_null() {
        // SAFETY: By the verbs' contract. The segments are kernel addresses, and the adapter's until
        // the receive completes or its queue pair is reset, each of which drops the `Receive`.
        unsafe {
            let ib_recv_wr {
                next,
                __bindgen_anon_1: id,
                sg_list,
                num_sge,
            } = *request;
            let posted = Receive::new(id.wr_id, segments(sg_list, num_sge))
                .and_then(|receive| with_qp(qp, |own, _| own.post(receive)));
            if let Err(error) = posted {
                bad.write(request);
                return error.to_errno();
            }
            request = next;
        }
    }
    0
}
