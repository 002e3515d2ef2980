// SPDX-License-Identifier: GPL-2.0

//! A port's probes: their queue, their waiters, and the peers that do not reply.

use super::{Probe, Responder};
use crate::{
    memory::{Map, Memory, Set},
    record::PathRecord as Path,
    time::{mix, Instant, Millis},
    Error,
};

/// The result of a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ProbeResult {
    /// The peer replied.
    Confirmed,
    /// Nobody replied, or somebody else did.
    Silent,
    /// The probe could not be sent, or a port event overtook it.
    Void,
}

/// Where a probe is. Within a stage, probes are in the order of submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ProbeStage {
    /// The probe has ended, and its waiters have yet to be told.
    Ended(ProbeResult),
    Queued,
    /// Queued behind the others, since its peer was silent before.
    QueuedLast,
    Sent,
}

struct PendingProbe {
    path: Path,
    stage: ProbeStage,
    /// When the probe was queued or, once it is sent, when it was sent.
    since: Instant,
}

/// The probes of one port, by serial number. `T` is a waiter's key, and `T::default()` sorts first.
pub(crate) struct Probes<T: Ord + Copy, M: Memory> {
    by_serial: M::Map<u64, PendingProbe>,
    stages: M::Map<(ProbeStage, u64), ()>,
    /// The latest probe for each digest of a path.
    by_digest: M::Map<u64, u64>,
    by_waiter: M::Map<T, u64>,
    waiters: M::Map<(u64, T), ()>,
    next_serial: u64,
    /// The probes below this serial number are from before the last port event.
    first_current: u64,
    outstanding: u32,
    round_trip: Millis,
    last_reply: Instant,
    /// The digests of the paths whose peers did not reply, and their count.
    silent: (Set<M>, usize),
}

impl<T: Ord + Copy, M: Memory> Default for Probes<T, M> {
    fn default() -> Self {
        Self {
            by_serial: Default::default(),
            stages: Default::default(),
            by_digest: Default::default(),
            by_waiter: Default::default(),
            waiters: Default::default(),
            next_serial: 0,
            first_current: 0,
            outstanding: 0,
            round_trip: Millis(0),
            last_reply: Instant(0),
            silent: Default::default(),
        }
    }
}

/// Returns the fields of a path that a probe verifies.
fn tested(path: &Path) -> [u64; 4] {
    let lids = (u64::from(path.dlid.0) << 48) | (u64::from(path.slid.0) << 32);
    let link = lids | (u64::from(path.pkey.partition()) << 16) | u64::from(path.sl);
    [path.dgid.prefix, path.dgid.guid.0, path.sgid.guid.0, link]
}

fn digest(path: &Path) -> u64 {
    (tested(path).into_iter()).fold(0, |digest, word| mix(digest ^ word))
}

impl<T: Ord + Copy + Default, M: Memory> Probes<T, M> {
    /// How many probes may be outstanding. ib_mad would hold back any beyond 128.
    const WINDOW: u32 = 128;
    /// A peer replies from a kernel worker, which a busy host may keep waiting for a few ticks.
    const SHORTEST_WAIT: Millis = Millis(50);
    /// How many silent peers are remembered. Beyond that, the whole set is cleared.
    const SILENT_LIMIT: usize = 1 << 17;

    /// Makes `waiter` wait for a probe along `path`. Shares an equal probe that has not ended.
    pub(crate) fn submit(&mut self, path: &Path, waiter: T, now: Instant) -> Result<(), Error> {
        self.withdraw(waiter);
        let serial = match self.shareable(path) {
            Some(serial) => serial,
            None => self.add(path, now)?,
        };
        (self.by_waiter.insert(waiter, serial))
            .and_then(|()| self.waiters.insert((serial, waiter), ()))
            .inspect_err(|_| {
                self.by_waiter.remove(&waiter);
                self.remove_if_unwanted(serial);
            })
    }

    fn shareable(&self, path: &Path) -> Option<u64> {
        let serial = *self.by_digest.get(&digest(path))?;
        let pending = self.by_serial.get(&serial)?;
        let under_way = serial >= self.first_current && pending.stage >= ProbeStage::Queued;
        (under_way && tested(&pending.path) == tested(path)).then_some(serial)
    }

    fn add(&mut self, path: &Path, now: Instant) -> Result<u64, Error> {
        let serial = self.next_serial;
        let stage = match self.was_silent(path) {
            true => ProbeStage::QueuedLast,
            false => ProbeStage::Queued,
        };
        let pending = PendingProbe {
            path: *path,
            stage,
            since: now,
        };
        self.stages.insert((stage, serial), ())?;
        (self.by_serial.insert(serial, pending))
            .inspect_err(|_| _ = self.stages.remove(&(stage, serial)))?;
        self.next_serial = serial.wrapping_add(1);
        // Without this entry the probe is merely not shared.
        let _ = self.by_digest.insert(digest(path), serial);
        Ok(serial)
    }

    /// Removes a waiter, if it exists.
    pub(crate) fn withdraw(&mut self, waiter: T) {
        if let Some(serial) = self.by_waiter.remove(&waiter) {
            self.waiters.remove(&(serial, waiter));
            self.remove_if_unwanted(serial);
        }
    }

    fn first_waiter(&self, serial: u64) -> Option<T> {
        let (found, waiter) = self.waiters.key_from(&(serial, T::default()))?;
        (found == serial).then_some(waiter)
    }

    /// Frees a probe without waiters. A sent probe stays until it ends, to show if the peer is
    /// silent.
    fn remove_if_unwanted(&mut self, serial: u64) {
        let Some(PendingProbe { path, stage, .. }) = self.by_serial.get(&serial) else {
            return;
        };
        if *stage != ProbeStage::Sent && self.first_waiter(serial).is_none() {
            self.stages.remove(&(*stage, serial));
            if self.by_digest.get(&digest(path)) == Some(&serial) {
                self.by_digest.remove(&digest(path));
            }
            self.by_serial.discard(&serial);
        }
    }

