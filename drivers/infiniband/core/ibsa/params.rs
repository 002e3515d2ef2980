// SPDX-License-Identifier: GPL-2.0

//! The module parameters. `glue.c` exposes them in sysfs, so they can change at any time.

use ibsa_bindings::{self as bindings, ibsa_params};
use sa::{
    cache::Lifetimes,
    client::{Config, NoticeMode},
    engine::Limits,
    time::Millis,
};

#[export_name = "__ibsa_params"]
static mut PARAMS: ibsa_params = {
    let config = Config::DEFAULT;
    ibsa_params {
        window: config.limits.window,
        queue_limit: config.queue_limit,
        cache_size: config.cache_size as u32,
        path_lifetime_ms: config.lifetimes.path.0,
        negative_lifetime_ms: config.lifetimes.negative.0,
        stale_lifetime_ms: config.lifetimes.stale.0,
        twin_max_age_ms: config.twin_max_age.0,
        reply_limit_kb: (config.limits.reply / 1024) as u32,
        notices: match config.notices {
            NoticeMode::Off => bindings::IBSA_NOTICES_MODE_NONE,
            NoticeMode::OnDemand => bindings::IBSA_NOTICES_MODE_AUTO,
            NoticeMode::Cache => bindings::IBSA_NOTICES_MODE_CACHE,
        },
        local_service: true,
        sa_key: 0,
    }
};

macro_rules! read {
    ($name:ident) => {
        // SAFETY: The struct is a static of this module, and the field an aligned integer no wider
        // than a word. A volatile load of such a field is `READ_ONCE`, so a write through sysfs
        // cannot tear it.
        unsafe { (&raw const PARAMS.$name).read_volatile() }
    };
}

pub(crate) fn config() -> Config {
    Config {
        limits: Limits {
            window: read!(window),
            reply: (read!(reply_limit_kb) as usize).saturating_mul(1024),
            ..Limits::DEFAULT
        },
        lifetimes: lifetimes(),
        cache_size: read!(cache_size) as usize,
        queue_limit: queue_limit(),
        twin_max_age: twin_max_age(),
        notices: match read!(notices) {
            bindings::IBSA_NOTICES_MODE_NONE => NoticeMode::Off,
            bindings::IBSA_NOTICES_MODE_CACHE => NoticeMode::Cache,
            _ => NoticeMode::OnDemand,
        },
    }
}

#[inline]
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

pub(crate) fn local_service() -> bool {
    read!(local_service)
}

pub(crate) fn queue_limit() -> u32 {
    read!(queue_limit)
}

/// The SA_Key is a secret: it goes straight into the MAD header, bypassing the state machine.
pub(crate) fn sa_key() -> u64 {
    read!(sa_key)
}
