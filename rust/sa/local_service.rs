// SPDX-License-Identifier: GPL-2.0

//! The local service: how ibsa answers ib_sa's own path queries, over `RDMA_NL_LS`.
//!
//! `ib_sa_path_rec_get()` sends each query to a netlink group before it sends a MAD. A member of
//! that group can answer the query or *decline* it. If the query is declined, or no reply comes in
//! time, ib_sa asks the SA itself.
//!
//! This module has the messages, and the state that all ports share.
//! [`crate::client::Client::serve`] decides how to answer each request.

mod message;
mod role;
mod wait;

pub use message::{Disposition, Message, PortName, Reply, ResolveRequest};
pub use role::{Role, Server};
pub use wait::{Extension, KernelWait};
