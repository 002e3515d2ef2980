// SPDX-License-Identifier: GPL-2.0

//! A module that lets go of a value in its exit, and has no barrier.

#![forbid(unsafe_code)]

use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta},
};
use rdma::rcu::{Cell, Prepared};

module! {
    type: Unload,
    name: "rdma_unload",
    description: "Unloads with a drop outstanding",
    license: "GPL",
}

struct Slow;

impl Drop for Slow {
    fn drop(&mut self) {
        fsleep(Delta::from_millis(500));
        pr_info!("dropped\n");
    }
}

struct Unload(Cell<Slow>);

impl kernel::Module for Unload {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let cell = Cell::new();
        cell.set(Some(Prepared::new(Slow, GFP_KERNEL)?));
        Ok(Self(cell))
    }
}

impl Drop for Unload {
    fn drop(&mut self) {
        self.0.set(None);
    }
}
