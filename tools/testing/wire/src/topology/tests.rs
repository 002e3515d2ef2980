// SPDX-License-Identifier: GPL-2.0

use super::{Port, Topology};

const FABRIC: &str = r#"Switch 8 "left"
[1] "a"[1]
[2] "b"[2](b1) # "b's description, w=9" lid 7 4xEDR
[8] "right"[8]

Switch 8 "right" # "a description"
[1] "c"[1]

caguid=0xa0
Hca 2 "a"
[1](a0) "left"[1]
Hca 2 "b"
Ca 1 "c"
"#;

fn fabric() -> Topology {
    Topology::read(FABRIC.as_bytes()).unwrap().0
}

fn hosts(fabric: &Topology) -> [Port; 3] {
    ["a", "b", "c"].map(|name| fabric.host(name).unwrap())
}

fn clean(file: impl AsRef<[u8]>) -> String {
    Topology::read(file.as_ref()).unwrap().1
}

#[test]
fn adapters_spread_over_the_switches_before_they_share_one() {
    let fabric = fabric();
    let [a, b, c] = hosts(&fabric);
    assert_eq!(fabric.unused_host(&[a]), Some(c));
    assert_eq!(fabric.unused_host(&[a, c]), Some(b));
    assert_eq!(fabric.unused_host(&[a, b, c]), None);
}

#[test]
fn adapters_stay_in_the_subnet_of_the_first() {
    let mut fabric = fabric();
    let [a, b, _] = hosts(&fabric);
    fabric.apply(r#"Unlink "left"[8]"#);
    assert_eq!(fabric.unused_host(&[a]), Some(b));
}

#[test]
fn a_directed_route_follows_the_cables() {
    let fabric = fabric();
    let [a, b, c] = hosts(&fabric);
    assert_eq!(fabric.follow(a, &[]), Some(a));
    assert_eq!(fabric.follow(a, &[1, 8, 1]), Some(c));
    assert_eq!(fabric.follow(a, &[1, 8]), Some((1, 8)));
    assert_eq!(fabric.follow(a, &[1, 7, 1]), None);
    assert_eq!(fabric.follow(b, &[1, 1]), Some(a));
}

#[test]
fn pulling_a_cable_splits_the_fabric_until_it_is_back() {
    let mut fabric = fabric();
    let [a, b, c] = hosts(&fabric);
    fabric.apply(r#"Unlink "left"[8]"#);
    assert!(fabric.share_a_subnet(a, b) && !fabric.share_a_subnet(a, c));
    fabric.apply(r#"ReLink "right""#);
    assert!(fabric.share_a_subnet(a, c));
}

#[test]
fn a_host_that_is_cabled_on_port_2_has_that_as_port_1_in_ibsim() {
    let fabric = fabric();
    assert_eq!(fabric.host("b"), Some((3, 2)));
    assert_eq!(
        fabric.renumber_line(r#"Link "b"[2] "left"[2]"#),
        r#"Link "b"[1] "left"[2]"#
    );
    assert!(clean(FABRIC).contains("Hca 2 \"b\"\n[1] \"left\"[2] # lid 0 4xEDR\n"));
}

#[test]
fn a_port_has_the_guid_that_either_end_gives_it() {
    let fabric = fabric();
    let guids = hosts(&fabric).map(|port| fabric.guid(port));
    assert_eq!(guids, [Some(0xa0), Some(0xb1), None]);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_fabric() {
    let utf16 = format!("\u{feff}{FABRIC}");
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(clean(utf16), clean(FABRIC));
    for saved in [
        format!("\u{feff}{FABRIC}"),
        format!("Cabling as of May\nSwitch layout\n[root@login ~]# ibnetdiscover\n{FABRIC}"),
        FABRIC.replace('\n', "\r\n"),
        FABRIC.replace('\n', "\r"),
        FABRIC.replace('\n', " \n\n    "),
        FABRIC.replace("\n[8]", "\nibwarn: [77] a port did not answer\n[8][ext 3]"),
        FABRIC.trim_end().into(),
    ] {
        assert_eq!(clean(&saved), clean(FABRIC), "{saved}");
    }
}

#[test]
fn a_faulty_file_is_refused_with_the_line_and_the_cause() {
    for (from, to, message) in [
        ("Ca 1 \"c\"", "", "line 7: the file has no node \"c\""),
        (
            "Ca 1 \"c\"",
            "Ca 1 \"a\"",
            "line 13: there is a node \"a\" already",
        ),
        ("Ca 1 \"c\"", "Ca 1 c", "line 13: expected a node"),
        (
            "Ca 1 \"c\"",
            "Ca 300 \"c\"",
            "line 13: a node has 1 to 254 ports",
        ),
        (
            "Ca 1",
            "caguid=0xa0\nCa 1",
            "line 14: \"c\" has the GUID of \"a\"",
        ),
        ("[8] ", "\x1b[1m[8] ", "line 4: it has a terminal's colour"),
        ("[8] ", "[9] ", "line 4: \"left\" has no port 9"),
        (
            "\"right\"[8]",
            "\"a\"[1]",
            "line 4: \"a\"[1] is cabled to \"left\"[1]",
        ),
        ("\"right\"[8]", "right", "line 4: expected a cable"),
        ("(b1)", "(z1)", "line 3: `z1` is no GUID"),
        (
            "\"a\"[1]",
            "\"a\"[1](a1)",
            "line 11: \"a\"[1] has the GUID 0xa1",
        ),
        ("Switch 8 \"left\"", "", "line 2: a port comes before"),
        (
            FABRIC,
            "CA 2 1 0x11 4x SDR - SW 1 3 0x20",
            "line 1: this is the format of `ibnetdiscover -p`",
        ),
        (FABRIC, "Our fabric", "there is no node"),
    ] {
        let error = Topology::read(FABRIC.replace(from, to).as_bytes()).err();
        let error = format!("{:#}", error.expect(message));
        assert!(error.starts_with(message), "{error}");
    }
}
