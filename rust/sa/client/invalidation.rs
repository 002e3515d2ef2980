// SPDX-License-Identifier: GPL-2.0

//! Invalidating what is cached about one remote port, or about all ports.
//!
//! The cost depends on how much is dropped, not on how much is cached. Entries and watches are
//! indexed by the remote port's [`Name`]s, and a flush only advances a generation counter.

use super::{context::Context, watch::Watches, Host, Id, Observation};
use crate::{
    cache::{Address, Cached, Name},
    notice::Outdated,
    Lid,
};

/// How many entries and watches one step handles.
const STEP: usize = 64;

/// Drops all paths and identities, and returns how many paths that was.
pub(super) fn flush<H: Host>(cx: &mut Context<H>, watches: &mut Watches<H>) -> usize {
    let count = cx.cache.drop_all(&cx.view());
    cx.note_invalidation(None);
    watches.review_all();
    cx.host.observe(Observation::Invalidated(None, count));
    count
}

/// How far the work on one name has got.
#[derive(Clone, Copy, Debug)]
enum InvalidationStage {
    Begin,
    Paths,
    Identities,
    /// The next watch to visit, as its key in the index by name.
    Watches(Name, Id),
}

/// An invalidation in progress. Each call of [`super::Client::invalidate`] runs one step.
#[derive(Clone, Copy, Debug)]
pub struct Invalidation {
    address: Option<Address>,
    /// A caller or an operator requested the invalidation. False if a notice caused it.
    requested: bool,
    /// The names left to invalidate, handled from last to first: [`Name::UNKNOWN_PORT`], the GUID,
    /// and a LID. Entries that were requested by LID or by alias GUID are not indexed under the
    /// base GUID. To reach them, the LID of each dropped entry is invalidated too.
    names: [Option<(Name, InvalidationStage)>; 3],
    count: usize,
}

impl Invalidation {
    /// Prepares a caller's invalidation of the port with `address`, or of all ports.
    pub fn of(address: Option<Address>) -> Self {
        let begin = |name: Name| Some((name, InvalidationStage::Begin));
        Self {
            address,
            requested: true,
            names: match address {
                Some(Address::Gid(gid)) => [None, begin(gid.guid.into()), None],
                Some(Address::Lid(lid)) => [None, None, begin(lid.into())],
                None => [None; 3],
            },
            count: 0,
        }
    }

    /// Prepares the invalidation that a notice calls for.
    pub(super) fn after(outdated: Outdated) -> Self {
        let mut this = Self::of(match outdated {
            Outdated::Came(gid) | Outdated::Went(gid) => Some(Address::Gid(gid)),
            Outdated::Everything => None,
        });
        this.requested = false;
        if matches!(outdated, Outdated::Came(_)) {
            this.names[0] = Some((Name::UNKNOWN_PORT, InvalidationStage::Begin));
        }
        this
    }

    /// Runs one step. After the last step, returns how many paths were dropped.
    pub(super) fn step<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        watches: &mut Watches<H>,
    ) -> Option<usize> {
        if self.address.is_none() {
            if self.requested {
                cx.base_guids.clear();
                cx.probes.forget_all_silence();
            }
            return Some(flush(cx, watches));
        }
        for _ in 0..STEP {
            let Some(slot) = self.names.iter_mut().rfind(|slot| slot.is_some()) else {
                (cx.host).observe(Observation::Invalidated(self.address, self.count));
                return Some(self.count);
            };
            let (name, stage) = (*slot)?;
            let (next, lid) = advance(cx, watches, name, stage, &mut self.count);
            *slot = next.map(|stage| (name, stage));
            if let Some(lid) = lid {
                self.names[2].get_or_insert((lid.into(), InvalidationStage::Begin));
            }
        }
        None
    }
}

/// Handles one entry or watch. Returns the next stage, and the LID of a dropped entry.
fn advance<H: Host>(
    cx: &mut Context<H>,
    watches: &mut Watches<H>,
    name: Name,
    stage: InvalidationStage,
    count: &mut usize,
) -> (Option<InvalidationStage>, Option<Lid>) {
    let view = cx.view();
    let range = name.range(cx.port.lmc);
    match stage {
        InvalidationStage::Begin => {
            cx.note_invalidation(Some(name));
            if name == Name::UNKNOWN_PORT {
                *count = count.saturating_add(cx.cache.drop_negatives());
            }
            (Some(InvalidationStage::Paths), None)
        }
        InvalidationStage::Paths => match cx.cache.paths.take(range, &view) {
            Some((entry, counted)) => {
                *count = count.saturating_add(counted.into());
                (Some(stage), entry.lid().filter(|_| counted))
            }
            None => (Some(InvalidationStage::Identities), None),
        },
        InvalidationStage::Identities => match cx.cache.identities.take(range, &view) {
            Some((entry, counted)) => (Some(stage), entry.lid().filter(|_| counted)),
            None => {
                // Log the invalidation again: between two steps, a query may have read an entry
                // that is now gone.
                cx.note_invalidation(Some(name));
                (Some(InvalidationStage::Watches(range.0, Id(0))), None)
            }
        },
        InvalidationStage::Watches(from, id) => {
            let next = watches.outdate_next((from, id), range.1);
            (
                next.map(|(name, id)| InvalidationStage::Watches(name, id)),
                None,
            )
        }
    }
}
