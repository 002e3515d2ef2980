// SPDX-License-Identifier: GPL-2.0

//! Joins, and the schedule of rejoins.

use crate::fabric::{gid, OWN};
use sa::{
    multicast::*,
    record::{Mask, McMemberRecord as Member},
    time::*,
    *,
};

const MGID: Gid = Gid::new(0xff12 << 48, Guid(1));

/// A group at 14 Gb/s that the port is in.
fn group() -> Member {
    Member {
        mgid: MGID,
        port_gid: OWN,
        pkey: PKey(0x82b4),
        rate: Rate(11),
        mtu: Mtu(4),
        join_state: 1,
        ..Member::default()
    }
}

#[test]
fn a_join_defaults_to_full_membership_under_the_base_gid() {
    let (record, mask) = Join::new(MGID).request(OWN, None).unwrap();
    assert_eq!(
        (record.port_gid, record.join_state, mask),
        (OWN, 1, Member::MGID | Member::PORT_GID | Member::JOIN_STATE)
    );
}

#[test]
fn selectors_compare_rates_by_speed_and_not_by_code() {
    let accepts = |(selector, code)| {
        Join::new(MGID)
            .rate(selector, Rate(code))
            .accepts(&group())
            .is_ok()
    };
    let cases = [
        (Selector::Greater, 3),
        (Selector::Greater, 7),
        (Selector::Less, 7),
        (Selector::Exactly, 11),
        (Selector::Exactly, 40),
    ];
    assert_eq!(cases.map(accepts), [true, false, true, true, false]);
    assert_eq!(
        Join::new(MGID)
            .mtu(Selector::Greater, Mtu(4))
            .accepts(&group()),
        Err(JoinError::OutOfRange)
    );
}

#[test]
fn a_value_without_a_selector_is_asked_for_exactly() {
    let (record, mask) = Join::from_record(&group(), Member::MTU)
        .request(OWN, None)
        .unwrap();
    assert!(record.mtu_selector == Selector::Exactly && mask.has(Member::MTU_SELECTOR));
}

#[test]
fn a_joined_group_is_asked_for_with_its_own_values_and_a_limited_pkey_names_its_partition() {
    let join = Join::new(MGID)
        .pkey(PKey(0x02b4))
        .rate(Selector::Less, Rate(7));
    let (record, _) = join.request(OWN, Some(&group())).unwrap();
    assert_eq!(
        (record.pkey, record.rate_selector, record.rate),
        (PKey(0x82b4), Selector::Exactly, Rate(11))
    );
    assert_eq!(join.request(OWN, None).unwrap().0.pkey, PKey(0x82b4));
    assert_eq!(
        join.pkey(PKey(0x82b5)).request(OWN, Some(&group())),
        Err(JoinError::WrongPartition)
    );
}

#[test]
fn a_second_source_is_refused_while_the_first_is_a_member() {
    let join = Join::new(MGID).source(gid(9));
    assert_eq!(
        join.request(OWN, Some(&group())),
        Err(JoinError::SourceInUse)
    );
    assert!(join
        .request(
            OWN,
            Some(&Member {
                join_state: 0,
                ..group()
            })
        )
        .is_ok());
}

#[test]
fn a_join_that_no_sa_could_grant_is_invalid() {
    let join = Join::new(MGID);
    assert_eq!(join.or_create(1, PKey::DEFAULT).validate(), Ok(()));
    for (join, why) in [
        (Join::new(OWN), InvalidJoin::Mgid),
        (join.source(MGID), InvalidJoin::Source),
        (join.state(JoinState(0)), InvalidJoin::JoinState),
        (join.pkey(PKey(0x8000)), InvalidJoin::PKey),
        (join.sl(16), InvalidJoin::Field),
        (join.mtu(Selector::Less, Mtu(6)), InvalidJoin::Field),
        (
            Join::from_record(&group(), Member::RATE_SELECTOR),
            InvalidJoin::Field,
        ),
        (
            Join::from_record(&group(), Mask::bit(17)),
            InvalidJoin::Mask,
        ),
    ] {
        assert_eq!(join.validate(), Err(why));
    }
}

fn joining() -> Rejoin {
    let mut rejoin = Rejoin::new(Jitter::new(0));
    assert!(rejoin.begin(Instant(0)) && !rejoin.begin(Instant(0)));
    rejoin
}

#[test]
fn a_join_that_fails_at_once_is_reported_once_and_retried_ever_more_slowly() {
    let (mut rejoin, mut now) = (joining(), Instant(0));
    for failures in 0..20 {
        assert_eq!(rejoin.failed(JoinError::TimedOut, now), failures == 0);
        let (due, full) = (
            rejoin.deadline().unwrap(),
            Rejoin::FIRST_PAUSE.doubled(failures, Rejoin::LONGEST_PAUSE),
        );
        assert!((full.percent(50)..=full).contains(&due.since(now)));
        assert!(!rejoin.begin(Instant(due.0 - 1)) && rejoin.begin(due));
        now = due;
    }
}

#[test]
fn a_reregister_while_the_port_is_down_rejoins_once_it_is_active() {
    let mut rejoin = joining();
    rejoin.joined();
    assert!(rejoin.failed(JoinError::Reset, Instant(0)));
    for now in [1_000, 2_000] {
        assert!(rejoin.begin(Instant(now)));
        rejoin.failed(JoinError::PortDown, Instant(now));
        assert_eq!(rejoin.deadline(), None);
        rejoin.port_changed(Instant(now));
    }
    assert!(rejoin.begin(Instant(2_000).after(Rejoin::SPREAD)));
}

#[test]
fn a_port_that_comes_up_during_an_attempt_is_not_missed() {
    let mut rejoin = joining();
    rejoin.port_changed(Instant(1));
    rejoin.failed(JoinError::PortDown, Instant(2));
    assert!(rejoin.deadline().is_some());
}
