// SPDX-License-Identifier: GPL-2.0

//! The verbs that post work requests. They run in any context, and a datagram's send completes at
//! once.

use super::{queues::with_qp, Ah};
use crate::{
    adapter::{QueuePair, Service},
    address::Address,
    bindings::{self, ib_qp, ib_recv_wr, ib_send_wr, ib_sge},
    connection::{Operation, Request},
    datagram::{Datagrams, Receive},
    layout::{Envelope, MAX_PAYLOAD},
    memory::{Buffer, Regions, Remote, Window},
    queue_pair::Context,
    resources::Resources,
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

/// # Safety
///
/// `raw` must be a valid request for a datagram queue pair of this device.
unsafe fn send_datagram(
    own: &Datagrams,
    context: &Context,
    resources: &mut Resources,
    raw: *const ib_send_wr,
) -> Result {
    const USE_OWN_QKEY: u32 = 1 << 31;
    // SAFETY: A send on a datagram queue pair is an `ib_ud_wr`. Its AH is one of this device's,
    // which has no RoCE port.
    let (request, address, list) = unsafe {
        if (*raw).opcode != bindings::IB_WR_SEND {
            return Err(EINVAL);
        }
        let request = &*raw.cast::<bindings::ib_ud_wr>();
        if request.ah.is_null() {
            return Err(EINVAL);
        }
        let address = Address::new(&(*request.ah.cast::<Ah>()).own);
        (
            request,
            address,
            segments(request.wr.sg_list, request.wr.num_sge),
        )
    };
    let length = list.iter().map(|sge| sge.length as usize).sum();
    if length > MAX_PAYLOAD {
        return Err(EINVAL);
    }
    let pkey_index = match context.number {
        1 => request.pkey_index,
        _ => context.pkey_index,
    };
    let envelope = Envelope {
        dqpn: request.remote_qpn,
        sqpn: context.number,
        qkey: match request.remote_qkey & USE_OWN_QKEY {
            0 => request.remote_qkey,
            _ => own.qkey,
        },
        ..address.envelope(resources.ports.get(context.port)?, pkey_index, length)?
    };
    let mut pieces = list.iter().filter(|sge| sge.length > 0).map(|sge| {
        // SAFETY: Without a DMA device the address is a kernel address. The memory is the
        // adapter's to read until the send completes, which is after this function.
        unsafe { slice::from_raw_parts(sge.addr as *const u8, sge.length as usize) }
    });
    resources
        .link
        .transmit(context.port, &envelope, length, &mut pieces);
    Ok(())
}

/// What a connection's request asks for, and its segments.
///
/// # Safety
///
/// `raw` must be a valid request for `'a`, within the struct that its opcode calls for.
unsafe fn operation<'a>(
    raw: *const ib_send_wr,
    pd: usize,
    regions: &mut Regions,
) -> Result<(Operation, &'a [ib_sge])> {
    // SAFETY: Each arm reads just the fields that its opcode has. A consumer that registers a
    // region leaves its pages to the adapter until it is invalidated, and mapped them in the
    // region's page size.
    unsafe {
        let remote = || {
            let request = raw.cast::<bindings::ib_rdma_wr>();
            Remote {
                address: (*request).remote_addr,
                key: (*request).rkey,
            }
        };
        let operation = match (*raw).opcode {
            bindings::IB_WR_SEND => Operation::Send(None),
            bindings::IB_WR_SEND_WITH_INV => Operation::Send(Some((*raw).ex.invalidate_rkey)),
            bindings::IB_WR_RDMA_WRITE => Operation::Write(remote()),
            bindings::IB_WR_RDMA_READ => Operation::Read(remote()),
            bindings::IB_WR_LOCAL_INV => {
                return Ok((Operation::Invalidate((*raw).ex.invalidate_rkey), &[]))
            }
            bindings::IB_WR_REG_MR => {
                let request = raw.cast::<bindings::ib_reg_wr>();
                let mr = (*request).mr;
                let window = Window {
                    key: ((*mr).rkey & !0xff) | ((*request).key & 0xff),
                    access: (*request).access as u32,
                    iova: (*mr).iova,
                    length: (*mr).length,
                    page_size: (*mr).page_size.into(),
                };
                return Ok((Operation::Register(regions.prepare(pd, window)?), &[]));
            }
            _ => return Err(EINVAL),
        };
        Ok((operation, segments((*raw).sg_list, (*raw).num_sge)))
    }
}

