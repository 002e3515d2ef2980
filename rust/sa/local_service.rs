// SPDX-License-Identifier: GPL-2.0

//! The local service: how ibsa answers the path queries of the kernel's own SA client.
//!
//! `ib_sa_path_rec_get()` offers each query to a netlink group before it sends a MAD. A member of
//! that group can answer it, or *decline* it, whereupon the kernel asks the SA as if there were no
//! service. So it does too if no reply comes in time.

mod message;
mod role;
mod silence;
mod unreachable;
mod wait;

use crate::time::Millis;

pub use message::{Answer, Decline, Offer, PathQuery, SetTimeout, LONGEST_OFFER};
pub use role::{Role, Server};
pub use silence::{Silence, Verdict};
pub use unreachable::Unreachable;
pub use wait::KernelWait;

/// The timeout of the service's queries, since an offer does not carry its caller's. The first
/// attempt waits 300 to 600 ms, so that a slow SA is not asked again.
pub const TIMEOUT: Millis = Millis(6_000);
