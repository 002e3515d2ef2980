// SPDX-License-Identifier: GPL-2.0

//! What is refused in the call itself, so that no callback follows.

use super::{Command, Failure};
use crate::{cache::Address, memory::Memory, port::Snapshot};

impl<M: Memory> Command<M> {
    /// Says whether a port that last looked like `port` takes this query.
    ///
    /// The kernel's client refuses a query only while it has no address for the SM, and so do the
    /// commands that stand in for it. A port that seems down takes the others, and is read again.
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
