// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand Subnet Administration client.
//!
//! [`ah_from_path`], [`ah_from_member`] and [`resolve_ah`] work in any context. All else starts
//! from [`Sa::of`]. Callbacks run in process context, on one worker for each port. They may start
//! and cancel queries, but waiting for the SA there fails with `EDEADLK`.
//!
//! `<rdma/ibsa.h>` offers the same to C, and lists the errors of each call.

#![deny(unsafe_code)]
// What a caller or the fabric supplies must never panic the kernel.
#![warn(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod ah;
mod aliases;
mod chores;
mod dispatcher;
mod errno;
mod exchange;
#[allow(unsafe_code)]
mod ffi;
mod identities;
mod memory;
mod multipath;
mod netlink;
mod paths;
mod port;
mod query;
mod registry;
mod resolve;
mod standing;
mod stats;
#[cfg(CONFIG_KUNIT = "y")]
mod tests;

use kernel::{prelude::*, sync::Arc};
use rdma::{client, genl, rcu, worker::Queue};

pub use ah::{ah_from_member, ah_from_path, Ah, Source};
pub use exchange::Records;
pub use identities::cached_identity;
pub use multipath::FoundPath;
pub use port::Sa;
pub use query::{Query, QueryId};
pub use resolve::cached::resolve_ah;
pub use standing::Handle;

module! {
    type: Ibsa,
    name: "ibsa",
    authors: ["The ibsa developers"],
    description: "InfiniBand Subnet Administration client",
    license: "GPL",
}

/// The fields are dropped in this order.
struct Ibsa {
    _client: client::Registration<registry::Client>,
    _registry: registry::Publication,
    _registry_freed: rcu::Barrier,
    _family: Arc<genl::Registration<netlink::Family>>,
    _entries_freed: rcu::Barrier,
    _queue: Arc<Queue>,
    _reclaimer: rcu::Reclaimer,
}

impl kernel::Module for Ibsa {
    fn init(module: &'static ThisModule) -> Result<Self> {
        // Declared in the reverse order of the fields, which a failure unwinds in.
        let _reclaimer = rcu::Reclaimer::new()?;
        let _queue = Arc::new(Queue::new(c"ibsa")?, GFP_KERNEL)?;
        let _entries_freed = rcu::Barrier;
        let _family = Arc::new(genl::Registration::new(module)?, GFP_KERNEL)?;
        let _registry_freed = rcu::Barrier;
        let _registry = registry::Publication::new(_queue.clone(), _family.clone())?;
        let _client = client::Registration::new()?;
        Ok(Self {
            _client,
            _registry,
            _registry_freed,
            _family,
            _entries_freed,
            _queue,
            _reclaimer,
        })
    }
}
