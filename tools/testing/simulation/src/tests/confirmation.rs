// SPDX-License-Identifier: GPL-2.0

//! No caller of the kernel's interface gets a path that the SA or the peer has not just confirmed.

use super::*;
use sa::{Lid, Rate};

const MINUTE: u32 = 60_000;

#[test]
fn a_known_peer_confirms_its_path_for_every_ulp_and_the_sa_is_not_asked() {
    let mut rig = Rig::small();
    let first = rig.stock(CM, 3).unwrap();
    for ulp in STOCK {
        rig.run(MINUTE);
        assert_eq!(
            rig.cost(|rig| assert_eq!(rig.stock(ulp, 3), Some(first))),
            (0, 1)
        );
    }
    rig.run(MINUTE);
    assert_eq!(
        rig.cost(|rig| assert!(rig.ask(twin(3), 1_000).is_ok())).0,
        1,
        "without a P_Key"
    );
    rig.run(MINUTE);
    assert_eq!(
        rig.cost(|rig| assert!(rig.ask(twin(3), 1_000).is_ok())),
        (0, 1)
    );
    assert_eq!(rig.machine.core.borrow().findings, [5, 0, 0]);
}

#[test]
fn a_connection_takes_a_confirmation_for_a_second_and_a_datagram_none_from_before() {
    for hold in [0, 10 * MINUTE] {
        let mut rig = Rig::small();
        rig.prefetch(Scope::default(), hold);
        let probes = |rig: &mut Rig| STOCK.map(|ulp| rig.cost(|rig| _ = rig.stock(ulp, 3)).1);
        assert_eq!(probes(&mut rig), [1, 0, 0, 1]);
        rig.run(1_000);
        assert_eq!(rig.cost(|rig| _ = rig.stock(CM, 3)), (0, 1));
    }
}

#[test]
fn equal_queries_share_a_confirmation() {
    let mut rig = Rig::small();
    rig.stock(CM, 3);
    rig.run(MINUTE);
    let cost = rig.cost(|rig| {
        let all: Vec<_> = (0..5_000).map(|port| rig.start(Ulp::Cm(port), 3)).collect();
        assert!(all.into_iter().all(|one| rig.reply_to(one).0.is_some()));
    });
    assert_eq!(cost, (0, 1));
}

#[test]
fn a_peer_that_has_moved_or_gone_costs_one_probe_and_a_short_wait() {
    for hold in [0, 10 * MINUTE] {
        let mut rig = Rig::small();
        rig.stock(Ulp::Ipoib, 3);
        rig.prefetch(Scope::default(), hold);
        for _ in 0..3 {
            rig.subnet.move_host(3);
            rig.run(2_000);
            let old = rig.probed.len();
            let sequence = rig.start(CM, 3);
            let (path, took) = rig.reply_to(sequence);
            assert!(path.map(|path| path.dlid) == rig.subnet.lid(3) && took < 100);
            for ulp in STOCK {
                rig.run(2_000);
                assert_eq!(rig.stock(ulp, 3).map(|path| path.dlid), rig.subnet.lid(3));
            }
            let astray = |probe: &&PathRecord| Some(probe.dlid) != rig.subnet.lid(3);
            assert_eq!(rig.probed[old..].iter().filter(astray).count(), 1);
        }
        let [_, silent, wrong] = rig.machine.core.borrow().findings;
        assert!(silent == 3 && wrong >= 3);
    }
}

#[test]
fn a_peer_that_never_replies_costs_one_short_wait_once() {
    let mut rig = Rig::small();
    rig.subnet.mute.insert(3);
    let waits = [(); 50].map(|()| {
        rig.run(2_000);
        let sequence = rig.start(CM, 3);
        rig.reply_to(sequence).1
    });
    assert!(
        waits[1] < 100 && waits[2..].iter().all(|&took| took == 1),
        "{waits:?}"
    );

    rig.subnet.mute.clear();
    (0..100).for_each(|_| _ = rig.stock(Ulp::Ipoib, 3));
    assert_eq!(
        rig.cost(|rig| _ = rig.stock(Ulp::Ipoib, 3)),
        (0, 1),
        "once it replies again"
    );
}

