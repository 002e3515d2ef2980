// SPDX-License-Identifier: GPL-2.0

//! A transaction in the window, and the pace of its attempts.

use super::{
    transactions::Transaction,
    window::{Share, Window},
    RetryReason, KERNEL_ATTEMPTS,
};
use crate::{
    port::SaAddress,
    time::{Instant, Millis},
};

/// The engine's counts at the moment of a post, which tell what has come in since.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub(super) at: Instant,
    pub(super) replies: u64,
    pub(super) prompt: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Attempts {
    pub(super) transaction: u64,
    pub(super) share: Share,
    /// Set while a post is outstanding.
    pub(super) posted_to: Option<SaAddress>,
    /// Set between two posts.
    pub(super) paused_until: Option<Instant>,
    pub(super) first: Mark,
    pub(super) latest: Mark,
    /// When an attempt last came back as unsupported.
    pub(super) unsupported_at: Option<Instant>,
    pub(super) redirects: u8,
    pub(super) timeouts: u8,
    /// The last post asked for a table and timed out, so the SA may still have it in its queue.
    pub(super) awaits_sa: bool,
    count: u32,
    /// How many replies came from elsewhere.
    foreign: u8,
    /// The exponent of the backoff.
    doublings: u32,
}

impl Attempts {
    /// The first step of a backoff is at least this long,
    pub(super) const SHORTEST: Millis = Millis(20);
    /// and at most this,
    const LONGEST_FIRST: Millis = Millis(2_000);
    /// and no step is longer than this, or the last hosts sit out an SA that has recovered.
    const LONGEST: Millis = Millis(4_000);
    /// A post for a table may last this long all the same.
    const LONGEST_TABLE: Millis = Millis(16_000);
    /// While an SA is quick but requests get lost, a first step is at most this, or 8 round trips.
    const WHILE_LOSSY: Millis = Millis(250);
    /// After this many foreign replies, each further one earns a pause.
    const PROMPT_REPOSTS: u8 = 3;
    /// With no more transactions than this in the window, backing off spares the SA little.
    const FEW: u32 = 2;

    pub(super) fn new(transaction: u64, share: Share) -> Self {
        Self {
            transaction,
            share,
            posted_to: None,
            paused_until: None,
            first: Mark::default(),
            latest: Mark::default(),
            unsupported_at: None,
            redirects: 0,
            timeouts: 0,
            awaits_sa: false,
            count: 0,
            foreign: 0,
            doublings: 0,
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.count
    }

    /// Starts from a tenth of the caller's time, as the kernel's client does.
    fn step(&self, patience: Millis, longest_first: Millis) -> Millis {
        let first = patience.percent(10).min(longest_first).max(Self::SHORTEST);
        first.doubled(self.doublings, Self::LONGEST)
    }

    /// Returns how long the next post waits for its reply.
    pub(super) fn timeout(
        &self,
        transaction: &Transaction,
        window: &Window,
        now: Instant,
        mut jitter: impl FnMut(Millis) -> Millis,
    ) -> Millis {
        if transaction.once {
            return transaction.patience;
        }
        let (patience, half) = (transaction.patience, transaction.patience.percent(50));
        let longest_first = match window.is_lossy(now) {
            true => (window.latency().percent(800)).clamp(Self::WHILE_LOSSY, Self::LONGEST_FIRST),
            false => Self::LONGEST_FIRST,
        };
        let step = self.step(patience, longest_first);
        // A large table must arrive whole within one post: ib_mad gives no credit for progress.
        if transaction.kind.is_some_and(|kind| kind.is_bulky()) {
            return jitter(step.max(half.min(Self::LONGEST_TABLE)));
        }
        // Asking a slow SA again only adds to its work.
        let expected = match self.count {
            0 => window.latency().percent(200).min(half).min(Self::LONGEST),
            _ => Millis(0),
        };
        // ib_mad drops a reply that arrives between two attempts. So the first attempt of a caller
        // of the kernel's interface is never cut short: it gets every reply that the kernel's would.
        let timeout = match (transaction.is_local() || transaction.as_kernel) && self.count == 0 {
            true => step.max(expected),
            false => jitter(step).max(expected),
        };
        // An SA that returns just in time for the kernel's last attempt must get one of ours too,
        // which then holds its place no longer than the kernel's would.
        let last = transaction.last_attempt;
        let end = last.after(patience.percent(10).max(Self::SHORTEST));
        let next = [last, end]
            .into_iter()
            .find(|&time| transaction.as_kernel && time > now);
        next.map_or(timeout, |time| timeout.min(time.since(now)))
    }

    /// Notes a post, and the engine's counts of all replies and of the prompt ones.
    pub(super) fn post(&mut self, to: SaAddress, replies: u64, prompt: u64, at: Instant) {
        (self.posted_to, self.paused_until) = (Some(to), None);
        self.awaits_sa = false;
        self.latest = Mark {
            at,
            replies,
            prompt,
        };
        if self.count == 0 {
            self.first = self.latest;
        }
        self.count = self.count.saturating_add(1);
    }

    /// Returns how long to pause after `reason`, before jitter.
    pub(super) fn back_off(
        &mut self,
        reason: RetryReason,
        transaction: &Transaction,
        window: &Window,
    ) -> Millis {
        let pause = match reason {
            // The SA's own reply may be right behind. But if every reply is foreign, reposting at
            // once would flood the SA.
            RetryReason::Foreign if self.foreign < Self::PROMPT_REPOSTS => {
                self.foreign = self.foreign.saturating_add(1);
                return Millis(0);
            }
            RetryReason::Redirected => return Millis(0),
            RetryReason::TimedOut if self.keeps_pace(transaction, window) => return Millis(0),
            // ib_mad drops a reply unless the request is posted, so the wait for a slow SA goes
            // into the next timeout.
            RetryReason::TimedOut => Millis(0),
            RetryReason::Busy
            | RetryReason::Failed
            | RetryReason::Foreign
            | RetryReason::Vacant => self.step(transaction.patience, Self::LONGEST_FIRST),
        };
        self.doublings = self.doublings.saturating_add(1);
        pause
    }

    /// Returns whether to go on at the pace of the kernel's client: where the SA is quick and the
    /// request was just lost, or where no other request would show that the SA is there.
    fn keeps_pace(&self, transaction: &Transaction, window: &Window) -> bool {
        let was_lost = window.prompt() != self.latest.prompt;
        let as_kernel = transaction.as_kernel && transaction.attempts < KERNEL_ATTEMPTS;
        (was_lost && (as_kernel || transaction.is_local()))
            || (as_kernel && window.occupied() <= Self::FEW)
    }
}
