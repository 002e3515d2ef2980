// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{bindings, interrupt::Interrupt, irq_lock::IrqLock, new_irq_lock, ring::Ring};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// A work completion. Its pointers are the consumer's, and only handed back.
pub(crate) struct Completion(pub(crate) bindings::ib_wc);

// SAFETY: Nothing here dereferences the pointers.
unsafe impl Send for Completion {}

/// What the completions of a process's queue pair point to, in place of its `ib_qp`.
///
/// ib_uverbs reads the QP number through that pointer after `poll_cq` has returned, and lets
/// another thread destroy the queue pair meanwhile. So the completion queues keep a stand-in.
pub(crate) struct StandIn(bindings::ib_qp);

// SAFETY: A stand-in has only a number, which never changes. Its pointers are null.
unsafe impl Send for StandIn {}
// SAFETY: As for `Send`.
unsafe impl Sync for StandIn {}

impl StandIn {
    pub(crate) fn new(qp_num: u32) -> Result<Arc<Self>> {
        let qp = bindings::ib_qp {
            qp_num,
            ..Default::default()
        };
        Ok(Arc::new(Self(qp), GFP_KERNEL)?)
    }

    pub(crate) fn address(&self) -> usize {
        &raw const self.0 as usize
    }
}

/// Bounds the memory of a process that keeps creating queue pairs on one completion queue.
const MAX_STAND_INS: usize = 1 << 16;

struct Entries {
    ring: Ring<Completion>,
    armed: bool,
}

#[pin_data]
pub(crate) struct CompletionQueue {
    #[pin]
    entries: IrqLock<Entries>,
    #[pin]
    interrupt: Interrupt,
    #[pin]
    stand_ins: Mutex<KVVec<Arc<StandIn>>>,
}

/// # Safety
///
/// `cq` must be the address of a valid `ib_cq`.
unsafe fn notify(cq: usize, _: u32) {
    let cq = cq as *mut bindings::ib_cq;
    // SAFETY: The queue is valid, and its handler takes these arguments.
    unsafe {
        if let Some(handler) = (*cq).comp_handler {
            handler(cq, (*cq).cq_context);
        }
    }
}

impl CompletionQueue {
    /// # Safety
    ///
    /// `raw` must live until [`Self::stop`] has returned.
    pub(crate) unsafe fn new(raw: *mut bindings::ib_cq, size: usize) -> Result<Arc<Self>> {
        let entries = Entries {
            ring: Ring::new(size)?,
            armed: false,
        };
        // SAFETY: `raw` is valid until `stop` has stopped the interrupt.
        let interrupt = unsafe { Interrupt::new(notify, raw as usize) };
        let queue = pin_init!(Self {
            entries <- new_irq_lock!(entries),
            interrupt <- interrupt,
            stand_ins <- new_mutex!(KVVec::new()),
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    /// Keeps a stand-in for as long as the queue exists. It sleeps.
    pub(crate) fn keep(&self, stand_in: Arc<StandIn>) -> Result {
        let mut stand_ins = self.stand_ins.lock();
        if stand_ins.len() >= MAX_STAND_INS {
            return Err(ENOMEM);
        }
        Ok(stand_ins.push(stand_in, GFP_KERNEL)?)
    }

    pub(crate) fn push(&self, completion: bindings::ib_wc) -> Result {
        self.entries.with(|entries| {
            entries.ring.push(Completion(completion))?;
            if core::mem::take(&mut entries.armed) {
                self.interrupt.raise(1);
            }
            Ok(())
        })
    }

    pub(crate) fn pop(&self) -> Option<Completion> {
        self.entries.with(|entries| entries.ring.pop())
    }

    /// Asks for an interrupt at the next completion, and returns whether the queue already has
    /// completions.
    pub(crate) fn arm(&self) -> bool {
        self.entries.with(|entries| {
            entries.armed = true;
            !entries.ring.is_empty()
        })
    }

    /// Drops the completions of a queue pair, since they point to its `ib_qp`.
    pub(crate) fn forget(&self, qp: *mut bindings::ib_qp) {
        self.entries
            .with(|entries| entries.ring.retain(|entry| entry.0.qp != qp));
    }

    /// Waits for the consumer's handler, which is not called again.
    pub(crate) fn stop(&self) {
        self.interrupt.stop();
    }
}
