// SPDX-License-Identifier: GPL-2.0

//! The timeouts and the backoff of a transaction in the window.

use super::{
    transactions::Transaction,
    window::{Share, Window},
    RetryReason, KERNEL_ATTEMPTS,
};
use crate::{
    port::SaAddress,
    time::{Instant, Millis},
};

/// The time of a send and the engine's reply counts at that time, to tell what has arrived since.
#[derive(Clone, Copy, Default)]
pub(super) struct SendMark {
    pub(super) at: Instant,
    pub(super) replies: u64,
    pub(super) first_try_replies: u64,
}

/// The retry state of a transaction in the window.
#[derive(Clone, Copy)]
pub(super) struct Attempts {
    pub(super) transaction: u64,
    pub(super) share: Share,
    /// Where the outstanding MAD went. `None` between attempts.
    pub(super) sent_to: Option<SaAddress>,
    /// The end of the backoff. `None` while a MAD is outstanding.
    pub(super) paused_until: Option<Instant>,
    pub(super) first: SendMark,
    pub(super) latest: SendMark,
    /// When an attempt last got the status "unsupported attribute".
    pub(super) unsupported_at: Option<Instant>,
    pub(super) redirects: u8,
    pub(super) timeouts: u8,
    /// The last attempt was a GetTable that timed out, so the SA may still have it queued.
    pub(super) awaits_sa: bool,
    count: u32,
    /// How many replies came from a LID other than the SA's.
    foreign: u8,
    /// The exponent of the backoff.
    doublings: u32,
}

impl Attempts {
    /// The lower bound of the first backoff step.
    pub(super) const SHORTEST: Millis = Millis(20);
    /// The upper bound of the first backoff step.
    const LONGEST_FIRST: Millis = Millis(2_000);
    /// The upper bound of every step. With longer steps, some hosts would still be backing off long
    /// after the SA has recovered.
    const LONGEST: Millis = Millis(4_000);
    /// The upper bound of a GetTable's timeout, which may exceed [`Self::LONGEST`].
    const LONGEST_TABLE: Millis = Millis(16_000);
    /// The first step's upper bound while a fast SA loses requests, unless 8 round trips are
    /// longer.
    const WHILE_LOSSY: Millis = Millis(250);
    /// How many foreign replies are retried without backoff.
    const IMMEDIATE_RETRIES: u8 = 3;
    /// With no more transactions than this in the window, backing off spares the SA little.
    const FEW: u32 = 2;

    pub(super) fn new(transaction: u64, share: Share) -> Self {
        Self {
            transaction,
            share,
            sent_to: None,
            paused_until: None,
            first: SendMark::default(),
            latest: SendMark::default(),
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

    /// Returns the current backoff step. The first is a tenth of the caller's timeout, as in ib_sa.
    fn step(&self, base_timeout: Millis, longest_first: Millis) -> Millis {
        let first = base_timeout
            .percent(10)
            .min(longest_first)
            .max(Self::SHORTEST);
        first.doubled(self.doublings, Self::LONGEST)
    }

    /// Returns how long the next attempt waits for its reply.
    pub(super) fn timeout(
        &self,
        transaction: &Transaction,
        window: &Window,
        now: Instant,
        mut jitter: impl FnMut(Millis) -> Millis,
    ) -> Millis {
        if transaction.once {
            return transaction.base_timeout;
        }
        let base_timeout = transaction.base_timeout;
        let half = transaction.base_timeout.percent(50);
        let longest_first = match window.is_lossy(now) {
            true => (window.latency().percent(800)).clamp(Self::WHILE_LOSSY, Self::LONGEST_FIRST),
            false => Self::LONGEST_FIRST,
        };
        let step = self.step(base_timeout, longest_first);
        // A large table must arrive whole within one attempt: ib_mad does not extend the timeout
        // while RMPP segments arrive.
        if transaction.kind.is_some_and(|kind| kind.is_table()) {
            return jitter(step.max(half.min(Self::LONGEST_TABLE)));
        }
        // Retrying only adds to a slow SA's load, so the first attempt waits two round trips.
        let expected = match self.count {
            0 => window.latency().percent(200).min(half).min(Self::LONGEST),
            _ => Millis(0),
        };
        // ib_mad drops a reply that arrives between two attempts. So jitter never shortens the
        // first attempt of an ib_sa-compatible or local service request: it must catch every reply
        // that ib_sa's first attempt would.
        let timeout = match (transaction.is_local() || transaction.as_kernel) && self.count == 0 {
            true => step.max(expected),
            false => jitter(step).max(expected),
        };
        // An SA that returns just in time for ib_sa's last attempt must get an attempt from ibsa
        // too. So end this attempt when ib_sa's last would start, or else when it would end.
        let last = transaction.last_attempt;
        let end = last.after(base_timeout.percent(10).max(Self::SHORTEST));
        let next = [last, end]
            .into_iter()
            .find(|&time| transaction.as_kernel && time > now);
        next.map_or(timeout, |time| timeout.min(time.since(now)))
    }

    /// Records a send, with the engine's counts of all replies and of replies to first attempts.
    pub(super) fn note_send(
        &mut self,
        to: SaAddress,
        replies: u64,
        first_try_replies: u64,
        at: Instant,
    ) {
        self.sent_to = Some(to);
        self.paused_until = None;
        self.awaits_sa = false;
        self.latest = SendMark {
            at,
            replies,
            first_try_replies,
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
            // The SA's own reply may be right behind, so retry at once. But only a few times: if
            // every reply is foreign, immediate retries would flood the SA.
            RetryReason::Foreign if self.foreign < Self::IMMEDIATE_RETRIES => {
                self.foreign = self.foreign.saturating_add(1);
                return Millis(0);
            }
            RetryReason::Redirected => return Millis(0),
            RetryReason::TimedOut if self.keeps_pace(transaction, window) => return Millis(0),
            // ib_mad drops a reply unless the request is outstanding. So do not pause: the backoff
            // lengthens the next timeout instead.
            RetryReason::TimedOut => Millis(0),
            RetryReason::Busy
            | RetryReason::Failed
            | RetryReason::Foreign
            | RetryReason::SmAbsent => self.step(transaction.base_timeout, Self::LONGEST_FIRST),
        };
        self.doublings = self.doublings.saturating_add(1);
        pause
    }

    /// Returns whether to retry at ib_sa's fixed interval, without backoff. That is right if the SA
    /// is fast and the MAD was just lost, or if too few requests are outstanding to notice the SA's
    /// return.
    fn keeps_pace(&self, transaction: &Transaction, window: &Window) -> bool {
        let was_lost = window.first_try_replies() != self.latest.first_try_replies;
        let as_kernel = transaction.as_kernel && transaction.attempts < KERNEL_ATTEMPTS;
        (was_lost && (as_kernel || transaction.is_local()))
            || (as_kernel && window.occupied() <= Self::FEW)
    }
}
