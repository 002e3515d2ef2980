// SPDX-License-Identifier: GPL-2.0

//! Messages from ib_core, and a queue for them that never allocates.

use crate::bindings;
use core::ptr::{self, NonNull};

/// A message from ib_core. It counts against its socket's capacity until it is dropped, which any
/// context may do.
///
/// # Invariants
///
/// This value owns a buffer from `rdma_helper_nl_dequeue()`, which is on no list.
pub struct Message(NonNull<bindings::sk_buff>);

// SAFETY: Any thread can read and free a socket buffer that it has a reference to.
unsafe impl Send for Message {}

impl Message {
    /// # Safety
    ///
    /// `sk` is a live netlink socket.
    pub(super) unsafe fn dequeue(sk: *mut bindings::sock) -> Option<Self> {
        // SAFETY: The caller keeps the socket, whose queue has a lock of its own.
        // INVARIANT: The helper has taken the buffer off that queue.
        NonNull::new(unsafe { bindings::rdma_helper_nl_dequeue(sk) }).map(Self)
    }

    /// Returns the message's bytes, from the netlink header on.
    pub fn bytes(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: By the type invariant the buffer is live, and its head has `len` bytes. Nobody
        // writes to a message once it is sent.
        unsafe {
            let data = bindings::rdma_helper_nl_data(self.0.as_ptr(), &mut len);
            core::slice::from_raw_parts(data.cast(), len as usize)
        }
    }

    /// Returns whether another member of the group received the message too. ib_core acts on the
    /// first reply, even a failure reply.
    pub fn is_shared(&self) -> bool {
        // SAFETY: By the type invariant the buffer is live.
        unsafe { bindings::rdma_helper_nl_is_shared(self.0.as_ptr()) }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, the references to the buffer and to its socket are ours.
        unsafe { bindings::rdma_helper_nl_consume(self.0.as_ptr()) }
    }
}

/// A queue of messages.
///
/// # Invariants
///
/// This value owns a chain of buffers, each as a [`Message`] would. `ends` are the first and the
/// last buffer, and `skb->next` links them.
#[derive(Default)]
pub struct Messages {
    ends: Option<(NonNull<bindings::sk_buff>, NonNull<bindings::sk_buff>)>,
}

// SAFETY: The queue holds nothing but messages, which are `Send`.
unsafe impl Send for Messages {}

impl Messages {
    /// Returns whether the queue is empty.
    pub fn is_empty(&self) -> bool {
        self.ends.is_none()
    }

    /// Appends a message.
    pub fn push(&mut self, message: Message) {
        let buffer = core::mem::ManuallyDrop::new(message).0;
        if let Some((_, last)) = self.ends {
            // SAFETY: By the type invariant the last buffer is live, and its link is ours.
            unsafe { bindings::rdma_helper_nl_swap_next(last.as_ptr(), buffer.as_ptr()) };
        }
        // INVARIANT: The message was on no list, so its own link is null.
        self.ends = Some((self.ends.map_or(buffer, |(first, _)| first), buffer));
    }

    /// Takes out the oldest message.
    pub fn pop(&mut self) -> Option<Message> {
        let (first, last) = self.ends?;
        // SAFETY: By the type invariant the first buffer is live, and its link is ours.
        let next = unsafe { bindings::rdma_helper_nl_swap_next(first.as_ptr(), ptr::null_mut()) };
        self.ends = NonNull::new(next).map(|next| (next, last));
        // INVARIANT: The buffer has left the queue.
        Some(Message(first))
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
