// SPDX-License-Identifier: GPL-2.0

//! The verbs that make, change and destroy completion queues and queue pairs.

use super::{adapter, post::MAX_SEND_SEGMENTS, status, Cq};
use crate::{
    adapter::Ports,
    bindings::{self, ib_cq, ib_qp, ib_udata},
    completion_queue::CompletionQueue,
    layout::MULTICAST_QPN,
    queue_pair::{QueuePair, MAX_GROUPS, MAX_RECEIVE_SEGMENTS},
    ring::Ring,
};
use kernel::{prelude::*, sync::Arc};

pub(super) const MAX_QUEUE_SIZE: u32 = 1 << 16;

/// # Safety
///
/// `create_cq` must have made `cq`, and `destroy_cq` must not run during `'a`.
unsafe fn queue<'a>(cq: *mut ib_cq) -> &'a Arc<CompletionQueue> {
    // SAFETY: `create_cq` wrote the field, and only `destroy_cq` changes it.
    unsafe { &(*cq.cast::<Cq>()).own }
}

/// Runs `f` on a queue pair, under its adapter's lock.
///
/// # Safety
///
/// `qp` must be valid, and belong to the device of a live `Registration`.
pub(super) unsafe fn with_qp(
    qp: *mut ib_qp,
    f: impl FnOnce(&mut QueuePair, &mut Ports) -> Result,
) -> Result {
    // SAFETY: By the contract of this function.
    unsafe { adapter((*qp).device) }.state.with(|state| {
        let own = state
            .queue_pairs
            .iter_mut()
            .find(|own| own.handle == qp as usize);
        f(own.ok_or(EINVAL)?, &mut state.ports)
    })
}

