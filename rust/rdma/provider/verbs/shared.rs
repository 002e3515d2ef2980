// SPDX-License-Identifier: GPL-2.0

//! The verbs of shared receive queues.

use super::{adapter, post::each_receive, queues::MAX_QUEUE_SIZE, status, unsupported};
use crate::{
    bindings::{self, ib_recv_wr, ib_srq, ib_udata},
    buffer::{Buffer, MAX_SEGMENTS},
    domain::Domain,
    resources::SharedQueue,
    ring::Ring,
};
use kernel::prelude::*;

pub(super) unsafe extern "C" fn create_srq(
    srq: *mut ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    _: *mut ib_udata,
) -> c_int {
    // SAFETY: By the verbs' contract both are valid, and the device is registered.
    let (adapter, init) = unsafe { (adapter((*srq).device), &*init) };
    status(|| {
        if init.srq_type != bindings::IB_SRQT_BASIC {
            return Err(unsupported());
        } else if init.attr.max_wr > MAX_QUEUE_SIZE || init.attr.max_sge > MAX_SEGMENTS {
            return Err(EINVAL);
        }
        let queue = SharedQueue {
            handle: srq as usize,
            receives: Ring::new(init.attr.max_wr as usize)?,
        };
        let pushed = adapter
            .state
            .with(|state| state.resources.shared_queues.push_within_capacity(queue));
        pushed.map_err(|_| ENOMEM)
    })
}

pub(super) unsafe extern "C" fn destroy_srq(srq: *mut ib_srq, _: *mut ib_udata) -> c_int {
    // SAFETY: By the verbs' contract the queue is valid, and its device is registered.
    let removed = unsafe { adapter((*srq).device) }.state.with(|state| {
        let queues = &mut state.resources.shared_queues;
        queues
            .remove(
                queues
                    .iter()
                    .position(|queue| queue.handle == srq as usize)?,
            )
            .ok()
    });
    // Freeing the queue can sleep, so do it outside the lock.
    drop(removed);
    0
}

pub(super) unsafe extern "C" fn post_srq_recv(
    srq: *mut ib_srq,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: By the verbs' contract the queue is valid, and its device is registered.
    let adapter = unsafe { adapter((*srq).device) };
    // SAFETY: By the verbs' contract the queue is valid, and holds its domain.
    let domain = unsafe { Domain::new((*srq).pd) };
    let post = |id, list: &_| {
        // SAFETY: A receive's memory is the adapter's until the receive completes or its queue is
        // destroyed, each of which drops the buffer.
        let buffer = unsafe { Buffer::new(domain, id, list) }?;
        adapter
            .state
            .with(|state| state.resources.shared_queue(srq as usize)?.push(buffer))
    };
    // SAFETY: These are a verb's arguments.
    unsafe { each_receive(first, bad, post) }
}
