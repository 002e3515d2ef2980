// SPDX-License-Identifier: GPL-2.0

//! The paths that this host holds, against the SA's present ones.

use super::essentials;
use crate::why::{
    facts::{Cached, Ipoib, IpoibPath, LocalPort, Remote},
    report::{finding, ok, skipped, unchecked, Cause, Seen},
};
use sa::{record::PathRecord, Lid};

/// Returns what `path` has and `other` has not.
fn apart(path: Option<PathRecord>, other: Option<PathRecord>) -> String {
    let other = Vec::from_iter(other.iter().flat_map(essentials));
    let mut own = Vec::from_iter(path.iter().flat_map(essentials));
    own.retain(|field| !other.contains(field));
    path.map_or("no path".into(), |_| own.join(", "))
}

fn is_outdated(entry: &Cached) -> bool {
    entry.kept.as_ref().map(essentials) != entry.present.as_ref().map(essentials)
}

fn differs_only_in_rate(entry: &Cached) -> bool {
    let (Some(kept), Some(present)) = (entry.kept, entry.present) else {
        return false;
    };
    let rate = present.rate;
    essentials(&PathRecord { rate, ..kept }) == essentials(&present)
}

fn restart(Ipoib { name, .. }: &Ipoib) -> String {
    format!("\"ip link set {name} down; ip link set {name} up\"")
}

/// Returns all that it takes to be rid of the old paths.
fn remedy(port: &LocalPort, remote: &Remote) -> String {
    let (device, number) = (&port.device, port.number);
    let flush = remote.cached.iter().find(|entry| is_outdated(entry));
    let flush = flush.map(|Cached { address, .. }| {
        format!("run \"ibsa -C {device} -P {number} cache flush {address}\"")
    });
    let restarts = remote.ipoib.iter().filter_map(|ipoib| {
        let keeps = match ipoib.path {
            IpoibPath::Unreadable => "IPoIB may hold the old path too",
            path if path.is_outdated() => "IPoIB keeps its own path",
            _ => return None,
        };
        let restart = restart(ipoib);
        Some(format!("{keeps}, which no flush repairs: run {restart}"))
    });
    Vec::from_iter(flush.into_iter().chain(restarts)).join("; ")
}

/// `slowed` says that a link of the route is degraded, which explains a lower rate.
pub(super) fn cache(port: &LocalPort, remote: &Remote, slowed: bool) -> Seen {
    let outdated = remote.cached.iter().filter(|entry| is_outdated(entry));
    let Some(entry) = outdated.min_by_key(|entry| differs_only_in_rate(entry)) else {
        return ok(match remote.cached.is_empty() {
            true => "ibsa holds no path to it",
            false => "what ibsa holds is what the SA says now",
        });
    };
    let text = format!(
        "ibsa holds {} from {} s ago, and the SA now gives {}",
        apart(entry.kept, entry.present),
        entry.age_ms / 1000,
        apart(entry.present, entry.kept),
    );
    match slowed && differs_only_in_rate(entry) {
        true => skipped(text + ", for the slow link below"),
        false => finding(Cause::OutdatedPath, text, remedy(port, remote)),
    }
}

pub(super) fn ipoib(port: &LocalPort, remote: &Remote, ipoib: &Ipoib) -> Seen {
    let (name, words) = (&ipoib.name, |(dlid, sl): (Lid, u8)| {
        format!("DLID {dlid}, SL {sl}")
    });
    match ipoib.path {
        IpoibPath::Unreadable => unchecked(format!(
            "debugfs does not show the paths of {name}; only {} drops an old one",
            restart(ipoib)
        )),
        IpoibPath::None => ok(format!("{name} holds no path to it")),
        IpoibPath::Held { kept, present } if ipoib.path.is_outdated() => {
            let (kept, present) = (words(kept), present.map_or("no path".into(), words));
            let text = format!("{name} holds {kept}, and the SA now gives {present}");
            finding(Cause::OutdatedPath, text, remedy(port, remote))
        }
        IpoibPath::Held { .. } => ok(format!("what {name} holds is what the SA says now")),
    }
}