pub(super) unsafe extern "C" fn create_cq(
    cq: *mut ib_cq,
    init: *const bindings::ib_cq_init_attr,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let init = unsafe { *init };
    status(|| {
        if init.flags != 0 || init.cqe > MAX_QUEUE_SIZE {
            return Err(EINVAL);
        }
        // SAFETY: By the verbs' contract. `cq` holds the queue until `destroy_cq` has stopped it.
        unsafe {
            (&raw mut (*cq.cast::<Cq>()).own).write(CompletionQueue::new(cq, init.cqe as usize)?);
            (*cq).cqe = init.cqe as c_int;
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn destroy_cq(cq: *mut ib_cq, _: *mut ib_udata) -> c_int {
    // SAFETY: By the verbs' contract. The field is not used again once the queue has stopped.
    unsafe {
        queue(cq).stop();
        (&raw mut (*cq.cast::<Cq>()).own).drop_in_place();
    }
    0
}

pub(super) unsafe extern "C" fn poll_cq(
    cq: *mut ib_cq,
    room: c_int,
    out: *mut bindings::ib_wc,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let queue = unsafe { queue(cq) };
    for count in 0..room {
        let Some(completion) = queue.pop() else {
            return count;
        };
        // SAFETY: The caller has `room` entries at `out`.
        unsafe { out.add(count as usize).write(completion.0) };
    }
    room
}

pub(super) unsafe extern "C" fn req_notify_cq(
    cq: *mut ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let missed = unsafe { queue(cq) }.arm();
    (missed && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}

pub(super) unsafe extern "C" fn create_qp(
    qp: *mut ib_qp,
    init: *mut bindings::ib_qp_init_attr,
    _: *mut ib_udata,
) -> c_int {
    // SAFETY: By the verbs' contract.
    let (adapter, init) = unsafe { (adapter((*qp).device), &*init) };
    status(|| {
        let special = match init.qp_type {
            bindings::IB_QPT_SMI => Some(0),
            bindings::IB_QPT_GSI => Some(1),
            bindings::IB_QPT_UD => None,
            _ => return Err(Error::from_errno(-(bindings::EOPNOTSUPP as c_int))),
        };
        if init.create_flags != 0
            || init.send_cq.is_null()
            || init.recv_cq.is_null()
            || init.cap.max_recv_wr > MAX_QUEUE_SIZE
            || init.cap.max_recv_sge as usize > MAX_RECEIVE_SEGMENTS
            || init.cap.max_send_sge as usize > MAX_SEND_SEGMENTS
        {
            return Err(EINVAL);
        }
        // SAFETY: By the verbs' contract, and neither is null.
        let (send_cq, receive_cq) = unsafe { (queue(init.send_cq), queue(init.recv_cq)) };
        let mut own = QueuePair {
            handle: qp as usize,
            number: 0,
            port: init.port_num,
            state: bindings::IB_QPS_RESET,
            qkey: 0,
            pkey_index: 0,
            signal_all: init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
            send_cq: send_cq.clone(),
            receive_cq: receive_cq.clone(),
            receives: Ring::new(init.cap.max_recv_wr as usize)?,
            groups: KVec::with_capacity(MAX_GROUPS, GFP_KERNEL)?,
        };
        let (number, pushed) = adapter.state.with(|state| {
            // Numbers are not used twice, so that a late packet finds no new owner.
            state.last_qpn = (state.last_qpn + u32::from(special.is_none())).min(MULTICAST_QPN);
            own.number = special.unwrap_or(state.last_qpn);
            match own.number {
                MULTICAST_QPN => (0, Err(own)),
                number => (
                    number,
                    state.queue_pairs.push_within_capacity(own).map_err(|e| e.0),
                ),
            }
        });
        pushed.map_err(|_| ENOMEM)?;
        // SAFETY: By the verbs' contract. Nobody else has the new object yet.
        unsafe { (*qp).qp_num = number };
        Ok(())
    })
}

pub(super) unsafe extern "C" fn modify_qp(
    qp: *mut ib_qp,
    new: *mut bindings::ib_qp_attr,
    mask: c_int,
    _: *mut ib_udata,
) -> c_int {
    // SAFETY: By the verbs' contract. Callers initialise just the fields that the mask names, and
    // only those are read. `ib_modify_qp_is_ok` checks its arguments.
    status(|| unsafe {
        with_qp(qp, |own, ports| {
            let mask = mask as bindings::ib_qp_attr_mask;
            let has = |field| mask & field != 0;
            let state = if has(bindings::IB_QP_STATE) {
                (*new).qp_state
            } else {
                own.state
            };
            if state > bindings::IB_QPS_ERR
                || !bindings::ib_modify_qp_is_ok(own.state, state, (*qp).qp_type, mask)
            {
                return Err(EINVAL);
            }
            if has(bindings::IB_QP_PORT) {
                ports.get((*new).port_num)?;
                own.port = (*new).port_num;
            }
            if has(bindings::IB_QP_PKEY_INDEX) {
                own.pkey_index = (*new).pkey_index;
            }
            if has(bindings::IB_QP_QKEY) {
                own.qkey = (*new).qkey;
            }
            own.set_state(state);
            Ok(())
        })
    })
}

pub(super) unsafe extern "C" fn query_qp(
    qp: *mut ib_qp,
    out: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: By the verbs' contract.
    status(|| unsafe {
        init.write(bindings::ib_qp_init_attr {
            qp_type: (*qp).qp_type,
            ..Default::default()
        });
        with_qp(qp, |own, _| {
            out.write(bindings::ib_qp_attr {
                qp_state: own.state,
                cur_qp_state: own.state,
                qkey: own.qkey,
                pkey_index: own.pkey_index,
                port_num: own.port,
                ..Default::default()
            });
            Ok(())
        })
    })
}

pub(super) unsafe extern "C" fn destroy_qp(qp: *mut ib_qp, _: *mut ib_udata) -> c_int {
    // SAFETY: By the verbs' contract.
    let removed = unsafe { adapter((*qp).device) }.state.with(|state| {
        let index = state
            .queue_pairs
            .iter()
            .position(|own| own.handle == qp as usize)?;
        state.queue_pairs.remove(index).ok()
    });
    if let Some(mut own) = removed {
        own.set_state(bindings::IB_QPS_RESET);
    }
    0
}

pub(super) unsafe extern "C" fn attach_mcast(
    qp: *mut ib_qp,
    mgid: *mut bindings::ib_gid,
    _mlid: u16,
) -> c_int {
    // SAFETY: By the verbs' contract. Any bytes are a valid `raw`.
    status(|| unsafe {
        with_qp(qp, |own, _| {
            if !own.groups.contains(&(*mgid).raw) {
                own.groups
                    .push_within_capacity((*mgid).raw)
                    .map_err(|_| ENOMEM)?;
            }
            Ok(())
        })
    })
}

pub(super) unsafe extern "C" fn detach_mcast(
    qp: *mut ib_qp,
    mgid: *mut bindings::ib_gid,
    _mlid: u16,
) -> c_int {
    // SAFETY: By the verbs' contract. Any bytes are a valid `raw`.
    status(|| unsafe {
        with_qp(qp, |own, _| {
            let index = own.groups.iter().position(|group| *group == (*mgid).raw);
            own.groups.remove(index.ok_or(EINVAL)?)?;
            Ok(())
        })
    })
}
