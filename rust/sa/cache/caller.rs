// SPDX-License-Identifier: GPL-2.0

//! How old a confirmation each caller of the kernel's interface can bear. None can be told that a
//! path is stale, or say that it was wrong.

use super::MaxAge;
use crate::{
    record::{Mask, PathRecord as Path},
    time::Millis,
};

/// `RDMA_PS_IPOIB`, `RDMA_PS_UDP` and `RDMA_PS_IB`: the port spaces in which rdma_cm offers its
/// datagram service. It puts the port space into the ServiceID, above the 16 bits of the port.
const DATAGRAM_PORT_SPACES: [u64; 3] = [0x0002, 0x0111, 0x013f];

/// Who asks, as the query tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// IPoIB, or rdma_cm's datagram service. Neither checks who receives its packets, so a wrong
    /// path would reach the wrong host until the next port event. It takes only a confirmation
    /// that arrives after it asked.
    Datagram,
    /// A connection of rdma_cm or SRP, or any other caller.
    Connection,
}

impl Caller {
    /// Tells the caller by its query.
    pub fn of(record: &Path, mask: Mask) -> Self {
        let is_datagram = match mask.has(Path::SERVICE_ID) {
            true => DATAGRAM_PORT_SPACES.contains(&(record.service_id >> 16)),
            false => mask.has(Path::TRAFFIC_CLASS) && mask.has(Path::PKEY),
        };
        match is_datagram {
            true => Self::Datagram,
            false => Self::Connection,
        }
    }

    /// Returns what it takes from the cache, if a connection's confirmation may be `max_age` old.
    pub fn max_age(self, max_age: Millis) -> MaxAge {
        MaxAge::Younger(match self {
            Self::Datagram => Millis(0),
            Self::Connection => max_age,
        })
    }
}
