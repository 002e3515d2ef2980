// SPDX-License-Identifier: GPL-2.0

//! An entry of the path cache.

use super::{BaseGuid, Cached, EntryAge, Freshness, Name, PathKey, View};
use crate::{record::PathRecord as Path, Error, Lid, Status};

/// A path query and the SA's answer.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    key: PathKey,
    answer: Result<Path, Status>,
    /// When the answer was last confirmed, and by whom.
    pub stamp: EntryAge,
    /// The base GUID of the destination port.
    pub base_guid: BaseGuid,
}

impl Entry {
    /// Creates an entry for a path or a definite refusal. Other failures are not cached.
    pub fn new(key: PathKey, answer: Result<Path, Error>, view: &View, chance: u8) -> Option<Self> {
        let answer = match answer {
            Ok(path) => Ok(path),
            Err(Error::Refused(status)) if status.is_definite() => Err(status),
            Err(_) => return None,
        };
        // With QoS off, one entry serves every ServiceID and QoS class.
        let general = view.qos_off_in == view.epoch && !answer.is_ok_and(|path| path.echoes_qos());
        Some(Self {
            key: if general { key.without_qos() } else { key },
            answer,
            stamp: EntryAge::new(view, answer.is_ok(), chance),
            base_guid: BaseGuid::NOT_REQUESTED,
        })
    }

    /// Returns the entry's key.
    pub fn key(&self) -> &PathKey {
        &self.key
    }

    /// Returns the answer as the SA gave it.
    #[inline]
    pub fn answer(&self) -> Result<&Path, Error> {
        self.answer
            .as_ref()
            .map_err(|&status| Error::Refused(status))
    }

    /// Returns the answer to the query `asked`. The SA echoes a query's P_Key, so this does too.
    #[inline]
    pub fn answer_to(&self, asked: &PathKey) -> Result<Path, Error> {
        let path = self.answer()?;
        let pkey = if asked.mask().has(Path::PKEY) {
            asked.pkey
        } else {
            path.pkey
        };
        Ok(Path { pkey, ..*path })
    }

    /// Returns whether the entry can still be used.
    #[inline]
    pub fn freshness(&self, view: &View) -> Freshness {
        self.stamp.freshness(view, self.answer.is_ok())
    }

    /// Returns whether the SA would give `asked` this answer.
    ///
    /// The stored key must be the same or broader. A field that `asked` adds can only rule paths
    /// out, so if the SA's first choice satisfies the field, it is still the first choice. `asked`
    /// may add "reversible" and traffic class 0. With QoS off it may also add a P_Key, a ServiceID
    /// and a QoS class. With QoS on, a policy can match on those three and give another SL.
    #[inline(always)]
    pub(super) fn serves(&self, asked: &PathKey, without_qos: bool, view: &View) -> bool {
        let stored = &self.key;
        let qos = if without_qos {
            (0, 0)
        } else {
            (asked.service_id, asked.qos_class)
        };
        if (stored.dgid, stored.sgid, stored.lids) != (asked.dgid, asked.sgid, asked.lids)
            || (stored.service_id, stored.qos_class) != qos
            || stored.rest != asked.rest
            // ServiceID 0 is a real service, though it hashes like a key without a ServiceID.
            || (without_qos && stored.has_qos())
        {
            return false;
        }
        if stored.mask() == asked.mask() {
            return stored.pkey.same_partition(asked.pkey);
        }
        let qos_off = self.stamp.epoch == view.qos_off_in;
        let Ok(path) = &self.answer else {
            return qos_off && stored.same(&asked.without_qos());
        };
        // The fields that `asked` may add to the stored key.
        let met = Path::REVERSIBLE.when(path.reversible)
            | Path::TRAFFIC_CLASS.when(path.traffic_class == 0)
            | Path::PKEY.when(qos_off)
            | PathKey::QOS.when(qos_off && !path.echoes_qos());
        stored.mask().without(asked.mask()).0 == 0
            && asked.mask().without(stored.mask() | met).0 == 0
            && (!asked.mask().has(Path::PKEY) || path.pkey.same_partition(asked.pkey))
    }

    /// Returns the path's DLID, or for "no path" the DLID of the query.
    pub fn dlid(&self) -> Lid {
        self.answer.map_or(self.key.lids[0], |path| path.dlid)
    }
}

impl Cached for Entry {
    const OUTLIVES_EXPIRY: bool = true;

    fn hash(&self, seed: u64) -> u32 {
        self.key.hash(seed, false)
    }

    fn replaces(&self, other: &Self) -> bool {
        self.key.same(&other.key)
    }

    /// Keeps the hold and a known base GUID. `UNAVAILABLE` is not kept, so that the NodeRecord is
    /// requested again.
    fn inherit(&mut self, earlier: &Self) {
        if self.answer.is_ok() {
            self.stamp.hold_until(earlier.stamp.held_until());
        }
        // The base GUID still applies at the same LID, or at any LID if the DGID has that GUID.
        let holds =
            |path: &Path| path.dlid == earlier.dlid() || path.dgid.guid == earlier.base_guid.0;
        if !self.base_guid.is_known()
            && earlier.base_guid.is_known()
            && self.answer().is_ok_and(holds)
        {
            self.base_guid = earlier.base_guid;
        }
    }

    fn names(&self) -> [Name; 3] {
        let [asked, lid, guid] = self.key.names(self.answer().ok());
        match self.base_guid.is_known() {
            true => [asked, lid, self.base_guid.0.into()],
            false => [asked, lid, guid],
        }
    }

    /// A path to another subnet has a router's LID, not the destination's.
    fn lid(&self) -> Option<Lid> {
        let local = self.answer.ok().filter(|path| path.hop_limit <= 1);
        local.map(|path| path.dlid)
    }

    fn stamp(&self) -> (&EntryAge, bool) {
        (&self.stamp, self.answer.is_ok())
    }
}
