// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand Subnet Administration protocol, and every decision that ibsa takes.
//!
//! Nothing here does I/O, reads a clock or draws random numbers: those are arguments. Kbuild and
//! cargo compile the same files, so the rules that run in the kernel are tested on the host.
//!
//! [`client::Client`] is the state machine of a port, and the other modules are its parts and its
//! vocabulary.
//!
//! Values are in host order. Big-endian exists only in the wire layouts under [`record`] and
//! [`mad`].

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
