// SPDX-License-Identifier: GPL-2.0

//! What people type.

use ibsa_tool::address::{self, Target};
use sa::*;

const GUID: Guid = Guid(0x0002_c903_00a1_b2c3);

#[test]
fn each_spelling_of_an_address_is_read() {
    let spellings = [
        (Target::Lid(Lid(12)), &["12", "0xc", "0X000C", " 12\n"][..]),
        (
            Target::Guid(GUID),
            &[
                "0x0002c90300a1b2c3",
                "0x2C90300A1B2C3",
                "0002:c903:00a1:b2c3",
                "00:02:c9:03:00:a1:b2:c3",
                "0002c90300a1b2c3",
            ],
        ),
        (
            Target::Gid(Gid::new(0xfe80 << 48, GUID)),
            &[
                "fe80::2:c903:a1:b2c3",
                "FE80:0000:0000:0000:0002:C903:00A1:B2C3",
            ],
        ),
    ];
    for (target, texts) in spellings {
        for text in texts {
            assert_eq!(text.parse(), Ok(target), "{text}");
        }
    }
}

#[test]
fn what_no_port_can_have_is_refused_with_a_reason() {
    let cases = [
        ("0", "1 to 49151"),
        ("0xc000", "1 to 49151"),
        ("ff12::1", "multicast"),
        ("fe80::", "GUID 0"),
        ("", "expected"),
        ("+3", "expected"),
        ("host1", "expected"),
    ];
    for (text, reason) in cases {
        assert!(
            text.parse::<Target>().unwrap_err().contains(reason),
            "{text}"
        );
    }
}

#[test]
fn rates_and_mtus_take_selectors_and_units() {
    assert_eq!(address::rate("100 Gb/s"), Ok((Selector::Exactly, Rate(16))));
    assert_eq!(address::rate(">2.5"), Ok((Selector::Greater, Rate(2))));
    assert_eq!(address::mtu("<4096"), Ok((Selector::Less, Mtu(5))));
    assert!(address::rate("7").is_err() && address::mtu("1500").is_err());
}

#[test]
fn a_time_has_a_unit_and_a_limit() {
    use ibsa_tool::address::seconds;
    let good = ["90", "90s", "10m", "10min", "12h"].map(|text| seconds(text).unwrap());
    assert_eq!(good, [90, 90, 600, 600, 43_200]);
    for bad in ["", "m", "0", "-1s", "13h", "100ms", "1.5h", "4294967295h"] {
        assert!(seconds(bad).is_err(), "{bad}");
    }
}
