// SPDX-License-Identifier: GPL-2.0

//! The kinds of request that an SA may ignore, and which of them this one does.
//!
//! An SA with NVIDIA's enhanced trust model silently drops questions about the topology unless they
//! carry its SA_Key, and so it does with subscriptions, joins and aliases beyond a limit.

use crate::{
    mad::{Attribute, Method, Request},
    record::PathRecord,
    time::{Instant, Millis},
};

/// The first seven take trust. A path between two ports, and ClassPortInfo, every SA answers.
const ATTRIBUTES: [Attribute; 11] = [
    Attribute::NODE_RECORD,
    Attribute::PORT_INFO_RECORD,
    Attribute::SWITCH_INFO_RECORD,
    Attribute::LINEAR_FORWARDING_TABLE_RECORD,
    Attribute::LINK_RECORD,
    Attribute::MULTI_PATH_RECORD,
    Attribute::PATH_RECORD,
    Attribute::INFORM_INFO,
    Attribute::GUID_INFO_RECORD,
    Attribute::SERVICE_RECORD,
    Attribute::MC_MEMBER_RECORD,
];
const TRUSTED: u8 = 7;

/// A kind of request that a live SA may leave unanswered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Kind {
    /// The position in [`ATTRIBUTES`], or one past its end for any other.
    index: u8,
    table: bool,
}

impl Kind {
    pub(super) fn of(request: &Request) -> Option<Self> {
        let (attribute, mask) = (request.attribute(), request.mask());
        let one_path = attribute == Attribute::PATH_RECORD
            && mask.has(PathRecord::DGID | PathRecord::DLID)
            && mask.has(PathRecord::SGID | PathRecord::SLID);
        if one_path || attribute == Attribute::CLASS_PORT_INFO {
            return None;
        }
        let index = ATTRIBUTES.iter().position(|&known| known == attribute);
        Some(Self {
            index: index.unwrap_or(ATTRIBUTES.len()) as u8,
            table: request.method() == Method::GET_TABLE,
        })
    }

    pub(super) fn needs_trust(self) -> bool {
        self.index < TRUSTED
    }

    /// Returns whether the reply may be as large as the subnet.
    pub(super) fn is_bulky(self) -> bool {
        self.table
    }
}

#[derive(Clone, Copy)]
struct Ignored {
    next_trial: Instant,
    trials: u32,
}

/// Which kinds the SA ignores.
#[derive(Default)]
pub(super) struct Kinds([Option<Ignored>; ATTRIBUTES.len() + 1]);

impl Kinds {
    /// After so many timeouts of one transaction, while the SA answers others, its kind is ignored.
    pub(super) const TIMEOUTS: u8 = 3;
    /// Loss can look the same, so the first trial comes soon.
    const FIRST_PAUSE: Millis = Millis(10_000);
    const LONGEST_PAUSE: Millis = Millis(3_600_000);

    fn get_mut(&mut self, kind: Kind) -> Option<&mut Option<Ignored>> {
        self.0.get_mut(usize::from(kind.index))
    }

    pub(super) fn is_ignored(&self, kind: Kind) -> bool {
        matches!(self.0.get(usize::from(kind.index)), Some(Some(_)))
    }

    pub(super) fn ignored(&mut self, kind: Kind, now: Instant) {
        if let Some(state) = self.get_mut(kind) {
            state.get_or_insert(Ignored {
                next_trial: now.after(Self::FIRST_PAUSE),
                trials: 0,
            });
        }
    }

    /// Has each kind tried again at the next chance, since the SM may have been restarted.
    pub(super) fn hasten_trials(&mut self) {
        for state in self.0.iter_mut().flatten() {
            (state.next_trial, state.trials) = (Instant(0), 0);
        }
    }

    pub(super) fn answered(&mut self, kind: Kind) {
        self.get_mut(kind).map(Option::take);
    }

    pub(super) fn claim_trial(&mut self, kind: Kind, now: Instant) -> bool {
        let state = self.get_mut(kind).and_then(Option::as_mut);
        let Some(state) = state.filter(|state| state.next_trial <= now) else {
            return false;
        };
        state.trials = state.trials.saturating_add(1);
        state.next_trial = now.after(Self::FIRST_PAUSE.doubled(state.trials, Self::LONGEST_PAUSE));
        true
    }
}
