// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagram queue pairs.
//!
//! A [`QueuePair`] owns all that the adapter holds for it, and must be dropped when the adapter is
//! removed. Its [`Sender`] and its [`AddressHandle`]s can be cloned, stored and used by any thread.
//! They may outlive the queue pair, and then fail with `ENODEV`.

mod buffer;
mod completion;
mod datagram;
mod domain;
mod handle;
mod receive_queue;
mod send_queue;
mod sender;
#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
mod tests;

pub use datagram::Datagram;
pub use handle::AddressHandle;
pub use receive_queue::Receiver;
pub use sender::Sender;

use crate::{bindings, client::Attached, gid};
use completion::{CompletionQueue, RawQp};
use core::mem::ManuallyDrop;
use domain::DomainOwner;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};
use receive_queue::ReceiveQueue;
use send_queue::SendQueue;
use sender::SenderOwner;

/// The QPN of a datagram to a multicast group.
pub const MULTICAST_QPN: u32 = 0xff_ffff;
/// The largest payload that fits every path: the smallest InfiniBand MTU.
pub const MAX_PAYLOAD: usize = 256;

/// The sizes of a queue pair's queues. Each entry has a buffer for the port's largest MTU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Depths {
    /// How many sends can be in flight.
    pub send: u32,
    /// How many datagrams can wait for the receiver. Further datagrams are lost.
    pub receive: u32,
}

impl Default for Depths {
    fn default() -> Self {
        Self {
            send: 16,
            receive: 16,
        }
    }
}

/// What a queue pair uses. The fields are dropped in this order: first the handlers end, then the
/// buffers and the address handles go, and last the domain.
struct Resources {
    receive_cq: CompletionQueue<ReceiveQueue>,
    /// Sends have their own completion queue, so that the receiver can wait for a send.
    send_cq: CompletionQueue<SendQueue>,
    sender: SenderOwner,
    _domain: DomainOwner,
}

/// A queue pair on one port, in one partition.
///
/// Dropping it sleeps, and waits for the receiver, which therefore must not drop the queue pair.
/// Sends that are still in flight may be lost.
///
/// # Examples
///
/// ```
/// use rdma::{client::Attached, ud::{Datagram, Depths, QueuePair, Sender}};
///
/// fn echo_server(device: Attached, qkey: u32) -> Result<QueuePair> {
///     let echo = |sender: &Sender, datagram: &Datagram<'_>| {
///         // With the send queue full, the echo is lost like any other datagram.
///         let _ = sender.reply(datagram, datagram.payload);
///     };
///     let depths = Depths { send: 256, receive: 256 };
///     QueuePair::with_depths(device, 1, 0, qkey, depths, KBox::new(echo, GFP_KERNEL)?)
/// }
/// ```
///
/// # Invariants
///
/// This value owns `qp`, which was made from `resources` and is attached to just the `groups`.
pub struct QueuePair {
    qp: RawQp,
    groups: KVec<(gid::Bytes, u16)>,
    resources: ManuallyDrop<Resources>,
}

impl QueuePair {
    /// Makes a queue pair with the default [`Depths`].
    pub fn new(
        device: Attached,
        port: u32,
        pkey_index: u16,
        qkey: u32,
        receiver: Receiver,
    ) -> Result<Self> {
        Self::with_depths(device, port, pkey_index, qkey, Depths::default(), receiver)
    }

