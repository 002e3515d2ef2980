// SPDX-License-Identifier: GPL-2.0

//! What the end of a post means for its transaction.

use super::{
    kinds::{Kind, Kinds},
    Engine, SaState,
};
use crate::{
    mad::{Header, Method, Reply, Request},
    memory::{Map, Memory},
    record::{ClassPortInfo, Record},
    time::{Instant, Millis},
    Error, Lid, Status,
};

/// How many times one transaction follows a redirection.
const MAX_REDIRECTS: u8 = 3;
/// After so many timeouts, a request of the local service goes back to the kernel's client, which
/// knows when its caller gives up.
const LOCAL_TIMEOUTS: u8 = 4;

/// How a [`MadSend`](super::Post) ended.
#[derive(Clone, Copy, Debug)]
pub enum SendResult<'a> {
    /// A MAD with its transaction ID came.
    Reply {
        /// From where.
        sender: Lid,
        /// The whole transfer. It may be cut short once it exceeds the limit for a reply.
        mad: &'a [u8],
    },
    /// None came in time.
    TimedOut,
    /// It could not be sent, or its reply could not be kept.
    Failed(Error),
}

/// What a [`SendResult`] amounts to.
#[derive(Debug)]
#[expect(clippy::large_enum_variant)] // Boxing would allocate, and the value is short-lived.
pub enum NextStep<'a> {
    /// The transaction is over. [`Engine::next_waiter`] has those who waited for it.
    Finished(Finished, Result<Reply<'a>, Error>),
    /// The request will go out again, if that is still worth it.
    Retry(RetryReason),
    /// The post is from before a restart.
    Obsolete,
}

/// Why a request goes out again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryReason {
    /// No reply came.
    TimedOut,
    /// The SA said BUSY.
    Busy,
    /// The SA said where else to ask.
    Redirected,
    /// The reply did not come from where the request went.
    Foreign,
    /// The SM's host seems to have answered in the place of an SM that is not running.
    Vacant,
    /// The adapter could not send it.
    Failed,
}

/// A transaction that is over.
#[derive(Clone, Debug)]
pub struct Finished {
    pub(super) id: u64,
    /// What it asked.
    pub request: Request,
    /// How many invalidations there had been when it was sent.
    pub serial: u64,
}

