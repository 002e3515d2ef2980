// SPDX-License-Identifier: GPL-2.0

//! What enters the cache of paths, and what that shows about the paths in it.

use super::{context::Context, Counter, Host, Observation, PathEvent};
use crate::{
    cache::{
        self, BaseGuid, Candidate, Confirmer, Entry, EntryAge, Fit, Freshness, Known, PathKey,
    },
    peer::{ProbeResult, Responder},
    record::PathRecord as Path,
    time::{Instant, Millis},
    Error,
};

/// For how long after it last learnt or confirmed a path a port counts as using its paths.
const IN_USE: Millis = Millis(600_000);

/// What the SA says to a question about one path.
pub(super) struct SaAnswer {
    pub(super) question: PathKey,
    pub(super) answer: Result<Path, Error>,
    /// How many invalidations there had been when the request was sent.
    pub(super) serial: u64,
}

/// Returns what of a path a peer's reply cannot show.
fn qualities(path: &Path) -> [u8; 5] {
    [
        path.sl,
        path.mtu.0,
        path.rate.0,
        path.packet_lifetime,
        path.hop_limit,
    ]
}

impl<H: Host> Context<H> {
    /// Returns what the port remembers about a destination. A port that is down can send no probe,
    /// and a path is void if the port has lost its source LID, its source GID or its P_Key.
    pub(super) fn known(&self, question: &PathKey) -> Known {
        match cache::known(&self.cache.paths, question, &self.view()) {
            _ if !self.port.active => Known::Nothing,
            Known::Path(Candidate { path, .. }) if !self.can_send_along(&path) => Known::Nothing,
            Known::Path(candidate) => Known::Path(Candidate {
                trusted: candidate.trusted && self.suits_the_port(question, &candidate.path),
                ..candidate
            }),
            known => known,
        }
    }

    /// Returns whether the port is still as the SA took it to be. A probe is too short to show the
    /// MTU, and arrives whatever the membership bit of a P_Key that the SA chose.
    fn suits_the_port(&self, question: &PathKey, path: &Path) -> bool {
        path.mtu <= self.port.mtu
            && (question.partition().is_some()
                || self.host.is_full_member(path.pkey) == path.pkey.is_full())
    }

    fn can_send_along(&self, path: &Path) -> bool {
        self.port.owns(path.slid)
            && (path.sgid == self.port.base_gid || self.host.has_gid(path.sgid))
            && self.host.pkey_index(path.pkey).is_some()
    }

    /// Makes an entry of an answer, unless it is not worth caching or an invalidation bears on it.
    fn entry_of(&mut self, said: &SaAnswer, base_guid: BaseGuid) -> Option<Entry> {
        let SaAnswer {
            question,
            answer,
            serial,
        } = *said;
        let current = self.last_invalidation(&question, answer.as_ref().ok()) <= serial;
        (current && self.config.cache_size > 0).then_some(())?;
        let mut entry = Entry::new(question, answer, &self.view(), self.jitter.draw() as u8)?;
        entry.base_guid =
            answer.map_or(base_guid, |path| self.base_guids.or_known(base_guid, &path));
        self.in_use_until = self.now.after(IN_USE);
        Some(entry)
    }

    /// Caches an answer of the SA, and holds it for so long. Returns whether it did.
    pub(super) fn store_path(
        &mut self,
        said: &SaAnswer,
        base_guid: BaseGuid,
        hold: Millis,
    ) -> Result<bool, Error> {
        if let Ok(path) = &said.answer {
            self.burst.saw(path.dlid);
        }
        let held_until = self.drop_contradicted(said);
        self.cache.has_other_sls |= said.answer.is_ok_and(|path| path.sl != 0);
        let Some(mut entry) = self.entry_of(said, base_guid) else {
            return Ok(false);
        };
        if said.answer.is_ok() {
            entry.stamp.hold_until(held_until.max(self.now.after(hold)));
            self.cache.held_until = self.cache.held_until.max(entry.stamp.held_until());
        }
        self.file_path(entry).map(|()| true)
    }

