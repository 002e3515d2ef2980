// SPDX-License-Identifier: GPL-2.0

//! Builds address handle attributes, taking the source GID entry from ib_core's GID cache.

use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use rdma::{
    ah::{AhAttr, OwnedAhAttr, Route},
    gid::{Entry, Kind, NetDevice},
    ud::{self, AddressHandle},
};
use sa::{
    ah::{Attributes, NextHop, Path, Sender},
    cache::Resolution,
    record::McMemberRecord,
    time::mix,
    Gid, Lmc, Mtu,
};

/// A resolved path, ready for sending. It borrows its port: to store it, use [`Self::to_owned`].
#[derive(Clone)]
pub struct Ah<'a> {
    /// The address handle attributes. They include a GRH if either end is an alias GUID.
    pub attr: AhAttr<'a>,
    /// The path's MTU.
    pub mtu: Mtu,
    /// The index of the path's P_Key in the port's P_Key table.
    pub pkey_index: u16,
    /// PacketLifeTime: a packet lives at most 4.096 µs × 2^`packet_lifetime`.
    pub packet_lifetime: u8,
    /// The SA is unreachable, and this is the last known path.
    pub stale: bool,
}

/// An [`Ah`] as plain data, to store for a peer. It holds no reference to the adapter, so it can go
/// to any thread and can outlive the adapter.
///
/// # Examples
///
/// ```
/// use ibsa::{Handle, OwnedAh, Sa};
/// use kernel::sync::{Arc, Mutex};
/// use sa::cache::Destination;
///
/// fn follow(sa: &Sa<'_>, to: &Destination, last: Arc<Mutex<Result<OwnedAh>>>) -> Result<Handle> {
///     sa.watch_path(to, move |path| *last.lock() = path.map(|ah| ah.to_owned()))
/// }
///
/// fn dlid(path: &OwnedAh, port: rdma::Port<'_>) -> Result<u32> {
///     path.on(port)?.attr.lid().map(|(dlid, _path_bits)| dlid).ok_or(EINVAL)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct OwnedAh {
    /// The address handle attributes.
    pub attr: OwnedAhAttr,
    /// The path's MTU.
    pub mtu: Mtu,
    /// The index of the path's P_Key when the path was resolved.
    pub pkey_index: u16,
    /// PacketLifeTime: a packet lives at most 4.096 µs × 2^`packet_lifetime`.
    pub packet_lifetime: u8,
    /// The SA was unreachable, and this was the last known path.
    pub stale: bool,
}

impl OwnedAh {
    /// Turns this back into an [`Ah`] for `port`, the port it was resolved on, in any context.
    /// Fails with `ENOENT` if the port no longer has the source GID.
    pub fn on<'a>(&self, port: rdma::Port<'a>) -> Result<Ah<'a>> {
        Ok(Ah {
            attr: self.attr.on(port)?,
            mtu: self.mtu,
            pkey_index: self.pkey_index,
            packet_lifetime: self.packet_lifetime,
            stale: self.stale,
        })
    }
}

impl<'a> Ah<'a> {
    /// Returns a copy that can be stored.
    pub fn to_owned(&self) -> OwnedAh {
        OwnedAh {
            attr: self.attr.to_owned(),
            mtu: self.mtu,
            pkey_index: self.pkey_index,
            packet_lifetime: self.packet_lifetime,
            stale: self.stale,
        }
    }

    /// Points `handle` at this path, and limits its payloads to the path MTU. Sleeps, but starts no
    /// I/O, so a callback may call it.
    pub fn apply_to(&self, handle: &AddressHandle) -> Result {
        let mtu = self.mtu.bytes().map_or(ud::MAX_PAYLOAD, |mtu| mtu as usize);
        handle.set(&self.attr, mtu)
    }

    /// Looks up the path's source GID entry, and its P_Key index unless `pkey_index` is given.
    pub(crate) fn of_path(
        port: rdma::Port<'a>,
        resolution: &Resolution,
        pkey_index: Option<u16>,
    ) -> Result<Self> {
        let path = &resolution.path;
        let pkey_index = pkey_index.or_else(|| port.pkey_index(path.pkey.0));
        Ok(Self {
            pkey_index: pkey_index.ok_or(rdma::errno::ENOKEY)?,
            attr: make(port, &resolution.attributes, Source::Find(Kind::IB))?,
            mtu: path.mtu,
            packet_lifetime: path.packet_lifetime,
            stale: resolution.stale,
        })
    }

