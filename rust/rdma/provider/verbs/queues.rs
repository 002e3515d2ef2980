// SPDX-License-Identifier: GPL-2.0

//! The verbs that make, change and destroy completion queues and queue pairs.

use super::{adapter, status, unsupported, Cq};
use crate::{
    adapter::{QueuePair, Service},
    address::Address,
    bindings::{self, ib_cq, ib_qp, ib_udata},
    buffer::{MAX_INLINE, MAX_SEGMENTS},
    completion_queue::{CompletionQueue, StandIn},
    connection::{Attributes, Connection, Receives},
    datagram::Datagrams,
    domain::Domain,
    layout::PKEYS,
    queue_pair::QpContext,
    resources::Resources,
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
    f: impl FnOnce(&mut QueuePair, &mut Resources) -> Result,
) -> Result {
    // SAFETY: By the contract of this function.
    unsafe { adapter((*qp).device) }.state.with(|state| {
        let own = state
            .queue_pairs
            .iter_mut()
            .find(|own| own.context.handle == qp as usize);
        f(own.ok_or(EINVAL)?, &mut state.resources)
    })
}

pub(super) unsafe extern "C" fn create_cq(
    cq: *mut ib_cq,
    init: *const bindings::ib_cq_init_attr,
    #[cfg(not(NO_CQ_ATTR_BUNDLE))] _: *mut bindings::uverbs_attr_bundle,
    #[cfg(NO_CQ_ATTR_BUNDLE)] _: *mut bindings::ib_udata,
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

/// `ib_free_cq` cancels the queue's work after this, so a late interrupt must not queue it again.
#[cfg(not(NO_PRE_DESTROY_CQ))]
pub(super) unsafe extern "C" fn pre_destroy_cq(cq: *mut ib_cq) -> c_int {
    // SAFETY: By the verbs' contract.
    unsafe { queue(cq) }.stop();
    0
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
    let (adapter, init) = unsafe { (adapter((*qp).device), &mut *init) };
    status(|| {
        let special = match init.qp_type {
            bindings::IB_QPT_SMI => Some(0),
            bindings::IB_QPT_GSI => Some(1),
            bindings::IB_QPT_UD | bindings::IB_QPT_RC => None,
            _ => return Err(unsupported()),
        };
        if init.create_flags != 0
            || init.send_cq.is_null()
            || init.recv_cq.is_null()
            || init.cap.max_recv_wr.max(init.cap.max_send_wr) > MAX_QUEUE_SIZE
            || init.cap.max_recv_sge.max(init.cap.max_send_sge) > MAX_SEGMENTS
            || init.cap.max_inline_data > MAX_INLINE
        {
            return Err(EINVAL);
        }
        // SAFETY: By the verbs' contract, and neither is null.
        let (send_cq, receive_cq) = unsafe { (queue(init.send_cq), queue(init.recv_cq)) };
        let sends = init.cap.max_send_wr as usize;
        let receives = init.cap.max_recv_wr as usize;
        let service = match (init.qp_type, init.srq as usize) {
            (bindings::IB_QPT_RC, shared) => {
                let receives = match shared {
                    0 => Receives::Own(Ring::new(receives)?),
                    _ => Receives::Shared(shared),
                };
                // SAFETY: `qp` is valid, and is freed only after this verb has failed or
                // `destroy_qp` has returned. Both drop the connection.
                Service::Reliable(unsafe { Connection::new(qp, sends, receives) }?)
            }
            (_, 0) => Service::Datagram(Datagrams::new(receives)?),
            _ => return Err(unsupported()),
        };
        let number = match special {
            Some(number) => number,
            None => adapter.new_qpn()?,
        };
        // SAFETY: By the verbs' contract. A queue pair of these types has a domain.
        let domain = unsafe { Domain::new((*qp).pd) };
        let mut name = qp as usize;
        init.cap.max_inline_data = 0;
        if domain.is_user() {
            let stand_in = StandIn::new(number)?;
            name = stand_in.address();
            send_cq.keep(stand_in.clone())?;
            receive_cq.keep(stand_in)?;
            init.cap.max_inline_data = MAX_INLINE;
        }
        let context = QpContext {
            handle: qp as usize,
            name,
            domain,
            capacity: init.cap,
            number,
            port: init.port_num,
            state: bindings::IB_QPS_RESET,
            pkey_index: 0,
            signal_all: init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
            send_cq: send_cq.clone(),
            receive_cq: receive_cq.clone(),
        };
        let own = QueuePair { context, service };
        let pushed = adapter
            .state
            .with(|state| state.queue_pairs.push_within_capacity(own));
        pushed.map_err(|_| ENOMEM)?;
        // SAFETY: By the verbs' contract. Nobody else has the new object yet.
        unsafe { (*qp).qp_num = number };
        Ok(())
    })
}

/// A connection's attributes, updated with the fields of `new` that `mask` names.
///
/// # Safety
///
/// `new` must point to attributes in which the fields that `mask` names are initialised.
unsafe fn modified(
    mut own: Attributes,
    new: *const bindings::ib_qp_attr,
    mask: bindings::ib_qp_attr_mask,
) -> Result<Attributes> {
    const PSN: u32 = 0xff_ffff;
    // SAFETY: Each field is read only if the mask names it. The adapter has no RoCE port.
    unsafe {
        for field in (0..u32::BITS).map(|bit| mask & (1 << bit)) {
            match field {
                bindings::IB_QP_AV => own.address = Address::new(&(*new).ah_attr),
                bindings::IB_QP_PATH_MTU => match (*new).path_mtu {
                    mtu @ bindings::IB_MTU_256..=bindings::IB_MTU_4096 => own.path_mtu = mtu,
                    _ => return Err(EINVAL),
                },
                bindings::IB_QP_DEST_QPN => own.dest_qp_num = (*new).dest_qp_num,
                bindings::IB_QP_ACCESS_FLAGS => own.access = (*new).qp_access_flags as u32,
                bindings::IB_QP_SQ_PSN => own.sq_psn = (*new).sq_psn & PSN,
                bindings::IB_QP_RQ_PSN => own.rq_psn = (*new).rq_psn & PSN,
                bindings::IB_QP_TIMEOUT => own.timeout = (*new).timeout,
                bindings::IB_QP_RETRY_CNT => own.retry_cnt = (*new).retry_cnt,
                bindings::IB_QP_RNR_RETRY => own.rnr_retry = (*new).rnr_retry,
                bindings::IB_QP_MIN_RNR_TIMER => own.min_rnr_timer = (*new).min_rnr_timer,
                bindings::IB_QP_ALT_PATH => return Err(unsupported()),
                _ => {}
            }
        }
    }
    Ok(own)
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
        with_qp(qp, |own, resources| {
            let mask = mask as bindings::ib_qp_attr_mask;
            let has = |field| mask & field != 0;
            let state = if has(bindings::IB_QP_STATE) {
                (*new).qp_state
            } else {
                own.context.state
            };
            if state > bindings::IB_QPS_ERR
                || has(bindings::IB_QP_PKEY_INDEX) && usize::from((*new).pkey_index) >= PKEYS
                || !bindings::ib_modify_qp_is_ok(own.context.state, state, (*qp).qp_type, mask)
            {
                return Err(EINVAL);
            }
            if has(bindings::IB_QP_PORT) {
                resources.ports.get((*new).port_num)?;
            }
            match &mut own.service {
                Service::Datagram(own) if has(bindings::IB_QP_QKEY) => own.qkey = (*new).qkey,
                Service::Datagram(_) => {}
                Service::Reliable(_) if state == bindings::IB_QPS_SQD => return Err(unsupported()),
                Service::Reliable(own) => own.attributes = modified(own.attributes, new, mask)?,
            }
            if has(bindings::IB_QP_PORT) {
                own.context.port = (*new).port_num;
            }
            if has(bindings::IB_QP_PKEY_INDEX) {
                own.context.pkey_index = (*new).pkey_index;
            }
            own.set_state(state);
            Ok(())
        })
    })
}