/// # Safety
///
/// `raw` must be a valid request for this queue pair.
unsafe fn send(qp: &mut QueuePair, resources: &mut Resources, raw: *const ib_send_wr) -> Result {
    let QueuePair { context, service } = qp;
    // SAFETY: The request is valid, and `wr_id` covers the whole union.
    let (id, flags) = unsafe { ((*raw).__bindgen_anon_1.wr_id, (*raw).send_flags) };
    let completion = context.completion(id, bindings::IB_WC_SEND);
    // This comes first: `ib_drain_sq` posts an RDMA write, whatever the queue pair's type.
    if context.state == bindings::IB_QPS_ERR {
        return context.send_cq.push(completion);
    } else if context.state != bindings::IB_QPS_RTS {
        return Err(EINVAL);
    }
    let signaled = context.signal_all || flags & bindings::IB_SEND_SIGNALED != 0;
    match service {
        Service::Datagram(own) => {
            // SAFETY: The request is for this queue pair, which is a datagram one.
            unsafe { send_datagram(own, context, resources, raw) }?;
            if signaled {
                context.send_cq.push(completion)?;
            }
            Ok(())
        }
        // Inline data would have to be copied now.
        Service::Reliable(_) if flags & bindings::IB_SEND_INLINE != 0 => Err(EINVAL),
        Service::Reliable(own) => {
            // SAFETY: The request is valid. Its memory is the adapter's until it completes or its
            // queue pair is reset, each of which drops the buffer.
            let (operation, buffer) = unsafe {
                let (operation, list) = operation(raw, own.pd, &mut resources.regions)?;
                (operation, Buffer::new(id, list)?)
            };
            own.post_send(
                context,
                resources,
                Request {
                    operation,
                    buffer,
                    signaled,
                },
            )
        }
    }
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
            if let Err(error) = with_qp(qp, |own, resources| send(own, resources, request)) {
                bad.write(request);
                return error.to_errno();
            }
            request = next;
        }
    }
    0
}

/// Has `post` post the id and the segments of each receive in a list, until one fails.
///
/// # Safety
///
/// `request` and `bad` must be the arguments of a verb that posts receives.
pub(super) unsafe fn each_receive(
    mut request: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
    post: impl Fn(u64, &[ib_sge]) -> Result,
) -> c_int {
    while !request.is_null() {
        // SAFETY: By the verbs' contract. The link is read before a completion can free it.
        unsafe {
            let ib_recv_wr {
                next,
                __bindgen_anon_1: id,
                sg_list,
                num_sge,
            } = *request;
            if let Err(error) = post(id.wr_id, segments(sg_list, num_sge)) {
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
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: By the verbs' contract. The segments are a receive's, and the adapter's until it
    // completes or its queue pair is reset, each of which drops what is made of them here.
    unsafe {
        each_receive(first, bad, |id, list| {
            with_qp(qp, |QueuePair { context, service }, _| {
                match (context.state, service) {
                    (bindings::IB_QPS_RESET, _) => Err(EINVAL),
                    (bindings::IB_QPS_ERR, _) => context
                        .receive_cq
                        .push(context.completion(id, bindings::IB_WC_RECV)),
                    (_, Service::Datagram(own)) => own.post(Receive::new(id, list)?),
                    (_, Service::Reliable(own)) => own.post_receive(Buffer::new(id, list)?),
                }
            })
        })
    }
}
