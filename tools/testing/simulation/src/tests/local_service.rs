// SPDX-License-Identifier: GPL-2.0

//! The local service is never much worse than the kernel's client alone.

use super::*;
use sa::client::Event;

/// Asks for all `hosts` at once, and returns how many got a path and how long the slowest took.
fn burst(rig: &mut Rig, hosts: std::ops::Range<u16>) -> (usize, u32) {
    let all: Vec<_> = hosts.map(|host| rig.start(Ulp::Cm(host), host)).collect();
    let replies: Vec<_> = all.into_iter().map(|one| rig.reply_to(one)).collect();
    let answered = replies.iter().filter(|(path, _)| path.is_some()).count();
    (
        answered,
        replies.iter().map(|(_, took)| *took).max().unwrap(),
    )
}

fn large() -> Rig {
    Rig::settled(Subnet::new(600), Config::DEFAULT)
}

#[test]
fn queries_that_were_cancelled_do_not_stand_before_new_ones() {
    let mut rig = large();
    rig.link.latency = Millis(500);
    (3..500).for_each(|host| _ = rig.start(CM, host));
    (0..497).for_each(|nth| rig.kernel.cancel_nth(nth));
    rig.run(10);
    let (answered, took) = burst(&mut rig, 500..600);
    assert!(answered == 100 && took <= 1_000, "{took}");
}

#[test]
fn a_slow_sa_is_asked_once_for_each_path_and_all_at_once() {
    let mut rig = large();
    rig.link.latency = Millis(500);
    assert_eq!(
        rig.cost(|rig| assert_eq!(burst(rig, 3..103), (100, 500))),
        (100, 0)
    );
}

#[test]
fn an_sa_that_is_known_to_be_very_slow_is_left_to_one_client() {
    let mut rig = Rig::small();
    rig.link.latency = Millis(3_000);
    assert_eq!(rig.stock(CM, 3), None);
    rig.run(60_000);
    assert_eq!(rig.cost(|rig| assert!(rig.stock(CM, 4).is_some())), (1, 0));
}

#[test]
fn with_qos_off_service_ids_share_a_request_and_with_qos_on_they_do_not() {
    for (mut rig, requests) in [(Rig::small(), 1), (Rig::with_qos(), 100)] {
        rig.link.latency = Millis(400);
        let cost = rig.cost(|rig| {
            let all: Vec<_> = (0..100).map(|port| rig.start(Ulp::Cm(port), 3)).collect();
            assert!(all.into_iter().all(|one| rig.reply_to(one).0.is_some()));
        });
        assert_eq!(cost, (requests, 0));
    }
}

#[test]
fn a_request_that_was_shared_across_services_is_made_again_if_the_new_sm_has_qos() {
    let mut rig = Rig::small();
    rig.link.latency = Millis(400);
    let both = [0, 1].map(|port| rig.start(Ulp::Cm(port), 3));
    rig.run(100);
    rig.subnet.fail_over();
    rig.subnet.qos = true;
    rig.port_event();
    let [one, other] = both.map(|sequence| rig.reply_to(sequence).0.unwrap().sl);
    assert_ne!(one, other);
}

#[test]
fn no_path_is_remembered_for_any_number_of_peers_and_for_a_minute() {
    let mut rig = Rig::small();
    assert_eq!(
        rig.cost(|rig| assert_eq!(burst(rig, 100..3_100).0, 0)),
        (3_000, 0)
    );
    rig.run(50_000);
    assert_eq!(
        rig.cost(|rig| assert_eq!(burst(rig, 100..3_100), (0, 0))),
        (0, 0)
    );
    rig.subnet.hosts = 100;
    rig.run(10_000);
    assert!(rig.stock(CM, 100).is_some());
}

#[test]
fn a_busy_sa_gets_little_more_than_one_window_and_every_query_goes_back_in_time() {
    let mut rig = large();
    rig.link.busy = true;
    let (requests, _) = rig.cost(|rig| {
        let (answered, took) = burst(rig, 3..403);
        assert!(answered == 0 && took < 2_000);
    });
    assert!(requests <= 145, "{requests}");
}

