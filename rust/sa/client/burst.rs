// SPDX-License-Identifier: GPL-2.0

//! The path queries that wait at once, and what the port knows of a table that could answer them.

use super::{Host, Id};
use crate::{mad::Records, memory::Map, port::Snapshot, time::Instant, Guid, Lid};

/// A Get costs the SA at least as much as this many records of a table.
pub(super) const RECORDS_PER_GET: u32 = 8;
/// Fewer unsent requests than this leave with the next round trip anyway.
const SMALLEST: u32 = 64;

/// A table that is being handed out.
pub(super) struct Answering<H: Host> {
    pub(super) records: Records<H>,
    pub(super) position: usize,
    /// How many invalidations there had been when it was asked for.
    pub(super) serial: u64,
}

pub(super) enum Phase<H: Host> {
    Idle,
    /// A path to this LID would show that the subnet is too large.
    Sizing(Lid),
    Asking,
    Answering(Answering<H>),
}

/// The queries that a table could answer.
pub(super) struct Burst<H: Host> {
    members: H::Map<(Guid, Id), ()>,
    pub(super) destinations: u32,
    /// How many members have had an answer of their own,
    pub(super) answered: u32,
    /// and how many must, in 256ths of the table's cost.
    pub(super) chance: u8,
    pub(super) phase: Phase<H>,
    /// The subnet has LIDs at least up to this one.
    highest_lid: Lid,
    /// How many records the last table had.
    pub(super) last_table: Option<u32>,
    /// Whether the last table has answered a member, or let it ask its peer in place of the SA.
    pub(super) table_was_of_use: bool,
    /// Until when the SM at this LID is asked for no table.
    pub(super) respite: (Instant, Lid),
}

impl<H: Host> Default for Burst<H> {
    fn default() -> Self {
        Self {
            members: Default::default(),
            destinations: 0,
            answered: 0,
            chance: 0,
            phase: Phase::Idle,
            highest_lid: Lid(0),
            last_table: None,
            table_was_of_use: false,
            respite: Default::default(),
        }
    }
}

impl<H: Host> Burst<H> {
    pub(super) fn port_changed(&mut self, port: &Snapshot) {
        self.highest_lid = port.lid;
        self.last_table = None;
        self.answered = 0;
        // A request that is out is bound to the last epoch, and is about to be cancelled.
        if matches!(self.phase, Phase::Answering(_)) {
            self.phase = Phase::Idle;
        }
    }

    /// Notes a LID to which the SA has given a path.
    pub(super) fn saw(&mut self, lid: Lid) {
        self.highest_lid = self.highest_lid.max(lid);
    }

    pub(super) fn member_for(&self, guid: Guid) -> Option<Id> {
        let (found, id) = self.members.key_from(&(guid, Id(0)))?;
        (found == guid).then_some(id)
    }

    /// Takes in a query that is about to ask, and returns whether it did. `chance` is random.
    pub(super) fn join(&mut self, guid: Guid, id: Id, chance: u8) -> bool {
        let is_new = self.member_for(guid).is_none();
        // A table that has arrived is from before the query.
        if matches!(self.phase, Phase::Answering(_)) || self.members.insert((guid, id), ()).is_err()
        {
            return false;
        }
        if self.destinations == 0 {
            (self.answered, self.chance) = (0, chance);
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

    /// Returns what a table costs the SA, in Gets, by what is known of the subnet.
    pub(super) fn cost(&self, port: &Snapshot) -> u32 {
        let ports = u32::from(self.highest_lid.0) >> port.lmc.get();
        (self.last_table.unwrap_or(ports).div_ceil(RECORDS_PER_GET)).max(SMALLEST)
    }
}
