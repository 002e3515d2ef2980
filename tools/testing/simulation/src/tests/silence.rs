// SPDX-License-Identifier: GPL-2.0

//! An SA that is dead, slow or locked down, and what a timeout means.

use super::*;
use sa::{client::Event, engine::SaState, Error};

#[test]
fn a_query_waits_for_the_standby_while_a_dead_sms_host_answers() {
    let mut rig = Rig::small();
    rig.subnet.sm = Sm::Dead;
    let ids = [
        rig.resolve(to(3), 5_000),
        rig.submit(twin(4), 5_000),
        rig.submit(Command::Lookup(to(5).address), 5_000),
    ];
    rig.run(3_000);
    assert_eq!(
        (rig.client.sa_state(), rig.owners.waiting.len()),
        (SaState::Silent, 3)
    );
    rig.subnet.fail_over();
    rig.subnet.sm = Sm::Running;
    rig.port_event();
    assert!(ids.into_iter().all(|id| rig.answer(id).is_ok()));
}

#[test]
fn the_last_reply_of_a_dying_sm_does_not_make_its_hosts_refusals_the_sas() {
    let mut rig = Rig::small();
    rig.link.latency = Millis(20);
    rig.submit(twin(3), 1_000);
    rig.drain();
    (rig.subnet.sm, rig.link.latency) = (Sm::Dead, Millis(1));
    let lookup = Command::Lookup(to(5).address);
    assert_eq!(rig.ask(lookup, 1_000).err(), Some(Error::TimedOut.into()));
}

#[test]
fn an_attribute_that_a_live_sa_lacks_is_reported_as_that() {
    let (method, mask) = (sa::mad::Method::GET, sa::record::Mask::NONE);
    let request = sa::mad::Request::from_wire(method, Attribute(0x77), &[], mask).unwrap();
    let refusal = Error::Refused(sa::Status::UNSUPPORTED_ATTRIBUTE);
    assert_eq!(
        Rig::small().ask(Command::Compatible(request), 1_000).err(),
        Some(refusal.into())
    );
}

#[test]
fn a_moment_of_silence_is_no_news_to_watches_that_wait_for_their_turn() {
    let mut rig = Rig::settled(Subnet::new(300), Config::DEFAULT);
    rig.subnet.sm = Sm::Silent;
    let watches: Vec<_> = (4..300).map(|host| rig.watch(to(host))).collect();
    rig.run(5_500);
    rig.subnet.sm = Sm::Running;
    rig.submit(twin(3), 100);
    rig.run(9_000);
    assert!(watches
        .iter()
        .all(|id| matches!(rig.owners.watches[id].told[..], [Ok(_)])));
}

#[test]
fn a_lasting_silence_is_news_to_every_watch_that_has_no_path() {
    let mut rig = Rig::settled(Subnet::new(600), Config::DEFAULT);
    rig.subnet.sm = Sm::Silent;
    let watches: Vec<_> = (4..600).map(|host| rig.watch(to(host))).collect();
    rig.run(45_000);
    assert!(watches
        .iter()
        .all(|&id| rig.last_told(id) == Err(Error::TimedOut.into())));
}

#[test]
fn without_an_sm_the_paths_of_silent_peers_serve_as_stale_and_watches_report_no_peer_as_gone() {
    for sm in [Sm::Dead, Sm::Silent] {
        let mut rig = Rig::small();
        rig.subnet.mute.extend([3, 4]);
        let watch = rig.watch(to(3));
        rig.resolved(to(4));
        rig.subnet.sm = sm;
        rig.run(330_000);
        assert!(rig.resolved(to(4)).stale && rig.last_told(watch).unwrap().stale);
        assert!(rig.owners.watches[&watch].told.iter().all(Result::is_ok));
        rig.subnet.sm = Sm::Running;
        rig.run(60_000);
        assert!(!rig.last_told(watch).unwrap().stale);
    }
}

/// A twin that no table can stand in for.
fn by_lid(host: u16) -> Command<Machine> {
    let (record, mask) = Scope::default().query(OWN, Some(Address::Lid(sa::Lid(host * 4))));
    Command::Path(record, mask)
}

#[test]
fn a_twins_time_starts_when_it_is_sent_however_long_the_queue() {
    let mut rig = Rig::settled(Subnet::new(2_003), Config::DEFAULT);
    rig.link.latency = Millis(200);
    let ids: Vec<_> = (3..2_003)
        .map(|host| rig.submit(by_lid(host), 500))
        .collect();
    assert!(ids.iter().all(|&id| rig.answer(id).is_ok()));
    assert!(rig.took(ids[1_999]) > 3_000);
}

