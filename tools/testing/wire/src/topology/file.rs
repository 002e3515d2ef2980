// SPDX-License-Identifier: GPL-2.0

//! Reads a topology in ibsim's format, which includes ibnetdiscover's, as people save it.
//!
//! ibsim skips or misreads what it does not expect, and names no line. So it gets a clean copy.

use super::{at, bracketed, quoted, Kind, Node, Port, Topology};
use anyhow::{bail, ensure, Context, Result};
use std::collections::HashMap;

/// The settings that ibsim applies to the nodes that follow.
const SETTINGS: [&str; 11] = [
    "vendid",
    "devid",
    "sysimgguid",
    "switchguid",
    "caguid",
    "hcaguids",
    "rtguid",
    "width",
    "speed",
    "extspeed",
    "pdebug",
];
/// ibsim cuts longer names.
const MAX_NAME: usize = 63;

/// A line such as `[1](guid) "far"[2](guid) # ...`.
struct Cable<'a> {
    line: usize,
    near: Port,
    far: (&'a str, u8),
    guids: [Option<u64>; 2],
    /// LIDs, the width and the speed.
    details: String,
}

#[derive(Default)]
struct Reader<'a> {
    topology: Topology,
    /// For each node, its settings and its own line.
    headers: Vec<String>,
    /// The settings since the last node.
    settings: String,
    cables: Vec<Cable<'a>>,
    /// The node that has each GUID.
    guids: HashMap<u64, usize>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// Splits what follows a port's number into the GUID, if it has one, and the rest. The number that a
/// chassis prints on the port is of no use.
fn port_guid(mut text: &str) -> Result<(Option<u64>, &str)> {
    if let Some((_, rest)) = text
        .strip_prefix("[ext")
        .and_then(|rest| rest.split_once(']'))
    {
        text = rest;
    }
    match text.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
        Some((guid, rest)) => {
            let guid = hex(guid).with_context(|| format!("`{guid}` is no GUID"))?;
            Ok((Some(guid).filter(|&guid| guid != 0), rest))
        }
        None => Ok((None, text)),
    }
}

/// ibsim would take a `=` or a `lid` in the far node's description for its own.
fn without_description(text: &str) -> String {
    match (text.split_once('"'), text.rsplit_once('"')) {
        (Some((before, _)), Some((_, after))) => format!("{before}\"\"{after}"),
        _ => text.into(),
    }
}

impl<'a> Reader<'a> {
    fn line(&mut self, number: usize, line: &'a str) -> Result<()> {
        let mut words = line.split(|c: char| c.is_whitespace() || c == '"');
        let (first, second) = (words.next(), words.find(|word| !word.is_empty()));
        let count = second.filter(|word| word.bytes().all(|byte| byte.is_ascii_digit()));
        let setting = line.split_once(['=', '+']).map(|(key, _)| key.trim_end());
        let is_named = line.contains('"');
        match (first.unwrap_or_default(), count) {
            // Were it skipped, a node, a cable or a GUID would be lost.
            _ if line.contains('\x1b') && (is_named || setting.is_some()) => {
                bail!("it has a terminal's colour codes; save the file without them")
            }
            ("Switch", Some(count)) if is_named => self.node(Kind::Switch, count, line),
            ("Ca" | "Hca", Some(count)) if is_named => self.node(Kind::Host, count, line),
            ("Rt", Some(count)) if is_named => self.node(Kind::Router, count, line),
            ("SW" | "CA" | "RT", Some(_)) if line.contains(" 0x") => bail!(
                "this is the format of `ibnetdiscover -p`, which does not say what ports a node \
                 has; save the output of `ibnetdiscover` without -p"
            ),
            // Were it skipped, its ports would pass for those of the node before.
            ("Switch" | "Ca" | "Hca" | "Rt", _) if !self.headers.is_empty() => {
                bail!("expected a node, such as `Switch 36 \"name\"`")
            }
            _ if line.starts_with('[') && (bracketed(line).is_some() || is_named) => {
                self.cable(number, line)
            }
            _ if setting.is_some_and(|key| SETTINGS.contains(&key)) => {
                self.settings += &format!("{line}\n");
                Ok(())
            }
            ("include" | "do", _) if is_named => bail!("the lab takes one file, without commands"),
            _ if line.starts_with("@[") || setting == Some("module") => {
                bail!("the lab knows neither ibsim's modules nor its aliases")
            }
            // A comment, a title, a prompt, a warning or the heading of a chassis.
            _ => Ok(()),
        }
    }

