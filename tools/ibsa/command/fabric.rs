// SPDX-License-Identifier: GPL-2.0

//! `ibsa fabric`.

use super::trace::{place, Trace, WHY_HIDDEN};
use crate::{
    arguments::{self},
    client::Client,
    destination::{NameMap, Resolver},
    fabric::{cache_file, diff, graphviz, label, type_name, Cable, Fabric, Node, Port, Side},
    options::Options,
    output::{self, description, gbps, Output},
    route::Link,
};
use anyhow::{anyhow, bail, Context, Result};
use sa::record::*;
use serde_json::{json, Value};
use std::{
    io::{self, IsTerminal},
    iter::once,
};

/// Reads the whole subnet with four requests.
fn scan(client: &Client, progress: impl Fn(String)) -> Result<Fabric> {
    progress("[1/4] reading the nodes".into());
    let nodes = client.table(&NodeRecord::default(), Mask::NONE)?;
    progress(format!(
        "[2/4] {} node records; reading the ports",
        nodes.len()
    ));
    let options = PortInfoRecord::OPTION_EXTENDED_SPEEDS;
    let like = PortInfoRecord {
        options,
        ..Default::default()
    };
    let ports = client.table(&like, PortInfoRecord::OPTIONS)?;
    progress(format!(
        "[3/4] {} port records; reading the links",
        ports.len()
    ));
    let links = client.table(&LinkRecord::default(), Mask::NONE)?;
    progress(format!(
        "[4/4] {} link records; reading the switches",
        links.len()
    ));
    let switches = client.table(&SwitchInfoRecord::default(), Mask::NONE)?;
    let own = client.port.lid()?;
    Fabric::from_records(own, &nodes, &ports, &links, &switches)
        .context("the SA does not show this port; try again once the fabric has settled")
}

/// Returns a sentence about what `fabric` lacks, if anything.
///
/// Whatever is missing borders on what is there, so it leaves a loose end or a gap in a switch.
fn gaps(fabric: &Fabric, names: &NameMap, from_sa: bool) -> Option<String> {
    let loose = fabric
        .loose_ends()
        .map(|side| (side.node, side.port.number));
    // ibnetdiscover leaves out a port that does not answer.
    let mut all = loose.chain(fabric.missing_ports().filter(|_| from_sa));
    let (node, number) = all.next()?;
    let others = match all.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let place = format!("port {number} of \"{}\"{others}", names.name_of(&node.info));
    let what = match fabric.nodes.values().any(Node::is_switch) {
        true => "the cables or nodes",
        false => "the switches",
    };
    Some(match from_sa {
        true => format!(
            "incomplete: the SA hides {what} behind {place}, unless the fabric has just changed; \
             {WHY_HIDDEN}; use ibnetdiscover, which asks the switches themselves"
        ),
        false => format!("incomplete: the file lacks {what} behind {place}"),
    })
}

fn describe_node(node: &Node, names: &NameMap) -> Value {
    let port = |port: &Port| {
        json!({
            "port": port.number,
            "port_guid": port.guid.to_string(),
            "base_lid": port.info.lid().0,
            "lmc": port.info.lmc().get(),
        })
    };
    json!({
        "node_guid": node.info.node_guid.to_string(),
        "node_type": type_name(node.info.node_type),
        "description": description(&node.info.description),
        "name": names.of(&node.info),
        "num_ports": node.info.num_ports,
        "end_ports": node.end_ports().map(port).collect::<Vec<_>>(),
    })
}

fn describe_cable(cable: &Cable<'_>, names: &NameMap) -> Value {
    let side = |side: &Side<'_>| {
        json!({
            "node_guid": side.node.info.node_guid.to_string(),
            "description": description(&side.node.info.description),
            "name": names.of(&side.node.info),
            "lid": side.addressed().lid().0,
            "port": side.port.number,
        })
    };
    let link = cable.link();
    json!({
        "from": side(&cable.from),
        "to": side(&cable.to),
        "width": link.map(|link| link.width),
        "speed": link.map(|link| link.speed.name()),
        "rate_gbps": gbps(link.map(Link::mbps)),
        "mtu": cable.mtu().bytes(),
        "degraded": cable.could_be().is_some(),
        "could_be": cable.could_be().map(label),
    })
}

const NODE_COLUMNS: [&str; 6] = [
    "node_guid",
    "node_type",
    "num_ports",
    "lid",
    "name",
    "description",
];
const LINK_COLUMNS: [&str; 7] = ["from", "to", "width", "speed", "rate_gbps", "mtu", ""];

fn node_row(node: Value) -> Value {
    let ports = node["end_ports"].as_array().into_iter().flatten();
    let lids: Vec<_> = ports.map(|port| port["base_lid"].to_string()).collect();
    output::merge(node, json!({ "lid": lids.join(",") }))
}

