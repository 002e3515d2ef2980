// SPDX-License-Identifier: GPL-2.0

//! The local port, from the module and from sysfs.

use crate::{port::Port, sysfs, uapi, why::facts::LocalPort};
use anyhow::Result;
use sa::{Guid, Lid};

pub fn has_alias(port: &Port, alias: Guid) -> Result<bool> {
    Ok(sysfs::gids(port)?.any(|(_, gid)| gid.guid == alias))
}

pub fn read(port: &Port) -> Result<LocalPort> {
    let mut pkeys = Vec::from_iter(sysfs::pkeys(port)?.map(|(_, pkey)| pkey));
    pkeys.sort_by_key(|pkey| (pkey.partition(), pkey.0));
    Ok(LocalPort {
        device: port.device.clone(),
        number: port.number,
        state: port.state,
        disabled: sysfs::is_disabled(port),
        has_link: sysfs::has_link(port),
        lid: port.lid()?,
        sm_lid: Lid(port.attributes.need(uapi::SM_LID)?.try_into()?),
        pkeys,
    })
}
