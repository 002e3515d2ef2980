// SPDX-License-Identifier: GPL-2.0

//! `ibsa cache prefetch`. A job's prolog runs it, so it fails unless connections will gain.

use crate::{
    arguments::Prefetch,
    client::Client,
    command::is_unknown,
    destination::{list, Destination, Peer, Resolver},
    options::{Options, Scope},
    output::{escape, Output},
    uapi::{self, Operation},
};
use anyhow::{anyhow, ensure, Result};
use sa::PKey;
use serde_json::json;
use std::{collections::BTreeMap, fs};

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
    want: &Prefetch,
) -> Result<u32> {
    let scope = peer.map_or(want.scope, |peer| peer.scope(&want.scope));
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

/// How many paths each port has cached, by its name. A port that has failed is asked no more.
type Counts = BTreeMap<String, Option<u32>>;

/// A destination need be in only one of the subnets.
fn fetch_one(
    resolver: &Resolver,
    rails: &[Client],
    destination: &Destination,
    want: &Prefetch,
    counts: &mut Counts,
    out: &mut Output,
) -> Result<()> {
    let mut found = Err(anyhow!("no port could ask for it"));
    for peer in resolver.views(&resolver.locate(destination)?, rails) {
        let count = counts.entry(peer.client.port.name()).or_insert(Some(0));
        let Some(before) = *count else { continue };
        match fetch(resolver, &peer.client, Some(&peer), want) {
            Ok(more) => {
                *count = Some(before + more);
                found = Ok(());
            }
            Err(error) if is_unknown(&error) => found = found.or(Err(error)),
            Err(error) => {
                *count = None;
                out.fail(&error);
            }
        }
    }
    found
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
    let mut counts = Counts::new();
    if (1..=MAX_SINGLES).contains(&destinations.len()) {
        for destination in &destinations {
            if let Err(error) = fetch_one(&resolver, &rails, destination, want, &mut counts, out) {
                out.fail(&error.context(destination.clone()));
            }
        }
    } else {
        for rail in &rails {
            let count = fetch(&resolver, rail, None, want).inspect_err(|error| out.fail(error));
            counts.insert(rail.port.name(), count.ok());
        }
    }

    let count_of = |rail: &Client| counts.get(&rail.port.name()).copied().flatten();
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
