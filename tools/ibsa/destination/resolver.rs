// SPDX-License-Identifier: GPL-2.0

//! Resolving a destination, from the cheapest source to the dearest: the node-name-map, the host's
//! resolver and IPoIB, and only then the SA.

use super::{
    ipoib::{Interface, Network, OnLink},
    nodes::MAX_SINGLES,
    Destination, Name, NameMap, Nodes, Unresolved,
};
use crate::{
    address::Target,
    client::Client,
    failure,
    options::{Options, Scope},
    output,
};
use anyhow::{bail, Context, Result};
use sa::{Gid, Guid};
use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    net::{IpAddr, Ipv6Addr},
    process::Command,
    rc::Rc,
    time::Duration,
};

/// Asks `getent`, since a static program cannot load the host's name service modules.
fn addresses_of(host: &str) -> Result<Vec<IpAddr>> {
    let output = Command::new("getent").args(["ahosts", "--", host]).output();
    let output = output.context("cannot run getent to look up a host name")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let address = |line: &str| line.split([' ', '%']).next()?.parse().ok();
    Ok(text.lines().filter_map(address).collect())
}

/// Returns the ports of a host whose name has failed as ambiguous.
fn ports_in(error: &anyhow::Error) -> &[Guid] {
    match error.downcast_ref() {
        Some(Unresolved::Ambiguous(_, ports)) => ports,
        _ => &[],
    }
}

/// What is left to find out about a destination.
#[derive(Clone)]
enum Lead {
    Port(Target),
    /// With the host name that has the address, if that was given.
    Ip(Box<OnLink>, Option<Name>),
    Name(Name),
}

/// A destination, and the local port that leads to it.
#[derive(Clone)]
pub struct Peer {
    /// On the port that `-C` and `-P` choose, or else on that of the IPoIB interface.
    pub client: Client,
    lead: Lead,
}

impl Peer {
    /// Returns the IP address and the IPoIB interface, if the destination was given by one.
    pub fn ipoib(&self) -> Option<(IpAddr, &Interface)> {
        (self.on_link()).map(|link| (link.address, &link.interface))
    }

    pub fn on_link(&self) -> Option<&OnLink> {
        match &self.lead {
            Lead::Ip(link, _) => Some(link),
            _ => None,
        }
    }

    /// Returns `scope`, with the IPoIB interface's partition unless it has one.
    pub fn scope(&self, scope: &Scope) -> Scope {
        let pkey = scope.pkey.or(self.ipoib().map(|(_, ipoib)| ipoib.pkey));
        Scope { pkey, ..*scope }
    }

    /// Calls `serve` for this peer, or for each port if it is a host with several in the subnet.
    pub fn each_port<T>(&self, mut serve: impl FnMut(&Self) -> Result<T>) -> Vec<Result<T>> {
        let port = |&guid| Self {
            client: self.client.clone(),
            lead: Lead::Port(Target::Guid(guid)),
        };
        match serve(self) {
            Err(error) if !ports_in(&error).is_empty() => {
                Vec::from_iter(ports_in(&error).iter().map(|guid| serve(&port(guid))))
            }
            outcome => vec![outcome],
        }
    }

    /// Starts ARP or neighbour discovery, if the destination needs that, and does not wait.
    pub fn solicit(&mut self) -> Result<()> {
        match &mut self.lead {
            Lead::Ip(link, _) => link.solicit(),
            _ => Ok(()),
        }
    }

    /// Returns the same destination, as seen from the port of `client`.
    pub fn seen_from(&self, client: Client) -> Self {
        let lead = self.lead.clone();
        Self { client, lead }
    }
}

/// Resolves the destinations of one command, and asks nothing twice that is dear.
pub struct Resolver {
    /// On the port that serves a destination which chooses none.
    pub client: Client,
    options: Options,
    map: OnceCell<NameMap>,
    network: OnceCell<Network>,
    nodes: RefCell<BTreeMap<String, Rc<Nodes>>>,
    /// Whether the SA has failed to give a NodeRecord that the command can do without.
    withheld: Cell<bool>,
    /// There are too many destinations to ask the host's resolver or the SA for each.
    many: bool,
}

impl Resolver {
    pub fn open(options: &Options) -> Result<Self> {
        Self::new(Client::open(options)?, options)
    }

    pub fn new(client: Client, options: &Options) -> Result<Self> {
        let map = match options.node_name_map.as_deref() {
            None => OnceCell::new(),
            chosen => NameMap::open(chosen)?.into(),
        };
        Ok(Self {
            client,
            options: options.clone(),
            map,
            network: OnceCell::new(),
            nodes: RefCell::default(),
            withheld: Cell::new(false),
            many: false,
        })
    }

    /// Prepares for so many destinations.
    pub fn expecting(self, count: usize) -> Self {
        let many = count > MAX_SINGLES as usize;
        Self { many, ..self }
    }

