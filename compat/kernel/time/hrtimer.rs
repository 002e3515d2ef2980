// SPDX-License-Identifier: GPL-2.0

//! Left out: ibsa uses no high-resolution timer.
