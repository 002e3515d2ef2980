// SPDX-License-Identifier: GPL-2.0

//! Walking a route: host 1, switches 10 and 11, host 2, each joined by its port 2 to the next one's port 1.

use ibsa_tool::route::*;
use sa::{record::*, Lid};
use std::collections::BTreeMap;

const CHAIN: [u16; 4] = [1, 10, 11, 2];
const EXTENDED: u8 = 0x40;

/// The one-bit codes of a width and of an extended speed, over QDR.
fn port(width: u8, extended: u8) -> PortInfo {
    let mut info = [0; 64];
    (info[22], info[31], info[32], info[35], info[41], info[62]) =
        (EXTENDED, width, 4, 0x40, 5, extended << 4);
    PortInfo(info)
}

struct Chain {
    ports: BTreeMap<(u16, u8), PortInfo>,
    ways_out: BTreeMap<u16, u8>,
    reads: Vec<(u16, u8)>,
}

fn chain() -> Chain {
    let places = [
        (1, 2),
        (10, 0),
        (10, 1),
        (10, 2),
        (11, 0),
        (11, 1),
        (11, 2),
        (2, 1),
    ];
    Chain {
        ports: places.map(|place| (place, port(2, 2))).into(),
        ways_out: [(10, 2), (11, 2)].into(),
        reads: Vec::new(),
    }
}

impl Subnet for Chain {
    type Error = ();

    fn node(&mut self, lid: Lid) -> Result<Option<NodeRecord>, ()> {
        let node_type = if lid.0 >= 10 {
            NodeType::SWITCH
        } else {
            NodeType::ADAPTER
        };
        Ok(Some(NodeRecord {
            lid,
            node_type,
            local_port: if lid.0 == 1 { 2 } else { 1 },
            ..Default::default()
        }))
    }

    fn port(&mut self, lid: Lid, port: u8) -> Result<Option<PortInfo>, ()> {
        self.reads.push((lid.0, port));
        Ok(self.ports.get(&(lid.0, port)).copied())
    }

    fn link(&mut self, from_lid: Lid, from_port: u8) -> Result<Option<LinkRecord>, ()> {
        let position = CHAIN.iter().position(|&lid| lid == from_lid.0).unwrap();
        let to_lid = Lid(CHAIN[if from_port == 2 {
            position + 1
        } else {
            position - 1
        }]);
        Ok(Some(LinkRecord {
            from_lid,
            from_port,
            to_lid,
            to_port: 3 - from_port,
        }))
    }

    fn forwarding(&mut self, lid: Lid, dlid: Lid) -> Result<Option<ForwardingRecord>, ()> {
        Ok(self.ways_out.get(&lid.0).map(|&port| ForwardingRecord {
            ports: [port; 64],
            ..ForwardingRecord::covering(lid, dlid)
        }))
    }
}

fn gbps_after(change: impl FnOnce(&mut Chain)) -> Result<u32, Fault> {
    let mut subnet = chain();
    change(&mut subnet);
    walk(&mut subnet, Lid(1), Lid(2), |_| {})
        .unwrap()
        .map(|limits| limits.link.unwrap().mbps() / 1000)
}

#[test]
fn a_walk_reports_each_hop_and_reads_each_port_once() {
    let (mut subnet, mut hops) = (chain(), Vec::new());
    walk(&mut subnet, Lid(1), Lid(2), |hop| {
        hops.push(hop.to.node.lid.0)
    })
    .unwrap()
    .unwrap();
    assert_eq!(hops, [10, 11, 2]);
    subnet.reads.sort();
    assert!(subnet.reads.iter().eq(subnet.ports.keys()));
}

#[test]
fn widths_run_from_1x_to_12x_and_speeds_up_to_xdr() {
    let mbps = |info: PortInfo| Link::of(&info, &info).map(Link::mbps);
    assert_eq!(
        [1, 16, 2, 4, 8].map(|width| mbps(port(width, 0)).unwrap()),
        [10_000, 20_000, 40_000, 80_000, 120_000]
    );
    assert_eq!(
        [1, 2, 4, 8].map(|speed| mbps(port(2, speed)).unwrap()),
        [56_000, 100_000, 200_000, 400_000]
    );
    let mut xdr = port(2, 8);
    (xdr.0[22], xdr.0[60], xdr.0[56]) = (EXTENDED | 0x80, 0x08, 0x20);
    assert_eq!(mbps(xdr), Some(800_000));
    assert_eq!(mbps(port(3, 0)), None);
}

