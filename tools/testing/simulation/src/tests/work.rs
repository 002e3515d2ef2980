// SPDX-License-Identifier: GPL-2.0

//! Work follows what changed and not what is held, and crowds cause no errors.

use super::*;
use crate::heap::STEPS;
use sa::record::Trap;

/// Returns the nth of any number of destinations, for a subnet with QoS.
fn service(host: u16, nth: u64) -> Destination {
    let scope = Scope {
        service_id: Some(nth),
        ..Scope::default()
    };
    Destination { scope, ..to(host) }
}

/// Returns a rig with so many watches and cached paths to a host.
fn holding(count: u64, host: u16) -> Rig {
    let mut subnet = Subnet::new(8);
    subnet.qos = true;
    let mut rig = Rig::settled(subnet, SUBSCRIBING);
    rig.owners.expect_answers = true;
    (0..count).for_each(|nth| _ = rig.watch(service(host, nth)));
    rig.run(400);
    assert!(rig
        .owners
        .watches
        .values()
        .all(|watch| watch.told.len() == 1));
    rig
}

#[test]
fn a_notice_about_another_port_costs_the_same_however_much_is_held() {
    // Host 9 does not exist.
    for (host, trap) in [
        (3, Trap::PORT_CAME),
        (3, Trap::PORT_WENT),
        (9, Trap::PORT_CAME),
    ] {
        let [few, many] = [10, 2_000].map(|count| {
            let mut rig = holding(count, host);
            let before = (STEPS.get(), rig.sent(Attribute::PATH_RECORD));
            rig.report(trap, gid(4));
            rig.run(5);
            assert_eq!(rig.sent(Attribute::PATH_RECORD), before.1);
            STEPS.get() - before.0
        });
        assert!(many <= few + few / 10, "{few} {many}");
    }
}

/// The rig bounds the work of each call.
#[test]
fn shrinking_flushing_and_invalidating_a_large_cache_go_in_small_steps_without_an_error() {
    let mut rig = holding(5_000, 3);
    rig.invalidate(Some(to(3).address));
    rig.run(400);
    assert_eq!(rig.client.cached(), 5_000);
    rig.invalidate(None);
    rig.run(400);
    rig.resize_cache(10);
    rig.drain();
    assert_eq!(rig.client.cached(), 10);
    let mut told = rig.owners.watches.values().flat_map(|watch| &watch.told);
    assert!(told.all(Result::is_ok));
}

#[test]
fn ten_thousand_new_watches_wait_for_a_slow_sa_without_an_error() {
    let mut rig = Rig::small();
    (rig.link.latency, rig.owners.expect_answers) = (Millis(200), true);
    let watches: Vec<_> = (0..10_000).map(|nth| rig.watch(service(3, nth))).collect();
    rig.resize_cache(0);
    rig.run(30_000);
    assert!(watches
        .iter()
        .all(|id| matches!(rig.owners.watches[id].told[..], [Ok(_)])));
}

#[test]
fn a_long_queue_does_not_hold_up_a_call_whose_path_is_cached() {
    let mut rig = Rig::settled(Subnet::new(2_000), Config::DEFAULT);
    rig.resolved(to(3));
    rig.link.latency = Millis(500);
    (4..2_000).for_each(|host| _ = rig.submit(twin(host), 1_000));
    for id in [rig.resolve(to(3), 100), rig.submit(twin(3), 100)] {
        assert!(rig.answer(id).is_ok() && rig.took(id) == 0);
    }
}

#[test]
fn ten_thousand_twins_of_one_path_share_one_request_and_are_served_in_small_steps() {
    let mut rig = Rig::small();
    let ids: Vec<_> = (0..10_000).map(|_| rig.submit(twin(3), 1_000)).collect();
    assert!(ids.into_iter().all(|id| rig.answer(id).is_ok()));
    assert_eq!(rig.sent(Attribute::PATH_RECORD), 1);
}

#[test]
fn a_callback_that_asks_again_for_what_is_cached_starves_nothing() {
    let mut rig = Rig::small();
    rig.resolved(to(3));
    rig.subnet.sm = crate::model::Sm::Silent;
    let (late, watch) = (rig.resolve(to(4), 0), rig.watch(to(3)));
    rig.now = rig.now.after(Millis(10));
    for _ in 0..40 {
        rig.resolve(to(3), 1_000);
        rig.step();
    }
    assert!(rig.owners.answers.contains_key(&late) && rig.last_told(watch).is_ok());
}

#[test]
fn a_definite_refusal_is_not_asked_for_again_at_once() {
    let mut rig = Rig::small();
    rig.subnet.denies = true;
    for _ in 0..10 {
        let id = rig.resolve(to(3), 1_000);
        assert_eq!(
            rig.answer(id).err(),
            Some(sa::Error::Refused(sa::Status::DENIED).into())
        );
    }
    assert_eq!(rig.sent(Attribute::PATH_RECORD), 1);
    rig.subnet.denies = false;
    rig.run(2_000);
    rig.resolved(to(3));
}

#[test]
fn new_gids_cost_the_sa_few_searches_of_all_nodes() {
    let mut rig = Rig::settled(Subnet::new(2_048), Config::DEFAULT);
    assert!((3..500).all(|host| rig.resolved(to(host)).attributes.grh.is_none()));
    assert!(rig.sent(Attribute::NODE_RECORD) <= 10);
}

#[test]
fn a_caller_does_not_wait_behind_the_answers_for_watches() {
    let mut rig = Rig::settled(Subnet::new(16), Config::DEFAULT);
    rig.stock(CM, 5);
    for host in 6..=16 {
        rig.watch(Destination {
            force_grh: true,
            ..to(host)
        });
    }
    rig.pass(1);
    let (record, mask) = stock_query(CM, OWN, gid(5), PKey::DEFAULT);
    let id = rig.submit(Command::Path(record, mask), 1_000);
    while !rig.owners.answers.contains_key(&id) {
        rig.step();
    }
    assert!(
        rig.owners
            .watches
            .values()
            .filter(|watch| !watch.told.is_empty())
            .count()
            <= 1
    );
}