    /// Makes a queue pair that is ready to send and to receive, as soon as the port is active.
    /// Sleeps. A depth of 0, or of more than the adapter has, gives `EINVAL`.
    pub fn with_depths(
        device: Attached,
        port: u32,
        pkey_index: u16,
        qkey: u32,
        depths: Depths,
        receiver: Receiver,
    ) -> Result<Self> {
        let allowed = 1..=device.max_queue_depth();
        if !allowed.contains(&depths.send) || !allowed.contains(&depths.receive) {
            return Err(EINVAL);
        }
        // Declared in the reverse order of the fields, so that a failure unwinds as a drop does.
        let domain = DomainOwner::new(device, port)?;
        let sender = SenderOwner::new(domain.get(), qkey, depths.send)?;
        let send_cq = CompletionQueue::new(domain.get(), depths.send, sender.0.queue.clone())?;
        let receives = ReceiveQueue::new(domain.get(), depths.receive, &sender.0, receiver)?;
        let receive_cq = CompletionQueue::new(domain.get(), depths.receive, receives)?;

        let mut init = bindings::ib_qp_init_attr {
            send_cq: send_cq.as_raw(),
            recv_cq: receive_cq.as_raw(),
            qp_type: bindings::IB_QPT_UD,
            ..Default::default()
        };
        init.cap.max_send_wr = depths.send;
        init.cap.max_recv_wr = depths.receive;
        init.cap.max_send_sge = 1;
        init.cap.max_recv_sge = 1;
        let pd = domain.get().as_raw();
        let owner = domain::OWNER.as_char_ptr();
        // SAFETY: The domain and the queues are ours, and `drop` frees them after the queue pair.
        let qp = from_err_ptr(unsafe { bindings::ib_create_qp_kernel(pd, &mut init, owner) })?;
        // INVARIANT: The queue pair is new, and in no group.
        let this = Self {
            qp: RawQp(qp),
            groups: KVec::new(),
            resources: ManuallyDrop::new(Resources {
                receive_cq,
                send_cq,
                sender,
                _domain: domain,
            }),
        };
        this.make_ready(port, pkey_index, qkey)?;
        // SAFETY: The queue pair completes on the two completion queues of these handlers, and
        // `drop` closes both before it destroys the queue pair.
        unsafe {
            this.resources.send_cq.handler().open(this.qp);
            this.resources.receive_cq.handler().open(this.qp)?;
        }
        Ok(this)
    }

    fn make_ready(&self, port_num: u32, pkey_index: u16, qkey: u32) -> Result {
        let identity = bindings::IB_QP_PKEY_INDEX | bindings::IB_QP_PORT | bindings::IB_QP_QKEY;
        for (qp_state, fields) in [
            (bindings::IB_QPS_INIT, identity),
            (bindings::IB_QPS_RTR, 0),
            (bindings::IB_QPS_RTS, bindings::IB_QP_SQ_PSN),
        ] {
            let mut attr = bindings::ib_qp_attr {
                qp_state,
                pkey_index,
                port_num,
                qkey,
                ..Default::default()
            };
            let mask = (fields | bindings::IB_QP_STATE) as c_int;
            // SAFETY: By the type invariant the queue pair is ours. The driver checks the values.
            to_result(unsafe { bindings::ib_modify_qp(self.qp.0, &mut attr, mask) })?;
        }
        Ok(())
    }

    /// Returns the sending half.
    pub fn sender(&self) -> &Sender {
        &self.resources.sender.0
    }

    /// Receives the datagrams of a multicast group from now on. Sleeps.
    pub fn attach(&mut self, mgid: gid::Bytes, mlid: u16) -> Result {
        self.detach(mgid);
        self.groups.reserve(1, GFP_KERNEL)?;
        // SAFETY: By the type invariant the queue pair is ours. The function copies the GID.
        to_result(unsafe { bindings::ib_attach_mcast(self.qp.0, &mut gid::to_raw(mgid), mlid) })?;
        Ok(self.groups.push((mgid, mlid), GFP_KERNEL)?)
    }

    /// Stops receiving the datagrams of a multicast group. Sleeps.
    pub fn detach(&mut self, mgid: gid::Bytes) {
        let qp = self.qp;
        self.groups.retain(|&mut (group, mlid)| {
            if group == mgid {
                // SAFETY: By the type invariant the queue pair is ours, and is in this group.
                unsafe { bindings::ib_detach_mcast(qp.0, &mut gid::to_raw(mgid), mlid) };
            }
            group != mgid
        });
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        while let Some(&(mgid, _)) = self.groups.first() {
            self.detach(mgid);
        }
        self.resources.receive_cq.handler().close();
        self.resources.send_cq.handler().close();
        // The queue pair is not drained. `ib_drain_sq()` posts an RDMA write, in which mlx4 and
        // mlx5 look for an address handle, and a failed adapter need not complete anything.
        //
        // SAFETY: By the type invariant the queue pair is ours. Both queues have dropped their
        // pointers to it.
        let errno = unsafe { bindings::ib_destroy_qp_user(self.qp.0, core::ptr::null_mut()) };
        // If destroying fails, the adapter may still write to the buffers, so leak them.
        if !kernel::warn_on!(errno != 0) {
            // SAFETY: This is the last use of the field, and the adapter is done with the buffers
            // and address handles of a queue pair that is destroyed.
            unsafe { ManuallyDrop::drop(&mut self.resources) };
        }
    }
}
