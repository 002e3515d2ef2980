// SPDX-License-Identifier: GPL-2.0

//! The caches of paths and of identities: which stored answer serves which question, for how long,
//! and what an invalidation takes.
//!
//! The test of every rule is that a cached answer equals what the SA would have said. The hash
//! tables belong to the environment, so that callers can read them without a lock: it offers each
//! as a [`TableReader`] to readers and as a [`Table`] to the one writer, a [`Store`].

mod age;
mod base_guid;
mod base_guids;
mod caller;
mod candidate;
mod destination;
mod entry;
mod invalidations;
mod key;
mod name;
mod store;

pub use age::{Confirmer, EntryAge, Freshness, Generations, Lifetimes, Trust, View};
pub use base_guid::{BaseGuid, EndGuids, PathsPerLid};
pub use base_guids::BaseGuidCache;
pub use caller::Caller;
pub use destination::{Address, Destination, Resolution, Scope};
pub use entry::Entry;
pub use invalidations::InvalidationLog;
pub use key::PathKey;
pub use name::Name;
pub use store::{Cached, Store, Table};

pub(crate) use candidate::{known, Candidate, Fit, Known};

use crate::{engine::SaState, time::Millis};

/// A hash table of entries, as a reader sees it.
pub trait TableReader<'a> {
    /// An entry, with whatever the environment keeps beside it.
    type Item: AsRef<Entry> + 'a;

    /// Returns at least the items that were filed under `hash`.
    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a Self::Item>;
}

/// How old an answer a caller takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxAge {
    /// Only what was confirmed after the last port event, and less than so long ago.
    Younger(Millis),
    /// Nothing that is stale.
    Fresh,
    /// Also a stale path, where there is no fresh answer.
    Stale,
}

impl MaxAge {
    /// Returns what a caller takes who can be told that a path is stale. One who will not wait for
    /// the SA takes it sooner: as long as the SA has not answered since the last port event.
    #[inline]
    pub fn of_resolver(sa_state: SaState, waits: bool) -> Self {
        match sa_state {
            SaState::Silent => Self::Stale,
            SaState::Unconfirmed if !waits => Self::Stale,
            _ => Self::Fresh,
        }
    }
}

/// Finds an entry that serves `question`, and prefers one that is not stale.
#[inline(always)]
pub fn find<'a, S: TableReader<'a>>(
    shelf: &S,
    question: &PathKey,
    view: &View,
    max_age: MaxAge,
) -> Option<(&'a S::Item, Freshness)> {
    let mut stale = None;
    // Where QoS is off, most entries are filed without ServiceID and QoS class.
    let mut general = question.has_qos() && view.qos_off_in != 0;
    loop {
        for item in shelf.candidates(question.hash(view.seed, general)) {
            let entry = item.as_ref();
            if !entry.serves(question, general, view) {
                continue;
            }
            match (entry.freshness(view), max_age) {
                (Freshness::Stale, MaxAge::Stale) => stale = Some((item, Freshness::Stale)),
                (Freshness::Stale | Freshness::Expired | Freshness::Dead, _) => {}
                (_, MaxAge::Younger(limit)) if entry.stamp.age(view.now) >= limit => {}
                (freshness, _) => return Some((item, freshness)),
            }
        }
        if !core::mem::take(&mut general) {
            return stale;
        }
    }
}