#[test]
fn the_sa_confirms_what_a_policy_a_routing_engine_or_a_mended_cable_may_have_changed() {
    let causes: [fn(&mut Subnet); 3] = [
        |subnet| subnet.qos = true,
        |subnet| subnet.lash = true,
        |subnet| _ = subnet.degraded.insert(3),
    ];
    for cause in causes {
        let mut subnet = Subnet::new(8);
        cause(&mut subnet);
        let mut rig = Rig::settled(subnet, Config::DEFAULT);
        rig.stock(CM, 3);
        rig.subnet.degraded.clear();
        rig.subnet.change_policy();
        rig.run(2_000);
        let cost = rig.cost(|rig| assert_eq!(rig.stock(CM, 3).unwrap().rate, Rate(16)));
        assert_eq!(cost, (1, 0));
    }
}

#[test]
fn a_failover_costs_the_sa_one_request_and_the_peers_confirm_the_rest() {
    let mut rig = Rig::settled(Subnet::new(40), Config::DEFAULT);
    (3..40).for_each(|host| _ = rig.stock(CM, host));
    rig.subnet.fail_over();
    rig.port_event();
    let before = rig.sent(Attribute::CLASS_PORT_INFO);
    let cost = rig.cost(|rig| {
        let all: Vec<_> = (3..40).map(|host| rig.start(Ulp::Ipoib, host)).collect();
        assert!(all.into_iter().all(|one| rig.reply_to(one).0.is_some()));
    });
    assert_eq!(
        (cost, rig.sent(Attribute::CLASS_PORT_INFO) - before),
        ((0, 37), 1)
    );
}

#[test]
fn qos_that_comes_on_reaches_callers_at_a_port_event_and_without_one_within_two_minutes() {
    for (has_event, pause) in [(true, 0), (false, 2 * MINUTE), (false, 60 * MINUTE)] {
        let mut rig = Rig::small();
        assert_eq!(rig.stock(CM, 3).unwrap().sl, 0);
        rig.run(pause.saturating_sub(2 * MINUTE));
        rig.subnet.qos = true;
        rig.subnet.reroute();
        rig.run(pause.min(2 * MINUTE));
        if has_event {
            rig.port_event();
        }
        assert_ne!(rig.stock(CM, 3).unwrap().sl, 0);
    }
}

#[test]
fn once_the_sa_contradicts_a_path_that_its_peer_confirmed_the_rest_are_distrusted() {
    let mut rig = Rig::small();
    for _ in 0..2 {
        [3, 4]
            .map(|host| rig.stock(Ulp::Ipoib, host))
            .iter()
            .for_each(|path| assert!(path.is_some()));
    }
    rig.subnet.packet_lifetime = 20;
    rig.subnet.reroute();
    let (record, mask) = stock_query(Ulp::Ipoib, OWN, gid(3), PKey::DEFAULT);
    let request = sa::mad::Request::new(sa::mad::Method::GET, &record, mask);
    assert!(rig.ask(Command::Request(request), 1_000).is_ok());
    assert_eq!(rig.stock(Ulp::Ipoib, 4).unwrap().packet_lifetime, 20);
    assert_eq!(
        rig.cost(|rig| _ = rig.stock(Ulp::Ipoib, 4)),
        (0, 1),
        "and then trusted again"
    );
}

#[test]
fn a_hold_has_the_peer_confirm_under_qos_until_its_end_and_outlives_a_failover() {
    let mut rig = Rig::with_qos();
    let scope = Scope {
        pkey: Some(PKey::DEFAULT),
        service_id: Some(0x0106_1144),
        qos_class: Some(0),
        source: None,
    };
    rig.prefetch(scope, 10 * MINUTE);
    rig.prefetch(scope, 0);
    rig.subnet.fail_over();
    rig.port_event();
    for _ in 0..9 {
        rig.run(MINUTE);
        assert_eq!(rig.cost(|rig| _ = rig.stock(CM, 3).unwrap()), (0, 1));
    }
    assert_eq!(
        rig.cost(|rig| _ = rig.stock(Ulp::Cm(988), 3)),
        (1, 0),
        "another service"
    );
    rig.run(2 * MINUTE);
    assert_eq!(rig.cost(|rig| _ = rig.stock(CM, 3)), (1, 0));
}

