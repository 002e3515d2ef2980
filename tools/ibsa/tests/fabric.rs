// SPDX-License-Identifier: GPL-2.0

//! `ibsa fabric` on files, which needs no module.

use ibsa_tool::fabric::{cache_file, Fabric, Node, Port};
use sa::{record::*, Guid};
use serde_json::{json, Value};
use std::{
    collections::BTreeMap,
    fs,
    process::{Command, Output},
};

const HOSTS_PER_SWITCH: u16 = 31;

/// An active 4x QDR port.
fn port(lid: u16, number: u8, peer: Option<(u16, u8)>) -> Port {
    let mut info = [0; 64];
    info[16..18].copy_from_slice(&lid.to_be_bytes());
    (info[29], info[30], info[31]) = (3, 3, 2);
    (info[32], info[35], info[41]) = (0x74, 0x47, 5);
    Port {
        number,
        guid: Guid(lid.into()),
        info: PortInfo(info),
        peer: peer.map(|(lid, number)| (Guid(lid.into()), number)),
    }
}

/// Switches that each have their hosts after them. A node's GUID is its LID.
fn racks(count: u16) -> Fabric {
    let mut nodes = BTreeMap::new();
    let mut add = |lid: u16, node_type, ports: Vec<Port>| {
        let info = NodeRecord {
            node_guid: Guid(lid.into()),
            node_type,
            num_ports: ports.last().unwrap().number,
            description: Description::new(format!("node{lid}").as_bytes()),
            ..Default::default()
        };
        let switch = SwitchInfo::default();
        nodes.insert(
            info.node_guid,
            Node {
                info,
                switch,
                ports,
            },
        );
    };
    for switch in (0..count).map(|rack| 1 + rack * (HOSTS_PER_SWITCH + 1)) {
        let mut ports = vec![port(switch, 0, None)];
        for (number, host) in (1..).zip(switch + 1..=switch + HOSTS_PER_SWITCH) {
            ports.push(port(switch, number, Some((host, 1))));
            let own = port(host, 1, Some((switch, number)));
            add(host, NodeType::ADAPTER, vec![own]);
        }
        add(switch, NodeType::SWITCH, ports);
    }
    let origin = Guid(2);
    Fabric { origin, nodes }
}

/// Runs a shell's line next to `file`, which holds `fabric`, and `map`, which names node 1.
fn run(fabric: &Fabric, line: &str) -> (Output, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), cache_file::emit(fabric)).unwrap();
    fs::write(folder.path().join("map"), "0x1 top").unwrap();
    let ibsa = r#"ibsa() { "$0" --node-name-map map fabric --load-cache file "$@"; }"#;
    let output = Command::new("sh")
        .args(["-c", &format!("{ibsa}; {line}"), env!("CARGO_BIN_EXE_ibsa")])
        .current_dir(folder.path())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into();
    (output, text)
}

fn listed(fabric: &Fabric) -> Value {
    serde_json::from_slice(&run(fabric, "ibsa --json").0.stdout).unwrap()
}

#[test]
fn memory_is_in_proportion_to_the_file() {
    let fabric = racks(192);
    let limit_kib = 1024 + 4 * cache_file::emit(&fabric).len() / 1024;
    for options in ["", "--json", "--dot", "--cache copy"] {
        let (output, _) = run(&fabric, &format!("ulimit -d {limit_kib} && ibsa {options}"));
        assert!(output.status.success(), "{options}: {:?}", output.status);
    }
}

#[test]
fn the_map_names_a_node_beside_its_description() {
    let fabric = racks(1);
    let list = listed(&fabric);
    let names = |node: &Value| json!([node["name"], node["description"]]);
    assert_eq!(names(&list["nodes"][0]), json!(["top", "node1"]));
    assert_eq!(names(&list["links"][0]["to"]), json!([null, "node2"]));
    assert_eq!(list["complete"], true);
    assert!(run(&fabric, "ibsa").1.contains("top[31] LID 1  node32[1]"));
}

#[test]
fn an_empty_map_is_named() {
    let (output, text) = run(&racks(1), ": >map; ibsa");
    assert!(output.status.success() && text.contains("node-name-map map has no names"));
}

#[test]
fn a_partial_file_opens_with_a_warning_and_replaces_no_other() {
    let mut fabric = racks(1);
    fabric.nodes.remove(&Guid(6));
    let (output, text) = run(&fabric, "ibsa");
    assert!(output.status.success() && text.contains("behind port 5 of \"top\""));
    assert_eq!(listed(&fabric)["complete"], false);
    let (_, text) = run(
        &fabric,
        "echo good >old; ibsa --cache old; echo $?; cat old",
    );
    assert!(text.starts_with("1\ngood\n") && text.contains("old was not written"));
}

#[test]
fn a_port_whose_far_end_never_answered_is_no_gap() {
    let mut fabric = racks(1);
    fabric.nodes.remove(&Guid(6));
    fabric.nodes.get_mut(&Guid(1)).unwrap().ports[5].info.0[32] = 0x72;
    assert_eq!(listed(&fabric)["complete"], true);
}

#[test]
fn a_link_that_trained_to_one_lane_is_marked() {
    let mut fabric = racks(1);
    for (node, index) in [(1, 3), (4, 0)] {
        fabric.nodes.get_mut(&Guid(node)).unwrap().ports[index]
            .info
            .0[31] = 1;
    }
    let list = listed(&fabric);
    let links = list["links"].as_array().unwrap().iter();
    let marked = links.filter(|link| link["degraded"] == true);
    let marks = marked.map(|link| json!([link["from"]["port"], link["width"], link["could_be"]]));
    assert_eq!(Vec::from_iter(marks), [json!([3, 1, "4x QDR"])]);
    for line in ["ibsa", "ibsa --dot"] {
        assert_eq!(run(&fabric, line).1.matches("could be 4x QDR").count(), 1);
    }
}
