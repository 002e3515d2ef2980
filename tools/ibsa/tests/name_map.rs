// SPDX-License-Identifier: GPL-2.0

//! The node-name-map, as people save it.

use ibsa_tool::destination::{Name, NameMap};
use sa::Guid;
use std::path::Path;

const CLEAN: &str = "# Zürich\n0x0002c90300a1b2c3 \"leaf #3\"\n0x0002c90300a1b2d0 \"café 1\"\n";

fn complaint(bytes: &[u8]) -> String {
    format!("{:#}", NameMap::parse(bytes).unwrap_err())
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

#[test]
fn each_saved_form_reads_as_the_clean_one() {
    let clean = NameMap::parse(CLEAN.as_bytes()).unwrap();
    assert_eq!(clean.get(Guid(0x0002_c903_00a1_b2c3)), Some("leaf #3"));
    assert_eq!(clean.get(Guid(0x0002_c903_00a1_b2d0)), Some("café 1"));
    let marked = format!("\u{feff}{CLEAN}");
    let texts = [
        marked.clone(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n  "),
        CLEAN.replacen('\n', "\r\n", 1).replacen("\"\n", "\"\r", 1),
        CLEAN.trim_end().into(),
        format!("{CLEAN}\n   \n\n"),
        CLEAN.replace(" \"", "\t\""),
        CLEAN.replace(" \"", "\u{a0}\""),
        CLEAN.replace(" \"", " “").replace('"', "”"),
        CLEAN.replace("\"\n", "\" # spare\n"),
        CLEAN.replace("\"café 1\"", "café 1 # no quotes"),
        CLEAN.replace("0x0002c90300a1b2c3", "0X2C90300A1B2C3"),
        CLEAN.replace("0x0002c90300a1b2c3", "0002:c903:00a1:b2c3"),
        CLEAN.replace("0x", ""),
        CLEAN.replace("0x0002c90300a1b2c3", "783964686103235"),
        format!("{CLEAN}0x5\n0x6 \"\"\n"),
    ];
    let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|unit| utf16(&marked, unit));
    for bytes in texts.map(String::into_bytes).into_iter().chain(wide) {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(NameMap::parse(&bytes).unwrap(), clean, "{text:?}");
    }
}

#[test]
fn each_other_form_is_refused_with_its_line_and_its_cause() {
    let cases = [
        (format!("Our racks\n{CLEAN}").into(), "line 1", "Our racks"),
        (CLEAN.replace(" \"", ",\"").into(), "line 2", "a space"),
        (CLEAN.replace("b2d0", "b2do").into(), "line 3", "a GUID"),
        (CLEAN.replace("1\"", "1").into(), "line 3", "closing quote"),
        (CLEAN.replace("1\"", "1\" x").into(), "line 3", "follows"),
        (CLEAN.replace('é', &"e".repeat(300)).into(), "line 3", "255"),
        (latin1(CLEAN), "line 3", "UTF-8"),
        (utf16(CLEAN, u16::to_le_bytes), "line 2", "UTF-8"),
    ];
    for (bytes, line, cause) in cases {
        let complaint = complaint(&bytes);
        assert!(
            complaint.starts_with(line) && complaint.contains(cause),
            "{complaint}"
        );
    }
}

#[test]
fn a_comment_can_be_in_any_encoding() {
    let map = NameMap::parse(&latin1("# Zürich\n0x1 a # café\n")).unwrap();
    assert_eq!(map.get(Guid(1)), Some("a"));
}

#[test]
fn the_first_name_of_a_guid_is_printed_and_each_can_be_typed() {
    let map = NameMap::parse(b"0x1 old\n0x1 new\n0x1 new\n").unwrap();
    assert_eq!(map.get(Guid(1)), Some("old"));
    assert_eq!(map.find(&Name::new("new")), [Guid(1)]);
}

#[test]
fn a_map_that_was_asked_for_must_be_there() {
    let folder = tempfile::tempdir().unwrap();
    for path in [
        &folder.path().join("absent"),
        folder.path(),
        Path::new("/dev/zero"),
    ] {
        let complaint = NameMap::open(Some(path)).unwrap_err().to_string();
        assert!(complaint.contains(path.to_str().unwrap()), "{complaint}");
    }
}
