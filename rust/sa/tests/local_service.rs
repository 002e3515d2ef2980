// SPDX-License-Identifier: GPL-2.0

//! The messages and the decisions of the local service.

use crate::{fabric::path_to, parsers::resolve_request};
use sa::{
    cache::Caller,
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

fn question_in(bytes: &[u8]) -> Option<(Path, Mask)> {
    match Message::parse(bytes) {
        Some(Message::Resolve(ResolveRequest {
            sequence: 77,
            query,
        })) => query,
        other => panic!("{other:?}"),
    }
}

fn caller_of(bytes: &[u8]) -> (u64, Caller) {
    let (record, mask) = question_in(bytes).unwrap();
    (mask.0, Caller::of(&record, mask))
}

#[test]
fn a_message_gives_the_request_that_the_kernel_would_send() {
    let cm = resolve_request(true, &[SERVICE_ID, DGID, SGID, PKEY, QOS_CLASS]);
    let port = PortName::of(&cm).unwrap();
    assert_eq!((&port.device[..7], port.number), (&b"mlx5_0\0"[..], 2));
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
    assert_eq!(question_in(&cm), Some((expected, Mask(0x780f))));

    let ipoib = resolve_request(false, &[DGID, SGID, TCLASS, PKEY]);
    assert_eq!(question_in(&ipoib).unwrap().0.traffic_class, 0x60);
    assert_eq!(caller_of(&ipoib), (0x340c, Caller::Datagram));
    let srp = resolve_request(false, &[SERVICE_ID, DGID, SGID, PKEY]);
    assert!(!question_in(&srp).unwrap().0.reversible);
    assert_eq!(caller_of(&srp), (0x300f, Caller::Connection));
    let ipv6 = resolve_request(true, &[SERVICE_ID, DGID, SGID, TCLASS, PKEY]);
    assert_eq!(caller_of(&ipv6), (0x3c0f, Caller::Connection));
}

#[test]
fn the_datagram_service_of_rdma_cm_is_treated_as_ipoib() {
    for port_space in [0x0002_u64, 0x0111, 0x013f] {
        let service = ((port_space << 16) | 4791).to_ne_bytes();
        let udp = resolve_request(true, &[(3, &service), DGID, SGID, PKEY, QOS_CLASS]);
        assert_eq!(caller_of(&udp).1, Caller::Datagram);
    }
}

#[test]
fn what_may_not_be_the_whole_query_is_declined() {
    let group = (4, &[0xff; 16][..]);
    for attributes in [
        &[SGID, TCLASS, PKEY][..],
        &[DGID, SGID],
        &[DGID, SGID, TCLASS, PKEY, (12, &[0; 4])],
        &[DGID, SGID, TCLASS, (7, &[0; 4])],
        &[group, SGID, TCLASS, PKEY],
    ] {
        assert_eq!(
            question_in(&resolve_request(false, attributes)),
            None,
            "{attributes:?}"
        );
    }
    let whole = resolve_request(true, &[SERVICE_ID, DGID, SGID, PKEY, QOS_CLASS]);
    (16..whole.len()).for_each(|len| assert_eq!(question_in(&whole[..len]), None));
}

#[test]
fn only_requests_of_the_local_service_are_read() {
    let header =
        |kind: u32, flags: u32| Message::parse([16, (flags << 16) | kind, 1, 0].as_bytes());
    assert_eq!(header(0x1002, 1), Some(Message::IpResolve));
    assert_eq!([header(0x1000, 0), header(2, 1)], [None, None]);
}

#[test]
fn replies_have_the_layout_of_rdma_netlink_h() {
    let head = [92, 0x1000, 9, 0, (1 << 16) | 76, 0x2b, 0u32];
    let expected = [head.as_bytes(), path_to(3).emit().as_bytes()].concat();
    assert_eq!(
        Reply::to(9, &Disposition::Answer(path_to(3))).as_bytes(),
        expected
    );
    assert_eq!(
        Reply::to(9, &Disposition::Decline).as_bytes(),
        [16, 0x0100_1000, 9, 0u32].as_bytes()
    );
    let timeout = [24, 0x0001_1001, 0, 0, (2 << 16) | 8, 2000u32];
    assert_eq!(
        Reply::set_timeout(Millis(2000)).as_bytes(),
        timeout.as_bytes()
    );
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

/// Reviews a port's extension, and returns the wait that is then set.
fn review(
    wait: &mut KernelWait,
    port: &mut Extension,
    oldest: Option<u64>,
    now: u64,
) -> Option<u32> {
    let before = *port;
    *port = before.review(oldest.map(Instant), Instant(now));
    wait.change(before, *port).map(|wait| wait.0)
}

#[test]
fn the_kernel_never_times_a_query_out_and_gets_its_own_wait_back() {
    let (mut wait, mut port) = Default::default();
    assert_eq!(review(&mut wait, &mut port, Some(100), 100), None);
    let (mut now, mut expiry) = (100, 2_100);
    while now < 60_000 {
        now = port.deadline(Instant(100)).0;
        assert!(now < expiry);
        expiry = 100 + u64::from(review(&mut wait, &mut port, Some(100), now).unwrap());
        // The kernel's timer is never further off than by default.
        assert!(expiry <= now + 2_000);
    }
    assert_eq!(review(&mut wait, &mut port, None, now), Some(2_000));
    assert_eq!(review(&mut wait, &mut port, None, now), None);
}

#[test]
fn the_kernels_wait_does_not_shrink_under_a_younger_query() {
    let (mut wait, mut port) = Default::default();
    assert_eq!(review(&mut wait, &mut port, Some(0), 1_000), Some(3_000));
    assert_eq!(review(&mut wait, &mut port, Some(1_200), 1_500), None);
    assert_eq!(port.deadline(Instant(1_200)), Instant(3_200));
    assert_eq!(
        review(&mut wait, &mut port, Some(1_200), 3_200),
        Some(4_000)
    );
    assert_eq!(review(&mut wait, &mut port, None, 3_300), Some(2_000));
}

#[test]
fn the_kernels_wait_does_not_shrink_while_another_port_needs_it() {
    let (mut wait, mut one, mut other) = Default::default();
    assert_eq!(review(&mut wait, &mut one, Some(0), 2_000), Some(4_000));
    assert_eq!(review(&mut wait, &mut other, Some(1_000), 2_000), None);
    assert_eq!(review(&mut wait, &mut one, None, 2_100), None);
    assert_eq!(review(&mut wait, &mut other, None, 2_200), Some(2_000));
}

#[test]
fn the_kernels_wait_does_not_shrink_under_another_ports_new_query() {
    let (mut wait, mut slow, mut other) = Default::default();
    assert_eq!(review(&mut wait, &mut slow, Some(0), 1_000), Some(3_000));
    assert_eq!(review(&mut wait, &mut other, Some(1_100), 1_100), None);
    assert_eq!(review(&mut wait, &mut slow, None, 1_200), None);
    assert_eq!(review(&mut wait, &mut other, None, 1_300), Some(2_000));
}
