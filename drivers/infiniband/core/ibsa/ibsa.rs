// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand Subnet Administration client.
//!
//! [`ah_from_path`], [`ah_from_member`], [`resolve_ah`] and [`cached_identity`] work in any
//! context. Everything else starts from [`Sa::of`]. Callbacks run in process context, on the port's
//! worker. Callbacks may start and cancel queries, but waiting for the SA there fails with
//! `EDEADLK`.
//!
//! `<rdma/ibsa.h>` offers the same calls to C, and lists the errors of each call.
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

// A module imports only from the groups below its own. `scripts/check-layers` enforces this.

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

mod ls_requests;

mod port;

mod ls_socket;
mod queue;
mod sa_log;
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
    _membership: local_service::GroupMembership,
    _client: client::Registration<adapter::Client>,
    _service: local_service::Service,
    _module_notifier: module::Notifier<adapter::ModuleUnload>,
    _registry: registry::Publication,
    /// Waits until RCU has dropped the registry and its references to the family. Dropping
    /// `_family` then unregisters the family, before `_reclaimer` goes.
    _registry_freed: rcu::Barrier,
    _family: Arc<genl::Registration<netlink::Family>>,
    _reclaimer: rcu::Reclaimer,
}

impl kernel::Module for Ibsa {
    fn init(module: &'static ThisModule) -> Result<Self> {
        // Declared in the reverse order of the fields, so that a failure unwinds as an unload does.
        let _reclaimer = rcu::Reclaimer::new()?;
        let _family = Arc::new(genl::Registration::new(module)?, GFP_KERNEL)?;
        let _registry_freed = rcu::Barrier;
        let _registry = registry::Publication::new(events::Events::new(_family.clone()))?;
        let _module_notifier = module::Notifier::new()?;
        let _service = local_service::Service::new()?;
        let _client = client::Registration::new()?;
        Ok(Self {
            _membership: _service.join(),
            _client,
            _service,
            _module_notifier,
            _registry,
            _registry_freed,
            _family,
            _reclaimer,
        })
    }
}
