// SPDX-License-Identifier: GPL-2.0

//! Reading requests and writing messages.

use super::Operation;
use crate::{
    bindings,
    errno::{EMSGSIZE, EOPNOTSUPP},
    Device,
};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr::NonNull};
use kernel::{error::to_result, prelude::*};

/// The error of a request, with an optional message for netlink's extended ack.
#[derive(Clone, Copy)]
pub struct ExtAck(pub Error, pub Option<&'static CStr>);

impl<E: Into<Error>> From<E> for ExtAck {
    fn from(error: E) -> Self {
        Self(error.into(), None)
    }
}

/// A request that has passed its operation's policy.
///
/// # Invariants
///
/// `info` is valid for `'a`, and is a request for `operation`, by whose policy it was parsed.
pub struct Request<'a> {
    info: &'a bindings::genl_info,
    operation: &'static Operation,
}

impl<'a> Request<'a> {
    /// # Safety
    ///
    /// `info` is a request for `operation`, and all that it points to stays for `'a`.
    pub(super) unsafe fn new(info: &'a bindings::genl_info, operation: &'static Operation) -> Self {
        Self { info, operation }
    }

    /// # Safety
    ///
    /// `info` is a request to a family with these operations, and is not changed during `'a`.
    pub(super) unsafe fn from_raw(
        info: *const bindings::genl_info,
        operations: &'static [Operation],
    ) -> Result<Self> {
        // SAFETY: The caller guarantees that `info`, and the header in its buffer, are valid and
        // unchanged for `'a`.
        let (info, command) = unsafe { (&*info, (*(*info).genlhdr).cmd) };
        let has_command = |operation: &&Operation| operation.command == command.into();
        let operation = operations.iter().find(has_command).ok_or(EOPNOTSUPP)?;
        // INVARIANT: Generic netlink has picked the operation by the same number.
        Ok(Self { info, operation })
    }

    pub(super) fn info(&self) -> *const bindings::genl_info {
        self.info
    }

    pub(super) fn family(&self) -> *const bindings::genl_family {
        // SAFETY: By the type invariant `info` is a valid request.
        unsafe { bindings::rdma_helper_genl_info_family(self.info) }
    }

    pub(super) fn operation(&self) -> &'static Operation {
        self.operation
    }

    /// Returns the attributes by their numbers, with null for those that the request lacks.
    pub(super) fn attributes(&self) -> &'a [*mut bindings::nlattr] {
        // SAFETY: By the type invariant the parser has filled in an array as long as the policy.
        unsafe { core::slice::from_raw_parts(self.info.attrs, self.operation.policy_len()) }
    }

    /// Returns the payload of an attribute, if the request has it.
    pub fn bytes(&self, id: u32) -> Option<&'a [u8]> {
        let attribute = NonNull::new(*self.attributes().get(id as usize)?)?;
        // SAFETY: The parser has checked that the attribute's length covers its header and lies
        // within the request, which by the type invariant lasts for `'a`.
        unsafe {
            let len = usize::from(attribute.as_ref().nla_len)
                .checked_sub(size_of::<bindings::nlattr>())?;
            Some(core::slice::from_raw_parts(
                attribute.as_ptr().add(1).cast(),
                len,
            ))
        }
    }

    /// Returns the value of an attribute, if the request has it. Fails if the attribute's size is
    /// not that of `T`.
    pub fn get<T: zerocopy::FromBytes>(&self, id: u32) -> Result<Option<T>, ExtAck> {
        let value = self.bytes(id).map(T::read_from_bytes).transpose();
        value.map_err(|_| ExtAck(EINVAL, Some(c"an attribute has the wrong length")))
    }

    /// Returns whether the network namespace of the request may use `device`.
    pub fn may_use(&self, device: &Device) -> bool {
        // SAFETY: The device is there, and the request's socket keeps its namespace.
        unsafe {
            bindings::rdma_dev_access_netns(
                device.as_raw(),
                bindings::rdma_helper_genl_info_net(self.info),
            )
        }
    }

    pub(super) fn set_ext_ack(&self, ExtAck(error, text): ExtAck) -> Error {
        if let Some((ack, text)) = NonNull::new(self.info.extack).zip(text) {
            // SAFETY: The acknowledgment is the request's to fill in, and is sent before the
            // family, whose module holds the text, can be unregistered.
            unsafe { (*ack.as_ptr())._msg = text.as_char_ptr() };
        }
        error
    }

    /// # Safety
    ///
    /// Nothing else uses `skb` while the result exists.
    pub(super) unsafe fn begin_reply<'b>(
        &self,
        skb: *mut bindings::sk_buff,
        flags: c_int,
    ) -> Result<Message<'b>> {
        let to = (self.info.snd_portid, self.info.snd_seq);
        let command = self.operation.command as u8;
        // SAFETY: The caller guarantees exclusive use of `skb`, and a family stays in memory while
        // it has a request or a dump.
        unsafe { Message::begin(skb, self.family(), to, flags, command) }
    }
}

