// SPDX-License-Identifier: GPL-2.0

//! From a path or a multicast group to the attributes of an address handle.

use crate::{
    record::{McMemberRecord, PathRecord},
    Gid, Lid, Lmc, Rate,
};

/// What a port contributes to an address handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sender {
    /// The port's LMC, which selects the source path bits from the SLID.
    pub lmc: Lmc,
    /// Whether to add a GRH that the path does not call for.
    pub grh_required: bool,
}

/// A path's link-layer addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub enum Link {
    Ib { dlid: Lid, slid: Lid },
    Opa { dlid: u32, slid: u32 },
    Ethernet { dmac: [u8; 6] },
}

/// The fields of a GRH, with the SGID in place of its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct Grh {
    pub dgid: Gid,
    pub sgid: Gid,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub traffic_class: u8,
}

/// What an address handle needs of a path record of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct Path {
    pub link: Link,
    pub sl: u8,
    pub rate: Rate,
    pub grh: Grh,
}

impl From<&PathRecord> for Path {
    #[inline]
    fn from(record: &PathRecord) -> Self {
        Self {
            link: Link::Ib {
                dlid: record.dlid,
                slid: record.slid,
            },
            sl: record.sl,
            rate: record.rate,
            grh: Grh {
                dgid: record.dgid,
                sgid: record.sgid,
                flow_label: record.flow_label,
                hop_limit: record.hop_limit,
                traffic_class: record.traffic_class,
            },
        }
    }
}

/// The next hop of an address handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextHop {
    /// A LID.
    Lid {
        /// The destination. Only OPA uses more than 16 bits.
        dlid: u32,
        /// Which of the port's LIDs is the source.
        path_bits: u8,
        /// Tells an OPA driver that 0xffff is an ordinary LID here, and not the permissive one.
        make_grd: bool,
    },
    /// An Ethernet address.
    Mac([u8; 6]),
}

/// The attributes of an address handle, as in `struct rdma_ah_attr`, except for `sgid_index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct Attributes {
    pub next_hop: NextHop,
    pub sl: u8,
    pub rate: Rate,
    pub grh: Option<Grh>,
}

impl Attributes {
    /// Returns the attributes with which `sender` sends along `path`.
    #[inline(always)]
    pub fn from_path(path: &Path, sender: Sender) -> Self {
        let by_lid = |dlid, slid: u32, make_grd| NextHop::Lid {
            dlid,
            path_bits: slid as u8 & sender.lmc.path_mask(),
            make_grd,
        };
        let next_hop = match path.link {
            Link::Ib { dlid, slid } => by_lid(dlid.0.into(), slid.0.into(), false),
            Link::Opa { dlid, slid } => by_lid(dlid, slid, dlid == Lid::PERMISSIVE.0.into()),
            Link::Ethernet { dmac } => NextHop::Mac(dmac),
        };
        let global = path.grh.hop_limit > 0
            || sender.grh_required
            || matches!(path.link, Link::Ethernet { .. });
        Self {
            next_hop,
            sl: path.sl,
            rate: path.rate,
            grh: global.then_some(path.grh),
        }
    }

    /// Returns the attributes with which a member sends to its group. They always have a GRH.
    pub fn from_member(member: &McMemberRecord) -> Self {
        Self {
            next_hop: NextHop::Lid {
                dlid: member.mlid.0.into(),
                path_bits: 0,
                make_grd: false,
            },
            sl: member.sl,
            rate: member.rate,
            grh: Some(Grh {
                dgid: member.mgid,
                sgid: member.port_gid,
                flow_label: member.flow_label,
                hop_limit: member.hop_limit,
                traffic_class: member.traffic_class,
            }),
        }
    }
}