#[test]
fn a_lone_twin_gives_up_on_a_silent_sa_when_the_kernels_client_does() {
    let mut rig = Rig::small();
    rig.subnet.sm = Sm::Silent;
    let id = rig.submit(twin(3), 1_000);
    assert_eq!(rig.answer(id).err(), Some(Error::TimedOut.into()));
    assert!((1_100..=1_120).contains(&rig.took(id)));
}

#[test]
fn a_twin_does_not_fail_for_a_silence_that_ended_while_others_held_the_window() {
    let mut rig = Rig::settled(Subnet::new(100), Config::DEFAULT);
    rig.subnet.sm = Sm::Silent;
    (3..50).for_each(|host| _ = rig.resolve(to(host), 60_000));
    rig.run(10_000);
    rig.subnet.sm = Sm::Running;
    let ids = [3, 99].map(|host| rig.submit(twin(host), 20));
    assert!(ids.into_iter().all(|id| rig.answer(id).is_ok()));
}

#[test]
fn the_window_is_128_while_replies_are_prompt_and_narrows_under_loss() {
    let mut rig = Rig::settled(Subnet::new(2_003), Config::DEFAULT);
    (3..2_003).for_each(|host| _ = rig.submit(by_lid(host), 1_000));
    rig.run(5);
    assert_eq!(rig.outstanding(), 128);
    rig.subnet.sm = Sm::Silent;
    rig.run(8_000);
    assert!(rig.outstanding() <= 16);
}

#[test]
fn one_timeout_covers_a_whole_multipath_search() {
    let mut rig = Rig::settled(Subnet::new(400), Config::DEFAULT);
    rig.link.latency = Millis(900);
    let peers: Vec<_> = (3..400).map(gid).collect();
    let id = rig.submit(multipath(&[OWN], &peers, Choice::Each(1)), 4_000);
    assert_eq!(rig.answer(id).err(), Some(Error::TimedOut.into()));
    assert!((4_000..=4_010).contains(&rig.took(id)));
}

fn locked() -> Rig {
    let mut subnet = Subnet::new(100);
    subnet.locked = true;
    Rig::settled(subnet, Config::DEFAULT)
}

#[test]
fn a_kind_of_request_that_the_sa_ignores_is_learnt_once_and_holds_up_no_resolve() {
    let mut rig = locked();
    assert!(rig.resolved(to(3)).attributes.grh.is_some());
    let asked = rig.sent(Attribute::NODE_RECORD);
    for host in 4..100 {
        let id = rig.resolve(to(host), 1_000);
        assert!(rig.resolution(id).attributes.grh.is_some() && rig.took(id) == 1);
    }
    assert_eq!(
        (rig.sent(Attribute::NODE_RECORD), rig.client.sa_state()),
        (asked, SaState::Answering)
    );
}

#[test]
fn lookups_that_a_locked_sa_ignores_neither_fill_the_window_nor_make_it_silent() {
    let mut rig = locked();
    (3..100).for_each(|host| _ = rig.submit(Command::Lookup(to(host).address), 10_000));
    for host in 3..100 {
        rig.run(100);
        assert_ne!(rig.client.sa_state(), SaState::Silent);
        let id = rig.submit(twin(host), 1_000);
        assert!(rig.answer(id).is_ok() && rig.took(id) == 1);
    }
}

#[test]
fn a_locked_sa_gives_a_failover_pair_and_with_the_key_a_lookup() {
    let mut rig = locked();
    let pair = rig.paths(multipath(
        &[OWN, gid(5)],
        &[gid(3), gid(4)],
        Choice::Failover,
    ));
    assert!(pair.len() == 2 && pair.iter().all(|found| found.path.is_ok()));
    assert!(rig.ask(Command::Lookup(to(3).address), 1_000).is_err());
    rig.link.has_key = true;
    rig.handle(Event::KeyChanged);
    assert!(rig.ask(Command::Lookup(to(3).address), 1_000).is_ok());
}

#[test]
fn twins_that_the_sa_ignores_leave_the_window_to_paths() {
    let mut rig = Rig::small();
    rig.link.loses = Some(Attribute::SERVICE_RECORD);
    for number in 0..100 {
        let (method, mask) = (sa::mad::Method::GET, sa::record::Mask::NONE);
        let request =
            sa::mad::Request::from_wire(method, Attribute::SERVICE_RECORD, &[number], mask);
        rig.submit(Command::Compatible(request.unwrap()), 5_000);
    }
    let id = rig.submit(twin(3), 1_000);
    assert!(rig.answer(id).is_ok() && rig.took(id) == 1);
}

