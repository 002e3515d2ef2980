// SPDX-License-Identifier: GPL-2.0

//! The order in which facts are gathered, and the questions to the SA that all steps share.

use super::{cache, find, ip, ipoib, local, traffic};
use crate::{
    client::Client,
    command::routes::Routes,
    destination::{Destination, Interface, Peer, Resolver},
    failure,
    options::Scope,
    uapi::{self, Operation},
    why::facts::{Absence, Break, Facts, LocalPort, Remote, RouteEnd, Sa, Sought, Stalled},
};
use anyhow::{bail, ensure, Result};
use libc::*;
use sa::{
    cache::{self as question, Address},
    record::{Mask, NodeRecord, NodeType, PathRecord},
};
use std::{fmt, ops::ControlFlow};

/// The errnos that stand for a status of the SA.
const REFUSALS: [i32; 12] = [
    EACCES,
    EBUSY,
    ENOSR,
    E2BIG,
    EBADR,
    EDESTADDRREQ,
    EBADRQC,
    EDOM,
    EPROTONOSUPPORT,
    ENOPROTOOPT,
    EOPNOTSUPP,
    EREMOTEIO,
];

/// Says what is wrong with a record of the SA.
#[derive(Debug)]
struct Malformed(String);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Malformed {}

/// Asks the SA for paths, each once. A table is asked for, since that goes past the kernel's cache
/// and leaves it as it is.
pub struct Paths<'a> {
    pub client: &'a Client,
    known: Vec<((PathRecord, Mask), Option<PathRecord>)>,
}

impl Paths<'_> {
    pub fn present(&mut self, to: Address, scope: &Scope) -> Result<Option<PathRecord>> {
        let own = self.client.port.gid;
        let query = scope.in_subnet(own.prefix).query(own, Some(to));
        if let Some(&(_, path)) = self.known.iter().find(|(asked, _)| *asked == query) {
            return Ok(path);
        }
        let path = self.client.table(&query.0, query.1)?.pop();
        if let Some(path) = path {
            let leads_there = match to {
                Address::Gid(gid) => gid.guid == path.dgid.guid,
                Address::Lid(lid) => lid == path.dlid,
            };
            let PathRecord { dgid, dlid, .. } = path;
            ensure!(
                leads_there && path.is_usable(),
                Malformed(format!(
                    "its path has DGID {dgid}, DLID {dlid} and MTU code {}",
                    path.mtu.0
                ))
            );
        }
        self.known.push((query, path));
        Ok(path)
    }
}

pub struct Survey<'a> {
    pub resolver: &'a Resolver,
    pub peer: &'a Peer,
    pub scope: Scope,
    pub port: &'a LocalPort,
    pub paths: Paths<'a>,
    pub routes: Routes<'a>,
    interfaces: Vec<Interface>,
    stalled: Vec<Stalled>,
}

/// Asks what every SA answers, if only with an empty table: the way from this port to itself.
fn ask_anything(client: &Client) -> Result<()> {
    let own = client.port.gid;
    let (like, mask) = question::Scope::default().query(own, Some(Address::Gid(own)));
    client.table(&like, mask).map(drop)
}

