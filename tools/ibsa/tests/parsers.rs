// SPDX-License-Identifier: GPL-2.0

//! What must hold for any input. The fuzzer compiles this file too.

use ibsa_tool::{
    address::{self, Target},
    destination::{list, Destination, Name, NameMap},
    fabric::{cache_file, graphviz},
    netlink::Attributes,
    uapi,
};

/// What is read can be listed, drawn and written, and no control character gets into the drawing.
pub fn fabric(bytes: &[u8]) {
    if let Ok(fabric) = cache_file::parse(bytes) {
        assert!(!graphviz::render(&fabric, &NameMap::default(), &[]).contains('\u{1b}'));
        assert!(fabric
            .directory()
            .values()
            .all(|port| port.base_lid.is_unicast()));
        assert!(cache_file::emit(&fabric).starts_with(&bytes[..8]));
    }
}

/// An address reads back from the way it is printed, and so does a name of a node-name-map.
pub fn text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(target) = text.parse::<Target>() {
        let again = target
            .to_string()
            .trim_start_matches("LID ")
            .parse::<Target>();
        assert!(
            again == Ok(target) || matches!((again, target), (Ok(Target::Guid(_)), Target::Gid(_)))
        );
    }
    if let Ok(all) = text.parse().map(|one| list::expand(&[one])) {
        assert!(all.map_or(true, |all| all.len() as u64 <= list::MAX_DESTINATIONS));
    }
    // What was an address stays one.
    match (text.parse::<Target>(), text.parse::<Destination>()) {
        (Ok(Target::Gid(gid)), Ok(Destination::Ip(..))) => assert_eq!(gid.prefix, 0),
        (Ok(Target::Gid(gid)), Err(_)) => assert_eq!(gid.prefix, 0),
        (Ok(target), destination) => assert_eq!(destination, Ok(Destination::Port(target))),
        (Err(_), _) => {}
    }
    if let Ok(map) = NameMap::parse(bytes) {
        for guid in map.find(&Name::new("a")) {
            let name = map.get(guid).unwrap();
            assert!(map.find(&Name::new(name)).contains(&guid));
        }
    }
    assert!(address::guid(&text).ok().is_none_or(|guid| guid.0 != 0));
    assert!(address::rate(&text).is_err() || !text.is_empty());
    assert!(address::mtu(&text).is_err() || !text.is_empty());
}

/// Attributes that are read keep their values through being written.
pub fn attributes(bytes: &[u8]) {
    if let Ok(read) = Attributes::parse(bytes) {
        let again = Attributes::parse(&read.emit().unwrap()).unwrap();
        assert!(read.values().eq(again.values()));
        assert_eq!(
            (read.get(uapi::DEVICE), read.get(uapi::PATH)),
            (again.get(uapi::DEVICE), again.get(uapi::PATH))
        );
    }
}
