// SPDX-License-Identifier: GPL-2.0

//! Finding the port and node that have a given LID or GUID.

use crate::{
    cache::{Address, Cached, EntryAge, Freshness, Name, Scope, View},
    mad::{Method, Reply, Request},
    memory::{Map, Memory},
    port::Snapshot,
    record::{Description, Mask, NodeRecord, NodeType, PathRecord, PortInfo, PortInfoRecord},
    time::mix,
    Error, Gid, Guid, Lid, Lmc, Status,
};

/// A port and its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The port's base GID.
    pub gid: Gid,
    /// The first of the port's LIDs.
    pub base_lid: Lid,
    /// The port's LMC.
    pub lmc: Lmc,
    /// The type of the port's node.
    pub node_type: NodeType,
    /// The node's NodeDescription.
    pub description: Description,
}

impl Identity {
    /// Combines a NodeRecord and a PortInfo. Fails if the base LID or the port GUID is invalid.
    pub fn new(node: &NodeRecord, info: &PortInfo) -> Result<Self, Error> {
        let aligned = node.lid.0 & u16::from(info.lmc().path_mask()) == 0;
        if !node.lid.is_unicast() || !aligned || node.port_guid.0 == 0 {
            return Err(Error::Malformed);
        }
        Ok(Self {
            gid: Gid::new(info.gid_prefix(), node.port_guid),
            base_lid: node.lid,
            lmc: info.lmc(),
            node_type: node.node_type,
            description: node.description,
        })
    }

    /// Returns the port's LIDs.
    pub fn lids(&self) -> impl Iterator<Item = Lid> {
        (self.base_lid.0..=self.base_lid.0 | u16::from(self.lmc.path_mask())).map(Lid)
    }

    /// Returns whether `lid` is one of the port's LIDs.
    #[inline]
    pub fn has(&self, lid: Lid) -> bool {
        lid.0 & !u16::from(self.lmc.path_mask()) == self.base_lid.0
    }
}

/// The key of the identity cache. One key covers all LIDs of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// The port's base LID.
    Lid(Lid),
    /// The port's base GUID, or an alias GUID.
    Guid(Guid),
}

impl From<Address> for Key {
    fn from(address: Address) -> Self {
        match address {
            Address::Gid(gid) => Self::Guid(gid.guid),
            Address::Lid(lid) => Self::Lid(lid),
        }
    }
}

impl Key {
    /// Returns the key's hash.
    #[inline]
    pub fn hash(self, seed: u64) -> u32 {
        match self {
            Self::Lid(lid) => mix(seed ^ u64::from(lid.0)) as u32,
            Self::Guid(guid) => mix(!seed ^ guid.0) as u32,
        }
    }
}

/// An entry of the identity cache.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// The entry's key.
    pub key: Key,
    /// The port, or the status with which the SA said that there is none.
    pub answer: Result<Identity, Status>,
    /// When the SA answered.
    pub stamp: EntryAge,
}

impl Cached for Entry {
    const OUTLIVES_EXPIRY: bool = false;

    fn hash(&self, seed: u64) -> u32 {
        self.key.hash(seed)
    }

    fn replaces(&self, other: &Self) -> bool {
        self.key == other.key
    }

    fn names(&self) -> [Name; 3] {
        let asked = match self.key {
            Key::Lid(lid) => lid.into(),
            Key::Guid(guid) => guid.into(),
        };
        let of = |port: Identity| [asked, port.base_lid.into(), port.gid.guid.into()];
        self.answer.map_or([asked; 3], of)
    }

    fn lid(&self) -> Option<Lid> {
        self.answer.ok().map(|port| port.base_lid)
    }

    fn stamp(&self) -> (&EntryAge, bool) {
        (&self.stamp, self.answer.is_ok())
    }
}

/// Returns the cached answer for `address`, if any. `entry` looks up one key in the cache.
pub fn cached(
    address: Address,
    port: &Snapshot,
    view: &View,
    entry: impl Fn(Key) -> Option<Entry>,
) -> Option<Result<Identity, Error>> {
    // The SA knows only its own subnet, where the same GUID may well be another port's.
    if matches!(address, Address::Gid(gid) if !port.is_local(gid)) && port.active {
        return Some(Err(Error::Refused(Status::NO_RECORDS)));
    }
    let answer = |key| {
        let Entry { answer, stamp, .. } = entry(key)?;
        let freshness = stamp.freshness(view, answer.is_ok());
        matches!(freshness, Freshness::Fresh | Freshness::Aging).then_some(answer)
    };
    let found = find(address, |key| answer(key)?.ok()).map(Ok);
    found.or_else(|| Some(answer(address.into())?.map_err(Error::Refused)))
}

