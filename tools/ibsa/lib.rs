// SPDX-License-Identifier: GPL-2.0

//! The `ibsa` command. It is a library so that tests and fuzzers can reach its parsers.

#![deny(unsafe_code)]

pub mod address;
pub mod arguments;
pub mod command;
pub mod counters;
pub mod destination;
pub mod fabric;
pub mod manual;
pub mod netlink;
pub mod options;
pub mod output;
pub mod port;
pub mod probe;
pub mod prometheus;
pub mod route;
pub mod uapi;
pub mod why;

mod backend;
mod cache_entry;
mod client;
mod failure;
mod smp;
mod sysfs;
mod umad;
