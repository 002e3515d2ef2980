// SPDX-License-Identifier: GPL-2.0

//! Alias GUIDs: registering them, and registering them again when the SA has forgotten.

use crate::{
    mad::{Method, Reply, Request},
    memory::{Map, Memory},
    record::GuidInfoRecord,
    time::{Instant, Jitter, Millis},
    Error, Guid, Lid,
};

/// An entry of a port's GUID table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias {
    /// The index in the table, from 1: entry 0 is the base GUID.
    pub index: u8,
    /// The alias GUID. Zero asks the SM to assign one.
    pub guid: Guid,
}

impl Alias {
    /// An alias's index is at least 1, and less than this.
    pub const LIMIT: u8 = 128;
    const SLOTS: u8 = GuidInfoRecord::SLOTS as u8;

    fn request(self, method: Method, lid: Lid) -> Request {
        let mut record = GuidInfoRecord {
            lid,
            block: self.index / Self::SLOTS,
            ..Default::default()
        };
        if let Some(slot) = record.guids.get_mut(usize::from(self.index % Self::SLOTS)) {
            *slot = self.guid;
        }
        let mask =
            GuidInfoRecord::LID | GuidInfoRecord::BLOCK | GuidInfoRecord::slot_mask(self.index);
        Request::new(method, &record, mask)
    }

    /// Returns the GUIDInfoRecord Set that adds the alias to the port at `lid`.
    pub fn register(self, lid: Lid) -> Request {
        self.request(Method::SET, lid)
    }

    /// Returns the GUIDInfoRecord Delete that removes the alias from the port at `lid`.
    pub fn delete(self, lid: Lid) -> Request {
        self.request(Method::DELETE, lid)
    }

    /// Returns the GUID that the port got. The SA reports success for a duplicate GUID too, but
    /// leaves the slot unchanged.
    pub fn granted(self, reply: &Reply<'_>) -> Result<Guid, Error> {
        let record: GuidInfoRecord = reply.record()?;
        let slot = record.guids.get(usize::from(self.index % Self::SLOTS));
        match *slot
            .filter(|_| record.block == self.index / Self::SLOTS)
            .ok_or(Error::Malformed)?
        {
            Guid(0) => Err(Error::Duplicate),
            guid if self.guid == Guid(0) || self.guid == guid => Ok(guid),
            _ => Err(Error::Duplicate),
        }
    }
}

/// The state of an alias at the SA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AliasState {
    /// A query is registering or deleting the alias.
    Reserved,
    /// The SA has the alias.
    Registered,
    /// The alias must be registered again: the SA may have forgotten it, or given it to another
    /// port.
    Restoring,
    /// The alias must be deleted: nobody wants it, but the SA may have it.
    Abandoned,
}

impl AliasState {
    /// Returns whether the port keeps the alias registered.
    pub fn is_kept(self) -> bool {
        matches!(self, Self::Registered | Self::Restoring)
    }

    fn needs_request(self) -> bool {
        matches!(self, Self::Restoring | Self::Abandoned)
    }
}

/// The aliases of one port. They are restored or deleted one at a time.
pub struct Aliases<M: Memory> {
    slots: M::Map<u8, (Guid, AliasState)>,
    /// The slot that was tried last. Slots take turns, so that a failing slot blocks no other.
    last: u8,
    /// `Some` while the request for `last` is outstanding. Holds the slot's state when the request
    /// was sent, or `None` after a port event.
    in_flight: Option<Option<AliasState>>,
    /// Whether a slot may need a request.
    unsettled: bool,
    due: Instant,
    failures: u32,
}

impl<M: Memory> Default for Aliases<M> {
    fn default() -> Self {
        Self {
            slots: Default::default(),
            last: 0,
            in_flight: None,
            unsettled: false,
            due: Instant(0),
            failures: 0,
        }
    }
}

impl<M: Memory> Aliases<M> {
    /// An SM change hits every host at once, so each host waits a random part of this time.
    const SPREAD: Millis = Millis(500);
    const LONGEST_PAUSE: Millis = Millis(60_000);

