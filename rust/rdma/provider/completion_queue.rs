// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{bindings, irq_lock::IrqLock, new_irq_lock, ring::Ring};
use kernel::{container_of, prelude::*, sync::Arc, types::Opaque};

#[allow(improper_ctypes)] // `irq_work` has an empty member in some configurations.
extern "C" {
    fn provider_helper_init_irq_work(
        work: *mut bindings::irq_work,
        func: unsafe extern "C" fn(*mut bindings::irq_work),
    );
}

/// A work completion. Its pointers are the consumer's, and only handed back.
pub(crate) struct Completion(pub(crate) bindings::ib_wc);

// SAFETY: Nothing here follows the pointers.
unsafe impl Send for Completion {}

struct Entries {
    ring: Ring<Completion>,
    armed: bool,
}

/// A completion queue. It notifies from an interrupt, as hardware does, so that the consumer's
/// handler never runs inside one of the consumer's own calls.
///
/// # Invariants
///
/// `raw` is valid whenever the queue is armed or its interrupt is pending or running.
#[pin_data]
pub(crate) struct CompletionQueue {
    #[pin]
    entries: IrqLock<Entries>,
    #[pin]
    interrupt: Opaque<bindings::irq_work>,
    /// The verbs promise that a queue's handler runs on one CPU at a time.
    #[pin]
    handler: IrqLock<()>,
    raw: *mut bindings::ib_cq,
}

// SAFETY: Any thread may use an `ib_cq` and an `irq_work`.
unsafe impl Send for CompletionQueue {}
// SAFETY: `irq_work` synchronises itself, `raw` never changes, and the rest is locked.
unsafe impl Sync for CompletionQueue {}

impl CompletionQueue {
    /// # Safety
    ///
    /// `raw` and the queue must live until [`Self::stop`] has returned, and the queue must not be
    /// armed after that.
    pub(crate) unsafe fn new(raw: *mut bindings::ib_cq, size: usize) -> Result<Arc<Self>> {
        let entries = Entries {
            ring: Ring::new(size)?,
            armed: false,
        };
        let queue = pin_init!(Self {
            entries <- new_irq_lock!(entries),
            // SAFETY: The slot is writable, and is the field that `notify` expects.
            interrupt <- Opaque::ffi_init(|slot| unsafe {
                provider_helper_init_irq_work(slot, Self::notify)
            }),
            handler <- new_irq_lock!(()),
            raw,
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `work` must be the `interrupt` of a live queue.
    unsafe extern "C" fn notify(work: *mut bindings::irq_work) {
        // SAFETY: By the contract of this function.
        let this = unsafe { &*container_of!(Opaque::cast_from(work), Self, interrupt) };
        // SAFETY: `raw` is valid by the invariant, and its handler takes these arguments.
        this.handler.with(|()| unsafe {
            if let Some(handler) = (*this.raw).comp_handler {
                handler(this.raw, (*this.raw).cq_context);
            }
        });
    }

    pub(crate) fn push(&self, completion: bindings::ib_wc) -> Result {
        self.entries.with(|entries| {
            entries.ring.push(Completion(completion))?;
            if core::mem::take(&mut entries.armed) {
                // SAFETY: The work is initialised. The queue was armed, so `stop` is yet to wait.
                unsafe { bindings::irq_work_queue(self.interrupt.get()) };
            }
            Ok(())
        })
    }

    pub(crate) fn pop(&self) -> Option<Completion> {
        self.entries.with(|entries| entries.ring.pop())
    }

    /// Asks for an interrupt at the next completion, and says whether some are there already.
    pub(crate) fn arm(&self) -> bool {
        self.entries.with(|entries| {
            entries.armed = true;
            !entries.ring.is_empty()
        })
    }

    /// Drops the completions of a queue pair, since they point to it.
    pub(crate) fn forget(&self, qp: *mut bindings::ib_qp) {
        self.entries
            .with(|entries| entries.ring.retain(|entry| entry.0.qp != qp));
    }

    /// Disarms the queue and waits for its handler.
    pub(crate) fn stop(&self) {
        self.entries.with(|entries| entries.armed = false);
        // SAFETY: The work is initialised.
        unsafe { bindings::irq_work_sync(self.interrupt.get()) };
        // If the work ran on two CPUs at once, that waited only for the first to finish.
        // SAFETY: There is no precondition.
        unsafe { bindings::synchronize_rcu_expedited() };
    }
}
