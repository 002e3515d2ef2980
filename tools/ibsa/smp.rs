// SPDX-License-Identifier: GPL-2.0

//! Reads nodes themselves, with directed-route SMPs, as `smpquery -D` does. That needs neither the
//! SA nor a forwarding table, and shows what is so now and not what the SM last saw.
//!
//! Only Get is ever sent, one at a time, and with no M_Key.

use crate::{
    port::Port,
    umad::{Address, Agent, Traffic, Umad},
};
use anyhow::{bail, Context, Result};
use sa::{
    record::{NodeRecord, PortInfo, Record},
    Lid, PKey,
};
use std::fmt;
use zerocopy::{
    byteorder::big_endian::{U16, U32, U64},
    transmute, FromBytes as _, FromZeros, IntoBytes as _,
};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

mod search;
mod subnet;

pub use search::{Census, MAX_SMPS};
pub use subnet::LiveSubnet;

/// The attributes that are read (IBA 14.2.5).
#[derive(Clone, Copy, Debug)]
enum Attribute {
    NodeDescription = 0x10,
    NodeInfo = 0x11,
    SwitchInfo = 0x12,
    PortInfo = 0x15,
    PKeyTable = 0x16,
    LinearForwardingTable = 0x19,
}

/// A directed-route SMP (IBA 14.2.1.2).
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Smp {
    base_version: u8,
    class: u8,
    class_version: u8,
    method: u8,
    /// Under the bit that tells the direction.
    status: U16,
    hop_pointer: u8,
    hop_count: u8,
    tid: U64,
    attribute: U16,
    reserved: U16,
    modifier: U32,
    m_key: U64,
    dr_slid: U16,
    dr_dlid: U16,
    reserved2: [u8; 28],
    data: [u8; 64],
    initial_path: [u8; 64],
    return_path: [u8; 64],
}

impl Smp {
    const DIRECTED_ROUTE: u8 = 0x81;
    const GET: u8 = 0x01;
    const RETURNING: u16 = 0x8000;
}

/// The ports that an SMP leaves by, from the local one on.
#[derive(Clone, Debug, Default)]
pub struct Route(Vec<u8>);

impl Route {
    pub fn hops(&self) -> usize {
        self.0.len()
    }

    fn then(&self, port: u8) -> Self {
        Self([&self.0[..], &[port]].concat())
    }
}

/// As `smpquery -D` takes it.
impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("0")?;
        self.0.iter().try_for_each(|port| write!(f, ",{port}"))
    }
}

/// The node at the end of this route did not answer.
#[derive(Debug)]
pub struct Unanswered(pub Route);

impl fmt::Display for Unanswered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the node at directed route {} answers no SMP", self.0)
    }
}

impl std::error::Error for Unanswered {}

/// A node, as seen through the port that a route ends at.
#[derive(Clone, Debug)]
pub struct Station {
    pub node: NodeRecord,
    /// The port that holds its LID and its capabilities.
    pub info: PortInfo,
    route: Route,
}

/// Sends SMPs from one local port.
pub struct Prober {
    umad: Umad,
    agent: Agent,
    timeout_ms: u32,
    sent: u32,
}

impl Prober {
    /// VL15 has no flow control, so an SMP can be lost on a sound fabric.
    const ATTEMPTS: u32 = 3;

    /// Each SMP has `timeout_ms` for all its attempts.
    pub fn open(port: &Port, timeout_ms: u32) -> Result<Self> {
        let umad = Umad::open(port)?;
        Ok(Self {
            agent: (umad.register(Traffic::Subnet)).context("the port has no QP0")?,
            umad,
            timeout_ms,
            sent: 0,
        })
    }

    /// Returns the reply to `smp`, unless there is none in time.
    fn exchange(&self, smp: &Smp) -> Result<Option<Smp>> {
        let to = Address::directed();
        (self.umad.send(
            self.agent,
            to,
            smp.as_bytes(),
            self.timeout_ms,
            Self::ATTEMPTS,
        ))
        .context("the adapter sends no SMP")?;
        while let Some(ended) = self.umad.await_end(self.timeout_ms)? {
            // Any other is the end of a request that was given up on.
            if ended.tid == self.sent {
                return Ok((ended.reply).and_then(|(_, mad)| Smp::read_from_bytes(&mad).ok()));
            }
        }
        Ok(None)
    }

    fn get(&mut self, route: &Route, attribute: Attribute, modifier: u32) -> Result<[u8; 64]> {
        self.sent += 1;
        let mut smp = Smp {
            base_version: 1,
            class: Smp::DIRECTED_ROUTE,
            class_version: 1,
            method: Smp::GET,
            hop_count: route.hops() as u8,
            tid: u64::from(self.sent).into(),
            attribute: (attribute as u16).into(),
            modifier: modifier.into(),
            dr_slid: Lid::PERMISSIVE.0.into(),
            dr_dlid: Lid::PERMISSIVE.0.into(),
            ..Smp::new_zeroed()
        };
        let path = smp.initial_path.get_mut(1..=route.hops());
        path.context("the route has more hops than an SMP can take")?
            .copy_from_slice(&route.0);
        let reply = (self.exchange(&smp)?).ok_or_else(|| Unanswered(route.clone()))?;
        match reply.status.get() & !Smp::RETURNING {
            0 => Ok(reply.data),
            status => bail!(
                "the node at directed route {route} refuses {attribute:?} with status {status:#x}"
            ),
        }
    }

    fn port_info(&mut self, route: &Route, port: u8) -> Result<PortInfo> {
        let data = self.get(route, Attribute::PortInfo, port.into())?;
        Ok(PortInfo(data))
    }

    /// Returns the node without its LID and its description. `local_port` is the way in.
    fn node_info(&mut self, route: &Route) -> Result<NodeRecord> {
        // A NodeRecord is four bytes, NodeInfo's 40, and the description.
        let info = self.get(route, Attribute::NodeInfo, 0)?;
        let record = [&[0; 4], &info[..40], &[0; 64]].concat();
        NodeRecord::read(&record).context("NodeInfo is no NodeRecord")
    }

    fn describe(&mut self, route: &Route, node: &mut NodeRecord) -> Result<()> {
        node.description.0 = self.get(route, Attribute::NodeDescription, 0)?;
        Ok(())
    }

    /// Completes what [`Self::node_info`] returned.
    fn station(&mut self, route: Route, mut node: NodeRecord) -> Result<Station> {
        self.describe(&route, &mut node)?;
        let info = self.port_info(&route, node.end_port())?;
        node.lid = info.lid();
        Ok(Station { node, info, route })
    }

    /// Returns the P_Keys of the station's end port.
    pub fn pkeys(&mut self, station: &Station) -> Result<Vec<PKey>> {
        let slots = station.node.partition_cap;
        let mut pkeys = Vec::new();
        for block in 0..slots.div_ceil(32) {
            let block = self.get(&station.route, Attribute::PKeyTable, block.into())?;
            let block: [U16; 32] = transmute!(block);
            pkeys.extend(block.map(|pkey| PKey(pkey.get())));
        }
        pkeys.truncate(slots.into());
        pkeys.retain(|pkey| pkey.partition() != 0);
        Ok(pkeys)
    }
}
