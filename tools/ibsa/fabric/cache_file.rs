// SPDX-License-Identifier: GPL-2.0

//! The file of `ibnetdiscover --cache`: a header, the nodes, each followed by the keys of its
//! ports, and then the ports. Integers are little-endian, and attributes are as on the wire.

use super::{Fabric, Node, Port, Side};
use anyhow::{bail, ensure, Context, Result};
use sa::{record::*, Guid};
use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};
use zerocopy::{
    byteorder::little_endian::{U16, U32, U64},
    FromBytes, IntoBytes,
};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

const MAGIC: [u8; 4] = 0x8fe7_832b_u32.to_le_bytes();
const VERSION: u32 = 1;
const MAKE_ONE: &str =
    "make one with \"ibnetdiscover --cache FILE\" or \"ibsa fabric --cache FILE\"";

/// The length of the NodeInfo attribute, which a NodeRecord holds after a LID and padding.
const NODE_INFO_LEN: usize = 40;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    nodes: U32,
    ports: U32,
    origin: U64,
    depth: U32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct NodeEntry {
    switch_lid: U16,
    switch_lmc: u8,
    enhanced_port0: u8,
    switch_info: [u8; 20],
    switch_info_padding: [u8; 44],
    guid: U64,
    node_type: u8,
    num_ports: u8,
    info: [u8; NODE_INFO_LEN],
    info_padding: [u8; 24],
    description: [u8; Description::LEN],
    keys: u8,
}

#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(C)]
struct PortKey {
    guid: U64,
    number: u8,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct PortEntry {
    key: PortKey,
    external_number: u8,
    lid: U16,
    lmc: u8,
    info: [u8; 64],
    node: U64,
    linked: u8,
    peer: PortKey,
}

fn take<'a, T>(bytes: &mut &'a [u8], place: impl Fn() -> String) -> Result<&'a T>
where
    T: FromBytes + zerocopy::Immutable + zerocopy::KnownLayout + zerocopy::Unaligned,
{
    let Ok((value, rest)) = T::ref_from_prefix(bytes) else {
        bail!(
            "the file is truncated in {}; copy or make it again",
            place()
        );
    };
    *bytes = rest;
    Ok(value)
}

/// Returns what follows the magic number, or says what kind of file this is instead.
fn strip_magic(bytes: &[u8]) -> Result<&[u8]> {
    ensure!(!bytes.is_empty(), "the file is empty; {MAKE_ONE}");
    if let Some(rest) = bytes.strip_prefix(MAGIC.get(..bytes.len()).unwrap_or(&MAGIC)) {
        return Ok(rest);
    }
    let start = String::from_utf8_lossy(bytes.get(..SNIFF_LEN).unwrap_or(bytes));
    let words = [
        "# Topology file",
        "vendid=",
        "switchguid=",
        "caguid=",
        "Switch\t",
        "Ca\t",
        "Hca\t",
    ];
    if words.iter().any(|word| start.contains(word)) {
        bail!("this is the text output of ibnetdiscover, not its binary cache file; {MAKE_ONE}");
    }
    bail!("this is not a cache file of ibnetdiscover; {MAKE_ONE}")
}

/// How much of a file it takes to tell what it is.
const SNIFF_LEN: usize = 4096;

/// Reads a fabric. A cable whose far end the file lacks is left out.
pub fn parse(bytes: &[u8]) -> Result<Fabric> {
    let bytes = &mut strip_magic(bytes)?;
    let version: U32 = *take(bytes, || "its header".into())?;
    ensure!(
        version == VERSION,
        "the cache file has version {version}, and ibsa reads only version {VERSION}; {MAKE_ONE}"
    );
    let header: &Header = take(bytes, || "its header".into())?;

    let mut nodes = BTreeMap::new();
    for index in 1..=header.nodes.get() {
        let place = || format!("node {index} of {}", header.nodes);
        let entry: &NodeEntry = take(bytes, place)?;
        // Each port names its node too.
        for _ in 0..entry.keys {
            take::<PortKey>(bytes, place)?;
        }
        let record = [&[0; 4][..], &entry.info, &entry.description].concat();
        let guid = Guid(entry.guid.get());
        let info = NodeRecord {
            node_guid: guid,
            node_type: NodeType(entry.node_type),
            num_ports: entry.num_ports,
            ..NodeRecord::read(&record).unwrap_or_default()
        };
        let node = Node {
            info,
            switch: SwitchInfo(entry.switch_info),
            ports: Vec::new(),
        };
        ensure!(
            nodes.insert(guid, node).is_none(),
            "the file is damaged: it has node {guid} twice"
        );
    }

    let mut entries: Vec<&PortEntry> = Vec::new();
    for index in 1..=header.ports.get() {
        entries.push(take(bytes, || format!("port {index} of {}", header.ports))?);
    }
    entries.sort_unstable_by_key(|entry| entry.key);
    if let Some(twins) = entries.windows(2).find(|pair| pair[0].key == pair[1].key) {
        let (guid, number) = (Guid(twins[0].key.guid.get()), twins[0].key.number);
        bail!("the file is damaged: it has port {number} of {guid} twice");
    }
    ensure!(
        bytes.is_empty(),
        "the file is damaged: {} bytes follow its last port",
        bytes.len()
    );

    for entry in &entries {
        let (guid, number) = (Guid(entry.node.get()), entry.key.number);
        let peer = entries.binary_search_by_key(&entry.peer, |other| other.key);
        let peer = peer
            .ok()
            .filter(|_| entry.linked != 0)
            .map(|at| entries[at]);
        let port = Port {
            number,
            guid: Guid(entry.key.guid.get()),
            info: PortInfo(entry.info),
            peer: peer.map(|peer| (Guid(peer.node.get()), peer.key.number)),
        };
        let node = nodes
            .get_mut(&guid)
            .filter(|node| number <= node.info.num_ports);
        let fits = node.is_some_and(|node| node.add(port));
        ensure!(
            fits,
            "the file is damaged: node {guid} has no place for port {number}"
        );
    }
    let origin = Guid(header.origin.get());
    ensure!(
        nodes.contains_key(&origin),
        "the file is damaged: it lacks {origin}, which made it"
    );
    Ok(Fabric { origin, nodes })
}

