// SPDX-License-Identifier: GPL-2.0

//! Whether the two ends may talk: both are in one partition, and one at least is a full member
//! (IBA 10.9.3).

use super::USE_SMPS;
use crate::why::{
    facts::{LocalPort, Remote},
    report::{finding, ok, Cause, Seen},
};
use sa::PKey;

const THEN_REREAD: &str = "in the subnet manager's partitions.conf, and send OpenSM a SIGHUP";

/// Returns a partition as partitions.conf names it.
pub(super) fn name(pkey: PKey) -> PKey {
    PKey(pkey.partition())
}

fn is_full(pkey: PKey) -> bool {
    pkey != name(pkey)
}

/// Returns the table's better key for a partition. A port can have both.
fn key(table: &[PKey], partition: PKey) -> Option<PKey> {
    let keys = table.iter().filter(|key| key.same_partition(partition));
    keys.copied().max_by_key(|key| key.0)
}

fn kind(key: PKey) -> &'static str {
    match is_full(key) {
        true => "full",
        false => "limited",
    }
}

fn list(table: &[PKey]) -> String {
    let entry = |&key: &PKey| format!("{} ({})", name(key), kind(key));
    match table {
        [] => "no partition".into(),
        _ => Vec::from_iter(table.iter().map(entry)).join(", "),
    }
}

pub(super) fn source(port: &LocalPort, pkey: Option<PKey>) -> Seen {
    let all = format!("this port is in {}", list(&port.pkeys));
    let Some(partition) = pkey.map(name) else {
        return ok(all);
    };
    match key(&port.pkeys, partition) {
        Some(own) => ok(format!(
            "this port is a {} member of {partition}",
            kind(own)
        )),
        None => finding(
            Cause::SourceNotMember,
            format!("{all}, but not in {partition}"),
            format!("check the P_Key, or add this port to {partition} {THEN_REREAD}"),
        ),
    }
}

fn outsider(remote: &Remote, text: String, partition: &str) -> Seen {
    let port = remote.guid.map(|guid| guid.to_string());
    let port = port.as_ref().unwrap_or(&remote.name);
    let remedy = format!("add {port} to {partition} {THEN_REREAD}");
    finding(Cause::DestinationNotMember, text, remedy)
}

fn compare(own: &[PKey], theirs: &[PKey], wanted: Option<PKey>, remote: &Remote) -> Seen {
    let peer = &remote.name;
    let candidates = own
        .iter()
        .filter(|own| wanted.is_none_or(|wanted| wanted.same_partition(**own)));
    let shared = candidates.filter_map(|&ours| Some((key(own, ours)?, key(theirs, ours)?)));
    match shared.min_by_key(|&(ours, theirs)| !is_full(ours) && !is_full(theirs)) {
        Some((ours, theirs)) if is_full(ours) || is_full(theirs) => ok(format!(
            "{peer} is a {} member of {}",
            kind(theirs),
            name(theirs)
        )),
        Some((both, _)) => finding(
            Cause::LimitedMembership,
            format!("{peer} too is only a limited member of {both}"),
            format!(
                "use another partition, or make one of the two a full member of {both} \
                 {THEN_REREAD}"
            ),
        ),
        None => {
            let ours = wanted.map_or("a partition of this port".into(), |p| name(p).to_string());
            let text = format!("{peer} is in {}, but not in {ours}", list(theirs));
            outsider(remote, text, &ours)
        }
    }
}

pub(super) fn both(port: &LocalPort, pkey: Option<PKey>, remote: &Remote) -> Seen {
    let (peer, given) = (&remote.name, remote.path.map(|path| path.pkey));
    let why = match &remote.pkeys {
        Ok(theirs) => return compare(&port.pkeys, theirs, pkey.or(given), remote),
        Err(why) => why,
    };
    let is_full_member = |&partition: &PKey| key(&port.pkeys, partition).is_some_and(is_full);
    match (given.map(name), pkey.map(name).filter(is_full_member)) {
        (Some(shared), _) => ok(format!("the SA says that {peer} shares {shared}")),
        // Any membership would do, the route is there, and no policy can be in the way.
        (None, Some(partition)) if remote.has_other_path && remote.qos_is_off => {
            let text = format!("the SA has a path to {peer}, but none in {partition}");
            outsider(remote, text, &partition.to_string())
        }
        _ => finding(
            Cause::Unknown,
            format!("the P_Keys of {peer} cannot be read: {why}"),
            USE_SMPS,
        ),
    }
}
