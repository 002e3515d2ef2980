// SPDX-License-Identifier: GPL-2.0

//! Destinations as people type and paste them.

use ibsa_tool::{
    address::Target,
    arguments::Arguments,
    destination::{Destination, Name, NameMap, Nodes, Unresolved},
};
use sa::{record::*, Gid, Guid, Lid};

const GUID: Guid = Guid(0x0002_c903_00a1_b2c3);
const GID: Target = Target::Gid(Gid::new(Gid::LINK_LOCAL, GUID));
const HARDWARE: &str = "80:00:02:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:a1:b2:c3";

/// Node `n` has the GUID 0xn0, and its port `p` the GUID 0xnp.
fn nodes() -> Nodes {
    let ports = [
        (1, 1, "node1 mlx5_0"),
        (2, 1, "node10 mlx5_0"),
        (3, 1, "gpu7 mlx5_0"),
        (4, 1, "gpu7 mlx5_1"),
        (5, 1, "store.example.org HCA-1"),
        (6, 0, "MF0;leaf3:MQM8700/U1"),
        (7, 1, "dual"),
        (7, 2, "dual"),
        (8, 1, "Login"),
        (9, 1, "login"),
        (10, 1, "Zürich  rack 2"),
    ];
    let record = |(node, local_port, description): (u16, u8, &str)| NodeRecord {
        lid: Lid(node * 4 + u16::from(local_port)),
        node_guid: Guid(u64::from(node) << 4),
        port_guid: Guid((u64::from(node) << 4) + u64::from(local_port)),
        local_port,
        description: Description::new(description.as_bytes()),
        ..Default::default()
    };
    Nodes::of_records(ports.map(record).into())
}

fn find_with(map: &str, typed: &str) -> Result<u64, Unresolved> {
    let Ok(Destination::Name(name)) = typed.parse() else {
        panic!("{typed:?} is not read as a name");
    };
    match nodes().find(&name, &NameMap::parse(map.as_bytes()).unwrap()) {
        Ok(Target::Guid(guid)) => Ok(guid.0),
        other => Err(other.unwrap_err().downcast().unwrap()),
    }
}

fn find(typed: &str) -> Result<u64, Unresolved> {
    find_with("", typed)
}

#[test]
fn what_was_an_infiniband_address_stays_one() {
    let dashes = HARDWARE.replace(':', "-").to_uppercase();
    let cases = [
        ("12", Target::Lid(Lid(12))),
        ("0xc", Target::Lid(Lid(12))),
        ("0002c90300a1b2c3", Target::Guid(GUID)),
        (
            "deadbeefdeadbeef",
            Target::Guid(Guid(0xdead_beef_dead_beef)),
        ),
        ("00:02:c9:03:00:a1:b2:c3", Target::Guid(GUID)),
        ("\"fe80::2:c903:a1:b2c3\"\r", GID),
        (HARDWARE, GID),
        (&dashes, GID),
    ];
    for (text, target) in cases {
        assert_eq!(text.parse(), Ok(Destination::Port(target)), "{text}");
    }
}

#[test]
fn ip_addresses_are_read_as_ip_prints_them() {
    let cases = [
        ("192.0.2.7", "192.0.2.7"),
        (" 192.0.2.7/24 ", "192.0.2.7"),
        ("::ffff:192.0.2.7", "192.0.2.7"),
        ("[2001:DB8::7]", "2001:db8::7"),
        ("2001:db8::7/64", "2001:db8::7"),
        ("fe80::202:0:0:7%ib0.8001", "fe80::202:0:0:7%ib0.8001"),
    ];
    for (text, shown) in cases {
        let destination: Destination = text.parse().unwrap();
        assert!(matches!(destination, Destination::Ip(..)), "{text}");
        assert_eq!(destination.to_string(), shown);
    }
}

#[test]
fn a_slip_in_an_address_is_not_taken_for_a_name() {
    let broadcast = "00:ff:ff:ff:ff:12:40:1b:ff:ff:00:00:00:00:00:00:ff:ff:ff:ff";
    let cases = [
        ("", "expected"),
        ("\"\"", "expected"),
        ("0", "1 to 49151"),
        ("70000", "1 to 49151"),
        ("1,024", "expected"),
        ("0x2c9O3", "expected"),
        ("fe80::2:c903:g1", "expected"),
        ("fe80::", "GUID 0"),
        ("192.0.2.256", "expected"),
        ("02:00:c0:a8:00:01", "20 bytes"),
        (&HARDWARE[3..], "20 bytes"),
        (broadcast, "multicast"),
        ("224.0.0.1", "multicast"),
    ];
    for (text, reason) in cases {
        let complaint = text.parse::<Destination>().unwrap_err();
        assert!(complaint.contains(reason), "{text}: {complaint}");
    }
}

