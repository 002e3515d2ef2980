// SPDX-License-Identifier: GPL-2.0

//! Resolving without waiting. A sender may do so for each packet.

use super::{renew, Resolve};
use crate::{
    ah::{self, Ah, Source},
    errno, registry,
};
use kernel::prelude::*;
use rdma::{gid::Kind, rcu};
use sa::cache::{Destination, Freshness, Tolerance};

/// The usual case of [`resolve_ah`]: a fresh path. Any other it leaves uncounted, for [`not_fresh`].
///
/// Apart, each has few enough values to keep them in registers.
#[inline(always)]
pub(crate) fn fresh<'l>(link: rdma::Port<'l>, destination: &Destination) -> Option<Ah<'l>> {
    let guard = rcu::read_lock();
    let at = registry::find(link, &guard).ok()?;
    let question = destination.question(at.snapshot.base_gid)?;
    let (slot, freshness) = at.find_path(&guard, &question, Tolerance::Fresh)?;
    if freshness != Freshness::Fresh || !at.snapshot.active {
        return None;
    }
    let path = slot.entry.answer().ok()?;
    let attributes = destination.attributes(path, slot.entry.owner, at.snapshot)?;
    let ah = Ah {
        pkey_index: slot.pkey_index?,
        attr: ah::make(link, &attributes, Source::Find(Kind::IB)).ok()?,
        mtu: path.mtu,
        packet_lifetime: path.packet_lifetime,
        stale: false,
    };
    at.count_hit(slot, freshness);
    Some(ah)
}

/// All of [`resolve_ah`], in no hurry.
#[cold]
#[inline(never)]
pub(crate) fn not_fresh<'l>(link: rdma::Port<'l>, destination: &Destination) -> Result<Ah<'l>> {
    let guard = rcu::read_lock();
    let at = registry::find(link, &guard)?;
    let question = destination.question(at.snapshot.base_gid).ok_or(EINVAL)?;
    let tolerance = Tolerance::of_resolver(at.contact(), false);
    let found = at.find_path(&guard, &question, tolerance);
    if let Some((slot, freshness)) = found.filter(|_| at.snapshot.active) {
        let path = *slot.entry.answer().map_err(errno::of)?;
        let stale = freshness == Freshness::Stale;
        let resolution = Resolve::new(destination)?.resolution(at, path, slot.entry.owner, stale);
        if let Some(resolution) = resolution {
            at.count_hit(slot, freshness);
            if freshness != Freshness::Fresh && slot.claim_renewal() {
                renew(at, *destination);
            }
            // Looking the P_Key up takes a lock of ib_core's.
            return match stale {
                true => resolution.ah(link),
                false => resolution.ah_with(link, slot.pkey_index),
            };
        }
    }
    at.count_miss(&question);
    Err(renew(at, *destination))
}

/// Resolves a destination from the cache, in any context and without a lock of ibsa's. A miss
/// starts the query, and gives `EINPROGRESS`.
pub fn resolve_ah<'l>(port: rdma::Port<'l>, destination: &Destination) -> Result<Ah<'l>> {
    fresh(port, destination).map_or_else(|| not_fresh(port, destination), Ok)
}
