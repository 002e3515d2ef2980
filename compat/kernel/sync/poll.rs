// SPDX-License-Identifier: GPL-2.0

//! Left out: ibsa polls no file.
