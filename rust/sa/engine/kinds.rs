// SPDX-License-Identifier: GPL-2.0

//! The kinds of request that an SA may ignore, and which kinds the port's SA does ignore.
//!
//! An SA with NVIDIA's enhanced trust model silently drops topology queries that lack its SA_Key.
//! It also drops subscriptions, joins and alias GUIDs beyond a limit.

use crate::{
    mad::{Attribute, Method, Request},
    record::PathRecord,
    time::{Instant, Millis},
};

/// The attributes that an SA may ignore. PathRecord stands for wildcard queries only: every SA
/// answers a query for the path between two ports, and for its ClassPortInfo.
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
/// How many of [`ATTRIBUTES`], from the first, need the SA_Key.
const NEED_SA_KEY: u8 = 7;

/// A kind of request that a live SA may leave unanswered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RequestKind {
    /// The index in [`ATTRIBUTES`], or its length for any other attribute.
    index: u8,
    table: bool,
}

impl RequestKind {
    /// Returns `None` for a request that every SA answers.
    pub(super) fn of(request: &Request) -> Option<Self> {
        let attribute = request.attribute();
        let mask = request.mask();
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

    pub(super) fn needs_sa_key(self) -> bool {
        self.index < NEED_SA_KEY
    }

    /// Returns whether the reply may be as large as the subnet.
    pub(super) fn is_table(self) -> bool {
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
pub(super) struct IgnoredKinds([Option<Ignored>; ATTRIBUTES.len() + 1]);

impl IgnoredKinds {
    /// A kind counts as ignored after one transaction times out this often while the SA answers
    /// other requests.
    pub(super) const TIMEOUTS: u8 = 3;
    /// The pause before an ignored kind is tested again. Short, since packet loss looks the same.
    const FIRST_PAUSE: Millis = Millis(10_000);
    const LONGEST_PAUSE: Millis = Millis(3_600_000);

    fn get_mut(&mut self, kind: RequestKind) -> Option<&mut Option<Ignored>> {
        self.0.get_mut(usize::from(kind.index))
    }

    pub(super) fn is_ignored(&self, kind: RequestKind) -> bool {
        matches!(self.0.get(usize::from(kind.index)), Some(Some(_)))
    }

    pub(super) fn mark_ignored(&mut self, kind: RequestKind, now: Instant) {
        if let Some(state) = self.get_mut(kind) {
            state.get_or_insert(Ignored {
                next_trial: now.after(Self::FIRST_PAUSE),
                trials: 0,
            });
        }
    }

    /// Makes the test of each ignored kind due at once, since the SM may have been restarted.
    pub(super) fn hasten_trials(&mut self) {
        for state in self.0.iter_mut().flatten() {
            state.next_trial = Instant(0);
            state.trials = 0;
        }
    }

    pub(super) fn answered(&mut self, kind: RequestKind) {
        self.get_mut(kind).map(Option::take);
    }

    pub(super) fn claim_trial(&mut self, kind: RequestKind, now: Instant) -> bool {
        let state = self.get_mut(kind).and_then(Option::as_mut);
        let Some(state) = state.filter(|state| state.next_trial <= now) else {
            return false;
        };
        state.trials = state.trials.saturating_add(1);
        state.next_trial = now.after(Self::FIRST_PAUSE.doubled(state.trials, Self::LONGEST_PAUSE));
        true
    }
}
