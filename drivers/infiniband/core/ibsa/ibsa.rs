// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand Subnet Administration client.
//!
//! [`ah_from_path`], [`ah_from_member`], [`resolve_ah`] and [`cached_identity`] work in any
//! context. All else starts from [`Sa::of`]. Callbacks run in process context, on one worker for
//! each port. They may start and cancel queries, but waiting for the SA there fails with `EDEADLK`.
//!
//! `<rdma/ibsa.h>` offers the same to C, and lists the errors of each call.
//!
//! # Examples
//!
//! ```
//! use ibsa::Sa;
//! use sa::{cache::{Address, Destination}, time::Millis, Gid};
//!
//! fn dlid_of(port: rdma::Port<'_>, peer: Gid) -> Result<u32> {
//!     let destination = Destination::new(Address::Gid(peer));
//!     let ah = Sa::of(port)?.resolve_ah_wait(&destination, Millis(2_000))?;
//!     ah.attr.lid().map(|(dlid, _path_bits)| dlid).ok_or(EINVAL)
//! }
//! ```

#![deny(unsafe_code)]
// What a caller or the fabric supplies must never panic the kernel.
#![warn(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

// A module imports only from the groups below its own. `scripts/check-layers` sees to that.

#[cfg(CONFIG_INFINIBAND_IBSA_KUNIT_TEST)]
mod tests;

mod adapter;
#[allow(unsafe_code)]
mod capi;
mod local_service;
mod netlink;

mod api;

mod registry;
mod worker;

mod requests;

mod port;

mod health;
mod ls_socket;
mod queue;
mod transport;

mod host;

mod cache;
mod events;

mod ah;
mod attributes;
mod leases;
#[allow(unsafe_code)]
mod trace;

mod errno;
mod memory;
#[allow(unsafe_code)]
mod params;
mod records;
mod stats;

use kernel::{prelude::*, sync::Arc};
use rdma::{client, genl, module, rcu};

pub use ah::{ah_from_member, ah_from_path, Ah, OwnedAh, Source};
pub use api::{cached_identity, resolve_ah, FoundPath, Handle, Query, QueryId, Records, Sa};

module! {
    type: Ibsa,
    name: "ibsa",
    authors: ["The ibsa developers"],
    description: "InfiniBand Subnet Administration client",
    license: "GPL",
}

/// The fields are dropped in this order.
struct Ibsa {
    _membership: local_service::Membership,
    _client: client::Registration<adapter::Client>,
    _service: local_service::Service,
    _departures: module::Notifier<adapter::Departures>,
    _registry: registry::Publication,
    /// The registry has the other references to the family, whose handlers must end before the
    /// rest.
    _registry_freed: rcu::Barrier,
    _family: Arc<genl::Registration<netlink::Family>>,
    _reclaimer: rcu::Reclaimer,
}

impl kernel::Module for Ibsa {
    fn init(module: &'static ThisModule) -> Result<Self> {
        // Declared in the reverse order of the fields, which a failure unwinds in.
        let _reclaimer = rcu::Reclaimer::new()?;
        let _family = Arc::new(genl::Registration::new(module)?, GFP_KERNEL)?;
        let _registry_freed = rcu::Barrier;
        let _registry = registry::Publication::new(events::Events::new(_family.clone()))?;
        let _departures = module::Notifier::new()?;
        let _service = local_service::Service::new()?;
        let _client = client::Registration::new()?;
        Ok(Self {
            _membership: _service.join(),
            _client,
            _service,
            _departures,
            _registry,
            _registry_freed,
            _family,
            _reclaimer,
        })
    }
}
