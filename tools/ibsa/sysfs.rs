// SPDX-License-Identifier: GPL-2.0

//! What ib_core says of a local port.

use crate::port::Port;
use anyhow::{Context, Result};
use sa::{Gid, PKey};
use std::{fs, net::Ipv6Addr, path::PathBuf};

fn file(port: &Port, name: &str) -> PathBuf {
    let (device, number) = (&port.device, port.number);
    format!("/sys/class/infiniband/{device}/ports/{number}/{name}").into()
}

/// Returns the slots of one of the port's tables in order, without those that cannot be read.
fn table(port: &Port, name: &str) -> Result<impl Iterator<Item = (usize, String)>> {
    let folder = file(port, name);
    let slots = fs::read_dir(&folder);
    let slots = slots.with_context(|| format!("cannot read {}", folder.display()))?;
    Ok((0..slots.count()).filter_map(move |index| {
        let text = fs::read_to_string(folder.join(index.to_string()));
        Some((index, text.ok()?))
    }))
}

/// Reads a number as the kernel prints it, with `0x`.
pub fn hex(text: &str) -> Option<u16> {
    u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
}

pub fn gids(port: &Port) -> Result<impl Iterator<Item = Gid>> {
    let gids = table(port, "gids")?.filter_map(|(_, gid)| gid.trim().parse::<Ipv6Addr>().ok());
    Ok(gids.map(Gid::from))
}

/// Returns the slots of the P_Key table that name a partition.
pub fn pkeys(port: &Port) -> Result<impl Iterator<Item = (usize, PKey)>> {
    let pkeys = table(port, "pkeys")?.filter_map(|(index, pkey)| Some((index, PKey(hex(&pkey)?))));
    Ok(pkeys.filter(|(_, pkey)| pkey.partition() != 0))
}

pub fn is_disabled(port: &Port) -> bool {
    fs::read_to_string(file(port, "phys_state")).is_ok_and(|state| state.contains("Disabled"))
}
