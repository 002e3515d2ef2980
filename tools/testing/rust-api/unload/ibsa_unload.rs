// SPDX-License-Identifier: GPL-2.0

//! A module that forgets a query and a watch on each adapter, whose closures retire a value.

#![forbid(unsafe_code)]

use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta},
};
use rdma::{
    client::{self, Attached},
    rcu::{Cell, Prepared},
};
use sa::{
    cache::{Address, Destination},
    time::Millis,
    Lid,
};

module! {
    type: Unload,
    name: "ibsa_unload",
    description: "Unloads with a query and a watch outstanding",
    license: "GPL",
}

struct Slow(&'static str);

impl Drop for Slow {
    fn drop(&mut self) {
        fsleep(Delta::from_millis(200));
        pr_info!("dropped the {}\n", self.0);
    }
}

/// Leaves the drop of its value to RCU.
struct Retiring(Cell<Slow>);

impl Retiring {
    fn new(name: &'static str) -> Result<Self> {
        let cell = Cell::new();
        cell.set(Some(Prepared::new(Slow(name), GFP_KERNEL)?));
        Ok(Self(cell))
    }
}

impl Drop for Retiring {
    fn drop(&mut self) {
        self.0.set(None);
    }
}

struct Unload {
    _client: client::Registration<Unload>,
}

impl kernel::Module for Unload {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let _client = client::Registration::new()?;
        Ok(Self { _client })
    }
}

impl client::Client for Unload {
    const NAME: &'static CStr = c"ibsa_unload";
    type Data = ();

    fn add(device: Attached) -> Result {
        let sa = ibsa::Sa::of(device.port(1)?)?;
        let nobody = Destination::new(Address::Lid(Lid(999)));
        let (query, watch) = (Retiring::new("query")?, Retiring::new("watch")?);
        let query = sa.resolve_ah_async(&nobody, Millis(600_000), GFP_KERNEL, move |ah| {
            pr_info!("query: {:?}\n", ah.err());
            drop(query);
        })?;
        let watch = sa.watch_path(&nobody, move |_| _ = &watch)?;
        core::mem::forget((query, watch));
        Ok(())
    }
}