/// Finds `address` with at most eight calls of `filed_under`, one for each LMC.
#[inline]
pub fn find(address: Address, filed_under: impl Fn(Key) -> Option<Identity>) -> Option<Identity> {
    match address {
        Address::Gid(gid) => filed_under(Key::Guid(gid.guid)),
        Address::Lid(lid) => (0..8).find_map(|lmc| {
            let base = Lid(lid.0 & !u16::from(Lmc::new(lmc).path_mask()));
            filed_under(Key::Lid(base)).filter(|identity| identity.has(lid))
        }),
    }
}

/// The next of the requests that identify the port at one address.
#[derive(Clone, Copy, Debug)]
pub enum Inquiry {
    /// Get the NodeRecord.
    Node(Address),
    /// No port has this base GID. It may be an alias, so get a PathRecord to learn its LID.
    Alias(Gid),
    /// Get the PortInfoRecord, for the LMC and the subnet prefix.
    Port(NodeRecord),
}

impl Inquiry {
    /// Returns the request of this step, for a port whose GID is `base`.
    pub fn request(&self, base: Gid) -> Request {
        let node = NodeRecord::default();
        match *self {
            Self::Node(Address::Lid(lid)) => {
                Request::new(Method::GET, &NodeRecord { lid, ..node }, NodeRecord::LID)
            }
            Self::Node(Address::Gid(Gid {
                guid: port_guid, ..
            })) => Request::new(
                Method::GET,
                &NodeRecord { port_guid, ..node },
                NodeRecord::PORT_GUID,
            ),
            Self::Alias(gid) => Scope::default().request(base, Some(Address::Gid(gid))),
            Self::Port(node) => {
                let port = PortInfoRecord {
                    lid: node.lid,
                    port: node.end_port(),
                    ..Default::default()
                };
                Request::new(
                    Method::GET,
                    &port,
                    PortInfoRecord::LID | PortInfoRecord::PORT,
                )
            }
        }
    }

    /// Handles the outcome of [`Self::request`]. Returns the identity after the last step.
    pub fn advance(
        &mut self,
        outcome: Result<Reply<'_>, Error>,
    ) -> Result<Option<Identity>, Error> {
        *self = match (*self, outcome) {
            (Self::Node(Address::Gid(gid)), Err(Error::Refused(status)))
                if status.is_not_found() =>
            {
                Self::Alias(gid)
            }
            (Self::Node(address), reply) => {
                let node: NodeRecord = reply?.record()?;
                let fits = match address {
                    Address::Gid(gid) => gid.guid == node.port_guid,
                    Address::Lid(lid) => lid.0.wrapping_sub(node.lid.0) < 128,
                };
                Self::Port(fits.then_some(node).ok_or(Error::Malformed)?)
            }
            (Self::Alias(_), reply) => {
                Self::Node(Address::Lid(reply?.record::<PathRecord>()?.dlid))
            }
            (Self::Port(node), reply) => {
                let port: PortInfoRecord = reply?.record()?;
                let info = (port.lid == node.lid)
                    .then_some(port.info)
                    .ok_or(Error::Malformed)?;
                return Identity::new(&node, &info).map(Some);
            }
        };
        Ok(None)
    }
}

/// Returns the GetTable for all NodeRecords.
pub fn all_nodes() -> Request {
    Request::new(Method::GET_TABLE, &NodeRecord::default(), Mask::NONE)
}

/// Returns the GetTable for all PortInfoRecords.
pub fn all_ports() -> Request {
    Request::new(Method::GET_TABLE, &PortInfoRecord::default(), Mask::NONE)
}

/// Joins the replies to [`all_nodes`] and [`all_ports`] into identities. Add all nodes first.
pub struct Matcher<M: Memory>(M::Map<(Lid, u8), NodeRecord>);

impl<M: Memory> Default for Matcher<M> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<M: Memory> Matcher<M> {
    /// Adds a batch of NodeRecords.
    pub fn add_nodes(&mut self, nodes: &Reply<'_>) -> Result<(), Error> {
        let mut nodes = nodes.records::<NodeRecord>()?;
        nodes.try_for_each(|node| self.0.insert((node.lid, node.end_port()), node))
    }

    /// Returns the identity for `port`, unless its NodeRecord is missing or invalid.
    pub fn identify(&mut self, port: &PortInfoRecord) -> Option<Identity> {
        Identity::new(&self.0.remove(&(port.lid, port.port))?, &port.info).ok()
    }
}
