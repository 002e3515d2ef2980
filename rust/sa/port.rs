// SPDX-License-Identifier: GPL-2.0

//! A snapshot of the port's attributes, and the SA's address that follows from them.

use crate::{
    ah::{Attributes, Grh, NextHop},
    record::ClassPortInfo,
    Error, Gid, Guid, Lid, Lmc, Mtu, PKey, Rate, Status,
};

/// A port's attributes, as they were after one port event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Counts the port's events, from 1. Anything learnt in an earlier epoch may be out of date.
    pub epoch: u32,
    /// Whether the port carries data.
    pub active: bool,
    /// The port's base LID.
    pub lid: Lid,
    /// The port's LMC.
    pub lmc: Lmc,
    /// The SM's LID, which may be invalid.
    pub sm_lid: Lid,
    /// The SL for MADs to the SM.
    pub sm_sl: u8,
    /// Slot 0 of the GID table.
    pub base_gid: Gid,
    /// Whether every packet of the port needs a GRH.
    pub grh_required: bool,
    /// The nominal rate of the port's own link, which no path can exceed. Zero if it is not known.
    pub rate: Rate,
    /// The MTU of the port's own link.
    pub mtu: Mtu,
}

impl Snapshot {
    /// Returns the SA's address, or why the port cannot reach an SA.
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

    /// Returns the next snapshot, given the attributes just `read` from the adapter. A new epoch
    /// begins if an attribute has changed, or if there was a port `event`.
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

    /// Returns whether `gid` has the port's subnet prefix or the link-local prefix.
    pub fn is_local(&self, gid: Gid) -> bool {
        [self.base_gid.prefix, Gid::LINK_LOCAL].contains(&gid.prefix)
    }

    /// Moves `gid` to the current subnet prefix, if it has the earlier prefix `then`.
    pub fn renumbered(&self, gid: Gid, then: u64) -> Gid {
        match gid.prefix == then && self.base_gid != Gid::ZERO {
            true => Gid::new(self.base_gid.prefix, gid.guid),
            false => gid,
        }
    }

    /// Returns whether `lid` is one of the port's LIDs.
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
    /// The DGID, if requests need a GRH.
    pub gid: Option<Gid>,
    pub traffic_class: u8,
    pub flow_label: u32,
}

impl SaAddress {
    /// Returns the P_Key index to send with. `found` is the index of [`Self::pkey`] in the port's
    /// table. Like ib_sa, a port without the default partition falls back to index 0.
    pub fn pkey_index(&self, found: Option<u16>) -> Option<u16> {
        found.or(self.pkey.same_partition(PKey::DEFAULT).then_some(0))
    }

    /// Returns the AH attributes for MADs to the SA, from a port whose base GID is `source`.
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

    /// Returns the address that the redirection `info` points to, or why it cannot be followed.
    pub fn redirected(&self, info: &ClassPortInfo) -> Result<Self, Error> {
        /// The Q_Key of the general services interface.
        const GSI_QKEY: u32 = 0x8001_0000;
        // ib_mad sends only with the GSI Q_Key, so a target with another Q_Key would silently drop
        // the request. Fail as ib_sa does for every redirection.
        if info.redirect_qpn != 1 && ![0, GSI_QKEY].contains(&info.redirect_qkey) {
            return Err(Error::Refused(Status::REDIRECT));
        }
        let address = Self {
            // LID 0 without a GID means the same port, and changes only the QP.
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
