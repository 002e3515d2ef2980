// SPDX-License-Identifier: GPL-2.0

//! Whom a sender wants to reach, and the requests that follow from that.

use super::{BaseGuid, EndGuids, PathKey};
use crate::{
    ah::{Attributes, Sender},
    mad::{Method, Request},
    port::Snapshot,
    record::{Mask, PathRecord as Path},
    Gid, Lid, PKey,
};

/// Names a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// By its base GID or an alias.
    Gid(Gid),
    /// By one of its LIDs.
    Lid(Lid),
}

impl Address {
    /// Returns whether a port can have this address.
    #[inline]
    pub fn is_unicast(self) -> bool {
        match self {
            Self::Gid(gid) => gid.guid.0 != 0 && !gid.is_multicast(),
            Self::Lid(lid) => lid.is_unicast(),
        }
    }

    /// Returns the same address on `port`, if it was given while the subnet had the prefix `then`.
    pub fn renumbered(self, port: &Snapshot, then: u64) -> Self {
        match self {
            Self::Gid(gid) => Self::Gid(port.renumbered(gid, then)),
            lid => lid,
        }
    }
}

/// What a sender asks of any path. The SA chooses whatever is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// An alias to send from, in place of the port's base GID.
    pub source: Option<Gid>,
    /// The partition.
    pub pkey: Option<PKey>,
    /// The service, for the SA's QoS policy.
    pub service_id: Option<u64>,
    /// The 12-bit class, for the SA's QoS policy.
    pub qos_class: Option<u16>,
}

impl Scope {
    /// Returns whether each value fits its field.
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.source.is_none_or(|gid| Address::Gid(gid).is_unicast())
            && self.pkey.is_none_or(|pkey| pkey.partition() != 0)
            && self.qos_class.is_none_or(|class| class >> 12 == 0)
    }

    /// Returns the query for a path to `address`, or to every port, from a port with GID `base`.
    pub fn query(&self, base: Gid, address: Option<Address>) -> (Path, Mask) {
        let (dgid, dlid, destination) = match address {
            Some(Address::Gid(gid)) => (gid, Lid(0), Path::DGID),
            Some(Address::Lid(lid)) => (Gid::ZERO, lid, Path::DLID),
            None => (Gid::ZERO, Lid(0), Mask::NONE),
        };
        let record = Path {
            dgid,
            dlid,
            sgid: self.source.unwrap_or(base),
            pkey: self.pkey.unwrap_or_default(),
            service_id: self.service_id.unwrap_or_default(),
            qos_class: self.qos_class.unwrap_or_default(),
            // Or a table would have a record for each pair of LIDs.
            numb_path: 1,
            ..Path::default()
        };
        (record, destination | self.mask() | Path::NUMB_PATH)
    }

    #[inline(always)]
    pub(super) fn mask(&self) -> Mask {
        Path::SGID
            | Path::PKEY.when(self.pkey.is_some())
            | Path::SERVICE_ID.when(self.service_id.is_some())
            | Path::QOS_CLASS.when(self.qos_class.is_some())
    }

    /// Returns the request for one path to `address`, or to each port.
    pub fn request(&self, base: Gid, address: Option<Address>) -> Request {
        let (record, mask) = self.query(base, address);
        Request::new(
            if address.is_some() {
                Method::GET
            } else {
                Method::GET_TABLE
            },
            &record,
            mask,
        )
    }

    /// Returns the key of the path to `address`.
    pub fn question(&self, base: Gid, address: Address) -> Option<PathKey> {
        let (record, mask) = self.query(base, Some(address));
        PathKey::new(&record, mask)
    }

    /// Returns the question that `path`, from the table for this scope, answers.
    pub fn key_of_record(&self, base: Gid, path: &Path) -> Option<PathKey> {
        let fits = path.sgid.guid == self.source.unwrap_or(base).guid
            && self.pkey.is_none_or(|pkey| pkey.same_partition(path.pkey));
        self.question(base, Address::Gid(path.dgid))
            .filter(|_| fits && path.is_usable())
    }
}

