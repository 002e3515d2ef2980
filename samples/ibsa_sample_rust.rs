// SPDX-License-Identifier: GPL-2.0

//! Watches the path to each adapter's subnet manager.

#![forbid(unsafe_code)]

use kernel::prelude::*;
use rdma::client::{self, Attached};
use sa::cache::{Address, Destination};

module! {
    type: Sample,
    name: "ibsa_sample_rust",
    description: "Watches the path to each adapter's subnet manager",
    license: "GPL",
}

struct Sample {
    _client: client::Registration<Sample>,
}

impl kernel::Module for Sample {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let _client = client::Registration::new()?;
        Ok(Self { _client })
    }
}

rdma::client_slot!(Sample);

impl client::Client for Sample {
    const NAME: &'static CStr = c"ibsa_sample_rust";
    /// Dropped when the adapter goes, which ends the watch.
    type Data = ibsa::Handle;

    fn add(device: Attached) -> Result<ibsa::Handle> {
        let sa = ibsa::Sa::of(device.port(1)?)?;
        let manager = Destination::new(Address::Lid(sa.snapshot().sm_lid));
        sa.watch_path(&manager, |path| match path {
            Ok(ah) => pr_info!("Rust: {:?}, MTU {:?}\n", ah.attr.lid(), ah.mtu.bytes()),
            Err(error) => pr_info!("Rust: no path: {error:?}\n"),
        })
    }
}
