// SPDX-License-Identifier: GPL-2.0

//! Handling a send's completion: a reply, a timeout or a send error.

use super::{
    kinds::{IgnoredKinds, RequestKind},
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
/// After this many timeouts a local service request goes back to ib_sa, which knows the caller's
/// timeout.
const LOCAL_TIMEOUTS: u8 = 4;

/// How a [`MadSend`](super::MadSend) ended.
#[derive(Clone, Copy, Debug)]
pub enum SendResult<'a> {
    /// A MAD with the request's transaction ID arrived.
    Reply {
        /// The reply's SLID.
        sender: Lid,
        /// The MAD, or the reassembled RMPP transfer. It may be truncated once it exceeds
        /// [`Limits::reply`](super::Limits::reply).
        mad: &'a [u8],
    },
    /// No reply arrived in time.
    TimedOut,
    /// The MAD could not be sent, or its reply could not be stored.
    Failed(Error),
}

/// What the engine made of a [`SendResult`].
#[derive(Debug)]
#[expect(clippy::large_enum_variant)] // Boxing would allocate, and the value is short-lived.
pub enum NextStep<'a> {
    /// The transaction is over. [`Engine::next_waiter`] returns its waiters.
    Finished(Finished, Result<Reply<'a>, Error>),
    /// The attempt failed. The engine retries, unless it has given up on the request.
    Retry(RetryReason),
    /// The send is from before the last [`Engine::restart`].
    Obsolete,
}

/// Why a request is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryReason {
    /// No reply came.
    TimedOut,
    /// The SA replied with BUSY.
    Busy,
    /// The SA redirected the request.
    Redirected,
    /// The reply's SLID is not the LID that the request went to.
    Foreign,
    /// The SM does not seem to be running: ib_mad on its host answered "unsupported attribute".
    SmAbsent,
    /// The adapter could not send the MAD.
    Failed,
}

/// A transaction that is over.
#[derive(Clone, Debug)]
pub struct Finished {
    pub(super) id: u64,
    /// The transaction's request.
    pub request: Request,
    /// The invalidation serial when the request was sent.
    pub serial: u64,
}

