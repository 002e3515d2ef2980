// SPDX-License-Identifier: GPL-2.0

//! The records that describe a port, against bytes laid out from the specification's offsets.

use sa::{record::*, Guid, Lid, Lmc, Mtu};
use std::fmt::Debug;
use zerocopy::IntoBytes;

/// Returns `len` bytes that are zero but for `fields`, each at its offset.
pub fn layout(len: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; len];
    for (offset, field) in fields {
        bytes[*offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

pub fn assert_golden<R: Record + Debug + PartialEq>(record: R, bytes: &[u8]) {
    assert_eq!(record.emit().as_bytes(), bytes);
    assert_eq!(R::read(&bytes[..bytes.len() - 1]), None);
    assert_eq!(R::read(bytes), Some(record));
}

#[test]
fn guid_info_record_matches_its_wire_bytes() {
    let mut guids = [Guid(0); 8];
    guids[1] = Guid(0x0102_0304_0506_0708);
    guids[7] = Guid(0xff);
    let bytes = layout(
        72,
        &[
            (0, &[0x12, 0x34, 3]),
            (16, &[1, 2, 3, 4, 5, 6, 7, 8]),
            (71, &[0xff]),
        ],
    );
    assert_golden(
        GuidInfoRecord {
            lid: Lid(0x1234),
            block: 3,
            guids,
        },
        &bytes,
    );
}

#[test]
fn a_table_index_names_a_slot_of_its_block() {
    let masks = [0, 7, 8, 255].map(|index| GuidInfoRecord::slot_mask(index).0);
    assert_eq!(masks, [0x10, 0x800, 0x10, 0x800]);
}

#[test]
fn node_record_matches_its_wire_bytes() {
    let record = NodeRecord {
        lid: Lid(0x0113),
        base_version: 1,
        class_version: 4,
        node_type: NodeType::SWITCH,
        num_ports: 36,
        system_image_guid: Guid(0xa1 << 56),
        node_guid: Guid(0xb2 << 56),
        port_guid: Guid((0xc3 << 56) | 0xc4),
        partition_cap: 0x0180,
        device_id: 0xd2f2,
        revision: 0xa1,
        local_port: 7,
        vendor_id: 0x02c9,
        description: Description::new(b"leaf 1"),
    };
    let fields: [(usize, &[u8]); 5] = [
        (0, &[0x01, 0x13, 0, 0, 1, 4, 2, 36, 0xa1]),
        (16, &[0xb2]),
        (24, &[0xc3]),
        (
            31,
            &[
                0xc4, 0x01, 0x80, 0xd2, 0xf2, 0, 0, 0, 0xa1, 7, 0, 0x02, 0xc9,
            ],
        ),
        (44, b"leaf 1"),
    ];
    assert_golden(record, &layout(108, &fields));
}

#[test]
fn a_description_ends_at_a_nul_or_after_64_bytes() {
    assert_eq!(Description::new(b"host\0junk").as_bytes(), b"host");
    assert_eq!(Description::new(&[b'x'; 70]).as_bytes(), [b'x'; 64]);
}

#[test]
fn port_info_record_keeps_every_byte() {
    let bytes: Vec<u8> = (1..=68).collect();
    let info = PortInfo(bytes[4..].try_into().unwrap());
    assert_golden(
        PortInfoRecord {
            lid: Lid(0x0102),
            port: 3,
            options: 4,
            info,
        },
        &bytes,
    );
}

#[test]
fn port_info_fields_take_no_bits_from_their_neighbours() {
    let fields: [(usize, &[u8]); 6] = [
        (8, &[0xfe, 0x80]),
        (16, &[0x01, 0x14, 0, 9, 0x02, 0x51, 0xc8, 0x68]),
        (31, &[0x10, 0x74, 0x52, 0xc3, 0x27, 0x4f]),
        (41, &[0xf5]),
        (50, &[128]),
        (56, &[0xbf, 0, 0, 0, 0x18, 0x30, 0x8f]),
    ];
    let mut port = PortInfo(layout(64, &fields).try_into().unwrap());
    assert_eq!(
        (port.gid_prefix(), port.lid(), port.lmc()),
        (0xfe80 << 48, Lid(0x114), Lmc::new(3))
    );
    assert_eq!(
        (port.capabilities(), port.capabilities2()),
        (0x0251_c868, 0x1830)
    );
    assert_eq!((port.state(), port.width_active()), (4, 0x10));
    assert_eq!(
        [
            port.speed_active(),
            port.speed_ext_active(),
            port.speed_ext2_active()
        ],
        [2, 8, 1]
    );
    assert_eq!(port.mtu_cap(), Mtu(5));
    assert!(port.has_extended_speeds() && port.has_extended_speeds2());

    port.0[22] = 0;
    assert!(!port.has_extended_speeds() && !port.has_extended_speeds2());
}

#[test]
fn only_the_m_key_of_a_port_info_record_is_secret() {
    use sa::mad::{Attribute, Reply};
    let mut info = [0; 64];
    info[..8].fill(0x5e);
    let bytes = layout(72, &[(4, &info)]);
    let ports = Reply::table(Attribute::PORT_INFO_RECORD, 72, &bytes).unwrap();
    assert_eq!(PortInfoRecord::read(&bytes).unwrap().info, PortInfo(info));
    assert_eq!(bytes[ports.secret()], [0x5e; 8]);
    let nodes = Reply::table(Attribute::NODE_RECORD, 72, &bytes).unwrap();
    assert!(nodes.secret().is_empty());
}
