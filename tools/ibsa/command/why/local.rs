// SPDX-License-Identifier: GPL-2.0

//! The local port, from the module and from sysfs.

use crate::{client::Port, uapi, why::facts::LocalPort};
use anyhow::{Context, Result};
use sa::{Gid, Guid, Lid, PKey};
use std::{fs, net::Ipv6Addr, path::PathBuf};

fn file(port: &Port, name: &str) -> PathBuf {
    let (device, number) = (&port.device, port.number);
    format!("/sys/class/infiniband/{device}/ports/{number}/{name}").into()
}

/// Returns the slots of one of the port's tables, in no order.
fn table(port: &Port, name: &str) -> Result<impl Iterator<Item = String>> {
    let folder = file(port, name);
    let slots = fs::read_dir(&folder);
    let slots = slots.with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(slots.filter_map(|slot| fs::read_to_string(slot.ok()?.path()).ok()))
}

/// Reads a number as the kernel prints it, with `0x`.
pub fn hex(text: &str) -> Option<u16> {
    u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
}

pub fn has_alias(port: &Port, alias: Guid) -> Result<bool> {
    let gids = table(port, "gids")?.filter_map(|gid| gid.trim().parse::<Ipv6Addr>().ok());
    Ok(gids.map(Gid::from).any(|gid| gid.guid == alias))
}

pub fn read(port: &Port) -> Result<LocalPort> {
    let pkeys = table(port, "pkeys")?.filter_map(|pkey| hex(&pkey).map(PKey));
    let mut pkeys = Vec::from_iter(pkeys.filter(|pkey| pkey.partition() != 0));
    pkeys.sort_by_key(|pkey| (pkey.partition(), pkey.0));
    let physical = fs::read_to_string(file(port, "phys_state"));
    Ok(LocalPort {
        device: port.device.clone(),
        number: port.number,
        state: port.state,
        disabled: physical.is_ok_and(|state| state.contains("Disabled")),
        lid: Lid(port.attributes.need(uapi::LID)?.try_into()?),
        sm_lid: Lid(port.attributes.need(uapi::SM_LID)?.try_into()?),
        pkeys,
    })
}
