// SPDX-License-Identifier: GPL-2.0

//! What comes before the data in a connection's packet.

use crate::layout::MAX_FRAGMENT_HEADER;
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// A fragment of a send, other than the last.
pub(super) const SEND: u32 = 1;
pub(super) const SEND_LAST: u32 = 2;
/// The last fragment of a send, which also invalidates `key`.
pub(super) const SEND_LAST_INVALIDATE: u32 = 3;
/// The last fragment of a send with `immediate`.
pub(super) const SEND_LAST_IMMEDIATE: u32 = 4;
/// Writes the data to `address` under `key`.
pub(super) const WRITE: u32 = 5;
/// The last fragment of a write with `immediate`, which also takes a receive.
pub(super) const WRITE_LAST_IMMEDIATE: u32 = 6;
/// Reads `value` bytes from `address` under `key`.
pub(super) const READ: u32 = 7;
/// The request is done. For an RDMA read, the packet carries the data.
pub(super) const ACK: u32 = 8;
/// No receive is posted. `value` is the RNR timer's code.
pub(super) const RNR_NAK: u32 = 9;
/// The request has failed. `value` is the requester's `enum ib_wc_status`.
pub(super) const NAK: u32 = 10;

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
pub(super) struct Header {
    pub(super) opcode: u32,
    /// The request's sequence number.
    pub(super) psn: u32,
    pub(super) address: u64,
    pub(super) key: u32,
    pub(super) value: u32,
    pub(super) immediate: u32,
    /// The length of the whole message.
    pub(super) total: u32,
}

kernel::static_assert!(size_of::<Header>() <= MAX_FRAGMENT_HEADER);

impl Header {
    pub(super) fn is_request(&self) -> bool {
        self.opcode < ACK
    }
}

/// Sequence numbers have 24 bits.
pub(super) fn next_psn(psn: u32) -> u32 {
    psn.wrapping_add(1) & 0xff_ffff
}
