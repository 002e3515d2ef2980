// SPDX-License-Identifier: GPL-2.0

//! Whether the destination exists.

use super::USE_SMPS;
use crate::why::{
    facts::{Absence, Sought},
    report::{finding, ok, Cause, Seen},
};

const CHECK: &str = "check the address, and that its host is up and its port active (ibstat)";

fn absent(absence: &Absence) -> Seen {
    let (text, remedy) = match absence {
        Absence::NotInSa => ("the SA knows no such port".into(), CHECK),
        Absence::PerhapsIpv6(hint) => (format!("{hint}, which the SA does not know"), CHECK),
        Absence::NotInSubnet => (
            "the SA shows no such port or alias, and SMPs find no such port".into(),
            CHECK,
        ),
        Absence::Unrouted(switch) => (
            format!("the SA shows no port with that LID, and {switch} has no route to it"),
            CHECK,
        ),
        Absence::Unconfigured(node) => (
            format!("{node} has a link, but no LID"),
            "see the subnet manager's log, and have it sweep",
        ),
        Absence::NoRouter => (
            "that GID is in another subnet, and the SA gives no path to a router".into(),
            "check the GID's prefix, and the subnet manager's prefix routes",
        ),
        Absence::NoNeighbour(interface) => (
            format!("nobody answers for that address on {interface}"),
            "check the address and that the peer's interface is up; to learn more, ask about the \
             peer's name or GUID, with --pkey",
        ),
    };
    finding(Cause::UnknownDestination, text, remedy)
}

pub(super) fn step(sought: &Sought) -> Seen {
    match sought {
        Sought::Found(remote) => {
            let name = &remote.name;
            let guid = remote.guid.map(|guid| format!(", GUID {guid}"));
            let addresses = format!("LID {}{}", remote.lid, guid.unwrap_or_default());
            ok(match (remote.is_router, remote.guid) {
                (true, _) => format!("checked as far as the router {name}, with {addresses}"),
                (false, Some(_)) => format!("{name} has {addresses}"),
                (false, None) => addresses,
            })
        }
        Sought::Absent(absence) => absent(absence),
        Sought::Hidden(why) => finding(
            Cause::Unknown,
            format!("the SA shows no such port, but may be hiding it, and {why}"),
            format!("give its LID, {USE_SMPS}"),
        ),
        Sought::Needless => finding(Cause::Unknown, "it was not looked for", "try again"),
    }
}
