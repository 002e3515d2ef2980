// SPDX-License-Identifier: GPL-2.0

//! Records, rates and MAD framing, against bytes laid out from the specification's offsets.

use crate::{
    fabric::{gid, path_to, reply, OWN},
    port_records::{assert_golden, layout},
};
use sa::{
    cache::{Address, Scope},
    mad::*,
    record::*,
    *,
};
use zerocopy::IntoBytes;

const A: [u8; 16] = *b"0123456789abcdef";
const B: [u8; 16] = *b"ghijklmnopqrstuv";

#[test]
fn path_record_matches_its_wire_bytes() {
    let record = PathRecord {
        service_id: 0x0102_0304_0506_0708,
        dgid: Gid::from_bytes(A),
        sgid: Gid::from_bytes(B),
        dlid: Lid(0x1122),
        slid: Lid(0x3344),
        raw_traffic: true,
        flow_label: 0xabcde,
        hop_limit: 0x40,
        traffic_class: 0x55,
        reversible: true,
        numb_path: 5,
        pkey: PKey(0x82b4),
        qos_class: 0x123,
        sl: 9,
        mtu_selector: Selector::Exactly,
        mtu: Mtu(5),
        rate_selector: Selector::Less,
        rate: Rate(16),
        packet_lifetime_selector: Selector::Best,
        packet_lifetime: 18,
        preference: 7,
    };
    let rest = b"\x11\x22\x33\x44\x8a\xbc\xde\x40\x55\x85\x82\xb4\x12\x39\x85\x50\xd2\x07";
    assert_golden(
        record,
        &layout(
            64,
            &[
                (0, &[1, 2, 3, 4, 5, 6, 7, 8]),
                (8, &A),
                (24, &B),
                (40, rest),
            ],
        ),
    );
}

#[test]
fn mcmember_record_matches_its_wire_bytes() {
    let record = McMemberRecord {
        mgid: Gid::from_bytes(A),
        port_gid: Gid::from_bytes(B),
        qkey: 0x0b1b,
        mlid: Lid(0xc001),
        mtu_selector: Selector::Exactly,
        mtu: Mtu(4),
        traffic_class: 0x55,
        pkey: PKey(0x8002),
        rate_selector: Selector::Less,
        rate: Rate(3),
        packet_lifetime_selector: Selector::Best,
        packet_lifetime: 18,
        sl: 9,
        flow_label: 0xabcde,
        hop_limit: 0x40,
        scope: 2,
        join_state: 8,
        proxy_join: true,
    };
    let rest = b"\0\0\x0b\x1b\xc0\x01\x84\x55\x80\x02\x43\xd2\x9a\xbc\xde\x40\x28\x80";
    assert_golden(record, &layout(52, &[(0, &A), (16, &B), (32, rest)]));
}

#[test]
fn class_port_info_matches_its_wire_bytes() {
    let record = ClassPortInfo {
        base_version: 1,
        class_version: 2,
        capabilities: 0x0400,
        capabilities2: 2,
        response_time: 16,
        redirect_gid: Gid::from_bytes(A),
        redirect_traffic_class: 0x55,
        redirect_sl: 9,
        redirect_flow_label: 0xabcde,
        redirect_lid: Lid(0x1122),
        redirect_pkey: PKey(0x8002),
        redirect_qpn: 0x01_0203,
        redirect_qkey: 0x8001_0000,
    };
    let rest = b"\x55\x9a\xbc\xde\x11\x22\x80\x02\0\x01\x02\x03\x80\x01\0\0";
    assert_golden(
        record,
        &layout(
            72,
            &[(0, &[1, 2, 4, 0, 0, 0, 0, 0x50]), (8, &A), (24, rest)],
        ),
    );
    assert!(record.has_multipath() && record.has_qos());
    let others = ClassPortInfo {
        capabilities: !0x0400,
        capabilities2: !2,
        ..record
    };
    assert!(!others.has_multipath() && !others.has_qos());
}

#[test]
fn notice_matches_its_wire_bytes() {
    let bytes = layout(
        80,
        &[
            (0, b"\x83\0\0\x04\0\x41\x11\x22\x80\x01"),
            (16, &A),
            (64, &B),
        ],
    );
    let record = Notice {
        is_generic: true,
        severity: 3,
        producer: 4,
        trap: Trap::PORT_WENT,
        issuer_lid: Lid(0x1122),
        toggle_count: 0x8001,
        details: bytes[10..64].try_into().unwrap(),
        issuer_gid: Gid::from_bytes(B),
    };
    assert_golden(record, &bytes);
    assert_eq!(record.subject(), Some(Gid::from_bytes(A)));
}

