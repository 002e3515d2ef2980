// SPDX-License-Identifier: GPL-2.0

//! Each parser on noise, and on valid input that is damaged in a few places.

use crate::{cache_file::pair, damage::damaged, parsers};
use ibsa_tool::{fabric::cache_file, netlink::Attributes, uapi};
use proptest::{prelude::*, test_runner::RngSeed};

fn message() -> Vec<u8> {
    Attributes::default()
        .with(uapi::DEVICE, std::ffi::OsString::from("sim0"))
        .with(uapi::PORT, 1)
        .emit()
        .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_cache_file_is_refused_or_usable(bytes in damaged(cache_file::emit(&pair()))) {
        parsers::fabric(&bytes);
    }

    #[test]
    fn an_address_reads_back(text in "(0x|fe80::)?[0-9a-fA-F:]{0,24}|.{0,8}") {
        parsers::text(text.as_bytes());
    }

    #[test]
    fn a_damaged_node_name_map_is_refused_or_usable(bytes in damaged(b"# racks\n0x10 \"a 1\"\n0x20 A.b # c\n".into())) {
        parsers::text(&bytes);
    }

    #[test]
    fn damaged_attributes_are_refused_or_kept(bytes in damaged(message())) {
        parsers::attributes(&bytes);
    }
}
