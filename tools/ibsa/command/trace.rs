// SPDX-License-Identifier: GPL-2.0

//! `ibsa trace`.

use super::for_each;
use crate::{
    address::Target,
    client::Client,
    counters::{Counters, Reader},
    destination::{Destination, NameMap, Resolver},
    output::{self, description, gbps, Output},
    route::{self, End, Fault, Hop, Limits, Link, Subnet},
};
use anyhow::{anyhow, Context, Result};
use sa::{cache::Address, record::*, Lid, PKey};
use serde_json::{json, Value};
use std::collections::HashMap;

/// OpenSM shows a port only if it shares a partition with the caller, and a cable only if its two
/// ends share one as well.
pub const WHY_HIDDEN: &str =
    "it shows only what shares a partition, which two limited members do not";

/// Asks the SA for single records, so that a trace need not read the whole fabric.
pub struct Records<'a>(pub &'a Client);

impl Subnet for Records<'_> {
    type Error = anyhow::Error;

    fn node(&mut self, lid: Lid) -> Result<Option<NodeRecord>> {
        let like = NodeRecord {
            lid,
            ..Default::default()
        };
        Ok(self.0.table(&like, NodeRecord::LID)?.pop())
    }

    fn port(&mut self, lid: Lid, port: u8) -> Result<Option<PortInfo>> {
        let options = PortInfoRecord::OPTION_EXTENDED_SPEEDS;
        let like = PortInfoRecord {
            lid,
            port,
            options,
            ..Default::default()
        };
        let mask = PortInfoRecord::LID | PortInfoRecord::PORT | PortInfoRecord::OPTIONS;
        Ok(self.0.table(&like, mask)?.pop().map(|record| record.info))
    }

    fn link(&mut self, from_lid: Lid, from_port: u8) -> Result<Option<LinkRecord>> {
        let like = LinkRecord {
            from_lid,
            from_port,
            ..Default::default()
        };
        let exact = LinkRecord::FROM_LID | LinkRecord::FROM_PORT;
        if let Some(link) = self.0.table(&like, exact)?.pop() {
            return Ok(Some(link));
        }
        // OpenSM rounds `from_lid` down by the subnet's LMC, which a switch's LID need not follow.
        let links = self.0.table(&like, LinkRecord::FROM_PORT)?;
        Ok(links.into_iter().find(|link| link.from_lid == from_lid))
    }

    fn forwarding(&mut self, lid: Lid, dlid: Lid) -> Result<Option<ForwardingRecord>> {
        let mask = ForwardingRecord::LID | ForwardingRecord::BLOCK;
        Ok(self
            .0
            .table(&ForwardingRecord::covering(lid, dlid), mask)?
            .pop())
    }
}

/// The counters of a route's ports, by LID and number.
type RouteCounters = HashMap<(Lid, u8), Option<Counters>>;

/// A route, as far as it goes, and what the SA makes of it.
pub struct Trace {
    slid: Lid,
    dlid: Lid,
    pub hops: Vec<Hop>,
    outcome: Result<Limits, Fault>,
    pkey: Option<PKey>,
    sa_path: Option<PathRecord>,
}

impl Trace {
    /// Follows the route to `target`, from the port of `client` unless `from` names another.
    pub fn new(
        client: &Client,
        from: Option<Target>,
        target: Target,
        pkey: Option<PKey>,
    ) -> Result<Self> {
        let (sgid, slid) = match from {
            Some(from) => client.lookup(from).map(|port| (port.gid, port.base_lid))?,
            None => (client.port.gid, client.port.lid()?),
        };
        // Past the kernel's cache: the route is today's, so the path to compare it with must be.
        let address = target.address(client.port.gid.prefix);
        let like = PathRecord {
            sgid,
            pkey: pkey.unwrap_or_default(),
            numb_path: 1,
            ..Default::default()
        };
        let scope =
            PathRecord::SGID | PathRecord::NUMB_PATH | PathRecord::PKEY.when(pkey.is_some());
        let (like, mask) = match address {
            Address::Gid(dgid) => (PathRecord { dgid, ..like }, PathRecord::DGID),
            Address::Lid(dlid) => (PathRecord { dlid, ..like }, PathRecord::DLID),
        };
        let sa_path = client.table(&like, mask | scope)?.pop();
        let dlid = match (address, sa_path) {
            (Address::Lid(lid), _) => lid,
            (_, Some(path)) => path.dlid,
            // The SA gives no path along a broken route, which is the one worth tracing.
            (_, None) => client.lookup(target)?.base_lid,
        };
        let mut hops = Vec::new();
        let outcome = route::walk(&mut Records(client), slid, dlid, |hop| hops.push(hop))?;
        Ok(Self {
            slid,
            dlid,
            hops,
            outcome,
            pkey,
            sa_path,
        })
    }

