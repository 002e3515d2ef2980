// SPDX-License-Identifier: GPL-2.0

//! Host lists, and destinations as Lustre, NFS and Slurm print them.

use ibsa_tool::{
    arguments::Arguments,
    destination::{list, List},
    manual,
};
use proptest::prelude::*;

fn expand(text: &str) -> Result<Vec<String>, String> {
    let all = list::expand(&[text.parse::<List>()?]).map_err(|error| error.to_string())?;
    Ok(all.iter().map(ToString::to_string).collect())
}

#[test]
fn a_pasted_form_gives_its_hosts() {
    let cases = [
        ("node[08-10,3]", "node08|node09|node10|node3"),
        ("r[1-2]n[1-2]-ib", "r1n1-ib|r1n2-ib|r2n1-ib|r2n2-ib"),
        ("a, b[1-2],", "a|b1|b2"),
        ("10.0.0.[1-2]@o2ib", "10.0.0.1|10.0.0.2"),
        ("10.0.0.2@o2ib1:10.0.0.3@o2ib1:/fs", "10.0.0.2|10.0.0.3"),
        ("server:/home", "server"),
        ("[fd00::2]:/home", "fd00::2"),
        ("[fd00::2]:4420", "fd00::2"),
        ("cafe:988", "cafe"),
        ("nfs://server/home", "server"),
        ("rdma://10.0.0.2:4420", "10.0.0.2"),
        ("4,0x8", "LID 4|LID 8"),
        ("MF0;leaf3:MQM8700/U1", "MF0;leaf3:MQM8700/U1"),
        ("rack 1, shelf [2]", "rack 1, shelf [2]"),
        ("\"a,b:1\"", "a,b:1"),
    ];
    for (text, hosts) in cases {
        assert_eq!(
            expand(text).map(|all| all.join("|")),
            Ok(hosts.into()),
            "{text}"
        );
    }
}

#[test]
fn what_cannot_be_read_gets_a_message_about_its_form() {
    let lists = [
        "node[1-",
        "node1]",
        "node[3-1]",
        "node[a-c]",
        "node[]",
        "node{1..3}",
        "node*",
        "1,024",
        ",",
    ];
    for text in lists {
        assert!(expand(text).unwrap_err().contains("host list"), "{text}");
    }
    for text in ["host:", "host:99999", "server:home"] {
        assert!(expand(text).unwrap_err().contains("host:port"), "{text}");
    }
    assert!(expand("root@node1").unwrap_err().contains("@o2ib"));
}

#[test]
fn the_limit_counts_all_lists_before_any_is_expanded() {
    assert_eq!(expand("n[1-100000]").unwrap().len(), 100_000);
    let half: List = "n[0-50000]".parse().unwrap();
    assert!(list::expand(&[half.clone(), half]).is_err());
    let huge = "n[0-4294967295]".repeat(5);
    assert!(expand(&huge).unwrap_err().contains("more than 100000"));
}

#[test]
fn names_fold_into_ranges() {
    let names = [
        "host5", "host3", "host4", "host10", "host9", "oss01", "oss02", "login", "fe80::10",
    ];
    assert_eq!(
        list::fold(names),
        "host[3-5,9-10],oss[01-02],fe80::10,login"
    );
}

proptest! {
    #[test]
    fn a_folded_list_expands_to_its_names(names in prop::collection::btree_set("(n|oss)[0-9]{0,3}", 1..40)) {
        let mut again = expand(&list::fold(&names)).unwrap();
        again.sort();
        prop_assert_eq!(again, Vec::from_iter(names));
    }
}

#[test]
fn every_example_of_the_man_pages_is_a_valid_command_line() {
    for (_, _, line) in manual::EXAMPLES {
        let words = ["ibsa"].into_iter().chain(line.split(' '));
        assert!(Arguments::read(words.map(Into::into)).is_ok(), "{line}");
    }
}

#[test]
fn each_shell_completes_the_adapter_from_sysfs() {
    use clap_complete::Shell::*;
    for shell in [Bash, Zsh, Fish] {
        let script = manual::completions(shell).unwrap();
        assert!(
            script.contains("/sys/class/infiniband") && !script.contains("ADAPTERS"),
            "{shell}"
        );
    }
}

#[test]
fn a_usage_error_repeats_no_control_character() {
    let lines: [&[&str]; 4] = [
        &["\x1b[2J"],
        &["path", "--\x1b[2J"],
        &["path", "0x\x1b[2J"],
        &["-C", "\x1b[2J/x", "ports"],
    ];
    for line in lines {
        let error = Arguments::read(["ibsa"].iter().chain(line).map(Into::into))
            .err()
            .unwrap();
        let text = error.to_string();
        assert!(
            text.contains(r"\x1b[2J") && !text.contains('\x1b'),
            "{text}"
        );
    }
}
