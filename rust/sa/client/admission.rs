// SPDX-License-Identifier: GPL-2.0

//! The checks that fail a call synchronously, so that no callback follows.

use super::{Command, Failure};
use crate::{cache::Address, memory::Memory, port::Snapshot};

impl<M: Memory> Command<M> {
    /// Checks whether a port with the snapshot `port` accepts this query.
    ///
    /// Like ib_sa, the ib_sa-compatible commands are refused only while the port has no SM LID. The
    /// other commands are accepted even if the snapshot says that the port is down. The snapshot
    /// may be old, so the client reads the port again before it fails them.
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
