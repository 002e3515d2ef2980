// SPDX-License-Identifier: GPL-2.0

//! The nodes and cables of the fabric, kept in step with ibsim's.

use std::collections::{BTreeMap, HashMap, HashSet};

/// A node's index and one of its port numbers.
type End = (usize, u8);

struct Node {
    name: String,
    is_switch: bool,
    ports: usize,
}

#[derive(Default)]
pub struct Topology {
    nodes: Vec<Node>,
    indices: HashMap<String, usize>,
    /// Each cable, from both of its ends.
    cables: BTreeMap<End, End>,
    /// Those that were pulled.
    pulled: BTreeMap<End, End>,
    /// For each node, a number that it shares with the nodes that it can reach.
    islands: Vec<usize>,
}

/// The number in `[3]...`.
fn bracketed(text: &str) -> Option<u8> {
    text.trim_start()
        .strip_prefix('[')?
        .split_once(']')?
        .0
        .parse()
        .ok()
}

/// Splits at the first quoted name.
fn quoted(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('"')?;
    let (name, after) = rest.split_once('"')?;
    Some((before, name, after))
}

fn at(node: usize) -> std::ops::RangeInclusive<End> {
    (node, 0)..=(node, u8::MAX)
}

impl Topology {
    /// Reads ibsim's format, which includes ibnetdiscover's. ibsim is the one to complain of errors.
    pub fn parse(text: &str) -> Self {
        let mut this = Self::default();
        let mut cables = Vec::new();
        for (before, name, after) in text.lines().filter_map(quoted) {
            let mut words = before.split_whitespace();
            if let Some(kind @ ("Switch" | "Hca" | "Ca" | "Rt")) = words.next() {
                let ports = words
                    .next()
                    .and_then(|count| count.parse::<u8>().ok())
                    .unwrap_or(0)
                    .into();
                this.indices.insert(name.to_owned(), this.nodes.len());
                this.nodes.push(Node {
                    name: name.to_owned(),
                    is_switch: kind == "Switch",
                    ports,
                });
            } else if let (Some(node), Some(port), Some(far_port)) = (
                this.nodes.len().checked_sub(1),
                bracketed(before),
                bracketed(after),
            ) {
                cables.push(((node, port), name, far_port));
            }
        }
        for (near, name, port) in cables {
            if let Some(&far) = this.indices.get(name) {
                this.connect(near, (far, port));
            }
        }
        this.find_islands();
        this
    }

    fn connect(&mut self, near: End, far: End) {
        if !self.cables.contains_key(&near) && !self.cables.contains_key(&far) {
            for (from, to) in [(near, far), (far, near)] {
                self.cables.insert(from, to);
                self.pulled.remove(&from);
            }
        }
    }

    fn find_islands(&mut self) {
        self.islands = vec![usize::MAX; self.nodes.len()];
        for first in 0..self.nodes.len() {
            let mut open = vec![first];
            while let Some(node) = open.pop() {
                if self.islands[node] == usize::MAX {
                    self.islands[node] = first;
                    // A host passes nothing on, and adapters use its port 1.
                    let uses = |end: &End| self.nodes[end.0].is_switch || end.1 == 1;
                    let cables = self
                        .cables
                        .range(at(node))
                        .filter(|(a, b)| uses(a) && uses(b));
                    open.extend(cables.map(|(_, far)| far.0));
                }
            }
        }
    }

    /// Follows a line that ibsim's console has accepted.
    pub fn apply(&mut self, line: &str) -> Option<()> {
        let (verb, name, rest) = quoted(line)?;
        let (node, port) = (*self.indices.get(name)?, bracketed(rest));
        let chosen = |cables: &BTreeMap<End, End>| -> Vec<(End, End)> {
            let all = cables.range(at(node)).map(|(near, far)| (*near, *far));
            all.filter(|(near, _)| port.is_none_or(|port| port == near.1))
                .collect()
        };
        let verb = verb.trim().to_lowercase();
        if "link".starts_with(&verb) {
            let (_, far, rest) = quoted(rest)?;
            self.connect((node, port?), (*self.indices.get(far)?, bracketed(rest)?));
        } else if "unlink".starts_with(&verb) || "clear".starts_with(&verb) {
            for (from, to) in chosen(&self.cables)
                .into_iter()
                .flat_map(|(a, b)| [(a, b), (b, a)])
            {
                self.cables.remove(&from);
                self.pulled.insert(from, to);
            }
        } else if "relink".starts_with(&verb) {
            chosen(&self.pulled)
                .into_iter()
                .for_each(|(near, far)| self.connect(near, far));
        }
        self.find_islands();
        Some(())
    }

