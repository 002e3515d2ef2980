// SPDX-License-Identifier: GPL-2.0

//! Known peers stay within reach while the SM is dead, silent, busy or failing over.

use super::*;

const HOUR: u32 = 3_600_000;

fn outages() -> impl Iterator<Item = (Rig, fn(&mut Rig))> {
    let outages: [fn(&mut Rig); 4] = [
        |rig| rig.subnet.sm = Sm::Dead,
        |rig| rig.subnet.sm = Sm::Silent,
        |rig| rig.link.busy = true,
        |rig| {
            rig.subnet.fail_over();
            rig.subnet.sm = Sm::Silent;
            rig.port_event();
        },
    ];
    let fabrics: [fn() -> Rig; 2] = [Rig::small, Rig::with_qos];
    (fabrics.into_iter())
        .flat_map(move |fabric| outages.into_iter().map(move |outage| (fabric(), outage)))
}

#[test]
fn every_ulp_reaches_a_peer_that_any_has_known_for_as_long_as_the_outage_lasts() {
    for (mut rig, begin) in outages() {
        rig.stock(Ulp::Ipoib, 3);
        begin(&mut rig);
        for pause in [2_000, 600_000, 24 * HOUR] {
            rig.run(pause);
            for ulp in STOCK {
                let sequence = rig.start(ulp, 3);
                let (path, took) = rig.reply_to(sequence);
                assert_eq!(
                    path.map(|path| path.dlid),
                    rig.subnet.lid(3),
                    "{ulp:?} {pause}"
                );
                assert!(took <= 510, "{ulp:?} {pause}: {took}");
            }
            assert!(rig.ask(twin(3), 200).is_ok());
        }
    }
}

#[test]
fn ipoib_reaches_a_prefetched_peer_that_it_has_never_spoken_to() {
    for (mut rig, begin) in outages() {
        rig.prefetch(Scope::default(), 0);
        begin(&mut rig);
        rig.run(HOUR);
        assert_eq!(
            rig.stock(Ulp::Ipoib, 5).map(|path| path.dlid),
            rig.subnet.lid(5)
        );
    }
}

#[test]
fn a_peer_that_has_moved_or_was_never_known_goes_back_to_the_kernel_within_two_seconds() {
    for (mut rig, begin) in outages() {
        rig.stock(CM, 3);
        rig.subnet.move_host(3);
        begin(&mut rig);
        rig.run(2_000);
        for host in [4, 3, 3] {
            let sequence = rig.start(CM, host);
            let (path, took) = rig.reply_to(sequence);
            assert!(path.is_none() && took < 2_000, "{host}: {took}");
        }
    }
}

#[test]
fn a_lost_probe_is_repeated_while_the_sa_does_not_answer() {
    for (mut rig, begin) in outages() {
        rig.stock(CM, 3);
        begin(&mut rig);
        rig.run(2_000);
        rig.subnet.mute.insert(3);
        let sequence = rig.start(CM, 3);
        while rig.probed.is_empty() {
            rig.run(1);
        }
        rig.subnet.mute.clear();
        assert!(rig.reply_to(sequence).0.is_some());
    }
}

#[test]
fn an_address_handle_that_its_peer_confirms_is_never_stale() {
    for (mut rig, begin) in outages() {
        let watch = rig.watch(to(3));
        rig.resolved(to(4));
        begin(&mut rig);
        for _ in 0..12 {
            rig.run(HOUR / 6);
            assert!(!rig.resolved(to(4)).stale);
        }
        let mut told = rig.owners.watches[&watch].told.iter();
        assert!(told.all(|news| news.is_ok_and(|found| !found.stale)));
    }
}

#[test]
fn the_sas_policy_counts_again_as_soon_as_it_answers() {
    let mut rig = Rig::with_qos();
    let watch = rig.watch(to(4));
    let old = rig.stock(CM, 3).unwrap().sl;
    rig.subnet.sm = Sm::Dead;
    rig.run(HOUR);
    assert_eq!(rig.stock(CM, 3).unwrap().sl, old);
    let watched = rig.last_told(watch).unwrap().path.sl;
    rig.subnet.change_policy();
    rig.subnet.sm = Sm::Running;
    rig.run(5_000);
    assert_ne!(rig.stock(CM, 3).unwrap().sl, old);
    rig.run(100);
    assert_ne!(rig.last_told(watch).unwrap().path.sl, watched);
}

#[test]
fn dead_peers_do_not_stand_before_a_live_one() {
    let mut rig = Rig::settled(Subnet::new(1_000), Config::DEFAULT);
    rig.prefetch(Scope::default(), 0);
    rig.subnet.mute.extend(4..1_000);
    rig.subnet.sm = Sm::Dead;
    for _ in 0..5 {
        rig.run(2_000);
        (4..1_000).for_each(|host| _ = rig.start(CM, host));
    }
    assert!(rig.stock(CM, 3).is_some());
}

#[test]
fn a_peer_that_rebooted_under_a_ulps_retries_is_still_known() {
    for (mut rig, begin) in outages() {
        rig.stock(CM, 7);
        rig.subnet.hosts = 6;
        for _ in 0..3 {
            rig.run(10_000);
            assert_eq!(rig.stock(CM, 7), None);
        }
        rig.subnet.hosts = 8;
        rig.run(10_000);
        assert_eq!(rig.stock(CM, 7), None, "the kernel's client connects");
        rig.run(HOUR);
        begin(&mut rig);
        assert!(rig.stock(CM, 7).is_some());
    }
}

#[test]
fn an_sa_that_was_slow_before_it_fell_silent_does_not_delay_known_peers() {
    for sm in [Sm::Dead, Sm::Silent] {
        let mut rig = Rig::with_qos();
        rig.link.latency = Millis(4_000);
        assert!(rig.ask(twin(4), 60_000).is_ok());
        assert!(rig.stock(CM, 3).is_some());
        rig.subnet.sm = sm;
        rig.link.latency = Millis(1);
        rig.run(120_000);
        let sequence = rig.start(CM, 3);
        let (path, took) = rig.reply_to(sequence);
        assert!(path.is_some() && took <= 510, "{sm:?}: {took}");
    }
}