    /// Returns the ports on which to look for `peer`: that of its IPoIB interface, or else `rails`.
    pub fn views(&self, peer: &Peer, rails: &[Client]) -> Vec<Peer> {
        match peer.lead {
            Lead::Ip(..) => vec![peer.clone()],
            _ => Vec::from_iter(rails.iter().map(|rail| peer.seen_from(rail.clone()))),
        }
    }

    /// Returns the IPoIB interfaces of the local ports.
    pub fn interfaces(&self) -> Result<Vec<Interface>> {
        Ok(self.network()?.interfaces().collect())
    }

    /// Returns the interface that packets for `peer` leave by, when they are from `source`.
    pub fn exit_for(&self, peer: IpAddr, source: IpAddr) -> Result<Option<&str>> {
        self.network()?.exit_for(peer, source)
    }

    pub fn names(&self) -> &NameMap {
        self.map.get_or_init(NameMap::of_system)
    }

    fn network(&self) -> Result<&Network> {
        if let Some(network) = self.network.get() {
            return Ok(network);
        }
        let network = Network::read(self.client.all_ports()?)?;
        Ok(self.network.get_or_init(|| network))
    }

    fn nodes(&self, client: &Client) -> Rc<Nodes> {
        let mut nodes = self.nodes.borrow_mut();
        let new = || Nodes::of_sa(client.clone(), self.many).into();
        Rc::clone(nodes.entry(client.port.name()).or_insert_with(new))
    }

    /// Asks for NodeRecords that the command can do without, until the SA first fails to give one.
    pub fn if_possible<T>(
        &self,
        client: &Client,
        purpose: &str,
        ask: impl FnOnce(&Nodes) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if self.withheld.get() {
            return Ok(None);
        }
        ask(&self.nodes(client)).or_else(|error| {
            if error.is::<Unresolved>() {
                return Err(error);
            }
            self.withheld.set(true);
            output::note(&format!("cannot {purpose}: {error:#}"));
            Ok(None)
        })
    }

    fn allows(&self, link: &OnLink) -> bool {
        let port = &link.interface.port;
        self.options.allow(&port.device, port.number)
    }

    /// Returns where `address` lies, if that is on an IPoIB link.
    fn on_ipoib(&self, address: IpAddr) -> Result<Option<OnLink>> {
        match self.network()?.locate(address, None, &self.options) {
            Err(error) if error.is::<Unresolved>() => Ok(None),
            link => link.map(Some),
        }
    }

    /// A GID is written like an IPv6 address, and is taken for one only if it is in no local
    /// subnet and on an IPoIB link.
    fn as_ipv6(&self, gid: Gid) -> Result<Option<OnLink>> {
        let local = [Gid::LINK_LOCAL, self.client.port.gid.prefix].contains(&gid.prefix);
        match local || self.network()?.has_subnet(gid.prefix) {
            true => Ok(None),
            false => self.on_ipoib(Ipv6Addr::from(gid.to_bytes()).into()),
        }
    }

    fn as_host_name(&self, name: &Name) -> Result<Option<OnLink>> {
        let is_word = !name.as_str().contains(char::is_whitespace);
        if !is_word || !self.names().find(name).is_empty() || !self.network()?.has_ipoib() {
            return Ok(None);
        }
        let mut links: Vec<OnLink> = Vec::new();
        // A name that the resolver does not know may still be a description.
        for address in addresses_of(name.as_str())? {
            // A host's addresses in the two families are taken to be one port's.
            let rival = |l: &OnLink| l.address.is_ipv4() == address.is_ipv4();
            if links.first().is_none_or(rival) && links.iter().all(|l| l.address != address) {
                links.extend(self.on_ipoib(address)?.filter(|link| self.allows(link)));
            }
        }
        if links.len() > 1 {
            let candidate = |link: &OnLink| format!("{} ({})", link.address, link.interface.name);
            let message = format!(
                "ambiguous: that host name has {} IPoIB addresses; choose from {}",
                links.len(),
                Vec::from_iter(links.iter().map(candidate)).join(", ")
            );
            bail!(Unresolved::Ambiguous(message, Vec::new()));
        }
        Ok(links.pop())
    }

    /// Returns whether the table of nodes has that name. For a long list that is
    /// tried first, since a host name costs a process and a broadcast.
    fn is_described(&self, name: &Name) -> bool {
        let find = |nodes: &Nodes| nodes.find(name, self.names()).map(Some);
        match self.if_possible(&self.client, "read the nodes' names", find) {
            Ok(port) => port.is_some(),
            Err(error) => !ports_in(&error).is_empty(),
        }
    }

