// SPDX-License-Identifier: GPL-2.0

//! Confirming a cached path, with a Get to the SA or a probe of the peer.
//!
//! A probe shows nothing about QoS policy or rate. So who is asked depends on the cached path:
//!
//! | The cached path                                                   | Is confirmed by |
//! |-------------------------------------------------------------------|-----------------|
//! | is from an earlier trust generation                               | the SA          |
//! | is trusted, and held by a prefetch                                | the peer        |
//! | is trusted, has the port's rate, all SLs are 0, and QoS is off    | the peer        |
//! | is any other path                                                 | the SA          |
//! | is any path, while the SA is silent, dead or busy                 | the peer        |
//!
//! If the SA or the peer is late, the other is asked too, and the first answer counts.

use super::{
    capabilities,
    context::Context,
    operation::{Outcome, Task},
    Host,
};
use crate::{
    cache::{Candidate, Confirmer, EntryAge, Known, PathKey},
    engine::SaState,
    peer::ProbeResult,
    record::{ClassPortInfo, PathRecord},
    time::{Instant, Millis},
    Error, Status,
};
use core::cmp::Ordering;

/// The tag of a query's PathRecord request.
pub(super) const PATH: u32 = 0;
/// The tag of a query's ClassPortInfo request, which shows whether QoS is on.
pub(super) const QOS: u32 = 1;

/// How many times a query probes its peer while the SA does not answer.
const PROBES: u8 = 3;
/// One query in this many probes a silent peer again, in parallel with its request to the SA. Such
/// a probe finds a peer that was only rebooting, without delaying any caller.
const SECOND_CHANCE: u64 = 16;

/// Whose answer is enough to confirm a cached path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Authority {
    Peer,
    /// The peer, once the SA has said that QoS is still off.
    PeerUnlessQos,
    Sa,
}

fn authority<H: Host>(cx: &Context<H>, candidate: &Candidate) -> Authority {
    let Candidate {
        path,
        trusted,
        held,
        ..
    } = *candidate;
    // A path slower than the port may cross a degraded link that has been repaired since.
    let is_fastest = path.rate.compare(cx.port.rate).is_some_and(Ordering::is_ge);
    let is_plain = is_fastest && path.sl == 0 && !cx.cache.has_other_sls;
    match trusted {
        true if held || (is_plain && cx.qos_is_off()) => Authority::Peer,
        true if is_plain && cx.cache.qos_off_in != 0 => Authority::PeerUnlessQos,
        _ => Authority::Sa,
    }
}

/// Returns how long the SA may go without answering any request before a query treats the SA as
/// silent. The result is `least`, or more for a slow SA. If the SA `was_silent` and still is, 50 ms
/// replaces `least`.
pub(super) fn silence_threshold<H: Host>(
    cx: &Context<H>,
    was_silent: bool,
    least: Millis,
) -> Millis {
    let least = match was_silent && cx.engine.sa_state() == SaState::Silent {
        true => Millis(50),
        false => least,
    };
    cx.engine.latency().percent(150).max(least)
}

/// A probe that a query waits for.
#[derive(Clone, Copy)]
struct Probing {
    candidate: Candidate,
    by: Confirmer,
    at: Instant,
    /// The invalidation serial when the probe was submitted.
    serial: u64,
    /// The trust generation when the probe was submitted.
    trust: u8,
}

/// One query's progress in confirming its path. A port event resets it.
#[derive(Clone, Copy, Default)]
pub(super) struct Confirmation {
    /// When the SA was first asked, and whether it was silent then.
    asked_sa: Option<(Instant, bool)>,
    /// The start of the last period of SA silence for which [`Self::check_liveness`] requested a
    /// check.
    checked_since: Option<Instant>,
    /// The ClassPortInfo request failed.
    qos_failed: bool,
    /// Why the PathRecord request failed.
    sa_error: Option<Error>,
    /// The cache has a path to probe.
    has_peer: bool,
    probing: Option<Probing>,
    probes: u8,
    /// The peer has not replied to a probe, from this query or an earlier query.
    peer_is_silent: bool,
}

impl Confirmation {
    /// How long the SA may go without answering any request before a query probes its peer.
    const PATIENCE: Millis = Millis(500);

