// SPDX-License-Identifier: GPL-2.0

//! The local service: how ibsa answers the path queries of the kernel's own SA client.
//!
//! `ib_sa_path_rec_get()` sends each query to a netlink group before it sends a MAD. A member of
//! that group can answer it, or *decline* it, whereupon the kernel asks the SA as if there were no
//! service. So it does too if no reply comes in time.
//!
//! This module has the messages, and what all ports share. [`crate::client::Client::serve`] decides
//! what becomes of each request.

mod message;
mod role;
mod wait;

pub use message::{Disposition, Message, PortName, Reply, ResolveRequest};
pub use role::{Role, Server};
pub use wait::{Extension, KernelWait};
