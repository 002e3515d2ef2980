// SPDX-License-Identifier: GPL-2.0

//! What the RDMA core says of its adapters (`include/uapi/rdma/rdma_netlink.h`).

use super::{replies, send, Attribute, Attributes};
use anyhow::{Context, Result};
use netlink_packet_core::NLM_F_DUMP;
use netlink_sys::{protocols::NETLINK_RDMA, Socket};
use std::{collections::HashMap, ffi::OsString};

/// `RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET)`
const GET: u16 = (5 << 10) + 1;
const NAME: Attribute<OsString> = Attribute::new(2, "DEV_NAME");
const PROTOCOL: Attribute<String> = Attribute::new(67, "DEV_PROTOCOL");

/// Returns the protocol of each adapter's first port, such as `ib` or `opa`, by the adapter's name.
/// A device that only carries SMPs, as mlx5 has for multi-plane ports, has none.
pub fn protocols() -> Result<HashMap<OsString, String>> {
    let socket = Socket::new(NETLINK_RDMA).context("cannot open an RDMA netlink socket")?;
    send(&socket, GET, NLM_F_DUMP, &[])?;
    let mut protocols = HashMap::new();
    replies(&socket, &mut |payload| {
        let adapter = Attributes::parse(payload)?;
        protocols.extend(adapter.get(NAME).zip(adapter.get(PROTOCOL)));
        Ok(())
    })?;
    Ok(protocols)
}