fn attributes(context: &QpContext, service: &Service) -> bindings::ib_qp_attr {
    let (qkey, connection) = match service {
        Service::Datagram(own) => (own.qkey, Attributes::default()),
        Service::Reliable(own) => (0, own.attributes),
    };
    bindings::ib_qp_attr {
        qp_state: context.state,
        cur_qp_state: context.state,
        cap: context.capacity,
        pkey_index: context.pkey_index,
        port_num: context.port,
        qkey,
        ah_attr: connection.address.attributes(context.port),
        path_mtu: connection.path_mtu,
        dest_qp_num: connection.dest_qp_num,
        qp_access_flags: connection.access as c_int,
        sq_psn: connection.sq_psn,
        rq_psn: connection.rq_psn,
        timeout: connection.timeout,
        retry_cnt: connection.retry_cnt,
        rnr_retry: connection.rnr_retry,
        min_rnr_timer: connection.min_rnr_timer,
        ..Default::default()
    }
}

pub(super) unsafe extern "C" fn query_qp(
    qp: *mut ib_qp,
    out: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: By the verbs' contract.
    status(|| unsafe {
        with_qp(qp, |QueuePair { context, service }, _| {
            init.write(bindings::ib_qp_init_attr {
                qp_type: (*qp).qp_type,
                cap: context.capacity,
                sq_sig_type: match context.signal_all {
                    true => bindings::IB_SIGNAL_ALL_WR,
                    false => bindings::IB_SIGNAL_REQ_WR,
                },
                ..Default::default()
            });
            out.write(attributes(context, service));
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
            .position(|own| own.context.handle == qp as usize)?;
        state.queue_pairs.remove(index).ok()
    });
    if let Some(mut own) = removed {
        own.set_state(bindings::IB_QPS_RESET);
    }
    0
}

/// # Safety
///
/// As for [`with_qp`].
unsafe fn with_groups(qp: *mut ib_qp, f: impl FnOnce(&mut KVec<[u8; 16]>) -> Result) -> Result {
    // SAFETY: The two functions have the same contract.
    unsafe {
        with_qp(qp, |own, _| match &mut own.service {
            Service::Datagram(own) => f(&mut own.groups),
            Service::Reliable(_) => Err(EINVAL),
        })
    }
}

pub(super) unsafe extern "C" fn attach_mcast(
    qp: *mut ib_qp,
    mgid: *mut bindings::ib_gid,
    _mlid: u16,
) -> c_int {
    // SAFETY: By the verbs' contract. Any bytes are a valid `raw`.
    status(|| unsafe {
        with_groups(qp, |groups| {
            if !groups.contains(&(*mgid).raw) {
                groups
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
        with_groups(qp, |groups| {
            let index = groups.iter().position(|group| *group == (*mgid).raw);
            groups.remove(index.ok_or(EINVAL)?)?;
            Ok(())
        })
    })
}
