// SPDX-License-Identifier: GPL-2.0

//! Left out: ibsa uses no sleepable RCU.

/// There is no value of this type.
pub enum Srcu {}