    pub(crate) fn of_group(
        port: rdma::Port<'a>,
        group: &McMemberRecord,
        pkey_index: u16,
    ) -> Result<Self> {
        Ok(Self {
            pkey_index,
            attr: ah_from_member(port, group, Source::Find(Kind::IB))?,
            mtu: group.mtu,
            packet_lifetime: group.packet_lifetime,
            stale: false,
        })
    }
}

/// Selects the GID table entry for the SGID of a GRH.
pub enum Source<'a> {
    /// Search the port's GID table for the path's SGID, with this GID type.
    Find(Kind),
    /// Use this entry, whatever the path's SGID is.
    Entry(Entry<'a>),
}

/// The GID table index at which each source GID was last found, by hash of the GID. ib_core does
/// not report InfiniBand GID changes, so a hint is checked on each use. A wrong hint only costs a
/// search.
static HINTS: [Atomic<u32>; 1024] = [const { Atomic::new(0) }; 1024];

#[inline(always)]
pub(crate) fn find_source(port: rdma::Port<'_>, gid: Gid, kind: Kind) -> Result<Entry<'_>> {
    let bytes = gid.to_bytes();
    // No hints on RoCE, where the same GID can be at several indices.
    let hint = HINTS
        .get(mix(gid.guid.0) as usize % 1024)
        .filter(|_| kind == Kind::IB && port.is_ib());
    if let Some(hint) = hint {
        match Entry::at(port, hint.load(Relaxed) as u16) {
            Ok(entry) if entry.gid() == bytes => return Ok(entry),
            _ => {}
        }
    }
    let entry = Entry::find(port, bytes, kind, NetDevice::ANY)?;
    hint.inspect(|hint| hint.store(entry.index().into(), Relaxed));
    Ok(entry)
}

/// Fills in `attr`, which must be zeroed. On failure, only the GRH is missing.
#[inline(always)]
pub(crate) fn fill<'a>(
    attr: &mut AhAttr<'a>,
    port: rdma::Port<'a>,
    attributes: &Attributes,
    source: Source<'a>,
) -> Result {
    attr.set_port(port, attributes.sl, attributes.rate.0);
    match attributes.next_hop {
        NextHop::Lid {
            dlid,
            path_bits,
            make_grd,
        } => attr.set_lid(dlid, path_bits, make_grd),
        NextHop::Mac(dmac) => attr.set_mac(dmac),
    }
    if let Some(grh) = &attributes.grh {
        let entry = match source {
            Source::Find(kind) => find_source(port, grh.sgid, kind)?,
            Source::Entry(entry) => entry,
        };
        let route = Route {
            dgid: grh.dgid.to_bytes(),
            flow_label: grh.flow_label,
            hop_limit: grh.hop_limit,
            traffic_class: grh.traffic_class,
        };
        attr.set_grh(entry, route);
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn make<'a>(
    port: rdma::Port<'a>,
    attributes: &Attributes,
    source: Source<'a>,
) -> Result<AhAttr<'a>> {
    let mut attr = AhAttr::zeroed();
    fill(&mut attr, port, attributes, source)?;
    Ok(attr)
}

#[inline(always)]
pub(crate) fn attributes(port: rdma::Port<'_>, path: &Path) -> Attributes {
    Attributes::from_path(
        path,
        Sender {
            lmc: Lmc::new(port.lmc()),
            grh_required: port.requires_grh(),
        },
    )
}

/// Builds the address handle attributes for a path, in any context. Fails with `ENOENT` if the port
/// lacks the source GID.
pub fn ah_from_path<'a>(
    port: rdma::Port<'a>,
    path: &Path,
    source: Source<'a>,
) -> Result<AhAttr<'a>> {
    make(port, &attributes(port, path), source)
}

/// Builds the attributes for sending to a multicast group. Otherwise like [`ah_from_path`].
pub fn ah_from_member<'a>(
    port: rdma::Port<'a>,
    member: &McMemberRecord,
    source: Source<'a>,
) -> Result<AhAttr<'a>> {
    make(port, &Attributes::from_member(member), source)
}
