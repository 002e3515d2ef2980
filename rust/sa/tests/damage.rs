// SPDX-License-Identifier: GPL-2.0

//! Input for property tests: valid bytes that are changed in a few places, and may be cut.

use proptest::{collection::vec, prelude::*, sample::Index};

pub fn damaged(valid: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    (vec(any::<(Index, u8)>(), 0..6), any::<Option<Index>>()).prop_map(move |(patches, cut)| {
        let mut bytes = valid.clone();
        for (index, byte) in patches {
            *index.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(valid.len(), |cut| cut.index(valid.len())));
        bytes
    })
}
