// SPDX-License-Identifier: GPL-2.0

//! The command's tests that need no module, as one binary.

mod address;
mod cache_file;
#[path = "../../../rust/sa/tests/damage.rs"]
mod damage;
mod destination;
mod fabric;
mod interface;
mod lists;
mod name_map;
mod output;
mod parsers;
mod properties;
mod route;
mod why;
