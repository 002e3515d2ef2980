// SPDX-License-Identifier: GPL-2.0

//! The netlink group `RDMA_NL_GROUP_LS`, to which ib_sa sends each path query before it asks the
//! SA.
//!
//! Once a [`Listener`] and its [`Sender`] are made, receiving and sending allocate nothing.
//!
//! C header: `include/uapi/rdma/rdma_netlink.h`

mod message;

use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
};

pub use message::{Message, Messages};

/// The handler for the messages that a [`Listener`] receives.
pub trait Receiver: Send + Sync {
    /// Handles a message. This runs inside the ULP's query call, with interrupts off and under
    /// `ib_nl_request_lock`. A reply needs that lock, so it cannot be sent from here.
    fn receive(&self, message: Message);
}

/// A `NETLINK_RDMA` socket of the initial network namespace. Dropping it sleeps.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use rdma::local_service::{Listener, Message, Receiver};
///
/// struct Log;
///
/// impl Receiver for Log {
///     fn receive(&self, message: Message) {
///         pr_info!("{} bytes\n", message.bytes().len());
///     }
/// }
///
/// fn open() -> Result<Listener> {
///     let listener = Listener::new(1 << 20, Arc::new(Log, GFP_KERNEL)?)?;
///     listener.listen(!listener.others_listen()?)?;
///     Ok(listener)
/// }
/// ```
///
/// # Invariants
///
/// This value owns `socket`, whose context points to `_owner`.
pub struct Listener {
    socket: NonNull<bindings::socket>,
    _owner: Arc<Arc<dyn Receiver>>,
}

// SAFETY: Any thread can release a kernel socket.
unsafe impl Send for Listener {}
// SAFETY: The receive queue and netlink's table of members have locks of their own.
unsafe impl Sync for Listener {}

impl Listener {
    /// Opens a socket that is not yet in the group. Each message goes to `owner`. Messages count
    /// against `capacity`, in bytes, until they are dropped. Any beyond that are lost.
    pub fn new(capacity: u32, owner: Arc<dyn Receiver>) -> Result<Self> {
        let capacity = capacity.try_into()?;
        let owner = Arc::new(owner, GFP_KERNEL)?;
        let context = Arc::as_ptr(&owner).cast_mut().cast();
        // SAFETY: The context is what `on_data` expects, and is kept until `drop` has waited for
        // the last call.
        let socket = from_err_ptr(unsafe {
            bindings::rdma_helper_nl_open(capacity, Some(Self::on_data), context)
        })?;
        // INVARIANT: The helper has made the socket, with this context.
        Ok(Self {
            socket: NonNull::new(socket).ok_or(ENOMEM)?,
            _owner: owner,
        })
    }

    /// Joins or leaves the group. No message is queued after leaving. May sleep.
    pub fn listen(&self, on: bool) -> Result {
        // SAFETY: By the type invariant, the socket is open.
        to_result(unsafe { bindings::rdma_helper_nl_listen(self.socket.as_ptr(), on) })
    }

    /// Returns whether another socket that may answer is in the group. The other sockets do not
    /// notice the check.
    pub fn others_listen(&self) -> Result<bool> {
        // SAFETY: By the type invariant, the socket is open.
        let found = unsafe { bindings::rdma_helper_nl_others_listen(self.socket.as_ptr()) };
        to_result(found).map(|()| found != 0)
    }

    /// Returns how many messages were lost because the socket was full. ib_core then asks the SA at
    /// once. The count wraps.
    pub fn overruns(&self) -> u32 {
        // SAFETY: By the type invariant, the socket is open.
        unsafe { bindings::rdma_helper_nl_drops(self.socket.as_ptr()) }
    }

    /// # Safety
    ///
    /// Only netlink calls this, as the `sk_data_ready` of a socket from `new`.
    unsafe extern "C" fn on_data(sk: *mut bindings::sock) {
        // SAFETY: By the type invariant the context is the owner, and `drop` waits for this call.
        let owner = unsafe { &*bindings::rdma_helper_nl_context(sk).cast::<Arc<dyn Receiver>>() };
        // SAFETY: Netlink holds the socket during this call.
        while let Some(message) = unsafe { Message::dequeue(sk) } {
            owner.receive(message);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the socket is ours, and it is not used again. This waits
        // for the multicasts under way. The socket takes unicasts only from ib_core, which is never
        // told its address. So `on_data` is not called afterwards.
        unsafe { bindings::rdma_helper_nl_close(self.socket.as_ptr()) };
    }
}

/// The local service's client index. `nlmsg_type` holds it above the 10 bits of the operation.
const RDMA_NL_LS: u16 = 4;

/// Sends messages to ib_core, reusing one preallocated buffer.
///
/// # Invariants
///
/// This value owns the only reference to an empty buffer from `rdma_helper_nl_alloc_sender()`.
pub struct Sender(NonNull<bindings::sk_buff>);

// SAFETY: A socket buffer that nothing else refers to is plain memory.
unsafe impl Send for Sender {}

impl Sender {
    /// Makes a sender of messages of up to `size` bytes. May sleep.
    pub fn new(size: u16) -> Result<Self> {
        // SAFETY: The helper only allocates, and returns null or a buffer that is the caller's.
        let buffer = unsafe { bindings::rdma_helper_nl_alloc_sender(size.into()) };
        NonNull::new(buffer).map(Self).ok_or(ENOMEM)
    }

    /// Sends a path, a failure reply or a new timeout. The querying ULP's callback runs inside this
    /// call, which may therefore sleep. The task needs `CAP_NET_ADMIN`, which kernel workers have.
    /// Gives `EINVAL` unless `message` is one whole message of `RDMA_NL_LS`.
    pub fn send(&mut self, from: &Listener, message: &[u8]) -> Result {
        // Allow only `RDMA_NL_LS`: the other netlink clients expect a user space socket, and an
        // nldev dump would hit a BUG().
        let [l0, l1, l2, l3, k0, k1] = *message.first_chunk().ok_or(EINVAL)?;
        if u32::from_ne_bytes([l0, l1, l2, l3]) as usize != message.len()
            || u16::from_ne_bytes([k0, k1]) >> 10 != RDMA_NL_LS
        {
            return Err(EINVAL);
        }
        let bytes = message.as_ptr().cast();
        let len = message.len().try_into()?;
        // SAFETY: The socket is open and the buffer ours alone, by the invariants of both. The
        // helper checks for room, and empties the buffer again. The local service's handlers
        // validate the message just as they validate messages from user space.
        to_result(unsafe {
            bindings::rdma_helper_nl_send(from.socket.as_ptr(), self.0.as_ptr(), bytes, len)
        })
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, this is the buffer's only reference.
        unsafe { bindings::rdma_helper_nlmsg_free(self.0.as_ptr()) }
    }
}
