// SPDX-License-Identifier: GPL-2.0

//! The ports that ibsa serves, as adapters come and go.

use crate::{
    netlink,
    port::{Local, Port, Sa},
    query::Live,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    client::{self, Attached},
    event::{self, Event},
    genl,
    rcu::{self, Keyed, Prepared, Table},
    worker::Queue,
};
use sa::time::mix;

/// What all ports share.
pub(crate) struct Registry {
    ports: Arc<Table<Listing>>,
    pub(crate) live: Pin<KBox<Live>>,
    pub(crate) family: Arc<genl::Registration<netlink::Family>>,
    queue: Arc<Queue>,
}

static REGISTRY: rcu::Cell<Registry> = rcu::Cell::new();

/// Runs `f`, which must not sleep, unless the module is coming or going.
pub(crate) fn with<R>(f: impl FnOnce(&Registry) -> R) -> Option<R> {
    REGISTRY.get(&rcu::read_lock()).map(f)
}

/// Keeps the registry in place.
pub(crate) struct Publication(());

impl Publication {
    pub(crate) fn new(
        queue: Arc<Queue>,
        family: Arc<genl::Registration<netlink::Family>>,
    ) -> Result<Self> {
        let registry = Registry {
            ports: Arc::pin_init(Table::new(), GFP_KERNEL)?,
            live: KBox::pin_init(Live::new(), GFP_KERNEL)?,
            family,
            queue,
        };
        REGISTRY.set(Some(Prepared::new(registry, GFP_KERNEL)?));
        Ok(Self(()))
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        REGISTRY.set(None);
    }
}

/// A port in the registry. Its adapter's removal waits for every copy.
#[derive(Clone)]
pub(crate) struct Listing {
    key: Key,
    pub(crate) device: Attached,
    pub(crate) port: Arc<Port>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(usize, u32);

impl Key {
    #[inline]
    fn of(link: rdma::Port<'_>) -> Self {
        Self(link.device().as_raw().addr(), link.number())
    }

    #[inline]
    fn hash(self) -> u64 {
        mix(self.0 as u64 ^ u64::from(self.1))
    }
}

impl Keyed for Listing {
    fn hash(&self, _seed: u64) -> u64 {
        self.key.hash()
    }
}

impl Listing {
    pub(crate) fn sa(&self) -> Result<Sa<'_>> {
        Ok(Sa {
            link: self.device.port(self.key.1)?,
            port: self.port.clone(),
        })
    }
}

/// Returns the state of `link` for as long as `guard` lasts, without a lock or a write.
#[inline(always)]
pub(crate) fn find<'a, 'l>(link: rdma::Port<'l>, guard: &'a rcu::Guard) -> Result<Local<'a, 'l>> {
    let key = Key::of(link);
    let ports = REGISTRY.get(guard).ok_or(ENODEV)?.ports.read(guard);
    let listing = ports
        .candidates(key.hash())
        .find(|listing| listing.key == key);
    Local::read(&listing.ok_or(ENODEV)?.port, link, guard)
}

/// Returns the first port from `position` on that is `wanted`, and its own position.
pub(crate) fn search(
    position: usize,
    wanted: impl Fn(&Listing) -> bool,
) -> Option<(usize, Listing)> {
    let guard = rcu::read_lock();
    let mut ports = REGISTRY.get(&guard)?.ports.read(&guard).iter_from(position);
    ports
        .find(|(_, listing)| wanted(listing))
        .map(|(position, listing)| (position, listing.clone()))
}

/// Returns whether a callback is what calls this.
pub(crate) fn in_callback() -> bool {
    search(0, |listing| listing.port.worker.is_current()).is_some()
}

pub(crate) struct Client;

rdma::client_slot!(Client);

impl client::Client for Client {
    const NAME: &'static CStr = c"ibsa";
    type Data = Pin<KBox<event::Registration<Adapter>>>;

    fn add(device: Attached) -> Result<Self::Data> {
        let shared = with(|registry| (registry.ports.clone(), registry.queue.clone()));
        let (ports, queue) = shared.ok_or(ENODEV)?;
        let mut adapter = Adapter {
            listings: KVec::new(),
            ports,
        };
        for link in device.ports().filter(|link| link.has_sa()) {
            adapter.listings.reserve(1, GFP_KERNEL)?;
            let port = Port::start(&device, link, queue.clone())?;
            let listing = Listing {
                key: Key::of(link),
                device: device.clone(),
                port,
            };
            adapter.listings.push(listing, GFP_KERNEL)?;
        }
        if adapter.listings.is_empty() {
            return Err(rdma::errno::EOPNOTSUPP);
        }
        let events = event::Registration::new(device, adapter)?;
        let Adapter { listings, ports } = events.handler();
        for listing in listings {
            // Only now can no event slip between the snapshot and the handler.
            listing.sa()?.refresh();
            let listing = Prepared::new(listing.clone(), GFP_KERNEL)?;
            ports.lock().insert(listing, |_| false)?;
        }
        Ok(events)
    }
}

/// The ports of one adapter that have an SA.
pub(crate) struct Adapter {
    listings: KVec<Listing>,
    ports: Arc<Table<Listing>>,
}

impl event::Handler for Adapter {
    fn event(&self, link: rdma::Port<'_>, event: Event) {
        let listing = self
            .listings
            .iter()
            .find(|listing| listing.key == Key::of(link));
        if let Some(Ok(sa)) = listing.map(Listing::sa) {
            sa.take_event(event);
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        for listing in &self.listings {
            if let Ok(sa) = listing.sa() {
                sa.close();
            }
            self.ports
                .lock()
                .remove(listing.key.hash(), |other| other.key == listing.key);
        }
    }
}
