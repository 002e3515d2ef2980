// SPDX-License-Identifier: GPL-2.0

//! The sends in flight.

use super::{
    buffer::{Direction, DmaBuffer},
    completion::{CompletionHandler, RawQp, Tags},
    domain::Domain,
    handle::Target,
};
use crate::{bindings, errno::ETIMEDOUT, irq_lock::IrqLock, new_irq_lock};
use kernel::{
    error::to_result,
    new_condvar, new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, CondVar, CondVarTimeoutResult, Mutex,
    },
    time::msecs_to_jiffies,
};

/// The completion status of a send, shared with the thread that waits for it.
type Status = Arc<Atomic<u32>>;
/// The status before the send completes.
const PENDING: u32 = u32::MAX;

struct SendSlot {
    buffer: DmaBuffer,
    /// What a send in flight needs until it completes.
    send: Option<(Arc<Target>, Option<Status>)>,
}

/// # Invariants
///
/// `qp` is live, and completes its sends on the queue that has this as its handler. A slot is idle
/// only while the adapter has no request for it.
struct SendState {
    qp: Option<RawQp>,
    slots: KVVec<SendSlot>,
    /// The indices of the idle slots. Its capacity covers all slots, so a push never allocates.
    idle: KVVec<usize>,
    failures: u64,
}

#[pin_data]
pub(super) struct SendQueue {
    #[pin]
    state: IrqLock<SendState>,
    /// Taken before `state`, to wait, to complete a send and to close.
    #[pin]
    pub(super) control: Mutex<()>,
    /// Signalled when a send completes or the queue closes.
    #[pin]
    progress: CondVar,
    tags: Tags<Self>,
    qpn: Atomic<u32>,
    qkey: u32,
}

