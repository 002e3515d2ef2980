// SPDX-License-Identifier: GPL-2.0

//! Who is behind a LID or a GUID.

use crate::{
    cache::{Address, Scope},
    mad::{Method, Reply, Request},
    memory::{Map, Memory},
    record::{Description, Mask, NodeRecord, NodeType, PathRecord, PortInfo, PortInfoRecord},
    time::mix,
    Error, Gid, Guid, Lid, Lmc,
};

/// A port and its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The port's base GID.
    pub gid: Gid,
    /// The first of the port's LIDs.
    pub base_lid: Lid,
    /// How many LIDs it has.
    pub lmc: Lmc,
    /// What kind of node it belongs to.
    pub node_type: NodeType,
    /// What that node calls itself.
    pub description: Description,
}

impl Identity {
    /// Joins what the SA says of a node and of its port, unless no port can have those LIDs.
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

    /// Returns whether `lid` is one of them.
    #[inline]
    pub fn has(&self, lid: Lid) -> bool {
        lid.0 & !u16::from(self.lmc.path_mask()) == self.base_lid.0
    }
}

/// What an identity is filed under. A port takes one key for all its LIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// Its base LID.
    Lid(Lid),
    /// Its GUID, or an alias.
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
    /// Returns where to file it.
    #[inline]
    pub fn hash(self, seed: u64) -> u64 {
        match self {
            Self::Lid(lid) => mix(seed ^ u64::from(lid.0)),
            Self::Guid(guid) => mix(!seed ^ guid.0),
        }
    }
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

/// The requests that find out who is at one address.
#[derive(Clone, Copy, Debug)]
pub enum Inquiry {
    /// Ask for the node.
    Node(Address),
    /// No port has this as its own GID. If it is an alias, a path to it gives the LID.
    Alias(Gid),
    /// Ask for the LMC.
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

    /// Takes the outcome of the request, and returns the identity once it is whole.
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

/// Returns the requests for every node and for every port.
pub fn bulk_requests() -> [Request; 2] {
    [
        Request::new(Method::GET_TABLE, &NodeRecord::default(), Mask::NONE),
        Request::new(Method::GET_TABLE, &PortInfoRecord::default(), Mask::NONE),
    ]
}

/// Reports each identity in the replies to [`bulk_requests`]. Those that cannot be are left out.
pub fn join<M: Memory>(
    nodes: &Reply<'_>,
    ports: &Reply<'_>,
    mut report: impl FnMut(Identity) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut by_port = M::Map::default();
    for node in nodes.records::<NodeRecord>()? {
        by_port.insert((node.lid, node.end_port()), node)?;
    }
    ports
        .records::<PortInfoRecord>()?
        .filter_map(|port| Identity::new(&by_port.remove(&(port.lid, port.port))?, &port.info).ok())
        .try_for_each(&mut report)
}
