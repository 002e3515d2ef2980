// SPDX-License-Identifier: GPL-2.0

//! Telling base GUIDs from aliases.
//!
//! A path record cannot: even asked by LID, OpenSM names the port by whichever GUID sorts first.

use super::Address;
use crate::{
    lookup::Inquiry,
    mad::{Reply, Request},
    record::PathRecord,
    Error, Gid, Guid, Lid,
};

/// The base GUID of the port that a path leads to, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(pub Guid);

impl Owner {
    /// Nobody has asked yet.
    pub const UNASKED: Self = Self(Guid(0));
    /// The SA would not say. The path is then used like one to an alias, which is always safe.
    pub const UNTOLD: Self = Self(Guid(u64::MAX));

    /// Returns the request for the owner of `lid`.
    pub fn request(lid: Lid) -> Request {
        Inquiry::Node(Address::Lid(lid)).request(Gid::ZERO)
    }

    /// Reads the outcome of that request.
    pub fn told(lid: Lid, outcome: Result<Reply<'_>, Error>) -> Self {
        let mut inquiry = Inquiry::Node(Address::Lid(lid));
        match (inquiry.advance(outcome), inquiry) {
            (Ok(_), Inquiry::Port(node)) if node.port_guid.0 != 0 => Self(node.port_guid),
            _ => Self::UNTOLD,
        }
    }

    /// Returns whether this is a port's GUID.
    pub fn is_known(self) -> bool {
        self != Self::UNASKED && self != Self::UNTOLD
    }
}

/// How many paths of a table lead to each LID. The table names a port under each of its GUIDs, so
/// a path that has its LID to itself leads to a base GUID.
pub struct Census<'a>(&'a [u8]);

impl<'a> Census<'a> {
    /// How many bytes a census of every LID takes.
    pub const LEN: usize = Lid::LAST_UNICAST.0 as usize + 1;

    /// Counts `paths` in `zeroes`.
    pub fn new(zeroes: &'a mut [u8], paths: impl Iterator<Item = PathRecord>) -> Self {
        for path in paths {
            if let Some(count) = zeroes.get_mut(usize::from(path.dlid.0)) {
                *count = count.saturating_add(1);
            }
        }
        Self(zeroes)
    }

    /// Returns the owner of the far end of `path`, if the table tells it.
    pub fn owner(&self, path: &PathRecord) -> Owner {
        match self.0.get(usize::from(path.dlid.0)) {
            Some(1) => Owner(path.dgid.guid),
            _ => Owner::UNASKED,
        }
    }
}