impl SendQueue {
    pub(super) fn new(domain: &Arc<Domain>, qkey: u32, depth: u32) -> Result<Arc<Self>> {
        let mut state = SendState {
            qp: None,
            slots: KVVec::with_capacity(depth as usize, GFP_KERNEL)?,
            idle: KVVec::with_capacity(depth as usize, GFP_KERNEL)?,
            failures: 0,
        };
        for index in 0..depth as usize {
            let buffer = DmaBuffer::new(domain, domain.max_mtu, Direction::Send)?;
            state
                .slots
                .push(SendSlot { buffer, send: None }, GFP_KERNEL)?;
            state.idle.push(index, GFP_KERNEL)?;
        }
        let tags = Tags::new(depth)?;
        let queue = pin_init!(Self {
            state <- new_irq_lock!(state),
            control <- new_mutex!(()),
            progress <- new_condvar!(),
            tags,
            qpn: Atomic::new(0),
            qkey,
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `qp` is a datagram queue pair of this domain and depth, which completes its sends on the
    /// queue that has this as its handler. `qp` is destroyed after [`Self::close`], and before
    /// [`Self::free_slots`].
    pub(super) unsafe fn open(&self, qp: RawQp) {
        // SAFETY: The caller guarantees that the queue pair is live.
        self.qpn.store(unsafe { (*qp.0).qp_num }, Relaxed);
        // INVARIANT: The caller guarantees that `qp` is live and completes here.
        self.state.with(|state| state.qp = Some(qp));
    }

    /// Stops using the queue pair, and wakes all waiters.
    pub(super) fn close(&self) {
        let _control = self.control.lock();
        self.state.with(|state| state.qp = None);
        self.progress.notify_all();
    }

    /// Frees all that refers to the adapter, including the sends that never completed.
    pub(super) fn free_slots(&self) {
        use core::mem::take;
        drop((self.state).with(|state| (take(&mut state.slots), take(&mut state.idle))));
    }

    pub(super) fn qpn(&self) -> u32 {
        self.qpn.load(Relaxed)
    }

    pub(super) fn failures(&self) -> u64 {
        self.state.with(|state| state.failures)
    }

    /// Posts a send through a target of this queue's domain. Gives `EAGAIN` if the queue is full.
    pub(super) fn post(
        &self,
        target: &Arc<Target>,
        qpn: u32,
        payload: &[u8],
        status: Option<&Status>,
    ) -> Result {
        if payload.is_empty() || qpn >> 24 != 0 {
            return Err(EINVAL);
        } else if payload.len() > target.mtu {
            return Err(crate::errno::EMSGSIZE);
        }
        self.state.with(|state| {
            let qp = state.qp.ok_or(ENODEV)?;
            let index = *state.idle.last().ok_or(EAGAIN)?;
            let slot = state.slots.get_mut(index).ok_or(EIO)?;
            let tag = self.tags.of(index)?;
            (slot.buffer.get(payload.len()).ok_or(EIO)?).copy_from_slice(payload);
            let mut sge = slot.buffer.lend(payload.len());
            let mut request = bindings::ib_ud_wr {
                ah: target.ah.as_raw(),
                remote_qpn: qpn,
                remote_qkey: self.qkey,
                ..Default::default()
            };
            request.wr.__bindgen_anon_1.wr_cqe = tag;
            request.wr.sg_list = &mut sge;
            request.wr.num_sge = 1;
            request.wr.opcode = bindings::IB_WR_SEND;
            request.wr.send_flags = bindings::IB_SEND_SIGNALED as c_int;
            // SAFETY: By the invariant of `SendState`, the queue pair is live while we hold the
            // lock, and the tag is one of its completion queue. The slot keeps the buffer and the
            // address handle until the completion, whose handler needs the same lock.
            to_result(unsafe {
                bindings::rdma_helper_ib_post_send(qp.0, (&raw const request).cast())
            })
            .inspect_err(|_| slot.buffer.reclaim())?;
            slot.send = Some((target.clone(), status.cloned()));
            state.idle.pop();
            Ok(())
        })
    }

    /// Waits for room, posts a send, and waits for its completion.
    pub(super) fn send(&self, target: &Arc<Target>, qpn: u32, payload: &[u8]) -> Result {
        let status = Arc::new(Atomic::new(PENDING), crate::alloc::NOIO)?;
        let mut control = self.control.lock();
        while let Err(error) = self.post(target, qpn, payload, Some(&status)) {
            if error != EAGAIN {
                return Err(error);
            }
            self.progress.wait(&mut control);
        }
        loop {
            match status.load(Relaxed) {
                bindings::IB_WC_SUCCESS => return Ok(()),
                PENDING if self.qp().is_some() => self.progress.wait(&mut control),
                PENDING => return Err(ENODEV),
                _ => return Err(EIO),
            }
        }
    }

    pub(super) fn wait_for_room(&self, ms: u32) -> Result {
        let mut control = self.control.lock();
        let mut left = msecs_to_jiffies(ms);
        let is_full = |state: &mut SendState| state.qp.map(|_| state.idle.is_empty());
        while self.state.with(is_full).ok_or(ENODEV)? {
            left = match self.progress.wait_interruptible_timeout(&mut control, left) {
                CondVarTimeoutResult::Woken { jiffies } => jiffies,
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
                CondVarTimeoutResult::Timeout => return Err(ETIMEDOUT),
            };
        }
        Ok(())
    }

    fn qp(&self) -> Option<RawQp> {
        self.state.with(|state| state.qp)
    }
}

impl CompletionHandler for SendQueue {
    fn tags(&self) -> &Tags<Self> {
        &self.tags
    }

    fn complete(&self, index: usize, wc: &bindings::ib_wc) {
        let _control = self.control.lock();
        let failed = wc.status != bindings::IB_WC_SUCCESS;
        if failed && wc.status != bindings::IB_WC_WR_FLUSH_ERR {
            // A failed send puts the queue pair in SQE, where it would flush every later send.
            let mut attr = bindings::ib_qp_attr {
                qp_state: bindings::IB_QPS_RTS,
                cur_qp_state: bindings::IB_QPS_SQE,
                ..Default::default()
            };
            let mask = (bindings::IB_QP_STATE | bindings::IB_QP_CUR_STATE) as c_int;
            if let Some(qp) = self.qp() {
                // SAFETY: By the invariant of `SendState` the queue pair is live until `close`,
                // which needs `control`. In any other state the driver refuses the change.
                unsafe { bindings::ib_modify_qp(qp.0, &mut attr, mask) };
            }
        }
        let send = self.state.with(|state| {
            let slot = state.slots.get_mut(index)?;
            let send = slot.send.take()?;
            slot.buffer.reclaim();
            state.failures = state.failures.wrapping_add(failed.into());
            // INVARIANT: The slot's request has completed. `idle` has room for the index.
            let _ = state.idle.push_within_capacity(index);
            Some(send)
        });
        if let Some((_, Some(status))) = send {
            status.store(wc.status, Relaxed);
        }
        self.progress.notify_all();
    }
}
