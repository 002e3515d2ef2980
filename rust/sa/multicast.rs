// SPDX-License-Identifier: GPL-2.0

//! Multicast joins: the request, the checks on the group, and the retry schedule.
//!
//! The SA counts members per port, so joins go through ib_core's multicast layer, which counts all
//! users of the port. The rules here work around that layer's mistakes.

mod join;
mod rejoin;

pub use join::{InvalidJoin, Join, JoinState};
pub use rejoin::Rejoin;

/// Why a port is not a member just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinError {
    /// The port was a member, until a port event made the SA forget it.
    Reset,
    /// The port is not active, or knows of no subnet manager.
    PortDown,
    /// ib_sa has no address handle for the SM yet.
    NotReady,
    /// The SA did not answer.
    TimedOut,
    /// The SA refused, or the group differs in a field that was asked for.
    Refused,
    /// The group's MTU, rate or packet lifetime fails its selector.
    OutOfRange,
    /// The group is in another partition than was asked for, or in none of the port's.
    WrongPartition,
    /// The source GID is not in the port's GID table.
    UnknownSource,
    /// The port is in the group under another source GID.
    SourceInUse,
    /// Memory ran out.
    NoMemory,
    /// The adapter failed to send the request.
    Transport,
    /// The group does not exist, and the SA has no multicast LID left for it.
    NoMlid,
    /// The port's rate or MTU is below the group's.
    PortTooSlow,
}
