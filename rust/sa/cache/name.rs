// SPDX-License-Identifier: GPL-2.0

//! The index keys by which an invalidation finds the entries and watches for a port.

use crate::{time::mix, Guid, Lid, Lmc};

/// A port's LID or GUID, in 32 bits. LIDs keep their order, so the LIDs of one port form a range.
///
/// GUIDs are hashed. If two collide, invalidating either drops both, which only costs a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub(super) u32);

impl Name {
    /// Stands for all ports that the SA did not know. It is invalidated when any port appears.
    pub const UNKNOWN_PORT: Self = Self(1 << 16);

    /// Returns the first and last name of the port: its LID range under `lmc`, or the GUID alone.
    pub fn range(self, lmc: Lmc) -> (Self, Self) {
        let mask = match self < Self::UNKNOWN_PORT {
            true => u32::from(lmc.path_mask()),
            false => 0,
        };
        (Self(self.0 & !mask), Self(self.0 | mask))
    }
}

impl From<Lid> for Name {
    fn from(lid: Lid) -> Self {
        Self(lid.0.into())
    }
}

impl From<Guid> for Name {
    fn from(guid: Guid) -> Self {
        Self(mix(guid.0) as u32 | (1 << 31))
    }
}
