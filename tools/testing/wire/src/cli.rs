// SPDX-License-Identifier: GPL-2.0

//! The command line. The command checks it, and the daemon parses it again.

use crate::{device::Event, filter::Filter, host::Override};
use anyhow::{Context, Result};
use clap::{Args, Parser};
use std::{fmt, net::Ipv6Addr, path::PathBuf, str::FromStr, sync::Arc};

/// Controls the lab's virtual fabric.
#[derive(Parser)]
#[command(name = "wire")]
pub enum Command {
    /// Starts ibsim and the daemon in the background
    Start(Start),
    #[command(hide = true)]
    Serve(Start),
    /// Removes the adapters, and ends the daemon and ibsim
    Stop,
    /// Adds an adapter
    Add(Add),
    /// Unregisters an adapter under its users
    Remove { name: String },
    /// Prints every port as JSON
    Show,
    /// Prints one value of a port
    Get { port: PortName, key: String },
    /// Overrides what the SM configured
    Port {
        port: PortName,
        #[command(flatten)]
        change: Override,
        /// Ends earlier overrides
        #[arg(long)]
        restore: bool,
        /// Dispatches no event
        #[arg(long)]
        quiet: bool,
    },
    /// Dispatches events, and changes nothing
    Event {
        port: PortName,
        #[arg(required = true)]
        events: Vec<Event>,
    },
    /// Sets a slot of the GID table
    Gid {
        port: PortName,
        #[arg(value_parser = number::<usize>)]
        slot: usize,
        #[arg(value_parser = number::<u64>)]
        guid: u64,
    },
    /// Fills every empty slot of the GID table
    FillGids { port: PortName },
    /// Sets a slot of the P_Key table
    Pkey {
        port: PortName,
        #[arg(value_parser = number::<usize>)]
        slot: usize,
        #[arg(value_parser = number::<u16>)]
        pkey: u16,
    },
    /// Prints the ports that a packet to a LID leaves by
    Route {
        port: PortName,
        #[arg(value_parser = number::<u16>)]
        dlid: u16,
    },
    /// Pulls the cables of a port, a node or NODE[PORT]
    Unlink { target: String },
    /// Puts them back
    Relink { target: String },
    /// Has the cable in NODE[PORT] lose a share of its packets, until `heal`
    Damage {
        place: String,
        #[arg(value_parser = clap::value_parser!(u8).range(0..=100))]
        percent: u8,
    },
    /// Sets the symbol errors of NODE[PORT] to their limit
    Saturate { place: String },
    /// Runs a line on ibsim's console
    Ibsim { line: String },
    /// Counts the packets sent since the last clear
    Count(Filter),
    /// Prints them as JSON, one a line
    Log(Filter),
    /// Empties the log
    Clear,
    /// Writes packets to a pcap file
    Capture {
        #[arg(required_unless_present = "stop")]
        file: Option<PathBuf>,
        #[arg(long, conflicts_with = "file")]
        stop: bool,
    },
    /// Loses packets
    Drop(Scope),
    /// Delivers packets twice
    Duplicate(Scope),
    /// Delivers packets late
    Delay {
        #[arg(value_parser = number::<u32>)]
        milliseconds: u32,
        #[command(flatten)]
        scope: Scope,
    },
    /// Keeps packets back
    Hold(Scope),
    /// Ends the holding and delivers what was held
    Release {
        #[arg(long)]
        reverse: bool,
    },
    /// Swaps each packet with the next
    Reorder(Scope),
    /// Answers requests with BUSY
    Busy(Scope),
    /// Answers requests in the SA's place
    Answer {
        #[command(flatten)]
        answer: Answer,
        #[command(flatten)]
        scope: Scope,
    },
    /// Answers requests with a redirection, and serves them there
    Redirect {
        #[command(flatten)]
        target: Redirection,
        #[command(flatten)]
        scope: Scope,
    },
    /// Changes packets
    Mangle {
        #[command(flatten)]
        mangle: Mangle,
        #[command(flatten)]
        scope: Scope,
    },
    /// Sends a port a Report
    Notice(Notice),
    /// Ends every fault, and delivers what was held or delayed
    Heal,
}

#[derive(Args)]
pub struct Start {
    /// A fabric in ibsim's or ibnetdiscover's format
    pub topology: PathBuf,
    /// Makes an adapter on this host
    #[arg(long = "node")]
    pub nodes: Vec<String>,
}

