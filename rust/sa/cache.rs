// SPDX-License-Identifier: GPL-2.0

//! The caches of paths and of identities: which stored answer serves which question, for how long,
//! and what an invalidation takes.
//!
//! The test of every rule is that a cached answer equals what the SA would have said. The hash
//! tables belong to the environment, so that callers can read them without a lock: it offers each
//! as a [`Shelf`] to readers and as a [`Table`] to the one writer, a [`Store`].

mod age;
mod base_guids;
mod caller;
mod destination;
mod doubts;
mod entry;
mod name;
mod owner;
mod question;
mod store;

pub use age::{Freshness, Generations, Lifetimes, Stamp, View};
pub use base_guids::BaseGuids;
pub use caller::{Attempt, Caller};
pub use destination::{Address, Destination, Resolution, Scope};
pub use doubts::Doubts;
pub use entry::Entry;
pub use name::Name;
pub use owner::{Owner, Owners, PathsPerLid};
pub use question::Question;
pub use store::{Cached, Store, Table};

use crate::{engine::Contact, time::Millis};
use caller::Attempted;

/// A hash table of entries, as a reader sees it.
pub trait Shelf<'a> {
    /// An entry, with whatever the environment keeps beside it.
    type Item: AsRef<Entry> + 'a;

    /// Returns at least the items that were filed under `hash`.
    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a Self::Item>;

    /// Keeps `attempt` beside an item, and returns the one before. A new item has the default.
    fn swap_attempt(&self, item: &Self::Item, attempt: Attempt) -> Attempt;
}

/// How old an answer a caller takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// Nothing from before the last port event, and nothing of this age or more unless it is held.
    /// Zero takes nothing at all.
    Younger(Millis),
    /// The same, and any other fresh path unless this may be the retry of an attempt that got it.
    Attempt(Millis),
    /// Nothing that is stale.
    Fresh,
    /// Also a stale path, where there is no fresh answer.
    Stale,
}

impl Tolerance {
    /// Returns what a caller takes who can be told that a path is stale. One who will not wait for
    /// the SA takes it sooner: as long as the SA has not answered since the last port event.
    #[inline]
    pub fn of_resolver(contact: Contact, waits: bool) -> Self {
        match contact {
            Contact::Silent => Self::Stale,
            Contact::Unconfirmed if !waits => Self::Stale,
            _ => Self::Fresh,
        }
    }
}

/// Finds an entry that serves `question`, and prefers one that is not stale.
#[inline(always)]
pub fn find<'a, S: Shelf<'a>>(
    shelf: &S,
    question: &Question,
    view: &View,
    tolerance: Tolerance,
) -> Option<(&'a S::Item, Freshness)> {
    let (mut stale, mut attempt) = (None, Attempted::default());
    // Where QoS is off, most entries are filed without ServiceID and QoS class.
    let mut general = question.has_qos() && view.qos_off_in != 0;
    loop {
        for item in shelf.candidates(question.hash(view.seed, general)) {
            let entry = item.as_ref();
            if !entry.serves(question, general, view) {
                continue;
            }
            match (entry.freshness(view), tolerance) {
                (Freshness::Dead, _) => {}
                (Freshness::Stale, Tolerance::Stale) => stale = Some((item, Freshness::Stale)),
                (Freshness::Stale, _) => {}
                (_, Tolerance::Younger(limit)) if !entry.stamp.is_present(view.now, limit) => {}
                (freshness, Tolerance::Attempt(_)) => {
                    let last = shelf.swap_attempt(item, Attempt::at(view.now));
                    attempt.note((item, freshness), last, view.now);
                }
                (freshness, _) => return Some((item, freshness)),
            }
        }
        if !core::mem::take(&mut general) {
            return match tolerance {
                Tolerance::Attempt(limit) => attempt.answer(limit, view.now),
                _ => stale,
            };
        }
    }
}
