// SPDX-License-Identifier: GPL-2.0

//! The known base GUIDs, and the rate limit on NodeRecord requests for more.
//!
//! Only a NodeRecord identifies a base GUID, and OpenSM scans every node for each such request. So
//! a port caches the answers, which no port event can change, and requests only a few single
//! records. After those it gets the table of all NodeRecords, if the subnet is small enough. A path
//! to a GUID that is still unknown gets a GRH, which is always correct and costs 40 bytes a packet.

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
    /// The rate limit's state: when the full burst of single requests is available again.
    refilled_at: Instant,
    next_table: Instant,
    /// The highest LID that a path has led to, as a hint of the subnet's size.
    highest: Lid,
}

impl<M: Memory> Default for BaseGuidCache<M> {
    fn default() -> Self {
        Self {
            known: Set::default(),
            len: 0,
            own: BaseGuid::NOT_REQUESTED,
            refilled_at: Instant(0),
            next_table: Instant(0),
            highest: Lid(0),
        }
    }
}

impl<M: Memory> BaseGuidCache<M> {
    /// How many single NodeRecords a port may request in a burst.
    pub const BURST: u32 = 8;
    /// The interval between single requests once the burst is used up.
    pub const PERIOD: Millis = Millis(60_000);
    /// The shortest interval between two tables of all NodeRecords.
    pub const TABLE_PERIOD: Millis = Millis(3_600_000);
    /// The table is not requested if the subnet seems to have more ports than this.
    pub const SMALL_SUBNET: u16 = 4096;
    /// How many GUIDs are cached.
    const LIMIT: usize = 2 * Self::SMALL_SUBNET as usize;

    /// Returns the base GUID of the port itself.
    pub fn own(&self) -> BaseGuid {
        self.own
    }

    /// Returns whether the port is a virtual function, whose GID 0 is an alias GUID of the physical
    /// port. If the SA gives no NodeRecord, a port that requires a GRH counts as a virtual
    /// function.
    pub fn is_virtual_function(&self, port: &Snapshot) -> bool {
        match self.own {
            BaseGuid::NOT_REQUESTED => false,
            BaseGuid::UNAVAILABLE => port.grh_required,
            BaseGuid(guid) => guid != port.base_gid.guid,
        }
    }

    /// Marks the port's own base GUID as [`BaseGuid::UNAVAILABLE`], unless it has been learnt.
    pub fn own_untold(&mut self) {
        if self.own == BaseGuid::NOT_REQUESTED {
            self.own = BaseGuid::UNAVAILABLE;
        }
    }

    /// Notes a port event. A virtual function may have moved to another port.
    pub fn port_changed(&mut self, port: &Snapshot) {
        if self.own.0 != port.base_gid.guid {
            self.own = BaseGuid::NOT_REQUESTED;
        }
    }

    /// Forgets the other ports.
    pub fn clear(&mut self) {
        self.known = Set::default();
        self.len = 0;
        self.next_table = Instant(0);
    }

    /// Returns `base_guid`. If that is unknown and the DGID of `path` has a known base GUID,
    /// returns that GUID instead.
    pub fn or_known(&self, base_guid: BaseGuid, path: &PathRecord) -> BaseGuid {
        match !base_guid.is_known() && self.known.contains(path.dgid.guid.0) {
            true => BaseGuid(path.dgid.guid),
            false => base_guid,
        }
    }

    /// Notes a base GUID from a table of PathRecords, if it is the port's own.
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

    /// Returns whether the rate limit allows a NodeRecord request for `lid`, and if so charges it.
    pub fn claim_record(&mut self, lid: Lid, now: Instant) -> bool {
        self.highest = self.highest.max(lid);
        let refilled_at = self.refilled_at.max(now).after(Self::PERIOD);
        let allowed =
            refilled_at.since(now) <= Self::PERIOD.percent(Self::BURST.saturating_mul(100));
        if allowed {
            self.refilled_at = refilled_at;
        }
        allowed
    }

    /// Returns whether the table of all NodeRecords may be requested now, and if so charges it.
    pub fn claim_table(&mut self, port: &Snapshot, now: Instant) -> bool {
        let highest = self.highest.max(port.lid).0;
        let ports = highest.wrapping_shr(port.lmc.get().into());
        let allowed = ports <= Self::SMALL_SUBNET && self.next_table <= now;
        if allowed {
            // If the request fails, allow another soon. Success extends this in `got_table`.
            self.next_table = now.after(Self::PERIOD);
        }
        allowed
    }

    /// Notes that a table has come.
    pub fn got_table(&mut self, now: Instant) {
        self.next_table = now.after(Self::TABLE_PERIOD);
    }
}
