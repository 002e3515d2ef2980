// SPDX-License-Identifier: GPL-2.0

//! Alias GUIDs: registering them, and registering them again when the SA has forgotten.

use crate::{
    mad::{Method, Reply, Request},
    record::GuidInfoRecord,
    time::{Instant, Jitter, Millis},
    Error, Guid, Lid,
};

/// An entry of a port's GUID table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias {
    /// Its position, from 1: the port's own GUID comes first.
    pub index: u8,
    /// Its GUID. Zero asks the SM to assign one.
    pub guid: Guid,
}

impl Alias {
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

    /// Returns the request that gives the alias to the port at `lid`.
    pub fn register(self, lid: Lid) -> Request {
        self.request(Method::SET, lid)
    }

    /// Returns the request that takes it away.
    pub fn delete(self, lid: Lid) -> Request {
        self.request(Method::DELETE, lid)
    }

    /// Returns the GUID that the port got. The SA answers a duplicate with success too, and
    /// leaves the slot as it was.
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

/// Where an alias stands with the SA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// The slot is unused.
    #[default]
    Free,
    /// A caller is registering or deleting it.
    Reserved,
    /// The SA has it.
    Registered,
    /// The SA may have forgotten it, or has given it to another port.
    Restoring,
}

/// The aliases that were registered for one port.
#[derive(Debug)]
pub struct Aliases {
    guids: [Guid; Self::SLOTS],
    standings: [Standing; Self::SLOTS],
    /// The slot that was tried last, so that one which keeps failing holds up no other.
    last: u8,
    /// Whether the request for `last` is outstanding, and whether it was sent in this epoch.
    in_flight: Option<bool>,
    due: Instant,
    failures: u32,
    jitter: Jitter,
}

impl Aliases {
    /// The slots that can hold an alias are those from 1 to below this.
    pub const SLOTS: usize = 128;
    const SPREAD: Millis = Millis(500);
    const LONGEST_PAUSE: Millis = Millis(60_000);

    /// Starts with none.
    pub fn new(jitter: Jitter) -> Self {
        Self {
            guids: [Guid(0); Self::SLOTS],
            standings: [Standing::Free; Self::SLOTS],
            last: 0,
            in_flight: None,
            due: Instant(0),
            failures: 0,
            jitter,
        }
    }

    /// Returns every slot but the first, with its standing.
    pub fn slots(&self) -> impl Iterator<Item = (Alias, Standing)> + Clone + '_ {
        let slots = (0..=u8::MAX)
            .zip(self.guids.iter().zip(&self.standings))
            .skip(1);
        slots.map(|(index, (&guid, &standing))| (Alias { index, guid }, standing))
    }

    /// Returns the slot that holds `guid`.
    pub fn find(&self, guid: Guid) -> Option<(Alias, Standing)> {
        self.slots()
            .find(|(alias, standing)| alias.guid == guid && *standing != Standing::Free)
    }

    /// Notes where an alias stands.
    pub fn set(&mut self, alias: Alias, standing: Standing) {
        let index = usize::from(alias.index);
        if let Some(slot) = self.guids.get_mut(index).zip(self.standings.get_mut(index)) {
            (*slot.0, *slot.1) = (alias.guid, standing);
        }
    }

    /// Notes a port event, after which the SA may have forgotten every alias.
    pub fn reset(&mut self, now: Instant) {
        for standing in self
            .standings
            .iter_mut()
            .filter(|s| **s == Standing::Registered)
        {
            *standing = Standing::Restoring;
        }
        self.in_flight = self.in_flight.and(Some(false));
        (self.due, self.failures) = (now.after(self.jitter.shorten(Self::SPREAD, 100)), 0);
    }

    /// Returns an alias to register again now. The outcome goes to [`Self::restored`].
    pub fn poll(&mut self, now: Instant) -> Option<Alias> {
        self.deadline().filter(|&due| due <= now)?;
        let lost = self
            .slots()
            .filter(|(_, standing)| *standing == Standing::Restoring);
        let (alias, _) = lost.min_by_key(|(alias, _)| (alias.index <= self.last, alias.index))?;
        (self.last, self.in_flight) = (alias.index, Some(true));
        Some(alias)
    }

    /// Takes the outcome of registering `alias` again.
    pub fn restored(&mut self, alias: Alias, success: bool, now: Instant) {
        if self.in_flight.take() != Some(true) {
            return;
        }
        if !success {
            let pause = Self::SPREAD.doubled(self.failures, Self::LONGEST_PAUSE);
            self.due = now.after(self.jitter.shorten(pause, 50));
            self.failures = self.failures.saturating_add(1);
        } else if self
            .slots()
            .any(|slot| slot == (alias, Standing::Restoring))
        {
            self.set(alias, Standing::Registered);
        }
    }

    /// Returns when [`Self::poll`] next has an alias.
    pub fn deadline(&self) -> Option<Instant> {
        (self.in_flight.is_none() && self.standings.contains(&Standing::Restoring))
            .then_some(self.due)
    }
}