/// Whom a sender wants to reach, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The port.
    pub address: Address,
    /// What the path must be like.
    pub scope: Scope,
    /// Whether to send a GRH even where none is needed.
    pub force_grh: bool,
}

impl Destination {
    /// Names any path to `address`.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            scope: Scope::default(),
            force_grh: false,
        }
    }

    /// Returns whether a port can have the address, and each value fits its field.
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.address.is_unicast() && self.scope.is_valid()
    }

    /// Returns the key of its path from a port with GID `base`, if it is valid.
    #[inline(always)]
    pub fn question(&self, base: Gid) -> Option<PathKey> {
        self.is_valid()
            .then(|| PathKey::of_scope(&self.scope, base, self.address))
    }

    /// Returns the same destination on `port`, if it was given while the subnet had the prefix
    /// `then`.
    pub fn renumbered(mut self, port: &Snapshot, then: u64) -> Self {
        self.address = self.address.renumbered(port, then);
        self.scope.source = self.scope.source.map(|gid| port.renumbered(gid, then));
        self
    }

    /// Returns the attributes for `path`, or none while they depend on an owner that nobody has
    /// asked for.
    ///
    /// Without a GRH a packet is from and to the base GUIDs, so an alias at either end needs one.
    /// The SA gives an alias hop limit 0 like any other GUID, so only the owners tell.
    #[inline(always)]
    pub fn attributes(
        &self,
        path: &Path,
        base_guids: EndGuids,
        port: &Snapshot,
    ) -> Option<Attributes> {
        let far = match self.address {
            Address::Gid(_) => base_guids.far,
            Address::Lid(_) => BaseGuid(path.dgid.guid),
        };
        let global = self.force_grh || port.grh_required || path.hop_limit > 0;
        let grh_required = global || base_guids.near.0 != path.sgid.guid || far.0 != path.dgid.guid;
        if grh_required && !global {
            let is_alias = |base_guid: BaseGuid, gid: Gid| {
                base_guid != BaseGuid::UNASKED && base_guid.0 != gid.guid
            };
            let certain = is_alias(base_guids.near, path.sgid)
                || is_alias(far, path.dgid)
                || path.sgid.guid != port.base_gid.guid;
            certain.then_some(())?;
        }
        let sender = Sender {
            lmc: port.lmc,
            grh_required,
        };
        Some(Attributes::from_path(&path.into(), sender))
    }

    /// Returns `path` with its attributes. If those depend on a base GUID that is not known, this
    /// returns none if the caller `can_wait` for the SA, and otherwise a GRH, which is always right.
    /// Nobody waits with a `stale` path.
    pub fn resolve(
        &self,
        path: Path,
        base_guids: EndGuids,
        port: &Snapshot,
        stale: bool,
        can_wait: impl FnOnce() -> bool,
    ) -> Option<Resolution> {
        match self.attributes(&path, base_guids, port) {
            Some(attributes) => Some(Resolution {
                path,
                attributes,
                stale,
            }),
            None if !stale && can_wait() => None,
            None => Some(Resolution::with_grh(path, port, stale)),
        }
    }
}

/// A path, and how to send along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution {
    /// The SA's record.
    pub path: Path,
    /// For the address handle.
    pub attributes: Attributes,
    /// The path may no longer be what the SA would say.
    pub stale: bool,
}

impl Resolution {
    /// Gives a path a GRH, which is right whether or not an end is an alias.
    pub fn with_grh(path: Path, port: &Snapshot, stale: bool) -> Self {
        let sender = Sender {
            lmc: port.lmc,
            grh_required: true,
        };
        Self {
            path,
            attributes: Attributes::from_path(&(&path).into(), sender),
            stale,
        }
    }
}
