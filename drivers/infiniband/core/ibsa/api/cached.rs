// SPDX-License-Identifier: GPL-2.0

//! Cache lookups that never sleep, and are cheap enough to call for each packet.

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

/// The fast path of [`resolve_ah`]: a hit on a fresh path. In any other case it counts nothing and
/// returns `None`, and the caller goes on to [`resolve_not_fresh`]. The split lets the fast path
/// keep its values in registers.
#[inline(always)]
pub(crate) fn resolve_fresh<'p>(
    ib_port: rdma::Port<'p>,
    destination: &Destination,
) -> Option<Ah<'p>> {
    let guard = rcu::read_lock();
    let cache = &*registry::find(ib_port, &guard).ok()?.cache;
    let snapshot = &cache.state.get(&guard)?.snapshot;
    let key = destination.key(snapshot.base_gid)?;
    let view = cache.view(snapshot);
    // No need to test for an active port: going down starts a new epoch, which has no fresh paths.
    let (slot, Freshness::Fresh) = cache.find_path(&guard, &key, &view, MaxAge::Fresh)? else {
        return None;
    };
    let path = slot.entry.answer().ok()?;
    let near = cache.base_guid();
    let far = slot.entry.base_guid;
    let attributes = destination.attributes(path, EndGuids { near, far }, snapshot)?;
    let ah = Ah {
        pkey_index: slot.pkey_index?,
        attr: ah::make(ib_port, &attributes, Source::Find(Kind::IB)).ok()?,
        mtu: path.mtu,
        packet_lifetime: path.packet_lifetime,
        stale: false,
    };
    cache.count_hit(ib_port, slot, Freshness::Fresh);
    Some(ah)
}

fn renew(ib_port: rdma::Port<'_>, port: &Port, snapshot: &Snapshot, to: &Destination) -> Error {
    let id = Id::of_renewal(to, snapshot, port.cache.seed);
    fill_cache(ib_port, port, id, Command::Resolve(*to, Purpose::Renewal))
}

/// The slow path of [`resolve_ah`], which handles every case.
#[cold]
#[inline(never)]
pub(crate) fn resolve_not_fresh<'p>(
    ib_port: rdma::Port<'p>,
    destination: &Destination,
) -> Result<Ah<'p>> {
    let guard = rcu::read_lock();
    let port = registry::find(ib_port, &guard)?;
    let cache = &port.cache;
    let snapshot = &port.cache.state().snapshot;
    let key = destination.key(snapshot.base_gid).ok_or(EINVAL)?;
    let max_age = MaxAge::of_resolver(cache.sa_state(), false);
    let found = cache.find_path(&guard, &key, &cache.view(snapshot), max_age);
    let Some((slot, freshness)) = found.filter(|_| snapshot.active) else {
        cache.count_miss(ib_port, &key);
        return Err(renew(ib_port, port, snapshot, destination));
    };
    let stale = freshness == Freshness::Stale;
    let path = slot.entry.answer_to(&key).map_err(errno::of)?;
    let base_guids = EndGuids {
        near: cache.base_guid(),
        far: slot.entry.base_guid,
    };
    let asks_sa = || renew(ib_port, port, snapshot, destination) == EINPROGRESS;
    let Some(resolution) = destination.resolve(path, base_guids, snapshot, stale, asks_sa) else {
        cache.count_miss(ib_port, &key);
        return Err(EINPROGRESS);
    };
    cache.count_hit(ib_port, slot, freshness);
    if freshness != Freshness::Fresh && slot.claim_renewal() {
        renew(ib_port, port, snapshot, destination);
    }
    Ah::of_path(ib_port, &resolution, slot.pkey_index.filter(|_| !stale))
}

/// Resolves a destination from the cache, in any context. A miss starts the query, and fails with
/// `EINPROGRESS`.
///
/// A fresh hit takes no lock of ibsa's. A miss takes the port's spinlock. A hit on a path that is
/// due for renewal takes that lock at most once a second.
pub fn resolve_ah<'p>(port: rdma::Port<'p>, destination: &Destination) -> Result<Ah<'p>> {
    resolve_fresh(port, destination).map_or_else(|| resolve_not_fresh(port, destination), Ok)
}

/// Looks up the port that has a LID, GID or alias GID in the cache, in any context and in constant
/// time. A miss starts the query, and fails with `EINPROGRESS`.
pub fn cached_identity(ib_port: rdma::Port<'_>, address: Address) -> Result<Identity> {
    if !address.is_unicast() {
        return Err(EINVAL);
    }
    let guard = rcu::read_lock();
    let port = registry::find(ib_port, &guard)?;
    if let Some(answer) = port.cache.find_identity(address) {
        return answer.map_err(errno::of);
    }
    let id = Id::of_lookup(address, &port.cache.state().snapshot, port.cache.seed);
    Err(fill_cache(ib_port, port, id, Command::Lookup(address)))
}