impl Survey<'_> {
    fn sa(&mut self, destination: &Destination) -> Result<Sa> {
        let client = self.paths.client;
        let timed_out = |error: &anyhow::Error| failure::errno(error) == Some(ETIMEDOUT);
        let error = match ask_anything(client).map(|()| self.destination(destination)) {
            Ok(Ok(sought)) => return Ok(Sa::Answers(sought)),
            Ok(Err(error)) if timed_out(&error) => match ask_anything(client) {
                Ok(()) => return Ok(Sa::Refuses("it answers others, but not this query".into())),
                Err(error) => error,
            },
            Ok(Err(error)) | Err(error) => error,
        };
        if let Some(Malformed(how)) = error.downcast_ref() {
            return Ok(Sa::Malformed(how.clone()));
        }
        match failure::errno(&error) {
            Some(EBADMSG) => Ok(Sa::Malformed("its reply is no whole record".into())),
            Some(ETIMEDOUT) => Ok(Sa::Silent(self.routes.manager(self.port))),
            Some(errno) if REFUSALS.contains(&errno) => {
                let how = failure::cause(errno as u32, Operation::PathGet);
                Ok(Sa::Refuses(how))
            }
            _ => Err(error),
        }
    }

    fn destination(&mut self, destination: &Destination) -> Result<Sought> {
        if self.scope.pkey.is_some_and(|pkey| !self.port.is_in(pkey)) {
            return Ok(Sought::Needless);
        }
        self.stalled = ip::stalled(&mut self.paths, &self.interfaces, &self.scope);
        // Without a carrier, nobody can be asked for an IP address.
        if !self.stalled.is_empty() && self.peer.ipoib().is_some() {
            return Ok(Sought::Needless);
        }
        match find::find(self, destination)? {
            ControlFlow::Continue(lead) => self.remote(lead),
            ControlFlow::Break(sought) => Ok(sought),
        }
    }

    /// Fails if the SA's NodeRecord has the port at another LID than its path does. The switches
    /// would otherwise be blamed for the route to that LID.
    fn check_lid(&self, lead: &find::Lead) -> Result<()> {
        let Address::Gid(gid) = lead.address else {
            return Ok(());
        };
        let like = NodeRecord {
            port_guid: gid.guid,
            ..Default::default()
        };
        let client = self.paths.client;
        let lids = 1 << client.port.attributes.need(uapi::LMC)?;
        let node = client
            .table(&like, NodeRecord::PORT_GUID)
            .unwrap_or_default()
            .pop();
        match node.filter(|node| lead.lid.0.wrapping_sub(node.lid.0) >= lids) {
            Some(node) => bail!(Malformed(format!(
                "its path has DLID {}, and its own NodeRecord has that port at LID {}",
                lead.lid, node.lid
            ))),
            None => Ok(()),
        }
    }

    fn remote(&mut self, lead: find::Lead) -> Result<Sought> {
        let (there, arrival) = self.routes.follow(self.port.lid, lead.lid);
        let is_stranger = |node: NodeRecord| matches!(lead.address, Address::Gid(gid) if gid.guid != node.port_guid);
        if matches!(there.end, RouteEnd::Broken(_)) || arrival.is_some_and(is_stranger) {
            self.check_lid(&lead)?;
        }
        let node = match arrival.or(lead.node) {
            None if lead.is_shown => find::node_record(self.paths.client, lead.lid),
            node => node,
        };
        if node.is_none() && !lead.is_shown {
            // Only the route can show that a port has this LID.
            match (&there.end, there.cables.len()) {
                (RouteEnd::Broken(Break::NoEntry(switch)), 1) => {
                    return Ok(Sought::Absent(Absence::Unrouted(switch.clone())))
                }
                (RouteEnd::Hidden(why), _) => return Ok(Sought::Hidden(why.clone())),
                _ => {}
            }
        }
        let path = self.paths.present(lead.address, &self.scope)?;
        let slid = path.map_or(self.port.lid, |path| path.slid);
        let back = arrival.map(|node| self.routes.follow(node.lid, slid).0);
        let is_router = node.is_some_and(|node| node.node_type == NodeType::ROUTER);
        let is_router = is_router && lead.address != Address::Lid(lead.lid);
        // What a router's port holds is for other destinations.
        let names = [
            Some(lead.address),
            node.filter(|_| !is_router)
                .map(|node| Address::Gid(self.paths.client.gid(node.port_guid))),
        ];
        let names = Vec::from_iter(names.into_iter().flatten());
        let client = self.paths.client;
        let capabilities = client.capabilities();
        let cached = cache::entries(&mut self.paths, &names, lead.lid, &self.scope)?;
        let ipoib = ipoib::interfaces(&mut self.paths, self.peer, &names, &self.interfaces)?;
        let to_ping = match (path, &there.end, node.map(|node| node.node_type)) {
            (None, ..) => Err("there is no path"),
            (_, RouteEnd::Broken(_), _) => Err("the route is broken"),
            (_, _, Some(NodeType::SWITCH)) => Err("switches answer none"),
            (Some(path), ..) => Ok(path),
        };
        let (pings, counters) = traffic::test(client, to_ping, [&there].into_iter().chain(&back));
        let link = self.peer.on_link().filter(|link| !link.is_own);
        let ip = link.map(|link| ip::facts(self.resolver, self.peer, link));
        Ok(Sought::Found(Box::new(Remote {
            name: self.routes.name(node.as_ref(), lead.lid),
            guid: node.map(|node| node.port_guid),
            lid: lead.lid,
            is_router,
            pkeys: self.routes.pkeys(lead.station, node.as_ref()),
            path,
            has_other_path: lead.has_path,
            qos_is_off: capabilities.is_some_and(|sa| !sa.has_qos()),
            cached,
            ipoib,
            pings,
            counters,
            ip: ip.transpose()?,
            there,
            back,
        })))
    }
}

pub fn gather(
    resolver: &Resolver,
    peer: &Peer,
    destination: &Destination,
    scope: Scope,
) -> Result<Facts> {
    let client = &peer.client;
    if client.port.attributes.has(uapi::OPA) {
        bail!("{} is an Omni-Path port", client.port.name());
    }
    let port = local::read(&client.port)?;
    if let Some(alias) = scope.sgid {
        ensure!(
            local::has_alias(&client.port, alias)?,
            "{} has no alias {alias}; see \"ibsa alias\"",
            client.port.name()
        );
    }
    let mut survey = Survey {
        resolver,
        peer,
        scope,
        port: &port,
        paths: Paths {
            client,
            known: Vec::new(),
        },
        routes: Routes::new(client, resolver.names(), port.lid),
        interfaces: ip::interfaces(resolver, peer, &scope)?,
        stalled: Vec::new(),
    };
    let sa = match port.is_managed() {
        true => survey.sa(destination)?,
        false => Sa::Unasked,
    };
    let stalled = survey.stalled;
    Ok(Facts {
        port,
        pkey: scope.pkey,
        sa,
        stalled,
    })
}
