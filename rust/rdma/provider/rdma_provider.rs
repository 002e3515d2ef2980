// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand adapter in software, with SMI, GSI, UD and RC queue pairs.
//!
//! A driver supplies the [`Link`] that packets leave by, and tells the [`Adapter`] what arrives and
//! what state its ports are in. Only the lab's `simhca.ko` links this crate.
//!
//! Processes use it through libibverbs' `ipathverbs` provider, which posts and polls by system
//! call.
//!
//! Lock order: an adapter's state, then a completion queue and then an interrupt's causes, or
//! whatever the link takes.

use rdma_bindings as bindings;

#[path = "../irq_lock.rs"]
pub mod irq_lock;
pub mod layout;

mod adapter;
mod address;
mod buffer;
mod completion_queue;
mod connection;
mod datagram;
mod domain;
mod doorbell;
mod interrupt;
mod memory;
mod queue_pair;
mod registration;
mod resources;
mod ring;
mod user_memory;
mod verbs;

pub use adapter::Adapter;
pub use doorbell::Doorbell;
pub use registration::{flush_events, ModuleReference, Registration};
pub use resources::Link;