#[test]
fn a_subscription_matches_any_issuer_and_names_qp_1() {
    let rest = b"\xff\xff\0\0\0\0\x01\x01\xff\xff\0\x40\0\0\x01\x12\0\xff\xff\xff";
    assert_golden(
        InformInfo::any_issuer(Trap::PORT_CAME, true),
        &layout(36, &[(16, rest)]),
    );
}

#[test]
fn a_multipath_request_matches_its_wire_bytes_and_travels_as_rmpp() {
    let scope = Scope {
        source: None,
        pkey: Some(PKey(0x8002)),
        service_id: Some(0x0102_0304_0506_0708),
        qos_class: Some(0x123),
    };
    let (sources, destinations) = (&[Gid::from_bytes(A)], &[Gid::from_bytes(B); 2]);
    let request = MultiPathRecord {
        sources,
        destinations,
        numb_path: 5,
        scope,
    }
    .request()
    .unwrap();
    let fixed = b"\x05\x80\x02\x12\x30\0\0\0\x01\0\x01\x02\x02\x03\x04\x05\x06\x07\x08";
    assert_eq!(
        request.data(),
        layout(72, &[(5, fixed), (24, &A), (40, &B), (56, &B)])
    );
    let header = [
        (0, &[1, 3, 2, 0x14][..]),
        (15, &[7, 0, 0x3a]),
        (24, &[1, 1, 1]),
        (45, &[9]),
        (53, &[0x39, 0x01, 0xc0]),
    ];
    assert_eq!(request.header(7).as_bytes(), layout(56, &header));
    assert!(MultiPathRecord {
        sources,
        destinations: &[OWN; 11],
        numb_path: 1,
        scope
    }
    .request()
    .is_none());
}

#[test]
fn a_path_query_has_the_header_of_a_get() {
    let request = Scope::default().request(OWN, Some(Address::Gid(gid(3))));
    let header = [
        (0, &[1, 3, 2, 1][..]),
        (14, &[1, 2, 0, 0x35]),
        (54, &[0x10, 0x0c]),
    ];
    assert_eq!(request.header(0x102).as_bytes(), layout(56, &header));
}

#[test]
fn a_reply_of_another_version_class_method_or_attribute_is_malformed() {
    let request = Scope::default().request(OWN, Some(Address::Gid(gid(3))));
    let good = reply(&request, Status::OK, &[path_to(3)]);
    let parse = |mad: &[u8]| Reply::parse(&request, mad)?.record::<PathRecord>();
    assert_eq!(parse(&good), Ok(path_to(3)));
    for offset in [0, 1, 2, 3, 16, 17] {
        let mut mad = good.clone();
        mad[offset] ^= 4;
        assert_eq!(parse(&mad), Err(Error::Malformed), "offset {offset}");
    }
    assert!((0..120).all(|len| parse(&good[..len]) == Err(Error::Malformed)));
    assert_eq!(parse(&[good, vec![0]].concat()), Err(Error::Oversized));
}

#[test]
fn a_table_has_whole_records_or_none() {
    let request = Scope::default().request(OWN, None);
    let count = |mad: &[u8]| {
        Ok(Reply::parse(&request, mad)?
            .records::<PathRecord>()?
            .count())
    };
    let mut mad = reply(&request, Status::OK, &[path_to(3); 5]);
    assert_eq!(count(&mad), Ok(5));
    assert_eq!(
        count(&reply::<PathRecord>(&request, Status::OK, &[])),
        Ok(0)
    );
    assert_eq!(count(&mad[..mad.len() - 1]), Err(Error::Malformed));
    for offset in [0, 4] {
        mad[45] = offset;
        assert_eq!(count(&mad), Err(Error::Malformed));
    }
}

#[test]
fn rates_compare_by_speed_and_an_unknown_code_passes_through() {
    assert_eq!(Rate(11).compare(Rate(3)), Some(std::cmp::Ordering::Greater));
    assert_eq!(Rate(4).compare(Rate(5)), Some(std::cmp::Ordering::Greater));
    assert_eq!(
        [23, 24, 25].map(|code| Rate(code).mbps().unwrap() / 1000),
        [800, 1200, 1600]
    );
    assert!((2..=25).all(|code| Rate::from_mbps(Rate(code).mbps().unwrap()) == Some(Rate(code))));
    assert_eq!((Rate(40).mbps(), Rate(40).compare(Rate(3))), (None, None));
    let path = PathRecord {
        rate: Rate(40),
        ..path_to(3)
    };
    assert_eq!(PathRecord::read(path.emit().as_bytes()), Some(path));
}

#[test]
fn mtu_codes_run_from_256_to_4096_bytes() {
    assert_eq!(
        [0, 1, 5, 6].map(|code| Mtu(code).bytes()),
        [None, Some(256), Some(4096), None]
    );
    assert_eq!([2048, 1500].map(Mtu::from_bytes), [Some(Mtu(4)), None]);
}
