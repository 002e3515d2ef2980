// SPDX-License-Identifier: GPL-2.0

//! Clients of ib_core, which follow adapters as they come and go.

use crate::{bindings, worker::Latch, Device};
use core::{ops::Deref, ptr::NonNull};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::Arc,
    types::Opaque,
};

/// A user of adapters.
pub trait Client: 'static {
    /// The name that ib_core knows it by.
    const NAME: &'static CStr;

    /// What it keeps for an adapter. It is dropped, in process context, when the adapter or the
    /// client goes, and must then see to it that every [`Attached`] is dropped too.
    type Data: Send;

    /// Takes up an adapter, or declines it with an error.
    fn add(device: Attached) -> Result<Self::Data>;
}

/// Keeps an adapter's removal from getting past its client.
#[derive(Clone)]
pub struct Attached(Arc<Attachment>);

/// # Invariants
///
/// The client's `add` or `remove` for `device` does not return until `released` is open, unless
/// `add` succeeds.
struct Attachment {
    device: NonNull<bindings::ib_device>,
    released: Arc<Latch>,
}

// SAFETY: It stands for a `&Device`, and `Device` is `Sync`.
unsafe impl Send for Attachment {}
// SAFETY: As for `Send`.
unsafe impl Sync for Attachment {}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.released.open();
    }
}

impl Deref for Attached {
    type Target = Device;

    #[inline]
    fn deref(&self) -> &Device {
        // SAFETY: By the invariant, removal waits for this value.
        unsafe { Device::from_raw(self.0.device.as_ptr()) }
    }
}

/// The registration of the client `T`, of which there is one at a time. It ends on drop.
///
/// # Invariants
///
/// `client` is registered.
pub struct Registration<T: Client> {
    client: &'static Slot<T>,
}

/// Where a client lives. ib_core passes `add` no context, so this must be a static.
pub struct Slot<T> {
    raw: Opaque<bindings::ib_client>,
    taken: kernel::sync::atomic::Atomic<bool>,
    client: core::marker::PhantomData<fn(T)>,
}

// SAFETY: Only the holder of `taken` and ib_core, under its locks, touch the C struct.
unsafe impl<T> Sync for Slot<T> {}

/// A client with a [`Slot`]. See [`client_slot`](crate::client_slot).
pub trait HasSlot: Client + Sized {
    /// Returns the same slot each time.
    fn slot() -> &'static Slot<Self>;
}

/// Gives a [`Client`] its [`Slot`].
#[macro_export]
macro_rules! client_slot {
    ($client:ty) => {
        impl $crate::client::HasSlot for $client {
            fn slot() -> &'static $crate::client::Slot<Self> {
                static SLOT: $crate::client::Slot<$client> = $crate::client::Slot::vacant();
                &SLOT
            }
        }
    };
}

impl<T> Slot<T> {
    /// Makes a slot.
    pub const fn vacant() -> Self {
        let taken = kernel::sync::atomic::Atomic::new(false);
        Self {
            raw: Opaque::zeroed(),
            taken,
            client: core::marker::PhantomData,
        }
    }
}

type PerDevice<T> = (<T as Client>::Data, Arc<Latch>);

impl<T: HasSlot> Registration<T> {
    /// Registers the client, which is offered every adapter before this returns. A client can be
    /// registered once in the life of its module.
    pub fn new() -> Result<Self> {
        let client = T::slot();
        if client.taken.xchg(true, kernel::sync::atomic::Full) {
            return Err(EBUSY);
        }
        let raw = client.raw.get();
        // SAFETY: The struct is zeroed, static, and ours alone.
        to_result(unsafe {
            (*raw).name = T::NAME.as_char_ptr();
            (*raw).add = Some(Self::add);
            (*raw).remove = Some(Self::remove);
            bindings::ib_register_client(raw)
        })?;
        Ok(Self { client })
    }

    /// # Safety
    ///
    /// Only ib_core calls this, as the client's `add`.
    unsafe extern "C" fn add(device: *mut bindings::ib_device) -> c_int {
        from_result(|| {
            let released = Arc::pin_init(Latch::new(), GFP_KERNEL)?;
            let slot = KBox::<PerDevice<T>>::new_uninit(GFP_KERNEL)?;
            // INVARIANT: Both ways out of the client's hold on the device wait for `released`.
            let attachment = Attachment {
                device: NonNull::new(device).ok_or(ENODEV)?,
                released: released.clone(),
            };
            let data = T::add(Attached(Arc::new(attachment, GFP_KERNEL)?))
                .inspect_err(|_| released.wait())?;
            let data = KBox::into_raw(KBox::write(slot, (data, released)));
            // SAFETY: This runs within `add`, for the client that is being added to the device.
            unsafe { bindings::ib_set_client_data(device, T::slot().raw.get(), data.cast()) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only ib_core calls this, once for each `add` that succeeded, with the data of that call.
    unsafe extern "C" fn remove(_: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: By the contract, `add` leaked this box.
        let (data, released) =
            KBox::into_inner(unsafe { KBox::<PerDevice<T>>::from_raw(data.cast()) });
        drop(data);
        released.wait();
    }
}

impl<T: Client> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, the client is registered.
        unsafe { bindings::ib_unregister_client(self.client.raw.get()) }
    }
}
