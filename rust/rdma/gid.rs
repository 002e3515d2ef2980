// SPDX-License-Identifier: GPL-2.0

//! ib_core's GID cache. Everything here can be used in any context.

use crate::{bindings, Port};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr::NonNull};
use kernel::{error::from_err_ptr, prelude::*};

/// A GID in network order.
pub type Bytes = [u8; 16];

/// Reads a GID of a C struct.
#[inline]
pub fn from_raw(gid: &bindings::ib_gid) -> Bytes {
    // SAFETY: Both members of the union are plain bytes that fill it.
    unsafe { gid.raw }
}

/// Makes a GID for a C struct.
#[inline]
pub fn to_raw(raw: Bytes) -> bindings::ib_gid {
    bindings::ib_gid { raw }
}

/// The protocol that an entry of a GID table is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u32);

impl Kind {
    /// InfiniBand and Omni-Path.
    pub const IB: Self = Self(bindings::IB_GID_TYPE_IB);
    /// RoCE v1.
    pub const ROCE_V1: Self = Self(bindings::IB_GID_TYPE_ROCE);
    /// RoCE v2.
    pub const ROCE_V2: Self = Self(bindings::IB_GID_TYPE_ROCE_UDP_ENCAP);
}

/// A network device that a C caller lends.
#[derive(Clone, Copy)]
pub struct NetDevice(*mut bindings::net_device);

impl NetDevice {
    /// Matches every entry.
    pub const ANY: Self = Self(core::ptr::null_mut());

    /// Wraps a pointer, which is only ever compared. Null is [`Self::ANY`].
    pub fn from_raw(device: *mut bindings::net_device) -> Self {
        Self(device)
    }
}

/// A counted reference to an entry of a GID table, which must be dropped before the adapter is
/// removed.
///
/// # Invariants
///
/// This value owns one reference to the attribute, whose device lasts for `'a`.
pub struct Entry<'a>(NonNull<bindings::ib_gid_attr>, PhantomData<Port<'a>>);

// SAFETY: Any thread can release an entry.
unsafe impl Send for Entry<'_> {}
// SAFETY: A shared reference reads only fields that never change.
unsafe impl Sync for Entry<'_> {}

impl<'a> Entry<'a> {
    /// Takes over the result of a lookup.
    ///
    /// # Safety
    ///
    /// `attr` is an error pointer, or carries a reference to an entry whose device lasts for `'a`.
    #[inline]
    unsafe fn adopt(attr: *const bindings::ib_gid_attr) -> Result<Self> {
        // This is `IS_ERR`, without its call into C.
        if attr.addr().wrapping_neg() <= bindings::MAX_ERRNO as usize {
            return Err(from_err_ptr(attr.cast_mut()).err().unwrap_or(ENOENT));
        }
        NonNull::new(attr.cast_mut())
            .map(|attr| Self(attr, PhantomData))
            .ok_or(ENOENT)
    }

    /// Takes a further reference to an entry of `port`. Fails with `EINVAL` for an entry of another
    /// port.
    ///
    /// # Safety
    ///
    /// The caller holds a reference to `attr`.
    pub unsafe fn hold(port: Port<'a>, attr: NonNull<bindings::ib_gid_attr>) -> Result<Self> {
        let raw = attr.as_ptr();
        // SAFETY: The caller's reference keeps the entry, whose device and port never change.
        if unsafe { ((*raw).device, (*raw).port_num) } != (port.device().as_raw(), port.number()) {
            return Err(EINVAL);
        }
        // SAFETY: The caller holds a reference, so the count is not zero.
        unsafe { bindings::rdma_hold_gid_attr(raw) };
        Ok(Self(attr, PhantomData))
    }

    /// Returns the entry at `index` of the port's GID table.
    #[inline]
    pub fn at(port: Port<'a>, index: u16) -> Result<Self> {
        // SAFETY: `port` borrows the device for `'a`. The function checks the index, and returns an
        // error pointer or a new reference.
        unsafe {
            Self::adopt(bindings::rdma_get_gid_attr(
                port.device().as_raw(),
                port.number(),
                index.into(),
            ))
        }
    }

    /// Searches the table of `port`. Gives `ENOENT` if the GID is not there.
    pub fn find(port: Port<'a>, gid: Bytes, kind: Kind, net_device: NetDevice) -> Result<Self> {
        let device = port.device().as_raw();
        let gid = to_raw(gid);
        // SAFETY: `port` borrows the device for `'a`. The function only compares `net_device`, and
        // returns an error pointer or a new reference.
        unsafe {
            Self::adopt(bindings::rdma_find_gid_by_port(
                device,
                &gid,
                kind.0,
                port.number(),
                net_device.0,
            ))
        }
    }

    /// Returns the GID.
    #[inline]
    pub fn gid(&self) -> Bytes {
        // SAFETY: By the type invariant our reference keeps the entry, whose GID never changes.
        from_raw(unsafe { &(*self.0.as_ptr()).gid })
    }

    /// Returns the entry's index in the GID table.
    #[inline]
    pub fn index(&self) -> u16 {
        // SAFETY: By the type invariant our reference keeps the entry, whose index never changes.
        unsafe { (*self.0.as_ptr()).index }
    }

    /// Hands the reference to the caller.
    #[inline]
    pub(crate) fn into_raw(self) -> *const bindings::ib_gid_attr {
        ManuallyDrop::new(self).0.as_ptr()
    }
}

impl Drop for Entry<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: By the type invariant this value owns a reference, and the device is still there.
        unsafe { bindings::rdma_put_gid_attr(self.0.as_ptr()) }
    }
}
