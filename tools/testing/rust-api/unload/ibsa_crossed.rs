// SPDX-License-Identifier: GPL-2.0

//! A module with a watch on each of two adapters, whose callbacks drop each other's handle.

#![forbid(unsafe_code)]

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
};
use rdma::{
    client::{self, Attached},
    rcu::{self, Cell, Prepared},
};
use sa::{
    cache::{Address, Destination},
    Lid,
};

module! {
    type: Crossed,
    name: "ibsa_crossed",
    description: "Drops two ports' handles from each other's callbacks",
    license: "GPL",
}

static HANDLES: Cell<Arc<Mutex<[Option<ibsa::Handle>; 2]>>> = Cell::new();
static ADAPTERS: Atomic<usize> = Atomic::new(0);
/// Counts the handles that have been stored, and the callbacks that have begun.
static READY: Atomic<u32> = Atomic::new(0);

struct Crossed {
    _client: client::Registration<Crossed>,
}

impl kernel::Module for Crossed {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let handles = Arc::pin_init(new_mutex!([None, None]), GFP_KERNEL)?;
        HANDLES.set(Some(Prepared::new(handles, GFP_KERNEL)?));
        let client = client::Registration::new();
        HANDLES.set(None);
        Ok(Self { _client: client? })
    }
}

impl client::Client for Crossed {
    const NAME: &'static CStr = c"ibsa_crossed";
    type Data = ();

    fn add(device: Attached) -> Result {
        let own = ADAPTERS.fetch_add(1, Full);
        let other = 1usize.checked_sub(own).ok_or(ENODEV)?;
        let handles = HANDLES.get(&rcu::read_lock()).cloned().ok_or(ENODEV)?;
        let (nobody, shared) = (Destination::new(Address::Lid(Lid(998))), handles.clone());
        let watch = ibsa::Sa::of(device.port(1)?)?.watch_path(&nobody, move |_| {
            READY.fetch_add(1, Full);
            while READY.load(Relaxed) < 4 {
                fsleep(Delta::from_millis(10));
            }
            let handle = shared.lock()[other].take();
            // Both callbacks are running when either drops.
            fsleep(Delta::from_millis(200));
            drop(handle);
            pr_info!("dropped the other's handle\n");
        })?;
        handles.lock()[own] = Some(watch);
        READY.fetch_add(1, Full);
        Ok(())
    }
}
