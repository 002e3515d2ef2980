// SPDX-License-Identifier: GPL-2.0

//! The lab's virtual InfiniBand adapter. It hands each packet to the `wire` daemon,
//! which says what to receive and what state the ports are in.

mod message;
mod outbox;

use kernel::{
    device::Device,
    fs::{File, Kiocb},
    iov::{IovIterDest, IovIterSource},
    miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration},
    prelude::*,
    sync::{aref::ARef, new_mutex, Arc, Mutex},
};
use message::Header;
use outbox::Outbox;
use rdma_provider::{
    layout::{Envelope, Identity, PortState, MAX_FRAGMENT, MAX_FRAGMENT_HEADER},
    Adapter, ModuleReference, Registration,
};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

module! {
    type: Simhca,
    name: "simhca",
    authors: ["The ibsa developers"],
    description: "Virtual InfiniBand adapter for the ibsa lab",
    license: "GPL",
}

#[pin_data]
struct Simhca {
    #[pin]
    _device: MiscDeviceRegistration<Slot>,
}

impl kernel::InPlaceModule for Simhca {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _device <- MiscDeviceRegistration::register(MiscDeviceOptions { name: c"simhca" }),
        })
    }
}

/// No lock is held while the adapter is registered or removed: ib_core's clients then send packets
/// and wait for the answers.
struct Inner {
    registration: Option<Registration>,
    adapter: Option<Arc<Adapter>>,
    /// Room for the body of a message.
    body: KVec<u8>,
}

/// An open file, which holds one adapter. Closing it removes the adapter.
#[pin_data]
struct Slot {
    #[pin]
    inner: Mutex<Inner>,
    outbox: Arc<Outbox>,
    parent: ARef<Device>,
    /// The last field, so that it is dropped last.
    _module: ModuleReference,
}

impl Slot {
    fn register(&self) -> Result {
        let adapter = self.inner.lock().adapter.clone().ok_or(ENODEV)?;
        let registration = Registration::new(adapter, &self.parent)?;
        let previous = self.inner.lock().registration.replace(registration);
        drop(previous);
        Ok(())
    }

    fn unregister(&self) {
        let registration = self.inner.lock().registration.take();
        drop(registration);
        self.outbox.close();
    }

    fn handle(&self, header: &Header, source: &mut IovIterSource<'_>) -> Result {
        let Inner {
            registration,
            adapter,
            body,
        } = &mut *self.inner.lock();
        let body = body.get_mut(..source.len()).ok_or(EINVAL)?;
        if source.copy_from_iter(body) != body.len() {
            return Err(EFAULT);
        }
        let port = header.port.into();
        match (header.kind, adapter) {
            (message::CREATE, adapter @ None) => {
                let identity = Identity::read_from_bytes(body).map_err(|_| EINVAL)?;
                *adapter = Some(Adapter::new(identity, self.outbox.clone())?);
                Ok(())
            }
            (message::SET_PORT, Some(adapter)) => {
                adapter.set_port(port, PortState::ref_from_bytes(body).map_err(|_| EINVAL)?)
            }
            (message::EVENT, _) => {
                let event = u32::read_from_bytes(body).map_err(|_| EINVAL)?;
                registration.as_ref().ok_or(ENODEV)?.dispatch(port, event)
            }
            (message::PACKET, Some(adapter)) => {
                let (envelope, payload) = Envelope::ref_from_prefix(body).map_err(|_| EINVAL)?;
                adapter.receive(port, envelope, payload)
            }
            _ => Err(EINVAL),
        }
    }
}

#[vtable]
impl MiscDevice for Slot {
    type Ptr = Pin<KBox<Self>>;

    fn open(_: &File, misc: &MiscDeviceRegistration<Self>) -> Result<Self::Ptr> {
        let body = KVec::from_elem(
            0,
            size_of::<Envelope>() + MAX_FRAGMENT_HEADER + MAX_FRAGMENT,
            GFP_KERNEL,
        )?;
        let slot = try_pin_init!(Self {
            inner <- new_mutex!(Inner { registration: None, adapter: None, body }),
            outbox: Outbox::new()?,
            parent: misc.device().into(),
            _module: ModuleReference::get(),
        });
        KBox::try_pin_init(slot, GFP_KERNEL)
    }

    fn read_iter(kiocb: Kiocb<'_, Self::Ptr>, destination: &mut IovIterDest<'_>) -> Result<usize> {
        let slot = kiocb.file();
        slot.outbox.read(destination, || {
            let inner = slot.inner.lock();
            inner
                .adapter
                .as_ref()
                .is_some_and(|adapter| adapter.expire())
        })
    }

    fn write_iter(kiocb: Kiocb<'_, Self::Ptr>, source: &mut IovIterSource<'_>) -> Result<usize> {
        let (slot, length) = (kiocb.file(), source.len());
        let mut header = Header::new_zeroed();
        if source.copy_from_iter(header.as_mut_bytes()) != size_of::<Header>()
            || source.len() != header.length as usize
        {
            return Err(EINVAL);
        }
        match header.kind {
            message::REGISTER => slot.register()?,
            message::UNREGISTER => slot.unregister(),
            message::FLUSH_EVENTS => rdma_provider::flush_events(),
            _ => slot.handle(&header, source)?,
        }
        Ok(length)
    }
}