    fn slots_from(&self, index: u8) -> impl Iterator<Item = (Alias, AliasState)> + '_ {
        let first = self.slots.key_from(&index);
        let indexes = core::iter::successors(first, |index| self.slots.key_after(index));
        indexes.filter_map(|index| {
            let &(guid, standing) = self.slots.get(&index)?;
            Some((Alias { index, guid }, standing))
        })
    }

    /// Returns the first alias from slot `index` on that is kept, and whether it is being restored.
    pub fn listed_from(&self, index: u8) -> Option<(Alias, bool)> {
        let (alias, standing) = self.slots_from(index).find(|slot| slot.1.is_kept())?;
        Some((alias, standing == AliasState::Restoring))
    }

    /// Returns the slot that holds `guid`.
    pub fn find(&self, guid: Guid) -> Option<(Alias, AliasState)> {
        self.slots_from(0).find(|(alias, _)| alias.guid == guid)
    }

    /// Returns whether a slot is unused.
    pub fn is_free(&self, index: u8) -> bool {
        self.slots.get(&index).is_none()
    }

    /// Returns whether no alias is kept or has yet to be deleted.
    pub fn are_gone(&self) -> bool {
        self.slots_from(0)
            .all(|slot| slot.1 == AliasState::Reserved)
    }

    /// Reserves a slot for a query.
    pub fn reserve(&mut self, alias: Alias) -> Result<(), Error> {
        (self.slots).insert(alias.index, (alias.guid, AliasState::Reserved))
    }

    /// Sets the GUID and the state of a slot that is in use.
    pub fn set(&mut self, alias: Alias, standing: AliasState) {
        if let Some(slot) = self.slots.get_mut(&alias.index) {
            *slot = (alias.guid, standing);
            self.unsettled |= standing.needs_request();
        }
    }

    /// Frees a slot.
    pub fn free(&mut self, index: u8) {
        self.slots.remove(&index);
    }

    /// Forgets the outstanding request if it is for slot `index`, and returns whether it was.
    pub fn withdraw(&mut self, index: u8) -> bool {
        self.in_flight.take_if(|_| self.last == index).is_some()
    }

    fn change_kept(&mut self, standing: AliasState) {
        let mut next = self.listed_from(0);
        while let Some((alias, _)) = next {
            self.set(alias, standing);
            next = (alias.index.checked_add(1)).and_then(|index| self.listed_from(index));
        }
    }

    /// Notes a port event, after which the SA may have forgotten every alias.
    pub fn port_changed(&mut self, now: Instant, jitter: &mut Jitter) {
        self.change_kept(AliasState::Restoring);
        self.in_flight = self.in_flight.and(Some(None));
        self.due = now.after(jitter.shorten(Self::SPREAD, 100));
        self.failures = 0;
    }

    /// Marks every alias for deletion.
    pub fn abandon_all(&mut self) {
        self.change_kept(AliasState::Abandoned);
        self.due = Instant(0);
    }

    /// Returns the request that is due for the port at `lid`. Its outcome goes to [`Self::finish`].
    pub fn begin(&mut self, lid: Lid) -> Option<Request> {
        let unsettled = self.slots_from(0).filter(|slot| slot.1.needs_request());
        let next = unsettled.min_by_key(|(alias, _)| (alias.index <= self.last, alias.index));
        self.unsettled = next.is_some();
        let (alias, standing) = next?;
        self.last = alias.index;
        self.in_flight = Some(Some(standing));
        Some(match standing {
            AliasState::Abandoned => alias.delete(lid),
            _ => alias.register(lid),
        })
    }

    /// Handles the outcome of the request from [`Self::begin`].
    pub fn finish(&mut self, reply: Result<Reply<'_>, Error>, now: Instant, jitter: &mut Jitter) {
        let sent_for = self.in_flight.take().flatten();
        let index = self.last;
        let slot = self
            .slots
            .get(&index)
            .filter(|slot| Some(slot.1) == sent_for);
        let Some(&(guid, standing)) = slot else {
            return;
        };
        let alias = Alias { index, guid };
        match (standing, reply) {
            // A refused Delete is final. After a timeout retry, or the alias might stay for good.
            (AliasState::Abandoned, Ok(_)) => self.free(index),
            (AliasState::Abandoned, Err(error @ Error::Refused(_))) if !error.is_silence() => {
                self.free(index);
            }
            (_, Ok(reply)) if alias.granted(&reply).is_ok() => {
                self.set(alias, AliasState::Registered);
            }
            _ => {
                let pause = Self::SPREAD.doubled(self.failures, Self::LONGEST_PAUSE);
                self.due = now.after(jitter.shorten(pause, 50));
                self.failures = self.failures.saturating_add(1);
            }
        }
    }

    /// Returns when [`Self::begin`] may next have a request.
    pub fn deadline(&self) -> Option<Instant> {
        (self.unsettled && self.in_flight.is_none()).then_some(self.due)
    }
}