    /// Chooses the local port for `destination`. Sends nothing to the peer.
    pub fn locate(&self, destination: &Destination) -> Result<Peer> {
        let by_ip = |link, name: Option<&Name>| Lead::Ip(Box::new(link), name.cloned());
        let lead = match destination {
            &Destination::Port(target @ Target::Gid(gid)) => {
                let link = self.as_ipv6(gid)?;
                link.map_or(Lead::Port(target), |link| by_ip(link, None))
            }
            &Destination::Port(target) => Lead::Port(target),
            Destination::Ip(address, zone) => by_ip(
                self.network()?
                    .locate(*address, zone.as_deref(), &self.options)?,
                None,
            ),
            Destination::Name(name) if self.many && self.is_described(name) => {
                Lead::Name(name.clone())
            }
            Destination::Name(name) => match self.as_host_name(name)? {
                Some(link) => by_ip(link, Some(name)),
                None => Lead::Name(name.clone()),
            },
        };
        let client = match &lead {
            Lead::Ip(link, _) if self.allows(link) => self.client.on(link.interface.port.clone()),
            _ => self.client.clone(),
        };
        Ok(Peer { client, lead })
    }

    /// Returns the port that `peer` stands for, or fails with [`Unresolved`] or as the SA does.
    ///
    /// A GUID is returned as it is. If the SA knows no such port, try [`Self::port_of_node`].
    pub fn target(&self, peer: &Peer) -> Result<Target> {
        let described = |name| self.nodes(&peer.client).find(name, self.names());
        match &peer.lead {
            Lead::Port(target) => Ok(*target),
            Lead::Name(name) => described(name),
            Lead::Ip(link, name) => {
                let timeout = Duration::from_millis(peer.client.remaining_ms().into());
                match (link.gid(timeout), name) {
                    // The SA may know a host whose IPoIB is the very thing that is broken.
                    (Err(silence), Some(name)) => described(name).map_err(|error| {
                        let ambiguous =
                            matches!(error.downcast_ref(), Some(Unresolved::Ambiguous(..)));
                        if ambiguous {
                            error
                        } else {
                            silence
                        }
                    }),
                    (gid, _) => gid.map(Target::Gid),
                }
            }
        }
    }

    /// Resolves an IP address now, so that the same GID holds from whichever port it is seen.
    pub fn pin(&self, peer: Peer) -> Result<Peer> {
        if peer.ipoib().is_none() {
            return Ok(peer);
        }
        let lead = Lead::Port(self.target(&peer)?);
        Ok(Peer { lead, ..peer })
    }

    /// Returns the port that `target` stands for if it is no port's address: the GUID of a node, or
    /// an IPv6 link-local address.
    pub fn port_of_node(&self, client: &Client, target: Target) -> Result<Option<Target>> {
        /// IPv6 sets this bit of a GUID to make an interface identifier (RFC 4391).
        const UNIVERSAL: u64 = 2 << 56;
        let guid = match target {
            Target::Guid(guid) => guid,
            Target::Gid(gid) if gid.prefix == Gid::LINK_LOCAL && gid.guid.0 & UNIVERSAL != 0 => {
                let port = Target::of_gid(client.gid(Guid(gid.guid.0 & !UNIVERSAL)));
                return Ok(port.ok().filter(|&port| client.lookup(port).is_ok()));
            }
            _ => return Ok(None),
        };
        let purpose = format!("tell whether {guid} is a node's GUID");
        self.if_possible(client, &purpose, |nodes| nodes.port_of(guid, self.names()))
    }

    /// Calls `serve` with the port of `peer`. If the SA knows no port with the GUID, but a node,
    /// calls it again with that node's port.
    pub fn serve<T>(&self, peer: &Peer, mut serve: impl FnMut(Target) -> Result<T>) -> Result<T> {
        let target = self.target(peer)?;
        match serve(target) {
            Err(error) if failure::not_found(&error).is_some() => {
                match self.port_of_node(&peer.client, target)? {
                    Some(port) => serve(port),
                    None => Err(self.explain(peer, target, error)),
                }
            }
            outcome => outcome,
        }
    }

    /// Returns how to write `peer` as an IPv6 address, if it was taken for a GID and may be one.
    pub fn ipv6_hint(&self, peer: &Peer) -> Option<String> {
        let Lead::Port(Target::Gid(gid)) = peer.lead else {
            return None;
        };
        (gid.prefix == Gid::LINK_LOCAL && self.network().ok()?.has_ipoib())
            .then(|| format!("taken for a GID (for IPv6, write {gid}%INTERFACE)"))
    }

    /// Adds to "no such port" what the user's word was taken for.
    fn explain(&self, peer: &Peer, target: Target, error: anyhow::Error) -> anyhow::Error {
        match (self.ipv6_hint(peer), &peer.lead) {
            (Some(hint), _) => error.context(hint),
            (None, Lead::Port(_)) => error,
            _ => error.context(target),
        }
    }
}
