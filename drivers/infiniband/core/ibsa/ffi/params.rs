// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, which sysfs can change at any moment.

use rdma_bindings::{ibsa_params, IBSA_NOTICES_MODE_CACHE, IBSA_NOTICES_MODE_NONE};
use sa::{cache::Lifetimes, engine::Limits, time::Millis};

macro_rules! read {
    ($name:ident) => {
        // SAFETY: The struct is always there, and an aligned volatile load is `READ_ONCE`.
        unsafe { (&raw const ibsa_params.$name).read_volatile() }
    };
}

pub(crate) fn limits() -> Limits {
    let reply = (read!(reply_limit_kb) as usize).saturating_mul(1024);
    Limits {
        window: read!(window),
        reply,
        ..Limits::DEFAULT
    }
}

#[inline(always)]
pub(crate) fn lifetimes() -> Lifetimes {
    Lifetimes {
        path: Millis(read!(path_lifetime_ms)),
        negative: Millis(read!(negative_lifetime_ms)),
        stale: Millis(read!(stale_lifetime_ms)),
    }
}

pub(crate) fn twin_max_age() -> Millis {
    Millis(read!(twin_max_age_ms))
}

pub(crate) fn queue_limit() -> u32 {
    read!(queue_limit)
}

pub(crate) fn cache_size() -> usize {
    read!(cache_size) as usize
}

/// Whether a port receives Reports, and so lets ULPs subscribe.
pub(crate) fn takes_reports() -> bool {
    read!(notices) != IBSA_NOTICES_MODE_NONE
}

/// Whether a port subscribes to the traps that outdate paths, with no ULP asking.
pub(crate) fn cache_subscribes() -> bool {
    read!(notices) == IBSA_NOTICES_MODE_CACHE
}
