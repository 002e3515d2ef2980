// SPDX-License-Identifier: GPL-2.0

//! Selects packets.

use crate::{
    bystander::CM_CLASS,
    cli::{number, PortName},
    packet::{
        End, Packet, ATTRIBUTE, CLASS, DELETE, GET, GET_MULTI, GET_TABLE, METHOD, REPORT, RESPONSE,
        SET,
    },
};
use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use std::net::Ipv6Addr;

/// The SA's attributes: name, number, and the size of a record in a table.
pub const ATTRIBUTES: [(&str, u16, usize); 11] = [
    ("class-port-info", 0x01, 72),
    ("notice", 0x02, 80),
    ("inform-info", 0x03, 40),
    ("node", 0x11, 112),
    ("port-info", 0x12, 72),
    ("link", 0x20, 8),
    ("guid-info", 0x30, 72),
    ("service", 0x31, 176),
    ("path", 0x35, 64),
    ("mcmember", 0x38, 56),
    ("multipath", 0x3a, 64),
];

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Sa,
    Probe,
    Mad,
    Ud,
    Rc,
    Any,
}

#[derive(Args, Clone)]
pub struct Filter {
    #[arg(long, value_name = "PORT")]
    pub from: Option<PortName>,
    #[arg(long, value_name = "PORT")]
    pub to: Option<PortName>,
    #[arg(long, value_parser = attribute)]
    attr: Option<u16>,
    #[arg(long, value_parser = method)]
    method: Option<u8>,
    /// The payload contains this GID
    #[arg(long)]
    gid: Option<Ipv6Addr>,
    /// This segment of an RMPP transfer
    #[arg(long, value_parser = number::<u64>)]
    segment: Option<u64>,
    #[arg(long, default_value = "sa")]
    kind: Kind,
}

fn attribute(text: &str) -> Result<u16> {
    let named = ATTRIBUTES.iter().find(|attribute| attribute.0 == text);
    named
        .map(|attribute| attribute.1)
        .or(number(text).ok())
        .context("no such attribute")
}

fn method(text: &str) -> Result<u8> {
    let (name, response) = text
        .strip_suffix("-resp")
        .map_or((text, 0), |name| (name, RESPONSE));
    let method = match name {
        "get" => GET,
        "set" if response == 0 => SET,
        "report" => REPORT,
        "get-table" => GET_TABLE,
        "get-multi" => GET_MULTI,
        "delete" => DELETE,
        _ => return number(text).ok().context("no such method"),
    };
    Ok(method | response)
}

impl Filter {
    pub fn matches(&self, packet: &Packet) -> bool {
        let at = |port: &Option<PortName>, end: &Option<End>| {
            port.as_ref()
                .is_none_or(|port| end.as_ref().is_some_and(|end| port.covers(&end.name)))
        };
        let mad = packet.is_mad();
        let kind = match self.kind {
            Kind::Sa => packet.is_sa_message(),
            Kind::Probe => {
                mad && packet.byte(CLASS) == CM_CLASS && packet.byte(METHOD) & !RESPONSE == GET
            }
            Kind::Mad => mad,
            Kind::Ud => !mad && !packet.envelope.is_reliable(),
            Kind::Rc => packet.envelope.is_reliable(),
            Kind::Any => true,
        };
        kind && at(&self.from, &packet.from)
            && at(&self.to, &packet.to)
            && self
                .attr
                .is_none_or(|attr| mad && packet.field(ATTRIBUTE) == u64::from(attr))
            && self
                .method
                .is_none_or(|method| mad && packet.byte(METHOD) == method)
            && self
                .segment
                .is_none_or(|segment| packet.segment() == segment)
            && self
                .gid
                .is_none_or(|gid| packet.payload.windows(16).any(|part| part == gid.octets()))
    }
}
