// SPDX-License-Identifier: GPL-2.0

//! Several paths at once, each with its attributes.

use crate::{
    ah::Ah,
    errno,
    exchange::{as_reply, Exchange},
    port::Sa,
    resolve::Resolution,
};
use kernel::prelude::*;
use rdma::alloc::NOIO;
use sa::{
    cache::{Address, Destination, Owner, Scope},
    multipath::{Choice, Found, Search},
    record::PathRecord,
    time::Millis,
    Gid,
};

/// A path, or why a source has none to a destination.
pub struct FoundPath {
    /// The position of the source among those asked for.
    pub source: usize,
    /// The position of the destination among those asked for.
    pub destination: usize,
    /// The path.
    pub path: Result<PathRecord>,
    pub(crate) resolution: Option<Resolution>,
}

impl FoundPath {
    /// Returns what a sender needs. Gives `ENOENT` for a path from another port.
    pub fn ah<'l>(&self, sa: &Sa<'l>) -> Result<Ah<'l>> {
        self.path?;
        self.resolution.ok_or(ENOENT)?.ah(sa.link)
    }
}

impl Sa<'_> {
    /// Finds the paths from `sources`, or else from the source of `scope`, to `destinations`.
    /// `timeout` is for each reply. Sleeps.
    pub fn multipath(
        &self,
        sources: &[Gid],
        destinations: &[Gid],
        scope: Scope,
        choice: Choice,
        force_grh: bool,
        timeout: Millis,
    ) -> Result<KVVec<FoundPath>> {
        let snapshot = self.snapshot();
        let own = [scope.source.unwrap_or(snapshot.base_gid)];
        let sources = if sources.is_empty() { &own } else { sources };
        let multi = self
            .port
            .knowledge()
            .capabilities
            .is_none_or(|sa| sa.has_multipath());
        let mut search = Search::new(sources, destinations, scope, choice, multi).ok_or(EINVAL)?;
        let mut all = KVVec::new();
        while let Some(request) = search.request() {
            let outcome = self.converse(Exchange(request), timeout)?;
            let mut keep = |Found {
                                source,
                                destination,
                                path,
                            }| {
                let found = FoundPath {
                    source,
                    destination,
                    path: path.map_err(errno::of),
                    resolution: None,
                };
                all.push(found, NOIO).map_err(|_| sa::Error::NoMemory)
            };
            search
                .advance(as_reply(&outcome), &mut keep)
                .map_err(errno::of)?;
        }

        let mut owner = Owner::UNASKED;
        for found in &mut all {
            let Some(path) = found.path.ok().filter(|path| snapshot.owns(path.slid)) else {
                continue;
            };
            let destination = Destination {
                address: Address::Gid(path.dgid),
                scope,
                force_grh,
            };
            let attributes = destination
                .attributes(&path, Owner::UNASKED, &snapshot)
                .or_else(|| {
                    // After one failure, the rest do not wait for theirs.
                    if owner != Owner::UNTOLD {
                        let found = self.lookup(Address::Lid(path.dlid), timeout);
                        owner = found.map_or(Owner::UNTOLD, |port| Owner(port.gid.guid));
                    }
                    destination.attributes(&path, owner, &snapshot)
                });
            found.resolution = attributes.map(|attributes| Resolution {
                path,
                attributes,
                stale: false,
            });
        }
        Ok(all)
    }
}
