// SPDX-License-Identifier: GPL-2.0

//! Getting a path confirmed, by the SA or by the peer at its far end.
//!
//! A peer's reply says nothing of policy or rate. So who is asked depends on the cached path:
//!
//! | The cached path                                                   | Is confirmed by |
//! |-------------------------------------------------------------------|-----------------|
//! | is held                                                           | the peer        |
//! | has SL 0 as all others do, is as fast as the port, and QoS is off | the peer        |
//! | is any other                                                      | the SA          |
//! | is any, while the SA is silent, dead or busy                      | the peer        |
//!
//! Whenever one is late the other is asked too, and the first answer counts.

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

/// The tag of a query's request for its path,
pub(super) const PATH: u32 = 0;
/// and of its request for the ClassPortInfo.
pub(super) const QOS: u32 = 1;

/// How often a query probes its peer while the SA does not answer.
const PROBES: u8 = 3;
/// One in so many queries probes a peer that was silent, beside asking the SA. So a peer that was
/// only rebooting is found again, and no caller waits for that.
const SECOND_CHANCE: u64 = 16;

/// Whose word is enough for a cached path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Authority {
    Peer,
    /// The peer's, once the SA has said that QoS is still off.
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
    // A slower path may have a cable that has been mended since.
    let is_fastest = path.rate.compare(cx.port.rate).is_some_and(Ordering::is_ge);
    let is_plain = is_fastest && path.sl == 0 && !cx.cache.has_other_sls;
    match trusted {
        true if held || (is_plain && cx.qos_is_off()) => Authority::Peer,
        true if is_plain && cx.cache.qos_off_in != 0 => Authority::PeerUnlessQos,
        _ => Authority::Sa,
    }
}

/// Returns for how long the SA must answer nothing, before a query takes it for silent. That is
/// `least` unless the SA is slow, or is known to be silent and only gets a chance to be back.
pub(super) fn sa_patience<H: Host>(cx: &Context<H>, was_silent: bool, least: Millis) -> Millis {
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
    /// How many invalidations came before it, and the generation of trust.
    serial: u64,
    trust: u8,
}

/// One query's search for a confirmation, within one epoch of the port.
#[derive(Clone, Copy, Default)]
pub(super) struct Confirmation {
    /// When the SA was first asked, and whether it was silent then.
    asked_sa: Option<(Instant, bool)>,
    /// The start of the silence that [`Self::test_silence`] last tested.
    tested_since: Option<Instant>,
    /// The SA has not given its ClassPortInfo.
    qos_failed: bool,
    /// Why the SA gives no path.
    refusal: Option<Error>,
    /// The port has a path to probe.
    has_peer: bool,
    probing: Option<Probing>,
    probes: u8,
    /// The peer has not replied, to this query or to an earlier one.
    peer_is_silent: bool,
}

impl Confirmation {
    /// For how long a known peer's caller waits for an SA that answers nothing.
    const PATIENCE: Millis = Millis(500);

