// SPDX-License-Identifier: GPL-2.0

//! A port's cache of who is behind each LID and GUID. Readers take no lock.

use crate::{
    errno,
    exchange::Records,
    ffi,
    memory::Slab,
    port::{Local, Sa},
    query::{Conversation, Heard, Step},
    registry,
    resolve::in_background,
};
use kernel::prelude::*;
use rdma::{
    alloc::NOWAIT,
    clock,
    rcu::{self, Keyed, Prepared, Table},
    worker::yield_now,
};
use sa::{
    cache::{Address, Freshness, Purge, Stamp, View},
    lookup::{self, Identity, Inquiry, Key},
    time::Millis,
};

struct Slot {
    key: Key,
    answer: Result<Identity, sa::Error>,
    stamp: Stamp,
}

impl Slot {
    fn is_fresh(&self, view: &View) -> bool {
        matches!(
            self.stamp.freshness(view, self.answer.is_ok()),
            Freshness::Fresh | Freshness::Aging
        )
    }
}

impl Keyed for Slot {
    fn hash(&self, seed: u64) -> u64 {
        self.key.hash(seed)
    }
}

#[pin_data]
pub(crate) struct Identities {
    #[pin]
    table: Table<Slot>,
}

impl Identities {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { table <- Table::new() })
    }

    pub(crate) fn sweep(&self, view: &View) {
        self.table.lock().remove_all(|slot| !slot.is_fresh(view));
    }

    pub(crate) fn forget(&self, purge: Option<&Purge>) {
        self.table.lock().remove_all(|slot| {
            purge.is_none_or(|purge| purge.takes_identity(slot.key, slot.answer.as_ref().ok()))
        });
    }
}

impl Local<'_, '_> {
    fn find_identity(&self, address: Address) -> Option<Result<Identity, sa::Error>> {
        let (guard, view, table) = (rcu::read_lock(), self.view(), &self.port.identities.table);
        let filed_under = |key: Key| {
            let mut slots = table.read(&guard).candidates(key.hash(table.seed()));
            slots
                .find(|slot| slot.key == key && slot.is_fresh(&view))
                .map(|slot| slot.answer)
        };
        let found = lookup::find(address, |key| filed_under(key)?.ok());
        found.map(Ok).or_else(|| filed_under(address.into()))
    }

    fn store_identity(
        &self,
        generation: u64,
        keys: &[Key],
        answer: Result<Identity, sa::Error>,
    ) -> Result {
        let (view, mut writer) = (self.view(), self.port.identities.table.lock());
        // Each port is filed under its LID and under its GUID.
        let limit = ffi::params::cache_size().saturating_mul(2);
        if limit == 0 || self.port.paths.generation() != generation {
            return Ok(());
        }
        let stamp = Stamp::new(&view, clock::random_byte());
        for &key in keys {
            while writer.count() >= limit {
                writer.evict(|slot| (!slot.is_fresh(&view), slot.stamp.age(view.now)));
            }
            writer.insert(
                Prepared::new(Slot { key, answer, stamp }, NOWAIT)?,
                |slot| slot.key == key,
            )?;
        }
        Ok(())
    }
}

fn keys(identity: &Identity) -> [Key; 2] {
    [Key::Lid(identity.base_lid), Key::Guid(identity.gid.guid)]
}

struct Lookup {
    address: Address,
    inquiry: Inquiry,
    /// The generation and the epoch of the first request.
    began: (u64, u32),
}

impl Lookup {
    fn new(address: Address) -> Result<Self> {
        let lookup = Self {
            address,
            inquiry: Inquiry::Node(address),
            began: (0, 0),
        };
        address.is_unicast().then_some(lookup).ok_or(EINVAL)
    }

    fn remember(&self, at: Local<'_, '_>, answer: Result<Identity, sa::Error>) -> Result {
        let (generation, epoch) = self.began;
        let asked = [self.address.into()];
        match (answer, self.address) {
            _ if epoch != at.snapshot.epoch => Ok(()),
            (Ok(found), Address::Lid(_)) => at.store_identity(generation, &keys(&found), answer),
            (Ok(found), Address::Gid(_)) => {
                at.store_identity(generation, &keys(&found), answer)?;
                at.store_identity(generation, &asked, answer)
            }
            (Err(sa::Error::Refused(status)), _) if status.is_not_found() => {
                at.store_identity(generation, &asked, answer)
            }
            (Err(_), _) => Ok(()),
        }
    }
}

impl Conversation for Lookup {
    type Answer = Identity;

    fn advance(
        &mut self,
        at: Local<'_, '_>,
        heard: Heard<'_>,
    ) -> Result<Step<Identity>, sa::Error> {
        let answer = match heard {
            Some(outcome) => self.inquiry.advance(outcome).transpose().inspect(|answer| {
                // Without memory, the next caller asks again.
                let _ = self.remember(at, *answer);
            }),
            None => {
                self.began = (at.port.paths.generation(), at.snapshot.epoch);
                at.find_identity(self.address)
            }
        };
        let next = || Ok(Step::Ask(self.inquiry.request(at.snapshot.base_gid)));
        answer.map_or_else(next, |answer| answer.map(Step::Done))
    }
}

/// Says who is behind a LID, a GID or an alias, in any context and in constant time. A miss starts
/// the query, and gives `EINPROGRESS`.
pub fn cached_identity(port: rdma::Port<'_>, address: Address) -> Result<Identity> {
    let (guard, lookup) = (rcu::read_lock(), Lookup::new(address)?);
    let at = registry::find(port, &guard)?;
    match at.find_identity(address) {
        Some(answer) => answer.map_err(errno::of),
        None => Err(in_background(
            at,
            &lookup.inquiry.request(at.snapshot.base_gid),
            lookup,
        )),
    }
}

impl Sa<'_> {
    /// Says who is behind a LID, a GID or an alias, and sleeps for the SA if need be.
    pub fn lookup(&self, address: Address, timeout: Millis) -> Result<Identity> {
        self.wait(Lookup::new(address)?, timeout)
    }

    /// Finds out who is behind every LID, with two requests. Returns how many ports. Sleeps.
    pub fn lookup_prefetch(&self, timeout: Millis) -> Result<usize> {
        self.fill_cache(|at, generation| {
            let [nodes, ports] = lookup::bulk_requests();
            let tables: [Records; 2] = [
                self.request_wait(nodes, timeout)?,
                self.request_wait(ports, timeout)?,
            ];
            let [nodes, ports] = tables
                .each_ref()
                .map(|table| table.reply().map_err(errno::of));
            let mut count = 0usize;
            let joined = lookup::join::<Slab>(&nodes?, &ports?, |found| {
                count = count.saturating_add(1);
                yield_now();
                at.store_identity(generation, &keys(&found), Ok(found))
                    .map_err(|_| sa::Error::NoMemory)
            });
            joined.map(|()| count).map_err(errno::of)
        })
    }
}
