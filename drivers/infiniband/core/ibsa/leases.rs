// SPDX-License-Identifier: GPL-2.0

//! Tracks which modules own the closures that ibsa holds.
//!
//! A Rust module can unload while ibsa still holds one of its closures: the module may leak a
//! `Query` or a `Handle`, or drop one inside a callback, where the drop cannot wait. So each
//! closure has a lease, keyed by an address in its module's code, and unloading waits until the
//! module's last lease has ended.

use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use rdma::{irq_lock::IrqLock, module::Module, new_irq_lock};
use sa::client::Id;

/// An address in the module that holds the code of a closure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin(usize);

impl Origin {
    /// Returns the origin of a closure. Each instance of this generic function is compiled into the
    /// module that passes the closure, as is the code that calls and drops the closure.
    #[inline(never)]
    pub(crate) fn of<F>(_closure: &F) -> Self {
        Self(Self::of::<F> as fn(&F) -> Self as usize)
    }
}

#[pin_data]
pub(crate) struct Leases {
    #[pin]
    all: IrqLock<RBTree<(Origin, Id), ()>>,
}

impl Leases {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let leases = pin_init!(Self { all <- new_irq_lock!(RBTree::new()) });
        Arc::pin_init(leases, GFP_KERNEL)
    }

    /// Returns the first lease after `after` whose closure belongs to `module`.
    pub(crate) fn of(&self, module: &Module, after: Option<(Origin, Id)>) -> Option<(Origin, Id)> {
        let next = |(origin, id): (Origin, Id)| (origin, Id(id.0.saturating_add(1)));
        let mut from = after.map_or((Origin(0), Id(0)), next);
        // Search in one critical section. Otherwise a closure could add a lease behind the cursor
        // and end its own, and the search would miss both.
        self.all.with(|all| loop {
            let key @ (origin, _) = *all.cursor_lower_bound(&from)?.current().0;
            if module.contains(origin.0) {
                return Some(key);
            }
            from = (Origin(origin.0.checked_add(1)?), Id(0));
        })
    }
}

/// Delays a module's unload. Drop the lease after the closure, and never from that module's code.
pub(crate) struct Lease {
    leases: Arc<Leases>,
    key: (Origin, Id),
}

impl Lease {
    pub(crate) fn new(leases: &Arc<Leases>, origin: Origin, id: Id, flags: Flags) -> Result<Self> {
        let leases = leases.clone();
        let key = (origin, id);
        let node = RBTreeNodeReservation::new(flags)?.into_node(key, ());
        leases.all.with(|all| all.insert(node));
        Ok(Self { leases, key })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.all.with(|all| all.remove(&self.key));
    }
}
