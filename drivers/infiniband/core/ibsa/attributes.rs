// SPDX-License-Identifier: GPL-2.0

//! The netlink attributes that replies and events share.

use ibsa_bindings as uapi;
use kernel::prelude::*;
use rdma::genl::Message;
use sa::Gid;

pub(crate) fn put_port(message: &mut Message<'_>, ib_port: rdma::Port<'_>) -> Result {
    let name = ib_port.device().name();
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    message.put(uapi::IBSA_A_DEVICE, name.to_bytes_with_nul())?;
    message.put(uapi::IBSA_A_PORT, &ib_port.number())
}

pub(crate) fn put_gid(message: &mut Message<'_>, id: u32, gid: Gid) -> Result {
    message.put(id, &gid.to_bytes())
}

pub(crate) fn put_error(message: &mut Message<'_>, error: Error) -> Result {
    message.put(uapi::IBSA_A_ERROR, &error.to_errno().unsigned_abs())
}

pub(crate) fn put_count(message: &mut Message<'_>, count: usize) -> Result {
    let count = u32::try_from(count).unwrap_or(u32::MAX);
    message.put(uapi::IBSA_A_COUNT, &count)
}
