// SPDX-License-Identifier: GPL-2.0

//! Freeing a node once its readers are gone.
//!
//! A node whose value needs no drop goes to `kfree_rcu()`, which runs no code of any module. Any
//! other node waits for a grace period, and is then dropped by a work item, where the drop may
//! sleep. The drop is code of the module that created the value, so module unload waits for that
//! work item.

use super::Node;
use crate::{
    bindings,
    module::{Going, Module, Notifier},
};
#[cfg(not(LINUX_7_2))]
use kernel::sync::rcu::rcu_barrier;
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Full, Relaxed},
};

/// Counts the nodes that were retired while another node was being dropped.
static NESTED: Atomic<usize> = Atomic::new(0);

/// Frees `node` after a grace period, from any context.
///
/// # Safety
///
/// `node` comes from [`KBox::into_raw`], the caller owns it, and no new reader can find it.
pub(super) unsafe fn retire<T: Send + 'static>(node: *mut Node<T>) {
    /// # Safety
    ///
    /// `head` is that of a retired `Node<T>` whose grace period has passed.
    unsafe extern "C" fn defer<T>(head: *mut bindings::callback_head) {
        // SAFETY: RCU is done with the head, and the node stays until `free` is called with it.
        unsafe { bindings::rdma_helper_defer(head, Some(free::<T>)) }
    }

    /// # Safety
    ///
    /// As for `defer`, and this is the only call for the node.
    unsafe extern "C" fn free<T>(head: *mut bindings::callback_head) {
        // SAFETY: The head is the first field of a `repr(C)` node that came from a box, and the
        // grace period has ended the last borrow of it.
        drop(unsafe { KBox::from_raw(head.cast::<Node<T>>()) });
    }

    if !core::mem::needs_drop::<T>() {
        // SAFETY: A `KBox` is `kmalloc()` memory, and the node starts with an unused head.
        return unsafe { bindings::rdma_helper_kfree_rcu(node.cast()) };
    }
    // A lazy callback can take 10 s, and the removal of an adapter may be waiting for the drop.
    #[cfg(not(CONFIG_RCU_LAZY))]
    use bindings::call_rcu;
    #[cfg(CONFIG_RCU_LAZY)]
    use bindings::call_rcu_hurry as call_rcu;
    // SAFETY: The node starts with an unused head. `T` is `Send` and borrows nothing, so any thread
    // can drop it at any time, and the `Reclaimer` keeps the code of that drop in memory.
    unsafe { call_rcu(node.cast(), Some(defer::<T>)) };
    if in_deferred_drop() {
        NESTED.fetch_add(1, Full);
    }
}

fn in_deferred_drop() -> bool {
    // SAFETY: The function only looks at the current task, and works in any context.
    unsafe { bindings::rdma_helper_in_deferred() }
}

#[cfg(LINUX_7_2)]
fn rcu_barrier() {
    // SAFETY: The function takes no argument, and only waits.
    unsafe { bindings::rcu_barrier() }
}

/// Waits until every value that was retired so far has been dropped, including the values that
/// those drops retire in turn.
fn barrier() {
    // A drop cannot wait for itself.
    if in_deferred_drop() {
        return;
    }
    loop {
        // Pairs with the addition in `retire`. `rcu_barrier()` starts with an unordered load, and
        // without acquire ordering could piggyback on another CPU's barrier that began before the
        // `call_rcu()`.
        let nested = NESTED.load(Acquire);
        rcu_barrier();
        // SAFETY: The function takes no argument, and the work item is a static.
        unsafe { bindings::rdma_helper_flush_deferred() };
        if NESTED.load(Relaxed) == nested {
            break;
        }
    }
}

/// Dropping a barrier waits until every value removed from a container so far has been dropped.
///
/// A barrier is for code that depends on the effect of such a drop. Module unload needs no explicit
/// barrier.
pub struct Barrier;

impl Drop for Barrier {
    fn drop(&mut self) {
        barrier();
    }
}

impl Going for Barrier {
    fn going(_: &Module) {
        barrier();
    }
}

/// Delays each module's unload until the values that the module retired have been dropped.
///
/// This is the crate's own init and exit. The module that the crate is linked into creates the
/// reclaimer first and drops it last. Every other user depends on that module, and has nothing to
/// do.
pub struct Reclaimer {
    _others: Notifier<Barrier>,
    _own: Barrier,
}

impl Reclaimer {
    /// Starts to watch modules. May sleep.
    pub fn new() -> Result<Self> {
        Ok(Self {
            _others: Notifier::new()?,
            _own: Barrier,
        })
    }
}
