// SPDX-License-Identifier: GPL-2.0

//! The options that several commands share.

use crate::address::{self, number};
use clap::{
    builder::{OsStringValueParser, TypedValueParser},
    Args,
};
use sa::{Gid, Guid, PKey};
use std::path::PathBuf;

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The adapter, or its port as in mlx5_0/1 [default: the first active one, or all]
    #[arg(short = 'C', long, visible_alias = "Ca", global = true)]
    #[arg(value_parser = OsStringValueParser::new().map(|name| name.to_string_lossy().into_owned()))]
    pub device: Option<String>,
    /// The port's number [default: the first active one, or all]
    #[arg(short = 'P', long, visible_alias = "Port", global = true)]
    #[arg(value_parser = number::<u32, 0, 255>)]
    pub port: Option<u32>,
    /// How many milliseconds to wait for the SA
    #[arg(short, long, global = true, value_name = "MS", default_value = "5000")]
    #[arg(value_parser = number::<u32, 1, 60_000>)]
    pub timeout: u32,
    /// Print JSON
    #[arg(short, long, global = true)]
    pub json: bool,
    /// Names for nodes, as infiniband-diags read them [default: /etc/rdma/ib-node-name-map]
    #[arg(long, global = true, value_name = "FILE")]
    pub node_name_map: Option<PathBuf>,
}

impl Options {
    /// Returns whether `-C` and `-P` leave this port in.
    pub fn allow(&self, device: &str, port: u32) -> bool {
        self.device.as_ref().is_none_or(|wanted| wanted == device)
            && self.port.is_none_or(|wanted| wanted == port)
    }
}

// What, besides its destination, decides a path. Doc comments here would become help text.
#[derive(Args, Clone, Copy, Default)]
pub struct Scope {
    /// Send from this alias of the port, a GUID or a GID
    #[arg(long, value_name = "ALIAS", value_parser = address::guid)]
    pub sgid: Option<Guid>,
    /// The partition
    #[arg(long, value_parser = address::pkey)]
    pub pkey: Option<PKey>,
    /// Ask for the QoS of this service
    #[arg(long, value_name = "ID", value_parser = number::<u64, 0, { u64::MAX }>)]
    pub service_id: Option<u64>,
    /// Ask for the QoS of this class
    #[arg(long, value_name = "CLASS", value_parser = number::<u16, 0, 0xfff>)]
    pub qos_class: Option<u16>,
}

impl Scope {
    /// Returns the scope as the SA client takes it, in the subnet with this prefix.
    pub fn in_subnet(&self, prefix: u64) -> sa::cache::Scope {
        sa::cache::Scope {
            source: self.sgid.map(|alias| Gid::new(prefix, alias)),
            pkey: self.pkey,
            service_id: self.service_id,
            qos_class: self.qos_class,
        }
    }
}
