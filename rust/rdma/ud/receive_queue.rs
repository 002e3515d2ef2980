// SPDX-License-Identifier: GPL-2.0

//! The buffers that wait for datagrams.

use super::{
    buffer::{Direction, DmaBuffer},
    completion::{CompletionHandler, RawQp, Tags},
    datagram::{Datagram, GRH_LEN},
    domain::Domain,
    sender::Sender,
};
use crate::bindings;
use kernel::{
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// The callback for received datagrams. It runs in process context, for one datagram at a time. It
/// may send.
pub type Receiver = KBox<dyn Fn(&Sender, &Datagram<'_>) + Send + Sync>;

/// # Invariants
///
/// `qp` is live, and completes its receives on the queue that has this as its handler. A buffer
/// that is posted stays in its slot.
struct ReceiveState {
    qp: Option<RawQp>,
    /// A slot is empty while the receiver has its buffer.
    slots: KVVec<Option<DmaBuffer>>,
}

#[pin_data]
pub(super) struct ReceiveQueue {
    #[pin]
    state: Mutex<ReceiveState>,
    tags: Tags<Self>,
    sender: Sender,
    receiver: Receiver,
}

impl ReceiveQueue {
    pub(super) fn new(
        domain: &Arc<Domain>,
        depth: u32,
        sender: &Sender,
        receiver: Receiver,
    ) -> Result<Arc<Self>> {
        let mut slots = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        for _ in 0..depth {
            // Allow for the largest MTU: a datagram that does not fit puts the queue pair in the
            // error state.
            let buffer = DmaBuffer::new(domain, GRH_LEN + domain.max_mtu, Direction::Receive)?;
            slots.push(Some(buffer), GFP_KERNEL)?;
        }
        let tags = Tags::new(depth)?;
        let queue = pin_init!(Self {
            state <- new_mutex!(ReceiveState { qp: None, slots }),
            tags,
            sender: sender.clone(),
            receiver,
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    /// Posts every buffer.
    ///
    /// # Safety
    ///
    /// `qp` is a datagram queue pair of this domain and depth, which completes its receives on the
    /// queue that has this as its handler. `qp` is destroyed after [`Self::close`], and before this
    /// value is dropped.
    pub(super) unsafe fn open(&self, qp: RawQp) -> Result {
        let mut state = self.state.lock();
        // INVARIANT: The caller guarantees that `qp` is live and completes here.
        state.qp = Some(qp);
        (0..state.slots.len()).try_for_each(|index| self.post(&mut state, index))
    }

    /// Stops using the queue pair.
    pub(super) fn close(&self) {
        self.state.lock().qp = None;
    }

    /// Posts the buffer of a slot for which the adapter has no request.
    fn post(&self, state: &mut ReceiveState, index: usize) -> Result {
        let qp = state.qp.ok_or(ENODEV)?;
        let buffer = (state.slots.get_mut(index).and_then(Option::as_mut)).ok_or(EIO)?;
        let mut sge = buffer.lend(buffer.size());
        let mut request = bindings::ib_recv_wr {
            sg_list: &mut sge,
            num_sge: 1,
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_cqe = self.tags.of(index)?;
        // SAFETY: By the invariant of `ReceiveState`, the queue pair is live while `state` is
        // borrowed, the tag is one of its completion queue, and the buffer stays until the
        // completion.
        to_result(unsafe { bindings::rdma_helper_ib_post_recv(qp.0, &request) })
    }
}

impl CompletionHandler for ReceiveQueue {
    fn tags(&self) -> &Tags<Self> {
        &self.tags
    }

    fn complete(&self, index: usize, wc: &bindings::ib_wc) {
        // After any failure the queue pair is in the error state, and would only flush the buffer.
        if wc.status != bindings::IB_WC_SUCCESS {
            return;
        }
        let Some(mut buffer) = self
            .state
            .lock()
            .slots
            .get_mut(index)
            .and_then(Option::take)
        else {
            return;
        };
        buffer.reclaim();
        let packet = buffer.get(wc.byte_len as usize);
        if let Some(datagram) = packet.and_then(|packet| Datagram::new(wc, packet)) {
            (self.receiver)(&self.sender, &datagram);
        }
        let mut state = self.state.lock();
        if let Some(slot) = state.slots.get_mut(index) {
            *slot = Some(buffer);
        }
        // The queue has room, so this fails only if the queue is closed or the adapter is broken.
        let _ = self.post(&mut state, index);
    }
}
