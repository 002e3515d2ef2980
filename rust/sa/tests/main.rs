// SPDX-License-Identifier: GPL-2.0

//! The tests of the `sa` crate, as one binary.

mod ah;
mod alias;
mod cache;
mod damage;
mod engine;
mod fabric;
mod heap;
#[allow(dead_code)] // The simulation uses the rest.
mod host;
mod local_service;
mod lookup;
mod multicast;
mod multipath;
mod notices;
mod parsers;
mod port_records;
mod properties;
mod records;
mod sa_state;
mod upkeep;
