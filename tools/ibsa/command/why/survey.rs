// SPDX-License-Identifier: GPL-2.0

//! The order in which facts are gathered, and the questions to the SA that all steps share.

use super::{cache, find, ipoib, local, routes::Routes};
use crate::{
    client::Client,
    destination::{Destination, Peer, Resolver},
    failure,
    options::Scope,
    uapi::{self, Operation},
    why::facts::{Absence, Break, Facts, LocalPort, Remote, RouteEnd, Sa, Sought},
};
use anyhow::{bail, ensure, Result};
use libc::*;
use sa::{
    cache::{self as question, Address},
    record::{Mask, NodeType, PathRecord},
};
use std::ops::ControlFlow;

/// The errnos that stand for a status of the SA, or for a reply that is none.
const REFUSALS: [i32; 13] = [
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
    EBADMSG,
];

/// Asks the SA for paths, each once. A table is asked for, since that goes past the kernel's cache
/// and leaves it as it is.
pub struct Paths<'a> {
    pub client: &'a Client,
    known: Vec<((PathRecord, Mask), Option<PathRecord>)>,
}

impl Paths<'_> {
    pub fn present(&mut self, to: Address, scope: &Scope) -> Result<Option<PathRecord>> {
        let scope = question::Scope {
            source: scope.sgid.map(|alias| self.client.gid(alias)),
            pkey: scope.pkey,
            service_id: scope.service_id,
            qos_class: scope.qos_class,
        };
        let query = scope.query(self.client.port.gid, Some(to));
        if let Some(&(_, path)) = self.known.iter().find(|(asked, _)| *asked == query) {
            return Ok(path);
        }
        let path = self.client.table(&query.0, query.1)?.pop();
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
}

/// Asks what every SA answers, if only with an empty table: the way from this port to itself.
fn ping(client: &Client) -> Result<()> {
    let own = client.port.gid;
    let (like, mask) = question::Scope::default().query(own, Some(Address::Gid(own)));
    client.table(&like, mask).map(drop)
}

impl Survey<'_> {
    fn sa(&mut self, destination: &Destination) -> Result<Sa> {
        let client = self.paths.client;
        let timed_out = |error: &anyhow::Error| failure::errno(error) == Some(ETIMEDOUT);
        let error = match ping(client).map(|()| self.destination(destination)) {
            Ok(Ok(sought)) => return Ok(Sa::Answers(sought)),
            Ok(Err(error)) if timed_out(&error) => match ping(client) {
                Ok(()) => return Ok(Sa::Refuses("it answers others, but not this query".into())),
                Err(error) => error,
            },
            Ok(Err(error)) | Err(error) => error,
        };
        match failure::errno(&error) {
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
        match find::find(self, destination)? {
            ControlFlow::Continue(lead) => self.remote(lead),
            ControlFlow::Break(sought) => Ok(sought),
        }
    }

    fn remote(&mut self, lead: find::Lead) -> Result<Sought> {
        let (there, arrival) = self.routes.follow(self.port.lid, lead.lid);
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
        let capabilities = self.paths.client.port.attributes.get(uapi::CLASS_PORT_INFO);
        Ok(Sought::Found(Box::new(Remote {
            name: self.routes.name(node.as_ref(), lead.lid),
            guid: node.map(|node| node.port_guid),
            lid: lead.lid,
            is_router,
            pkeys: self.routes.pkeys(lead.station, node.as_ref()),
            path,
            has_other_path: lead.has_path,
            qos_is_off: capabilities.is_some_and(|sa| !sa.has_qos()),
            cached: cache::entries(&mut self.paths, &names, lead.lid, &self.scope)?,
            ipoib: ipoib::interfaces(&mut self.paths, self.peer, &names, &self.scope)?,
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
    };
    let sa = match port.is_managed() {
        true => survey.sa(destination)?,
        false => Sa::Unasked,
    };
    let pkey = scope.pkey;
    Ok(Facts { port, pkey, sa })
}
