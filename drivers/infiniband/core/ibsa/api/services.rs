// SPDX-License-Identifier: GPL-2.0

//! Blocking calls: invalidation, prefetch, port lookup, multipath and alias GUIDs.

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

/// One result of [`Sa::multipath`].
pub struct FoundPath {
    /// The index into `sources`.
    pub source: usize,
    /// The index into `destinations`.
    pub destination: usize,
    /// The path, or the reason why this pair has none.
    pub path: Result<PathRecord>,
    resolution: Option<Resolution>,
}

impl FoundPath {
    /// Returns the attributes for sending on the path. Fails with `ENOENT` if the path starts at
    /// another port.
    pub fn ah<'p>(&self, sa: &Sa<'p>) -> Result<Ah<'p>> {
        self.path?;
        Ah::of_path(sa.ib_port, &self.resolution.ok_or(ENOENT)?, None)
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
    /// Drops what is cached for the port at `address`, or for all ports if `None`. Call this when a
    /// path has failed. Returns the number of paths dropped. May sleep, and may be called by a
    /// callback.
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

    /// Caches a path within `scope` to every port, with one request. Returns the number of paths.
    /// Sleeps.
    pub fn prefetch(&self, scope: &Scope, timeout: Millis) -> Result<usize> {
        self.prefetch_and_hold(scope, Millis(0), timeout)
    }

    /// Like [`Self::prefetch`]. For `hold` (at most 18 hours) or until an invalidation, each path
    /// is then confirmed by its peer instead of the SA.
    pub fn prefetch_and_hold(&self, scope: &Scope, hold: Millis, timeout: Millis) -> Result<usize> {
        self.count(Command::Prefetch(*scope, None, hold), timeout)
    }

    /// Looks up the port that has a LID, GID or alias GID, and sleeps for the SA if need be.
    pub fn lookup(&self, address: Address, timeout: Millis) -> Result<Identity> {
        match self.wait(Command::Lookup(address), timeout)? {
            Answer::Identity(identity) => Ok(identity),
            _ => Err(OTHER_ANSWER),
        }
    }

    /// Caches the identity of every port, with two requests. Returns the number of ports. Sleeps.
    pub fn lookup_prefetch(&self, timeout: Millis) -> Result<usize> {
        self.count(Command::LookupPrefetch, timeout)
    }

    /// Finds the paths from `sources` to `destinations`. If `sources` is empty, the source is that
    /// of `scope`. `timeout` is for the whole search. Sleeps.
    pub fn multipath(
        &self,
        sources: &[Gid],
        destinations: &[Gid],
        scope: Scope,
        choice: Choice,
        force_grh: bool,
        timeout: Millis,
    ) -> Result<KVVec<FoundPath>> {
        let default_source = [scope.source.unwrap_or(self.snapshot().base_gid)];
        let sources = gid_list(if sources.is_empty() {
            &default_source
        } else {
            sources
        })?;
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

    /// Adds an alias GUID to the port, and keeps it registered. The SM assigns the GUID if `guid`
    /// is zero. Sleeps until ib_core's GID cache has the alias, and returns its index and GID.
    pub fn alias_add(&self, guid: Guid, timeout: Millis) -> Result<(u8, Gid)> {
        match self.wait(Command::AddAlias(guid), timeout)? {
            Answer::Alias(index, gid) => Ok((index, gid)),
            _ => Err(OTHER_ANSWER),
        }
    }

    /// Removes an alias GUID. Fails with `ENOENT` if ibsa did not register the alias. Sleeps.
    pub fn alias_delete(&self, guid: Guid, timeout: Millis) -> Result {
        self.wait(Command::DeleteAlias(guid), timeout).map(drop)
    }

    /// Returns the aliases that ibsa keeps registered, and whether each is being restored.
    pub fn aliases(&self) -> impl Iterator<Item = (Alias, bool)> + '_ {
        let from = |index| {
            self.port
                .with_client(|client| client.alias_from(index))
                .ok()?
        };
        core::iter::successors(from(0), move |(last, _)| from(last.index.checked_add(1)?))
    }
}
