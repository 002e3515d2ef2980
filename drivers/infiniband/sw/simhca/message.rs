// SPDX-License-Identifier: GPL-2.0

//! The messages on `/dev/simhca`. The `wire` daemon compiles this file too.
//!
//! Each open file is one adapter. A write is one message. A read blocks, wants a buffer of
//! [`READ_SIZE`] bytes, and returns whole messages, or nothing once the adapter is unregistered.

use zerocopy_derive::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// How much an adapter keeps for its reader. Packets beyond that are lost.
pub(crate) const READ_SIZE: usize = 1 << 20;

/// The first message written. An `Identity` follows.
pub(crate) const CREATE: u16 = 1;
/// A `PortState` follows.
pub(crate) const SET_PORT: u16 = 2;
/// Registers the adapter, and returns when ib_core's clients have added it.
pub(crate) const REGISTER: u16 = 3;
/// Returns when they have removed it. Until then, packets flow.
pub(crate) const UNREGISTER: u16 = 4;
/// Dispatches the `enum ib_event_type` that follows as a `u32`.
pub(crate) const EVENT: u16 = 5;
/// Returns when the clients have seen every event.
pub(crate) const FLUSH_EVENTS: u16 = 6;
/// An `Envelope` and a payload follow. It is read when sent, and written to be received.
pub(crate) const PACKET: u16 = 7;
/// Read when an SM starts or ends on the port. A byte follows, which is 1 or 0.
pub(crate) const IS_SM: u16 = 8;

/// The start of each message, in host order.
#[repr(C)]
#[derive(FromBytes, Immutable, IntoBytes, KnownLayout)]
pub(crate) struct Header {
    pub(crate) kind: u16,
    pub(crate) port: u16,
    /// The number of bytes that follow.
    pub(crate) length: u32,
}
