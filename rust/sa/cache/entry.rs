// SPDX-License-Identifier: GPL-2.0

//! One stored answer.

use super::{BaseGuid, Cached, EntryAge, Freshness, Name, PathKey, View};
use crate::{record::PathRecord as Path, Error, Lid, Status};

/// A question and what the SA said to it.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    question: PathKey,
    answer: Result<Path, Status>,
    /// When that was last confirmed, and by whom.
    pub stamp: EntryAge,
    /// Who is at the far end.
    pub base_guid: BaseGuid,
}

impl Entry {
    /// Makes an entry of a path or of a definite refusal. Other failures are not worth remembering.
    pub fn new(
        question: PathKey,
        answer: Result<Path, Error>,
        view: &View,
        chance: u8,
    ) -> Option<Self> {
        let answer = match answer {
            Ok(path) => Ok(path),
            Err(Error::Refused(status)) if status.is_definite() => Err(status),
            Err(_) => return None,
        };
        let general = view.qos_off_in == view.epoch && !answer.is_ok_and(|path| path.echoes_qos());
        Some(Self {
            question: if general {
                question.without_qos()
            } else {
                question
            },
            answer,
            stamp: EntryAge::new(view, answer.is_ok(), chance),
            base_guid: BaseGuid::UNASKED,
        })
    }

    /// Returns the question that it is filed under.
    pub fn question(&self) -> &PathKey {
        &self.question
    }

    /// Returns the answer as it came.
    #[inline]
    pub fn answer(&self) -> Result<&Path, Error> {
        self.answer
            .as_ref()
            .map_err(|&status| Error::Refused(status))
    }

    /// Returns the answer as the SA would give it to `asked`, whose P_Key it echoes.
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

    /// Returns what the entry is worth.
    #[inline]
    pub fn freshness(&self, view: &View) -> Freshness {
        self.stamp.freshness(view, self.answer.is_ok())
    }

    /// Returns whether the SA would give `asked` this answer.
    ///
    /// The stored question must be the same or broader. What `asked` adds can only rule paths
    /// out, so if the SA's first choice meets it, that is still the first choice. It may add
    /// "reversible" and traffic class 0, and where QoS is off a P_Key, a ServiceID and a QoS
    /// class. With QoS on, a policy can match on those three and give another SL.
    #[inline(always)]
    pub(super) fn serves(&self, asked: &PathKey, without_qos: bool, view: &View) -> bool {
        let stored = &self.question;
        let qos = if without_qos {
            (0, 0)
        } else {
            (asked.service_id, asked.qos_class)
        };
        if (stored.dgid, stored.sgid, stored.lids) != (asked.dgid, asked.sgid, asked.lids)
            || (stored.service_id, stored.qos_class) != qos
            || stored.rest != asked.rest
            // ServiceID 0 is a service like any other, though it is filed with "none".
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
        let met = Path::REVERSIBLE.when(path.reversible)
            | Path::TRAFFIC_CLASS.when(path.traffic_class == 0)
            | Path::PKEY.when(qos_off)
            | PathKey::QOS.when(qos_off && !path.echoes_qos());
        stored.mask().without(asked.mask()).0 == 0
            && asked.mask().without(stored.mask() | met).0 == 0
            && (!asked.mask().has(Path::PKEY) || path.pkey.same_partition(asked.pkey))
    }

    /// Returns the LID that the entry leads to, or that there is no path to.
    pub fn dlid(&self) -> Lid {
        self.answer.map_or(self.question.lids[0], |path| path.dlid)
    }
}

impl Cached for Entry {
    const OUTLIVES_EXPIRY: bool = true;

    fn hash(&self, seed: u64) -> u32 {
        self.question.hash(seed, false)
    }

    fn replaces(&self, other: &Self) -> bool {
        self.question.same(&other.question)
    }

    /// Keeps a hold, and what is known of the far end. That the SA would not tell is worth asking
    /// again.
    fn inherit(&mut self, earlier: &Self) {
        if self.answer.is_ok() {
            self.stamp.hold_until(earlier.stamp.held_until());
        }
        // A base GUID is one wherever its port goes.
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
        let [asked, lid, guid] = self.question.names(self.answer().ok());
        match self.base_guid.is_known() {
            true => [asked, lid, self.base_guid.0.into()],
            false => [asked, lid, guid],
        }
    }

    /// A path to another subnet leads to a router, which is not the port in question.
    fn lid(&self) -> Option<Lid> {
        let local = self.answer.ok().filter(|path| path.hop_limit <= 1);
        local.map(|path| path.dlid)
    }

    fn stamp(&self) -> (&EntryAge, bool) {
        (&self.stamp, self.answer.is_ok())
    }
}
