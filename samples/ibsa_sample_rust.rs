// SPDX-License-Identifier: GPL-2.0

//! Watches the path to each adapter's subnet manager.

#![forbid(unsafe_code)]

use ibsa::{Handle, Sa};
use kernel::{new_mutex, prelude::*, sync::Mutex};
use rdma::{
    client::{self, Attached},
    event::{self, Event},
    Port,
};
use sa::{
    cache::{Address, Destination},
    Lid,
};

module! {
    type: Sample,
    name: "ibsa_sample_rust",
    description: "Watches the path to each adapter's subnet manager",
    license: "GPL",
}

const PORT: u32 = 1;

struct Sample {
    _client: client::Registration<Sample>,
}

impl kernel::Module for Sample {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let _client = client::Registration::new()?;
        Ok(Self { _client })
    }
}

impl client::Client for Sample {
    const NAME: &'static CStr = c"ibsa_sample_rust";
    /// Dropped when the adapter goes, which ends the events and then the watch.
    type Data = Pin<KBox<event::Registration<Follower>>>;

    fn add(device: Attached) -> Result<Self::Data> {
        let sa = Sa::of(device.port(PORT)?)?;
        let watch = KBox::pin_init(new_mutex!(None), GFP_KERNEL)?;
        // The handler comes first, so that no change falls between the two.
        let events = event::Registration::new(device.clone(), Follower { watch })?;
        events.handler().follow_sm(&sa);
        Ok(events)
    }
}

/// The LID that is watched, and its watch.
type Watch = (Lid, Handle);

/// At boot a port has no subnet manager yet, and later it can get another.
struct Follower {
    watch: Pin<KBox<Mutex<Option<Watch>>>>,
}

impl Follower {
    fn follow_sm(&self, sa: &Sa<'_>) {
        let mut watch = self.watch.lock();
        let sm_lid = sa.snapshot().sm_lid;
        if !sm_lid.is_unicast() {
            return pr_info!("Rust: waiting for a subnet manager\n");
        }
        if matches!(*watch, Some((watched, _)) if watched == sm_lid) {
            return;
        }
        let manager = Destination::new(Address::Lid(sm_lid));
        let started = sa.watch_path(&manager, |path| match path {
            Ok(ah) => pr_info!("Rust: {:?}, MTU {:?}\n", ah.attr.lid(), ah.mtu.bytes()),
            Err(error) => pr_info!("Rust: no path: {error:?}\n"),
        });
        match started {
            Ok(handle) => *watch = Some((sm_lid, handle)),
            Err(error) => pr_warn!("Rust: no watch until the next event: {error:?}\n"),
        }
    }
}

impl event::Handler for Follower {
    fn event(&self, port: Port<'_>, _: Event) {
        if let (PORT, Ok(sa)) = (port.number(), Sa::of(port)) {
            self.follow_sm(&sa);
        }
    }
}
