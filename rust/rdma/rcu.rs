// SPDX-License-Identifier: GPL-2.0

//! Containers that are read under RCU, without a lock and without a write.
//!
//! A value that is replaced or removed is dropped after a grace period, in process context, and
//! before the module that holds its code is freed. A value that is still in a container is dropped
//! with the container.
//!
//! As everywhere in the kernel, code must not sleep while it holds a [`Guard`].

mod reclaim;
mod table;
mod word;

use crate::bindings;
use core::{marker::PhantomData, ptr};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::atomic::{Atomic, Full},
    types::Opaque,
};

pub use kernel::sync::rcu::{read_lock, Guard};
pub use reclaim::{Barrier, Reclaimer};
pub use table::{Keyed, Reader, Table, Writer};
pub use word::Word;

#[repr(C)]
struct Node<T> {
    head: Opaque<bindings::callback_head>,
    value: T,
}

/// A value that is ready to be published, so that allocating can come before locking.
///
/// One work item drops all retired values in turn. So a value whose drop waits for another retired
/// value, or for a module to unload, must not be published.
pub struct Prepared<T>(KBox<Node<T>>);

impl<T> Prepared<T> {
    /// How many bytes a `T` takes in a container.
    pub const SIZE: usize = size_of::<Node<T>>();

    /// Moves `value` to the heap.
    pub fn new(value: T, flags: Flags) -> Result<Self> {
        let head = Opaque::zeroed();
        Ok(Self(KBox::new(Node { head, value }, flags)?))
    }

    /// Returns the value.
    pub fn get(&self) -> &T {
        &self.0.value
    }
}

/// An RCU-protected pointer to a node.
///
/// # Invariants
///
/// The pointer is null, [`Self::VACATED`], or a node from [`KBox::into_raw`] that the container
/// owns. The pointer is only ever written atomically.
struct NodePtr<T> {
    node: Atomic<*mut c_void>,
    /// The pointer can be written through a shared reference, so the type must be invariant in `T`.
    _value: PhantomData<(T, fn(T))>,
}

impl<T> NodePtr<T> {
    /// A tombstone: marks a table slot that a search must go past. No allocation has this address.
    const VACATED: *mut Node<T> = ptr::dangling_mut();

    const fn new() -> Self {
        Self {
            node: Atomic::new(ptr::null_mut()),
            _value: PhantomData,
        }
    }

    /// This is `rcu_dereference()`. `Atomic::load` would cost a call into C.
    #[inline(always)]
    fn load(&self) -> *mut Node<T> {
        // SAFETY: By the type invariant all writes are atomic, and the kernel's memory model treats
        // an aligned volatile load as atomic, and orders dependent loads after it.
        unsafe { self.node.as_ptr().read_volatile() }.cast()
    }

    fn is_node(node: *mut Node<T>) -> bool {
        !node.is_null() && node != Self::VACATED
    }

    /// Publishes a value, or null if there is none.
    fn set(&self, new: Option<Prepared<T>>)
    where
        T: Send + 'static,
    {
        self.replace(new.map_or(ptr::null_mut(), |new| KBox::into_raw(new.0)));
    }

    /// Publishes `new`, which meets the type invariant, and retires the previous node.
    fn replace(&self, new: *mut Node<T>)
    where
        T: Send + 'static,
    {
        let old = self.node.xchg(new.cast(), Full).cast::<Node<T>>();
        if Self::is_node(old) {
            // SAFETY: By the type invariant `old` came from a box. The exchange gave it to this
            // call alone, and took it out of the reach of new readers.
            unsafe { reclaim::retire(old) };
        }
    }

    /// Drops the node now.
    fn clear(&mut self) {
        let node = core::mem::replace(self.node.get_mut(), ptr::null_mut()).cast::<Node<T>>();
        if Self::is_node(node) {
            // SAFETY: By the type invariant the node came from a box. Readers borrow the container,
            // so the exclusive reference shows that there are none.
            drop(unsafe { KBox::from_raw(node) });
        }
    }
}

/// One value, or none, that is replaced as a whole.
///
/// # Examples
///
/// ```
/// use rdma::rcu::{self, Prepared};
///
/// static SM_LID: rcu::Cell<u16> = rcu::Cell::new();
///
/// fn publish(lid: u16) -> Result {
///     SM_LID.set(Some(Prepared::new(lid, GFP_KERNEL)?));
///     Ok(())
/// }
///
/// fn sm_lid() -> Option<u16> {
///     SM_LID.get(&rcu::read_lock()).copied()
/// }
/// ```
///
/// # Invariants
///
/// The pointer is never `VACATED`.
pub struct Cell<T>(NodePtr<T>);

impl<T: Send + Sync + 'static> Cell<T> {
    /// Makes an empty cell.
    pub const fn new() -> Self {
        Self(NodePtr::new())
    }

    /// Returns the value.
    #[inline(always)]
    pub fn get<'a>(&'a self, _guard: &'a Guard) -> Option<&'a T> {
        // SAFETY: By the type invariant the pointer is null or a node. A node is freed with the
        // cell or a grace period after it is replaced, and `'a` borrows both cell and guard.
        unsafe { self.0.load().as_ref() }.map(|node| &node.value)
    }

    /// Replaces the value, in any context.
    pub fn set(&self, value: Option<Prepared<T>>) {
        self.0.set(value);
    }
}

impl<T: Send + Sync + 'static> Default for Cell<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Cell<T> {
    fn drop(&mut self) {
        self.0.clear();
    }
}
