// SPDX-License-Identifier: GPL-2.0

//! The protection domain of a queue pair.

use crate::{bindings, client::Attached, worker::Completion, Port};
use core::mem::ManuallyDrop;
use kernel::{error::from_err_ptr, prelude::*, sync::Arc};

/// The owner that `rdma resource` shows for these objects.
pub(super) const OWNER: &CStr = c"rust_ud";

/// A protection domain on one port. Any context can drop the last reference, since the drop only
/// wakes the [`DomainOwner`].
///
/// # Invariants
///
/// `raw` is a domain of `device`, and is not freed before this value completes `unused` in its
/// drop.
pub(super) struct Domain {
    raw: *mut bindings::ib_pd,
    pub(super) device: Attached,
    port: u32,
    /// The largest payload that the port can send or receive in one datagram.
    pub(super) max_mtu: usize,
    unused: Arc<Completion>,
}

// SAFETY: A domain is not tied to a thread.
unsafe impl Send for Domain {}
// SAFETY: The verbs that take a domain do their own locking.
unsafe impl Sync for Domain {}

impl Domain {
    pub(super) fn as_raw(&self) -> *mut bindings::ib_pd {
        self.raw
    }

    pub(super) fn port(&self) -> Result<Port<'_>> {
        self.device.port(self.port)
    }

    pub(super) fn lkey(&self) -> u32 {
        // SAFETY: By the type invariant the domain is live, and its key never changes.
        unsafe { (*self.raw).local_dma_lkey }
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        self.unused.open();
    }
}

/// Frees a domain on drop, once nothing else refers to it.
pub(super) struct DomainOwner(ManuallyDrop<Arc<Domain>>);

impl DomainOwner {
    pub(super) fn new(device: Attached, port: u32) -> Result<Self> {
        let max_mtu = device.port(port)?.max_mtu()?;
        let unused = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let room = kernel::sync::UniqueArc::new_uninit(GFP_KERNEL)?;
        // SAFETY: The device is attached, and the name is static.
        let raw = unsafe { bindings::__ib_alloc_pd(device.as_raw(), 0, OWNER.as_char_ptr()) };
        // INVARIANT: Only the drop of the owner frees the domain.
        let domain = room.write(Domain {
            raw: from_err_ptr(raw)?,
            device,
            port,
            max_mtu,
            unused,
        });
        Ok(Self(ManuallyDrop::new(domain.into())))
    }

    pub(super) fn get(&self) -> &Arc<Domain> {
        &self.0
    }
}

impl Drop for DomainOwner {
    fn drop(&mut self) {
        let raw = self.0.raw;
        let unused = self.0.unused.clone();
        let _device = self.0.device.clone();
        // SAFETY: This is the last use of the field.
        unsafe { ManuallyDrop::drop(&mut self.0) };
        unused.wait();
        // SAFETY: Whatever was made from the domain held a reference to the domain, and no
        // reference is left. `_device` keeps the adapter.
        unsafe { bindings::ib_dealloc_pd_user(raw, core::ptr::null_mut()) };
    }
}
