// SPDX-License-Identifier: GPL-2.0

//! Dropping what is held about one port, or about all.
//!
//! The work follows what is dropped, and not what is held: the caches and the watches are indexed
//! by the names of the ports that they are about, and everything is dropped by counting.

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
enum Stage {
    Begin,
    Paths,
    Identities,
    /// From this name and watch on.
    Watches(Name, Id),
}

/// An invalidation that is under way. [`super::Client::invalidate`] takes it a step further.
#[derive(Clone, Copy, Debug)]
pub struct Invalidation {
    address: Option<Address>,
    /// A caller or an operator wants it, and not a notice.
    requested: bool,
    /// The names to go through, of which the last that is there comes first: a port that was not
    /// known, the GUID, and a LID. A GID does not name what was asked for by LID or by alias, but
    /// the entries under it tell its LIDs.
    names: [Option<(Name, Stage)>; 3],
    count: usize,
}

impl Invalidation {
    /// Drops what is held about a port, or about all, at a caller's request.
    pub fn of(address: Option<Address>) -> Self {
        let begin = |name: Name| Some((name, Stage::Begin));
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

    /// Drops what a notice has put in doubt.
    pub(super) fn after(outdated: Outdated) -> Self {
        let mut this = Self::of(match outdated {
            Outdated::Came(gid) | Outdated::Went(gid) => Some(Address::Gid(gid)),
            Outdated::Everything => None,
        });
        this.requested = false;
        if matches!(outdated, Outdated::Came(_)) {
            this.names[0] = Some((Name::UNKNOWN_PORT, Stage::Begin));
        }
        this
    }

    /// Returns how many paths were dropped, once it is over.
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
                self.names[2].get_or_insert((lid.into(), Stage::Begin));
            }
        }
        None
    }
}

/// Handles one entry or watch. Returns the next stage, and a LID that the port turns out to have.
fn advance<H: Host>(
    cx: &mut Context<H>,
    watches: &mut Watches<H>,
    name: Name,
    stage: Stage,
    count: &mut usize,
) -> (Option<Stage>, Option<Lid>) {
    let (view, range) = (cx.view(), name.range(cx.port.lmc));
    match stage {
        Stage::Begin => {
            cx.note_invalidation(Some(name));
            if name == Name::UNKNOWN_PORT {
                *count = count.saturating_add(cx.cache.drop_negatives());
            }
            (Some(Stage::Paths), None)
        }
        Stage::Paths => match cx.cache.paths.take(range, &view) {
            Some((entry, counted)) => {
                *count = count.saturating_add(counted.into());
                (Some(stage), entry.lid().filter(|_| counted))
            }
            None => (Some(Stage::Identities), None),
        },
        Stage::Identities => match cx.cache.identities.take(range, &view) {
            Some((entry, counted)) => (Some(stage), entry.lid().filter(|_| counted)),
            None => {
                // A query may have taken an entry between two steps.
                cx.note_invalidation(Some(name));
                (Some(Stage::Watches(range.0, Id(0))), None)
            }
        },
        Stage::Watches(from, id) => {
            let next = watches.outdate_next((from, id), range.1);
            (next.map(|(name, id)| Stage::Watches(name, id)), None)
        }
    }
}
