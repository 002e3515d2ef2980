// SPDX-License-Identifier: GPL-2.0

//! What a port knows of itself, and where that places the SA.

use crate::{
    ah::{Attributes, Grh, NextHop},
    record::ClassPortInfo,
    Error, Gid, Guid, Lid, Lmc, Mtu, PKey, Rate, Status,
};

/// A port's attributes, as they were after one port event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Counts the port's events, from 1. What was learnt in an earlier epoch is in doubt.
    pub epoch: u32,
    /// Whether the port carries data.
    pub active: bool,
    /// The port's base LID.
    pub lid: Lid,
    /// How many LIDs follow the base LID.
    pub lmc: Lmc,
    /// Where the subnet manager is. It need not be a valid LID.
    pub sm_lid: Lid,
    /// The service level on the way to the subnet manager.
    pub sm_sl: u8,
    /// Slot 0 of the GID table.
    pub base_gid: Gid,
    /// Whether every packet of the port needs a GRH.
    pub grh_required: bool,
    /// The nominal rate of the port's own link, which no path can exceed. Zero if it is not known.
    pub rate: Rate,
    /// The MTU of that link.
    pub mtu: Mtu,
}

impl Snapshot {
    /// Returns where to send requests, or why there is no such place.
    pub fn sa(&self) -> Result<SaAddress, Error> {
        if !self.active {
            return Err(Error::PortDown);
        }
        if !self.sm_lid.is_unicast() {
            return Err(Error::NoSubnetManager);
        }
        let well_known = Gid::new(self.base_gid.prefix, Guid::SA_WELL_KNOWN);
        Ok(SaAddress {
            lid: self.sm_lid,
            sl: self.sm_sl,
            qpn: 1,
            pkey: PKey::DEFAULT,
            gid: self.grh_required.then_some(well_known),
            traffic_class: 0,
            flow_label: 0,
        })
    }

    /// Returns what follows this snapshot, given what the adapter now says. An `event` begins an
    /// epoch even if nothing that shows here has changed.
    pub fn followed_by(&self, read: Self, event: bool) -> Self {
        let same = Self {
            epoch: self.epoch,
            ..read
        };
        match same == *self && !event {
            true => same,
            false => Self {
                epoch: self.epoch.wrapping_add(1).max(1),
                ..read
            },
        }
    }

    /// Returns whether `gid` is in the port's subnet, which the link-local prefix stands for too.
    pub fn is_local(&self, gid: Gid) -> bool {
        [self.base_gid.prefix, Gid::LINK_LOCAL].contains(&gid.prefix)
    }

    /// Returns what has become of a GID that was given while the subnet had the prefix `then`.
    pub fn renumbered(&self, gid: Gid, then: u64) -> Gid {
        match gid.prefix == then && self.base_gid != Gid::ZERO {
            true => Gid::new(self.base_gid.prefix, gid.guid),
            false => gid,
        }
    }

    /// Returns whether `lid` is one of the port's.
    #[inline]
    pub fn owns(&self, lid: Lid) -> bool {
        lid.0 & !u16::from(self.lmc.path_mask()) == self.lid.0
    }
}

/// Where the SA listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct SaAddress {
    pub lid: Lid,
    pub sl: u8,
    pub qpn: u32,
    pub pkey: PKey,
    /// The destination of the GRH, if there is to be one.
    pub gid: Option<Gid>,
    pub traffic_class: u8,
    pub flow_label: u32,
}

impl SaAddress {
    /// Returns the P_Key index to send with, given where the port has [`Self::pkey`]. Like the
    /// kernel's client, a port without the default partition tries the first that it has.
    pub fn pkey_index(&self, found: Option<u16>) -> Option<u16> {
        found.or(self.pkey.same_partition(PKey::DEFAULT).then_some(0))
    }

    /// Returns the attributes with which a port whose base GID is `source` sends there.
    pub fn attributes(&self, source: Gid) -> Attributes {
        Attributes {
            next_hop: NextHop::Lid {
                dlid: self.lid.0.into(),
                path_bits: 0,
                make_grd: false,
            },
            sl: self.sl,
            rate: Rate(0),
            grh: self.gid.map(|dgid| Grh {
                dgid,
                sgid: source,
                flow_label: self.flow_label,
                hop_limit: if dgid.prefix == source.prefix {
                    0
                } else {
                    u8::MAX
                },
                traffic_class: self.traffic_class,
            }),
        }
    }

    /// Returns the address that a redirection from here names, or why it cannot be followed.
    pub fn redirected(&self, info: &ClassPortInfo) -> Result<Self, Error> {
        /// The Q_Key of the general services interface.
        const GSI_QKEY: u32 = 0x8001_0000;
        // ib_mad sends with no other Q_Key, and the target would drop the request without a word.
        // The kernel's client takes every redirection for an error.
        if info.redirect_qpn != 1 && ![0, GSI_QKEY].contains(&info.redirect_qkey) {
            return Err(Error::Refused(Status::REDIRECT));
        }
        let address = Self {
            // Zero keeps the port, and changes only the queue pair.
            lid: match info.redirect_lid {
                Lid(0) if info.redirect_gid == Gid::ZERO => self.lid,
                lid => lid,
            },
            sl: info.redirect_sl,
            qpn: info.redirect_qpn,
            pkey: if info.redirect_pkey.partition() == 0 {
                self.pkey
            } else {
                info.redirect_pkey
            },
            gid: Some(info.redirect_gid)
                .filter(|&gid| gid != Gid::ZERO)
                .or(self.gid),
            traffic_class: info.redirect_traffic_class,
            flow_label: info.redirect_flow_label,
        };
        let possible = address.lid.is_unicast() && address.qpn != 0;
        possible.then_some(address).ok_or(Error::Malformed)
    }
}
