// SPDX-License-Identifier: GPL-2.0

//! The calls that sleep: steering the caches, lookup, multipath and aliases.

use super::{queries::OTHER_ANSWER, Sa};
use crate::{
    ah::Ah,
    errno,
    host::Host,
    memory::{now, Array},
};
use kernel::prelude::*;
use rdma::{alloc::NOIO, worker::yield_now};
use sa::{
    alias::Alias,
    cache::{Address, Resolution, Scope},
    client::{Answer, Command, Invalidation},
    lookup::Identity,
    multipath::{Choice, Search, MAX_PAIRS},
    record::PathRecord,
    time::Millis,
    Gid, Guid,
};

/// A path, or why a source has none to a destination.
pub struct FoundPath {
    /// The position of the source among those asked for.
    pub source: usize,
    /// The position of the destination among those asked for.
    pub destination: usize,
    /// The path.
    pub path: Result<PathRecord>,
    resolution: Option<Resolution>,
}

impl FoundPath {
    /// Returns what a sender needs. Gives `ENOENT` for a path from another port.
    pub fn ah<'l>(&self, sa: &Sa<'l>) -> Result<Ah<'l>> {
        self.path?;
        Ah::of_path(sa.link, &self.resolution.ok_or(ENOENT)?, None)
    }
}

fn gid_list(gids: &[Gid]) -> Result<Array<Gid>> {
    if gids.len() > MAX_PAIRS {
        return Err(EINVAL);
    }
    let mut list = KVVec::new();
    list.extend_from_slice(gids, NOIO)?;
    Ok(Array(list))
}

impl Sa<'_> {
    /// Forgets what is cached about a port, or about all, because a path failed. Returns how many
    /// paths that was. May sleep, and may be called by a callback.
    pub fn invalidate(&self, address: Option<Address>) -> Result<usize> {
        if address.is_some_and(|address| !address.is_unicast()) {
            return Err(EINVAL);
        }
        let mut invalidation = Invalidation::of(address);
        loop {
            match (self.port).with_client(|client| client.invalidate(&mut invalidation, now()))? {
                Some(count) => return Ok(count),
                None => yield_now(),
            }
        }
    }

    pub(crate) fn count(&self, command: Command<Host>, timeout: Millis) -> Result<usize> {
        match self.wait(command, timeout)? {
            Answer::Count(count) => Ok(count),
            _ => Err(OTHER_ANSWER),
        }
    }

    /// Caches a path within `scope` to every port, with one request. Returns how many. Sleeps.
    pub fn prefetch(&self, scope: &Scope, timeout: Millis) -> Result<usize> {
        self.prefetch_and_hold(scope, Millis(0), timeout)
    }

    /// Like [`Self::prefetch`]. Their peers then confirm the paths, in place of the SA, for `hold`
    /// (at most 18 hours) or until an invalidation.
    pub fn prefetch_and_hold(&self, scope: &Scope, hold: Millis, timeout: Millis) -> Result<usize> {
        self.count(Command::Prefetch(*scope, None, hold), timeout)
    }

    /// Says who is behind a LID, a GID or an alias, and sleeps for the SA if need be.
    pub fn lookup(&self, address: Address, timeout: Millis) -> Result<Identity> {
        match self.wait(Command::Lookup(address), timeout)? {
            Answer::Identity(identity) => Ok(identity),
            _ => Err(OTHER_ANSWER),
        }
    }

    /// Finds out who is behind every LID, with two requests. Returns how many ports. Sleeps.
    pub fn lookup_prefetch(&self, timeout: Millis) -> Result<usize> {
        self.count(Command::LookupPrefetch, timeout)
    }

    /// Finds the paths from `sources`, or else from the source of `scope`, to `destinations`.
    /// `timeout` is for the whole search. Sleeps.
    pub fn multipath(
        &self,
        sources: &[Gid],
        destinations: &[Gid],
        scope: Scope,
        choice: Choice,
        force_grh: bool,
        timeout: Millis,
    ) -> Result<KVVec<FoundPath>> {
        let own = [scope.source.unwrap_or(self.snapshot().base_gid)];
        let sources = gid_list(if sources.is_empty() { &own } else { sources })?;
        let search = Search::new(sources, gid_list(destinations)?, scope, choice, force_grh);
        let Answer::Paths(all) = self.wait(Command::Multipath(search.ok_or(EINVAL)?), timeout)?
        else {
            return Err(OTHER_ANSWER);
        };
        let mut paths = KVVec::with_capacity(all.len(), NOIO)?;
        for found in all.iter() {
            let path = FoundPath {
                source: found.source,
                destination: found.destination,
                path: found.path.map_err(errno::of),
                resolution: found.resolution,
            };
            paths.push(path, NOIO)?;
        }
        Ok(paths)
    }

    /// Gives the port an alias, which the SM assigns if `guid` is zero, and keeps it registered.
    /// Returns its slot and its GID once the GID cache has it. Sleeps.
    pub fn alias_add(&self, guid: Guid, timeout: Millis) -> Result<(u8, Gid)> {
        match self.wait(Command::AddAlias(guid), timeout)? {
            Answer::Alias(index, gid) => Ok((index, gid)),
            _ => Err(OTHER_ANSWER),
        }
    }

    /// Takes an alias from the port. Gives `ENOENT` if ibsa did not register it. Sleeps.
    pub fn alias_delete(&self, guid: Guid, timeout: Millis) -> Result {
        self.wait(Command::DeleteAlias(guid), timeout).map(drop)
    }

    /// Returns the aliases that ibsa keeps registered, and whether each is being restored.
    pub fn aliases(&self) -> impl Iterator<Item = (Alias, bool)> + '_ {
        let from = |index| self.port.with_client(|all| all.alias_from(index)).ok()?;
        core::iter::successors(from(0), move |(last, _)| from(last.index.checked_add(1)?))
    }
}
