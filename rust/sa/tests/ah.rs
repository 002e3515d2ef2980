// SPDX-License-Identifier: GPL-2.0

//! From records to address handles, and from a port to its SA.

use crate::fabric::{gid, path_to, port, OWN, SM};
use sa::{
    ah::*,
    cache::{Address, BaseGuid, Destination},
    port::Snapshot,
    record::*,
    *,
};

fn attributes(record: PathRecord, lmc: u8, grh_required: bool) -> Attributes {
    Attributes::from_path(
        &(&record).into(),
        Sender {
            lmc: Lmc::new(lmc),
            grh_required,
        },
    )
}

#[test]
fn any_hop_limit_above_zero_gives_a_grh() {
    let grh = |hop_limit| {
        attributes(
            PathRecord {
                hop_limit,
                ..path_to(3)
            },
            0,
            false,
        )
        .grh
    };
    assert_eq!(
        [0, 1, 255].map(|limit| grh(limit).map(|grh| grh.hop_limit)),
        [None, Some(1), Some(255)]
    );
}

#[test]
fn a_port_that_requires_a_grh_gets_one_and_finds_the_sa_at_the_well_known_guid() {
    let grh = attributes(path_to(3), 0, true).grh.unwrap();
    assert_eq!((grh.dgid, grh.sgid, grh.hop_limit), (gid(3), OWN, 0));
    let sa = Snapshot {
        grh_required: true,
        ..port(SM)
    }
    .sa()
    .unwrap();
    assert_eq!(
        sa.gid,
        Some(Gid::new(OWN.prefix, Guid(0x0200_0000_0000_0002)))
    );
    assert_eq!(port(SM).sa().unwrap().gid, None);
}

#[test]
fn path_bits_are_the_low_bits_of_the_slid_under_the_lmc() {
    for (lmc, path_bits) in [(0, 0), (2, 3), (7, 0x13)] {
        let next_hop = attributes(
            PathRecord {
                slid: Lid(0x0113),
                ..path_to(3)
            },
            lmc,
            false,
        )
        .next_hop;
        assert_eq!(
            next_hop,
            NextHop::Lid {
                dlid: 12,
                path_bits,
                make_grd: false
            }
        );
    }
}

#[test]
fn opa_keeps_32_bit_lids_and_ethernet_always_has_a_grh() {
    let over = |link| {
        Attributes::from_path(
            &Path {
                link,
                ..(&path_to(3)).into()
            },
            Sender::default(),
        )
    };
    for (dlid, make_grd) in [(0x12_3456, false), (0xffff, true)] {
        assert_eq!(
            over(Link::Opa { dlid, slid: 1 }).next_hop,
            NextHop::Lid {
                dlid,
                path_bits: 0,
                make_grd
            }
        );
    }
    let roce = over(Link::Ethernet { dmac: [2; 6] });
    assert_eq!(
        (roce.next_hop, roce.grh.is_some()),
        (NextHop::Mac([2; 6]), true)
    );
}

#[test]
fn a_member_sends_to_the_mlid_and_the_mgid() {
    let member = McMemberRecord {
        mgid: gid(9),
        port_gid: OWN,
        mlid: Lid(0xc001),
        sl: 3,
        ..Default::default()
    };
    let Attributes {
        next_hop, sl, grh, ..
    } = Attributes::from_member(&member);
    assert_eq!(
        (next_hop, sl),
        (
            NextHop::Lid {
                dlid: 0xc001,
                path_bits: 0,
                make_grd: false
            },
            3
        )
    );
    assert_eq!(grh.map(|grh| (grh.dgid, grh.sgid)), Some((gid(9), OWN)));
}

#[test]
fn an_alias_at_either_end_implies_a_grh() {
    let plain = Destination::new(Address::Gid(gid(3)));
    let global = |to: Destination, path, base_guid| {
        let (near, far) = (BaseGuid(OWN.guid), BaseGuid(base_guid));
        to.attributes(&path, sa::cache::EndGuids { near, far }, &port(SM))
            .map(|ah| ah.grh.is_some())
    };
    assert_eq!(global(plain, path_to(3), gid(3).guid), Some(false));
    assert_eq!(global(plain, path_to(3), gid(4).guid), Some(true));
    assert_eq!(global(plain, path_to(3), Guid(0)), None);
    assert_eq!(
        global(plain, path_to(3), BaseGuid::UNAVAILABLE.0),
        Some(true)
    );
    let by_lid = Destination::new(Address::Lid(path_to(3).dlid));
    assert_eq!(global(by_lid, path_to(3), Guid(0)), Some(false));
    assert_eq!(
        global(
            plain,
            PathRecord {
                sgid: gid(9),
                ..path_to(3)
            },
            Guid(0)
        ),
        Some(true)
    );
    assert_eq!(
        global(
            Destination {
                force_grh: true,
                ..plain
            },
            path_to(3),
            Guid(0)
        ),
        Some(true)
    );
}

#[test]
fn only_an_active_port_with_a_unicast_sm_lid_has_an_sa() {
    for lid in [0, 0xc000, 0xffff] {
        assert_eq!(port(Lid(lid)).sa(), Err(Error::NoSubnetManager));
    }
    assert_eq!(port(Lid(0xbfff)).sa().unwrap().lid, Lid(0xbfff));
    assert_eq!(
        Snapshot {
            active: false,
            ..port(SM)
        }
        .sa(),
        Err(Error::PortDown)
    );
}
