// SPDX-License-Identifier: GPL-2.0

//! The rules of the path cache: which stored answer serves which question, and for how long.
//!
//! The test of every rule is that a cached answer equals what the SA would have said. The table
//! that holds the entries belongs to the environment, which offers it as a [`Shelf`].

mod age;
mod destination;
mod entry;
mod owner;
mod purge;
mod question;

pub use age::{Freshness, Lifetimes, Stamp, View};
pub use destination::{Address, Destination, Scope};
pub use entry::Entry;
pub use owner::{Census, Owner};
pub use purge::Purge;
pub use question::Question;

use crate::{engine::Contact, time::Millis};

/// A hash table of entries.
pub trait Shelf<'a> {
    /// An entry, with whatever the environment keeps beside it.
    type Item: AsRef<Entry> + 'a;

    /// Returns at least the items that were filed under `hash`.
    fn candidates(&self, hash: u64) -> impl Iterator<Item = &'a Self::Item>;
}

/// How old an answer a caller takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// Nothing from before the last port event, and nothing of this age or more.
    Younger(Millis),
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
    let mut stale = None;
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
                (_, Tolerance::Younger(limit)) if entry.stamp.age(view.now) >= limit => {}
                (freshness, _) => return Some((item, freshness)),
            }
        }
        if !core::mem::take(&mut general) {
            return stale;
        }
    }
}
