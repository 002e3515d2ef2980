// SPDX-License-Identifier: GPL-2.0

//! What a misc device is told of its file.

mod kiocb;

pub use kiocb::Kiocb;

crate::absent::opaque!(File, from_raw_file, file);