    fn node(&mut self, kind: Kind, count: &str, line: &str) -> Result<()> {
        let (_, name, _) = quoted(line).context("the node's name has no closing quote")?;
        let ports = count.parse().ok().filter(|ports| (1..=254).contains(ports));
        let ports = ports.with_context(|| format!("a node has 1 to 254 ports, not {count}"))?;
        ensure!(
            (1..=MAX_NAME).contains(&name.len()) && !name.contains(['#', '@']),
            "a name has 1 to {MAX_NAME} bytes, and neither # nor @"
        );
        let index = self.topology.nodes.len();
        let earlier = self.topology.indices.insert(name.into(), index);
        ensure!(earlier.is_none(), "there is a node \"{name}\" already");

        let (key, prefix) = match kind {
            Kind::Switch => ("switchguid", "S-"),
            Kind::Host => ("caguid", "H-"),
            Kind::Router => ("rtguid", "R-"),
        };
        let mut header = std::mem::take(&mut self.settings);
        let given = header
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(key)?.split_once('='));
        let given =
            given.and_then(|(_, value)| hex(value.trim().split(['(', ' ', '\t']).next()?));
        // ibnetdiscover names a node after its GUID.
        let named = name
            .strip_prefix(prefix)
            .filter(|digits| digits.len() == 16)
            .and_then(hex);
        if let (None, Some(guid)) = (given, named) {
            header += &format!("{key}={guid:#x}\n");
        }
        if let Some(other) = given
            .or(named)
            .and_then(|guid| self.guids.insert(guid, index))
        {
            bail!(
                "\"{name}\" has the GUID of \"{}\"",
                self.topology.name(other)
            );
        }
        self.headers.push(header + line);
        self.topology.nodes.push(Node {
            name: name.into(),
            kind,
            ports,
            attached: 1,
        });
        Ok(())
    }

    fn cable(&mut self, line: usize, text: &'a str) -> Result<()> {
        const FORM: &str = "expected a cable, such as `[1] \"name\"[2]`";
        let node = self.headers.len().checked_sub(1);
        let node = node.context("a port comes before the first `Switch` or `Ca` line")?;
        let (port, rest) = bracketed(text).context(FORM)?;
        let (near_guid, rest) = port_guid(rest)?;
        let (_, name, rest) = quoted(rest).context(FORM)?;
        let (far_port, rest) = match rest.trim_start().starts_with('[') {
            true => bracketed(rest).context(FORM)?,
            false => (1, rest),
        };
        let (far_guid, rest) = port_guid(rest)?;
        self.cables.push(Cable {
            line,
            near: (node, port),
            far: (name, far_port),
            guids: [near_guid, far_guid],
            details: without_description(rest),
        });
        Ok(())
    }
}

impl Topology {
    /// Returns the fabric in a file, and the same as ibsim needs it.
    pub fn read(bytes: &[u8]) -> Result<(Self, String)> {
        // This follows a byte order mark, of UTF-16 too.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let text = text.replace("\r\n", "\n").replace('\u{a0}', " ");
        let mut reader = Reader::default();
        for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
            let read = reader.line(number, line.trim());
            read.with_context(|| format!("line {number}"))?;
        }
        let mut this = reader.topology;
        ensure!(
            !this.nodes.is_empty(),
            "there is no node; expected the format of ibnetdiscover or ibsim"
        );

        let mut details = HashMap::new();
        for cable in &reader.cables {
            let far = this
                .lay(cable)
                .with_context(|| format!("line {}", cable.line))?;
            details.insert(cable.near, cable.details.clone());
            // A cable that only one end lists has the same rate at the other.
            let rate = cable
                .details
                .rsplit_once("lid ")
                .and_then(|(_, rest)| rest.split_once(' '));
            let rate = rate.map_or(String::new(), |(_, rate)| format!("# lid 0 {rate}"));
            details.entry(far).or_insert(rate);
        }
        for (index, node) in this.nodes.iter_mut().enumerate() {
            if node.kind != Kind::Switch {
                let first = this.cables.range(at(index)).next();
                node.attached = first.map_or(1, |(near, _)| near.1);
            }
        }
        this.find_subnets();

        let mut clean = String::new();
        for (node, header) in reader.headers.iter().enumerate() {
            clean += &format!("\n{header}\n");
            for (&near, &far) in this.cables.range(at(node)) {
                let (port, name, far_port) =
                    (this.renumber(near), this.name(far.0), this.renumber(far));
                clean += &format!("[{port}] \"{name}\"[{far_port}] {}\n", details[&near]);
            }
        }
        Ok((this, clean))
    }

    /// Adds a cable of the file, unless its other end has done that, and returns the far port.
    fn lay(&mut self, cable: &Cable<'_>) -> Result<Port> {
        let (name, number) = cable.far;
        let node = self.indices.get(name);
        let node =
            node.with_context(|| format!("the file has no node \"{name}\"; is it cut short?"))?;
        let (near, far) = (cable.near, (*node, number));
        ensure!(near != far, "a cable joins two ports");
        for ((port, other), guid) in [(near, far), (far, near)].into_iter().zip(cable.guids) {
            let Node { name, ports, .. } = &self.nodes[port.0];
            ensure!(
                (1..=*ports).contains(&port.1),
                "\"{name}\" has no port {}",
                port.1
            );
            if let Some((node, number)) = self.peer(port).filter(|&peer| peer != other) {
                bail!(
                    "\"{name}\"[{}] is cabled to \"{}\"[{number}] already",
                    port.1,
                    self.name(node)
                );
            }
            if let Some(guid) = guid.filter(|_| !self.is_switch(port.0)) {
                let earlier = *self.guids.entry(port).or_insert(guid);
                ensure!(
                    earlier == guid,
                    "\"{name}\"[{}] has the GUID {earlier:#x} already",
                    port.1
                );
            }
        }
        self.connect(near, far);
        Ok(far)
    }
}
