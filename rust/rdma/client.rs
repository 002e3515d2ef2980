// SPDX-License-Identifier: GPL-2.0

//! Clients of ib_core, which are told when adapters are added and removed.

mod directory;

use crate::{bindings, lock_class::new_generic_mutex, worker::Completion, Device};
use core::{any::TypeId, ops::Deref, ptr::NonNull};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::{Arc, Mutex},
    types::Opaque,
};

/// An `ib_client`.
///
/// # Examples
///
/// ```
/// use rdma::client::{Attached, Client, Registration};
///
/// struct Greeter;
///
/// impl Client for Greeter {
///     const NAME: &'static CStr = c"greeter";
///     type Data = Attached;
///
///     fn add(device: Attached) -> Result<Attached> {
///         pr_info!("{} ports\n", device.ports().count());
///         Ok(device)
///     }
/// }
///
/// fn init() -> Result<Registration<Greeter>> {
///     Registration::new()
/// }
/// ```
pub trait Client: 'static {
    /// The client's name in ib_core.
    const NAME: &'static CStr;

    /// The client's data for one adapter. It is dropped, in process context, when the adapter is
    /// removed or the client unregisters. Its drop must cause every [`Attached`] of that adapter to
    /// be dropped too.
    type Data: Send;

    /// Called for each adapter. An error declines the adapter.
    fn add(device: Attached) -> Result<Self::Data>;
}

/// A reference to an adapter. The client's `remove` callback waits until every clone is dropped.
#[derive(Clone)]
pub struct Attached(Arc<Attachment>);

/// # Invariants
///
/// Until `released` completes, neither a failed `add` nor the `remove` for `device` returns to
/// ib_core. Only the drop of this value completes `released`.
struct Attachment {
    device: NonNull<bindings::ib_device>,
    released: Arc<Completion>,
}

// SAFETY: The pointer is only used as a `&Device`, which is `Send` because `Device` is `Sync`.
unsafe impl Send for Attachment {}
// SAFETY: A shared reference gives only a `&Device` and a `&Completion`, both of which are `Sync`.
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
        // SAFETY: By the invariant of `Attachment`, the device's unregistration is held up in this
        // client for as long as `self` lives.
        unsafe { Device::from_raw(self.0.device.as_ptr()) }
    }
}

/// What a client keeps for one adapter.
struct DeviceData<T: Client> {
    data: T::Data,
    released: Arc<Completion>,
}

impl<T: Client> DeviceData<T> {
    fn end(self) {
        drop(self.data);
        self.released.wait();
    }
}

/// The state that the `add` and `remove` callbacks need.
#[pin_data]
struct ClientState<T: Client> {
    #[pin]
    raw: Opaque<bindings::ib_client>,
    /// `None` once the client has begun to unregister.
    #[pin]
    devices: Mutex<Option<KVec<DeviceData<T>>>>,
}

/// The registration of the client `T`, which ends on drop. `T` can have only one at a time.
///
/// # Invariants
///
/// `state.raw` is registered with ib_core, and `state` is in the directory under `T`.
pub struct Registration<T: Client> {
    state: Pin<KBox<ClientState<T>>>,
}

// SAFETY: Any thread can unregister a client, and the per-adapter data that it then drops is
// `Send`.
unsafe impl<T: Client> Send for Registration<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Client> Sync for Registration<T> {}

impl<T: Client> Registration<T> {
    /// Registers the client, which is offered every adapter before this returns. Fails with `EBUSY`
    /// while `T` has another registration. As in C, registering or dropping one inside
    /// [`Client::add`] deadlocks.
    pub fn new() -> Result<Self> {
        let raw = bindings::ib_client {
            name: T::NAME.as_char_ptr(),
            add: Some(Self::add),
            remove: Some(Self::remove),
            ..Default::default()
        };
        let state = pin_init!(ClientState::<T> {
            raw: Opaque::new(raw),
            devices <- new_generic_mutex!(Some(KVec::new())),
        });
        let state: Pin<KBox<ClientState<T>>> = KBox::pin_init(state, GFP_KERNEL)?;
        directory::insert(TypeId::of::<T>(), NonNull::from(&*state).cast())?;
        // SAFETY: The struct is pinned, and `drop` unregisters it before it is freed. A failed
        // registration has removed the client from every device when it returns.
        to_result(unsafe { bindings::ib_register_client(state.raw.get()) })
            .inspect_err(|_| directory::remove(TypeId::of::<T>()))?;
        // INVARIANT: Both steps have succeeded.
        Ok(Self { state })
    }

    /// # Safety
    ///
    /// `'a` lies within a call from ib_core to this client.
    unsafe fn state<'a>() -> Option<&'a ClientState<T>> {
        // SAFETY: Only `new` inserts an entry for `T`, and inserts a `ClientState<T>`. The entry
        // and its allocation stay until unregistering has waited for ib_core's calls.
        directory::find(TypeId::of::<T>()).map(|state| unsafe { state.cast().as_ref() })
    }

    /// # Safety
    ///
    /// Only ib_core calls this, as the client's `add`.
    unsafe extern "C" fn add(device: *mut bindings::ib_device) -> c_int {
        from_result(|| {
            // SAFETY: The reference does not leave this call from ib_core.
            let state = unsafe { Self::state() }.ok_or(ENODEV)?;
            let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
            // INVARIANT: Each failure from here on waits for `released`, and so does `remove`.
            let attachment = Attachment {
                device: NonNull::new(device).ok_or(ENODEV)?,
                released: released.clone(),
            };
            let data = T::add(Attached(Arc::new(attachment, GFP_KERNEL)?))
                .inspect_err(|_| released.wait())?;
            let entry = DeviceData {
                data,
                released: released.clone(),
            };
            let refused = match &mut *state.devices.lock() {
                Some(list) => {
                    // If this fails, so does the push, which hands the value back.
                    let _ = list.reserve(1, GFP_KERNEL);
                    list.push_within_capacity(entry).err().map(|full| full.0)
                }
                None => Some(entry),
            };
            if let Some(entry) = refused {
                entry.end();
                return Err(ENOMEM);
            }
            let data = Arc::into_raw(released).cast_mut().cast();
            // SAFETY: ib_core allows this call within `add`, for the client that it is adding.
            unsafe { bindings::ib_set_client_data(device, state.raw.get(), data) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only ib_core calls this, once for each `add` that succeeded, with the data of that call.
    unsafe extern "C" fn remove(_: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: `data` is the reference that `add` leaked, and this is its only use.
        let released = unsafe { Arc::<Completion>::from_raw(data.cast()) };
        // SAFETY: The reference does not leave this call from ib_core.
        let entry = unsafe { Self::state() }.and_then(|state| {
            let mut devices = state.devices.lock();
            let list = Option::as_mut(&mut devices)?;
            let is_ours = |entry: &DeviceData<T>| Arc::ptr_eq(&entry.released, &released);
            list.remove(list.iter().position(is_ours)?).ok()
        });
        // If the entry is missing, `Registration::drop` has taken it and is dropping it.
        drop(entry);
        released.wait();
    }
}

impl<T: Client> Drop for Registration<T> {
    fn drop(&mut self) {
        // Release every adapter before unregistering. ib_core's adapter removal does not wait for a
        // `remove` that `ib_unregister_client()` has begun, and would free the port under a MAD
        // agent.
        let devices = self.state.devices.lock().take();
        devices.into_iter().flatten().for_each(DeviceData::end);
        // SAFETY: By the type invariant, the client is registered.
        unsafe { bindings::ib_unregister_client(self.state.raw.get()) };
        directory::remove(TypeId::of::<T>());
    }
}
