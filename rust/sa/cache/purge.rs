// SPDX-License-Identifier: GPL-2.0

//! Which stored answers go when one port is in doubt.

use super::{Address, Entry};
use crate::{
    lookup::{Identity, Key},
    Guid, Lid, Lmc,
};

/// Selects what is known about one port, under whichever of its names.
///
/// A GID does not name the answers that were asked by LID or by alias, but they share its LIDs. So
/// every entry is first shown to [`Self::learn`], and only then judged.
#[derive(Clone, Copy, Debug)]
pub struct Purge {
    guid: Option<Guid>,
    /// The first LIDs of the port, now and before it moved.
    bases: [Option<Lid>; 4],
    lmc: Lmc,
    thorough: bool,
}

impl Purge {
    /// Selects what is certain to be about `address`, in a subnet whose ports have `lmc`.
    pub fn of(address: Address, lmc: Lmc) -> Self {
        let mut purge = Self {
            guid: None,
            bases: [None; 4],
            lmc,
            thorough: false,
        };
        match address {
            Address::Gid(gid) => purge.guid = Some(gid.guid),
            Address::Lid(lid) => purge.add(lid),
        }
        purge
    }

    /// Also selects what merely may be about it, as befits a port that came or went: every "no
    /// such port", and unless its LID is known, each path to what may be an alias.
    pub fn thorough(self) -> Self {
        Self {
            thorough: true,
            ..self
        }
    }

    fn base(&self, lid: Lid) -> Option<Lid> {
        Some(Lid(lid.0 & !u16::from(self.lmc.path_mask()))).filter(|_| lid.is_unicast())
    }

    fn has(&self, lid: Lid) -> bool {
        self.base(lid)
            .is_some_and(|base| self.bases.contains(&Some(base)))
    }

    fn add(&mut self, lid: Lid) {
        let base = self.base(lid).filter(|_| !self.has(lid));
        if let Some(free) = self.bases.iter_mut().find(|slot| slot.is_none()) {
            *free = base;
        }
    }

    /// Notes the port's LID, if `entry` tells it.
    pub fn learn(&mut self, entry: &Entry) {
        if self.guid.is_some_and(|guid| entry.names(guid)) {
            self.add(entry.dlid());
        }
    }

    /// Returns whether `entry` goes.
    pub fn takes(&self, entry: &Entry) -> bool {
        let lost = self.bases.iter().all(Option::is_none);
        self.guid.is_some_and(|guid| entry.names(guid))
            || self.has(entry.dlid())
            || (self.thorough && (entry.answer().is_err() || (lost && !entry.owner.is_known())))
    }

    /// Returns whether the answer to a lookup of `asked` goes. None stands for "nobody".
    pub fn takes_identity(&self, asked: Key, found: Option<&Identity>) -> bool {
        Some(asked) == self.guid.map(Key::Guid)
            || found.is_none_or(|port| Some(port.gid.guid) == self.guid || self.has(port.base_lid))
    }
}
