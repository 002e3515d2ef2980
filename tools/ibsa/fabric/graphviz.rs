// SPDX-License-Identifier: GPL-2.0

//! A fabric as a Graphviz graph.

use super::{label, Fabric};
use crate::{destination::NameMap, output::escape, route::Hop};

const ON_ROUTE: &str = ", color=blue, penwidth=3";
const BOTTLENECK: &str = ", color=red, penwidth=5";
const DEGRADED: &str = ", color=orange, fontcolor=orange, penwidth=3";

/// Returns `text` for a quoted label, in which Graphviz expands backslashes and HTML entities.
fn quote(text: &str) -> String {
    escape(text)
        .replace('\\', r"\\")
        .replace('"', r#"\""#)
        .replace('&', "&amp;")
}

/// Draws `fabric`. Each hop of `route` comes with whether it is a bottleneck.
pub fn render(fabric: &Fabric, names: &NameMap, route: &[(Hop, bool)]) -> String {
    let mut graph = String::from(
        "graph fabric {\n\trankdir=LR;\n\tranksep=2;\n\tedge [fontsize=9, color=gray50];\n",
    );
    let ends = |hop: &Hop| [hop.from, hop.to].map(|end| (end.node.node_guid, end.port));
    for (guid, node) in &fabric.nodes {
        let name = quote(&names.name_of(&node.info));
        let lids: Vec<_> = node
            .end_ports()
            .map(|port| port.info.lid().to_string())
            .collect();
        let lids = lids.join(",");
        let shape = if node.is_switch() { "box" } else { "ellipse" };
        let visited = route
            .iter()
            .flat_map(|(hop, _)| ends(hop))
            .any(|(at, _)| at == *guid);
        let style = if visited { ON_ROUTE } else { "" };
        graph += &format!("\t\"{guid}\" [label=\"{name}\\nLID {lids}\", shape={shape}{style}];\n");
    }
    for cable in fabric.cables() {
        // Hosts first, so that they share a rank.
        let (from, to) = match cable.from.node.is_switch() && !cable.to.node.is_switch() {
            true => (cable.to.place(), cable.from.place()),
            false => (cable.from.place(), cable.to.place()),
        };
        let style = match route.iter().find(|(hop, _)| ends(hop).contains(&from)) {
            Some((_, true)) => BOTTLENECK,
            Some((_, false)) => ON_ROUTE,
            None if cable.could_be().is_some() => DEGRADED,
            None => "",
        };
        let mut link = cable.link().map(label).unwrap_or_default();
        if let Some(best) = cable.could_be() {
            link += &format!("\\ncould be {}", label(best));
        }
        graph += &format!(
            "\t\"{}\" -- \"{}\" [label=\"{}\", taillabel={}, headlabel={}{style}];\n",
            from.0, to.0, link, from.1, to.1,
        );
    }
    graph + "}\n"
}
