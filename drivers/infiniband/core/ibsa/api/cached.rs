// SPDX-License-Identifier: GPL-2.0

//! The calls that never wait. A sender may make one for each packet.

use super::submit::fill_cache;
use crate::{
    ah::{self, Ah, Source},
    errno,
    port::Port,
    registry,
};
use kernel::prelude::*;
use rdma::{errno::EINPROGRESS, gid::Kind, rcu};
use sa::{
    cache::{Address, Destination, EndGuids, Freshness, MaxAge},
    client::{Command, Id, Purpose},
    lookup::Identity,
    port::Snapshot,
};

/// The usual case of [`resolve_ah`]: a fresh path. Any other it leaves uncounted, for
/// [`resolve_not_fresh`]. Apart, each has few enough values to keep them in registers.
#[inline(always)]
pub(crate) fn resolve_fresh<'l>(link: rdma::Port<'l>, destination: &Destination) -> Option<Ah<'l>> {
    let guard = rcu::read_lock();
    let cache = &*registry::find(link, &guard).ok()?.cache;
    let snapshot = &cache.state.get(&guard)?.snapshot;
    let (question, view) = (
        destination.question(snapshot.base_gid)?,
        cache.view(snapshot),
    );
    // A port that went down has begun an epoch in which nothing is learnt, so nothing is fresh.
    let (slot, Freshness::Fresh) = cache.find_path(&guard, &question, &view, MaxAge::Fresh)? else {
        return None;
    };
    let (path, near, far) = (slot.entry.answer().ok()?, cache.own(), slot.entry.base_guid);
    let attributes = destination.attributes(path, EndGuids { near, far }, snapshot)?;
    let ah = Ah {
        pkey_index: slot.pkey_index?,
        attr: ah::make(link, &attributes, Source::Find(Kind::IB)).ok()?,
        mtu: path.mtu,
        packet_lifetime: path.packet_lifetime,
        stale: false,
    };
    cache.count_hit(link, slot, Freshness::Fresh);
    Some(ah)
}

fn renew(link: rdma::Port<'_>, port: &Port, snapshot: &Snapshot, to: &Destination) -> Error {
    let id = Id::of_renewal(to, snapshot, port.cache.seed);
    fill_cache(link, port, id, Command::Resolve(*to, Purpose::Renewal))
}

/// All of [`resolve_ah`], in no hurry.
#[cold]
#[inline(never)]
pub(crate) fn resolve_not_fresh<'l>(
    link: rdma::Port<'l>,
    destination: &Destination,
) -> Result<Ah<'l>> {
    let guard = rcu::read_lock();
    let port = registry::find(link, &guard)?;
    let (cache, snapshot) = (&port.cache, &port.cache.state().snapshot);
    let question = destination.question(snapshot.base_gid).ok_or(EINVAL)?;
    let max_age = MaxAge::of_resolver(cache.sa_state(), false);
    let found = cache.find_path(&guard, &question, &cache.view(snapshot), max_age);
    let Some((slot, freshness)) = found.filter(|_| snapshot.active) else {
        cache.count_miss(link, &question);
        return Err(renew(link, port, snapshot, destination));
    };
    let stale = freshness == Freshness::Stale;
    let path = slot.entry.answer_to(&question).map_err(errno::of)?;
    let base_guids = EndGuids {
        near: cache.own(),
        far: slot.entry.base_guid,
    };
    let asks_sa = || renew(link, port, snapshot, destination) == EINPROGRESS;
    let Some(resolution) = destination.resolve(path, base_guids, snapshot, stale, asks_sa) else {
        cache.count_miss(link, &question);
        return Err(EINPROGRESS);
    };
    cache.count_hit(link, slot, freshness);
    if freshness != Freshness::Fresh && slot.claim_renewal() {
        renew(link, port, snapshot, destination);
    }
    Ah::of_path(link, &resolution, slot.pkey_index.filter(|_| !stale))
}

/// Resolves a destination from the cache, in any context. A miss starts the query, and gives
/// `EINPROGRESS`.
///
/// A fresh hit takes no lock of ibsa's. A miss takes the port's spinlock, and so does one hit a
/// second on a path that is due for renewal.
pub fn resolve_ah<'l>(port: rdma::Port<'l>, destination: &Destination) -> Result<Ah<'l>> {
    resolve_fresh(port, destination).map_or_else(|| resolve_not_fresh(port, destination), Ok)
}

/// Says who is behind a LID, a GID or an alias, in any context and in constant time. A miss starts
/// the query, and gives `EINPROGRESS`.
pub fn cached_identity(port: rdma::Port<'_>, address: Address) -> Result<Identity> {
    if !address.is_unicast() {
        return Err(EINVAL);
    }
    let (link, guard) = (port, rcu::read_lock());
    let port = registry::find(link, &guard)?;
    if let Some(answer) = port.cache.find_identity(address) {
        return answer.map_err(errno::of);
    }
    let id = Id::of_lookup(address, &port.cache.state().snapshot, port.cache.seed);
    Err(fill_cache(link, port, id, Command::Lookup(address)))
}
