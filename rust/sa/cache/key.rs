// SPDX-License-Identifier: GPL-2.0

//! The key of the path cache: a query for one path, in compact form.

use super::{Address, Name, Scope};
use crate::{
    mad::{Method, Reply, Request},
    record::{Mask, PathRecord as Path},
    time::mix,
    Error, Gid, Lid, Mtu, PKey, Rate, Selector,
};

/// The fields of a path query that affect the answer. Fields outside the component mask are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathKey {
    pub(super) dgid: Gid,
    pub(super) sgid: Gid,
    pub(super) service_id: u64,
    /// The DLID and the SLID.
    pub(super) lids: [Lid; 2],
    pub(super) pkey: PKey,
    pub(super) qos_class: u16,
    /// The fields that are only ever compared, packed.
    pub(super) rest: ([u8; 8], u32),
    mask: u32,
}

impl PathKey {
    pub(super) const QOS: Mask = Mask(Path::SERVICE_ID.0 | Path::QOS_CLASS.0);

    /// Returns the key of a query, unless the query lacks a source or a unicast destination, or has
    /// a mask whose meaning is not known.
    pub fn new(record: &Path, mask: Mask) -> Option<Self> {
        let whole_service = matches!(mask.0 & Path::SERVICE_ID.0, 0 | 0b11);
        if !mask.has(Path::DGID | Path::DLID)
            || !mask.has(Path::SGID | Path::SLID)
            || !whole_service
            || mask.0 >= Path::PREFERENCE.0 << 1
        {
            return None;
        }
        // A Get returns one path whatever NumbPath says, and Reversible = 0 means "either".
        let mask = mask.without(Path::NUMB_PATH | Path::REVERSIBLE.when(!record.reversible));
        let r = record.masked(mask);
        // For a multicast group, the SA echoes the whole query and gives no SLID.
        if r.dgid.is_multicast() || r.dlid.is_multicast() {
            return None;
        }
        let bytes = [
            r.hop_limit,
            r.traffic_class,
            r.sl,
            r.mtu_selector.pack(r.mtu.0),
            r.rate_selector.pack(r.rate.0),
            r.packet_lifetime_selector.pack(r.packet_lifetime),
            r.preference,
            r.raw_traffic.into(),
        ];
        Some(Self {
            dgid: r.dgid,
            sgid: r.sgid,
            service_id: r.service_id,
            lids: [r.dlid, r.slid],
            pkey: r.pkey,
            qos_class: r.qos_class,
            rest: (bytes, r.flow_label),
            mask: mask.0 as u32,
        })
    }

    /// Returns the same key as [`Scope::key`], for a unicast `address`. Every cache hit runs
    /// this, so it avoids building a PathRecord.
    #[inline(always)]
    pub(super) fn of_scope(scope: &Scope, base: Gid, address: Address) -> Self {
        let (dgid, dlid, destination) = match address {
            Address::Gid(gid) => (gid, Lid(0), Path::DGID),
            Address::Lid(lid) => (Gid::ZERO, lid, Path::DLID),
        };
        Self {
            dgid,
            sgid: scope.source.unwrap_or(base),
            service_id: scope.service_id.unwrap_or_default(),
            lids: [dlid, Lid(0)],
            pkey: scope.pkey.unwrap_or_default(),
            qos_class: scope.qos_class.unwrap_or_default(),
            rest: Default::default(),
            mask: (destination | scope.mask()).0 as u32,
        }
    }

    /// Returns the key of a request, if it asks for one path.
    pub fn of(request: &Request) -> Option<Self> {
        let record = request
            .record()
            .filter(|_| request.method() == Method::GET)?;
        Self::new(&record, request.mask())
    }

    /// Returns the component mask.
    #[inline]
    pub fn mask(&self) -> Mask {
        Mask(self.mask.into())
    }

    /// Returns the key's addresses, P_Key, ServiceID and QoS class as a PathRecord.
    pub fn summary(&self) -> Path {
        let Self {
            dgid,
            sgid,
            service_id,
            lids: [dlid, slid],
            pkey,
            qos_class,
            ..
        } = *self;
        Path {
            dgid,
            sgid,
            service_id,
            dlid,
            slid,
            pkey,
            qos_class,
            ..Path::default()
        }
    }