    /// Asks the SA or probes the peer, whichever is due, and returns when to call this again. `ask`
    /// must request the path under the tag [`PATH`]. An error means that the request to the SA has
    /// failed and no probe can be sent.
    pub(super) fn advance<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        known: Known,
        mut ask: impl FnMut(&mut Context<H>) -> Result<(), Error>,
    ) -> Result<Instant, Error> {
        if let Some(overdue) = cx.probes.overdue_at(task.id) {
            // Wait at most a quarter of the caller's timeout for the probe, to leave time for the
            // SA.
            let since = self.probing.map_or(cx.now, |probing| probing.at);
            let due = overdue.min(task.after_share(since, 25));
            if cx.now < due {
                return Ok(due);
            }
            self.peer_is_silent = true;
            self.ask_sa(cx, task, &mut ask);
            return Ok(Instant::NEVER);
        }
        self.has_peer = matches!(known, Known::Path(_));
        let Known::Path(candidate) = known else {
            self.ask_sa(cx, task, &mut ask);
            return self.sa_error.map_or(Ok(Instant::NEVER), Err);
        };
        let authority = authority(cx, &candidate);
        self.peer_is_silent |= cx.probes.was_silent(&candidate.path);
        let prefers_peer = self.probes == 0 && !cx.probes.was_silent(&candidate.path);
        let is_first_step = self.asked_sa.is_none();
        // When to probe the peer.
        let due = match authority {
            Authority::Peer if prefers_peer => cx.now,
            Authority::PeerUnlessQos
                if prefers_peer && !cx.engine.is_waiting(task.waiter(PATH)) =>
            {
                self.await_qos(cx, task, &mut ask)
            }
            _ => {
                self.ask_sa(cx, task, &mut ask);
                match authority == Authority::Peer && is_first_step {
                    true if cx.jitter.draw() % SECOND_CHANCE == 0 => cx.now,
                    _ => self.sa_silent_at(cx),
                }
            }
        };
        if cx.now < due {
            return Ok(match authority {
                Authority::Sa => self.check_liveness(cx).min(due),
                _ => due,
            });
        }
        if self.probes < PROBES && self.probe(cx, task, candidate, authority).is_ok() {
            return self.advance(cx, task, known, ask);
        }
        self.ask_sa(cx, task, &mut ask);
        self.sa_error.map_or(Ok(Instant::NEVER), Err)
    }

    /// Records the first time that the SA is asked, and returns that time.
    fn note_asking<H: Host>(&mut self, cx: &Context<H>) -> Instant {
        let is_silent = cx.engine.sa_state() == SaState::Silent;
        self.asked_sa.get_or_insert((cx.now, is_silent)).0
    }

    fn ask_sa<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        ask: &mut impl FnMut(&mut Context<H>) -> Result<(), Error>,
    ) {
        self.note_asking(cx);
        if self.sa_error.is_none() && !cx.engine.is_waiting(task.waiter(PATH)) {
            self.sa_error = ask(cx).err();
        }
    }

    /// Waits for the ClassPortInfo, which shows whether QoS is still off. All queries share that
    /// one request. Returns the time at which to stop waiting and probe the peer.
    fn await_qos<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        ask: &mut impl FnMut(&mut Context<H>) -> Result<(), Error>,
    ) -> Instant {
        let since = self.note_asking(cx);
        if !self.qos_failed && !cx.engine.is_waiting(task.waiter(QOS)) {
            let options = capabilities::options(cx);
            self.qos_failed =
                (cx.ask(task.waiter(QOS), ClassPortInfo::request(), options)).is_err();
        }
        if self.qos_failed {
            return cx.now;
        }
        let silent_at = since.after(self.patience(cx));
        let due = silent_at.min(task.after_share(since, 50));
        let is_silent =
            silent_at <= cx.now && cx.engine.last_answer().is_none_or(|last| last <= since);
        if cx.now < due || is_silent {
            return due;
        }
        // Either the SA answers other requests, so the ClassPortInfo request was lost, or the
        // caller's timeout is too short to wait for it. Request the path itself.
        self.ask_sa(cx, task, ask);
        self.sa_silent_at(cx)
    }

    fn patience<H: Host>(&self, cx: &Context<H>) -> Millis {
        let was_silent = self.asked_sa.is_some_and(|(_, was_silent)| was_silent);
        silence_threshold(cx, was_silent, Self::PATIENCE)
    }

    /// Returns when the SA's silence began: at this query's first request, or at the SA's last
    /// answer to anybody if that is later.
    fn silence_start<H: Host>(&mut self, cx: &Context<H>) -> Instant {
        (self.note_asking(cx)).max(cx.engine.last_answer().unwrap_or_default())
    }

    /// Requests a liveness check halfway through the wait for the SA. Otherwise one lost MAD would
    /// look like a silent SA, and the peer would confirm an outdated SL. Returns when the check is
    /// due.
    fn check_liveness<H: Host>(&mut self, cx: &mut Context<H>) -> Instant {
        let silence_start = self.silence_start(cx);
        let half = self.patience(cx).percent(50);
        let pointless = cx.engine.sa_state() == SaState::Silent || cx.engine.latency() >= half;
        if pointless || self.checked_since == Some(silence_start) {
            return Instant::NEVER;
        }
        if cx.now < silence_start.after(half) {
            return silence_start.after(half);
        }
        self.checked_since = Some(silence_start);
        cx.engine.request_check();
        Instant::NEVER
    }

    /// Returns when the SA will have been silent for too long.
    fn sa_silent_at<H: Host>(&mut self, cx: &Context<H>) -> Instant {
        let silence_start = self.silence_start(cx);
        match self.sa_error {
            Some(_) => cx.now,
            None => silence_start.after(self.patience(cx)),
        }
    }

    fn probe<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        candidate: Candidate,
        authority: Authority,
    ) -> Result<(), Error> {
        self.probes = self.probes.saturating_add(1);
        self.probing = Some(Probing {
            candidate,
            by: match authority {
                Authority::Peer => Confirmer::Peer,
                _ => Confirmer::PeerAlone,
            },
            at: cx.now,
            serial: cx.cache.invalidations.serial(),
            trust: cx.cache.trust.generation,
        });
        cx.probes.submit(&candidate.path, task.id, cx.now)
    }

    /// Handles the result of the query's probe. Returns the path and its new age, if confirmed.
    pub(super) fn on_probe_result<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        key: &PathKey,
        result: ProbeResult,
    ) -> Option<(PathRecord, EntryAge)> {
        let Probing {
            candidate,
            by,
            serial,
            trust,
            ..
        } = self.probing.take()?;
        self.peer_is_silent |= result == ProbeResult::Silent;
        let holds = result == ProbeResult::Confirmed
            && trust == cx.cache.trust.generation
            && cx.last_invalidation(key, Some(&candidate.path)) <= serial;
        holds.then(|| {
            (
                candidate.path,
                cx.store_confirmed(key, &candidate, by, serial),
            )
        })
    }

    /// Handles the outcome of the request under [`QOS`].
    pub(super) fn on_qos_reply(&mut self, outcome: Outcome<'_>) {
        let info = outcome
            .reply
            .and_then(|reply| reply.record::<ClassPortInfo>());
        self.qos_failed = info.is_err();
    }

    /// Handles a failure of the request under [`PATH`]. Returns whether to try the peer.
    pub(super) fn on_sa_failure<H: Host>(&mut self, cx: &Context<H>, error: Error) -> bool {
        self.sa_error = Some(error);
        let gives_no_service = match error {
            // A timeout shows a silent SA only if the SA has answered nobody for long enough.
            Error::TimedOut => {
                let patience = silence_threshold(cx, true, Self::PATIENCE);
                cx.now >= self.silence_start(cx).after(patience)
            }
            _ => error.is_silence() || error == Error::Refused(Status::NO_RESOURCES),
        };
        gives_no_service && !self.peer_is_silent()
    }

    /// Returns whether a probe is outstanding, or another may still be sent.
    pub(super) fn has_probes_left(&self) -> bool {
        self.probing.is_some() || (self.has_peer && self.probes < PROBES)
    }

    /// Returns whether there is no peer to probe, or the peer does not reply.
    pub(super) fn peer_is_silent(&self) -> bool {
        self.peer_is_silent || !self.has_peer
    }
}
