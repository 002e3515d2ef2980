// SPDX-License-Identifier: GPL-2.0

//! The GUIDs that are known to be no aliases, and how often a port may ask about another.
//!
//! Only a NodeRecord tells, and OpenSM searches every node for each one. It has no cheaper record
//! that names a base GUID. So a port remembers the answers, which no port event can change, and
//! asks for only a few single records. Then it gets the table of all, if the subnet is small
//! enough. Whatever is still unknown gets a GRH, which is always right and costs 40 bytes a packet.

use super::BaseGuid;
use crate::{
    mad::Reply,
    memory::{Memory, Set},
    port::Snapshot,
    record::{NodeRecord, PathRecord},
    time::{Instant, Millis},
    Lid,
};

/// What a port knows of base GUIDs.
pub struct BaseGuidCache<M: Memory> {
    known: Set<M>,
    len: usize,
    own: BaseGuid,
    /// The single records so far are paid off at this time.
    paid_off: Instant,
    next_table: Instant,
    /// The highest LID that a path has led to, as a hint of the subnet's size.
    highest: Lid,
}

impl<M: Memory> Default for BaseGuidCache<M> {
    fn default() -> Self {
        Self {
            known: Set::default(),
            len: 0,
            own: BaseGuid::UNASKED,
            paid_off: Instant(0),
            next_table: Instant(0),
            highest: Lid(0),
        }
    }
}

impl<M: Memory> BaseGuidCache<M> {
    /// A port asks for this many single records at once,
    pub const BURST: u32 = 8;
    /// and then for one in this time.
    pub const PERIOD: Millis = Millis(60_000);
    /// It asks for the table at most this often,
    pub const TABLE_PERIOD: Millis = Millis(3_600_000);
    /// and not if the subnet seems to have more ports than this.
    pub const SMALL_SUBNET: u16 = 4096;
    /// How many GUIDs it remembers.
    const LIMIT: usize = 2 * Self::SMALL_SUBNET as usize;

    /// Returns the base GUID of the port itself.
    pub fn own(&self) -> BaseGuid {
        self.own
    }

    /// Returns whether the port is a virtual function: the first GUID in its table is an alias of
    /// the port that has its LID. If the SA will not tell, a port that needs a GRH counts as one.
    pub fn is_function(&self, port: &Snapshot) -> bool {
        match self.own {
            BaseGuid::UNASKED => false,
            BaseGuid::UNTOLD => port.grh_required,
            BaseGuid(guid) => guid != port.base_gid.guid,
        }
    }

    /// Notes that asking for the port's own record came to nothing, unless it did not.
    pub fn own_untold(&mut self) {
        if self.own == BaseGuid::UNASKED {
            self.own = BaseGuid::UNTOLD;
        }
    }

    /// Notes a port event. A virtual function may have moved to another port.
    pub fn port_changed(&mut self, port: &Snapshot) {
        if self.own.0 != port.base_gid.guid {
            self.own = BaseGuid::UNASKED;
        }
    }

    /// Forgets the other ports.
    pub fn clear(&mut self) {
        (self.known, self.len, self.next_table) = (Set::default(), 0, Instant(0));
    }

    /// Returns `base_guid`, or the far end of `path` if only that is known.
    pub fn or_known(&self, base_guid: BaseGuid, path: &PathRecord) -> BaseGuid {
        match !base_guid.is_known() && self.known.contains(path.dgid.guid.0) {
            true => BaseGuid(path.dgid.guid),
            false => base_guid,
        }
    }

    /// Notes what a table of paths has shown about the far end of one.
    pub fn learn_own(&mut self, base_guid: BaseGuid, port: &Snapshot) {
        if base_guid.0 == port.base_gid.guid {
            self.own = base_guid;
        }
    }

    /// Learns from a reply, if it has NodeRecords.
    pub fn learn(&mut self, reply: &Reply<'_>, port: &Snapshot) {
        let nodes = reply.records::<NodeRecord>().into_iter().flatten();
        for node in nodes.take(Self::LIMIT) {
            let base_guid = BaseGuid(node.port_guid);
            if node.lid == port.lid && base_guid.is_known() && self.own.0 != port.base_gid.guid {
                self.own = base_guid;
            }
            let new = self.len < Self::LIMIT && !self.known.contains(base_guid.0 .0);
            // Without memory, the GUID stays unknown.
            if new && self.known.insert(base_guid.0 .0).is_ok() {
                self.len = self.len.saturating_add(1);
            }
        }
    }

    /// Returns whether to ask for the single record at `lid`, and counts that.
    pub fn claim_record(&mut self, lid: Lid, now: Instant) -> bool {
        self.highest = self.highest.max(lid);
        let paid_off = self.paid_off.max(now).after(Self::PERIOD);
        let allowed = paid_off.since(now) <= Self::PERIOD.percent(Self::BURST.saturating_mul(100));
        if allowed {
            self.paid_off = paid_off;
        }
        allowed
    }

    /// Returns whether to ask for the table, and counts that.
    pub fn claim_table(&mut self, port: &Snapshot, now: Instant) -> bool {
        let highest = self.highest.max(port.lid).0;
        let ports = highest.wrapping_shr(port.lmc.get().into());
        let allowed = ports <= Self::SMALL_SUBNET && self.next_table <= now;
        if allowed {
            // If it fails, there is another chance after a single record's period.
            self.next_table = now.after(Self::PERIOD);
        }
        allowed
    }

    /// Notes that a table has come.
    pub fn got_table(&mut self, now: Instant) {
        self.next_table = now.after(Self::TABLE_PERIOD);
    }
}
