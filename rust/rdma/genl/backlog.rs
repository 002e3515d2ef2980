// SPDX-License-Identifier: GPL-2.0

//! Serving requests outside generic netlink's lock, but within their sender's system call.
//!
//! Generic netlink calls every handler with `cb_lock` held for reading, `parallel_ops` or not. A
//! module that registers a family waits to write-lock it, and every request of every family then
//! waits behind that module. A handler that sleeps for long thus stalls all families.
//!
//! A workqueue cannot run the handler instead, since programs count on the reply being there when
//! `sendmsg()` returns. So the sender serves its own requests, as task work on its way back to user
//! space. A signal can still interrupt the handler, and no request outlasts the call that sent it.
//!
//! `task_work_add()` is not for modules, but the last `fput()` of a file runs its `release` as task
//! work. The file also holds the module until `release` has returned.

use super::{deferred::Deferred, ExtAck, Request};
use crate::{bindings, errno::ENOBUFS, lock_class::new_generic_mutex, worker::yield_now};
use core::ptr;
use kernel::{
    container_of,
    error::from_err_ptr,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Mutex,
    task::Task,
    types::Opaque,
};

/// The most requests that one system call can defer. A default send buffer holds fewer.
const MAX_DEFERRED: usize = 8192;

/// The requests of one family that wait for their senders to leave generic netlink.
#[pin_data]
pub(super) struct Backlog {
    #[pin]
    operations: Opaque<bindings::file_operations>,
    /// Keyed by the address of the sending task. Each task's requests are in order of arrival.
    #[pin]
    requests: Mutex<RBTree<usize, KVVec<Deferred>>>,
    module: &'static ThisModule,
}

impl Backlog {
    pub(super) fn new(module: &'static ThisModule) -> impl PinInit<Self> {
        pin_init!(Self {
            operations: Opaque::new(bindings::file_operations {
                owner: module.as_ptr(),
                release: Some(Self::release),
                ..Default::default()
            }),
            requests <- new_generic_mutex!(RBTree::new()),
            module,
        })
    }

    /// Defers a request if it is privileged, or would overtake a deferred request. Returns whether
    /// the request was deferred.
    ///
    /// # Safety
    ///
    /// Generic netlink is handing `request`, which lies in `skb`, to its handler on this thread.
    /// `self` and the request's family stay in place for as long as the module is held.
    pub(super) unsafe fn take(
        &self,
        request: &Request<'_>,
        skb: *mut bindings::sk_buff,
    ) -> Result<bool, ExtAck> {
        let thread = Task::current_raw().addr();
        let mut requests = self.requests.lock();
        let earlier = requests.get_mut(&thread);
        if earlier.is_none() && !request.operation().privileged {
            return Ok(false);
        }
        // SAFETY: The caller guarantees the context, and the family. A request is served or dropped
        // before the file that holds the module is gone.
        let Some(deferred) = (unsafe { Deferred::new(request, skb)? }) else {
            return Ok(false);
        };
        match earlier {
            Some(earlier) if earlier.len() >= MAX_DEFERRED => {
                return Err(ExtAck(ENOBUFS, Some(c"too many requests in one call")))
            }
            Some(earlier) => earlier.push(deferred, GFP_KERNEL)?,
            None => {
                let mut first = KVVec::new();
                first.push(deferred, GFP_KERNEL)?;
                let first = RBTreeNode::new(thread, first, GFP_KERNEL)?;
                // SAFETY: The caller guarantees that `self` stays while the module is held.
                unsafe { self.serve_on_return(thread)? };
                requests.insert(first);
            }
        }
        Ok(true)
    }

    /// Arranges for the requests of `thread` to be served when the current thread returns to user
    /// space.
    ///
    /// # Safety
    ///
    /// `self` stays in place for as long as the module is held.
    unsafe fn serve_on_return(&self, thread: usize) -> Result {
        // Refuse during init: if init fails, the module is freed despite the file's reference.
        // SAFETY: The pointer is null or the module that `self.module` is a static of.
        if !unsafe { bindings::rdma_helper_module_is_running(self.module.as_ptr()) } {
            return Err(ENODEV);
        }
        let name = c"[genl]".as_char_ptr();
        let data = ptr::without_provenance_mut(thread);
        // SAFETY: The name is a C string. The file holds the module, and with it the operations.
        let file = unsafe { bindings::anon_inode_getfile(name, self.operations.get(), data, 0) };
        // `ENOENT` says that the module has just begun to unload.
        let file = from_err_ptr(file).map_err(|error| match error {
            ENOENT => ENODEV,
            other => other,
        })?;
        // SAFETY: This is the new file's only reference.
        unsafe { bindings::fput(file) };
        Ok(())
    }

    /// # Safety
    ///
    /// Only the VFS calls this, for a file that `serve_on_return` made.
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The file's operations are the field of a backlog, which stays in place while the
        // file holds the module.
        let (this, thread) = unsafe {
            let operations = Opaque::cast_from((*file).f_op);
            let this = &*container_of!(operations, Self, operations);
            (this, (*file).private_data.addr())
        };
        let requests = this.requests.lock().remove(&thread);
        for request in requests.into_iter().flatten() {
            request.serve();
            yield_now();
        }
        0
    }
}
