// SPDX-License-Identifier: GPL-2.0

//! Memberships stay true, and a refusal has its reason.

use super::*;
use crate::model::{mgid, Groups};
use sa::{
    multicast::{Join, JoinError, JoinState},
    record::{McMemberRecord, Trap},
    Mtu, PKey,
};

impl Rig {
    pub(super) fn group(&self, member: Id) -> Result<McMemberRecord, JoinError> {
        self.owners.members[&member].1.unwrap()
    }
}

#[test]
fn a_send_only_member_learns_within_a_minute_that_its_group_moved_and_with_notices_at_once() {
    for (config, time) in [(Config::DEFAULT, 60_000), (SUBSCRIBING, 300)] {
        let mut rig = Rig::settled(Subnet::new(8), config);
        rig.subnet.groups.toggle_other(mgid(0));
        let member = rig.join(Join::new(mgid(0)).state(JoinState::SEND_ONLY));
        rig.run(1_000);
        let before = rig.group(member).unwrap().mlid;
        (0..2).for_each(|_| rig.subnet.groups.toggle_other(mgid(0)));
        rig.report(Trap::GROUP_DELETED, mgid(0));
        rig.run(time);
        assert_ne!(rig.group(member).unwrap().mlid, before);
    }
}

#[test]
fn send_only_members_of_one_group_do_not_keep_its_dead_mlid_alive_for_each_other() {
    let mut rig = Rig::small();
    rig.subnet.groups.toggle_other(mgid(0));
    let members = [(); 3].map(|()| rig.join(Join::new(mgid(0)).state(JoinState::SEND_ONLY)));
    rig.run(1_000);
    let dead = rig.group(members[0]).unwrap().mlid;
    (0..2).for_each(|_| rig.subnet.groups.toggle_other(mgid(0)));
    let believers = |rig: &Rig| {
        let told = members.iter().filter_map(|&member| rig.group(member).ok());
        told.filter(|group| group.mlid == dead).count()
    };
    assert!((0..6_000).any(|_| {
        rig.run(10);
        believers(&rig) < 3
    }));
    for _ in 0..500 {
        rig.run(10);
        assert_eq!(believers(&rig), 0);
    }
    assert!(members.iter().all(|&member| rig.group(member).is_ok()));
}

fn refusal(join: Join, change: impl FnOnce(&mut McMemberRecord)) -> JoinError {
    let mut rig = Rig::small();
    let groups = &mut rig.subnet.groups;
    groups.toggle_other(mgid(0));
    groups.out_of_mlids = true;
    change(&mut groups.by_mgid.get_mut(&mgid(0)).unwrap().record);
    let member = rig.join(join);
    rig.run(1_000);
    rig.group(member).unwrap_err()
}

#[test]
fn a_refused_join_says_why() {
    let [existing, new] = [0, 1].map(|number| Join::new(mgid(number)));
    assert_eq!(
        refusal(new.or_create(1, PKey::DEFAULT), |_| {}),
        JoinError::NoMlid
    );
    assert_eq!(
        refusal(existing, |group| group.mtu = Mtu(5)),
        JoinError::PortTooSlow
    );
    assert_eq!(
        refusal(existing, |group| group.pkey = Groups::FOREIGN),
        JoinError::WrongPartition
    );
    assert_eq!(refusal(new, |_| {}), JoinError::Refused);
}