    /// Returns the whole query, with zero in each field outside the mask.
    pub fn record(&self) -> Path {
        let ([hop_limit, traffic_class, sl, mtu, rate, life, preference, raw], flow_label) =
            self.rest;
        let [(mtu_selector, mtu), (rate_selector, rate), (packet_lifetime_selector, life)] =
            [mtu, rate, life].map(Selector::unpack);
        Path {
            raw_traffic: raw != 0,
            flow_label,
            hop_limit,
            traffic_class,
            reversible: self.mask().has(Path::REVERSIBLE),
            sl,
            mtu_selector,
            mtu: Mtu(mtu),
            rate_selector,
            rate: Rate(rate),
            packet_lifetime_selector,
            packet_lifetime: life,
            preference,
            ..self.summary()
        }
    }

    /// Returns whether the key is *plain*: it has an SGID and a DGID, and otherwise only fields
    /// that the kernel's ULPs use.
    pub(crate) fn is_plain(&self) -> bool {
        let optional = Path::PKEY | Self::QOS | Path::REVERSIBLE | Path::TRAFFIC_CLASS;
        self.mask().without(optional) == Path::DGID | Path::SGID
    }

    /// Returns the partition that is asked for, if any.
    pub(crate) fn partition(&self) -> Option<u16> {
        self.mask().has(Path::PKEY).then(|| self.pkey.partition())
    }

    #[inline]
    pub(super) fn has_qos(&self) -> bool {
        self.mask().has(Self::QOS)
    }

    pub(super) fn without_qos(self) -> Self {
        let mask = self.mask().without(Self::QOS).0 as u32;
        Self {
            service_id: 0,
            qos_class: 0,
            mask,
            ..self
        }
    }

    /// Hashes only the fields that an entry shares with every key that it serves.
    #[inline]
    pub(super) fn hash(&self, seed: u64, without_qos: bool) -> u32 {
        let qos = self.service_id ^ (u64::from(self.qos_class) << 48);
        let destination = self.dgid.guid.0 ^ u64::from(self.lids[0].0);
        let source = self.sgid.guid.0 ^ if without_qos { 0 } else { qos };
        mix(mix(destination ^ seed) ^ source) as u32
    }

    /// Returns the [`Name`]s of the destination: as in the query, and as in the answer `path`.
    pub fn names(&self, path: Option<&Path>) -> [Name; 3] {
        let by_lid = self.mask().has(Path::DLID).then(|| self.lids[0].into());
        let by_gid = self.mask().has(Path::DGID).then(|| self.dgid.guid.into());
        let asked = by_gid.or(by_lid).unwrap_or_default();
        match path {
            Some(path) => [asked, path.dlid.into(), path.dgid.guid.into()],
            None => [asked, by_lid.unwrap_or(asked), asked],
        }
    }

    /// Returns whether `other` is the same key, ignoring the P_Key's membership bit.
    pub fn same(&self, other: &Self) -> bool {
        self.pkey.same_partition(other.pkey)
            && *self
                == Self {
                    pkey: self.pkey,
                    ..*other
                }
    }

    /// Returns the path in `reply`, or an error if it is unusable or does not match the key.
    ///
    /// Prefixes are not compared: an SA answers a link-local GID with the port's global GID.
    pub fn answer_in(&self, reply: &Reply<'_>) -> Result<Path, Error> {
        let path: Path = reply.record()?;
        let agrees = |field, equal: bool| equal || !self.mask().has(field);
        let fits = agrees(Path::DGID, path.dgid.guid == self.dgid.guid)
            && agrees(Path::SGID, path.sgid.guid == self.sgid.guid)
            && agrees(Path::DLID, path.dlid == self.lids[0])
            && agrees(Path::SLID, path.slid == self.lids[1])
            && agrees(Path::PKEY, path.pkey.same_partition(self.pkey));
        (fits && path.is_usable())
            .then_some(path)
            .ok_or(Error::Malformed)
    }
}