#[derive(Args, Default)]
pub struct Add {
    pub name: String,
    /// The host of the next port
    #[arg(long = "node")]
    pub nodes: Vec<String>,
    #[arg(long, value_parser = number::<u8>)]
    pub ports: Option<u8>,
    /// The size of each port's GID table
    #[arg(long, value_parser = number::<u16>)]
    pub gids: Option<u16>,
    #[arg(long)]
    pub grh_required: bool,
    #[arg(long)]
    pub opa: bool,
    /// Makes it a virtual function that shares this port's LID
    #[arg(long, value_name = "PORT", conflicts_with_all = ["nodes", "ports", "opa"])]
    pub function_of: Option<PortName>,
}

/// The packets that a fault hits.
#[derive(Args)]
pub struct Scope {
    #[command(flatten)]
    pub filter: Filter,
    /// Ends after this many packets
    #[arg(short = 'n', value_parser = number::<u32>)]
    pub remaining: Option<u32>,
    /// Hits a seeded random share
    #[arg(long, value_parser = clap::value_parser!(u8).range(0..=100))]
    pub percent: Option<u8>,
}

#[derive(Args, Clone, Default)]
pub struct Answer {
    #[arg(long, default_value = "0", value_parser = number::<u16>)]
    pub status: u16,
    /// The record, if not the request's own
    #[arg(long)]
    pub data: Option<Hex>,
    /// How many copies of it a table has
    #[arg(long, default_value = "1", value_parser = number::<u16>)]
    pub records: u16,
    #[arg(long, value_parser = number::<u16>)]
    pub slid: Option<u16>,
}

#[derive(Args, Clone, Copy)]
pub struct Redirection {
    #[arg(value_parser = number::<u16>)]
    pub lid: u16,
    #[arg(long, default_value = "1", value_parser = number::<u32>)]
    pub qpn: u32,
    #[arg(long, default_value = "0x80010000", value_parser = number::<u32>)]
    pub qkey: u32,
}

#[derive(Args, Clone)]
pub struct Mangle {
    #[arg(long, value_name = "OFFSET=HEX", value_parser = patch)]
    pub patch: Vec<(u16, Hex)>,
    #[arg(long, value_name = "BYTES", value_parser = number::<u16>)]
    pub truncate: Option<u16>,
    /// Makes it an RMPP transfer with this many bytes of records
    #[arg(long, value_name = "BYTES", value_parser = transfer_size, conflicts_with = "truncate")]
    pub resize: Option<usize>,
    #[arg(long, value_parser = number::<u16>)]
    pub slid: Option<u16>,
    /// Gives it a GRH with this DGID
    #[arg(long)]
    pub dgid: Option<Ipv6Addr>,
    /// Delivers the original afterwards
    #[arg(long)]
    pub keep: bool,
}

#[derive(Args)]
pub struct Notice {
    pub port: PortName,
    #[arg(value_parser = number::<u16>)]
    pub trap: u16,
    pub gid: Option<Ipv6Addr>,
    #[arg(long, conflicts_with = "gid")]
    pub details: Option<Hex>,
    #[arg(long, value_parser = number::<u16>)]
    pub slid: Option<u16>,
    #[arg(long, default_value = "1", value_parser = number::<u32>)]
    pub repeat: u32,
}

pub fn number<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16)?,
        None => text.parse()?,
    };
    T::try_from(value).ok().context("too large")
}

fn transfer_size(text: &str) -> Result<usize> {
    Some(number(text)?)
        .filter(|&size| size <= 256 << 20)
        .context("more than 256 MiB")
}

fn patch(text: &str) -> Result<(u16, Hex)> {
    let (offset, bytes) = text.split_once('=').context("expected OFFSET=HEX")?;
    Ok((number(offset)?, bytes.parse()?))
}

#[derive(Clone)]
pub struct Hex(pub Vec<u8>);

impl FromStr for Hex {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::decode(text.strip_prefix("0x").unwrap_or(text)).map(Self)
    }
}

/// `sim1` or `sim1:2`.
#[derive(Clone)]
pub struct PortName {
    pub adapter: Arc<str>,
    pub number: Option<u16>,
}

impl PortName {
    /// Whether this is `port`, or names its adapter and no port.
    pub fn covers(&self, port: &Self) -> bool {
        self.adapter == port.adapter && self.number.is_none_or(|number| number == port.number())
    }

    pub fn number(&self) -> u16 {
        self.number.unwrap_or(1)
    }
}

impl FromStr for PortName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once([':', '/']) {
            Some((adapter, port)) => Self {
                adapter: adapter.into(),
                number: Some(number(port)?),
            },
            None => Self {
                adapter: text.into(),
                number: None,
            },
        })
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number() {
            1 => write!(f, "{}", self.adapter),
            number => write!(f, "{}:{number}", self.adapter),
        }
    }
}
