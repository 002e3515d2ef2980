// SPDX-License-Identifier: GPL-2.0

//! The keys by which an invalidation finds what is held about a port.

use crate::{time::mix, Guid, Lid, Lmc};

/// A LID or a GUID, in 32 bits. LIDs keep their order, so those of one port are a range.
///
/// GUIDs are hashed. Where two collide, invalidating one costs the other a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub(super) u32);

impl Name {
    /// Stands for every port that the SA did not know, of which any may have come.
    pub const UNKNOWN_PORT: Self = Self(1 << 16);

    /// Returns the first and the last of the names that a port with this one has for certain.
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
