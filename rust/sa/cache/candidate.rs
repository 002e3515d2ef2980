// SPDX-License-Identifier: GPL-2.0

//! The cached path that a peer can be asked to confirm, however old it is.

use super::{BaseGuid, Entry, Freshness, PathKey, Store, Table, View};
use crate::{memory::Memory, record::PathRecord as Path, Gid, PKey};

/// How near a cached path comes to what the SA would answer, if nothing has changed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// It leads to the same port, but a QoS policy may treat this question differently.
    SamePeer,
    /// QoS is off and only the partition differs. The peer's reply shows whether it is a member.
    OtherPartition,
    /// It answers the question.
    Exact,
}

/// A path that may still be right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// With the P_Key that was asked for.
    pub(crate) path: Path,
    pub(crate) base_guid: BaseGuid,
    /// It fits, and the SA has given no cause for distrust since it gave the path.
    pub(crate) trusted: bool,
    pub(crate) held: bool,
}

/// What a port remembers about a destination.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Known {
    Nothing,
    /// The SA lately had no path.
    NoPath,
    Path(Candidate),
}

impl Entry {
    /// Returns whether both questions are plain, and are about the same two ports.
    pub(crate) fn has_ends_of(&self, asked: &PathKey) -> bool {
        let stored = self.question();
        // An SA answers a link-local GID with the port's global one.
        let given = self
            .answer()
            .map_or([Gid::ZERO; 2], |path| [path.sgid, path.dgid]);
        stored.is_plain()
            && asked.is_plain()
            && [stored.sgid, given[0]].contains(&asked.sgid)
            && [stored.dgid, given[1]].contains(&asked.dgid)
    }

    /// Returns how well the entry's path fits a question, if it has one that can serve at all.
    pub(crate) fn fit(&self, asked: &PathKey, qos_off: bool) -> Option<Fit> {
        let (stored, path) = (self.question(), self.answer().ok()?);
        if stored.same(asked) {
            return Some(Fit::Exact);
        }
        if !self.has_ends_of(asked) || (asked.mask().has(Path::REVERSIBLE) && !path.reversible) {
            return None;
        }
        // Without a P_Key the caller wants the SA's first choice, and no other ULP's partition.
        let chosen_by_ulp =
            stored.partition().is_some() && !path.pkey.same_partition(PKey::DEFAULT);
        if asked.partition().is_none() && chosen_by_ulp {
            return None;
        }
        let policy_fields = |question: &PathKey| {
            let named = question.mask().0 & PathKey::QOS.0;
            (
                named,
                question.service_id,
                question.qos_class,
                question.partition(),
            )
        };
        let same_policy = match qos_off && !path.echoes_qos() {
            true => asked.partition().is_some() || stored.partition().is_none(),
            false => policy_fields(stored) == policy_fields(asked),
        };
        Some(match asked.partition() {
            _ if !same_policy || stored.rest != asked.rest => Fit::SamePeer,
            Some(partition) if partition != path.pkey.partition() => Fit::OtherPartition,
            _ => Fit::Exact,
        })
    }
}

/// The best of the entries that have been looked at.
struct Search<'a> {
    asked: &'a PathKey,
    view: &'a View,
    best: Option<(Fit, Entry)>,
    held: bool,
    no_path: bool,
}

impl Search<'_> {
    /// Looks at an entry. It returns false, so that a table's `find` shows it every entry.
    fn consider(&mut self, entry: &Entry) -> bool {
        let (asked, view) = (self.asked, self.view);
        if entry.freshness(view) == Freshness::Dead {
            return false;
        }
        self.no_path |= entry.answer().is_err()
            && entry.has_ends_of(asked)
            && entry.question().partition() == asked.partition();
        if let Some(fit) = entry.fit(asked, view.qos_off_in != 0) {
            self.held |= fit != Fit::SamePeer && view.now < entry.stamp.held_until();
            let rank = |fit, entry: &Entry| (fit, core::cmp::Reverse(entry.stamp.age(view.now)));
            if (self.best.as_ref())
                .is_none_or(|(other, best)| rank(fit, entry) > rank(*other, best))
            {
                self.best = Some((fit, *entry));
            }
        }
        false
    }

    fn has_exact(&self) -> bool {
        matches!(self.best, Some((Fit::Exact, _)))
    }
}

/// Returns what `paths` holds about the destination of a question.
pub(crate) fn known<S: Table<Entry>, M: Memory>(
    paths: &Store<Entry, S, M>,
    asked: &PathKey,
    view: &View,
) -> Known {
    let mut search = Search {
        asked,
        view,
        best: None,
        held: false,
        no_path: false,
    };
    (paths.table()).find(asked.hash(view.seed, true), |entry| search.consider(entry));
    if asked.has_qos() {
        (paths.table()).find(asked.hash(view.seed, false), |entry| search.consider(entry));
    }
    if !search.has_exact() {
        let [name, ..] = asked.names(None);
        paths.find_named(name, |entry| search.consider(entry));
    }
    // "No path" removes the paths that it contradicts, so an exact one is the younger.
    if search.no_path && !search.has_exact() {
        return Known::NoPath;
    }
    let candidate = search.best.and_then(|(fit, entry)| {
        Some(Candidate {
            path: entry.answer_to(asked).ok()?,
            // That the SA would not tell is worth asking again.
            base_guid: Some(entry.base_guid)
                .filter(|base_guid| base_guid.is_known())
                .unwrap_or(BaseGuid::UNASKED),
            trusted: fit != Fit::SamePeer && entry.stamp.trust == view.trust.generation,
            held: search.held,
        })
    });
    candidate.map_or(Known::Nothing, Known::Path)
}
