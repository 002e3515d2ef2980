// SPDX-License-Identifier: GPL-2.0

//! The destinations that the SA lately had no path to.

use crate::{
    record::PathRecord as Path,
    time::{mix, Instant, Millis},
};

/// The protocol cannot pass on the SA's refusal, so the service declines and the kernel asks again.
/// Declining these at once keeps hosts that retry a dead server from doubling their requests.
///
/// A collision only costs a request, or a saving.
pub struct Unreachable {
    /// A hash, and the second until which it counts.
    slots: [(u32, u32); Self::SLOTS],
}

impl Default for Unreachable {
    fn default() -> Self {
        Self {
            slots: [(0, 0); Self::SLOTS],
        }
    }
}

fn hash(query: &Path) -> u32 {
    let source = query.sgid.guid.0 ^ u64::from(query.pkey.partition());
    mix(mix(mix(query.dgid.guid.0) ^ query.dgid.prefix) ^ source) as u32
}

fn seconds(time: Instant) -> u32 {
    (time.0 / 1000) as u32
}

impl Unreachable {
    const SLOTS: usize = 64;
    const MEMORY: Millis = Millis(60_000);

    /// Notes that the SA has refused `query`.
    pub fn note(&mut self, query: &Path, now: Instant) {
        let hash = hash(query);
        if let Some(slot) = self.slots.get_mut(hash as usize % Self::SLOTS) {
            *slot = (hash, seconds(now.after(Self::MEMORY)));
        }
    }

    /// Returns whether it has lately refused a query between the same ends.
    pub fn contains(&self, query: &Path, now: Instant) -> bool {
        let hash = hash(query);
        let slot = self.slots.get(hash as usize % Self::SLOTS);
        slot.is_some_and(|&(noted, until)| noted == hash && seconds(now) < until)
    }
}
