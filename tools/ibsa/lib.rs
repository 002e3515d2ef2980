// SPDX-License-Identifier: GPL-2.0

//! The `ibsa` command. It is a library so that tests and fuzzers can reach its parsers.

#![deny(unsafe_code)]

pub mod address;
pub mod arguments;
pub mod command;
pub mod destination;
pub mod fabric;
pub mod netlink;
pub mod options;
pub mod output;
pub mod prometheus;
pub mod route;
pub mod uapi;
pub mod why;

mod cache_entry;
mod client;
mod failure;
mod port;
mod smp;
mod sysfs;
