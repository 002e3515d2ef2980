// SPDX-License-Identifier: GPL-2.0

//! Clients of ib_core, which follow adapters as they come and go.

use crate::{bindings, lock_class::new_generic_mutex, worker::Latch, Device};
use core::{ops::Deref, ptr::NonNull};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::{Arc, Mutex},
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

/// What a client keeps for one adapter.
struct Lease<T: Client> {
    data: T::Data,
    released: Arc<Latch>,
}

impl<T: Client> Lease<T> {
    fn end(self) {
        drop(self.data);
        self.released.wait();
    }
}

/// A client's leases, or none once it is leaving.
type Leases<T> = Mutex<Option<KVec<Lease<T>>>>;

/// The registration of the client `T`, of which there is one at a time. It ends on drop.
///
/// # Invariants
///
/// `client` is registered, and points to `leases`.
pub struct Registration<T: Client> {
    client: &'static Slot<T>,
    leases: Pin<KBox<Leases<T>>>,
}

/// Where a client lives. ib_core passes `add` no context, so this must be a static.
pub struct Slot<T: Client> {
    raw: Opaque<bindings::ib_client>,
    leases: Opaque<*const Leases<T>>,
    taken: kernel::sync::atomic::Atomic<bool>,
}

// SAFETY: Only the holder of `taken` and ib_core, under its locks, touch the C struct. The
// pointer is written before the client is registered, and leads to a mutex.
unsafe impl<T: Client> Sync for Slot<T> {}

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

impl<T: Client> Slot<T> {
    /// Makes a slot.
    pub const fn vacant() -> Self {
        let taken = kernel::sync::atomic::Atomic::new(false);
        Self {
            raw: Opaque::zeroed(),
            leases: Opaque::zeroed(),
            taken,
        }
    }
}

impl<T: HasSlot> Registration<T> {
    /// Registers the client, which is offered every adapter before this returns. A client can be
    /// registered once in the life of its module.
    pub fn new() -> Result<Self> {
        let client = T::slot();
        if client.taken.xchg(true, kernel::sync::atomic::Full) {
            return Err(EBUSY);
        }
        let leases = KBox::pin_init(new_generic_mutex!(Some(KVec::new())), GFP_KERNEL)?;
        let raw = client.raw.get();
        // SAFETY: The slot is zeroed, static, and ours alone.
        to_result(unsafe {
            *client.leases.get() = &*leases;
            (*raw).name = T::NAME.as_char_ptr();
            (*raw).add = Some(Self::add);
            (*raw).remove = Some(Self::remove);
            bindings::ib_register_client(raw)
        })?;
        Ok(Self { client, leases })
    }

    /// # Safety
    ///
    /// Only ib_core calls this, as the client's `add`.
    unsafe extern "C" fn add(device: *mut bindings::ib_device) -> c_int {
        // SAFETY: The leases last until unregistering has waited for this call.
        let leases = unsafe { &**T::slot().leases.get() };
        from_result(|| {
            let released = Arc::pin_init(Latch::new(), GFP_KERNEL)?;
            // INVARIANT: Both ways out of the client's hold on the device wait for `released`.
            let attachment = Attachment {
                device: NonNull::new(device).ok_or(ENODEV)?,
                released: released.clone(),
            };
            let data = T::add(Attached(Arc::new(attachment, GFP_KERNEL)?))
                .inspect_err(|_| released.wait())?;
            let lease = Lease {
                data,
                released: released.clone(),
            };
            let refused = match &mut *leases.lock() {
                Some(list) => {
                    // If this fails, so does the push, which hands the lease back.
                    let _ = list.reserve(1, GFP_KERNEL);
                    list.push_within_capacity(lease).err().map(|full| full.0)
                }
                None => Some(lease),
            };
            if let Some(lease) = refused {
                lease.end();
                return Err(ENOMEM);
            }
            let data = Arc::into_raw(released).cast_mut().cast();
            // SAFETY: This runs within `add`, for the client that is being added to the device.
            unsafe { bindings::ib_set_client_data(device, T::slot().raw.get(), data) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only ib_core calls this, once for each `add` that succeeded, with the data of that call.
    unsafe extern "C" fn remove(_: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: The leases last until unregistering has waited for this call. By the contract,
        // `add` leaked this reference.
        let (leases, released) = unsafe {
            (
                &**T::slot().leases.get(),
                Arc::<Latch>::from_raw(data.cast()),
            )
        };
        let lease = Option::as_mut(&mut leases.lock()).and_then(|list| {
            let position = list
                .iter()
                .position(|lease| Arc::ptr_eq(&lease.released, &released))?;
            list.remove(position).ok()
        });
        // If there is none, the registration's drop is ending it.
        drop(lease);
        released.wait();
    }
}

impl<T: Client> Drop for Registration<T> {
    fn drop(&mut self) {
        // An adapter's removal does not wait for a `remove` that unregistering has begun, and goes
        // on to free the port of a MAD agent. So every lease ends while a removal would still wait.
        let leases = self.leases.lock().take();
        leases.into_iter().flatten().for_each(Lease::end);
        // SAFETY: By the invariant, the client is registered.
        unsafe { bindings::ib_unregister_client(self.client.raw.get()) }
    }
}
