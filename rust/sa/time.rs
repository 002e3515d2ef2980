// SPDX-License-Identifier: GPL-2.0

//! Time and randomness as plain values, so that tests can supply their own.

/// A span of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub u32);

impl Millis {
    /// Returns `self` doubled `times` times, but at most `limit`.
    pub fn doubled(self, times: u32, limit: Self) -> Self {
        Self(self.0.saturating_mul(2u32.saturating_pow(times))).min(limit)
    }

    /// Returns this latency estimate updated with `round_trip`. The estimate rises to a longer
    /// round trip at once, and falls a quarter of the way to a shorter one.
    pub fn following(self, round_trip: Self) -> Self {
        let fall = self.0.saturating_sub(round_trip.0).div_ceil(4);
        Self(self.0.saturating_sub(fall)).max(round_trip)
    }

    /// Returns `percent` of `self`.
    pub fn percent(self, percent: u32) -> Self {
        let scaled = u64::from(self.0).saturating_mul(percent.into()) / 100;
        Self(scaled.try_into().unwrap_or(u32::MAX))
    }
}

/// A point in time, in milliseconds from any fixed origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub u64);

impl Instant {
    /// Later than any reading of the clock.
    pub const NEVER: Self = Self(u64::MAX);
    /// How far the clock may lag: one jiffy at 100 Hz.
    pub const COARSEST_TICK: Millis = Millis(10);

    /// Returns `None` for [`Self::NEVER`].
    pub fn unless_never(self) -> Option<Self> {
        (self != Self::NEVER).then_some(self)
    }

    /// Returns the point that lies `span` earlier.
    pub const fn before(self, span: Millis) -> Self {
        Self(self.0.saturating_sub(span.0 as u64))
    }

    /// Returns the point that lies `span` later.
    #[inline]
    pub const fn after(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0 as u64))
    }

    /// Returns the earlier of two deadlines, either of which may not exist.
    pub fn earliest(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).min()
    }

    /// Returns how long ago `earlier` was, or zero if it is yet to come.
    #[inline]
    pub fn since(self, earlier: Self) -> Millis {
        Millis(
            self.0
                .saturating_sub(earlier.0)
                .try_into()
                .unwrap_or(u32::MAX),
        )
    }
}

/// Hashes `value`, so that each input bit affects the whole result.
#[inline]
pub const fn mix(value: u64) -> u64 {
    let product = (value as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product >> 64) as u64 ^ product as u64
}

/// A seeded source of jitter (SplitMix64), which keeps hosts from acting in step.
#[derive(Clone, Debug)]
pub struct Jitter(u64);

impl Jitter {
    /// Creates a generator from `seed`.
    pub const fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// Returns the next number of the sequence.
    pub fn draw(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Returns `span` less a random part of up to `percent` of it, but never all of it.
    pub fn shorten(&mut self, span: Millis, percent: u32) -> Millis {
        let most = span.percent(percent).min(span);
        let cut = (self.draw() >> 32).wrapping_mul(most.0.into()) >> 32;
        Millis(span.0.saturating_sub(cut as u32))
    }
}
