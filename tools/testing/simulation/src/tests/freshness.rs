// SPDX-License-Identifier: GPL-2.0

//! Nothing outdated passes for fresh, and an invalidation bears on its own port alone.

use super::*;
use sa::{record::Trap, Lid};

/// Returns a rig in which a query has its path to host 3, and waits for a NodeRecord.
fn between_path_and_node(command: Command<Machine>) -> (Rig, Id) {
    let mut rig = Rig::small();
    rig.link.latency = Millis(100);
    let id = rig.submit(command, 5_000);
    rig.run(150);
    assert_eq!(
        [Attribute::PATH_RECORD, Attribute::NODE_RECORD].map(|kind| rig.sent(kind)),
        [1, 1]
    );
    rig.subnet.move_host(3);
    (rig, id)
}

#[test]
fn a_path_that_is_outdated_while_its_node_record_is_asked_for_is_asked_for_again() {
    for failover in [false, true] {
        let (mut rig, id) =
            between_path_and_node(Command::Resolve(to(3), sa::client::Purpose::Send));
        match failover {
            true => {
                rig.subnet.fail_over();
                rig.port_event();
            }
            false => rig.invalidate(Some(Address::Lid(Lid(12)))),
        }
        let found = rig.resolution(id);
        assert_eq!(
            (Some(found.path.dlid), found.stale),
            (rig.subnet.lid(3), false)
        );
    }
}

#[test]
fn a_multipath_that_is_invalidated_on_its_way_says_that_it_is_stale() {
    let (mut rig, id) = between_path_and_node(multipath(&[OWN], &[gid(3)], Choice::Each(1)));
    rig.invalidate(Some(to(3).address));
    assert!(matches!(rig.answer(id), Ok(Answer::Paths(all)) if all[0].resolution.unwrap().stale));
}

#[test]
fn a_reregistration_at_any_moment_of_adding_an_alias_does_not_lose_it() {
    for moment in 0..30 {
        let (mut rig, guid) = (Rig::small(), gid(0x1002).guid);
        let id = rig.submit(Command::AddAlias(guid), 1_000);
        rig.pass(moment);
        rig.subnet.fail_over();
        rig.port_event();
        assert!(rig.answer(id).is_ok());
        rig.run(1_000);
        assert_eq!(rig.subnet.slots[1], guid, "{moment}");
    }
}

#[test]
fn a_grh_for_want_of_a_node_record_goes_with_the_next_renewal() {
    let mut rig = Rig::small();
    rig.link.loses = Some(Attribute::NODE_RECORD);
    let watch = rig.watch(to(3));
    rig.run(20_000);
    assert!(rig.last_told(watch).unwrap().attributes.grh.is_some());
    rig.link.loses = None;
    rig.run(600_000);
    assert_eq!(rig.last_told(watch).unwrap().attributes.grh, None);
}

#[test]
fn invalidating_an_unused_lid_all_the_time_stops_no_caching_and_no_prefetch() {
    let mut rig = Rig::small();
    rig.link.latency = Millis(100);
    let ids = [
        rig.resolve(to(3), 5_000),
        rig.submit(
            Command::Prefetch(Scope::default(), None, sa::time::Millis(0)),
            5_000,
        ),
    ];
    for _ in 0..20 {
        rig.invalidate(Some(Address::Lid(Lid(4_000))));
        rig.run(50);
    }
    assert!(ids.iter().all(|&id| rig.answer(id).is_ok()));
    assert!(rig.read(&to(3)).is_some() && rig.read(&to(5)).is_some());
    assert_eq!(rig.sent(Attribute::PATH_RECORD), 2);
}

#[test]
fn a_notice_has_the_watches_of_its_port_follow_and_spares_the_others() {
    let mut rig = Rig::settled(Subnet::new(8), SUBSCRIBING);
    let [moved, _] = [3, 4].map(|host| rig.watch(to(host)));
    rig.run(100);
    for trap in [
        Trap::PORT_CAME,
        Trap::PORT_CAME,
        Trap::PORT_WENT,
        Trap::PORT_CAME,
    ] {
        let before = rig.sent(Attribute::PATH_RECORD);
        rig.subnet.move_host(3);
        rig.report(trap, gid(3));
        rig.run(10);
        assert_eq!(
            rig.last_told(moved).ok().map(|found| found.path.dlid),
            rig.subnet.lid(3)
        );
        assert_eq!(rig.sent(Attribute::PATH_RECORD), before + 1);
    }
}

#[test]
fn a_cache_size_of_zero_stops_hits_at_once() {
    let mut rig = Rig::small();
    rig.resolved(to(3));
    rig.resize_cache(0);
    assert_eq!(rig.read(&to(3)), None);
    rig.resolved(to(3));
    assert_eq!((rig.read(&to(3)), rig.client.cached()), (None, 0));
}

#[test]
fn news_that_is_due_at_the_release_is_not_told() {
    let mut rig = Rig::small();
    let join = sa::multicast::Join::new(crate::model::mgid(0)).or_create(1, sa::PKey::DEFAULT);
    let ids = [
        rig.watch(to(3)),
        rig.join(join),
        rig.subscribe(Trap::PORT_WENT),
    ];
    rig.run(1_000);
    rig.report(Trap::PORT_WENT, gid(3));
    rig.pass(1);
    rig.port_event();
    let before = rig.tally.clone();
    ids.into_iter().for_each(|id| rig.release(id));
    rig.run(5_000);
    assert_eq!(rig.tally, before);
}
