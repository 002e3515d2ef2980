// SPDX-License-Identifier: GPL-2.0

//! The steps that were taken, and the one cause that follows from them.

use crate::output;
use serde_json::{json, Value};

/// Of several findings, the one whose cause comes first here is the root of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    PortDown,
    NoSm,
    SaSilent,
    MalformedRecord,
    SourceNotMember,
    NoCarrier,
    UnknownDestination,
    DestinationNotMember,
    LimitedMembership,
    RouteBroken,
    BadLink,
    SaRefuses,
    OutdatedPath,
    WrongNeighbour,
    SourceRouting,
    PeerInterfaceDown,
    PacketLoss,
    /// Saturated counters or discards, while no ping is lost. They explain no other finding.
    SuspectLink,
    DegradedLink,
    Unknown,
    None,
}

impl Cause {
    /// Returns its name in JSON, and what it means.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::PortDown => ("port_down", "the local port has no link"),
            Self::NoSm => ("no_sm", "no subnet manager serves this port"),
            Self::SaSilent => ("sa_silent", "the SA does not answer"),
            Self::SourceNotMember => ("source_not_member", "this port is outside the partition"),
            Self::UnknownDestination => ("unknown_destination", "no such port can be found"),
            Self::DestinationNotMember => (
                "destination_not_member",
                "the destination is outside the partition",
            ),
            Self::LimitedMembership => (
                "limited_membership",
                "two limited members cannot talk to each other",
            ),
            Self::RouteBroken => ("route_broken", "packets are lost on the way"),
            Self::MalformedRecord => ("malformed_record", "the SA's record cannot be right"),
            Self::NoCarrier => ("no_carrier", "IPoIB is not in its broadcast group"),
            Self::BadLink | Self::SuspectLink => ("bad_link", "a port counts errors or discards"),
            Self::WrongNeighbour => ("wrong_neighbour", "the IP address leads to the wrong port"),
            Self::SourceRouting => ("source_routing", "IP packets leave by another rail"),
            Self::PeerInterfaceDown => ("peer_interface_down", "the peer's IPoIB does not answer"),
            Self::PacketLoss => ("packet_loss", "some packets are lost"),
            Self::SaRefuses => ("sa_refuses", "the SA answers, and gives no path"),
            Self::OutdatedPath => ("outdated_path", "this host holds an old path"),
            Self::DegradedLink => ("degraded_link", "a link runs slower than it can"),
            Self::Unknown => ("unknown", "a fact that would tell could not be read"),
            Self::None => ("none", "no fault was found"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    /// It says nothing about the cause: another step does, or this one is an extra.
    Skipped,
    /// It could not be taken, so a fault that only it would show stays unseen.
    Unchecked,
    /// With the remedy. [`Cause::Unknown`] marks a step that could not be finished.
    Finding(Cause, String),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub name: &'static str,
    pub text: String,
    pub outcome: Outcome,
}

/// What a step saw, before it has a name.
pub(super) type Seen = (String, Outcome);

pub(super) fn ok(text: impl Into<String>) -> Seen {
    (text.into(), Outcome::Ok)
}

pub(super) fn skipped(text: impl Into<String>) -> Seen {
    (text.into(), Outcome::Skipped)
}

pub(super) fn unchecked(text: impl Into<String>) -> Seen {
    (text.into(), Outcome::Unchecked)
}

pub(super) fn finding(cause: Cause, text: impl Into<String>, remedy: impl Into<String>) -> Seen {
    (text.into(), Outcome::Finding(cause, remedy.into()))
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub steps: Vec<Step>,
}

impl Report {
    /// Adds a step, and returns `None` if it has a finding, so that `?` can end there.
    pub(super) fn add(&mut self, name: &'static str, (text, outcome): Seen) -> Option<()> {
        let passed = !matches!(outcome, Outcome::Finding(..));
        self.steps.push(Step {
            name,
            text,
            outcome,
        });
        passed.then_some(())
    }

    /// Returns the cause, what showed it, and the remedy.
    pub fn root(&self) -> Option<(Cause, &str, &str)> {
        let findings = self.steps.iter().filter_map(|step| match &step.outcome {
            Outcome::Finding(cause, remedy) => Some((*cause, &*step.text, &**remedy)),
            _ => None,
        });
        findings.min_by_key(|(cause, ..)| *cause)
    }

    pub fn cause(&self) -> Cause {
        self.root().map_or(Cause::None, |(cause, ..)| cause)
    }

    pub fn describe(&self) -> Value {
        let step = |step: &Step| {
            let result = match step.outcome {
                Outcome::Ok => "ok",
                Outcome::Skipped | Outcome::Unchecked => "skipped",
                Outcome::Finding(Cause::Unknown, _) => "unknown",
                Outcome::Finding(..) => "fault",
            };
            json!({ "step": step.name, "result": result, "text": step.text })
        };
        let unchecked = self.steps.iter().filter(|step| {
            matches!(
                step.outcome,
                Outcome::Unchecked | Outcome::Finding(Cause::Unknown, _)
            )
        });
        let (cause, meaning) = self.cause().words();
        json!({
            "steps": self.steps.iter().map(step).collect::<Vec<_>>(),
            "cause": cause,
            "meaning": meaning,
            "evidence": self.root().map(|(_, text, _)| text),
            "remedy": self.root().map(|(.., remedy)| remedy),
            "unchecked": unchecked.map(|step| step.name).collect::<Vec<_>>(),
        })
    }
}

/// Words what [`Report::describe`] returns.
pub fn render(report: &Value) -> String {
    let text = |value: &Value| output::text("", value);
    let row = |step: &Value| {
        let result = match text(&step["result"]) {
            fine if fine == "ok" || fine == "skipped" => fine,
            finding => finding.to_uppercase(),
        };
        vec![text(&step["step"]), result, text(&step["text"])]
    };
    let steps = report["steps"].as_array().into_iter().flatten();
    let steps = output::align(&Vec::from_iter(steps.map(row)));
    let remedy = match &report["remedy"] {
        Value::Null => String::new(),
        remedy => format!("Remedy: {}\n", text(remedy)),
    };
    let (cause, meaning) = (text(&report["cause"]), text(&report["meaning"]));
    let line = |title: &str, items: Vec<String>, separator| match items.is_empty() {
        true => String::new(),
        false => format!("{title}: {}\n", items.join(separator)),
    };
    let items = |key| report[key].as_array().into_iter().flatten();
    let unchecked = line("Not checked", items("unchecked").map(text).collect(), ", ");
    let rail = |rail: &Value| {
        let to = rail["peer"]
            .as_str()
            .map(|_| format!(" to {}", text(&rail["peer"])));
        format!(
            "{} port {}{}: {}",
            text(&rail["device"]),
            rail["port"],
            to.unwrap_or_default(),
            text(&rail["cause"])
        )
    };
    let rails = line(
        "Other rails",
        items("other_rails").map(rail).collect(),
        "; ",
    );
    format!("{steps}\nCause:  {cause} ({meaning})\n{remedy}{unchecked}{rails}")
}
