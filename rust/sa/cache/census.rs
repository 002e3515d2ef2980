// SPDX-License-Identifier: GPL-2.0

//! Telling base GUIDs from aliases in a table of paths to every port.

use crate::{record::PathRecord, Guid, Lid};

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

    /// Returns the base GUID of the port that `path` leads to, if the table tells it.
    pub fn owner(&self, path: &PathRecord) -> Option<Guid> {
        (self.0.get(usize::from(path.dlid.0)) == Some(&1)).then_some(path.dgid.guid)
    }
}
