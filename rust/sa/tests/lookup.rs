// SPDX-License-Identifier: GPL-2.0

//! Who is behind a LID or a GUID.

use crate::{
    fabric::{gid, path_to, reply, OWN},
    heap::Heap,
};
use sa::{cache::Address, lookup::*, mad::Reply, record::*, *};

pub fn node(lid: u16) -> NodeRecord {
    NodeRecord {
        lid: Lid(lid),
        port_guid: gid(3).guid,
        local_port: 1,
        node_type: NodeType::ADAPTER,
        ..Default::default()
    }
}

fn port(lid: u16, lmc: u8) -> PortInfoRecord {
    let mut info = PortInfo::default();
    info.0[8..10].copy_from_slice(&[0xfe, 0x80]);
    info.0[34] = lmc;
    PortInfoRecord {
        lid: Lid(lid),
        port: 1,
        options: 0,
        info,
    }
}

fn identity(lid: u16, lmc: u8) -> Result<Identity, Error> {
    Identity::new(&node(lid), &port(lid, lmc).info)
}

fn step<R: Record>(
    inquiry: &mut Inquiry,
    status: Status,
    records: &[R],
) -> Result<Option<Identity>, Error> {
    let request = inquiry.request(OWN);
    assert_eq!(request.attribute(), R::ATTRIBUTE);
    inquiry.advance(Reply::parse(&request, &reply(&request, status, records)))
}

#[test]
fn a_base_lid_that_no_port_can_have_is_refused() {
    for (lid, lmc) in [(0, 0), (0xffff, 0), (0xc000, 0), (9, 2)] {
        assert_eq!(identity(lid, lmc), Err(Error::Malformed));
    }
    assert_eq!(
        identity(0xbf80, 7).unwrap().lids().last(),
        Some(Lid(0xbfff))
    );
}

#[test]
fn base_8_with_lmc_2_is_found_at_8_to_11_and_nowhere_else() {
    let filed = |key| identity(8, 2).ok().filter(|_| key == Key::Lid(Lid(8)));
    assert!((0..=u16::MAX)
        .filter(|&lid| find(Address::Lid(Lid(lid)), filed).is_some())
        .eq(8..=11));
}

#[test]
fn an_alias_is_found_through_the_lid_of_its_path() {
    let mut inquiry = Inquiry::Node(Address::Gid(gid(77)));
    assert_eq!(
        step::<NodeRecord>(&mut inquiry, Status::NO_RECORDS, &[]),
        Ok(None)
    );
    assert_eq!(step(&mut inquiry, Status::OK, &[path_to(3)]), Ok(None));
    assert_eq!(
        inquiry.request(OWN).record::<NodeRecord>().unwrap().lid,
        Lid(12)
    );
    assert_eq!(step(&mut inquiry, Status::OK, &[node(12)]), Ok(None));
    let found = step(&mut inquiry, Status::OK, &[port(12, 2)])
        .unwrap()
        .unwrap();
    assert_eq!(
        (found.gid, found.base_lid, found.lmc.get()),
        (gid(3), Lid(12), 2)
    );
}

#[test]
fn a_record_about_another_port_is_malformed() {
    for address in [Address::Gid(gid(4)), Address::Lid(Lid(8))] {
        assert_eq!(
            step(&mut Inquiry::Node(address), Status::OK, &[node(12)]),
            Err(Error::Malformed)
        );
    }
    assert_eq!(
        step(&mut Inquiry::Port(node(12)), Status::OK, &[port(16, 2)]),
        Err(Error::Malformed)
    );
}

#[test]
fn a_bulk_fill_reports_each_valid_port_once_and_a_switch_by_port_0() {
    let [for_nodes, for_ports] = [all_nodes(), all_ports()];
    let switch = NodeRecord {
        node_type: NodeType::SWITCH,
        ..node(1)
    };
    let nodes = reply(
        &for_nodes,
        Status::OK,
        &[node(8), node(8), node(0), node(20), switch],
    );
    let ports = [
        port(8, 2),
        port(8, 2),
        port(0, 0),
        port(1, 3),
        PortInfoRecord {
            port: 0,
            ..port(1, 0)
        },
    ];
    let ports = reply(&for_ports, Status::OK, &ports);
    let mut matcher = Matcher::<Heap>::default();
    matcher
        .add_nodes(&Reply::parse(&for_nodes, &nodes).unwrap())
        .unwrap();
    let ports = Reply::parse(&for_ports, &ports).unwrap().records().unwrap();
    let found = ports.filter_map(|port| matcher.identify(&port));
    assert!(found
        .map(|port| (port.base_lid.0, port.lmc.get()))
        .eq([(8, 2), (1, 0)]));
}
