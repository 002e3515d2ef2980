// SPDX-License-Identifier: GPL-2.0

//! How old a cached path each kind of `ib_sa_path_rec_get()` caller can accept. That interface
//! cannot mark a path as stale, and gives a caller no way to report a wrong path.

use super::MaxAge;
use crate::{
    record::{Mask, PathRecord as Path},
    time::Millis,
};

/// `RDMA_PS_IPOIB`, `RDMA_PS_UDP` and `RDMA_PS_IB`: the port spaces in which rdma_cm offers its
/// datagram service. It puts the port space into the ServiceID, above the 16 bits of the port.
const DATAGRAM_PORT_SPACES: [u64; 3] = [0x0002, 0x0111, 0x013f];

/// The kind of ULP behind a path query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// IPoIB, or rdma_cm's datagram service. Neither checks who receives its packets, so a wrong
    /// path would reach the wrong host until the next port event. These callers get a path only if
    /// it is confirmed after their query.
    Datagram,
    /// A connection of rdma_cm or SRP, or any other caller.
    Connection,
}

impl Caller {
    /// Infers the kind of caller from the component mask and the ServiceID.
    pub fn of(record: &Path, mask: Mask) -> Self {
        let is_datagram = match mask.has(Path::SERVICE_ID) {
            true => DATAGRAM_PORT_SPACES.contains(&(record.service_id >> 16)),
            // IPoIB's mask.
            false => mask.has(Path::TRAFFIC_CLASS) && mask.has(Path::PKEY),
        };
        match is_datagram {
            true => Self::Datagram,
            false => Self::Connection,
        }
    }

    /// Returns the oldest cached path that this caller accepts. `max_age` applies to connections.
    pub fn max_age(self, max_age: Millis) -> MaxAge {
        MaxAge::Younger(match self {
            Self::Datagram => Millis(0),
            Self::Connection => max_age,
        })
    }
}
