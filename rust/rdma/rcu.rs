// SPDX-License-Identifier: GPL-2.0

//! Containers that are read under RCU, without a lock and without a write.
//!
//! What they let go of is dropped after a grace period, in softirq context, so its drop must not
//! sleep. The module that owns a container holds a [`Barrier`] that outlives it.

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
pub use table::{Keyed, Reader, Table, Writer};
pub use word::Word;

/// Waits, when it is dropped, until all that was let go of has been dropped.
pub struct Barrier;

impl Drop for Barrier {
    fn drop(&mut self) {
        // SAFETY: The function has no preconditions.
        unsafe { bindings::rcu_barrier() }
    }
}

#[repr(C)]
struct Node<T> {
    head: Opaque<bindings::callback_head>,
    value: T,
}

/// A value that is ready to be published, so that allocating can come before locking.
pub struct Prepared<T>(KBox<Node<T>>);

impl<T> Prepared<T> {
    /// How many bytes a `T` takes in a container.
    pub const SIZE: usize = size_of::<Node<T>>();

    /// Moves `value` to the heap.
    pub fn new(value: T, flags: Flags) -> Result<Self> {
        Ok(Self(KBox::new(
            Node {
                head: Opaque::zeroed(),
                value,
            },
            flags,
        )?))
    }

    /// Returns the value.
    pub fn get(&self) -> &T {
        &self.0.value
    }
}

/// An owning pointer that readers follow. It is null, [`Self::VACATED`] or a leaked node.
struct Link<T>(Atomic<*mut c_void>, PhantomData<T>);

impl<T> Link<T> {
    const VACATED: *mut Node<T> = ptr::dangling_mut();

    const fn new() -> Self {
        Self(Atomic::new(ptr::null_mut()), PhantomData)
    }

    /// This is `rcu_dereference`. `Atomic::load` would cost a call into C.
    #[inline(always)]
    fn load(&self) -> *mut Node<T> {
        // SAFETY: The pointer is aligned and only ever written atomically, and the kernel's memory
        // model orders the loads that depend on a volatile one.
        unsafe { self.0.as_ptr().read_volatile() }.cast()
    }

    fn is_node(node: *mut Node<T>) -> bool {
        !node.is_null() && node != Self::VACATED
    }

    /// Publishes `new`, and drops the node before it once no reader can have it.
    fn replace(&self, new: *mut Node<T>)
    where
        T: Send + 'static,
    {
        /// # Safety
        ///
        /// `head` is the start of a leaked node that nothing else refers to.
        unsafe extern "C" fn free<T>(head: *mut bindings::callback_head) {
            // SAFETY: By the contract.
            drop(unsafe { KBox::from_raw(head.cast::<Node<T>>()) });
        }

        let old = self.0.xchg(new.cast(), Full).cast::<Node<T>>();
        if Self::is_node(old) {
            // SAFETY: The exchange made `old` ours, and its readers end with the grace period.
            unsafe { bindings::call_rcu(old.cast(), Some(free::<T>)) };
        }
    }

    /// Drops the node now.
    fn clear(&mut self) {
        let node = core::mem::replace(self.0.get_mut(), ptr::null_mut()).cast::<Node<T>>();
        if Self::is_node(node) {
            // SAFETY: The link owned the node, and readers borrow the container, so there are none.
            drop(unsafe { KBox::from_raw(node) });
        }
    }
}

/// One value, or none, that is replaced as a whole.
pub struct Cell<T>(Link<T>);

impl<T: Send + Sync + 'static> Cell<T> {
    /// Makes an empty cell.
    pub const fn new() -> Self {
        Self(Link::new())
    }

    /// Returns the value.
    #[inline(always)]
    pub fn get<'a>(&'a self, _guard: &'a Guard) -> Option<&'a T> {
        // SAFETY: A cell is never vacated, and a node lasts until the guard and the cell are gone.
        unsafe { self.0.load().as_ref() }.map(|node| &node.value)
    }

    /// Replaces the value.
    pub fn set(&self, value: Option<Prepared<T>>) {
        self.0
            .replace(value.map_or(ptr::null_mut(), |value| KBox::into_raw(value.0)));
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