impl<T: Ord + Copy + Default, M: Memory> Engine<T, M> {
    /// Takes the end of the post of `tid`.
    pub fn complete<'a>(&mut self, tid: u32, how: SendResult<'a>, now: Instant) -> NextStep<'a> {
        self.judge(tid, how, now).unwrap_or(NextStep::Obsolete)
    }

    fn judge<'a>(&mut self, tid: u32, how: SendResult<'a>, now: Instant) -> Option<NextStep<'a>> {
        let to = self.posted.get_mut(&tid)?.posted_to.take()?;
        let mad = match how {
            SendResult::Reply { sender, mad } if sender == to.lid => mad,
            SendResult::Reply { .. } => return self.retry(tid, RetryReason::Foreign, None, now),
            SendResult::Failed(error) => {
                return self.retry(tid, RetryReason::Failed, Some(error), now)
            }
            SendResult::TimedOut => return self.time_out(tid, now),
        };
        // A redirection carries a ClassPortInfo, whatever was asked, so the status comes first.
        let (status, data) = Header::split(mad).map_or((Status::OK, mad), |(header, data)| {
            (Status(header.status.get()), data)
        });
        if status == Status::UNSUPPORTED_ATTRIBUTE && self.is_vacant(tid, now)? {
            self.window.narrow(now);
            return self.retry(tid, RetryReason::Vacant, Some(Error::TimedOut), now);
        }
        let attempts = self.posted.get_mut(&tid)?;
        self.evidence.hear(attempts.first.at);
        let result = if mad.len() > self.limits.reply {
            Err(Error::Oversized)
        } else if status.is_busy() {
            self.window.narrow_for_busy(now);
            return self.retry(
                tid,
                RetryReason::Busy,
                Some(Error::Refused(Status::BUSY)),
                now,
            );
        } else if status.is_redirect() {
            attempts.redirects = attempts.redirects.saturating_add(1);
            let target = match attempts.redirects {
                ..=MAX_REDIRECTS => (ClassPortInfo::read(data).ok_or(Error::Malformed))
                    .and_then(|info| to.redirected(&info)),
                _ => Err(Error::Refused(Status::REDIRECT)),
            };
            self.redirect = target.ok();
            match target {
                Ok(_) => return self.retry(tid, RetryReason::Redirected, None, now),
                Err(error) => Err(error),
            }
        } else {
            Reply::parse(&self.transactions.get(attempts.transaction)?.request, mad)
        };
        Some(NextStep::Finished(self.finish(tid, now)?, result))
    }

    /// Returns whether "unsupported attribute" is the word of the SM's host and not of the SA.
    ///
    /// ib_mad gives that status to each Get or Set that no agent takes, as when the SM has died. It
    /// is the SA's own only for an optional attribute, and if the SA answered a request that was
    /// made between two of them. A reply to an earlier one may be the last of a dying SM.
    fn is_vacant(&mut self, tid: u32, now: Instant) -> Option<bool> {
        let attempts = self.posted.get_mut(&tid)?;
        let transaction = self.transactions.get(attempts.transaction)?;
        if ![Method::GET, Method::SET].contains(&transaction.request.method()) {
            return Some(false);
        }
        if transaction.kind.is_none() {
            self.evidence.vacate();
            self.window.note_silence(Millis(u32::MAX));
            self.redirect = None;
            return Some(true);
        }
        let earlier = attempts.unsupported_at.replace(now);
        let vacant = !earlier.is_some_and(|time| self.evidence.was_alive_at(time));
        if vacant {
            self.evidence.suspect_silence();
        }
        Some(vacant)
    }

    fn time_out<'a>(&mut self, tid: u32, now: Instant) -> Option<NextStep<'a>> {
        let attempts = self.posted.get_mut(&tid)?;
        attempts.timeouts = attempts.timeouts.saturating_add(1);
        let (id, replies) = (attempts.transaction, self.evidence.replies());
        let transaction = self.transactions.get(id)?;
        match transaction.kind {
            None => {
                self.window.narrow(now);
                // An attempt that is shorter than the SA's round trip shows nothing.
                let was_long_enough = now.since(attempts.latest.at) >= self.window.latency();
                if replies == attempts.latest.replies && was_long_enough {
                    self.evidence.miss();
                }
                if replies == attempts.first.replies {
                    self.window.note_silence(now.since(attempts.first.at));
                }
            }
            Some(_) if replies == attempts.first.replies => self.evidence.suspect_silence(),
            Some(kind) if attempts.timeouts >= Kinds::TIMEOUTS => self.kinds.ignored(kind, now),
            Some(_) => {}
        }
        // OpenSM computes a table even for a client that has given up, so repeats would pile up.
        // The next waits until the SA has answered a later request, such as for its ClassPortInfo.
        // A window of one has no room for that.
        attempts.awaits_sa = transaction.kind.is_some_and(Kind::is_bulky)
            && !transaction.as_kernel
            && self.limits.window > 1;
        let is_spent = transaction.is_local() && attempts.timeouts >= LOCAL_TIMEOUTS;
        let is_unheard = attempts.timeouts >= 2 && replies == attempts.first.replies;
        if is_unheard || self.sa_state() == SaState::Silent {
            self.redirect = None;
        }
        if is_spent || (transaction.optional && self.ignores(&transaction.request)) {
            self.leave_window(tid);
            self.transactions.abandon(id, Error::TimedOut);
            return Some(NextStep::Retry(RetryReason::TimedOut));
        }
        self.retry(tid, RetryReason::TimedOut, Some(Error::TimedOut), now)
    }

    /// Schedules the next attempt. `error` is what a waiter hears whose time ends before a reply.
    fn retry<'a>(
        &mut self,
        tid: u32,
        reason: RetryReason,
        error: Option<Error>,
        now: Instant,
    ) -> Option<NextStep<'a>> {
        let attempts = self.posted.get_mut(&tid)?;
        let transaction = self.transactions.get_mut(attempts.transaction)?;
        transaction.last_error = error.unwrap_or(transaction.last_error);
        if transaction.kind.is_none() || transaction.as_kernel {
            self.evidence.fail(attempts.latest.at);
        }
        if let Some(error) = error.filter(|_| transaction.once) {
            let id = self.leave_window(tid)?;
            self.transactions.abandon(id, error);
            return Some(NextStep::Retry(reason));
        }
        let pause = attempts.back_off(reason, transaction, &self.window);
        let due = now.after(self.jitter.shorten(pause, self.limits.jitter));
        attempts.paused_until = Some(due);
        self.resume = Instant::earliest(self.resume, Some(due));
        Some(NextStep::Retry(reason))
    }

    fn finish(&mut self, tid: u32, now: Instant) -> Option<Finished> {
        let attempts = self.posted.get(&tid)?;
        let id = attempts.transaction;
        let transaction = self.transactions.get(id)?;
        self.evidence.answer(now);
        if let Some(kind) = transaction.kind {
            self.kinds.answered(kind);
        } else {
            // A reply does not say which attempt it answers. If first attempts were answered
            // meanwhile, one was lost. If not, the SA may just be that slow.
            let slow = attempts.timeouts > 0 && self.window.prompt() == attempts.first.prompt;
            if attempts.count() == 1 || slow {
                self.window.measure(now.since(attempts.first.at));
            }
            if attempts.count() == 1 {
                self.window.widen(now);
            }
        }
        let finished = Finished {
            id,
            request: transaction.request.clone(),
            serial: transaction.serial,
        };
        self.transactions.remove(id);
        self.leave_window(tid);
        Some(finished)
    }
}
