// SPDX-License-Identifier: GPL-2.0

//! The SA's multicast groups.

use crate::fabric::path_to;
use sa::{
    multicast::{Join, JoinState},
    record::{Mask, McMemberRecord as Member},
    Gid, Guid, Lid, PKey, Status,
};
use std::collections::BTreeMap;

pub fn mgid(number: u64) -> Gid {
    Gid::new(0xff12 << 48, Guid(number + 1))
}

pub struct Group {
    pub record: Member,
    /// Whether another port is a full member.
    others: bool,
    /// The join state of the port that asks.
    pub own: u8,
}

#[derive(Default)]
pub struct Groups {
    pub by_mgid: BTreeMap<Gid, Group>,
    pub out_of_mlids: bool,
    created: u16,
}

impl Groups {
    /// The port that asks is not in this partition, so the SA hides its groups.
    pub const FOREIGN: PKey = PKey(0x8003);

    fn create(&mut self, mgid: Gid) -> &mut Group {
        self.created += 1;
        let record = Member {
            mgid,
            mlid: Lid(0xc000 + self.created),
            pkey: PKey::DEFAULT,
            mtu: path_to(1).mtu,
            rate: path_to(1).rate,
            ..Member::default()
        };
        self.by_mgid.entry(mgid).or_insert(Group {
            record,
            others: false,
            own: 0,
        })
    }

    /// A group goes with its last full member.
    fn prune(&mut self) {
        self.by_mgid
            .retain(|_, group| group.others || JoinState(group.own).keeps_group());
    }

    /// Has another port join a group as a full member, or leave it if it is one.
    pub fn toggle_other(&mut self, mgid: Gid) {
        self.create(mgid).others ^= true;
        self.prune();
    }

    pub fn forget_port(&mut self) {
        self.by_mgid.values_mut().for_each(|group| group.own = 0);
        self.prune();
    }

    pub fn leave(&mut self, mgid: Gid, state: u8) {
        self.by_mgid
            .entry(mgid)
            .and_modify(|group| group.own &= !state);
        self.prune();
    }

    pub fn join(&mut self, asked: &Member, mask: Mask) -> Result<Member, Status> {
        if !self.by_mgid.contains_key(&asked.mgid) {
            match (
                Join::from_record(asked, mask).can_create(),
                self.out_of_mlids,
            ) {
                (false, _) => return Err(Status::INSUFFICIENT_COMPONENTS),
                (true, true) => return Err(Status::NO_RESOURCES),
                (true, false) => {}
            }
        }
        let group = self.create(asked.mgid);
        if group.record.mtu > path_to(1).mtu || group.record.pkey == Self::FOREIGN {
            return Err(Status::REQUEST_INVALID);
        }
        group.own |= asked.join_state;
        Ok(Member {
            port_gid: asked.port_gid,
            join_state: group.own,
            ..group.record
        })
    }

    pub fn get(&self, asked: &Member, mask: Mask) -> Result<Member, Status> {
        let group = self.by_mgid.get(&asked.mgid);
        let shown = group.filter(|group| {
            group.record.pkey != Self::FOREIGN && (group.own != 0 || !mask.has(Member::PORT_GID))
        });
        shown.map(|group| group.record).ok_or(Status::NO_RECORDS)
    }
}
