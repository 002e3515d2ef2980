// SPDX-License-Identifier: GPL-2.0

//! How many requests a port has outstanding, and how long it expects a reply to take.

use super::{transactions::Queue, KERNEL_WINDOW};
use crate::time::{Instant, Millis};

/// Whose place in the window a transaction takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    Callers,
    Background,
    Restricted,
    /// A twin that the SA may ignore. It counts against the limit, as it does in the kernel's
    /// client, but not against a window that is narrower.
    Aside,
}

/// A burst begins with the window of the kernel's client. Each loss or BUSY narrows that by an
/// eighth, and each reply to a first attempt widens it by one.
pub(super) struct Window {
    size: u32,
    occupied: u32,
    background: u32,
    restricted: u32,
    aside: u32,
    latency: Millis,
    /// How many first attempts have been answered, and when the last was.
    prompt: u64,
    last_prompt: Option<Instant>,
    last_loss: Option<Instant>,
}

impl Window {
    /// With less, the last hosts of a storm take longer than the kernel's client.
    const NARROWEST: u32 = 16;
    /// An SA that says BUSY has asked for less, and fails the kernel's client at once.
    const WHILE_BUSY: u32 = 4;

    pub(super) fn new() -> Self {
        Self {
            size: KERNEL_WINDOW,
            occupied: 0,
            background: 0,
            restricted: 0,
            aside: 0,
            latency: Millis(0),
            prompt: 0,
            last_prompt: None,
            last_loss: None,
        }
    }

    pub(super) fn occupied(&self) -> u32 {
        self.occupied
    }

    pub(super) fn latency(&self) -> Millis {
        self.latency
    }

    pub(super) fn prompt(&self) -> u64 {
        self.prompt
    }

    /// Returns the queues that may send now, in their order of precedence.
    ///
    /// A quarter of the window is kept for callers, and at most a quarter goes to what the SA may
    /// ignore. Otherwise callers go first, but cannot starve the others of their first place.
    pub(super) fn order(&self, limit: u32) -> [Option<Queue>; 6] {
        let size = self.size.min(limit);
        let open = self.occupied < limit && self.occupied.saturating_sub(self.aside) < size;
        let spare =
            open && self.background.saturating_add(self.restricted) < size.saturating_sub(size / 4);
        let restricted = spare && self.restricted < (size / 4).max(1);
        [
            (restricted && self.restricted == 0).then_some(Queue::Restricted),
            (spare && self.background == 0).then_some(Queue::Background),
            open.then_some(Queue::Callers),
            open.then_some(Queue::Local),
            restricted.then_some(Queue::Restricted),
            spare.then_some(Queue::Background),
        ]
    }

    fn count(&mut self, share: Share, change: i32) {
        self.occupied = self.occupied.saturating_add_signed(change);
        match share {
            Share::Callers => {}
            Share::Aside => self.aside = self.aside.saturating_add_signed(change),
            Share::Background => self.background = self.background.saturating_add_signed(change),
            Share::Restricted => self.restricted = self.restricted.saturating_add_signed(change),
        }
    }

    pub(super) fn enter(&mut self, share: Share) {
        self.count(share, 1);
    }

    /// Frees a place. Unless more is `queued`, the last one ends a burst.
    pub(super) fn leave(&mut self, share: Share, queued: bool) {
        self.count(share, -1);
        if self.occupied == 0 && !queued {
            self.size = KERNEL_WINDOW;
        }
    }

    /// Notes a reply to a first attempt.
    pub(super) fn widen(&mut self, now: Instant) {
        self.size = self.size.saturating_add(1).min(KERNEL_WINDOW);
        (self.prompt, self.last_prompt) = (self.prompt.wrapping_add(1), Some(now));
    }

    /// Notes a loss.
    pub(super) fn narrow(&mut self, now: Instant) {
        self.narrow_to(Self::NARROWEST, now);
    }

    /// Notes a BUSY.
    pub(super) fn narrow_for_busy(&mut self, now: Instant) {
        self.narrow_to(Self::WHILE_BUSY, now);
    }

    fn narrow_to(&mut self, least: u32, now: Instant) {
        let narrower = self.size.saturating_sub(self.size.div_ceil(8));
        self.size = narrower.max(least.min(self.size));
        self.last_loss = Some(now);
    }

    /// Returns whether the window has narrowed below what is in it.
    pub(super) fn is_overfull(&self) -> bool {
        self.occupied.saturating_sub(self.aside) > self.size
    }

    /// Notes how long a reply took.
    pub(super) fn measure(&mut self, round_trip: Millis) {
        self.latency = self.latency.following(round_trip);
    }

    /// Notes that the SA has sent nothing for so long. One that was slow and then died must not
    /// keep callers waiting for as long as it used to take.
    pub(super) fn note_silence(&mut self, length: Millis) {
        if length >= self.latency.percent(150) {
            self.latency = Millis(0);
        }
    }

    /// Returns whether requests get lost while others are answered at once.
    pub(super) fn is_lossy(&self, now: Instant) -> bool {
        let within = |at: Option<Instant>, ms| at.is_some_and(|at| now.since(at) < Millis(ms));
        within(self.last_prompt, 1_000) && within(self.last_loss, 10_000)
    }
}
