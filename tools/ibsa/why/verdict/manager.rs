// SPDX-License-Identifier: GPL-2.0

//! The local port, its subnet manager and the SA.

use super::route;
use crate::why::{
    facts::{LocalPort, Manager, Sa},
    report::{finding, ok, unchecked, Cause, Seen},
};
use sa::record::PortInfo;

const START_SM: &str = "start OpenSM, or the subnet manager of a switch";

pub(super) fn port(port: &LocalPort) -> Seen {
    let (device, number) = (&port.device, port.number);
    let name = format!("{device} port {number}");
    match port.state {
        ..=PortInfo::STATE_DOWN if port.disabled => finding(
            Cause::PortDown,
            format!("{name} is disabled"),
            format!("run \"ibportstate -C {device} -P {number} -D 0 {number} enable\""),
        ),
        ..=PortInfo::STATE_DOWN if !port.has_link => finding(
            Cause::PortDown,
            format!("{name} is down"),
            "check its cable, and that the switch is on and its port enabled",
        ),
        PortInfo::STATE_ACTIVE.. => ok(format!("{name} is active, with LID {}", port.lid)),
        _ => ok(format!("{name} has a link")),
    }
}

pub(super) fn sm(port: &LocalPort, sa: &Sa) -> Seen {
    let lid = port.sm_lid;
    match sa {
        Sa::Unasked if port.state <= PortInfo::STATE_DOWN => finding(
            Cause::NoSm,
            "the port is down though its link is up, so the subnet manager does not serve it",
            "for a virtual function, enable virtualization in the subnet manager, and give the \
             function a GUID and the link policy \"auto\" with \"ip link set ... vf\"",
        ),
        Sa::Unasked => finding(
            Cause::NoSm,
            "no subnet manager has configured the port",
            format!("{START_SM}; if one runs, see its log and have it sweep"),
        ),
        Sa::Silent(Manager::Gone(node)) => finding(
            Cause::NoSm,
            format!("{node} at the SM's LID {lid} no longer runs one"),
            format!("{START_SM}; a standby would take over by itself"),
        ),
        Sa::Silent(Manager::CutOff(place)) => {
            let (text, _) = route::broken(place, lid);
            finding(
                Cause::NoSm,
                format!("the SM's LID {lid} is cut off: {text}"),
                format!("restore the way to that host, or {START_SM} on this side"),
            )
        }
        Sa::Silent(Manager::Unseen(why)) => unchecked(format!("LID {lid} cannot be read: {why}")),
        Sa::Silent(Manager::Running(node)) => ok(format!("{node} at LID {lid} runs one")),
        Sa::Refuses(_) | Sa::Malformed(_) | Sa::Answers(_) => ok(format!("it has LID {lid}")),
    }
}

pub(super) fn sa(port: &LocalPort, sa: &Sa) -> Seen {
    let silent = |remedy: String| {
        let text = "it did not answer a path query in time";
        finding(Cause::SaSilent, text, remedy + ", or wait longer with -t")
    };
    match sa {
        Sa::Answers(_) => ok("it answers"),
        Sa::Malformed(how) => finding(
            Cause::MalformedRecord,
            how,
            "no switch is at fault: see the subnet manager's log, and restart it",
        ),
        Sa::Refuses(how) => finding(
            Cause::SaRefuses,
            how,
            "see the subnet manager's log, and check its load and its policy for this port",
        ),
        Sa::Silent(Manager::Running(node)) => silent(format!(
            "see the log of the subnet manager on {node}; restart it if it hangs"
        )),
        Sa::Silent(_) | Sa::Unasked => silent(format!(
            "check that the subnet manager at LID {} runs, and see its log",
            port.sm_lid
        )),
    }
}