#[test]
fn a_peers_reply_shows_whether_it_is_in_a_partition() {
    let mut rig = Rig::small();
    rig.subnet.toggle_partition(4);
    let pkey = PKey(0x8002);
    rig.prefetch(
        Scope {
            pkey: Some(pkey),
            ..Scope::default()
        },
        0,
    );
    for (host, found, cost) in [(3, Some(pkey), (0, 1)), (4, None, (1, 1))] {
        let asked = rig.cost(|rig| {
            let sequence = rig.request(stock_query(CM, OWN, gid(host), pkey), 0);
            assert_eq!(rig.reply_to(sequence).0.map(|path| path.pkey), found);
        });
        assert_eq!(asked, cost);
    }
    assert_eq!(
        rig.cost(|rig| _ = rig.stock(Ulp::Ipoib, 4).unwrap()),
        (0, 1)
    );
}

#[test]
fn watches_and_resolves_renew_through_the_peer() {
    let mut rig = Rig::small();
    let watch = rig.watch(to(3));
    rig.resolved(to(4));
    let (requests, probes) = rig.cost(|rig| {
        for _ in 0..120 {
            rig.run(30_000);
            assert!(!rig.resolved(to(4)).stale);
        }
    });
    assert!(
        requests == 0 && (24..=40).contains(&probes),
        "{requests} {probes}"
    );
    assert_eq!(rig.owners.watches[&watch].told.len(), 1);
    rig.subnet.move_host(3);
    rig.run(5 * MINUTE);
    assert_eq!(rig.last_told(watch).unwrap().path.dlid, Lid(4 * 4_099));
}

#[test]
fn a_maximum_age_of_zero_has_the_sa_asked_every_time() {
    let config = Config {
        twin_max_age: Millis(0),
        ..Config::DEFAULT
    };
    let mut rig = Rig::settled(Subnet::new(8), config);
    assert_eq!(
        rig.cost(|rig| (0..3).for_each(|_| _ = rig.stock(CM, 3))),
        (3, 0)
    );
}

#[test]
fn a_caller_who_hears_of_a_port_event_first_gets_nothing_from_before_it() {
    let mut rig = Rig::small();
    rig.stock(CM, 3);
    rig.machine.core.borrow_mut().is_dispatching_event = true;
    assert_eq!(rig.cost(|rig| _ = rig.stock(CM, 3).unwrap()), (1, 0));
}

#[test]
fn one_lost_request_does_not_let_the_peer_confirm_an_old_policy() {
    let mut rig = Rig::with_qos();
    let old = rig.stock(CM, 3).unwrap().sl;
    rig.subnet.change_policy();
    rig.run(2_000);
    rig.link.loses = Some(Attribute::PATH_RECORD);
    let sequence = rig.start(CM, 3);
    rig.run(10);
    rig.link.loses = None;
    assert_ne!(rig.reply_to(sequence).0.unwrap().sl, old);
}

#[test]
fn a_hold_ends_however_often_its_path_is_confirmed() {
    let mut rig = Rig::with_qos();
    let (record, mask) = stock_query(Ulp::CmDatagram(4791), OWN, gid(3), PKey::DEFAULT);
    let scope = Scope {
        pkey: Some(PKey::DEFAULT),
        service_id: Some(record.service_id),
        qos_class: Some(0),
        source: None,
    };
    rig.prefetch(scope, 5_000);
    let costs = Vec::from_iter((0..40).map(|_| {
        rig.run(200);
        rig.cost(|rig| {
            let sequence = rig.request((record, mask), 0);
            rig.reply_to(sequence);
        })
    }));
    assert_eq!((costs[20], costs[39]), ((0, 1), (1, 0)));
}

/// In these schedules a short timeout ends while the SA answers others.
#[test]
fn a_hurried_callers_timeout_does_not_let_the_peer_stand_in_for_the_sa() {
    for seed in [3_685, 4_548, 10_225] {
        survey(seed..seed + 1, 1).unwrap();
    }
}
