// SPDX-License-Identifier: GPL-2.0

//! What ib_core says of the local ports.

use crate::{
    netlink::{nldev, Attributes},
    port::Port,
    uapi,
};
use anyhow::{Context, Result};
use sa::{port::Snapshot, record::PortInfo, Gid, Lid, Lmc, Mtu, PKey, Rate};
use std::{
    fs,
    net::Ipv6Addr,
    path::{Path, PathBuf},
};

pub const ADAPTERS: &str = "/sys/class/infiniband";

fn file(port: &Port, name: &str) -> PathBuf {
    let within = format!("ports/{}/{name}", port.number);
    Path::new(ADAPTERS).join(&port.raw_device).join(within)
}

fn children(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Reads what `PORT_GET` says of a port, as far as sysfs has it. An Ethernet port gives none.
fn read_port(adapter: &fs::DirEntry, port: &fs::DirEntry) -> Option<Attributes> {
    let text = |name: &str| fs::read_to_string(port.path().join(name)).ok();
    let number = |name| text(name)?.split([':', '\n']).next()?.parse::<u8>().ok();
    let lid = |name| u32::from_str_radix(text(name)?.trim().strip_prefix("0x")?, 16).ok();
    (text("link_layer")?.trim() == "InfiniBand").then_some(())?;
    let gid = text("gids/0")?.trim().parse::<Ipv6Addr>().ok()?;
    let attributes = Attributes::default()
        .with(uapi::DEVICE, adapter.file_name())
        .with(uapi::PORT, port.file_name().to_str()?.parse::<u32>().ok()?)
        .with(uapi::STATE, number("state")?)
        .with(uapi::GID, Gid::from(gid))
        .with(uapi::LID, lid("lid")?)
        .with(uapi::LMC, number("lid_mask_count")?)
        .with(uapi::SM_LID, lid("sm_lid")?)
        .with(uapi::SM_SL, number("sm_sl")?);
    Some(attributes)
}

/// Returns the InfiniBand ports of this network namespace.
pub fn ports() -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    // Without ib_core there is no such folder, and no RDMA netlink.
    if !Path::new(ADAPTERS).exists() {
        return Ok(ports);
    }
    // In sysfs, the link layer of Omni-Path and of a device for SMPs is InfiniBand too.
    let protocols = nldev::protocols()?;
    for adapter in children(ADAPTERS) {
        let Some(protocol) = protocols.get(&adapter.file_name()) else {
            continue;
        };
        for port in children(adapter.path().join("ports")).filter_map(|it| read_port(&adapter, &it))
        {
            ports.push(Port::new(port.with_flag(uapi::OPA, protocol == "opa"))?);
        }
    }
    Ok(ports)
}

/// Returns the port's file in `/dev/infiniband`, if ib_umad is loaded.
pub fn umad_file(port: &Port) -> Option<PathBuf> {
    let says = |entry: &fs::DirEntry, file, value: &[u8]| {
        fs::read(entry.path().join(file)).is_ok_and(|text| text.strip_suffix(b"\n") == Some(value))
    };
    let entry = children("/sys/class/infiniband_mad").find(|entry| {
        entry.file_name().as_encoded_bytes().starts_with(b"umad")
            && says(entry, "ibdev", port.raw_device.as_encoded_bytes())
            && says(entry, "port", port.number.to_string().as_bytes())
    })?;
    Some(Path::new("/dev/infiniband").join(entry.file_name()))
}

/// Returns a port as the SA client's state machine sees it.
pub fn snapshot(port: &Port) -> Result<Snapshot> {
    let attributes = &port.attributes;
    let lid = |wide: u32| Lid(wide.try_into().unwrap_or(0));
    Ok(Snapshot {
        epoch: 0,
        active: port.state >= PortInfo::STATE_ACTIVE,
        lid: lid(attributes.need(uapi::LID)?),
        lmc: Lmc::new(attributes.need(uapi::LMC)?),
        sm_lid: lid(attributes.need(uapi::SM_LID)?),
        sm_sl: attributes.need(uapi::SM_SL)?,
        base_gid: port.gid,
        grh_required: attributes.has(uapi::GRH),
        rate: rate(port).unwrap_or_default(),
        // sysfs lacks the MTU, which only tells whether an old cached path still suits the port.
        mtu: Mtu(5),
    })
}

/// Reads the rate of the port's link from a text such as `100 Gb/sec (4X EDR)`.
fn rate(port: &Port) -> Option<Rate> {
    let text = fs::read_to_string(file(port, "rate")).ok()?;
    let gbps: f64 = text.split(' ').next()?.parse().ok()?;
    Rate::from_mbps((gbps * 1000.0) as u32)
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

/// Returns the slots of the GID table that have a GUID.
pub fn gids(port: &Port) -> Result<impl Iterator<Item = (usize, Gid)>> {
    let read = |(index, text): (usize, String)| {
        Some((index, Gid::from(text.trim().parse::<Ipv6Addr>().ok()?)))
    };
    let gids = table(port, "gids")?.filter_map(read);
    Ok(gids.filter(|(_, gid)| gid.guid.0 != 0))
}

/// Returns the slots of the P_Key table that name a partition.
pub fn pkeys(port: &Port) -> Result<impl Iterator<Item = (usize, PKey)>> {
    let pkeys = table(port, "pkeys")?.filter_map(|(index, pkey)| Some((index, PKey(hex(&pkey)?))));
    Ok(pkeys.filter(|(_, pkey)| pkey.partition() != 0))
}

fn physical_state_is(port: &Port, name: &str) -> bool {
    fs::read_to_string(file(port, "phys_state")).is_ok_and(|state| state.contains(name))
}

pub fn is_disabled(port: &Port) -> bool {
    physical_state_is(port, "Disabled")
}

/// Returns whether the link is up. A virtual function can be down all the same.
pub fn has_link(port: &Port) -> bool {
    physical_state_is(port, "LinkUp")
}

/// A port's GIDs and P_Keys, by their slots.
#[derive(Clone)]
pub struct Tables {
    pub gids: Vec<(usize, Gid)>,
    pkeys: Vec<(usize, PKey)>,
}

impl Tables {
    pub fn read(port: &Port) -> Result<Self> {
        Ok(Self {
            gids: gids(port)?.collect(),
            pkeys: pkeys(port)?.collect(),
        })
    }

    pub fn gid_index(&self, gid: Gid) -> Option<u8> {
        let (index, _) = self.gids.iter().find(|(_, own)| *own == gid)?;
        u8::try_from(*index).ok()
    }

    /// Returns the slot and the P_Key of a partition. Full membership goes first, as in ib_core.
    pub fn partition(&self, pkey: PKey) -> Option<(u16, PKey)> {
        let slots = self
            .pkeys
            .iter()
            .filter(|(_, own)| own.same_partition(pkey));
        let &(index, own) = slots.min_by_key(|(_, own)| !own.is_full())?;
        Some((index.try_into().ok()?, own))
    }
}
