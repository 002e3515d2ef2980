// SPDX-License-Identifier: GPL-2.0

//! Completion queues, and the mapping from a completion to its work request.

use super::domain::{Domain, OWNER};
use crate::bindings;
use core::marker::PhantomData;
use kernel::{error::from_err_ptr, prelude::*, sync::Arc};

/// The address of a queue pair. Each struct that stores a `RawQp` documents how long it is valid.
#[derive(Clone, Copy)]
pub(super) struct RawQp(pub(super) *mut bindings::ib_qp);

// SAFETY: A queue pair is not tied to a thread.
unsafe impl Send for RawQp {}
// SAFETY: A shared reference gives only the address.
unsafe impl Sync for RawQp {}

/// Handles the completions of a queue, in process context and one at a time.
pub(super) trait CompletionHandler: Send + Sync + Sized + 'static {
    fn tags(&self) -> &Tags<Self>;

    /// Handles the completion of the work request that had the tag of `slot`.
    fn complete(&self, slot: usize, wc: &bindings::ib_wc);
}

/// An `ib_cqe` for each slot of a work queue. The tags are stored apart from the slots and never
/// change, since ib_core reads them under none of our locks.
pub(super) struct Tags<H>(KVVec<bindings::ib_cqe>, PhantomData<fn(&H)>);

impl<H: CompletionHandler> Tags<H> {
    pub(super) fn new(slots: u32) -> Result<Self> {
        let tag = bindings::ib_cqe {
            done: Some(Self::done),
        };
        let tags = KVVec::from_elem(tag, slots as usize, GFP_KERNEL)?;
        Ok(Self(tags, PhantomData))
    }

    /// Returns the `wr_cqe` for a request that completes on the queue whose handler has these tags.
    pub(super) fn of(&self, slot: usize) -> Result<*mut bindings::ib_cqe> {
        Ok(core::ptr::from_ref(self.0.get(slot).ok_or(EINVAL)?).cast_mut())
    }

    /// # Safety
    ///
    /// `cq` belongs to a `CompletionQueue<H>`, and `wc` is a completion with one of its handler's
    /// tags.
    unsafe extern "C" fn done(cq: *mut bindings::ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: By the invariant of `CompletionQueue`, the context is a handler that lasts until
        // this call is over. The union holds the tag, which lies in the handler's array.
        let (handler, wc, slot) = unsafe {
            let handler = &*(*cq).cq_context.cast::<H>();
            let wc = &*wc;
            let first = handler.tags().0.as_ptr();
            (handler, wc, wc.__bindgen_anon_1.wr_cqe.offset_from(first))
        };
        handler.complete(slot.unsigned_abs(), wc);
    }
}

/// A completion queue. Dropping it waits for its handler, and discards unhandled completions.
///
/// # Invariants
///
/// This value owns `raw`, whose context is `handler`.
pub(super) struct CompletionQueue<H> {
    raw: *mut bindings::ib_cq,
    handler: Arc<H>,
    _domain: Arc<Domain>,
}

// SAFETY: Any thread can free a completion queue, and the handler is `Send` and `Sync`.
unsafe impl<H: CompletionHandler> Send for CompletionQueue<H> {}
// SAFETY: A shared reference gives only the address and the handler, which is `Sync`.
unsafe impl<H: CompletionHandler> Sync for CompletionQueue<H> {}

impl<H: CompletionHandler> CompletionQueue<H> {
    pub(super) fn new(domain: &Arc<Domain>, size: u32, handler: Arc<H>) -> Result<Self> {
        // SAFETY: The domain keeps the device, the name is static, and `drop` frees the queue
        // before the handler goes.
        let raw = from_err_ptr(unsafe {
            bindings::__ib_alloc_cq_any(
                domain.device.as_raw(),
                Arc::as_ptr(&handler).cast_mut().cast(),
                size.try_into()?,
                bindings::IB_POLL_UNBOUND_WORKQUEUE,
                OWNER.as_char_ptr(),
            )
        })?;
        // INVARIANT: The queue has just been made with this context.
        Ok(Self {
            raw,
            handler,
            _domain: domain.clone(),
        })
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_cq {
        self.raw
    }

    pub(super) fn handler(&self) -> &H {
        &self.handler
    }
}

impl<H> Drop for CompletionQueue<H> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the queue is ours, and any queue pair that used it has been
        // destroyed. The function cancels the polling work, and waits for it.
        unsafe { bindings::ib_free_cq(self.raw) };
    }
}
