// SPDX-License-Identifier: GPL-2.0

//! The operations behind the C API, the Rust API and the netlink commands.

mod cached;
mod handles;
mod mailbox;
mod queries;
mod services;
mod submit;

use crate::{
    port::Port,
    registry::{self, PortEntry},
};
use kernel::{prelude::*, sync::Arc};
use rdma::rcu;
use sa::port::Snapshot;

pub use cached::{cached_identity, resolve_ah};
pub use handles::Handle;
pub use queries::Records;
pub use services::FoundPath;
pub use submit::{Query, QueryId};

pub(crate) use cached::{resolve_fresh, resolve_not_fresh};
#[cfg(CONFIG_INFINIBAND_IBSA_KUNIT_TEST)]
pub(crate) use mailbox::Mailbox;
pub(crate) use queries::{ah_in, path_in, records_in};
pub(crate) use submit::Call;

/// Access to the SA through one local port.
///
/// # Examples
///
/// ```
/// use ibsa::{Handle, Sa};
/// use sa::cache::{Address, Destination};
///
/// fn watch_the_manager(port: rdma::Port<'_>) -> Result<Handle> {
///     let sa = Sa::of(port)?;
///     let manager = Destination::new(Address::Lid(sa.snapshot().sm_lid));
///     sa.watch_path(&manager, |path| match path {
///         Ok(ah) => pr_info!("MTU {:?}\n", ah.mtu.bytes()),
///         Err(error) => pr_info!("no path: {error:?}\n"),
///     })
/// }
/// ```
#[derive(Clone)]
pub struct Sa<'p> {
    pub(crate) ib_port: rdma::Port<'p>,
    pub(crate) port: Arc<Port>,
}

impl<'p> Sa<'p> {
    /// Returns the SA of a port, in any context. Fails with `ENODEV` if the port has no SA.
    pub fn of(port: rdma::Port<'p>) -> Result<Self> {
        Ok(Self {
            ib_port: port,
            port: registry::find(port, &rcu::read_lock())?.clone(),
        })
    }

    pub(crate) fn of_entry(entry: &'p PortEntry) -> Result<Self> {
        Ok(Self {
            ib_port: entry.port_ref.port().ok_or(ENODEV)?,
            port: entry.port.clone(),
        })
    }

    /// Returns the port's attributes as they were after its last event.
    pub fn snapshot(&self) -> Snapshot {
        self.port.cache.state().snapshot
    }
}
