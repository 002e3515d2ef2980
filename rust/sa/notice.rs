// SPDX-License-Identifier: GPL-2.0

//! Notices: subscribing to them, receiving them, and what they mean for cached answers.

use crate::{
    record::{Notice, Trap},
    Gid,
};

mod report;
mod subscriptions;

pub use report::{Admission, Report, ReportFilter};
pub use subscriptions::{InformRequest, Subscriptions, TooManyTraps};

/// The traps that [`Outdated::by`] acts on. A port subscribes to them in
/// [`NoticeMode::Cache`](crate::client::NoticeMode::Cache).
pub const CACHE_TRAPS: [Trap; 4] = [Trap::PORT_CAME, Trap::PORT_WENT, Trap::UNPATH, Trap::REPATH];

/// Which cached answers a notice invalidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outdated {
    /// The port with this base GID became reachable. Its LID or route may have changed, and "no
    /// path" no longer holds.
    Came(Gid),
    /// The port with this base GID became unreachable.
    Went(Gid),
    /// All cached answers.
    Everything,
}

impl Outdated {
    /// Returns what `notice` invalidates, if anything.
    pub fn by(notice: &Notice) -> Option<Self> {
        match notice.trap {
            Trap::PORT_CAME => notice.subject().map(Self::Came),
            Trap::PORT_WENT => notice.subject().map(Self::Went),
            // The DataDetails could narrow this, but no available SM sends these traps to test
            // against.
            Trap::UNPATH | Trap::REPATH => notice.is_generic.then_some(Self::Everything),
            _ => None,
        }
    }
}
