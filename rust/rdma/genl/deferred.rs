// SPDX-License-Identifier: GPL-2.0

//! A request that is served after generic netlink has returned, with its reply, ack or dump.

use super::{
    answer::{self, Progress},
    Dump, ExtAck, Handler, Operation, Request,
};
use crate::bindings;
use core::ptr::{self, NonNull};
use kernel::{error::to_result, prelude::*, sync::Arc};

/// A copy of a request's `genl_info`, and the buffer that it points into.
///
/// # Invariants
///
/// This value owns a reference to `skb`. `info` is a request in that buffer for `operation`, whose
/// array of attributes is `_attributes`. Its family and its network namespace outlast this value.
struct ParsedRequest {
    info: bindings::genl_info,
    operation: &'static Operation,
    _attributes: KVec<*mut bindings::nlattr>,
    skb: *mut bindings::sk_buff,
}

// SAFETY: Any thread can drop a reference to a buffer, and the pointers lead only to what the type
// invariant keeps.
unsafe impl Send for ParsedRequest {}
// SAFETY: A shared reference only reads the request, which nothing changes any more.
unsafe impl Sync for ParsedRequest {}

impl ParsedRequest {
    fn request(&self) -> Request<'_> {
        // SAFETY: By the type invariant `info` is valid and for this operation. The borrow of
        // `self` keeps the request alive.
        unsafe { Request::new(&self.info, self.operation) }
    }
}

impl Drop for ParsedRequest {
    fn drop(&mut self) {
        // SAFETY: By the type invariant this value owns the reference.
        unsafe { bindings::rdma_helper_consume_skb(self.skb) }
    }
}

/// The file of the socket that sent a request. While it is held, the socket's namespace stays, and
/// no other socket can get its port ID and so its replies.
///
/// # Invariants
///
/// This value owns a reference to the file.
struct SenderFile(NonNull<bindings::file>);

// SAFETY: Any thread can drop a reference to a file.
unsafe impl Send for SenderFile {}

impl Drop for SenderFile {
    fn drop(&mut self) {
        // SAFETY: By the type invariant this value owns the reference.
        unsafe { bindings::fput(self.0.as_ptr()) }
    }
}

/// A request that has yet to be served.
pub(super) struct Deferred {
    parsed: Arc<ParsedRequest>,
    /// Not passed on to a dump: a socket whose dump held the socket's own file could never close.
    _sender: SenderFile,
}

/// The state of a dump. The socket owns it until the dump ends or the socket is closed.
struct RunningDump {
    parsed: Arc<ParsedRequest>,
    progress: Progress,
}

impl Deferred {
    /// Copies a request. Returns `None` if the sender is the kernel, which never returns to user
    /// space.
    ///
    /// # Safety
    ///
    /// Generic netlink is handing `request`, which lies in `skb`, to its handler on this thread.
    /// Its family stays in place for as long as the result exists, or its module is held.
    pub(super) unsafe fn new(
        request: &Request<'_>,
        skb: *mut bindings::sk_buff,
    ) -> Result<Option<Self>> {
        // SAFETY: The sender is still inside its call, and so its socket is open.
        let Some(file) = NonNull::new(unsafe { bindings::rdma_helper_nl_hold_sender(skb) }) else {
            return Ok(None);
        };
        // INVARIANT: The helper has taken a reference.
        let _sender = SenderFile(file);
        let mut attributes = KVec::new();
        attributes.extend_from_slice(request.attributes(), GFP_KERNEL)?;
        // INVARIANT: The namespace is that of the socket. `_sender` keeps the socket open, and a
        // dump ends when the socket closes.
        let parsed = ParsedRequest {
            info: bindings::genl_info {
                attrs: attributes.as_mut_ptr(),
                extack: ptr::null_mut(),
                // SAFETY: The request's struct is valid, and plain data.
                ..unsafe { request.info().read() }
            },
            operation: request.operation(),
            _attributes: attributes,
            // SAFETY: Generic netlink holds the buffer during the call.
            skb: unsafe { bindings::rdma_helper_skb_get(skb) },
        };
        let parsed = Arc::new(parsed, GFP_KERNEL)?;
        Ok(Some(Self { parsed, _sender }))
    }

    /// Runs the handler, and acknowledges the request as netlink would have.
    pub(super) fn serve(self) {
        let request = self.parsed.request();
        let outcome = match request.operation().handler {
            Handler::Do(handler) => answer::reply(&request, handler),
            // The handler runs before the dump takes the socket's mutex, since another request on
            // that socket would wait for the mutex under generic netlink's lock.
            Handler::Dump(handler) => handler(&request).and_then(|dump| Ok(self.begin(dump)?)),
        };
        let (error, text) = match outcome {
            Ok(()) => (0, None),
            Err(ExtAck(error, text)) => (error.to_errno(), text),
        };
        let ParsedRequest { skb, info, .. } = &*self.parsed;
        let text = text.map_or(ptr::null(), |text| text.as_char_ptr());
        // SAFETY: The header lies in the buffer, whose sender `self` holds. The text is null or a C
        // string, which the function copies.
        unsafe { bindings::rdma_helper_nl_ack(*skb, info.nlhdr, error, text) }
    }

    /// Starts a dump on the sender's socket. Success is `EINTR`, netlink's code for "send no ack".
    fn begin(&self, dump: KBox<dyn Dump>) -> Result {
        let running = RunningDump {
            parsed: self.parsed.clone(),
            progress: Progress::new(dump),
        };
        let mut offer = Some(KBox::new(running, GFP_KERNEL)?);
        let ParsedRequest { skb, info, .. } = &*self.parsed;
        let mut control = bindings::netlink_dump_control {
            start: Some(Self::start),
            dump: Some(Self::dump),
            done: Some(Self::done),
            data: (&raw mut offer).cast(),
            // SAFETY: By the invariant of `ParsedRequest` the family is in place.
            module: unsafe { (*self.parsed.request().family()).module },
            ..Default::default()
        };
        // SAFETY: The header lies in the buffer, whose sender `self` holds. Only `start` uses
        // `offer`, within this call.
        to_result(unsafe { bindings::rdma_helper_nl_dump_start(*skb, info.nlhdr, &mut control) })
    }

    /// # Safety
    ///
    /// Only netlink calls this, within `begin`.
    unsafe extern "C" fn start(callback: *mut bindings::netlink_callback) -> c_int {
        // SAFETY: Netlink lends the callback, whose `data` still points to `offer` in `begin`.
        unsafe {
            let Some(running) = (*(*callback).data.cast::<Option<KBox<RunningDump>>>()).take()
            else {
                return EINVAL.to_errno();
            };
            (*callback).data = KBox::into_raw(running).cast();
        }
        0
    }

    /// # Safety
    ///
    /// Only netlink calls this, between a `start` that succeeded and its `done`.
    unsafe extern "C" fn dump(
        skb: *mut bindings::sk_buff,
        callback: *mut bindings::netlink_callback,
    ) -> c_int {
        // SAFETY: Netlink runs one step of a dump at a time, and lends the buffer to this call.
        // `start` has left its box in `data`, and only `done` frees it.
        unsafe {
            let RunningDump { parsed, progress } = &mut *(*callback).data.cast();
            progress.fill(&parsed.request(), skb)
        }
    }

    /// # Safety
    ///
    /// Only netlink calls this, once after each `start` that succeeded.
    unsafe extern "C" fn done(callback: *mut bindings::netlink_callback) -> c_int {
        // SAFETY: `start` has left its box in `data`, and this is the dump's last step.
        drop(unsafe { KBox::<RunningDump>::from_raw((*callback).data.cast()) });
        0
    }
}
