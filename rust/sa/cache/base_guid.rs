// SPDX-License-Identifier: GPL-2.0

//! Telling base GUIDs from alias GUIDs.
//!
//! A PathRecord does not show the difference: even in a query by LID, OpenSM returns whichever of
//! the port's GUIDs sorts first.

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
    /// No NodeRecord has been requested yet.
    pub const NOT_REQUESTED: Self = Self(Guid(0));
    /// The SA gave no NodeRecord. The path then gets a GRH as for an alias, which is always safe.
    pub const UNAVAILABLE: Self = Self(Guid(u64::MAX));

    /// Returns the NodeRecord request for the port with `lid`.
    pub fn request(lid: Lid) -> Request {
        Inquiry::Node(Address::Lid(lid)).request(Gid::ZERO)
    }

    /// Returns the base GUID for `lid`, from the reply to [`Self::request`] or from the table of
    /// all NodeRecords.
    pub fn told(lid: Lid, outcome: Result<Reply<'_>, Error>) -> Self {
        let nodes = outcome.and_then(|reply| reply.records::<NodeRecord>());
        let nodes = nodes.into_iter().flatten();
        // A NodeRecord has the base LID, and a port has at most 128 LIDs.
        let nearest = nodes
            .filter(|node| lid.0.wrapping_sub(node.lid.0) < 128 && node.port_guid.0 != 0)
            .max_by_key(|node| node.lid);
        nearest.map_or(Self::UNAVAILABLE, |node| Self(node.port_guid))
    }

    /// Returns whether this is a port's GUID.
    pub fn is_known(self) -> bool {
        self != Self::NOT_REQUESTED && self != Self::UNAVAILABLE
    }
}

/// The base GUIDs at both ends of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndGuids {
    /// The sending port's base GUID. A virtual function does not have it in its GID table.
    pub near: BaseGuid,
    /// The destination port's base GUID.
    pub far: BaseGuid,
}

/// How many PathRecords of a table lead to each LID. The table has a record for each GUID of a
/// port, so a DLID that occurs only once comes with the port's base GUID.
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

    /// Returns the base GUID of the destination of `path`, if the table shows it.
    pub fn base_guid(&self, path: &PathRecord) -> BaseGuid {
        match self.0.get(usize::from(path.dlid.0)) {
            Some(1) => BaseGuid(path.dgid.guid),
            _ => BaseGuid::NOT_REQUESTED,
        }
    }
}
