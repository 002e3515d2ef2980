// SPDX-License-Identifier: GPL-2.0

//! The checks that fail a call synchronously, so that no callback follows.

use super::{Command, Failure};
use crate::{cache::Address, memory::Memory, port::Snapshot};

impl<M: Memory> Command<M> {
    /// Checks whether a port with the snapshot `port` accepts this query.
    ///
    /// ib_sa refuses a query only while it has no address for the SM, and so do the
    /// ib_sa-compatible commands. A port that seems down accepts the other commands, and its state
    /// is read again.
    pub fn check(&self, port: &Snapshot) -> Result<(), Failure> {
        let valid = match self {
            Self::Path(..) | Self::Compatible(_) if !port.sm_lid.is_unicast() => {
                return port.sa().map(drop).map_err(Failure::Sa);
            }
            Self::Resolve(destination, _) => destination.is_valid(),
            Self::Lookup(address) => address.is_unicast(),
            Self::Prefetch(scope, to, _) => scope.is_valid() && to.is_none_or(Address::is_unicast),
            _ => true,
        };
        valid.then_some(()).ok_or(Failure::Invalid)
    }
}
