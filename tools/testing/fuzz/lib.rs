// SPDX-License-Identifier: GPL-2.0

//! The checks of the property tests, for libFuzzer to drive.

#[path = "../../../rust/sa/tests/fabric.rs"]
pub mod fabric;
#[path = "../../../rust/sa/tests/heap.rs"]
pub mod heap;
#[path = "../../../rust/sa/tests/parsers.rs"]
pub mod parsers;
#[path = "../../ibsa/tests/parsers.rs"]
pub mod tool;
