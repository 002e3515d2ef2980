// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand Subnet Administration protocol, and every decision that ibsa takes.
//!
//! Nothing here does I/O, reads a clock or draws random numbers: the caller passes in the results.
//! Kbuild and cargo compile the same files, so the rules that run in the kernel are tested on the
//! host.
//!
//! Start at [`client::Client`], the state machine of one port. The other modules are its parts and
//! the types that it uses.
//!
//! Values are in host order. Big-endian exists only in the wire layouts under [`record`] and
//! [`mad`].
//!
//! "ib_sa" is the kernel's own SA client, in ib_core's `sa_query.c`. "IBA" and a number cite a
//! section of volume 1 of the InfiniBand Architecture Specification.

// Kbuild passes `no_std` itself.
#![cfg_attr(not(KBUILD), no_std)]
#![allow(unexpected_cfgs)]
#![forbid(unsafe_code)]
#![warn(missing_docs)]
// What a caller or the fabric supplies must never panic the kernel.
#![warn(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

pub mod ah;
pub mod alias;
pub mod cache;
pub mod client;
pub mod engine;
pub mod local_service;
pub mod lookup;
pub mod mad;
pub mod memory;
pub mod multicast;
pub mod multipath;
pub mod notice;
pub mod peer;
pub mod poll;
pub mod port;
pub mod record;
pub mod time;

mod address;
mod errno;
mod error;
mod rate;

pub use address::{Gid, Guid, Lid, Lmc, PKey};
pub use error::{Error, Status};
pub use rate::{Mtu, Rate, Selector};
