// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions over ib_core, and the kernel pieces that the `kernel` crate lacks.
//!
//! A [`Device`] reference, or a [`Port`], proves that the adapter stays registered for as long as
//! the borrow lasts. Anything that outlives a borrow holds a [`client::Attached`], for which the
//! adapter's removal waits.
//!
//! Safe code cannot cause undefined behaviour through this crate, given the two rules that the
//! `kernel` crate relies on as well, since no type can express them:
//!
//! - Nothing sleeps in atomic context or under an RCU guard. Functions that may sleep say so.
//! - A module does not leak a registration or a worker of its own and then unload.

#![warn(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

use rdma_bindings as bindings;

pub mod ah;
pub mod alloc;
pub mod client;
pub mod clock;
pub mod counters;
pub mod errno;
pub mod event;
pub mod genl;
pub mod gid;
pub mod irq_lock;
#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
pub mod kunit;
pub mod local_service;
mod lock_class;
pub mod mad;
pub mod module;
pub mod multicast;
pub mod rcu;
pub mod ud;
pub mod worker;

mod device;
#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
mod tests;

pub use device::{Device, Port, PortAttributes, PortState};
pub use lock_class::LockClass;
