// SPDX-License-Identifier: GPL-2.0

//! Makes an adapter known to ib_core.

use crate::{bindings, verbs, Adapter};
use core::ptr::{self, NonNull};
use kernel::{device, error::to_result, prelude::*, sync::Arc};

#[allow(improper_ctypes, reason = "C sees the kernel's own structs")]
extern "C" {
    fn provider_helper_alloc_device(
        size: usize,
        parent: &device::Device,
    ) -> *mut bindings::ib_device;
    fn provider_helper_offer_user_verbs(device: *mut bindings::ib_device);
    fn provider_helper_module_get();
    fn provider_helper_module_put();
}

/// An adapter that ib_core's clients can use. Dropping it unregisters the device, which sleeps.
///
/// # Invariants
///
/// `raw` came from `_ib_alloc_device`, and points to `adapter`.
pub struct Registration {
    raw: NonNull<verbs::Device>,
    registered: bool,
    adapter: Arc<Adapter>,
}

// SAFETY: Any thread may unregister a device.
unsafe impl Send for Registration {}

impl Registration {
    /// Registers the adapter, as a child of `parent`.
    pub fn new(adapter: Arc<Adapter>, parent: &device::Device) -> Result<Self> {
        let identity = adapter.identity;
        let name = CStr::from_bytes_until_nul(&identity.name).map_err(|_| EINVAL)?;
        // ib_core takes a name with a `%` as a format.
        if name.is_empty() || identity.name.contains(&b'%') {
            return Err(EINVAL);
        }
        // SAFETY: The size has room for an `ib_device`. `Device` is transparent over the C struct,
        // and registering takes a reference to it.
        let ib = unsafe { provider_helper_alloc_device(size_of::<verbs::Device>(), parent) };
        let raw = NonNull::new(ib.cast::<verbs::Device>()).ok_or(ENOMEM)?;
        // SAFETY: The device is ours alone until it is registered.
        unsafe {
            (*raw.as_ptr()).own = &raw const *adapter;
            (*ib).node_guid = identity.guid.to_be();
            (*ib).node_desc = identity.description;
            (*ib).phys_port_cnt = identity.ports;
            (*ib).num_comp_vectors = 1;
            bindings::ib_set_device_ops(ib, &verbs::operations());
            provider_helper_offer_user_verbs(ib);
        }
        let mut this = Self {
            raw,
            registered: false,
            adapter,
        };
        // SAFETY: The device is set up. Without a DMA device, its users pass kernel addresses.
        to_result(unsafe {
            bindings::ib_register_device(ib, name.as_char_ptr(), ptr::null_mut())
        })?;
        this.registered = true;
        Ok(this)
    }

    /// Dispatches a port's event, given as an `enum ib_event_type`.
    pub fn dispatch(&self, port: u32, event: u32) -> Result {
        const PORT_EVENTS: [bindings::ib_event_type; 7] = [
            bindings::IB_EVENT_PORT_ACTIVE,
            bindings::IB_EVENT_PORT_ERR,
            bindings::IB_EVENT_LID_CHANGE,
            bindings::IB_EVENT_PKEY_CHANGE,
            bindings::IB_EVENT_SM_CHANGE,
            bindings::IB_EVENT_CLIENT_REREGISTER,
            bindings::IB_EVENT_GID_CHANGE,
        ];
        if !PORT_EVENTS.contains(&event) || !(1..=self.adapter.identity.ports).contains(&port) {
            return Err(EINVAL);
        }
        let event = bindings::ib_event {
            device: self.raw.as_ptr().cast(),
            element: bindings::ib_event__bindgen_ty_1 { port_num: port },
            event,
        };
        // SAFETY: The device is registered and has this port, and the event is one of a port.
        unsafe { bindings::ib_dispatch_event(&event) };
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let ib = self.raw.as_ptr().cast();
        if self.registered {
            // SAFETY: The device is registered. Afterwards ib_core calls no verb of it.
            unsafe { bindings::ib_unregister_device(ib) };
        }
        // SAFETY: The device is allocated, by the invariant, and not registered.
        unsafe { bindings::ib_dealloc_device(ib) };
    }
}

/// Waits until ib_core's caches and clients have seen the events dispatched so far.
pub fn flush_events() {
    // SAFETY: The workqueue exists while ib_core is loaded, which this module depends on.
    unsafe { bindings::__flush_workqueue(bindings::ib_wq) }
}

/// Keeps the module loaded. In Linux 7.2 an open file of a Rust misc device does not.
pub struct ModuleReference(());

impl ModuleReference {
    /// Takes a reference.
    pub fn get() -> Self {
        // SAFETY: The module's code is running, so the module exists.
        unsafe { provider_helper_module_get() };
        Self(())
    }
}

impl Drop for ModuleReference {
    fn drop(&mut self) {
        // SAFETY: `get` took this reference.
        unsafe { provider_helper_module_put() };
    }
}
