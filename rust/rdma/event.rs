// SPDX-License-Identifier: GPL-2.0

//! Port events.

use crate::{bindings, client::Attached, Device, Port};
use kernel::{container_of, prelude::*, types::Opaque};

/// A port event. On InfiniBand, ib_core does not pass GID table changes on to its clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The port became active.
    Active,
    /// The port is no longer active.
    Error,
    /// The port's LID or LMC changed.
    LidChange,
    /// The port's P_Key table changed.
    PKeyChange,
    /// The port has a new subnet manager.
    SmChange,
    /// ClientReregister: the SA has lost the port's subscriptions and memberships.
    Reregister,
}

/// A receiver of port events.
///
/// A handler is `'static` because its registration can be leaked, and ib_core then calls it for
/// ever.
pub trait Handler: Send + Sync + 'static {
    /// Handles an event, in process context, after ib_core has updated its caches. Calls can
    /// overlap, and handlers are called in the order of their registration.
    fn event(&self, port: Port<'_>, event: Event);
}

/// The registration of a handler with one adapter. Dropping it waits for calls under way.
///
/// # Examples
///
/// ```
/// use rdma::{client::Attached, event::{Event, Handler, Registration}, Port};
///
/// struct Logger;
///
/// impl Handler for Logger {
///     fn event(&self, port: Port<'_>, event: Event) {
///         pr_info!("port {}: {:?}\n", port.number(), event);
///     }
/// }
///
/// fn watch(device: Attached) -> Result<Pin<KBox<Registration<Logger>>>> {
///     Registration::new(device, Logger)
/// }
/// ```
#[pin_data(PinnedDrop)]
pub struct Registration<H: Handler> {
    #[pin]
    raw: Opaque<bindings::ib_event_handler>,
    handler: H,
    device: Attached,
}

// SAFETY: ib_core lets any thread unregister a handler, and `H` and `Attached` are `Send`.
unsafe impl<H: Handler> Send for Registration<H> {}

impl<H: Handler> Registration<H> {
    /// Registers `handler`. As in C, registering or dropping one inside [`Handler::event`]
    /// deadlocks.
    pub fn new(device: Attached, handler: H) -> Result<Pin<KBox<Self>>> {
        let raw = Opaque::zeroed();
        let this = KBox::pin(
            Self {
                raw,
                handler,
                device,
            },
            GFP_KERNEL,
        )
        .map_err(|_| ENOMEM)?;
        let raw = this.raw.get();
        // SAFETY: The struct is pinned, and nothing else has it yet. Its drop unregisters it before
        // the handler or the attachment goes, and if it is leaked, both stay valid for ever.
        unsafe {
            (*raw).device = this.device.as_raw();
            (*raw).handler = Some(Self::dispatch);
            bindings::ib_register_event_handler(raw);
        }
        Ok(this)
    }

    /// Returns the handler.
    pub fn handler(&self) -> &H {
        &self.handler
    }

    /// # Safety
    ///
    /// `raw` is the registered field of a `Registration<H>`, and `event` is valid.
    unsafe extern "C" fn dispatch(
        raw: *mut bindings::ib_event_handler,
        event: *mut bindings::ib_event,
    ) {
        // SAFETY: The caller guarantees that `raw` lies in a registration and that `event` is
        // valid. Unregistering takes the semaphore that ib_core holds during this call.
        let (this, event) =
            unsafe { (&*container_of!(Opaque::cast_from(raw), Self, raw), &*event) };
        let kind = match event.event {
            bindings::IB_EVENT_PORT_ACTIVE => Event::Active,
            bindings::IB_EVENT_PORT_ERR => Event::Error,
            bindings::IB_EVENT_LID_CHANGE => Event::LidChange,
            bindings::IB_EVENT_PKEY_CHANGE => Event::PKeyChange,
            bindings::IB_EVENT_SM_CHANGE => Event::SmChange,
            bindings::IB_EVENT_CLIENT_REREGISTER => Event::Reregister,
            _ => return,
        };
        // SAFETY: For each event that the match lets through, the union holds a port number.
        if let Ok(port) = Device::port(&this.device, unsafe { event.element.port_num }) {
            this.handler.event(port, kind);
        }
    }
}

#[pinned_drop]
impl<H: Handler> PinnedDrop for Registration<H> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The device is still attached. `new` sets `handler` only when it registers the
        // struct, so `handler` is unset only if the allocation in `new` failed.
        unsafe {
            if (*self.raw.get()).handler.is_some() {
                bindings::ib_unregister_event_handler(self.raw.get());
            }
        }
    }
}
