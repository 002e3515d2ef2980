// SPDX-License-Identifier: GPL-2.0

//! A sample ULP: it echoes datagrams on every InfiniBand port, and finds its peers through ibsa.
//!
//! `endpoint.rs` and `peer.rs` have the calls to ibsa. `echo.rs` and `flood.rs` are its two
//! protocols, and `console.rs` takes commands from `/dev/udping`.

#![forbid(unsafe_code)]

mod console;
mod echo;
mod endpoint;
mod flood;
mod peer;

use console::Console;
use endpoint::Endpoint;
use kernel::{
    miscdevice::{MiscDeviceOptions, MiscDeviceRegistration},
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rdma::{
    client::{self, Attached},
    rcu::{self, Prepared},
};

module! {
    type: Udping,
    name: "udping",
    authors: ["The ibsa developers"],
    description: "Sample datagram ULP on ibsa",
    license: "GPL",
}

type Endpoints = Mutex<KVec<Arc<Endpoint>>>;

/// What the client and the console share, since neither is given a context.
#[derive(Clone)]
struct Shared {
    module: &'static ThisModule,
    endpoints: Arc<Endpoints>,
}

static SHARED: rcu::Cell<Shared> = rcu::Cell::new();

fn shared() -> Result<Shared> {
    SHARED.get(&rcu::read_lock()).cloned().ok_or(ENODEV)
}

struct Publication(rcu::Barrier);

impl Drop for Publication {
    fn drop(&mut self) {
        SHARED.set(None);
    }
}

/// The fields are dropped in this order.
struct Udping {
    _console: Pin<KBox<MiscDeviceRegistration<Console>>>,
    _client: client::Registration<Adapter>,
    _shared: Publication,
}

impl kernel::Module for Udping {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let endpoints = Arc::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?;
        SHARED.set(Some(Prepared::new(
            Shared { module, endpoints },
            GFP_KERNEL,
        )?));
        let _shared = Publication(rcu::Barrier);
        let _client = client::Registration::new()?;
        let console = MiscDeviceRegistration::register(MiscDeviceOptions { name: c"udping" });
        Ok(Self {
            _console: KBox::pin_init(console, GFP_KERNEL)?,
            _client,
            _shared,
        })
    }
}

/// Keeps an adapter's endpoints listed.
struct Adapter {
    index: u32,
    endpoints: Arc<Endpoints>,
}

impl client::Client for Adapter {
    const NAME: &'static CStr = c"udping";
    type Data = Self;

    fn add(device: Attached) -> Result<Self> {
        let adapter = Self {
            index: device.index(),
            endpoints: shared()?.endpoints,
        };
        for port in device.ports().filter(|port| port.has_sa()) {
            let endpoint = Endpoint::new(&device, port)?;
            adapter.endpoints.lock().push(endpoint, GFP_KERNEL)?;
        }
        Ok(adapter)
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        self.endpoints.lock().retain(|endpoint| {
            let is_ours = endpoint.device.index() == self.index;
            if is_ours {
                endpoint.close();
            }
            !is_ours
        });
    }
}
