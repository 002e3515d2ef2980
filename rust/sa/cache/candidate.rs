// SPDX-License-Identifier: GPL-2.0

//! Finding a cached path, of any age, that a probe of the peer could confirm.

use super::{BaseGuid, Entry, Freshness, PathKey, Store, Table, View};
use crate::{memory::Memory, record::PathRecord as Path, Gid, PKey};

/// How well a cached path matches what the SA would return, if the fabric has not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// The path leads to the same port, but a QoS policy may treat this query differently.
    SamePeer,
    /// QoS is off and only the partition differs. The peer's reply shows whether it is a member.
    OtherPartition,
    /// The path answers the query.
    Exact,
}

/// A path that may still be right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// The cached path, with the P_Key of the query.
    pub(crate) path: Path,
    pub(crate) base_guid: BaseGuid,
    /// The fit is better than [`Fit::SamePeer`], and the path is from the current trust generation.
    pub(crate) trusted: bool,
    /// A prefetch holds a path that fits. See [`super::EntryAge::held_until`].
    pub(crate) held: bool,
}

/// What a port remembers about a destination.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Known {
    Nothing,
    /// The SA recently had no path.
    NoPath,
    Path(Candidate),
}

impl Entry {
    /// Returns whether the entry's key and `asked` are both plain, and name the same two ports.
    pub(crate) fn has_ends_of(&self, asked: &PathKey) -> bool {
        let stored = self.key();
        // An SA answers a link-local GID with the port's global one.
        let given = self
            .answer()
            .map_or([Gid::ZERO; 2], |path| [path.sgid, path.dgid]);
        stored.is_plain()
            && asked.is_plain()
            && [stored.sgid, given[0]].contains(&asked.sgid)
            && [stored.dgid, given[1]].contains(&asked.dgid)
    }

    /// Returns how well the entry's path fits `asked`, or `None` if it cannot be used at all.
    pub(crate) fn fit(&self, asked: &PathKey, qos_off: bool) -> Option<Fit> {
        let stored = self.key();
        let path = self.answer().ok()?;
        if stored.same(asked) {
            return Some(Fit::Exact);
        }
        if !self.has_ends_of(asked) || (asked.mask().has(Path::REVERSIBLE) && !path.reversible) {
            return None;
        }
        // A query without a P_Key wants the SA's first choice, not the partition that another ULP
        // asked for.
        let chosen_by_ulp =
            stored.partition().is_some() && !path.pkey.same_partition(PKey::DEFAULT);
        if asked.partition().is_none() && chosen_by_ulp {
            return None;
        }
        let policy_fields = |key: &PathKey| {
            let named = key.mask().0 & PathKey::QOS.0;
            (named, key.service_id, key.qos_class, key.partition())
        };
        // With QoS off, only the P_Key can change the SA's choice.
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

/// The best candidate among the entries seen so far.
struct CandidateSearch<'a> {
    asked: &'a PathKey,
    view: &'a View,
    best: Option<(Fit, Entry)>,
    held: bool,
    no_path: bool,
}

impl CandidateSearch<'_> {
    /// Considers an entry. Always returns false, so that a table's `find` visits every entry.
    fn consider(&mut self, entry: &Entry) -> bool {
        let asked = self.asked;
        let view = self.view;
        if entry.freshness(view) == Freshness::Dead {
            return false;
        }
        self.no_path |= entry.answer().is_err()
            && entry.has_ends_of(asked)
            && entry.key().partition() == asked.partition();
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

/// Returns what `paths` holds about the destination of `asked`.
pub(crate) fn known<S: Table<Entry>, M: Memory>(
    paths: &Store<Entry, S, M>,
    asked: &PathKey,
    view: &View,
) -> Known {
    let mut search = CandidateSearch {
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
    // Storing "no path" removes the paths that it contradicts, so an exact path must be newer.
    if search.no_path && !search.has_exact() {
        return Known::NoPath;
    }
    let candidate = search.best.and_then(|(fit, entry)| {
        Some(Candidate {
            path: entry.answer_to(asked).ok()?,
            // Turn `UNAVAILABLE` into `NOT_REQUESTED`, so that the NodeRecord is requested again.
            base_guid: Some(entry.base_guid)
                .filter(|base_guid| base_guid.is_known())
                .unwrap_or(BaseGuid::NOT_REQUESTED),
            trusted: fit != Fit::SamePeer && entry.stamp.trust == view.trust.generation,
            held: search.held,
        })
    });
    candidate.map_or(Known::Nothing, Known::Path)
}