    /// Upper bounds of the numbers of nodes, switches and ports.
    pub fn size(&self) -> (usize, usize, usize) {
        let switches = self.nodes.iter().filter(|node| node.is_switch).count();
        let ports: usize = self.nodes.iter().map(|node| node.ports + 1).sum();
        (self.nodes.len() + 1, switches + 1, ports + 1)
    }

    pub fn is_host(&self, name: &str) -> bool {
        self.indices
            .get(name)
            .is_some_and(|&node| !self.nodes[node].is_switch)
    }

    pub fn connected(&self, a: &str, b: &str) -> bool {
        let island = |name| self.indices.get(name).map(|&node| self.islands[node]);
        island(a) == island(b)
    }

    /// The first linked host that is not `used`, on a switch of its own if there is one.
    pub fn unused_host(&self, used: &[&str]) -> Option<&String> {
        let switch = |name: &str| Some(self.cables.get(&(*self.indices.get(name)?, 1))?.0);
        let taken: HashSet<_> = used.iter().map(|name| switch(name)).collect();
        let hosts = self
            .nodes
            .iter()
            .filter(|node| !node.is_switch)
            .map(|node| &node.name);
        hosts
            .filter(|name| switch(name).is_some() && !used.contains(&name.as_str()))
            .min_by_key(|name| taken.contains(&switch(name)))
    }

    /// The host at the end of a directed route, and the port that the route enters it by.
    pub fn host_at(&self, from: &str, route: &[u8]) -> Option<(&str, u8)> {
        let start = (*self.indices.get(from)?, 1);
        let (node, port) = route
            .iter()
            .try_fold(start, |end, &port| self.cables.get(&(end.0, port)).copied())?;
        (!self.nodes[node].is_switch).then_some((&self.nodes[node].name, port))
    }
}

#[cfg(test)]
mod tests {
    use super::Topology;

    const FABRIC: &str = r#"
Switch 8 "left"
[1] "a"[1]
[2] "b"[1](b1) # "b's description"
[8] "right"[8]

Switch 8 "right" # "a description"
[1] "c"[1]

Hca 2 "a"
[1](a1) "left"[1]
Hca 1 "b"
Ca 1 "c"
"#;

    #[test]
    fn adapters_spread_over_the_switches_before_they_share_one() {
        let fabric = Topology::parse(FABRIC);
        assert_eq!(fabric.unused_host(&["a"]).unwrap(), "c");
        assert_eq!(fabric.unused_host(&["a", "c"]).unwrap(), "b");
        assert_eq!(fabric.unused_host(&["a", "b", "c"]), None);
    }

    #[test]
    fn a_directed_route_follows_the_cables() {
        let fabric = Topology::parse(FABRIC);
        assert_eq!(fabric.host_at("a", &[]), Some(("a", 1)));
        assert_eq!(fabric.host_at("a", &[1, 8, 1]), Some(("c", 1)));
        assert_eq!(fabric.host_at("a", &[1, 8]), None);
        assert_eq!(fabric.host_at("a", &[1, 7, 1]), None);
    }

    #[test]
    fn pulling_a_cable_splits_the_fabric_until_it_is_back() {
        let mut fabric = Topology::parse(FABRIC);
        fabric.apply(r#"Unlink "left"[8]"#);
        assert!(fabric.connected("a", "b") && !fabric.connected("a", "c"));
        fabric.apply(r#"ReLink "right""#);
        assert!(fabric.connected("a", "c"));
    }
}
