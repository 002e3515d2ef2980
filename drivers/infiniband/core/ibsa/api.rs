// SPDX-License-Identifier: GPL-2.0

//! What a caller can do, whether it comes from C, from Rust or through netlink.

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

/// The SA, as one port sees it.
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
pub struct Sa<'l> {
    pub(crate) link: rdma::Port<'l>,
    pub(crate) port: Arc<Port>,
}

impl<'l> Sa<'l> {
    /// Returns the SA of a port, in any context. Gives `ENODEV` if it has none.
    pub fn of(port: rdma::Port<'l>) -> Result<Self> {
        Ok(Self {
            link: port,
            port: registry::find(port, &rcu::read_lock())?.clone(),
        })
    }

    pub(crate) fn of_entry(entry: &'l PortEntry) -> Result<Self> {
        Ok(Self {
            link: entry.link.port().ok_or(ENODEV)?,
            port: entry.port.clone(),
        })
    }

    /// Returns the port's attributes as they were after its last event.
    pub fn snapshot(&self) -> Snapshot {
        self.port.cache.state().snapshot
    }
}