    fn move_to(&mut self, serial: u64, stage: ProbeStage) -> Option<&mut PendingProbe> {
        let pending = self.by_serial.get_mut(&serial)?;
        if pending.stage != stage {
            self.stages.rekey(&(pending.stage, serial), (stage, serial));
            pending.stage = stage;
        }
        Some(pending)
    }

    /// Returns when the reply to the probe of `waiter` is overdue, or `None` if it has no probe.
    pub(crate) fn overdue_at(&self, waiter: T) -> Option<Instant> {
        let pending = self.by_serial.get(self.by_waiter.get(&waiter)?)?;
        let since = match pending.stage {
            ProbeStage::Sent => pending.since,
            // A queued probe is not overdue as long as other peers keep replying.
            _ => pending.since.max(self.last_reply),
        };
        Some((since.after(Self::SHORTEST_WAIT)).after(self.round_trip.percent(400)))
    }

    /// Notes a port event. The module has aborted all outstanding probes.
    pub(crate) fn restart(&mut self) {
        self.first_current = self.next_serial;
        self.outstanding = 0;
    }

    fn next_outdated(&self) -> Option<u64> {
        (self.by_serial.key_from(&0)).filter(|&serial| serial < self.first_current)
    }

    fn next_queued(&self) -> Option<u64> {
        let (stage, serial) = self.stages.key_from(&(ProbeStage::Queued, 0))?;
        let sendable = stage != ProbeStage::Sent && serial >= self.first_current;
        (sendable && self.outstanding < Self::WINDOW).then_some(serial)
    }

    /// Returns a probe to send. The module ends each with one call of [`Self::complete`].
    pub(crate) fn poll_transmit(&mut self, now: Instant) -> Option<Probe> {
        let serial = self.next_queued()?;
        self.outstanding = self.outstanding.saturating_add(1);
        let pending = self.move_to(serial, ProbeStage::Sent)?;
        pending.since = now;
        Some(Probe {
            tid: serial as u32,
            path: pending.path,
        })
    }

    /// Handles a probe's completion. Returns its path and result, unless a port event overtook it.
    pub(crate) fn complete(
        &mut self,
        tid: u32,
        reply: Result<Responder, Error>,
        now: Instant,
    ) -> Option<(Path, ProbeResult)> {
        // The TID is the low half of the serial number.
        let behind = (self.next_serial as u32).wrapping_sub(tid);
        let serial = self.next_serial.checked_sub(behind.into())?;
        let pending = self.by_serial.get(&serial)?;
        (pending.stage == ProbeStage::Sent && serial >= self.first_current).then_some(())?;
        let path = pending.path;
        let took = now.since(pending.since);
        let result = match reply {
            Ok(responder) if responder.is_end_of(&path) => ProbeResult::Confirmed,
            Ok(_) | Err(Error::TimedOut) => ProbeResult::Silent,
            Err(_) => ProbeResult::Void,
        };
        if result == ProbeResult::Confirmed {
            self.round_trip = self.round_trip.following(took);
            self.last_reply = now;
            self.forget_silence(&path);
        }
        self.outstanding = self.outstanding.saturating_sub(1);
        self.move_to(serial, ProbeStage::Ended(result));
        self.remove_if_unwanted(serial);
        Some((path, result))
    }

    fn next_ended(&self) -> Option<(u64, ProbeResult)> {
        if let Some(serial) = self.next_outdated() {
            return Some((serial, ProbeResult::Void));
        }
        match self
            .stages
            .key_from(&(ProbeStage::Ended(ProbeResult::Confirmed), 0))?
        {
            (ProbeStage::Ended(result), serial) => Some((serial, result)),
            _ => None,
        }
    }

    /// Returns `None` if no probe has ended. Otherwise removes and returns one waiter of an ended
    /// probe, or returns `Some(None)` after freeing a probe without waiters.
    pub(crate) fn poll(&mut self) -> Option<Option<(T, ProbeResult)>> {
        let (serial, result) = self.next_ended()?;
        self.move_to(serial, ProbeStage::Ended(result));
        let waiter = self.first_waiter(serial);
        match waiter {
            Some(waiter) => self.withdraw(waiter),
            None => self.remove_if_unwanted(serial),
        }
        Some(waiter.map(|waiter| (waiter, result)))
    }

    /// Returns whether there is something to poll or to send.
    pub(crate) fn is_due(&self) -> bool {
        self.next_ended().is_some() || self.next_queued().is_some()
    }

    /// Returns whether the peer stayed silent when `path` was last probed.
    pub(crate) fn was_silent(&self, path: &Path) -> bool {
        self.silent.1 != 0 && self.silent.0.contains(digest(path))
    }

    /// Remembers that a peer does not reply, so that no caller waits for it again.
    pub(crate) fn note_silence(&mut self, path: &Path) {
        if self.silent.1 >= Self::SILENT_LIMIT {
            self.forget_all_silence();
        }
        // Without memory, the next caller waits once more.
        if !self.was_silent(path) && self.silent.0.insert(digest(path)).is_ok() {
            self.silent.1 = self.silent.1.saturating_add(1);
        }
    }

    fn forget_silence(&mut self, path: &Path) {
        if self.was_silent(path) {
            self.silent.0.remove(digest(path));
            self.silent.1 = self.silent.1.saturating_sub(1);
        }
    }

    /// Gives every peer another chance.
    pub(crate) fn forget_all_silence(&mut self) {
        self.silent = Default::default();
    }
}
