// SPDX-License-Identifier: GPL-2.0

//! Virtual functions, routers, prefixes, routing engines and unusual ports.

use super::*;
use crate::fabric::{port, SM};
use sa::{client::NoticeState, record::ClassPortInfo, Error, Lid, PKey, Status};

fn function() -> Rig {
    let mut subnet = Subnet::new(8);
    subnet.function = true;
    Rig::settled(subnet, SUBSCRIBING)
}

#[test]
fn by_default_a_port_subscribes_to_nothing() {
    assert_eq!(Rig::small().sent(Attribute::INFORM_INFO), 0);
}

#[test]
fn every_path_from_a_virtual_function_has_a_grh() {
    let mut rig = function();
    for to in [to(3), Destination::new(Address::Lid(Lid(16)))] {
        assert!(rig.resolved(to).attributes.grh.is_some());
    }
}

#[test]
fn a_virtual_function_writes_no_alias_and_neither_subscribes_nor_unsubscribes() {
    let mut rig = function();
    let refusal = rig.ask(Command::AddAlias(gid(0x1002).guid), 1_000).err();
    assert_eq!(
        (refusal, rig.client.notices()),
        (Some(Failure::Unsupported), NoticeState::Unavailable)
    );
    rig.handle(sa::client::Event::Leaving);
    rig.run(1_000);
    assert_eq!(rig.sent(Attribute::INFORM_INFO), 0);
}

#[test]
fn a_virtual_function_that_the_sa_will_not_tell_of_harms_no_neighbour() {
    for grh_required in [true, false] {
        let mut subnet = Subnet::new(8);
        (subnet.function, subnet.locked, subnet.grh_required) = (true, true, grh_required);
        let mut rig = Rig::settled(subnet, SUBSCRIBING);
        rig.run(10_000);
        let refusal = rig.ask(Command::AddAlias(gid(0x1002).guid), 5_000).err();
        assert_eq!(refusal == Some(Failure::Unsupported), grh_required);
        let asked = rig.sent(Attribute::INFORM_INFO);
        rig.handle(sa::client::Event::Leaving);
        rig.run(1_000);
        assert_eq!(
            (asked == 0, rig.sent(Attribute::INFORM_INFO)),
            (grh_required, asked)
        );
    }
}

#[test]
fn a_guid_in_another_subnet_is_not_the_local_port_with_that_guid() {
    let mut rig = Rig::small();
    let remote = Gid::new(Subnet::REMOTE, gid(3).guid);
    assert!(rig.ask(Command::Lookup(to(3).address), 1_000).is_ok());
    let id = rig.submit(Command::Lookup(Address::Gid(remote)), 1_000);
    assert_eq!(
        rig.answer(id).err(),
        Some(Error::Refused(Status::NO_RECORDS).into())
    );
    let found = rig.paths(multipath(&[OWN], &[gid(3), remote], Choice::Each(1)));
    let hops = found.iter().map(|found| found.resolution.unwrap());
    assert!(hops
        .map(|hop| (hop.path.dlid, hop.attributes.grh.is_some()))
        .eq([(Lid(12), false), (Lid(4), true)]));
}

#[test]
fn watches_aliases_and_memberships_follow_a_change_of_prefix() {
    let mut subnet = Subnet::new(8);
    subnet.prefix = 0xfec0 << 48;
    let mut rig = Rig::settled(subnet, Config::DEFAULT);
    let watch = rig.watch(Destination::new(Address::Gid(rig.subnet.gid(3))));
    assert!(rig.ask(Command::AddAlias(gid(0x1002).guid), 1_000).is_ok());
    let join = sa::multicast::Join::new(crate::model::mgid(0)).or_create(1, PKey::DEFAULT);
    let member = rig.join(join.source(rig.subnet.gid(0x1002)));
    rig.run(1_000);
    rig.subnet.prefix += 1;
    rig.subnet.fail_over();
    rig.port_event();
    rig.run(5_000);
    assert_eq!(rig.last_told(watch).unwrap().path.dgid, rig.subnet.gid(3));
    assert_eq!(rig.group(member).unwrap().port_gid, rig.subnet.gid(0x1002));
}

#[test]
fn a_failover_search_finds_the_routable_pairs_with_the_sl_of_a_path_record() {
    let mut rig = Rig::small();
    let sl = rig.resolved(to(3)).path.sl;
    for destinations in [[gid(3), gid(4)], [gid(99), gid(4)]] {
        let pair = rig.paths(multipath(&[OWN, gid(5)], &destinations, Choice::Failover));
        assert!(pair
            .iter()
            .map(|found| found.path.map(|path| path.sl))
            .eq([Ok(sl); 2]));
        assert_ne!(pair[0].source, pair[1].source);
    }
}

#[test]
fn a_port_without_the_default_p_key_sends_from_index_0() {
    let sa = port(SM).sa().unwrap();
    assert_eq!(
        [None, Some(3)].map(|found| sa.pkey_index(found)),
        [Some(0), Some(3)]
    );
}

#[test]
fn a_redirection_that_needs_another_q_key_is_an_error() {
    let follows = |redirect_qkey| {
        let info = ClassPortInfo {
            redirect_qpn: 7,
            redirect_qkey,
            ..Default::default()
        };
        port(SM).sa().unwrap().redirected(&info).is_ok()
    };
    assert_eq!([0x8001_0000, 0x1234].map(follows), [true, false]);
}
