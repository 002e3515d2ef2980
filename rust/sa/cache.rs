// SPDX-License-Identifier: GPL-2.0

//! The caches of PathRecords and of port identities: matching, ageing and invalidation.
//!
//! Every rule must keep a cached answer equal to what the SA would reply. The module owns the hash
//! tables, so that callers can read them without a lock. Readers see a table as a [`TableReader`].
//! The only writer, a [`Store`], sees it as a [`Table`].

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
    /// An entry, with whatever the module stores beside it.
    type Item: AsRef<Entry> + 'a;

    /// Returns all items that were inserted with `hash`, and possibly others.
    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a Self::Item>;
}

/// The oldest cached answer that a caller accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxAge {
    /// Only an answer confirmed after the last port event, and less than this long ago.
    Younger(Millis),
    /// Any answer that is not stale.
    Fresh,
    /// Also a stale path, where there is no fresh answer.
    Stale,
}

impl MaxAge {
    /// Returns the limit for a caller that can be told that a path is stale. Such a caller accepts
    /// a stale path while the SA is silent. If it never `waits` for the SA, it also accepts one
    /// until the SA's first reply after a port event.
    #[inline]
    pub fn of_resolver(sa_state: SaState, waits: bool) -> Self {
        match sa_state {
            SaState::Silent => Self::Stale,
            SaState::Unconfirmed if !waits => Self::Stale,
            _ => Self::Fresh,
        }
    }
}

/// Finds an entry that answers `key`, and prefers an entry that is not stale.
#[inline(always)]
pub fn find<'a, S: TableReader<'a>>(
    table: &S,
    key: &PathKey,
    view: &View,
    max_age: MaxAge,
) -> Option<(&'a S::Item, Freshness)> {
    let mut stale = None;
    // With QoS off, most entries are stored without ServiceID and QoS class, so look there first.
    let mut without_qos = key.has_qos() && view.qos_off_in != 0;
    loop {
        for item in table.candidates(key.hash(view.seed, without_qos)) {
            let entry = item.as_ref();
            if !entry.serves(key, without_qos, view) {
                continue;
            }
            match (entry.freshness(view), max_age) {
                (Freshness::Stale, MaxAge::Stale) => stale = Some((item, Freshness::Stale)),
                (Freshness::Stale | Freshness::Expired | Freshness::Dead, _) => {}
                (_, MaxAge::Younger(limit)) if entry.stamp.age(view.now) >= limit => {}
                (freshness, _) => return Some((item, freshness)),
            }
        }
        if !core::mem::take(&mut without_qos) {
            return stale;
        }
    }
}