/// A message that is being written. Dropping it without ending it removes it from the buffer.
///
/// # Invariants
///
/// `header` is the last generic netlink header in `skb`, which nothing else uses.
pub struct Message<'a> {
    skb: *mut bindings::sk_buff,
    header: *mut c_void,
    empty: bool,
    _buffer: PhantomData<&'a mut bindings::sk_buff>,
}

impl Message<'_> {
    /// # Safety
    ///
    /// Nothing else uses `skb` while the result exists, and `family` is registered.
    pub(super) unsafe fn begin(
        skb: *mut bindings::sk_buff,
        family: *const bindings::genl_family,
        (port, sequence): (u32, u32),
        flags: c_int,
        command: u8,
    ) -> Result<Self> {
        // SAFETY: The caller guarantees exclusive use of `skb` and a live family. The function
        // checks for room.
        let header = unsafe { bindings::genlmsg_put(skb, port, sequence, family, flags, command) };
        if header.is_null() {
            return Err(EMSGSIZE);
        }
        Ok(Self {
            skb,
            header,
            empty: true,
            _buffer: PhantomData,
        })
    }

    /// Appends an attribute with the bytes of `value`.
    pub fn put<T: zerocopy::IntoBytes + zerocopy::Immutable + ?Sized>(
        &mut self,
        id: u32,
        value: &T,
    ) -> Result {
        let bytes = value.as_bytes();
        let len = i16::try_from(bytes.len()).map_err(|_| EMSGSIZE)?;
        self.empty = false;
        // SAFETY: By the type invariant nothing else uses the buffer. The function checks for room,
        // and reads `len` bytes, which `bytes` has.
        to_result(unsafe {
            bindings::nla_put(self.skb, id as c_int, len.into(), bytes.as_ptr().cast())
        })
    }

    /// Appends a flag, if it is `set`.
    pub fn put_flag(&mut self, id: u32, set: bool) -> Result {
        if set {
            self.put(id, &())
        } else {
            Ok(())
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.empty
    }

    pub(super) fn end(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: By the type invariant `header` is the last one in `skb`, which nothing else uses.
        unsafe { bindings::rdma_helper_genlmsg_end(this.skb, this.header) }
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant `header` is the last one in `skb`, so only this message is
        // cut off.
        unsafe { bindings::rdma_helper_genlmsg_cancel(self.skb, self.header) }
    }
}

/// A socket buffer with room for one message.
pub(super) struct SkBuff(NonNull<bindings::sk_buff>);

impl SkBuff {
    pub(super) fn new(gfp: u32) -> Result<Self> {
        // SAFETY: The helper only allocates, and returns null or a buffer that is the caller's.
        NonNull::new(unsafe { bindings::rdma_helper_genlmsg_new(gfp) })
            .map(Self)
            .ok_or(ENOMEM)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::sk_buff {
        self.0.as_ptr()
    }

    pub(super) fn into_raw(self) -> *mut bindings::sk_buff {
        ManuallyDrop::new(self).as_raw()
    }
}

impl Drop for SkBuff {
    fn drop(&mut self) {
        // SAFETY: This value owns the buffer: `into_raw` is the only way to give it away, and skips
        // this drop.
        unsafe { bindings::rdma_helper_nlmsg_free(self.as_raw()) }
    }
}