#[test]
fn what_the_sa_ignores_is_remembered_until_another_sm_takes_over() {
    let mut rig = locked();
    rig.resolved(to(3));
    rig.port_event();
    let id = rig.resolve(to(4), 5_000);
    assert!(rig.resolution(id).attributes.grh.is_some() && rig.took(id) == 1);
    rig.subnet.fail_over();
    rig.subnet.locked = false;
    rig.port_event();
    assert_eq!(rig.resolved(to(5)).attributes.grh, None);
}

#[test]
fn twins_outlast_a_link_flap_even_if_its_end_has_no_event() {
    for has_event in [true, false] {
        let mut rig = Rig::settled(Subnet::new(300), Config::DEFAULT);
        let twins: Vec<_> = (3..300).map(|host| rig.submit(twin(host), 1_000)).collect();
        let resolve = rig.resolve(to(3), 1_000);
        rig.drain();
        rig.up = false;
        rig.port_event();
        rig.run(500);
        assert_eq!(rig.answer(resolve).err(), Some(Error::PortDown.into()));
        rig.up = true;
        if has_event {
            rig.port_event();
        }
        assert!(twins.into_iter().all(|id| rig.answer(id).is_ok()));
    }
}

#[test]
fn a_port_whose_event_was_lost_serves_the_next_caller() {
    let mut rig = Rig::small();
    rig.up = false;
    rig.port_event();
    assert_eq!(rig.ask(twin(3), 1_000).err(), Some(Error::PortDown.into()));
    rig.up = true;
    assert!(rig.ask(twin(3), 1_000).is_ok());
}

#[test]
fn an_idle_port_sends_nothing_until_it_uses_a_path_again() {
    let mut rig = Rig::small();
    rig.resolved(to(3));
    rig.run(900_000);
    let before = rig.sent.clone();
    rig.run(86_400_000);
    assert_eq!(rig.sent, before);

    let asked = rig.sent(Attribute::CLASS_PORT_INFO);
    rig.resolved(to(3));
    rig.run(10);
    assert_eq!(rig.sent(Attribute::CLASS_PORT_INFO), asked + 1);
}

/// The random schedules avoid this and the next two, where ibsa differs from the kernel's client.
#[test]
fn a_hit_shortens_the_queue_so_that_a_later_twin_meets_a_silence_sooner() {
    let mut rig = Rig::settled(Subnet::new(200), Config::DEFAULT);
    let ask_all = |rig: &mut Rig| {
        (3..131)
            .map(|host| rig.submit(by_lid(host), 1_000))
            .collect()
    };
    let _: Vec<_> = ask_all(&mut rig);
    rig.run(10);
    rig.subnet.sm = Sm::Silent;
    // In the kernel's client these 128 would fail, and the last wait behind them until the SA is back.
    let hits: Vec<_> = ask_all(&mut rig);
    let last = rig.submit(by_lid(150), 1_000);
    rig.run(1_500);
    rig.subnet.sm = Sm::Running;
    assert!(hits.into_iter().all(|id| rig.answer(id).is_ok()));
    assert_eq!(rig.answer(last).err(), Some(Error::TimedOut.into()));
}

#[test]
fn with_a_window_of_one_an_ignored_request_holds_up_the_others_until_it_gives_up() {
    let limits = sa::engine::Limits {
        window: 1,
        ..Config::DEFAULT.limits
    };
    let mut rig = Rig::settled(
        Subnet::new(8),
        Config {
            limits,
            ..Config::DEFAULT
        },
    );
    rig.subnet.locked = true;
    rig.submit(Command::Lookup(to(3).address), 2_000);
    rig.drain();
    let id = rig.submit(twin(4), 100);
    assert!(rig.answer(id).is_ok());
    assert!((2_000..=6_000).contains(&rig.took(id)), "{}", rig.took(id));
}

#[test]
fn an_sm_that_dies_answers_and_dies_again_within_one_call_looks_like_one_without_the_attribute() {
    let mut rig = Rig::small();
    rig.subnet.sm = Sm::Dead;
    let id = rig.submit(Command::Lookup(to(3).address), 10_000);
    rig.run(10);
    rig.subnet.sm = Sm::Running;
    assert!(rig.ask(twin(4), 100).is_ok());
    rig.subnet.sm = Sm::Dead;
    let refusal = Error::Refused(sa::Status::UNSUPPORTED_ATTRIBUTE);
    rig.owners.expect_refusal = true;
    assert_eq!(rig.answer(id).err(), Some(refusal.into()));
}

/// With these seeds, jitter once ended a first attempt in the millisecond in which its reply came.
#[test]
fn a_reply_in_time_for_the_kernels_first_attempt_is_not_dropped_between_two_of_ours() {
    for seed in [17_799, 19_391] {
        assert!(crate::parity::play(seed, false)["paths that the kernel's client gets"] > 0);
    }
}
