// SPDX-License-Identifier: GPL-2.0

//! Giving a port alias GUIDs, and taking them away.

use crate::{
    errno,
    exchange::{as_reply, Exchange},
    memory::now,
    port::Sa,
    query::Terms,
    resolve::BACKGROUND_TIMEOUT,
};
use kernel::prelude::*;
use rdma::alloc::NOIO;
use sa::{
    alias::{Alias, Standing},
    cache::Address,
    time::{Instant, Millis},
    Gid, Guid,
};

impl Sa<'_> {
    /// Gives the port an alias, which the SM assigns if `guid` is zero, and keeps it registered.
    /// Returns its slot and its GID once the GID cache has it. Sleeps.
    pub fn alias_add(&self, guid: Guid, timeout: Millis) -> Result<(u8, Gid)> {
        self.check_reachable()?;
        let snapshot = self.snapshot();
        let alias = self.reserve(guid)?;
        let outcome = self.converse(Exchange(alias.register(snapshot.lid)), timeout);
        let granted = outcome.and_then(|outcome| {
            as_reply(&outcome)
                .and_then(|reply| alias.granted(&reply))
                .map_err(errno::of)
        });
        // The SA answers before the SM has programmed the port.
        let ready = granted.and_then(|guid| {
            let shows = || self.gid(alias.index.into()).guid == guid;
            self.sleep_until(now().after(timeout), shows).map(|()| guid)
        });
        match ready {
            Ok(guid) => {
                let forgotten = self.snapshot().epoch != snapshot.epoch;
                self.settle(
                    Alias { guid, ..alias },
                    if forgotten {
                        Standing::Restoring
                    } else {
                        Standing::Registered
                    },
                );
                let gid = Gid::new(snapshot.base_gid.prefix, guid);
                self.with(|at| at.forget(Some(Address::Gid(gid)), false));
                Ok((alias.index, gid))
            }
            // The slot is unchanged, and may be somebody else's.
            Err(EEXIST) => {
                self.settle(alias, Standing::Free);
                Err(EEXIST)
            }
            Err(error) => {
                self.roll_back(alias);
                Err(error)
            }
        }
    }

    fn reserve(&self, guid: Guid) -> Result<Alias> {
        let slots = self.link.gid_slots().min(u8::MAX.into()) as u16;
        let aliases = &mut self.port.chores.lock().aliases;
        if guid.0 != 0
            && (aliases.find(guid).is_some()
                || (0..slots).any(|index| self.gid(index).guid == guid))
        {
            return Err(EEXIST);
        }
        let empty = |index: u16| index < slots && self.gid(index).guid.0 == 0;
        let free = aliases
            .slots()
            .find(|(slot, standing)| *standing == Standing::Free && empty(slot.index.into()));
        let alias = Alias {
            guid,
            ..free.ok_or(ENOSPC)?.0
        };
        aliases.set(alias, Standing::Reserved);
        Ok(alias)
    }

    fn settle(&self, alias: Alias, standing: Standing) {
        self.port.chores.lock().aliases.set(alias, standing);
        self.port.worker.wake();
    }

    /// Frees a slot whose registration may have arrived though it was not confirmed.
    fn roll_back(&self, alias: Alias) {
        let (delete, terms) = (
            Exchange(alias.delete(self.snapshot().lid)),
            Terms::new(BACKGROUND_TIMEOUT, NOIO),
        );
        if self
            .submit(delete, terms, move |at, _| {
                at.sa().settle(alias, Standing::Free)
            })
            .is_err()
        {
            self.settle(alias, Standing::Free);
        }
    }

    /// Takes an alias from the port. Gives `ENOENT` if ibsa did not register it. Sleeps.
    pub fn alias_delete(&self, guid: Guid, timeout: Millis) -> Result {
        let alias = {
            let aliases = &mut self.port.chores.lock().aliases;
            let found = aliases
                .find(guid)
                .filter(|(_, standing)| *standing != Standing::Reserved);
            let (alias, _) = found.ok_or(ENOENT)?;
            aliases.set(alias, Standing::Reserved);
            alias
        };
        let snapshot = self.snapshot();
        if let Err(error) = self.request_wait(alias.delete(snapshot.lid), timeout) {
            self.settle(alias, Standing::Restoring);
            return Err(error);
        }
        self.settle(alias, Standing::Free);
        self.with(|at| {
            at.forget(
                Some(Address::Gid(Gid::new(snapshot.base_gid.prefix, guid))),
                false,
            )
        });
        self.sleep_until(now().after(timeout), || {
            self.gid(alias.index.into()).guid != guid
        })
    }

    /// Returns the aliases that ibsa keeps registered, and whether each is being restored.
    pub fn aliases(&self) -> impl Iterator<Item = (Alias, bool)> + '_ {
        let mut last = 0;
        core::iter::from_fn(move || {
            let chores = self.port.chores.lock();
            let mut kept = chores
                .aliases
                .slots()
                .filter(|(alias, _)| alias.index > last);
            let (alias, standing) = kept.find(|(_, standing)| {
                matches!(standing, Standing::Registered | Standing::Restoring)
            })?;
            last = alias.index;
            Some((alias, standing == Standing::Restoring))
        })
    }

    /// Deletes as many aliases as there is time for.
    pub(crate) fn delete_aliases(&self, deadline: Instant) {
        for (alias, _) in self.aliases().take_while(|_| now() < deadline) {
            // One that stays is an alias that nobody restores.
            let _ = self.request_wait(alias.delete(self.snapshot().lid), deadline.since(now()));
        }
    }
}
