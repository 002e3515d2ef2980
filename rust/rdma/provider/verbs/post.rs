// SPDX-License-Identifier: GPL-2.0

//! The verbs that post work requests. They run in any context, and a datagram's send completes at
//! once. A process's requests come as ib_uverbs' copies, whose contents nobody has checked.

use super::{queues::with_qp, Ah};
use crate::{
    adapter::{QueuePair, Service},
    address::Address,
    bindings::{self, ib_qp, ib_recv_wr, ib_send_wr, ib_sge},
    buffer::Buffer,
    connection::{Extra, Operation, Request},
    datagram::Destination,
    domain::Domain,
    memory::{Regions, Remote, Window},
    resources::Resources,
};
use core::slice;
use kernel::prelude::*;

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
unsafe fn destination(raw: *const ib_send_wr) -> Result<Destination> {
    // SAFETY: A send on a datagram queue pair is an `ib_ud_wr`, and has immediate data if its
    // opcode says so. Its AH is one of this device's, which has no RoCE port.
    unsafe {
        let immediate = match (*raw).opcode {
            bindings::IB_WR_SEND => None,
            bindings::IB_WR_SEND_WITH_IMM => Some((*raw).ex.imm_data),
            _ => return Err(EINVAL),
        };
        let request = &*raw.cast::<bindings::ib_ud_wr>();
        if request.ah.is_null() {
            return Err(EINVAL);
        }
        Ok(Destination {
            address: Address::new(&(*request.ah.cast::<Ah>()).own),
            qpn: request.remote_qpn,
            qkey: request.remote_qkey,
            pkey_index: request.pkey_index,
            immediate,
        })
    }
}

/// The memory of a send request. For a process's inline send, it sleeps.
///
/// # Safety
///
/// `raw` must be a valid request for a queue pair of `domain`, and the buffer must be dropped by
/// the time that the request completes or its queue pair is reset.
unsafe fn buffer(domain: Domain, raw: *const ib_send_wr) -> Result<Buffer> {
    // SAFETY: The request is valid, and `wr_id` covers the whole union. Only an opcode that moves
    // data has its segments read. The kernel leaves their memory to the adapter for that long.
    unsafe {
        let id = (*raw).__bindgen_anon_1.wr_id;
        let opcode = (*raw).opcode;
        let list = match opcode {
            bindings::IB_WR_LOCAL_INV | bindings::IB_WR_REG_MR => &[],
            _ => segments((*raw).sg_list, (*raw).num_sge),
        };
        if (*raw).send_flags & bindings::IB_SEND_INLINE == 0 {
            Buffer::new(domain, id, list)
        } else if opcode != bindings::IB_WR_RDMA_READ {
            Buffer::inline(domain, id, list)
        } else {
            Err(EINVAL)
        }
    }
}

/// What a connection's request asks for.
///
/// # Safety
///
/// `raw` must be a valid request, within the struct that its opcode calls for. ib_uverbs passes on
/// no `IB_WR_REG_MR`.
unsafe fn operation(
    raw: *const ib_send_wr,
    pd: Domain,
    regions: &mut Regions,
) -> Result<Operation> {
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
        Ok(match (*raw).opcode {
            bindings::IB_WR_SEND => Operation::Send(Extra::None),
            bindings::IB_WR_SEND_WITH_IMM => Operation::Send(Extra::Immediate((*raw).ex.imm_data)),
            bindings::IB_WR_SEND_WITH_INV => {
                Operation::Send(Extra::Invalidate((*raw).ex.invalidate_rkey))
            }
            bindings::IB_WR_RDMA_WRITE => Operation::Write(remote(), None),
            bindings::IB_WR_RDMA_WRITE_WITH_IMM => {
                Operation::Write(remote(), Some((*raw).ex.imm_data))
            }
            bindings::IB_WR_RDMA_READ => Operation::Read(remote()),
            bindings::IB_WR_LOCAL_INV => Operation::Invalidate((*raw).ex.invalidate_rkey),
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
                Operation::Register(regions.prepare(pd, window)?)
            }
            _ => return Err(EINVAL),
        })
    }
}

/// # Safety
///
/// `raw` must be a valid request for this queue pair, and `buffer` its memory.
unsafe fn send(
    qp: &mut QueuePair,
    resources: &mut Resources,
    raw: *const ib_send_wr,
    buffer: Buffer,
) -> Result {
    let QueuePair { context, service } = qp;
    let mut completion = context.completion(buffer.id, bindings::IB_WC_SEND);
    // This comes first: `ib_drain_sq` posts an RDMA write, whatever the queue pair's type.
    if matches!(context.state, bindings::IB_QPS_ERR | bindings::IB_QPS_SQE) {
        completion.status = bindings::IB_WC_WR_FLUSH_ERR;
        return context.send_cq.push(completion);
    }
    if context.state != bindings::IB_QPS_RTS
        || buffer.segments().len() > context.capacity.max_send_sge as usize
    {
        return Err(EINVAL);
    }
    // SAFETY: The request is valid.
    let flags = unsafe { (*raw).send_flags };
    let signaled = context.signal_all || flags & bindings::IB_SEND_SIGNALED != 0;
    match service {
        Service::Datagram(own) => {
            // SAFETY: The request is for this queue pair, which is a datagram queue pair.
            let to = unsafe { destination(raw) }?;
            completion.status = own.send(context, resources, &to, &buffer)?;
            if signaled || completion.status != bindings::IB_WC_SUCCESS {
                context.send_cq.push(completion)?;
            }
            Ok(())
        }
        Service::Reliable(own) => {
            // SAFETY: The request is valid, and for a connection.
            let operation = unsafe { operation(raw, context.domain, &mut resources.regions) }?;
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
        // SAFETY: By the verbs' contract. `next` is read before a completion can free the request.
        // A completion and a reset each drop the buffer.
        unsafe {
            let next = (*request).next;
            let posted = buffer(Domain::new((*qp).pd), request).and_then(|buffer| {
                with_qp(qp, |own, resources| send(own, resources, request, buffer))
            });
            if let Err(error) = posted {
                bad.write(request);
                return error.to_errno();
            }
            request = next;
        }
    }
    0
}

/// Calls `post` with the id and the segments of each receive in a list, until one fails.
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
        // SAFETY: By the verbs' contract. `next` is read before a completion can free the request.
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
    // SAFETY: By the verbs' contract. The segments belong to a receive, so the adapter owns them
    // until the receive completes or its queue pair is reset. Both events drop the buffer.
    unsafe {
        each_receive(first, bad, |id, list| {
            with_qp(qp, |QueuePair { context, service }, _| {
                let buffer = Buffer::new(context.domain, id, list)?;
                match (context.state, service) {
                    _ if list.len() > context.capacity.max_recv_sge as usize => Err(EINVAL),
                    (bindings::IB_QPS_RESET, _) => Err(EINVAL),
                    (bindings::IB_QPS_ERR, _) => context
                        .receive_cq
                        .push(context.completion(id, bindings::IB_WC_RECV)),
                    (_, Service::Datagram(own)) => own.post_receive(buffer),
                    (_, Service::Reliable(own)) => own.post_receive(buffer),
                }
            })
        })
    }
}
