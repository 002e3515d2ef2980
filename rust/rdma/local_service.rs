// SPDX-License-Identifier: GPL-2.0

//! The netlink group `RDMA_NL_GROUP_LS`, to which ib_core offers each path query before the SA.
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

/// Takes what a [`Listener`] receives.
pub trait Receiver: Send + Sync {
    /// Takes a message. ib_core calls this within the query, with interrupts off and under the lock
    /// that a reply needs.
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
/// It owns `socket`, whose context points to `_owner`.
pub struct Listener {
    socket: NonNull<bindings::socket>,
    _owner: Arc<Arc<dyn Receiver>>,
}

// SAFETY: Any thread can release a kernel socket.
unsafe impl Send for Listener {}
// SAFETY: The receive queue and netlink's table of members have locks of their own.
unsafe impl Sync for Listener {}

impl Listener {
    /// Opens a socket that is not yet in the group. It hands each message to `owner`, for as long
    /// as those that have not been dropped take up less than `capacity` bytes.
    pub fn new(capacity: u32, owner: Arc<dyn Receiver>) -> Result<Self> {
        let (capacity, owner) = (capacity.try_into()?, Arc::new(owner, GFP_KERNEL)?);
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

    /// Joins or leaves the group. Once it has left, nothing more is queued. May sleep.
    pub fn listen(&self, on: bool) -> Result {
        // SAFETY: By the type invariant, the socket is open.
        to_result(unsafe { bindings::rdma_helper_nl_listen(self.socket.as_ptr(), on) })
    }

    /// Returns whether another socket that may answer is in the group, unnoticed by it.
    pub fn others_listen(&self) -> Result<bool> {
        // SAFETY: By the type invariant, the socket is open.
        let found = unsafe { bindings::rdma_helper_nl_others_listen(self.socket.as_ptr()) };
        to_result(found).map(|()| found != 0)
    }

    /// Returns how many messages found no room. ib_core then asks the SA at once. The count wraps.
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

/// The client of `NETLINK_RDMA`, which the type of a message has above 10 bits of operation.
const RDMA_NL_LS: u16 = 4;

/// The one buffer in which messages go to ib_core.
///
/// # Invariants
///
/// It owns the only reference to an empty buffer from `rdma_helper_nl_alloc_sender()`.
pub struct Sender(NonNull<bindings::sk_buff>);

// SAFETY: A socket buffer that nothing else refers to is plain memory.
unsafe impl Send for Sender {}

impl Sender {
    /// Makes a sender of messages of up to `size` bytes. May sleep.
    pub fn new(size: u16) -> Result<Self> {
        // SAFETY: It only allocates, and returns null or a buffer that is the caller's.
        let buffer = unsafe { bindings::rdma_helper_nl_alloc_sender(size.into()) };
        NonNull::new(buffer).map(Self).ok_or(ENOMEM)
    }

    /// Sends an answer, a refusal or a new timeout. The callback of the query's owner runs within
    /// this call, which may therefore sleep. The task needs `CAP_NET_ADMIN`, as a worker has it.
    /// Gives `EINVAL` unless `message` is one whole message of `RDMA_NL_LS`.
    pub fn send(&mut self, from: &Listener, message: &[u8]) -> Result {
        // Other clients of ib_core expect a socket of user space. A dump of nldev's reaches a
        // BUG().
        let [l0, l1, l2, l3, k0, k1] = *message.first_chunk().ok_or(EINVAL)?;
        if u32::from_ne_bytes([l0, l1, l2, l3]) as usize != message.len()
            || u16::from_ne_bytes([k0, k1]) >> 10 != RDMA_NL_LS
        {
            return Err(EINVAL);
        }
        let (bytes, len) = (message.as_ptr().cast(), message.len().try_into()?);
        // SAFETY: The socket is open and the buffer ours alone, by the invariants of both. The
        // helper checks for room, and empties the buffer again. The local service's handlers
        // validate the message as they do one from user space.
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
