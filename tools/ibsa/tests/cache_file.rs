// SPDX-License-Identifier: GPL-2.0

//! The file of `ibnetdiscover --cache`. Scenarios hold it against that program.

use ibsa_tool::fabric::{cache_file, Fabric, Node, Port};
use sa::{record::*, Guid};
use std::fs;

/// Two adapters, back to back.
pub fn pair() -> Fabric {
    let node = |own: u64| {
        let info = NodeRecord {
            node_guid: Guid(own),
            node_type: NodeType::ADAPTER,
            num_ports: 1,
            description: Description::new(b"host"),
            ..Default::default()
        };
        let port = Port {
            number: 1,
            guid: Guid(own + 16),
            info: PortInfo([own as u8; 64]),
            peer: Some((Guid(3 - own), 1)),
        };
        (
            Guid(own),
            Node {
                info,
                switch: SwitchInfo::default(),
                ports: vec![port],
            },
        )
    };
    Fabric {
        origin: Guid(1),
        nodes: [node(1), node(2)].into(),
    }
}

fn complaint(bytes: &[u8]) -> String {
    cache_file::parse(bytes).unwrap_err().to_string()
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let bytes = cache_file::emit(&pair());
    for length in 1..bytes.len() {
        assert!(
            complaint(&bytes[..length]).contains("truncated"),
            "{length}"
        );
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let mut newer = cache_file::emit(&pair());
    newer[4] = 2;
    assert!(complaint(&newer).contains("version 2"));
    assert!(complaint(b"#\n# Topology file: generated on").contains("text output"));
    assert!(complaint(b"").contains("empty"));
    assert!(complaint(b"\x7fELF").contains("not a cache file"));
}

#[test]
fn saving_replaces_a_file_in_one_step() {
    let folder = tempfile::tempdir().unwrap();
    let (file, earlier) = (folder.path().join("fabric"), folder.path().join("earlier"));
    fs::write(&file, "old").unwrap();
    fs::hard_link(&file, &earlier).unwrap();
    cache_file::save(&pair(), &file).unwrap();
    assert_eq!(cache_file::load(&file).unwrap(), pair());
    assert_eq!(fs::read(&earlier).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
