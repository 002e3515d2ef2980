// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagram queue pairs.

mod buffer;
mod resources;

use crate::{
    ah::{AhAttr, RawAh},
    bindings,
    client::Attached,
    gid,
    worker::Latch,
};
use buffer::Buffer;
use core::cell::UnsafeCell;
use kernel::{
    container_of,
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    types::Opaque,
};
use resources::Resources;

/// The QPN of a datagram to a multicast group.
pub const MULTICAST_QPN: u32 = 0xff_ffff;
/// The largest payload, which is the least MTU.
pub const MAX_PAYLOAD: usize = 256;

const GRH_LEN: usize = size_of::<bindings::ib_grh>();
const RECEIVES: usize = 16;

/// What a queue pair calls with each datagram, in process context and one at a time. It may send.
pub type Receiver = KBox<dyn Fn(&Sender, &Datagram<'_>) + Send + Sync>;

/// A datagram that came in.
pub struct Datagram<'a> {
    wc: &'a bindings::ib_wc,
    grh: &'a [u8; GRH_LEN],
    /// What it carries.
    pub payload: &'a [u8],
}

impl Datagram<'_> {
    /// Returns the LID that it came from.
    pub fn slid(&self) -> u32 {
        self.wc.slid
    }

    /// Returns the queue pair that it came from.
    pub fn qpn(&self) -> u32 {
        self.wc.src_qp
    }

    /// Returns the GIDs that it came from and went to, if it has a GRH.
    pub fn gids(&self) -> Option<(gid::Bytes, gid::Bytes)> {
        let (rest, dgid) = self.grh.split_last_chunk()?;
        (self.wc.wc_flags & bindings::IB_WC_GRH as c_int != 0)
            .then_some((*rest.last_chunk()?, *dgid))
    }
}

/// An address handle of one queue pair.
pub struct Ah<'a>(RawAh, &'a Sender);

// Destroying the handle touches the sender's protection domain. Only a `Drop` impl makes the
// compiler insist that the borrow lasts until then.
impl Drop for Ah<'_> {
    fn drop(&mut self) {}
}

/// The sending half of a queue pair.
#[pin_data]
pub struct Sender {
    resources: Resources,
    qkey: u32,
    /// The send queue has one slot.
    #[pin]
    turn: Mutex<()>,
}

#[pin_data]
struct Sent {
    #[pin]
    cqe: Opaque<bindings::ib_cqe>,
    #[pin]
    done: Latch,
    status: UnsafeCell<bindings::ib_wc_status>,
}

impl Sender {
    /// Returns the number of the queue pair.
    pub fn qpn(&self) -> u32 {
        // SAFETY: `resources` owns the queue pair, whose number never changes.
        unsafe { (*self.resources.qp).qp_num }
    }