impl<T: Ord + Copy + Default, M: Memory> Engine<T, M> {
    /// Handles the completion of the send with this `tid`.
    pub fn complete<'a>(&mut self, tid: u32, how: SendResult<'a>, now: Instant) -> NextStep<'a> {
        self.handle_result(tid, how, now)
            .unwrap_or(NextStep::Obsolete)
    }

    fn handle_result<'a>(
        &mut self,
        tid: u32,
        how: SendResult<'a>,
        now: Instant,
    ) -> Option<NextStep<'a>> {
        let to = self.in_window.get_mut(&tid)?.sent_to.take()?;
        let mad = match how {
            SendResult::Reply { sender, mad } if sender == to.lid => mad,
            SendResult::Reply { .. } => return self.retry(tid, RetryReason::Foreign, None, now),
            SendResult::Failed(error) => {
                return self.retry(tid, RetryReason::Failed, Some(error), now)
            }
            SendResult::TimedOut => return self.time_out(tid, now),
        };
        // Read the status before the record: a redirection carries a ClassPortInfo, whatever the
        // request's attribute.
        let (status, data) = Header::split(mad).map_or((Status::OK, mad), |(header, data)| {
            (Status(header.status.get()), data)
        });
        if status == Status::UNSUPPORTED_ATTRIBUTE && self.is_sm_absent(tid, now)? {
            self.window.narrow(now);
            return self.retry(tid, RetryReason::SmAbsent, Some(Error::TimedOut), now);
        }
        let attempts = self.in_window.get_mut(&tid)?;
        self.liveness.note_reply(attempts.first.at);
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

    /// Returns whether the status "unsupported attribute" means that no SM is running.
    ///
    /// ib_mad replies with that status to any Get or Set that no agent takes, as when the SM has
    /// died. The status is the SA's own only if the attribute is optional, and the SA has answered
    /// a request sent between two such replies. An answer to an earlier request proves nothing: it
    /// may be the last of a dying SM.
    fn is_sm_absent(&mut self, tid: u32, now: Instant) -> Option<bool> {
        let attempts = self.in_window.get_mut(&tid)?;
        let transaction = self.transactions.get(attempts.transaction)?;
        if ![Method::GET, Method::SET].contains(&transaction.request.method()) {
            return Some(false);
        }
        if transaction.kind.is_none() {
            self.liveness.note_sm_absent();
            self.window.note_silence(Millis(u32::MAX));
            self.redirect = None;
            return Some(true);
        }
        let earlier = attempts.unsupported_at.replace(now);
        let absent = !earlier.is_some_and(|time| self.liveness.was_alive_at(time));
        if absent {
            self.liveness.suspect_silence();
        }
        Some(absent)
    }

    fn time_out<'a>(&mut self, tid: u32, now: Instant) -> Option<NextStep<'a>> {
        let attempts = self.in_window.get_mut(&tid)?;
        attempts.timeouts = attempts.timeouts.saturating_add(1);
        let id = attempts.transaction;
        let replies = self.liveness.replies();
        let transaction = self.transactions.get(id)?;
        match transaction.kind {
            // Every SA answers this request, so the timeout means packet loss or a silent SA.
            None => {
                self.window.narrow(now);
                // An attempt that is shorter than the SA's round trip shows nothing.
                let was_long_enough = now.since(attempts.latest.at) >= self.window.latency();
                if replies == attempts.latest.replies && was_long_enough {
                    self.liveness.note_timeout();
                }
                if replies == attempts.first.replies {
                    self.window.note_silence(now.since(attempts.first.at));
                }
            }
            // The SA may ignore this kind. Only replies to other requests show that it is alive.
            Some(_) if replies == attempts.first.replies => self.liveness.suspect_silence(),
            Some(kind) if attempts.timeouts >= IgnoredKinds::TIMEOUTS => {
                self.ignored_kinds.mark_ignored(kind, now)
            }
            Some(_) => {}
        }
        // OpenSM computes a table even for a client that has given up, so retries would pile up.
        // Retry only after the SA has answered a later request, such as the liveness check. A
        // window of one has no room for that request.
        attempts.awaits_sa = transaction.kind.is_some_and(RequestKind::is_table)
            && !transaction.as_kernel
            && self.limits.window > 1;
        let out_of_attempts = transaction.is_local() && attempts.timeouts >= LOCAL_TIMEOUTS;
        let no_reply_at_all = attempts.timeouts >= 2 && replies == attempts.first.replies;
        if no_reply_at_all || self.sa_state() == SaState::Silent {
            self.redirect = None;
        }
        if out_of_attempts || (transaction.optional && self.ignores(&transaction.request)) {
            self.leave_window(tid);
            self.transactions.abandon(id, Error::TimedOut);
            return Some(NextStep::Retry(RetryReason::TimedOut));
        }
        self.retry(tid, RetryReason::TimedOut, Some(Error::TimedOut), now)
    }

    /// Schedules the next attempt. A waiter that times out before a reply fails with `error`.
    fn retry<'a>(
        &mut self,
        tid: u32,
        reason: RetryReason,
        error: Option<Error>,
        now: Instant,
    ) -> Option<NextStep<'a>> {
        let attempts = self.in_window.get_mut(&tid)?;
        let transaction = self.transactions.get_mut(attempts.transaction)?;
        transaction.last_error = error.unwrap_or(transaction.last_error);
        if transaction.kind.is_none() || transaction.as_kernel {
            self.liveness.note_failure(attempts.latest.at);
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
        let attempts = self.in_window.get(&tid)?;
        let id = attempts.transaction;
        let transaction = self.transactions.get(id)?;
        self.liveness.note_answer(now);
        if let Some(kind) = transaction.kind {
            self.ignored_kinds.answered(kind);
        } else {
            // A reply does not say which attempt it answers. If other requests were answered at
            // their first attempt meanwhile, a MAD was lost. If not, the SA may really be this
            // slow.
            let slow = attempts.timeouts > 0
                && self.window.first_try_replies() == attempts.first.first_try_replies;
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
