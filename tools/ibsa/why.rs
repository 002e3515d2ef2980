// SPDX-License-Identifier: GPL-2.0

//! Why a peer cannot be reached: [`verdict`] makes a [`report`] of [`facts`]. Nothing here does I/O.

pub mod facts;
pub mod report;
pub mod verdict;
