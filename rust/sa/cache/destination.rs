// SPDX-License-Identifier: GPL-2.0

//! Destinations, their path queries, and the AH attributes for their paths.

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
    /// By its base GID or an alias GID.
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

    /// Moves the address to the subnet prefix of `port`, if it has the earlier prefix `then`.
    pub fn renumbered(self, port: &Snapshot, then: u64) -> Self {
        match self {
            Self::Gid(gid) => Self::Gid(port.renumbered(gid, then)),
            lid => lid,
        }
    }
}

/// The optional fields of a path query. The SA chooses whatever is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// An alias GID to send from, in place of the port's base GID.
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

    /// Returns the PathRecord and component mask of a query for `address`, or for every port.
    /// `base` is the local port's base GID.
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
            // Otherwise a GetTable would return a record for each pair of LIDs.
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
    pub fn key(&self, base: Gid, address: Address) -> Option<PathKey> {
        let (record, mask) = self.query(base, Some(address));
        PathKey::new(&record, mask)
    }

    /// Returns the cache key for `path`, a record from this scope's GetTable. Returns `None` if the
    /// record is unusable, or has another source or partition.
    pub fn key_of_record(&self, base: Gid, path: &Path) -> Option<PathKey> {
        let fits = path.sgid.guid == self.source.unwrap_or(base).guid
            && self.pkey.is_none_or(|pkey| pkey.same_partition(path.pkey));
        self.key(base, Address::Gid(path.dgid))
            .filter(|_| fits && path.is_usable())
    }
}

/// A port to send to, and the requirements on the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The port.
    pub address: Address,
    /// The optional fields of the path query.
    pub scope: Scope,
    /// Whether to send a GRH even where none is needed.
    pub force_grh: bool,
}

impl Destination {
    /// Returns a destination that accepts any path to `address`.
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

    /// Returns the cache key of the path from the port with GID `base`, if the destination is
    /// valid.
    #[inline(always)]
    pub fn key(&self, base: Gid) -> Option<PathKey> {
        self.is_valid()
            .then(|| PathKey::of_scope(&self.scope, base, self.address))
    }

    /// Moves the destination's GIDs to the subnet prefix of `port`, if they have the earlier prefix
    /// `then`.
    pub fn renumbered(mut self, port: &Snapshot, then: u64) -> Self {
        self.address = self.address.renumbered(port, then);
        self.scope.source = self.scope.source.map(|gid| port.renumbered(gid, then));
        self
    }

    /// Returns the AH attributes for `path`, or `None` if they depend on a base GUID that has not
    /// been requested yet.
    ///
    /// A packet without a GRH goes from base GUID to base GUID, so an alias GUID at either end
    /// needs a GRH. The PathRecord does not show this, since the SA gives hop limit 0 for an alias
    /// too.
    #[inline(always)]
    pub fn attributes(
        &self,
        path: &Path,
        base_guids: EndGuids,
        port: &Snapshot,
    ) -> Option<Attributes> {
        let far = match self.address {
            Address::Gid(_) => base_guids.far,
            // A caller that names a LID wants the port itself, whichever GUID the SA returned.
            Address::Lid(_) => BaseGuid(path.dgid.guid),
        };
        let global = self.force_grh || port.grh_required || path.hop_limit > 0;
        let grh_required = global || base_guids.near.0 != path.sgid.guid || far.0 != path.dgid.guid;
        if grh_required && !global {
            // The GUIDs may differ only because a base GUID is still `NOT_REQUESTED`.
            let is_alias = |base_guid: BaseGuid, gid: Gid| {
                base_guid != BaseGuid::NOT_REQUESTED && base_guid.0 != gid.guid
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

    /// Returns `path` with its AH attributes.
    ///
    /// If the attributes depend on an unknown base GUID, returns `None` to a caller that `can_wait`
    /// for the SA. Any other caller gets a GRH, which is always correct, and so does a `stale`
    /// path.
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
    /// The attributes of the address handle.
    pub attributes: Attributes,
    /// The path may no longer be what the SA would say.
    pub stale: bool,
}

impl Resolution {
    /// Gives a path a GRH, which is correct whether or not either end is an alias GUID.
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
