// SPDX-License-Identifier: GPL-2.0

//! The nodes and cables of the fabric, kept in step with ibsim's.

use std::collections::{BTreeMap, HashMap, HashSet};

mod file;
#[cfg(test)]
mod tests;

/// A node's index and one of its port numbers, as the file has them.
pub type Port = (usize, u8);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Switch,
    Host,
    Router,
}

struct Node {
    name: String,
    kind: Kind,
    ports: u8,
    /// The port that an adapter gets: a host's first that has a cable. ibsim attaches a client to
    /// port 1 only, so there the two change numbers.
    attached: u8,
}

#[derive(Default)]
pub struct Topology {
    nodes: Vec<Node>,
    indices: HashMap<String, usize>,
    /// Each cable, from both of its ends.
    cables: BTreeMap<Port, Port>,
    /// Those that were pulled.
    pulled: BTreeMap<Port, Port>,
    /// The port GUIDs that the file gives. ibsim makes up its own.
    guids: HashMap<Port, u64>,
    /// For each switch and each attached port's node, a number that it shares with those it can reach.
    subnets: Vec<usize>,
}

/// Splits `[3]...` into the number and the rest.
fn bracketed(text: &str) -> Option<(u8, &str)> {
    let (number, rest) = text.trim_start().strip_prefix('[')?.split_once(']')?;
    Some((number.trim().parse().ok()?, rest))
}

/// Splits at the first quoted name.
fn quoted(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('"')?;
    let (name, after) = rest.split_once('"')?;
    Some((before, name, after))
}

fn at(node: usize) -> std::ops::RangeInclusive<Port> {
    (node, 0)..=(node, u8::MAX)
}

impl Topology {
    fn connect(&mut self, near: Port, far: Port) {
        if !self.cables.contains_key(&near) && !self.cables.contains_key(&far) {
            for (from, to) in [(near, far), (far, near)] {
                self.cables.insert(from, to);
                self.pulled.remove(&from);
            }
        }
    }

    fn find_subnets(&mut self) {
        let mut subnets = vec![usize::MAX; self.nodes.len()];
        // A host passes nothing on.
        let counts =
            |&(node, port): &Port| self.is_switch(node) || port == self.nodes[node].attached;
        for first in 0..self.nodes.len() {
            let mut open = vec![first];
            while let Some(node) = open.pop() {
                if subnets[node] == usize::MAX {
                    subnets[node] = first;
                    let cables = self.cables.range(at(node));
                    let cables = cables.filter(|(near, far)| counts(near) && counts(far));
                    open.extend(cables.map(|(_, far)| far.0));
                }
            }
        }
        self.subnets = subnets;
    }

    /// Follows a line that ibsim's console has accepted.
    pub fn apply(&mut self, line: &str) -> Option<()> {
        let (verb, name, rest) = quoted(line)?;
        let (node, port) = (*self.indices.get(name)?, bracketed(rest).map(|port| port.0));
        let chosen = |cables: &BTreeMap<Port, Port>| -> Vec<(Port, Port)> {
            let all = cables.range(at(node)).map(|(near, far)| (*near, *far));
            all.filter(|(near, _)| port.is_none_or(|port| port == near.1))
                .collect()
        };
        let verb = verb.trim().to_lowercase();
        if "link".starts_with(&verb) {
            let (_, far, rest) = quoted(rest)?;
            self.connect((node, port?), (*self.indices.get(far)?, bracketed(rest)?.0));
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
        self.find_subnets();
        Some(())
    }

    /// Turns the file's number of a port into ibsim's, or back.
    pub fn renumber(&self, (node, port): Port) -> u8 {
        match self.nodes[node].attached {
            attached if port == attached => 1,
            attached if port == 1 => attached,
            _ => port,
        }
    }

    /// A line for ibsim's console, with ibsim's number in each `"name"[port]`.
    pub fn renumber_line(&self, mut line: &str) -> String {
        let mut result = String::new();
        while let Some((before, name, rest)) = quoted(line) {
            result += &format!("{before}\"{name}\"");
            line = rest;
            if let (Some(&node), Some((port, rest))) = (self.indices.get(name), bracketed(rest)) {
                result += &format!("[{}]", self.renumber((node, port)));
                line = rest;
            }
        }
        result + line
    }

    /// Upper bounds of the numbers of nodes, switches and ports.
    pub fn size(&self) -> (usize, usize, usize) {
        let switches = (0..self.nodes.len()).filter(|&node| self.is_switch(node));
        let ports = self.nodes.iter().map(|node| usize::from(node.ports) + 1);
        (
            self.nodes.len() + 1,
            switches.count() + 1,
            ports.sum::<usize>() + 1,
        )
    }

    pub fn name(&self, node: usize) -> &str {
        &self.nodes[node].name
    }

    pub fn is_switch(&self, node: usize) -> bool {
        self.nodes[node].kind == Kind::Switch
    }

    /// The port that an adapter gets on the host of that name.
    pub fn host(&self, name: &str) -> Option<Port> {
        let node = *self.indices.get(name)?;
        (!self.is_switch(node)).then_some((node, self.nodes[node].attached))
    }

    /// The port that `NODE[PORT]` names, if it has a cable.
    pub fn port(&self, place: &str) -> Option<Port> {
        let (name, number) = place.split_at(place.rfind('[')?);
        let port = (*self.indices.get(name)?, bracketed(number)?.0);
        self.cables.contains_key(&port).then_some(port)
    }

    pub fn guid(&self, port: Port) -> Option<u64> {
        self.guids.get(&port).copied()
    }

    /// The far end of a port's cable.
    pub fn peer(&self, port: Port) -> Option<Port> {
        self.cables.get(&port).copied()
    }

    pub fn share_a_subnet(&self, a: Port, b: Port) -> bool {
        self.subnets[a.0] == self.subnets[b.0]
    }

    pub fn linked_hosts(&self) -> impl Iterator<Item = Port> + '_ {
        let nodes = self.nodes.iter().enumerate();
        nodes
            .filter(|(_, node)| node.kind == Kind::Host)
            .map(|(index, node)| (index, node.attached))
            .filter(|port| self.cables.contains_key(port))
    }

    /// The first linked host that is not `used`. If it can, it is in the subnet of the first that
    /// is, and on a switch of its own.
    pub fn unused_host(&self, used: &[Port]) -> Option<Port> {
        let switch = |port| self.peer(port).map(|(switch, _)| switch);
        let taken: HashSet<_> = used.iter().map(|&port| switch(port)).collect();
        self.linked_hosts()
            .filter(|port| !used.contains(port))
            .min_by_key(|&port| {
                let is_near = used
                    .first()
                    .is_none_or(|&first| self.share_a_subnet(first, port));
                (!is_near, taken.contains(&switch(port)))
            })
    }

    /// The port that a directed route from an adapter enters last.
    pub fn follow(&self, from: Port, route: &[u8]) -> Option<Port> {
        let Some((&first, rest)) = route.split_first() else {
            return Some(from);
        };
        let start = self.peer((from.0, self.renumber((from.0, first))))?;
        rest.iter()
            .try_fold(start, |(node, _), &port| self.peer((node, port)))
    }
}
