// SPDX-License-Identifier: GPL-2.0

//! The node-name-map of infiniband-diags: lines of `GUID "name"`, and comments after `#`.

use super::name::{index_key, Name, QUOTES};
use crate::{
    address,
    output::{self, description},
};
use anyhow::{ensure, Context, Result};
use sa::{record::NodeRecord, Guid};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::Path,
};

/// Where infiniband-diags look for the map.
const DEFAULT: &str = "/etc/rdma/ib-node-name-map";

/// As long as a line can be for infiniband-diags.
const MAX_NAME: usize = 255;

/// Room for the longest name at every LID. A file given by mistake can have no end.
const MAX_FILE: u64 = 32 << 20;

/// The names of each GUID. The first is printed, and any can be typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameMap {
    names: BTreeMap<Guid, Vec<String>>,
    /// By [`index_key`].
    index: BTreeMap<String, BTreeSet<Guid>>,
}

/// infiniband-diags read C's numbers, so one without a leading zero is decimal.
fn read_guid(word: &str) -> Option<Guid> {
    let decimal = word.parse().ok().filter(|_| !word.starts_with(['0', '+']));
    decimal.map(Guid).or_else(|| address::read_guid(word))
}

fn without_comment(text: &str) -> &str {
    text.split('#').next().unwrap_or_default().trim()
}

fn read_name(text: &str) -> Result<&str> {
    let opened = |&(open, close): &(char, char)| Some((text.strip_prefix(open)?, close));
    let name = match QUOTES.iter().find_map(opened) {
        Some((quoted, close)) => {
            let (name, rest) = quoted
                .split_once(close)
                .context("the name lacks its closing quote")?;
            ensure!(
                without_comment(rest).is_empty(),
                "something follows the name; a comment starts with #"
            );
            name.trim()
        }
        None => without_comment(text),
    };
    ensure!(
        !name.contains(char::REPLACEMENT_CHARACTER),
        "the name is not in UTF-8; save the file in that encoding"
    );
    ensure!(
        name.len() <= MAX_NAME,
        "the name is longer than {MAX_NAME} bytes"
    );
    Ok(name)
}

fn read_line(line: &str) -> Result<(Guid, &str)> {
    ensure!(
        !line.contains('\0'),
        "this is not text in UTF-8; save the file in that encoding"
    );
    let end = line.find(|c: char| c.is_whitespace() || c == '#');
    let (word, rest) = line.split_at(end.unwrap_or(line.len()));
    let guid = read_guid(word).with_context(|| {
        format!(
            "expected a GUID, a space and a name, as in 0x0002c90300a1b2c3 \"leaf3\", \
             but found '{line:.40}'; a comment starts with #"
        )
    })?;
    Ok((guid, read_name(rest.trim_start())?))
}

impl NameMap {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let mut map = Self::default();
        let lines = text.lines().flat_map(|line| line.split('\r'));
        for (number, line) in (1_u64..).zip(lines.map(str::trim)) {
            if without_comment(line).is_empty() {
                continue;
            }
            let (guid, name) = read_line(line).with_context(|| format!("line {number}"))?;
            if !name.is_empty() {
                map.names.entry(guid).or_default().push(name.into());
                map.index.entry(index_key(name)).or_default().insert(guid);
            }
        }
        Ok(map)
    }

    fn load(path: &Path) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            let length = File::open(path)?.take(MAX_FILE).read_to_end(&mut bytes)?;
            ensure!((length as u64) < MAX_FILE, "the file is too large");
            Self::parse(&bytes)
        };
        read().with_context(|| format!("node-name-map {}", path.display()))
    }

    /// Reads the map that the user chose, or else the system's.
    pub fn open(chosen: Option<&Path>) -> Result<Self> {
        let Some(path) = chosen else {
            return Ok(Self::of_system());
        };
        let map = Self::load(path)?;
        if map.is_empty() {
            let path = path.display();
            output::note(&format!("the node-name-map {path} has no names"));
        }
        Ok(map)
    }

    /// Nobody asked for this map, so a fault in it stops no command.
    pub(super) fn of_system() -> Self {
        let path = Some(Path::new(DEFAULT)).filter(|path| path.exists());
        let map = path.map(Self::load).transpose().unwrap_or_else(|error| {
            output::note(&format!("going on without the {error:#}"));
            None
        });
        map.unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Returns the name to print for `guid`.
    pub fn get(&self, guid: Guid) -> Option<&str> {
        Some(self.names.get(&guid)?.first()?)
    }

    /// Returns the name of `node`. Some maps are made from port GUIDs.
    pub fn of(&self, node: &NodeRecord) -> Option<&str> {
        self.get(node.node_guid).or(self.get(node.port_guid))
    }

    /// Returns what to call `node`: its name in the map, or else its description.
    pub fn name_of(&self, node: &NodeRecord) -> String {
        let name = self.of(node);
        name.map_or_else(|| description(&node.description), str::to_owned)
    }

    /// Returns the GUIDs whose names `name` fits best.
    pub fn find(&self, name: &Name) -> Vec<Guid> {
        let guids = self
            .index
            .get(&index_key(name.as_str()))
            .into_iter()
            .flatten();
        let named = guids.flat_map(|guid| self.names[guid].iter().map(|n| (*guid, n)));
        let mut guids = name.select(named);
        guids.dedup();
        guids
    }
}
