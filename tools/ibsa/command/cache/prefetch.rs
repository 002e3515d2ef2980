// SPDX-License-Identifier: GPL-2.0

//! `ibsa cache prefetch`. A job's prolog runs it, so it fails unless connections will gain.

use crate::{
    arguments::Prefetch,
    client::Client,
    command::is_unknown,
    destination::{list, Destination, Peer, Resolver},
    failure,
    options::{Options, Scope},
    output::{escape, Output},
    uapi::{self, Operation},
};
use anyhow::{anyhow, ensure, Result};
use sa::PKey;
use serde_json::json;
use std::{
    collections::{btree_map::Entry, BTreeMap},
    fs,
};

/// Beyond this many destinations, one table of all paths costs the SA less than finding the names.
const MAX_SINGLES: usize = 32;

/// `RDMA_PS_TCP`, where rdma_cm puts it in a ServiceID.
const TCP_PORT_SPACE: u64 = 0x0106 << 16;

/// With QoS on, the SA may give each partition, service and class another path.
fn served_under_qos(scope: &Scope) -> String {
    let (Some(pkey), Some(service)) = (scope.pkey, scope.service_id) else {
        return "QoS is on, so these paths serve no connection of rdma_cm or SRP, only callers that \
            ask with just these fields. For connections give --tcp-port, or --pkey and \
            --service-id."
            .into();
    };
    let (served, not) = match scope.qos_class {
        Some(class) => (
            format!("rdma_cm over IPv4 with type of service {class}"),
            "IPv6 or SRP",
        ),
        None => (
            "SRP, and rdma_cm over IPv6 with traffic class 0".into(),
            "IPv4",
        ),
    };
    format!(
        "QoS is on, so these paths serve only connections to service {service:#x} in partition \
        {pkey}: {served}, but not {not}."
    )
}

fn has_qos(client: &Client) -> Option<bool> {
    Some(client.port.attributes.get(uapi::CLASS_PORT_INFO)?.has_qos())
}

/// Returns the scopes to ask within. With QoS off, one path serves every TCP port.
fn scopes(client: &Client, scope: Scope, tcp_ports: &[u16]) -> Vec<Scope> {
    if tcp_ports.is_empty() || has_qos(client) == Some(false) {
        return vec![scope];
    }
    let of_port = |&port: &u16| Scope {
        pkey: scope.pkey.or(Some(PKey::DEFAULT)),
        service_id: Some(TCP_PORT_SPACE | u64::from(port)),
        qos_class: scope.qos_class.or(Some(0)),
        ..scope
    };
    tcp_ports.iter().map(of_port).collect()
}

/// Caches the paths to `peer`, or to every port. Returns how many.
fn fetch(
    resolver: &Resolver,
    client: &Client,
    peer: Option<&Peer>,
    scope: Scope,
    want: &Prefetch,
) -> Result<u32> {
    let ask = |request| {
        client
            .ask(Operation::CachePrefetch, request)?
            .need(uapi::COUNT)
    };
    let within = |scope: &Scope| {
        let request = client.within(scope).with(uapi::HOLD_S, want.hold);
        match peer {
            Some(peer) => resolver.serve(peer, |target| ask(client.to(target, request.clone()))),
            None => ask(request),
        }
    };
    scopes(client, scope, &want.tcp_port)
        .iter()
        .map(within)
        .sum()
}

/// Fills the rails' caches, destination by destination.
struct Filler<'a> {
    resolver: &'a Resolver,
    want: &'a Prefetch,
    /// How many paths each port has cached, by its name. A port that has failed is asked no more.
    counts: BTreeMap<String, Option<u32>>,
    /// For a long list, whether the SA has given a table, by port and partition.
    tables: Option<BTreeMap<(String, Option<u16>), bool>>,
}

