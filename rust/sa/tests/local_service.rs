// SPDX-License-Identifier: GPL-2.0

//! The messages and the decisions of the local service.

use crate::fabric::{gid, path_to};
use proptest::prelude::*;
use sa::{
    cache::{Attempt, Caller},
    engine::Contact,
    local_service::*,
    record::{Mask, PathRecord as Path, Record},
    time::{Instant, Millis},
    Gid, Guid, PKey,
};
use zerocopy::IntoBytes;

const SERVICE_ID: (u16, &[u8]) = (3, &0x0106_1d2f_u64.to_ne_bytes());
const DGID: (u16, &[u8]) = (4, b"\xfe\x80\0\0\0\0\0\0\0\0\0\0\0\0\0\x07");
const SGID: (u16, &[u8]) = (5, b"\xfe\x80\0\0\0\0\0\0\0\0\0\0\0\0\0\x02");
const TCLASS: (u16, &[u8]) = (6, &[0x60]);
const PKEY: (u16, &[u8]) = (7, &0x8001_u16.to_ne_bytes());
const QOS_CLASS: (u16, &[u8]) = (8, &0x1005_u16.to_ne_bytes());

/// Lays out an offer as `ib_nl_make_request()` does.
fn offer(reversible: bool, attributes: &[(u16, &[u8])]) -> Vec<u8> {
    let mut bytes = [0, 0x0001_1000, 77, 0u32].as_bytes().to_vec();
    bytes.extend(b"mlx5_0");
    bytes.resize(16 + 64, 0);
    bytes.extend([2, u8::from(!reversible), 0, 0]);
    for (kind, value) in attributes {
        bytes.extend([4 + value.len() as u16, kind | (1 << 13)].as_bytes());
        bytes.extend(*value);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    let len = bytes.len() as u32;
    bytes[..4].copy_from_slice(&len.to_ne_bytes());
    bytes
}

fn query_in(bytes: &[u8]) -> Option<PathQuery> {
    match Offer::parse(bytes) {
        Some(Offer::Path {
            sequence: 77,
            query,
        }) => query,
        other => panic!("{other:?}"),
    }
}

fn question_in(bytes: &[u8]) -> Option<(Path, Mask)> {
    query_in(bytes)?.question
}

#[test]
fn an_offer_gives_the_request_that_the_kernel_would_send() {
    let cm = query_in(&offer(true, &[SERVICE_ID, DGID, SGID, PKEY, QOS_CLASS])).unwrap();
    assert_eq!((&cm.device[..7], cm.port), (&b"mlx5_0\0"[..], 2));
    let expected = Path {
        service_id: 0x0106_1d2f,
        dgid: Gid::new(0xfe80 << 48, Guid(7)),
        sgid: Gid::new(0xfe80 << 48, Guid(2)),
        pkey: PKey(0x8001),
        qos_class: 5,
        reversible: true,
        numb_path: 1,
        ..Path::default()
    };
    assert_eq!(cm.question, Some((expected, Mask(0x780f))));

    let (ipoib, mask) = question_in(&offer(false, &[DGID, SGID, TCLASS, PKEY])).unwrap();
    assert_eq!((mask.0, ipoib.traffic_class), (0x340c, 0x60));
    assert_eq!(Caller::of(mask), Caller::Datagram);
    let (srp, mask) = question_in(&offer(false, &[SERVICE_ID, DGID, SGID, PKEY])).unwrap();
    assert_eq!((mask.0, srp.reversible), (0x300f, false));
    assert_eq!(Caller::of(mask), Caller::Connection);
    let (_, ipv6) = question_in(&offer(true, &[SERVICE_ID, DGID, SGID, TCLASS, PKEY])).unwrap();
    assert_eq!((ipv6.0, Caller::of(ipv6)), (0x3c0f, Caller::Connection));
}

#[test]
fn what_may_not_be_the_whole_question_is_declined() {
    let group = (4, &[0xff; 16][..]);
    for attributes in [
        &[SGID, TCLASS, PKEY][..],
        &[DGID, SGID],
        &[DGID, SGID, TCLASS, PKEY, (12, &[0; 4])],
        &[DGID, SGID, TCLASS, (7, &[0; 4])],
        &[group, SGID, TCLASS, PKEY],
    ] {
        assert_eq!(
            question_in(&offer(false, attributes)),
            None,
            "{attributes:?}"
        );
    }
    let whole = offer(true, &[SERVICE_ID, DGID, SGID, PKEY, QOS_CLASS]);
    assert!(whole.len() <= LONGEST_OFFER);
    (16..whole.len()).for_each(|len| assert_eq!(query_in(&whole[..len]), None));
}

#[test]
fn only_requests_of_the_local_service_are_offers() {
    let header = |kind: u32, flags: u32| Offer::parse([16, (flags << 16) | kind, 1, 0].as_bytes());
    assert_eq!(header(0x1002, 1), Some(Offer::Gateway));
    assert_eq!([header(0x1000, 0), header(2, 1)], [None, None]);
}

#[test]
fn replies_have_the_layout_of_rdma_netlink_h() {
    let head = [92, 0x1000, 9, 0, (1 << 16) | 76, 0x2b, 0u32];
    let expected = [head.as_bytes(), path_to(3).emit().as_bytes()].concat();
    assert_eq!(Answer::new(9, &path_to(3)).as_bytes(), expected);
    assert_eq!(
        Decline::new(9).as_bytes(),
        [16, 0x0100_1000, 9, 0u32].as_bytes()
    );
    let timeout = [24, 0x0001_1001, 0, 0, (2 << 16) | 8, 2000u32];
    assert_eq!(SetTimeout::new(Millis(2000)).as_bytes(), timeout.as_bytes());
}

#[test]
fn another_listener_goes_first_and_is_looked_for_only_while_the_service_is_on() {
    let (role, now) = (Role::default(), Instant(5));
    assert_eq!(role.decide(true, false, now), (Server::Ibsa, None));
    assert_eq!(role.decide(false, false, now), (Server::Off, None));
    assert_eq!(role.decide(false, true, now), (Server::Other, None));
    assert_eq!(
        role.decide(true, true, now),
        (Server::Other, Some(Instant(2_005)))
    );
}

#[test]
fn a_pause_ends_by_itself_or_by_the_switch() {
    let (mut role, end) = (Role::default(), Instant(60_005));
    role.pause(Instant(5));
    assert_eq!(
        role.decide(true, false, Instant(6)),
        (Server::Paused, Some(end))
    );
    assert_eq!(role.decide(true, false, end).0, Server::Ibsa);
    role.resume();
    assert_eq!(role.decide(true, false, Instant(6)).0, Server::Ibsa);
}

#[test]
fn the_kernel_never_times_a_query_out_and_gets_its_own_wait_back() {
    let (mut wait, since) = (KernelWait::default(), Instant(100));
    assert_eq!(wait.review(Some(since), since), None);
    let (mut now, mut expiry) = (since, since.after(KernelWait::DEFAULT));
    while !KernelWait::abandons(since, now) {
        now = wait.deadline(since);
        assert!(now < expiry);
        expiry = since.after(wait.review(Some(since), now).unwrap());
        // The kernel's timer is never further off than by default.
        assert!(expiry <= now.after(KernelWait::DEFAULT));
    }
    assert_eq!(wait.review(None, now), Some(KernelWait::DEFAULT));
    assert_eq!(wait.review(None, now), None);
}

#[test]
fn the_kernels_wait_does_not_shrink_under_a_younger_query() {
    let mut wait = KernelWait::default();
    let (first, second) = (Some(Instant(0)), Some(Instant(1_200)));
    assert_eq!(wait.review(first, Instant(1_000)), Some(Millis(3_000)));
    assert_eq!(wait.review(second, Instant(1_500)), None);
    assert_eq!(wait.deadline(Instant(1_200)), Instant(3_200));
    assert_eq!(wait.review(second, Instant(3_200)), Some(Millis(4_000)));
    assert_eq!(wait.review(None, Instant(3_300)), Some(KernelWait::DEFAULT));
}

#[test]
fn a_refused_destination_is_remembered_for_a_minute() {
    let mut unreachable = Unreachable::default();
    let to = |peer| Path {
        dgid: gid(peer),
        ..path_to(3)
    };
    unreachable.note(&to(9), Instant(1_000));
    assert!(unreachable.contains(&to(9), Instant(60_999)));
    assert!(!unreachable.contains(&to(9), Instant(61_000)));
    assert!((10..2_000).all(|peer| !unreachable.contains(&to(peer), Instant(1_000))));
}

#[test]
fn only_a_whole_timeout_makes_the_service_stand_aside_and_then_it_probes() {
    assert!(Silence::after_timeout(Contact::Answering).is_none());
    let mut silence = Silence::after_timeout(Contact::Silent).unwrap();
    let verdicts = [1, 4_000, 4_001].map(|now| silence.judge(Contact::Silent, Instant(now)));
    let probe = Verdict::DeclineAndProbe;
    assert_eq!(verdicts, [probe, Verdict::Decline, probe]);
    assert_eq!(
        silence.judge(Contact::Answering, Instant(4_002)),
        Verdict::Ask
    );
}

#[test]
fn an_attempt_is_retried_within_two_minutes_wherever_the_count_wraps() {
    for start in [0, 1 << 25, (1 << 26) - 50_000, 1 << 40] {
        let retried = |later| Attempt::at(Instant(start)).is_retried_at(Instant(start + later));
        assert_eq!([0, 120_000, 126_000].map(retried), [true, true, false]);
        assert!(!Attempt::default().is_retried_at(Instant(start)));
    }
}

proptest! {
    #[test]
    fn a_damaged_offer_never_panics(changes in prop::collection::vec((0..152usize, any::<u8>()), 0..8)) {
        let mut bytes = offer(true, &[SERVICE_ID, DGID, SGID, PKEY, QOS_CLASS]);
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        if let Some(Offer::Path { query: Some(PathQuery { question: Some((_, mask)), .. }), .. }) = Offer::parse(&bytes) {
            prop_assert!(mask.has(Path::DGID) && mask.has(Path::SGID));
        }
    }
}