    /// Drops the cached paths that an answer shows to be wrong, so that no probe goes to a LID
    /// which the peer has left. Returns until when one of them was held.
    fn drop_contradicted(
        &mut self,
        SaAnswer {
            question, answer, ..
        }: &SaAnswer,
    ) -> Instant {
        let (view, qos_off) = (self.view(), self.cache.qos_off_in != 0);
        let port_of = |path: &Path| path.dlid.0 & !u16::from(self.port.lmc.path_mask());
        let is_wrong = |entry: &Entry| {
            let Ok(cached) = entry.answer() else {
                return false;
            };
            let fit = entry.fit(question, qos_off);
            let in_partition = question
                .partition()
                .is_none_or(|asked| asked == cached.pkey.partition());
            fit.is_some()
                && entry.freshness(&view) != Freshness::Dead
                && match answer {
                    Ok(path) if port_of(path) != port_of(cached) => true,
                    Ok(path) => {
                        fit == Some(Fit::Exact)
                            && path.dlid == cached.dlid
                            && qualities(path) != qualities(cached)
                    }
                    Err(Error::Refused(status)) => status.is_not_found() && in_partition,
                    Err(_) => false,
                }
        };
        let ([name, ..], mut held_until) = (question.names(None), Instant(0));
        let mut misled = false;
        // The first few are enough: each that is left costs one probe.
        for _ in 0..8 {
            let Some(entry) = self.cache.paths.find_named(name, is_wrong) else {
                break;
            };
            self.cache.paths.discard(&entry, &view);
            held_until = held_until.max(entry.stamp.held_until());
            // A peer that has moved has falsified no reply of its own.
            let stayed = answer.is_ok_and(|path| path.dlid == entry.dlid());
            misled |= stayed
                && entry.stamp.by == Confirmer::Peer
                && entry.stamp.trust == view.trust.generation;
            if let Ok(path) = entry.answer() {
                self.host
                    .observe(Observation::Path(PathEvent::FoundWrong, path));
            }
        }
        if misled {
            self.cache.distrust();
        }
        held_until
    }

    /// Caches a path that its peer has confirmed, unless an invalidation after `serial` bears on
    /// it. Returns the stamp of the confirmation.
    pub(super) fn store_confirmed(
        &mut self,
        question: &PathKey,
        candidate: &Candidate,
        by: Confirmer,
        serial: u64,
    ) -> EntryAge {
        self.count(Counter::PeerConfirmed);
        self.cache.trust.sa_is_missed |= by == Confirmer::PeerAlone;
        let mut stamp = EntryAge::new(&self.view(), true, self.jitter.draw() as u8);
        stamp.by = by;
        // A peer's reply does not restore the trust in a path.
        stamp.trust = stamp.trust.wrapping_sub((!candidate.trusted).into());
        let said = SaAnswer {
            question: *question,
            answer: Ok(candidate.path),
            serial,
        };
        if let Some(mut entry) = self.entry_of(&said, candidate.base_guid) {
            entry.stamp = stamp;
            // Without memory, the next caller asks again.
            let _ = self.file_path(entry);
        }
        stamp
    }

    /// Takes the end of a probe.
    pub(super) fn probe_ended(&mut self, tid: u32, reply: Result<Responder, Error>) {
        match self.probes.complete(tid, reply, self.now) {
            Some((path, ProbeResult::Confirmed)) => {
                self.host
                    .observe(Observation::Path(PathEvent::PeerReplied, &path));
            }
            Some((path, ProbeResult::Silent)) => {
                self.host
                    .observe(Observation::Path(PathEvent::PeerSilent, &path));
                // By now the SA has spoken. If the path is gone, the peer had a reason for silence.
                let leads_there = |entry: &Entry| {
                    entry
                        .answer()
                        .is_ok_and(|cached| (cached.dgid, cached.dlid) == (path.dgid, path.dlid))
                };
                if self
                    .cache
                    .paths
                    .find_named(path.dlid.into(), leads_there)
                    .is_some()
                {
                    self.probes.note_silence(&path);
                }
            }
            _ => {}
        }
    }
}
