// SPDX-License-Identifier: GPL-2.0

//! The verbs objects behind a queue pair.

use crate::{bindings, client::Attached};
use core::ptr::null_mut;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};

/// # Invariants
///
/// It owns each object that is not null. Once `new` has returned, none is.
pub(super) struct Resources {
    pub(super) qp: *mut bindings::ib_qp,
    /// Sends have a queue of their own, so that a receive handler can wait for one.
    send_cq: *mut bindings::ib_cq,
    receive_cq: *mut bindings::ib_cq,
    pub(super) pd: *mut bindings::ib_pd,
    pub(super) port: u32,
    pub(super) device: Attached,
}

impl Resources {
    pub(super) fn new(
        device: Attached,
        port: u32,
        pkey_index: u16,
        qkey: u32,
        receives: u32,
    ) -> Result<Self> {
        let (raw, owner) = (
            device.port(port)?.device().as_raw(),
            c"rust_ud".as_char_ptr(),
        );
        let mut this = Self {
            qp: null_mut(),
            send_cq: null_mut(),
            receive_cq: null_mut(),
            pd: null_mut(),
            port,
            device,
        };
        // Draining takes one more.
        let receives = receives + 1;
        let cq = |size: u32| {
            let context = bindings::IB_POLL_UNBOUND_WORKQUEUE;
            // SAFETY: The device is attached, and the name is static.
            from_err_ptr(unsafe {
                bindings::__ib_alloc_cq_any(raw, null_mut(), size as c_int, context, owner)
            })
        };
        // SAFETY: The device is attached, and the name is static.
        this.pd = from_err_ptr(unsafe { bindings::__ib_alloc_pd(raw, 0, owner) })?;
        this.send_cq = cq(1)?;
        this.receive_cq = cq(receives)?;

        let mut init = bindings::ib_qp_init_attr {
            send_cq: this.send_cq,
            recv_cq: this.receive_cq,
            qp_type: bindings::IB_QPT_UD,
            ..Default::default()
        };
        (init.cap.max_send_wr, init.cap.max_recv_wr) = (1, receives);
        (init.cap.max_send_sge, init.cap.max_recv_sge) = (1, 1);
        // SAFETY: The domain and the queues are ours, and are destroyed after the queue pair.
        let qp = unsafe { bindings::ib_create_qp_kernel(this.pd, &mut init, owner) };
        this.qp = from_err_ptr(qp)?;

        for (qp_state, fields) in [
            (
                bindings::IB_QPS_INIT,
                bindings::IB_QP_PKEY_INDEX | bindings::IB_QP_PORT | bindings::IB_QP_QKEY,
            ),
            (bindings::IB_QPS_RTR, 0),
            (bindings::IB_QPS_RTS, bindings::IB_QP_SQ_PSN),
        ] {
            let mut attr = bindings::ib_qp_attr {
                qp_state,
                pkey_index,
                port_num: port,
                qkey,
                ..Default::default()
            };
            // SAFETY: The queue pair is ours, and the function checks the attributes.
            to_result(unsafe {
                bindings::ib_modify_qp(
                    this.qp,
                    &mut attr,
                    (fields | bindings::IB_QP_STATE) as c_int,
                )
            })?;
        }
        Ok(this)
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        // SAFETY: By the invariant the objects are ours. Each goes before those that it uses, and
        // address handles borrow this value, so none is left.
        unsafe {
            if !self.qp.is_null() {
                bindings::ib_destroy_qp_user(self.qp, null_mut());
            }
            for cq in [self.send_cq, self.receive_cq]
                .into_iter()
                .filter(|cq| !cq.is_null())
            {
                bindings::ib_free_cq(cq);
            }
            if !self.pd.is_null() {
                bindings::ib_dealloc_pd_user(self.pd, null_mut());
            }
        }
    }
}