    /// Asks whoever is due, and returns when to be called again. `ask` requests the path, under the
    /// tag [`PATH`]. An error says that nobody is left to ask.
    pub(super) fn advance<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        task: &Task,
        known: Known,
        mut ask: impl FnMut(&mut Context<H>) -> Result<(), Error>,
    ) -> Result<Instant, Error> {
        if let Some(overdue) = cx.probes.overdue_at(task.id) {
            // A hurried caller must have time left for the SA.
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
            return self.refusal.map_or(Ok(Instant::NEVER), Err);
        };
        let authority = authority(cx, &candidate);
        self.peer_is_silent |= cx.probes.was_silent(&candidate.path);
        let prefers_peer = self.probes == 0 && !cx.probes.was_silent(&candidate.path);
        let is_first_step = self.asked_sa.is_none();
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
                Authority::Sa => self.test_silence(cx).min(due),
                _ => due,
            });
        }
        if self.probes < PROBES && self.probe(cx, task, candidate, authority).is_ok() {
            return self.advance(cx, task, known, ask);
        }
        self.ask_sa(cx, task, &mut ask);
        self.refusal.map_or(Ok(Instant::NEVER), Err)
    }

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
        if self.refusal.is_none() && !cx.engine.is_waiting(task.waiter(PATH)) {
            self.refusal = ask(cx).err();
        }
    }

    /// Waits to hear whether QoS is still off: one request, for all of the port's known peers.
    /// Returns when to probe without that.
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
        // The SA answers others, so that request was lost. Or the caller cannot wait for it.
        self.ask_sa(cx, task, ask);
        self.sa_silent_at(cx)
    }

    fn patience<H: Host>(&self, cx: &Context<H>) -> Millis {
        let was_silent = self.asked_sa.is_some_and(|(_, was_silent)| was_silent);
        sa_patience(cx, was_silent, Self::PATIENCE)
    }

    /// Returns when the SA was asked, or last answered anybody if that is later.
    fn last_sign<H: Host>(&mut self, cx: &Context<H>) -> Instant {
        (self.note_asking(cx)).max(cx.engine.last_answer().unwrap_or_default())
    }

    /// Halfway through the wait, has the port ask for the ClassPortInfo. Otherwise one lost packet
    /// would pass for a silent SA, and the peer would confirm an old SL. Returns when that is due.
    fn test_silence<H: Host>(&mut self, cx: &mut Context<H>) -> Instant {
        let (last_sign, half) = (self.last_sign(cx), self.patience(cx).percent(50));
        let in_vain = cx.engine.sa_state() == SaState::Silent || cx.engine.latency() >= half;
        if in_vain || self.tested_since == Some(last_sign) {
            return Instant::NEVER;
        }
        if cx.now < last_sign.after(half) {
            return last_sign.after(half);
        }
        self.tested_since = Some(last_sign);
        cx.engine.request_check();
        Instant::NEVER
    }

    /// Returns when the SA will have been silent for too long.
    fn sa_silent_at<H: Host>(&mut self, cx: &Context<H>) -> Instant {
        let last_sign = self.last_sign(cx);
        match self.refusal {
            Some(_) => cx.now,
            None => last_sign.after(self.patience(cx)),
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

    /// Takes the end of the query's probe. Returns the path and its stamp, if that is confirmed.
    pub(super) fn hear_peer<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        question: &PathKey,
        verdict: ProbeResult,
    ) -> Option<(PathRecord, EntryAge)> {
        let Probing {
            candidate,
            by,
            serial,
            trust,
            ..
        } = self.probing.take()?;
        self.peer_is_silent |= verdict == ProbeResult::Silent;
        let holds = verdict == ProbeResult::Confirmed
            && trust == cx.cache.trust.generation
            && cx.last_invalidation(question, Some(&candidate.path)) <= serial;
        holds.then(|| {
            (
                candidate.path,
                cx.store_confirmed(question, &candidate, by, serial),
            )
        })
    }

    /// Takes the outcome of the request under [`QOS`].
    pub(super) fn hear_qos(&mut self, outcome: Outcome<'_>) {
        let info = outcome
            .reply
            .and_then(|reply| reply.record::<ClassPortInfo>());
        self.qos_failed = info.is_err();
    }

    /// Takes a failure of the request under [`PATH`]. Returns whether the peer is still to be
    /// asked.
    pub(super) fn hear_failure<H: Host>(&mut self, cx: &Context<H>, error: Error) -> bool {
        self.refusal = Some(error);
        let gives_no_service = match error {
            // A very short timeout says nothing about the SA, nor does one while it answers others.
            Error::TimedOut => {
                let patience = sa_patience(cx, true, Self::PATIENCE);
                cx.now >= self.last_sign(cx).after(patience)
            }
            _ => error.is_silence() || error == Error::Refused(Status::NO_RESOURCES),
        };
        gives_no_service && !self.peer_is_silent()
    }

    /// Returns whether the query has a peer that it may yet hear from.
    pub(super) fn has_probes_left(&self) -> bool {
        self.probing.is_some() || (self.has_peer && self.probes < PROBES)
    }

    /// Returns whether there is no peer to ask, or it does not reply.
    pub(super) fn peer_is_silent(&self) -> bool {
        self.peer_is_silent || !self.has_peer
    }
}
