// SPDX-License-Identifier: GPL-2.0

//! The path to each destination, on the first rail that has one, at the least cost to the SA.

use crate::{
    address::Target,
    client::Client,
    command::is_unknown,
    destination::{Peer, Resolver},
    failure::{self, Failure},
    options::Scope,
    port::Port,
};
use anyhow::{anyhow, Result};
use sa::{cache::Address, record::PathRecord, Guid, Lid};
use std::{collections::HashMap, rc::Rc};

/// Beyond this many destinations, a table of all paths is asked for.
const MAX_SINGLES: usize = 256;

pub struct Found {
    pub port: Rc<Port>,
    pub path: PathRecord,
}

/// The SA's paths from one port to all others.
#[derive(Default)]
struct Table {
    by_guid: HashMap<Guid, PathRecord>,
    by_lid: HashMap<Lid, PathRecord>,
}

impl Table {
    /// The table names no P_Key, or OpenSM would log an error for each port outside the partition.
    /// An SA that gives no table is asked for single paths.
    fn read(client: &Client, scope: &Scope) -> Self {
        let own = client.port.gid;
        let any_partition = Scope {
            pkey: None,
            ..*scope
        };
        let (like, mask) = any_partition.in_subnet(own.prefix).query(own, None);
        let mut table = Self::default();
        for path in client.table(&like, mask).unwrap_or_default() {
            table.by_guid.insert(path.dgid.guid, path);
            table.by_lid.entry(path.dlid).or_insert(path);
        }
        table
    }
}

/// What is known of one local port.
struct Rail {
    port: Rc<Port>,
    table: Option<Table>,
    /// A QoS policy may give each partition other paths.
    has_qos: bool,
    /// The SA cannot be asked, for this reason. Each further attempt would take a whole timeout.
    failure: Option<Failure>,
}

pub struct PathFinder<'a> {
    resolver: &'a Resolver,
    clients: &'a [Client],
    scope: Scope,
    uses_table: bool,
    rails: HashMap<String, Rail>,
}

impl<'a> PathFinder<'a> {
    pub fn new(resolver: &'a Resolver, clients: &'a [Client], scope: Scope, count: usize) -> Self {
        Self {
            resolver,
            clients,
            scope,
            uses_table: count > MAX_SINGLES,
            rails: HashMap::new(),
        }
    }

    fn find_on_rail(&mut self, peer: &Peer) -> Result<Found> {
        let client = &peer.client;
        let rail = self.rails.entry(client.port.name()).or_insert_with(|| {
            let table = self.uses_table.then(|| Table::read(client, &self.scope));
            Rail {
                port: client.port.clone().into(),
                has_qos: table.is_some() && client.capabilities().is_none_or(|sa| sa.has_qos()),
                table,
                failure: None,
            }
        });
        if let Some(failure) = &rail.failure {
            return Err(failure.clone().into());
        }
        let scope = peer.scope(&self.scope);
        let listed = |target: Target| {
            let table = (rail.table.as_ref()).filter(|_| scope.pkey.is_none() || !rail.has_qos)?;
            let path = match target.address(client.port.gid.prefix) {
                Address::Gid(gid) => table.by_guid.get(&gid.guid).filter(|it| it.dgid == gid),
                Address::Lid(lid) => table.by_lid.get(&lid),
            }?;
            // The peer's answer shows whether it is in the partition.
            let pkey = scope.pkey.unwrap_or(path.pkey);
            Some(PathRecord { pkey, ..*path })
        };
        let ask = |target| listed(target).map_or_else(|| client.path(target, &scope), Ok);
        let path = self.resolver.serve(peer, ask).inspect_err(|error| {
            let concerns_all = !is_unknown(error) && failure::errno(error) != Some(libc::ENOKEY);
            rail.failure = error.downcast_ref().filter(|_| concerns_all).cloned();
        })?;
        let port = rail.port.clone();
        Ok(Found { port, path })
    }

    /// Returns the path to each port of `peer`. Fails as the first rail does, if none has a path.
    pub fn find(&mut self, peer: &Peer) -> Vec<Result<Found>> {
        let mut first_errors = None;
        for view in self.resolver.views(peer, self.clients) {
            let ports = view.each_port(|port| self.find_on_rail(port));
            if ports.iter().any(Result::is_ok) {
                return ports;
            }
            first_errors.get_or_insert(ports);
        }
        first_errors.unwrap_or_else(|| vec![Err(anyhow!("there is no active port"))])
    }
}
