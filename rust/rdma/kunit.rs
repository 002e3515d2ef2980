// SPDX-License-Identifier: GPL-2.0

//! Support for KUnit cases that need hardware.

use crate::{
    bindings,
    client::{Attached, Client, Registration},
};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

static FOUND: Atomic<u32> = Atomic::new(0);

/// Counts the adapters whose first port has an SA.
struct Census;

impl Client for Census {
    const NAME: &'static CStr = c"rdma_kunit";
    type Data = ();

    fn add(device: Attached) -> Result {
        if device.port(1)?.has_sa() {
            FOUND.add(1, Relaxed);
        }
        Ok(())
    }
}

/// Returns whether the host has an InfiniBand adapter, and marks the running case as skipped if
/// not.
pub fn has_adapter_or_skip() -> Result<bool> {
    FOUND.store(0, Relaxed);
    drop(Registration::<Census>::new()?);
    let found = FOUND.load(Relaxed) != 0;
    if !found {
        // SAFETY: The reason is a C string. Outside a case, the function does nothing.
        unsafe { bindings::rdma_helper_kunit_skip(c"no InfiniBand adapter".as_char_ptr()) };
    }
    Ok(found)
}

/// Ends a KUnit case as skipped unless the host has an InfiniBand adapter.
#[macro_export]
macro_rules! need_adapter {
    () => {
        if !$crate::kunit::has_adapter_or_skip()? {
            return Ok(());
        }
    };
}
