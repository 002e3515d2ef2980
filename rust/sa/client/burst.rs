// SPDX-License-Identifier: GPL-2.0

//! The state of a *burst*: many concurrent path queries, which one GetTable could answer. The rules
//! are in [`super::table`].

use super::{Host, Id};
use crate::{mad::Records, memory::Map, port::Snapshot, time::Instant, Guid, Lid};

/// Answering one Get costs the SA at least as much as this many records in a GetTable reply.
pub(super) const RECORDS_PER_GET: u32 = 8;
/// The lower bound on a table's estimated cost, in Gets. A shorter queue of Gets is sent within one
/// round trip, so a table would save no time.
const SMALLEST: u32 = 64;

/// A GetTable reply whose records are being handed to the queries.
pub(super) struct ReceivedTable<H: Host> {
    pub(super) records: Records<H>,
    pub(super) position: usize,
    /// The invalidation serial when the GetTable was sent.
    pub(super) serial: u64,
}

pub(super) enum TablePhase<H: Host> {
    Idle,
    /// A Get for this LID is outstanding. If the SA has a path to so high a LID, the subnet is too
    /// large for a table to pay off.
    Sizing(Lid),
    /// The GetTable is outstanding.
    Asking,
    Answering(ReceivedTable<H>),
}

/// The path queries that a table could answer, called *members*.
pub(super) struct Burst<H: Host> {
    members: H::Map<(Guid, Id), ()>,
    /// How many different destination GUIDs the members have.
    pub(super) destinations: u32,
    /// How many members have been answered by their own Get.
    pub(super) answered: u32,
    /// The random threshold that `answered` must exceed, in 256ths of the table's cost.
    pub(super) chance: u8,
    pub(super) phase: TablePhase<H>,
    /// An estimate of the subnet's highest LID.
    highest_lid: Lid,
    /// How many records the last table had.
    pub(super) last_table: Option<u32>,
    /// Whether the last table answered a member, or let a member probe its peer instead of the SA.
    pub(super) table_was_of_use: bool,
    /// When the suspension of GetTable requests ends, and the LID of the SM that it applies to.
    pub(super) suspended_until: (Instant, Lid),
}

impl<H: Host> Default for Burst<H> {
    fn default() -> Self {
        Self {
            members: Default::default(),
            destinations: 0,
            answered: 0,
            chance: 0,
            phase: TablePhase::Idle,
            highest_lid: Lid(0),
            last_table: None,
            table_was_of_use: false,
            suspended_until: Default::default(),
        }
    }
}

impl<H: Host> Burst<H> {
    pub(super) fn port_changed(&mut self, port: &Snapshot) {
        self.highest_lid = port.lid;
        self.last_table = None;
        self.answered = 0;
        // An outstanding request belongs to the old epoch, and the engine will cancel it.
        if matches!(self.phase, TablePhase::Answering(_)) {
            self.phase = TablePhase::Idle;
        }
    }

    /// Raises the estimate of the subnet's highest LID to at least `lid`.
    pub(super) fn saw(&mut self, lid: Lid) {
        self.highest_lid = self.highest_lid.max(lid);
    }

    pub(super) fn member_for(&self, guid: Guid) -> Option<Id> {
        let (found, id) = self.members.key_from(&(guid, Id(0)))?;
        (found == guid).then_some(id)
    }

    /// Adds a query that is about to send its Get, and returns whether it became a member. `chance`
    /// is a random byte.
    pub(super) fn join(&mut self, guid: Guid, id: Id, chance: u8) -> bool {
        let is_new = self.member_for(guid).is_none();
        // A table that has already arrived is older than the query, so must not answer the query.
        if matches!(self.phase, TablePhase::Answering(_))
            || self.members.insert((guid, id), ()).is_err()
        {
            return false;
        }
        if self.destinations == 0 {
            self.answered = 0;
            self.chance = chance;
        }
        self.destinations = self.destinations.saturating_add(is_new.into());
        true
    }

    pub(super) fn leave(&mut self, guid: Guid, id: Id) {
        let was_last =
            self.members.remove(&(guid, id)).is_some() && self.member_for(guid).is_none();
        self.destinations = self.destinations.saturating_sub(was_last.into());
    }

    /// Notes that a member's own request has got a path.
    pub(super) fn count_answer(&mut self) {
        self.answered = self.answered.saturating_add(1);
    }

    /// Estimates what a table costs the SA, in Gets.
    pub(super) fn cost(&self, port: &Snapshot) -> u32 {
        let ports = u32::from(self.highest_lid.0) >> port.lmc.get();
        (self.last_table.unwrap_or(ports).div_ceil(RECORDS_PER_GET)).max(SMALLEST)
    }
}
