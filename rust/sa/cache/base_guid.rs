// SPDX-License-Identifier: GPL-2.0

//! Telling base GUIDs from aliases.
//!
//! A path record cannot: even asked by LID, OpenSM names the port by whichever GUID sorts first.

use super::Address;
use crate::{
    lookup::Inquiry,
    mad::{Reply, Request},
    memory::{List, Memory},
    record::{NodeRecord, PathRecord},
    Error, Gid, Guid, Lid,
};

/// The base GUID of the port that a path leads to, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BaseGuid(pub Guid);

impl BaseGuid {
    /// Nobody has asked yet.
    pub const UNASKED: Self = Self(Guid(0));
    /// The SA would not say. The path is then used like one to an alias, which is always safe.
    pub const UNTOLD: Self = Self(Guid(u64::MAX));

    /// Returns the request for the owner of `lid`.
    pub fn request(lid: Lid) -> Request {
        Inquiry::Node(Address::Lid(lid)).request(Gid::ZERO)
    }

    /// Reads the outcome of that request, or of the one for all nodes.
    pub fn told(lid: Lid, outcome: Result<Reply<'_>, Error>) -> Self {
        let nodes = outcome.and_then(|reply| reply.records::<NodeRecord>());
        let nodes = nodes.into_iter().flatten();
        let nearest = nodes
            .filter(|node| lid.0.wrapping_sub(node.lid.0) < 128 && node.port_guid.0 != 0)
            .max_by_key(|node| node.lid);
        nearest.map_or(Self::UNTOLD, |node| Self(node.port_guid))
    }

    /// Returns whether this is a port's GUID.
    pub fn is_known(self) -> bool {
        self != Self::UNASKED && self != Self::UNTOLD
    }
}

/// The base GUIDs at both ends of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndGuids {
    /// Of the sending port. On a virtual function it is not in the GID table.
    pub near: BaseGuid,
    /// Of the destination.
    pub far: BaseGuid,
}

/// How many paths of a table lead to each LID. The table names a port under each of its GUIDs, so
/// a path that has its LID to itself leads to a base GUID.
pub struct PathsPerLid<M: Memory>(M::List<u8>);

impl<M: Memory> PathsPerLid<M> {
    /// Counts `paths`.
    pub fn new(paths: impl Iterator<Item = PathRecord>) -> Result<Self, Error> {
        let mut counts = M::List::filled(0u8, const { Lid::LAST_UNICAST.0 as usize + 1 })?;
        for path in paths {
            if let Some(count) = counts.get_mut(usize::from(path.dlid.0)) {
                *count = count.saturating_add(1);
            }
        }
        Ok(Self(counts))
    }

    /// Returns the owner of the far end of `path`, if the table tells it.
    pub fn base_guid(&self, path: &PathRecord) -> BaseGuid {
        match self.0.get(usize::from(path.dlid.0)) {
            Some(1) => BaseGuid(path.dgid.guid),
            _ => BaseGuid::UNASKED,
        }
    }
}
