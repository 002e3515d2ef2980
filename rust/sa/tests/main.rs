// SPDX-License-Identifier: GPL-2.0

//! The tests of the `sa` crate, as one binary.

mod port_records;
