// SPDX-License-Identifier: GPL-2.0

//! The functions that ib_core calls.
//!
//! They share one contract, which their SAFETY comments call "the verbs' contract": ib_core calls
//! them for a device of [`Registration`](crate::Registration), between registration and removal.
//! Each pointer is valid for the call, and each object has the size that [`operations`] gives. An
//! object's create verb has succeeded and its destroy verb has not run, except within those two
//! verbs.

#![allow(
    clippy::missing_safety_doc,
    reason = "the module states the one contract"
)]

use crate::{bindings, completion_queue::CompletionQueue, Adapter};
use kernel::{prelude::*, sync::Arc};

mod memory;
mod port;
mod post;
mod queues;
mod shared;

/// One of ib_core's objects, with the driver's part behind it.
#[repr(C)]
pub(crate) struct Object<Core, Own> {
    core: Core,
    pub(crate) own: Own,
}

pub(crate) type Device = Object<bindings::ib_device, *const Adapter>;
type Cq = Object<bindings::ib_cq, Arc<CompletionQueue>>;
type Ah = Object<bindings::ib_ah, bindings::rdma_ah_attr>;

/// # Safety
///
/// `device` must be that of a `Registration` which outlives `'a`.
unsafe fn adapter<'a>(device: *mut bindings::ib_device) -> &'a Adapter {
    // SAFETY: A registration makes its device a `Device`, and holds the adapter.
    unsafe { &*(*device.cast::<Device>()).own }
}

fn unsupported() -> Error {
    Error::from_errno(-(bindings::EOPNOTSUPP as c_int))
}

fn status(verb: impl FnOnce() -> Result) -> c_int {
    verb().map_or_else(Error::to_errno, |()| 0)
}

pub(crate) fn operations() -> bindings::ib_device_ops {
    bindings::ib_device_ops {
        query_device: Some(port::query_device),
        query_port: Some(port::query_port),
        modify_port: Some(port::modify_port),
        get_port_immutable: Some(port::get_port_immutable),
        query_gid: Some(port::query_gid),
        query_pkey: Some(port::query_pkey),
        alloc_ucontext: Some(alloc_ucontext),
        dealloc_ucontext: Some(stateless_ucontext),
        // Without this, an adapter's removal would wait for every process to close it.
        disassociate_ucontext: Some(stateless_ucontext),
        alloc_pd: Some(stateless_pd),
        dealloc_pd: Some(stateless_pd),
        create_ah: Some(create_ah),
        create_user_ah: Some(create_ah),
        query_ah: Some(query_ah),
        destroy_ah: Some(destroy_ah),
        create_cq: Some(queues::create_cq),
        #[cfg(not(NO_PRE_DESTROY_CQ))]
        pre_destroy_cq: Some(queues::pre_destroy_cq),
        destroy_cq: Some(queues::destroy_cq),
        poll_cq: Some(queues::poll_cq),
        req_notify_cq: Some(queues::req_notify_cq),
        create_qp: Some(queues::create_qp),
        modify_qp: Some(queues::modify_qp),
        query_qp: Some(queues::query_qp),
        destroy_qp: Some(queues::destroy_qp),
        attach_mcast: Some(queues::attach_mcast),
        detach_mcast: Some(queues::detach_mcast),
        post_send: Some(post::post_send),
        post_recv: Some(post::post_recv),
        create_srq: Some(shared::create_srq),
        destroy_srq: Some(shared::destroy_srq),
        post_srq_recv: Some(shared::post_srq_recv),
        get_dma_mr: Some(memory::get_dma_mr),
        alloc_mr: Some(memory::alloc_mr),
        map_mr_sg: Some(memory::map_mr_sg),
        dereg_mr: Some(memory::dereg_mr),
        reg_user_mr: Some(memory::reg_user_mr),
        size_ib_ah: size_of::<Ah>(),
        size_ib_cq: size_of::<Cq>(),
        size_ib_pd: size_of::<bindings::ib_pd>(),
        size_ib_qp: size_of::<bindings::ib_qp>(),
        size_ib_srq: size_of::<bindings::ib_srq>(),
        size_ib_ucontext: size_of::<bindings::ib_ucontext>(),
        ..Default::default()
    }
}

extern "C" fn stateless_pd(_: *mut bindings::ib_pd, _: *mut bindings::ib_udata) -> c_int {
    0
}

extern "C" fn alloc_ucontext(_: *mut bindings::ib_ucontext, _: *mut bindings::ib_udata) -> c_int {
    0
}

extern "C" fn stateless_ucontext(_: *mut bindings::ib_ucontext) {}

unsafe extern "C" fn create_ah(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By the verbs' contract. Nobody else has the new object yet.
    let (own, given) = unsafe { (&mut (*ah.cast::<Ah>()).own, *(*init).ah_attr) };
    let is_ib = given.type_ == bindings::RDMA_AH_ATTR_TYPE_IB;
    // SAFETY: The type says which member is in use.
    if is_ib && unsafe { given.__bindgen_anon_1.ib.dlid } == 0 {
        // LID 0 is reserved. So the kernel's SA client has no handle until there is an SM.
        return EINVAL.to_errno();
    }
    *own = given;
    // The reference is ib_core's, and `query_ah` must not hand it out.
    own.grh.sgid_attr = core::ptr::null();
    0
}

unsafe extern "C" fn query_ah(ah: *mut bindings::ib_ah, out: *mut bindings::rdma_ah_attr) -> c_int {
    // SAFETY: By the verbs' contract.
    unsafe { out.write((*ah.cast::<Ah>()).own) };
    0
}

extern "C" fn destroy_ah(_: *mut bindings::ib_ah, _: u32) -> c_int {
    0
}