fn key(side: Side<'_>) -> PortKey {
    PortKey {
        guid: side.port.guid.0.into(),
        number: side.port.number,
    }
}

fn node_entry(node: &Node, keys: u8) -> NodeEntry {
    let port0 = node.port(0).map(|port| port.info).unwrap_or_default();
    let mut info = [0; NODE_INFO_LEN];
    info.copy_from_slice(&node.info.emit().as_bytes()[4..][..NODE_INFO_LEN]);
    NodeEntry {
        switch_lid: port0.lid().0.into(),
        switch_lmc: port0.lmc().get(),
        enhanced_port0: node.switch.has_enhanced_port0().into(),
        switch_info: node.switch.0,
        switch_info_padding: [0; 44],
        guid: node.info.node_guid.0.into(),
        node_type: node.info.node_type.0,
        num_ports: node.info.num_ports,
        info,
        info_padding: [0; 24],
        description: node.info.description.0,
        keys,
    }
}

fn port_entry(fabric: &Fabric, side: Side<'_>) -> PortEntry {
    let peer = fabric.peer(side.port).map(key);
    PortEntry {
        key: key(side),
        external_number: 0,
        lid: side.addressed().lid().0.into(),
        lmc: side.addressed().lmc().get(),
        info: side.port.info.0,
        node: side.node.info.node_guid.0.into(),
        linked: peer.is_some().into(),
        peer: peer.unwrap_or_default(),
    }
}

/// Returns the file for `fabric`.
pub fn emit(fabric: &Fabric) -> Vec<u8> {
    let sides = || fabric.nodes.values().flat_map(Node::sides);
    let header = Header {
        nodes: (fabric.nodes.len() as u32).into(),
        ports: (sides().count() as u32).into(),
        origin: fabric.origin.0.into(),
        depth: fabric.depth().into(),
    };
    let mut bytes = [&MAGIC, &VERSION.to_le_bytes(), header.as_bytes()].concat();
    for node in fabric.nodes.values() {
        // The count has eight bits, which is enough because 255 is no port's number.
        let keys: Vec<_> = node.sides().map(key).take(u8::MAX.into()).collect();
        bytes.extend_from_slice(node_entry(node, keys.len() as u8).as_bytes());
        bytes.extend_from_slice(keys.as_bytes());
    }
    for side in sides() {
        bytes.extend_from_slice(port_entry(fabric, side).as_bytes());
    }
    bytes
}

pub fn load(path: &Path) -> Result<Fabric> {
    let read = || {
        // Look at the start first: a file given by mistake can be large, or have no end.
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        (&file).take(SNIFF_LEN as u64).read_to_end(&mut bytes)?;
        strip_magic(&bytes)?;
        (&file).read_to_end(&mut bytes)?;
        parse(&bytes)
    };
    read().with_context(|| path.display().to_string())
}

/// Replaces the file in one step, so that a reader sees all of the old one or all of the new.
pub fn save(fabric: &Fabric, path: &Path) -> Result<()> {
    let write = || {
        // Replace what a symbolic link leads to, and not the link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let old = fs::metadata(&path).ok();
        ensure!(
            old.as_ref().is_none_or(|old| old.is_file()),
            "it is not a regular file"
        );
        let permissions = old.map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::Builder::new()
            .permissions(permissions)
            .tempfile_in(folder)?;
        file.write_all(&emit(fabric))?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
