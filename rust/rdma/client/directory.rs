// SPDX-License-Identifier: GPL-2.0

//! Finds a registered client by its type, since ib_core passes `add` and `remove` no context.

use crate::bindings;
use core::{any::TypeId, cell::UnsafeCell, ptr::NonNull};
use kernel::{prelude::*, sync::Mutex};

type Entries = KVec<(TypeId, NonNull<()>)>;

/// # Invariants
///
/// The entries are touched only under `rdma_helper_clients_lock`. No two entries have the same
/// type.
struct Directory(UnsafeCell<Entries>);

// SAFETY: By the type invariant one thread at a time has the entries, whose pointers this module
// never dereferences.
unsafe impl Sync for Directory {}

static DIRECTORY: Directory = Directory(UnsafeCell::new(KVec::new()));

fn with<R>(f: impl FnOnce(&mut Entries) -> R) -> R {
    // SAFETY: The mutex is a static of the C helpers, which `DEFINE_MUTEX()` initialises.
    let lock = unsafe { Mutex::<()>::from_raw(&raw mut bindings::rdma_helper_clients_lock) };
    let _guard = lock.lock();
    // SAFETY: This thread holds the lock that the type invariant names.
    f(unsafe { &mut *DIRECTORY.0.get() })
}

/// Stores `state` under `client`. Fails with `EBUSY` if `client` already has an entry.
pub(super) fn insert(client: TypeId, state: NonNull<()>) -> Result {
    with(|entries| {
        if entries.iter().any(|&(other, _)| other == client) {
            return Err(EBUSY);
        }
        Ok(entries.push((client, state), GFP_KERNEL)?)
    })
}

pub(super) fn find(client: TypeId) -> Option<NonNull<()>> {
    with(|entries| Some(entries.iter().find(|&&(other, _)| other == client)?.1))
}

pub(super) fn remove(client: TypeId) {
    with(|entries| {
        entries.retain(|&mut (other, _)| other != client);
        // A static is never dropped, so the last client frees the vector's memory.
        if entries.is_empty() {
            *entries = KVec::new();
        }
    });
}