impl Filler<'_> {
    /// Returns how many more paths there are now that `peer` is cached.
    fn fetch_peer(&mut self, peer: &Peer) -> Result<u32> {
        let client = &peer.client;
        let scope = peer.scope(&self.want.scope);
        let key = (client.port.name(), scope.pkey.map(PKey::partition));
        match self.tables.as_mut().map(|tables| tables.entry(key)) {
            Some(Entry::Occupied(has_table)) if *has_table.get() => return Ok(0),
            Some(Entry::Vacant(has_table)) => {
                match fetch(self.resolver, client, None, scope, self.want) {
                    Err(error) if failure::errno(&error) == Some(libc::EOPNOTSUPP) => {
                        _ = has_table.insert(false)
                    }
                    count => return count.inspect(|_| _ = has_table.insert(true)),
                }
            }
            _ => {}
        }
        let ports =
            peer.each_port(|port| fetch(self.resolver, client, Some(port), scope, self.want));
        ports.into_iter().sum()
    }

    /// A destination need be in only one of the subnets.
    fn fetch_destination(
        &mut self,
        destination: &Destination,
        rails: &[Client],
        out: &mut Output,
    ) -> Result<()> {
        let mut found = Err(anyhow!("no port could ask for it"));
        for peer in (self.resolver).views(&self.resolver.locate(destination)?, rails) {
            let name = peer.client.port.name();
            let Some(before) = *self.counts.entry(name.clone()).or_insert(Some(0)) else {
                continue;
            };
            match self.fetch_peer(&peer) {
                Ok(more) => {
                    self.counts.insert(name, Some(before + more));
                    found = Ok(());
                }
                Err(error) if is_unknown(&error) => found = found.or(Err(error)),
                Err(error) => {
                    self.counts.insert(name, None);
                    out.fail(&error);
                }
            }
        }
        found
    }
}

/// Returns why no connection will get the paths that `client` has cached.
fn obstacle(client: &Client, want: &Prefetch) -> Option<String> {
    let module = "/sys/module/ibsa";
    let has_ulps = fs::read_dir(format!("{module}/holders")).is_ok_and(|all| all.count() > 0);
    let max_age = fs::read_to_string(format!("{module}/parameters/twin_max_age_ms"));
    let server = client.port.attributes.get(uapi::LOCAL_SERVICE);
    let why = match server.map(|who| uapi::name(&uapi::SERVERS, who)).as_deref() {
        Some("other") => "another listener, such as ibacm, has the kernel's local service; stop it",
        Some("off") if !has_ulps => "the local service is off; set the parameter local_service=Y",
        _ if max_age.is_ok_and(|ms| ms.trim() == "0") => "the parameter twin_max_age_ms is 0",
        // Without a hold, such paths still keep their peers within reach while the SM is down.
        _ if has_qos(client) == Some(true) && want.hold.is_some() => {
            let scope = scopes(client, want.scope, &want.tcp_port)[0];
            let is_whole = scope.pkey.is_some() && scope.service_id.is_some();
            (!is_whole)
                .then_some("with QoS on, a hold needs --tcp-port, or --pkey and --service-id")?
        }
        _ => return None,
    };
    Some(format!("no connection will use these paths: {why}"))
}

pub fn run(client: Client, options: &Options, want: &Prefetch, out: &mut Output) -> Result<()> {
    let destinations = list::expand(&want.dest)?;
    let rails = client.rails(options)?;
    let resolver = Resolver::new(client, options)?;
    let is_long = destinations.len() > MAX_SINGLES;
    let mut filler = Filler {
        resolver: &resolver,
        want,
        counts: BTreeMap::new(),
        tables: is_long.then(BTreeMap::new),
    };
    // With QoS off, one table serves every partition, whichever the destinations are in.
    if destinations.is_empty() || is_long && rails.iter().all(|rail| has_qos(rail) == Some(false)) {
        for rail in &rails {
            let count =
                fetch(&resolver, rail, None, want.scope, want).inspect_err(|error| out.fail(error));
            filler.counts.insert(rail.port.name(), count.ok());
        }
    } else {
        for destination in &destinations {
            if let Err(error) = filler.fetch_destination(destination, &rails, out) {
                out.fail(&error.context(destination.clone()));
            }
        }
    }

    let count_of = |rail: &Client| filler.counts.get(&rail.port.name()).copied().flatten();
    let filled = Vec::from_iter(
        rails
            .iter()
            .filter_map(|rail| Some((rail, count_of(rail)?))),
    );
    if filled.is_empty() {
        return Ok(());
    }
    let total: u32 = filled.iter().map(|(_, count)| count).sum();
    let describe = |(rail, count): &(&Client, u32)| json!({ "device": rail.port.device, "port": rail.port.number, "count": count });
    let ports = Vec::from_iter(filled.iter().map(describe));
    let line = |(rail, count): &(&Client, u32)| {
        format!("Paths cached: {count} ({})\n", escape(&rail.port.name()))
    };
    let result = json!({ "count": total, "hold_s": want.hold, "ports": ports });
    out.show(&result, |_| filled.iter().map(line).collect())?;
    ensure!(total > 0, "no path was cached");

    if want.tcp_port.is_empty() && filled.iter().any(|(rail, _)| has_qos(rail) == Some(true)) {
        out.note(&served_under_qos(&want.scope));
    }
    let obstacle = filled.iter().find_map(|(rail, _)| obstacle(rail, want));
    obstacle.map_or(Ok(()), |why| Err(anyhow!(why)))
}
