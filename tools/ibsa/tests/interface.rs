// SPDX-License-Identifier: GPL-2.0

//! The command's view of the netlink family equals the header's.

use ibsa_tool::uapi::{self, Operation};

/// Returns the header's enumerators with this prefix, in order and in lower case.
fn names(prefix: &str) -> Vec<String> {
    let lines = include_str!("../../../include/uapi/rdma/ibsa.h").lines();
    let names = lines.filter_map(|line| {
        line.strip_prefix('\t')?
            .strip_prefix(prefix)?
            .split([',', ' '])
            .next()
    });
    names
        .filter(|&name| name != "MAX")
        .map(str::to_lowercase)
        .collect()
}

#[test]
fn attributes_and_enumerations_have_the_headers_numbers() {
    let own: Vec<_> = uapi::ATTRIBUTES
        .iter()
        .map(|(name, number)| (*number, name.to_lowercase()))
        .collect();
    // The header skips 33.
    let numbers = (1..33).chain(34..);
    assert_eq!(own, numbers.zip(names("IBSA_A_")).collect::<Vec<_>>());
    assert_eq!(
        names("IBSA_COUNTER_"),
        uapi::COUNTER_NAMES.map(|(name, _)| name)
    );
    assert_eq!(names("IBSA_CONTACT_"), uapi::CONTACTS);
    assert_eq!(names("IBSA_NOTICES_"), uapi::NOTICE_STATES);
    assert_eq!(names("IBSA_SERVER_"), uapi::SERVERS);
    assert_eq!(names("IBSA_CONFIRMER_"), uapi::CONFIRMERS);
    assert_eq!(names("IBSA_EVENT_"), uapi::EVENTS);
}

#[test]
fn the_operations_around_the_notification_have_the_headers_numbers() {
    let name = |operation| names("IBSA_CMD_").swap_remove(operation as usize - 1);
    assert_eq!(
        [Operation::TableGet, Operation::ClassPortInfoGet].map(name),
        ["table_get", "class_port_info_get"]
    );
}
