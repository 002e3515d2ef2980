// SPDX-License-Identifier: GPL-2.0

//! Address handle attributes, with their source from the port's GID cache.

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

/// All that a sender needs. It borrows its port; [`Self::to_owned`] gives a form that does not.
#[derive(Clone)]
pub struct Ah<'a> {
    /// For the address handle. They have a GRH if either end is an alias.
    pub attr: AhAttr<'a>,
    /// The path's MTU.
    pub mtu: Mtu,
    /// Where the port has the path's P_Key.
    pub pkey_index: u16,
    /// A packet lives at most 4.096 µs times two to this power.
    pub packet_lifetime: u8,
    /// The SA cannot be reached, and this is the last path that it gave.
    pub stale: bool,
}

/// An [`Ah`] as plain data, to store for a peer. It holds nothing of the adapter, so it can go to
/// any thread and need not be dropped when the adapter goes.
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
    /// For the address handle.
    pub attr: OwnedAhAttr,
    /// The path's MTU.
    pub mtu: Mtu,
    /// Where the port had the path's P_Key.
    pub pkey_index: u16,
    /// A packet lives at most 4.096 µs times two to this power.
    pub packet_lifetime: u8,
    /// The SA could not be reached, and this was the last path that it gave.
    pub stale: bool,
}

impl OwnedAh {
    /// Returns it for use on the port that it was resolved on, in any context. Gives `ENOENT` if
    /// the port no longer has the source GID.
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

    /// Has `handle` lead along this path, for payloads up to its MTU. Sleeps, but starts no I/O, so
    /// a callback may call it.
    pub fn apply_to(&self, handle: &AddressHandle) -> Result {
        let mtu = self.mtu.bytes().map_or(ud::MAX_PAYLOAD, |mtu| mtu as usize);
        handle.set(&self.attr, mtu)
    }

    /// Looks up the source GID of a path, and its P_Key unless the index is known.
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

/// Where the source of a GRH comes from.
pub enum Source<'a> {
    /// The port's entry of this kind for the source GID.
    Find(Kind),
    /// This entry, whatever the source GID is.
    Entry(Entry<'a>),
}

/// The slots in which source GIDs were last found. ib_core tells nobody when an InfiniBand GID
/// changes, so each is checked at use, and a wrong one costs only the search.
static HINTS: [Atomic<u32>; 1024] = [const { Atomic::new(0) }; 1024];

#[inline(always)]
pub(crate) fn find_source(port: rdma::Port<'_>, gid: Gid, kind: Kind) -> Result<Entry<'_>> {
    let bytes = gid.to_bytes();
    // A RoCE port has one GID in several slots.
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

/// Fills in `attr`, which is zero. After a failure it has all but the GRH.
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

/// Turns a path into attributes, in any context. Gives `ENOENT` if the port lacks the source GID.
pub fn ah_from_path<'a>(
    port: rdma::Port<'a>,
    path: &Path,
    source: Source<'a>,
) -> Result<AhAttr<'a>> {
    make(port, &attributes(port, path), source)
}

/// Turns a membership into the attributes for sending to its group, likewise.
pub fn ah_from_member<'a>(
    port: rdma::Port<'a>,
    member: &McMemberRecord,
    source: Source<'a>,
) -> Result<AhAttr<'a>> {
    make(port, &Attributes::from_member(member), source)
}
