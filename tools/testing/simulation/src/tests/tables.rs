// SPDX-License-Identifier: GPL-2.0

//! A table answers a large burst, delays nobody, and does not hurt the SM.

use super::*;
use crate::model::Dice;
use std::ops::Range;

/// Asks for all `hosts` at once. Returns the requests, the tables among them, and how
/// long the slowest query took.
fn burst(rig: &mut Rig, ulp: Ulp, hosts: Range<u16>) -> (u64, u64, u32) {
    let (tables, mut longest) = (rig.tables, 0);
    let (requests, _) = rig.cost(|rig| {
        let all: Vec<_> = hosts.map(|host| (host, rig.start(ulp, host))).collect();
        for (host, sequence) in all {
            let (path, took) = rig.reply_to(sequence);
            assert_eq!(path.map(|path| path.dlid), rig.subnet.lid(host));
            longest = longest.max(took);
        }
    });
    rig.run(1_000);
    (requests, rig.tables - tables, longest)
}

fn subnet(hosts: u16) -> Rig {
    Rig::settled(Subnet::new(hosts), Config::DEFAULT)
}

#[test]
fn a_burst_to_most_of_the_subnet_gets_one_table() {
    for ulp in STOCK {
        // Two of the hosts do not exist.
        let (requests, tables, _) = burst(&mut subnet(4_000), ulp, 3..4_003);
        assert!(tables == 1 && requests < 1_500, "{requests}");
    }
}

#[test]
fn a_burst_to_a_small_part_of_the_subnet_gets_none_however_low_its_lids() {
    for peers in [32, 128, 300, 600] {
        let (requests, tables, _) = burst(&mut subnet(4_000), CM, 3..3 + peers);
        assert!(
            tables == 0 && requests <= u64::from(peers) + 3,
            "{peers}: {requests}"
        );
    }
}

#[test]
fn a_table_that_the_sa_ignores_delays_nobody_and_is_not_asked_for_again() {
    let mut locked = subnet(4_000);
    locked.subnet.locked = true;
    let (_, tables, took) = burst(&mut locked, CM, 3..4_000);
    assert!(tables == 1 && took <= 4_000 / 127 + 2, "{took}");
    for (has_new_sm, tables) in [(false, 0), (true, 1)] {
        locked.invalidate(None);
        locked.subnet.locked = false;
        if has_new_sm {
            locked.subnet.fail_over();
        }
        locked.port_event();
        locked.run(20_000);
        assert_eq!(burst(&mut locked, CM, 3..4_000).1, tables);
    }
}

#[test]
fn no_table_follows_one_that_answered_nobody() {
    let mut rig = subnet(200);
    // The newest requests go first and earn the table, and the others are for ports that have gone.
    let mut tables = || {
        rig.invalidate(None);
        (1_000..4_000).for_each(|host| _ = rig.start(CM, host));
        burst(&mut rig, CM, 3..100).1
    };
    assert_eq!([tables(), tables()], [1, 0]);
}

#[test]
fn peers_that_have_all_gone_earn_no_table() {
    assert_eq!(burst(&mut subnet(200), CM, 1_000..3_000).1, 0);
}

#[test]
fn with_qos_on_a_burst_gets_no_table() {
    let mut rig = subnet(2_000);
    rig.subnet.qos = true;
    rig.port_event();
    rig.run(1_000);
    assert_eq!(burst(&mut rig, CM, 3..2_000).1, 0);
}

/// The rig's SA refuses to log an error.
#[test]
fn a_burst_in_a_small_partition_gets_a_table_without_its_p_key() {
    let mut rig = subnet(4_000);
    rig.subnet.toggle_partition(7);
    let all: Vec<_> = (3..4_000)
        .map(|host| {
            (
                host,
                rig.request(stock_query(CM, OWN, gid(host), PKey(0x8002)), 0),
            )
        })
        .collect();
    assert!(all
        .into_iter()
        .all(|(host, one)| rig.reply_to(one).0.is_some() == (host != 7)));
    assert!(rig.tables == 1 && rig.probed.len() > 2_000);
}

#[test]
fn with_qos_on_only_a_full_member_can_prefetch_a_partition_and_only_the_default_one() {
    for (pkey, is_limited, works) in [
        (0xffff, false, true),
        (0xffff, true, false),
        (0x8002, false, false),
    ] {
        let mut rig = Rig::with_qos();
        rig.machine.core.borrow_mut().is_limited = is_limited;
        let scope = Scope {
            pkey: Some(PKey(pkey)),
            ..Scope::default()
        };
        let refusal = rig
            .ask(Command::Prefetch(scope, None, Millis(0)), 1_000)
            .err();
        assert_eq!(refusal, (!works).then_some(Failure::Unsupported));
    }
}

#[test]
fn a_table_is_not_asked_for_again_while_the_sa_may_still_have_it_in_its_queue() {
    let mut rig = Rig::small();
    rig.subnet.sm = Sm::Silent;
    let id = rig.submit(Command::Prefetch(Scope::default(), None, Millis(0)), 60_000);
    rig.run(45_000);
    assert_eq!(rig.tables, 1);
    rig.subnet.sm = Sm::Running;
    assert!(rig.answer(id).is_ok() && rig.tables == 2);
}

#[test]
fn hosts_that_start_together_ask_for_their_tables_at_different_times() {
    let mut dice = Dice::new(0);
    let moments = [(); 20].map(|()| {
        let mut rig = Rig::new(
            Subnet::new(4_000),
            Config::DEFAULT,
            dice.below(1 << 32),
            false,
        );
        rig.run(1_000);
        (3..4_000).for_each(|host| _ = rig.start(CM, host));
        (0..100).find(|_| {
            rig.run(1);
            rig.tables > 0
        })
    });
    assert!(
        std::collections::BTreeSet::from(moments).len() >= 4,
        "{moments:?}"
    );
}

#[test]
fn no_table_follows_one_whose_paths_the_sa_had_to_confirm_all_the_same() {
    let mut rig = subnet(2_000);
    rig.subnet.degraded.extend(3..2_000);
    let mut tables = || {
        let before = rig.tables;
        rig.invalidate(None);
        let query = |host| stock_query(CM, OWN, gid(host), PKey(0x8002));
        let all = Vec::from_iter((3..2_000).map(|host| rig.request(query(host), 0)));
        assert!(all.into_iter().all(|one| rig.reply_to(one).0.is_some()));
        rig.run(1_000);
        rig.tables - before
    };
    assert_eq!([tables(), tables()], [1, 0]);
}
