// SPDX-License-Identifier: GPL-2.0

//! Text from the fabric stays text.

use ibsa_tool::{output, prometheus};
use serde_json::{json, Value};

const HOSTILE: &str = "a\u{1b}[2J\u{9b}\u{202e}\n\"\\é";

#[test]
fn no_control_reaches_the_terminal() {
    assert_eq!(output::escape(HOSTILE), r#"a\x1b[2J\x9b\u{202e}\x0a"\é"#);
}

#[test]
fn json_is_inert_and_reads_back_whole() {
    let line = output::to_json(&json!(HOSTILE));
    assert!(!line
        .trim_end()
        .contains(['\u{1b}', '\u{9b}', '\u{202e}', '\n']));
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), HOSTILE);
}

#[test]
fn metric_labels_are_escaped() {
    let text = prometheus::render(&[json!({ "device": "a\"\\\n", "port": 1, "cached": 3 })]);
    assert!(
        text.contains(r#"ibsa_cached_paths{device="a\"\\\\x0a",port="1"} 3"#),
        "{text}"
    );
}

#[test]
fn rates_read_in_gigabits() {
    let text = |mbps| output::text("rate_gbps", &output::gbps(mbps));
    assert_eq!(
        [Some(100_000), Some(2_500), None].map(text),
        ["100 Gb/s", "2.5 Gb/s", "-"]
    );
}

#[test]
fn what_xml_forbids_is_escaped_for_the_sake_of_svg() {
    let escaped = ibsa_tool::output::escape("a\u{fffe}\u{ffff}");
    assert_eq!(escaped, r"a\u{fffe}\u{ffff}");
}