    /// Makes an address handle.
    pub fn create_ah(&self, attr: &AhAttr<'_>) -> Result<Ah<'_>> {
        // SAFETY: The domain is the device's, and the result borrows its owner.
        let raw = unsafe { RawAh::new(&self.resources.device, self.resources.pd, attr) }?;
        Ok(Ah(raw, self))
    }

    /// Makes the address handle that leads back to whoever sent `datagram` to this port alone.
    pub fn ah_back_to(&self, datagram: &Datagram<'_>) -> Result<Ah<'_>> {
        let Resources { device, port, .. } = &self.resources;
        let mut attr = AhAttr::zeroed();
        // SAFETY: The device is attached, and the GRH lies at the start of an allocation, so it is
        // aligned. The reference that the function leaves in `attr` is to an entry of this device.
        to_result(unsafe {
            let grh = datagram.grh.as_ptr().cast();
            bindings::ib_init_ah_attr_from_wc(
                device.as_raw(),
                *port,
                datagram.wc,
                grh,
                attr.as_raw(),
            )
        })?;
        self.create_ah(&attr)
    }

    /// Sends a datagram with the queue pair's own Q_Key, and waits until the adapter is done.
    pub fn send(&self, ah: &Ah<'_>, qpn: u32, payload: &[u8]) -> Result {
        if !core::ptr::eq(ah.1, self) || !(1..=MAX_PAYLOAD).contains(&payload.len()) {
            return Err(EINVAL);
        }
        let mut buffer = Buffer::with_contents(payload)?;
        let sent = pin_init!(Sent {
            cqe: Opaque::new(bindings::ib_cqe { done: Some(Self::on_sent) }),
            done <- Latch::new(),
            status: UnsafeCell::new(0),
        });
        // The handler may still be inside `open` when the wait ends, so it gets a reference.
        let sent = Arc::pin_init(sent, GFP_KERNEL)?;

        let _turn = self.turn.lock();
        let mut sge = buffer.map(&self.resources, true)?;
        let mut wr = bindings::ib_ud_wr {
            ah: ah.0.as_raw(),
            remote_qpn: qpn,
            remote_qkey: self.qkey,
            ..Default::default()
        };
        wr.wr.__bindgen_anon_1.wr_cqe = sent.cqe.get();
        (wr.wr.sg_list, wr.wr.num_sge) = (&mut sge, 1);
        (wr.wr.opcode, wr.wr.send_flags) =
            (bindings::IB_WR_SEND, bindings::IB_SEND_SIGNALED as c_int);
        let handlers = Arc::into_raw(sent.clone());
        // SAFETY: The buffer and the handle stay until the completion, for which this waits.
        let posted = to_result(unsafe {
            bindings::rdma_helper_ib_post_send(self.resources.qp, (&raw const wr).cast())
        });
        match posted {
            Ok(()) => sent.done.wait(),
            // SAFETY: There will be no completion to take this reference.
            Err(_) => drop(unsafe { Arc::from_raw(handlers) }),
        }
        buffer.unmap(&self.resources, true);
        posted?;
        // SAFETY: The handler wrote the status before it opened the latch.
        (unsafe { *sent.status.get() } == bindings::IB_WC_SUCCESS)
            .then_some(())
            .ok_or(EIO)
    }

    /// # Safety
    ///
    /// `wc` is the one completion of a work request from `send`.
    unsafe extern "C" fn on_sent(_: *mut bindings::ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: `send` put this CQE in a `Sent` and leaked a reference for this call. It reads
        // the status only after the latch opens.
        let sent = unsafe {
            let sent = Arc::from_raw(container_of!(
                Opaque::cast_from((*wc).__bindgen_anon_1.wr_cqe),
                Sent,
                cqe
            ));
            *sent.status.get() = (*wc).status;
            sent
        };
        sent.done.open();
    }
}

/// A receive buffer. From its post to the end of its completion, the adapter and then the handler
/// own it.
struct Slot {
    cqe: bindings::ib_cqe,
    buffer: Buffer,
    endpoint: *const Endpoint,
}

#[pin_data]
struct Endpoint {
    #[pin]
    sender: Sender,
    receiver: Receiver,
    /// Whether completed buffers are posted again. None may be once the queue is being drained.
    #[pin]
    open: Mutex<bool>,
}

/// A queue pair on one port, in one partition. Dropping it sleeps, and waits for the receiver.
///
/// # Examples
///
/// ```
/// use rdma::{client::Attached, ud::{Datagram, QueuePair, Sender}};
///
/// fn echo_server(device: Attached, qkey: u32) -> Result<QueuePair> {
///     let echo = |sender: &Sender, datagram: &Datagram<'_>| {
///         if let Ok(ah) = sender.ah_back_to(datagram) {
///             let _ = sender.send(&ah, datagram.qpn(), datagram.payload);
///         }
///     };
///     QueuePair::new(device, 1, 0, qkey, KBox::new(echo, GFP_KERNEL)?)
/// }
/// ```
pub struct QueuePair {
    groups: KVec<(gid::Bytes, u16)>,
    endpoint: Pin<KBox<Endpoint>>,
    /// Dropped after the queue pair is destroyed, in case a broken adapter fails to drain it.
    slots: KVec<UnsafeCell<Slot>>,
}

// SAFETY: Verbs objects are not tied to a thread, and the receiver is `Send`.
unsafe impl Send for QueuePair {}
// SAFETY: A shared reference reaches only the sender, whose verbs do their own locking.
unsafe impl Sync for QueuePair {}

impl QueuePair {
    /// Makes a queue pair that is ready to send and to receive.
    pub fn new(
        device: Attached,
        port: u32,
        pkey_index: u16,
        qkey: u32,
        receiver: Receiver,
    ) -> Result<Self> {
        let resources = Resources::new(device, port, pkey_index, qkey, RECEIVES as u32)?;
        let endpoint = pin_init!(Endpoint {
            sender <- pin_init!(Sender { resources, qkey, turn <- new_mutex!(()) }),
            receiver,
            open <- new_mutex!(true),
        });
        let endpoint: Pin<KBox<Endpoint>> = KBox::pin_init(endpoint, GFP_KERNEL)?;
        let mut slots = KVec::with_capacity(RECEIVES, GFP_KERNEL)?;
        for _ in 0..RECEIVES {
            let cqe = bindings::ib_cqe {
                done: Some(Self::on_received),
            };
            let buffer = Buffer::with_contents(&[0; GRH_LEN + MAX_PAYLOAD])?;
            slots.push(
                UnsafeCell::new(Slot {
                    cqe,
                    buffer,
                    endpoint: &*endpoint,
                }),
                GFP_KERNEL,
            )?;
        }
        let this = Self {
            slots,
            groups: KVec::new(),
            endpoint,
        };
        for slot in this.slots.iter() {
            // SAFETY: The slot is not posted yet, and `this` drains the queue before it frees it.
            unsafe { Self::post(slot.get()) }?;
        }
        Ok(this)
    }

    /// Returns the sending half.
    pub fn sender(&self) -> &Sender {
        &self.endpoint.sender
    }

    /// Receives the datagrams of a multicast group from now on.
    pub fn attach(&mut self, mgid: gid::Bytes, mlid: u16) -> Result {
        self.detach(mgid);
        self.groups.reserve(1, GFP_KERNEL)?;
        // SAFETY: `resources` owns the queue pair, and the function copies the GID.
        to_result(unsafe {
            bindings::ib_attach_mcast(self.sender().resources.qp, &mut gid::to_raw(mgid), mlid)
        })?;
        Ok(self.groups.push((mgid, mlid), GFP_KERNEL)?)
    }

    /// Ceases to receive the datagrams of a multicast group.
    pub fn detach(&mut self, mgid: gid::Bytes) {
        let qp = self.sender().resources.qp;
        self.groups.retain(|&mut (group, mlid)| {
            if group == mgid {
                // SAFETY: `resources` owns the queue pair, and `groups` lists only what it is
                // attached to.
                unsafe { bindings::ib_detach_mcast(qp, &mut gid::to_raw(mgid), mlid) };
            }
            group != mgid
        });
    }

    /// # Safety
    ///
    /// The caller owns the slot, which stays until its completion, as its endpoint does.
    unsafe fn post(slot: *mut Slot) -> Result {
        // SAFETY: The caller owns the slot, and guarantees that its endpoint is live.
        let (buffer, resources) =
            unsafe { (&mut (*slot).buffer, &(*(*slot).endpoint).sender.resources) };
        let mut sge = buffer.map(resources, false)?;
        let mut wr = bindings::ib_recv_wr {
            sg_list: &mut sge,
            num_sge: 1,
            ..Default::default()
        };
        // SAFETY: The caller guarantees that the slot stays until its completion. After a failure
        // there is none, and the slot is still the caller's.
        unsafe {
            wr.__bindgen_anon_1.wr_cqe = &raw mut (*slot).cqe;
            to_result(bindings::rdma_helper_ib_post_recv(resources.qp, &wr))
                .inspect_err(|_| (*slot).buffer.unmap(resources, false))
        }
    }

    /// # Safety
    ///
    /// `wc` is the one completion of a work request from `post`.
    unsafe extern "C" fn on_received(_: *mut bindings::ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: `post` put this CQE in a slot, which the completion gives back. Draining waits
        // for this call before slot or endpoint goes.
        let (wc, slot, buffer, endpoint) = unsafe {
            let slot = container_of!((*wc).__bindgen_anon_1.wr_cqe, Slot, cqe);
            (&*wc, slot, &mut (*slot).buffer, &*(*slot).endpoint)
        };
        buffer.unmap(&endpoint.sender.resources, false);
        if wc.status == bindings::IB_WC_SUCCESS {
            let packet = buffer
                .bytes()
                .get(..wc.byte_len as usize)
                .unwrap_or_default();
            if let Some((grh, payload)) = packet.split_first_chunk() {
                (endpoint.receiver)(&endpoint.sender, &Datagram { wc, grh, payload });
            }
        }
        let open = endpoint.open.lock();
        if *open && wc.status != bindings::IB_WC_WR_FLUSH_ERR {
            // SAFETY: The slot is ours, and draining starts only once the endpoint is closed.
            // A slot that fails to post merely stays idle.
            let _ = unsafe { Self::post(slot) };
        }
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        while let Some(&(mgid, _)) = self.groups.first() {
            self.detach(mgid);
        }
        *self.endpoint.open.lock() = false;
        // SAFETY: `resources` owns the queue pair, which has room for one more receive. This
        // returns after the completions of all that were posted, so no handler is left that could
        // send.
        unsafe { bindings::ib_drain_rq(self.sender().resources.qp) };
    }
}