#[test]
fn a_name_is_found_however_it_was_typed_or_pasted() {
    let spellings = [
        "node1 mlx5_0",
        "NODE1 MLX5_0",
        "node1  mlx5_0",
        "node1\tmlx5_0",
        "node1\u{a0}mlx5_0",
        "\"node1 mlx5_0\"",
        "“node1 mlx5_0”",
        "\u{feff}node1 mlx5_0\r\n",
        "node1",
        " Node1 ",
        "node1.example.org",
        "node1.example.org.",
    ];
    for typed in spellings {
        assert_eq!(find(typed), Ok(0x11), "{typed:?}");
    }
    assert_eq!(find("store"), Ok(0x51));
    assert_eq!(find("Store.Example.Org"), Ok(0x51));
    assert_eq!(find("leaf3"), Ok(0x60));
    assert_eq!(find("ZÜRICH RACK 2"), Ok(0xa1));
}

#[test]
fn a_part_of_a_word_or_another_domain_is_no_match() {
    for typed in ["node", "mlx5_0", "node1 mlx5", "store.example.com"] {
        assert!(
            matches!(find(typed), Err(Unresolved::Unknown(_))),
            "{typed}"
        );
    }
}

#[test]
fn an_ambiguous_name_lists_its_candidates() {
    let list = "ambiguous: 2 ports have that name; choose from \
        0x0000000000000031 (\"gpu7 mlx5_0\" port 1, LID 13), \
        0x0000000000000041 (\"gpu7 mlx5_1\" port 1, LID 17)";
    assert_eq!(
        find("gpu7"),
        Err(Unresolved::Ambiguous(
            list.into(),
            vec![Guid(0x31), Guid(0x41)]
        ))
    );
    for typed in ["dual", "LOGIN"] {
        assert!(matches!(find(typed), Err(Unresolved::Ambiguous(..))));
    }
    assert_eq!([find("Login"), find("login")], [Ok(0x81), Ok(0x91)]);
}

#[test]
fn a_name_that_a_thousand_ports_share_lists_a_few() {
    let record = |n| NodeRecord {
        port_guid: Guid(n),
        description: Description::new(b"localhost mlx5_0"),
        ..Default::default()
    };
    let nodes = Nodes::of_records((1..=1000).map(record).collect());
    let found = nodes.find(&Name::new("localhost"), &NameMap::default());
    let complaint = found.unwrap_err().to_string();
    assert!(complaint.contains("1000 ports") && complaint.ends_with("and 984 more"));
}

#[test]
fn a_node_guid_stands_for_its_only_port() {
    let port_of = |guid| nodes().port_of(Guid(guid), &NameMap::default());
    assert_eq!(port_of(0x10).unwrap(), Some(Target::Guid(Guid(0x11))));
    assert_eq!([port_of(0x60).unwrap(), port_of(0xf0).unwrap()], [None; 2]);
    assert!(port_of(0x70).unwrap_err().to_string().contains("port 2"));
}

#[test]
fn the_map_comes_first_and_offers_only_nodes_of_this_subnet() {
    let map = "0x20 node1\n0x30 \"big rail0\"\n0xf0 \"big rail1\"\n0xe0 gone\n0xd0 gone\n";
    assert_eq!(find_with(map, "node1"), Ok(0x20));
    assert_eq!(find_with(map, "big"), Ok(0x31));
    assert_eq!(find_with(map, "store"), Ok(0x51));
    let complaint = find_with(map, "gone").unwrap_err().to_string();
    assert!(complaint.contains("none of the 2 nodes"), "{complaint}");
}

#[test]
fn a_port_can_follow_its_adapter_as_in_rdma() {
    let read = |line: &str| {
        let options = Arguments::read(line.split(' ').map(Into::into))?.options;
        Ok::<_, clap::Error>((options.device.unwrap(), options.port))
    };
    assert_eq!(read("ibsa -C a ports").unwrap(), ("a".into(), None));
    for line in ["ibsa -C a/2 ports", "ibsa ports -C a/2 -P 2"] {
        assert_eq!(read(line).unwrap(), ("a".into(), Some(2)));
    }
    for line in [
        "ibsa -C a/ ports",
        "ibsa -C a/b ports",
        "ibsa -C a/2 -P 1 ports",
    ] {
        let error = read(line).unwrap_err();
        assert!(error.exit_code() == 2 && error.to_string().contains("-C a/"));
    }
}