#[test]
fn a_port_that_the_sm_has_not_activated_passes_nothing() {
    for state in 1..=3 {
        assert_eq!(
            gbps_after(|subnet| subnet.ports.get_mut(&(10, 2)).unwrap().0[32] = state),
            Err(Fault::PortDown(Lid(10), 2))
        );
    }
}

/// A port whose active, enabled and supported widths and extended speeds are these.
fn able(widths: [u8; 3], extended: [u8; 3]) -> PortInfo {
    let mut info = port(widths[0], extended[0]).0;
    (info[29], info[30], info[32], info[35]) = (widths[1], widths[2], 0x74, 0x47);
    (info[63], info[62]) = (extended[1], info[62] | extended[2]);
    PortInfo(info)
}

#[test]
fn a_link_is_degraded_below_what_both_ends_support_unless_both_are_set_so() {
    let could_be = |near: PortInfo, far: PortInfo| {
        Link::could_be([(&near, &near), (&far, &far)]).map(|link| (link.width, link.speed))
    };
    let (full, edr) = ([2, 3, 3], [2, 3, 3]);
    let sound = able(full, edr);
    assert_eq!(could_be(sound, sound), None);
    assert_eq!(could_be(sound, able(full, [2, 7, 7])), None, "EDR to HDR");

    let (narrow, slow) = (able([1, 3, 3], edr), able(full, [0, 3, 3]));
    assert_eq!(could_be(narrow, narrow), Some((4, Speed::Edr)));
    assert_eq!(could_be(slow, slow), Some((4, Speed::Edr)));
    let half = able([16, 19, 19], [4, 7, 7]);
    assert_eq!(could_be(half, half), Some((4, Speed::Hdr)));

    let (set_narrow, set_slow) = (able([1, 1, 3], edr), able(full, [0, 30, 3]));
    assert_eq!(could_be(set_narrow, narrow), Some((4, Speed::Edr)));
    assert_eq!(could_be(set_narrow, set_narrow), None);
    assert_eq!(could_be(set_slow, set_slow), None);

    let mut old = slow;
    old.0[22] = 0;
    assert_eq!(could_be(slow, old), None, "a port without extended speeds");
}

#[test]
fn the_bottleneck_is_what_carries_least_data() {
    assert_eq!(gbps_after(|_| {}), Ok(100));
    assert_eq!(
        gbps_after(|subnet| subnet.ports.extend([((11, 1), port(8, 0))])),
        Ok(120)
    );
}

#[test]
fn a_switchs_extended_speed_counts_only_if_port_0_has_the_capability() {
    let without = |place| move |subnet: &mut Chain| subnet.ports.get_mut(&place).unwrap().0[22] = 0;
    assert_eq!(gbps_after(without((10, 0))), Ok(40));
    assert_eq!(gbps_after(without((10, 1))), Ok(100));
}

#[test]
fn loops_dead_ends_and_hidden_ports_are_named() {
    assert_eq!(
        gbps_after(|subnet| subnet.ways_out.extend([(11, 1)])),
        Err(Fault::Loop(Lid(10)))
    );
    assert_eq!(
        gbps_after(|subnet| subnet.ways_out.extend([(11, 0xff)])),
        Err(Fault::NoRoute(Lid(11)))
    );
    assert_eq!(
        gbps_after(|subnet| subnet.ways_out.extend([(10, 1)])),
        Err(Fault::WrongEnd(Lid(1)))
    );
    assert_eq!(
        gbps_after(|subnet| subnet.ports.get_mut(&(11, 2)).unwrap().0[32] = 1),
        Err(Fault::PortDown(Lid(11), 2))
    );
    assert_eq!(
        gbps_after(|subnet| subnet.ports.retain(|place, _| place.0 != 2)),
        Err(Fault::HiddenPort(Lid(2), 1))
    );
}
