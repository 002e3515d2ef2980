// SPDX-License-Identifier: GPL-2.0

//! How old a path each caller of the kernel's interface can bear. None can be told that a path is
//! stale, or say that it was wrong.

use super::{Entry, Freshness, Tolerance};
use crate::{
    record::{Mask, PathRecord as Path},
    time::{Instant, Millis},
};

/// Who asks, as the component mask tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// IPoIB, which keeps a path until the next port event. It gets nothing from the cache.
    Datagram,
    /// The RDMA CM or SRP. A wrong path fails one attempt to connect, and the next asks again.
    Connection,
    /// Any other.
    Other,
}

impl Caller {
    /// Tells the caller by its mask. Only connections name a service.
    pub fn of(mask: Mask) -> Self {
        match mask.has(Path::SERVICE_ID) {
            true => Self::Connection,
            false if mask.has(Path::TRAFFIC_CLASS) && mask.has(Path::PKEY) => Self::Datagram,
            false => Self::Other,
        }
    }

    /// Returns what it takes, if an answer counts as the SA's present one while it is `young`.
    pub fn tolerance(self, young: Millis) -> Tolerance {
        match self {
            Self::Connection if young.0 != 0 => Tolerance::Attempt(young),
            Self::Datagram => Tolerance::Younger(Millis(0)),
            _ => Tolerance::Younger(young),
        }
    }
}

/// When a connection last asked for a cached path, in 16 bits. The default is never.
///
/// Nothing tells ibsa that an attempt has failed, so it takes each that soon follows another for a
/// retry. When the count wraps, a first attempt may pass for one, which costs a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attempt(pub i16);

impl Attempt {
    /// The CM gives up after 69 s, and a ULP then waits some ten more. In units of 1.024 s.
    const SOON: u16 = 120;

    /// Returns the mark of an attempt at `now`.
    pub fn at(now: Instant) -> Self {
        Self((now.0 >> 10) as i16 | 1)
    }

    /// Returns whether an attempt at `now` may be a retry of this one.
    pub fn is_retried_at(self, now: Instant) -> bool {
        self.0 != 0 && (Self::at(now).0.wrapping_sub(self.0) as u16) < Self::SOON
    }
}

/// The entries that would serve an attempt. There can be several, such as a prefetched one and the
/// connection's own, and a retry must not get from one what has failed from another.
pub(super) struct Attempted<'a, T> {
    youngest: Option<(&'a T, Freshness)>,
    is_retry: bool,
    held_until: Instant,
}

impl<T> Default for Attempted<'_, T> {
    fn default() -> Self {
        Self {
            youngest: None,
            is_retry: false,
            held_until: Instant(0),
        }
    }
}

impl<'a, T: AsRef<Entry>> Attempted<'a, T> {
    /// Takes in an entry, with the `last` attempt that it saw.
    pub(super) fn note(&mut self, found: (&'a T, Freshness), last: Attempt, now: Instant) {
        let stamp = |(item, _): (&T, Freshness)| item.as_ref().stamp;
        let age = stamp(found).age(now);
        if self
            .youngest
            .is_none_or(|other| age < stamp(other).age(now))
        {
            self.youngest = Some(found);
        }
        self.is_retry |= last.is_retried_at(now);
        self.held_until = self.held_until.max(stamp(found).held_until());
    }

    /// Returns the entry to serve, if an answer is the SA's present one while it is `young`.
    pub(super) fn answer(self, young: Millis, now: Instant) -> Option<(&'a T, Freshness)> {
        self.youngest.filter(|(item, _)| {
            let entry: &Entry = item.as_ref();
            entry.stamp.is_present(now, young)
                || (entry.answer().is_ok() && (!self.is_retry || now < self.held_until))
        })
    }
}
