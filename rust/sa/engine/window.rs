// SPDX-License-Identifier: GPL-2.0

//! How many requests a port has outstanding, and how long it expects a reply to take.

use super::{transactions::Queue, KERNEL_WINDOW};
use crate::time::{Instant, Millis};

/// The share of the window that a transaction counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    Callers,
    Background,
    Restricted,
    /// An ib_sa-compatible call that the SA may ignore. As in ib_sa it counts against the
    /// configured limit, but it does not count against a window that loss has narrowed.
    Ignorable,
}

/// The congestion window. A burst starts with ib_sa's 128 requests. Each loss or BUSY narrows the
/// window by an eighth, and each reply to a first attempt widens it by one.
pub(super) struct Window {
    size: u32,
    occupied: u32,
    background: u32,
    restricted: u32,
    ignorable: u32,
    latency: Millis,
    /// How many requests have been answered at their first attempt.
    first_try_replies: u64,
    last_first_try_reply: Option<Instant>,
    last_loss: Option<Instant>,
}

impl Window {
    /// The floor after losses. With less, the last hosts in a query storm are slower than with
    /// ib_sa.
    const NARROWEST: u32 = 16;
    /// The floor after BUSY. It can be lower: the SA has asked for less load, and ib_sa would have
    /// failed the query at once.
    const WHILE_BUSY: u32 = 4;

    pub(super) fn new() -> Self {
        Self {
            size: KERNEL_WINDOW,
            occupied: 0,
            background: 0,
            restricted: 0,
            ignorable: 0,
            latency: Millis(0),
            first_try_replies: 0,
            last_first_try_reply: None,
            last_loss: None,
        }
    }

    pub(super) fn occupied(&self) -> u32 {
        self.occupied
    }

    pub(super) fn latency(&self) -> Millis {
        self.latency
    }

    pub(super) fn first_try_replies(&self) -> u64 {
        self.first_try_replies
    }

    /// Returns the queues that may send now, in their order of precedence.
    ///
    /// A quarter of the window is reserved for callers, and restricted requests get at most a
    /// quarter. Callers go first, except that background and restricted requests each get one slot,
    /// so that they cannot starve.
    pub(super) fn order(&self, limit: u32) -> [Option<Queue>; 6] {
        let size = self.size.min(limit);
        let open = self.occupied < limit && self.occupied.saturating_sub(self.ignorable) < size;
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
            Share::Ignorable => self.ignorable = self.ignorable.saturating_add_signed(change),
            Share::Background => self.background = self.background.saturating_add_signed(change),
            Share::Restricted => self.restricted = self.restricted.saturating_add_signed(change),
        }
    }

    pub(super) fn enter(&mut self, share: Share) {
        self.count(share, 1);
    }

    /// Frees a slot. If the window is then empty and nothing is `queued`, the burst is over.
    pub(super) fn leave(&mut self, share: Share, queued: bool) {
        self.count(share, -1);
        if self.occupied == 0 && !queued {
            self.size = KERNEL_WINDOW;
        }
    }

    /// Notes a reply to a first attempt.
    pub(super) fn widen(&mut self, now: Instant) {
        self.size = self.size.saturating_add(1).min(KERNEL_WINDOW);
        self.first_try_replies = self.first_try_replies.wrapping_add(1);
        self.last_first_try_reply = Some(now);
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

    /// Returns whether more requests are outstanding than the narrowed window allows.
    pub(super) fn is_overfull(&self) -> bool {
        self.occupied.saturating_sub(self.ignorable) > self.size
    }

    /// Notes how long a reply took.
    pub(super) fn measure(&mut self, round_trip: Millis) {
        self.latency = self.latency.following(round_trip);
    }

    /// Notes that the SA has sent nothing for `length`. A long silence resets the latency estimate,
    /// so that a slow SA that has died does not keep callers waiting.
    pub(super) fn note_silence(&mut self, length: Millis) {
        if length >= self.latency.percent(150) {
            self.latency = Millis(0);
        }
    }

    /// Returns whether requests get lost while others are answered at once.
    pub(super) fn is_lossy(&self, now: Instant) -> bool {
        let within = |at: Option<Instant>, ms| at.is_some_and(|at| now.since(at) < Millis(ms));
        within(self.last_first_try_reply, 1_000) && within(self.last_loss, 10_000)
    }
}