    /// Returns whether `hop` sets the route's rate, while another could go faster.
    pub fn is_bottleneck(&self, hop: &Hop) -> bool {
        let rate = |limits: Limits| limits.link.map(Link::data_mbps);
        let least = self.outcome.ok().and_then(rate);
        least.is_some()
            && rate(hop.limits()) == least
            && self.hops.iter().any(|other| rate(other.limits()) > least)
    }

    /// Returns the kind of fault that makes the route useless or unknown, and a sentence about it.
    pub fn fault(&self, names: &NameMap) -> Option<(&'static str, String)> {
        const REROUTE: &str = "see the subnet manager's log, and have it sweep";
        const ELSEWHERE: &str =
            "use ibtracert, or --from on a full member of the default partition";
        let name = |lid| {
            let mut nodes = self
                .hops
                .iter()
                .flat_map(|hop| [hop.from.node, hop.to.node]);
            match nodes.find(|node| node.lid == lid) {
                Some(node) => format!("\"{}\" (LID {lid})", names.name_of(&node)),
                None => format!("LID {lid}"),
            }
        };
        let dead_end = |what, remedy| ("dead_end", format!("dead end: {what}; {remedy}"));
        let hidden = |what| {
            (
                "hidden",
                format!("the SA hides {what}; {WHY_HIDDEN}; {ELSEWHERE}"),
            )
        };
        let Err(fault) = self.outcome else {
            let partition = self.pkey.map(|pkey| format!(" in partition {pkey}"));
            let error = format!(
                "no path: the cables lead there, but the SA gives no path{}; \
                 check the partitions of both ports",
                partition.unwrap_or_default()
            );
            return self.sa_path.is_none().then_some(("no_path", error));
        };
        Some(match fault {
            Fault::Loop(lid) => (
                "loop",
                format!("loop: the route returns to {}; {REROUTE}", name(lid)),
            ),
            Fault::TooLong(lid) => (
                "too_long",
                format!("too many hops at {}; {REROUTE}", name(lid)),
            ),
            Fault::NoRoute(lid) => dead_end(
                format!("{} has no route to LID {}", name(lid), self.dlid),
                "check that a port has that LID",
            ),
            Fault::PortDown(lid, port) => dead_end(
                format!("port {port} of {} is not active", name(lid)),
                "check its cable",
            ),
            Fault::WrongEnd(lid) => dead_end(format!("the route ends at {}", name(lid)), REROUTE),
            Fault::HiddenNode(lid) => hidden(format!("the switch or host with LID {lid}")),
            Fault::HiddenPort(lid, port) => hidden(format!("port {port} of {}", name(lid))),
            Fault::HiddenLink(lid, port) => hidden(format!(
                "the switch or host behind port {port} of {}",
                name(lid)
            )),
        })
    }

    /// Reads the counters of every port on the route.
    fn counters(&self, client: &Client) -> Result<RouteCounters> {
        let ends = self.hops.iter().flat_map(|hop| [hop.from, hop.to]);
        let ports = Vec::from_iter(ends.map(|end| (end.node.lid, end.port)));
        let counters = Reader::open(&client.port, client.remaining_ms())?.read(&ports)?;
        Ok(ports.into_iter().zip(counters).collect())
    }

    fn describe(&self, names: &NameMap, counters: &RouteCounters) -> Value {
        let end = |end: &End| {
            let counters = counters.get(&(end.node.lid, end.port)).copied().flatten();
            json!({
                "node_guid": end.node.node_guid.to_string(),
                "description": description(&end.node.description),
                "name": names.of(&end.node),
                "lid": end.node.lid.0,
                "port": end.port,
                "counters": counters.map(Counters::describe),
            })
        };
        let hop = |hop: &Hop| {
            let Limits { link, mtu } = hop.limits();
            json!({
                "from": end(&hop.from),
                "to": end(&hop.to),
                "width": link.map(|link| link.width),
                "speed": link.map(|link| link.speed.name()),
                "rate_gbps": gbps(link.map(Link::mbps)),
                "mtu": mtu.and_then(|mtu| mtu.bytes()),
                "bottleneck": self.is_bottleneck(hop),
            })
        };
        let limits = self.outcome.unwrap_or_default();
        let (fault, error) = self.fault(names).unzip();
        json!({
            "slid": self.slid.0,
            "dlid": self.dlid.0,
            "pkey": self.sa_path.map(|path| path.pkey).or(self.pkey).map(|pkey| pkey.0),
            "hops": self.hops.iter().map(hop).collect::<Vec<_>>(),
            "rate_gbps": gbps(limits.link.map(Link::mbps)),
            "mtu": limits.mtu.and_then(|mtu| mtu.bytes()),
            "sa_rate_gbps": gbps(self.sa_path.and_then(|path| path.rate.mbps())),
            "sa_mtu": self.sa_path.and_then(|path| path.mtu.bytes()),
            "fault": fault,
            "error": error,
        })
    }
}

