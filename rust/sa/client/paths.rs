// SPDX-License-Identifier: GPL-2.0

//! Storing answers in the path cache, and dropping the cached paths that they contradict.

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

/// How long a port's paths count as in use, after a path was last stored or confirmed.
const IN_USE: Millis = Millis(600_000);

/// The SA's answer to a query for one path.
pub(super) struct SaAnswer {
    pub(super) key: PathKey,
    pub(super) answer: Result<Path, Error>,
    /// The invalidation serial when the request was sent.
    pub(super) serial: u64,
}

/// Returns the fields of a path that a probe cannot verify.
fn unverified_fields(path: &Path) -> [u8; 5] {
    [
        path.sl,
        path.mtu.0,
        path.rate.0,
        path.packet_lifetime,
        path.hop_limit,
    ]
}

impl<H: Host> Context<H> {
    /// Returns the cached path that a probe could confirm for `key`. There is none if the port is
    /// down, or no longer has the path's SLID, SGID or P_Key.
    pub(super) fn known(&self, key: &PathKey) -> Known {
        match cache::known(&self.cache.paths, key, &self.view()) {
            _ if !self.port.active => Known::Nothing,
            Known::Path(Candidate { path, .. }) if !self.can_send_along(&path) => Known::Nothing,
            Known::Path(candidate) => Known::Path(Candidate {
                trusted: candidate.trusted && self.suits_the_port(key, &candidate.path),
                ..candidate
            }),
            known => known,
        }
    }

    /// Returns whether the port's MTU and P_Key membership still match `path`. A probe checks
    /// neither: the MAD is too small to test the MTU, and reaches the peer whichever membership bit
    /// the SA put in the path's P_Key.
    fn suits_the_port(&self, key: &PathKey, path: &Path) -> bool {
        path.mtu <= self.port.mtu
            && (key.partition().is_some()
                || self.host.is_full_member(path.pkey) == path.pkey.is_full())
    }

    fn can_send_along(&self, path: &Path) -> bool {
        self.port.owns(path.slid)
            && (path.sgid == self.port.base_gid || self.host.has_gid(path.sgid))
            && self.host.pkey_index(path.pkey).is_some()
    }

    /// Creates the entry for an answer. Returns `None` if the answer cannot be cached, or an
    /// invalidation has outdated it.
    fn entry_of(&mut self, sa_answer: &SaAnswer, base_guid: BaseGuid) -> Option<Entry> {
        let SaAnswer {
            key,
            answer,
            serial,
        } = *sa_answer;
        let current = self.last_invalidation(&key, answer.as_ref().ok()) <= serial;
        (current && self.config.cache_size > 0).then_some(())?;
        let mut entry = Entry::new(key, answer, &self.view(), self.jitter.draw() as u8)?;
        entry.base_guid =
            answer.map_or(base_guid, |path| self.base_guids.or_known(base_guid, &path));
        self.in_use_until = self.now.after(IN_USE);
        Some(entry)
    }

    /// Caches an answer of the SA, with a prefetch hold of length `hold`. Returns whether the
    /// answer was cached.
    pub(super) fn store_path(
        &mut self,
        sa_answer: &SaAnswer,
        base_guid: BaseGuid,
        hold: Millis,
    ) -> Result<bool, Error> {
        if let Ok(path) = &sa_answer.answer {
            self.burst.saw(path.dlid);
        }
        let held_until = self.drop_contradicted(sa_answer);
        self.cache.has_other_sls |= sa_answer.answer.is_ok_and(|path| path.sl != 0);
        let Some(mut entry) = self.entry_of(sa_answer, base_guid) else {
            return Ok(false);
        };
        if sa_answer.answer.is_ok() {
            entry.stamp.hold_until(held_until.max(self.now.after(hold)));
            self.cache.held_until = self.cache.held_until.max(entry.stamp.held_until());
        }
        self.insert_path(entry).map(|()| true)
    }

    /// Drops the cached paths that an answer contradicts, so that no probe goes to a LID that the
    /// peer has left. Returns when the last prefetch hold of the dropped paths would have ended.
    fn drop_contradicted(&mut self, SaAnswer { key, answer, .. }: &SaAnswer) -> Instant {
        let view = self.view();
        let qos_off = self.cache.qos_off_in != 0;
        let port_of = |path: &Path| path.dlid.0 & !u16::from(self.port.lmc.path_mask());
        let is_wrong = |entry: &Entry| {
            let Ok(cached) = entry.answer() else {
                return false;
            };
            let fit = entry.fit(key, qos_off);
            let in_partition = key
                .partition()
                .is_none_or(|asked| asked == cached.pkey.partition());
            fit.is_some()
                && entry.freshness(&view) != Freshness::Dead
                && match answer {
                    Ok(path) if port_of(path) != port_of(cached) => true,
                    Ok(path) => {
                        fit == Some(Fit::Exact)
                            && path.dlid == cached.dlid
                            && unverified_fields(path) != unverified_fields(cached)
                    }
                    Err(Error::Refused(status)) => status.is_not_found() && in_partition,
                    Err(_) => false,
                }
        };
        let [name, ..] = key.names(None);
        let mut held_until = Instant(0);
        let mut misled = false;
        // Bound the work. A wrong path that stays behind only costs one probe.
        for _ in 0..8 {
            let Some(entry) = self.cache.paths.find_named(name, is_wrong) else {
                break;
            };
            self.cache.paths.discard(&entry, &view);
            held_until = held_until.max(entry.stamp.held_until());
            // Blame the probe only if it confirmed this path and the peer is still at the same LID.
            // The path then differs in a way that probes cannot detect.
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

    /// Caches a path that a probe has confirmed, unless an invalidation after `serial` affects it.
    /// Returns the path's new age.
    pub(super) fn store_confirmed(
        &mut self,
        key: &PathKey,
        candidate: &Candidate,
        by: Confirmer,
        serial: u64,
    ) -> EntryAge {
        self.count(Counter::PeerConfirmed);
        self.cache.trust.sa_is_missed |= by == Confirmer::PeerAlone;
        let mut stamp = EntryAge::new(&self.view(), true, self.jitter.draw() as u8);
        stamp.by = by;
        // Only the SA can make a path trusted again, so give an untrusted path the previous trust
        // generation.
        stamp.trust = stamp.trust.wrapping_sub((!candidate.trusted).into());
        let sa_answer = SaAnswer {
            key: *key,
            answer: Ok(candidate.path),
            serial,
        };
        if let Some(mut entry) = self.entry_of(&sa_answer, candidate.base_guid) {
            entry.stamp = stamp;
            // If allocation fails, the next caller confirms the path again.
            let _ = self.insert_path(entry);
        }
        stamp
    }

    /// Handles the completion of a probe.
    pub(super) fn probe_ended(&mut self, tid: u32, reply: Result<Responder, Error>) {
        match self.probes.complete(tid, reply, self.now) {
            Some((path, ProbeResult::Confirmed)) => {
                self.host
                    .observe(Observation::Path(PathEvent::PeerReplied, &path));
            }
            Some((path, ProbeResult::Silent)) => {
                self.host
                    .observe(Observation::Path(PathEvent::PeerSilent, &path));
                // The SA has usually answered by now. If its answer removed the path, the probe
                // went to an old LID, and does not show that the peer ignores probes.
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