fn link_row(link: Value) -> Value {
    let mark = link["could_be"].as_str();
    let mark = mark.map_or_else(String::new, |best| format!("<- degraded: could be {best}"));
    let cells = json!({ "from": place(&link["from"]), "to": place(&link["to"]), "": mark });
    output::merge(link, cells)
}

/// Prints a row at a time: as JSON values, a fabric takes thirty times the room of its file.
fn list(
    fabric: &Fabric,
    names: &NameMap,
    json: bool,
    complete: bool,
    out: &mut Output,
) -> Result<()> {
    let nodes = || fabric.nodes.values().map(|node| describe_node(node, names));
    let links = || fabric.cables().map(|cable| describe_cable(&cable, names));
    let text = |text: &str| once(text.to_owned());
    match json {
        true => out.stream(
            (text(r#"{"nodes":"#).chain(output::json_array(nodes())))
                .chain(text(r#","links":"#).chain(output::json_array(links())))
                .chain([format!(",\"complete\":{complete}}}\n")]),
        ),
        false => out.stream(
            (output::table_lines(|| nodes().map(node_row), &NODE_COLUMNS).chain(text("\n")))
                .chain(output::table_lines(|| links().map(link_row), &LINK_COLUMNS)),
        ),
    }
}

fn compare(old: &Fabric, new: &Fabric, names: &NameMap, out: &mut Output) -> Result<()> {
    let changes = diff::compare(old, new, names);
    let row = |change: &diff::Change| {
        json!({
            "change": change.kind,
            "name": change.name,
            "node_guid": change.node_guid.to_string(),
            "port": change.port,
            "was": change.was,
            "now": change.now,
        })
    };
    if changes.is_empty() {
        return out.show(&json!([]), |_| "No difference.\n".into());
    }
    let columns = ["change", "name", "port", "was", "now", "node_guid"];
    out.long_list(|| changes.iter().map(row), &columns)?;
    bail!("differences: {}", changes.len())
}

/// Reads the subnet that `--path` leads into, and that route.
fn survey(resolver: &Resolver, want: &arguments::Fabric) -> Result<(Fabric, Option<Trace>)> {
    let progress = |step: String| {
        if want.progress || io::stderr().is_terminal() {
            output::note(&step);
        }
    };
    let Some(destination) = &want.path else {
        return Ok((scan(&resolver.client, progress)?, None));
    };
    let traced = resolver.locate(destination).and_then(|peer| {
        let pkey = peer.ipoib().map(|(_, interface)| interface.pkey);
        let trace = resolver.serve(&peer, |to| Trace::new(&peer.client, None, to, pkey))?;
        Ok((peer.client, trace))
    });
    let (client, trace) = traced.with_context(|| destination.clone())?;
    Ok((scan(&client, progress)?, Some(trace)))
}

pub fn run(options: &Options, want: &arguments::Fabric, out: &mut Output) -> Result<()> {
    let old = want.diff.as_deref().map(cache_file::load).transpose()?;
    let (resolver, map);
    let ((fabric, trace), names) = match &want.load_cache {
        Some(file) => {
            map = NameMap::open(options.node_name_map.as_deref())?;
            ((cache_file::load(file)?, None), &map)
        }
        None => {
            resolver = Resolver::open(options)?;
            (survey(&resolver, want)?, resolver.names())
        }
    };
    let from_sa = want.load_cache.is_none();
    let gaps = gaps(&fabric, names, from_sa);

    if let Some(file) = &want.cache {
        // Nothing in the format could say that it is only a part.
        if let Some(gaps) = gaps {
            bail!("{} was not written: {gaps}", file.display());
        }
        cache_file::save(&fabric, file)?;
        let (nodes, links) = (fabric.nodes.len(), fabric.cables().count());
        let size = json!({ "node_count": nodes, "link_count": links });
        return out.show(&size, |_| {
            format!("Saved {nodes} nodes and {links} links.\n")
        });
    }
    if let Some(old) = &old {
        // What the SA hides would pass for gone.
        if let Some(gaps) = gaps.filter(|_| from_sa) {
            bail!("cannot compare: {gaps}");
        }
        return compare(old, &fabric, names, out);
    }
    if want.dot {
        let hops = trace.iter().flat_map(|trace| {
            trace
                .hops
                .iter()
                .map(|hop| (*hop, trace.is_bottleneck(hop)))
        });
        out.write(&graphviz::render(&fabric, names, &Vec::from_iter(hops)))?;
    } else {
        list(&fabric, names, options.json, gaps.is_none(), out)?;
    }
    match gaps {
        Some(gaps) if from_sa => out.fail(&anyhow!(gaps)),
        Some(gaps) => out.note(&gaps),
        None => {}
    }
    let fault = trace.and_then(|trace| trace.fault(names));
    fault.map_or(Ok(()), |(_, error)| Err(anyhow!(error)))
}
