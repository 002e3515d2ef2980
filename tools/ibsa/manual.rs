// SPDX-License-Identifier: GPL-2.0

//! Man pages and shell completions.

use crate::{arguments::Arguments, sysfs::ADAPTERS};
use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use std::{fs, io, path::Path};

/// For each page, what to do and how. A page also shows the examples of its subcommands.
#[rustfmt::skip]
pub const EXAMPLES: &[(&str, &str, &str)] = &[
    ("ports", "Fail unless the SA answers on every active port", "ports --ask"),
    ("ping", "Test a job's nodes, and find the link that the failing routes share", "ping node[01-64]"),
    ("ping", "Count the losses to one server in a partition", "ping -c 100 --pkey 0x10 oss3"),
    ("why", "Find out why a Lustre server cannot be reached", "why 192.0.2.7@o2ib"),
    ("why", "Examine one rail only", "why -C mlx5_1 node7"),
    ("path", "Show the path that a service gets", "path --service-id 0x1061144 node7"),
    ("ah", "Show what a sender from an alias gets", "ah --sgid 0x0002c9aa00000001 node7"),
    ("multipath", "Find a primary and an alternate path", "multipath --failover node7"),
    ("mcast-list", "List a port's memberships", "mcast list -C mlx5_0"),
    ("mcast-join", "Join a group, and create it if need be", "mcast join ff12::abc --qkey 7"),
    ("mcast-leave", "Leave that group", "mcast leave ff12::abc"),
    ("alias-list", "List a port's aliases", "alias list -C mlx5_0"),
    ("alias-add", "Have the SM assign an alias", "alias add"),
    ("alias-delete", "Delete an alias", "alias delete 0x0002c9aa00000001"),
    ("lookup", "Find out who has the LID in a log message", "lookup 0x1a4"),
    ("trace", "Show the cables between two other hosts", "trace --from node7 oss3"),
    ("fabric", "Save the fabric while it is sound", "fabric --cache sound.cache"),
    ("fabric", "List what has changed since", "fabric --diff sound.cache"),
    ("cache-show", "List the cached paths as JSON", "cache show --json"),
    ("cache-flush", "Forget a rack's paths", "cache flush node[01-32]"),
    ("cache-prefetch", "Keep NVMe-oF and Lustre servers within reach for a job", "cache prefetch --hold 2h --tcp-port 4420,987 oss[1-8]"),
    ("stats", "Print the metrics for Prometheus", "stats --prometheus"),
    ("monitor", "Wait for the next event", "monitor -n 1"),
    ("completions", "Print the completions for bash", "completions bash"),
];

fn examples(page: &str) -> String {
    let mut roff = String::from(".SH EXAMPLES\n");
    for (name, what, line) in EXAMPLES {
        if format!("ibsa-{name}").starts_with(page) {
            // The shell would take brackets for a pattern of file names.
            let quote = |word: &str| match word.contains('[') {
                true => format!("\\(aq{word}\\(aq"),
                false => word.into(),
            };
            let line = Vec::from_iter(line.split(' ').map(quote)).join(" ");
            roff += &format!(".TP\n.B ibsa {}\n{what}.\n", line.replace('-', "\\-"));
        }
    }
    roff
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        write_pages(subcommand, folder)?;
    }
    let source = concat!("ibsa ", env!("CARGO_PKG_VERSION"));
    let page = clap_mangen::Man::new(command.clone());
    let page = page.section("8").source(source);
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    roff.extend(examples(command.get_display_name().unwrap_or("ibsa")).bytes());
    fs::write(folder.join(page.get_filename()), roff)
}

pub fn write_man_pages(folder: &Path) -> io::Result<()> {
    let mut command = Arguments::command().disable_help_subcommand(true);
    command.build();
    fs::create_dir_all(folder)?;
    write_pages(&command, folder)
}

/// Returns the completions for a shell. clap knows only fixed values, so `-C` gets a placeholder,
/// which then gives way to the shell's own means of listing the adapters.
pub fn completions(shell: Shell) -> Result<String> {
    let listing = match shell {
        Shell::Bash => Some((
            "\"ADAPTERS\"",
            format!("'$(command ls {ADAPTERS} 2>/dev/null)'"),
        )),
        Shell::Zsh => Some(("(ADAPTERS)", format!("{{compadd {ADAPTERS}/*(N\\:t)}}"))),
        Shell::Fish => Some((
            "ADAPTERS\\t''",
            format!("(command ls {ADAPTERS} 2>/dev/null)"),
        )),
        _ => None,
    };
    let mut command = Arguments::command();
    if listing.is_some() {
        command = command.mut_arg("device", |device| device.value_parser(["ADAPTERS"]));
    }
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "ibsa", &mut script);
    let script = String::from_utf8(script)?;
    Ok(match listing {
        Some((placeholder, code)) => script.replace(placeholder, &code),
        None => script,
    })
}
