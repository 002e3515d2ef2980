// SPDX-License-Identifier: GPL-2.0

//! Notices: subscribing to them, receiving them, and what they mean for cached answers.

use crate::{
    record::{Notice, Trap},
    Gid,
};

mod report;
mod subscriptions;

pub use report::{Admission, Gate, Report};
pub use subscriptions::{InformRequest, Subscriptions, TooManyTraps};

/// The traps that [`Outdated::by`] acts on, to which every port subscribes.
pub const CACHE_TRAPS: [Trap; 4] = [Trap::PORT_CAME, Trap::PORT_WENT, Trap::UNPATH, Trap::REPATH];

/// Which cached answers a notice puts in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outdated {
    /// Those about the port with this base GID, which came: it may have another LID or route now,
    /// and "no path" no longer holds.
    Came(Gid),
    /// Those about the port with this base GID, which went.
    Went(Gid),
    /// All.
    Everything,
}

impl Outdated {
    /// Returns what `notice` puts in doubt, if anything.
    pub fn by(notice: &Notice) -> Option<Self> {
        match notice.trap {
            Trap::PORT_CAME => notice.subject().map(Self::Came),
            Trap::PORT_WENT => notice.subject().map(Self::Went),
            // Their details could narrow this, but no SM at hand sends them to check a parser by.
            Trap::UNPATH | Trap::REPATH => notice.is_generic.then_some(Self::Everything),
            _ => None,
        }
    }
}
