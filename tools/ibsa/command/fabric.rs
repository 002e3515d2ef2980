// SPDX-License-Identifier: GPL-2.0

//! `ibsa fabric`.

use super::trace::{place, Trace};
use crate::{
    arguments::{self, Options},
    client::Client,
    fabric::{cache_file, description, graphviz, type_name, Cable, Fabric, Node, Side},
    output::{self, gbps, Output},
    uapi,
};
use anyhow::{anyhow, Context, Result};
use sa::{record::*, route::Link, Lid};
use serde_json::{json, Value};
use std::io::{self, IsTerminal};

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
    let own = Lid(client.port.attributes.need(uapi::LID)?.try_into()?);
    Fabric::from_records(own, &nodes, &ports, &links, &switches)
        .context("the SA does not show this port; try again once the fabric has settled")
}

fn describe_node(node: &Node) -> Value {
    let port = |(number, port): (u8, &crate::fabric::Port)| {
        json!({
            "port": number,
            "port_guid": port.guid.to_string(),
            "base_lid": port.info.lid().0,
            "lmc": port.info.lmc().get(),
        })
    };
    json!({
        "node_guid": node.info.node_guid.to_string(),
        "node_type": type_name(node.info.node_type),
        "description": description(&node.info.description),
        "num_ports": node.info.num_ports,
        "end_ports": node.end_ports().map(port).collect::<Vec<_>>(),
    })
}

fn describe_cable(cable: &Cable<'_>) -> Value {
    let side = |side: &Side<'_>| {
        json!({
            "node_guid": side.node.info.node_guid.to_string(),
            "description": description(&side.node.info.description),
            "lid": side.addressed().lid().0,
            "port": side.number,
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
    })
}

fn render(nodes: &[Value], links: &[Value]) -> String {
    let node = |node: &Value| {
        let ports = node["end_ports"].as_array().into_iter().flatten();
        let lids: Vec<_> = ports.map(|port| port["base_lid"].to_string()).collect();
        output::merge(node.clone(), json!({ "lid": lids.join(",") }))
    };
    let link = |link: &Value| {
        let places = json!({ "from": place(&link["from"]), "to": place(&link["to"]) });
        output::merge(link.clone(), places)
    };
    let nodes: Vec<_> = nodes.iter().map(node).collect();
    let links: Vec<_> = links.iter().map(link).collect();
    output::table(
        &nodes,
        &["node_guid", "node_type", "num_ports", "lid", "description"],
    ) + "\n"
        + &output::table(
            &links,
            &["from", "to", "width", "speed", "rate_gbps", "mtu"],
        )
}

pub fn run(options: &Options, want: &arguments::Fabric, out: &mut Output) -> Result<()> {
    let (fabric, trace) = match &want.load_cache {
        Some(file) => (cache_file::load(file)?, None),
        None => {
            let client = Client::open(options)?;
            let trace = want
                .path
                .map(|target| Trace::new(&client, target).context(target));
            let trace = trace.transpose()?;
            let progress = |step: String| {
                if want.progress || io::stderr().is_terminal() {
                    out.note(&step);
                }
            };
            (scan(&client, progress)?, trace)
        }
    };

    if let Some(file) = &want.cache {
        cache_file::save(&fabric, file)?;
        let (nodes, links) = (fabric.nodes.len(), fabric.cables().count());
        let size = json!({ "node_count": nodes, "link_count": links });
        out.show(&size, |_| {
            format!("Saved {nodes} nodes and {links} links.\n")
        })
    } else if want.dot {
        let hops = trace.iter().flat_map(|trace| {
            trace
                .hops
                .iter()
                .map(|hop| (*hop, trace.is_bottleneck(hop)))
        });
        out.write(&graphviz::render(&fabric, &hops.collect::<Vec<_>>()))?;
        let fault = trace.and_then(|trace| trace.fault());
        fault.map_or(Ok(()), |(_, error)| Err(anyhow!(error)))
    } else {
        let nodes: Vec<_> = fabric.nodes.values().map(describe_node).collect();
        let links: Vec<_> = fabric
            .cables()
            .map(|cable| describe_cable(&cable))
            .collect();
        out.show(&json!({ "nodes": nodes, "links": links }), |_| {
            render(&nodes, &links)
        })
    }
}