#[test]
fn a_moment_of_busy_costs_a_caller_nothing_but_time() {
    let mut rig = Rig::small();
    rig.link.busy = true;
    let sequence = rig.start(CM, 3);
    rig.run(100);
    rig.link.busy = false;
    assert!(rig.reply_to(sequence).0.is_some());
}

#[test]
fn a_silent_sa_delays_the_first_query_by_under_two_seconds_and_later_ones_hardly() {
    for sm in [Sm::Silent, Sm::Dead] {
        let mut rig = Rig::small();
        rig.subnet.sm = sm;
        let (requests, _) = rig.cost(|rig| assert!(burst(rig, 3..4).1 < 2_000));
        assert!(requests <= 3);
        rig.run(1_000);
        assert!(burst(&mut rig, 4..5).1 <= 50);
        rig.subnet.sm = Sm::Running;
        assert_eq!(burst(&mut rig, 5..6), (1, 1));
    }
}

#[test]
fn loss_costs_a_burst_one_timeout() {
    let mut rig = large();
    rig.subnet.qos = true;
    rig.port_event();
    rig.run(1_000);
    rig.subnet.sm = Sm::Silent;
    let lost: Vec<_> = (3..11).map(|host| rig.start(CM, host)).collect();
    rig.drain();
    rig.subnet.sm = Sm::Running;
    assert!(burst(&mut rig, 11..400).1 < 10);
    assert!(lost
        .into_iter()
        .all(|one| matches!(rig.reply_to(one), (Some(_), ..=710))));
}

#[test]
fn an_answer_that_waits_behind_a_sleeping_callback_does_not_outlive_a_port_event() {
    let mut rig = Rig::small();
    let query = stock_query(CM, OWN, gid(3), PKey::DEFAULT);
    let all: Vec<_> = (0..40)
        .map(|nth| rig.request(query, if nth == 0 { 3_000 } else { 0 }))
        .collect();
    rig.pass(100);
    rig.subnet.move_host(3);
    rig.subnet.fail_over();
    rig.port_event();
    for &sequence in &all[1..] {
        assert_eq!(
            rig.reply_to(sequence).0.map(|path| path.dlid),
            rig.subnet.lid(3)
        );
    }
}

#[test]
fn a_full_queue_a_foreign_source_and_want_of_memory_decline_but_a_hit_needs_none() {
    let config = Config {
        queue_limit: 2,
        ..Config::DEFAULT
    };
    let mut rig = Rig::settled(Subnet::new(8), config);
    assert_eq!(burst(&mut rig, 3..7).0, 2);
    let foreign = rig.request(stock_query(CM, gid(7), gid(3), PKey::DEFAULT), 0);
    assert_eq!(rig.reply_to(foreign), (None, 0));
    rig.starve(u64::MAX);
    assert_eq!(
        [3, 6].map(|host| rig.stock(CM, host).is_some()),
        [true, false]
    );
}

#[test]
fn a_port_that_leaves_or_goes_down_hands_every_request_back_at_once() {
    let ends: [fn(&mut Rig); 2] = [
        |rig| rig.handle(Event::Leaving),
        |rig| {
            rig.up = false;
            rig.port_event();
        },
    ];
    for end in ends {
        let mut rig = large();
        rig.subnet.sm = Sm::Silent;
        (3..600).for_each(|host| _ = rig.start(CM, host));
        rig.run(100);
        end(&mut rig);
        rig.drain();
        assert_eq!((rig.kernel.waiting(), rig.client.local_requests()), (0, 0));
    }
}

#[test]
fn a_stream_of_new_queries_starves_no_old_one() {
    let mut rig = Rig::with_qos();
    rig.link.latency = Millis(300);
    let mut services = 0..;
    let mut start = |rig: &mut Rig| rig.start(Ulp::Cm(services.next().unwrap()), 3);
    let old = Vec::from_iter((0..256).map(|_| start(&mut rig)));
    for _ in 0..20 {
        rig.run(299);
        (0..128).for_each(|_| _ = start(&mut rig));
        rig.run(1);
    }
    for sequence in old {
        let took = rig.reply_to(sequence).1;
        assert!(took <= 1_100, "{took}");
    }
}