/// Returns `name[port]` for a table of links.
pub fn place(end: &Value) -> String {
    let name = end["name"].as_str().or(end["description"].as_str());
    let name = name.unwrap_or_default();
    format!("{name}[{}] LID {}", end["port"], end["lid"])
}

fn render(trace: &Value) -> String {
    let hops = trace["hops"].as_array().map_or(&[][..], Vec::as_slice);
    let row = |(number, hop): (usize, &Value)| {
        let places = json!({
            "hop": number,
            "from": place(&hop["from"]),
            "to": place(&hop["to"]),
            "": if hop["bottleneck"] == true { "<- bottleneck" } else { "" },
        });
        output::merge(hop.clone(), places)
    };
    let rows: Vec<_> = (1..).zip(hops).map(row).collect();
    let table = output::table(
        &rows,
        &[
            "hop",
            "from",
            "to",
            "width",
            "speed",
            "rate_gbps",
            "mtu",
            "",
        ],
    );
    if !trace["fault"].is_null() {
        return table;
    }
    let summary = |rate: &str, mtu: &str| {
        format!(
            "{}, MTU {}",
            output::text(rate, &trace[rate]),
            output::text(mtu, &trace[mtu])
        )
    };
    let (ours, theirs) = (
        summary("rate_gbps", "mtu"),
        summary("sa_rate_gbps", "sa_mtu"),
    );
    let limited_by = |key| hops.is_empty() || hops.iter().any(|hop| hop[key] == trace[key]);
    let inside = match limited_by("rate_gbps") && limited_by("mtu") {
        true => "",
        false => ", as the switch's port 0 allows",
    };
    let remark = match ours == theirs {
        true => String::new(),
        false => format!("The SA's path record says {theirs}.\n"),
    };
    format!(
        "{table}The route to LID {} carries {ours}{inside}.\n{remark}",
        trace["dlid"]
    )
}

/// Returns a line for each port with errors or discards, or one that says that there are none.
fn render_counters(trace: &Value) -> String {
    let hops = trace["hops"].as_array().into_iter().flatten();
    let ends = Vec::from_iter(hops.flat_map(|hop| [&hop["from"], &hop["to"]]));
    let line = |end: &&Value| {
        let raised = (end["counters"].as_object()?.iter()).filter(|(_, value)| **value != 0);
        let raised = Vec::from_iter(raised.map(|(key, value)| format!("{key} {value}")));
        let port = output::escape(&place(end));
        (!raised.is_empty()).then(|| format!("{port} has counted {}.\n", raised.join(", ")))
    };
    let lines: String = ends.iter().filter_map(line).collect();
    match ends.iter().filter(|end| end["counters"].is_null()).count() {
        0 if lines.is_empty() && !ends.is_empty() => {
            "No port has counted an error or a discard.\n".into()
        }
        0 => lines,
        unread => format!("{lines}The counters of {unread} ports could not be read.\n"),
    }
}

pub fn run(
    resolver: &Resolver,
    from: Option<&Destination>,
    pkey: Option<PKey>,
    destinations: &[Destination],
    out: &mut Output,
) -> Result<()> {
    let identify = |source: &Destination| {
        let peer = resolver.locate(source)?;
        let port = resolver.serve(&peer, |target| peer.client.lookup(target))?;
        anyhow::Ok(Target::Gid(port.gid))
    };
    let from = from.map(|source| identify(source).with_context(|| format!("--from {source}")));
    let (from, names) = (from.transpose()?, resolver.names());
    for_each(resolver, destinations, out, |peer, target, out| {
        let pkey = pkey.or(peer.ipoib().map(|(_, interface)| interface.pkey));
        let trace = Trace::new(&peer.client, from, target, pkey)?;
        let counters = trace.counters(&peer.client).unwrap_or_else(|error| {
            out.note(&format!("cannot read the error counters: {error:#}"));
            RouteCounters::new()
        });
        out.block(&trace.describe(names, &counters), |trace| {
            render(trace) + &render_counters(trace)
        })?;
        if let Some((_, error)) = trace.fault(names) {
            out.fail(&anyhow!(error).context(target));
        }
        Ok(())
    })
}
