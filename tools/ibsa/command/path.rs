// SPDX-License-Identifier: GPL-2.0

//! `ibsa path` and `ibsa ah`.

use super::for_each;
use crate::{
    client::Client,
    destination::{Destination, Resolver},
    netlink::Attributes,
    options::Scope,
    output::{self, gbps, merge, Output},
    uapi::{self, Operation},
};
use anyhow::Result;
use sa::record::PathRecord;
use serde_json::{json, Value};

pub fn describe(path: &PathRecord) -> Value {
    json!({
        "dgid": path.dgid.to_string(),
        "sgid": path.sgid.to_string(),
        "dlid": path.dlid.0,
        "slid": path.slid.0,
        "sl": path.sl,
        "pkey": path.pkey.0,
        "mtu": path.mtu.bytes(),
        "rate_gbps": gbps(path.rate.mbps()),
        "rate_code": path.rate.0,
        "packet_lifetime": path.packet_lifetime,
        "hop_limit": path.hop_limit,
        "traffic_class": path.traffic_class,
        "flow_label": path.flow_label,
        "reversible": path.reversible,
        "preference": path.preference,
        "qos_class": path.qos_class,
        "service_id": describe_service(path.service_id),
    })
}

/// A string, because JSON readers round numbers of 64 bits.
pub fn describe_service(id: u64) -> String {
    format!("{id:#018x}")
}

pub fn describe_ah(reply: &Attributes) -> Result<Value> {
    let path = reply.need(uapi::PATH)?;
    let grh = reply.has(uapi::GRH);
    Ok(json!({
        "dlid": reply.need(uapi::DLID)?.0,
        "sl": reply.need(uapi::SL)?,
        "rate_gbps": gbps(reply.need(uapi::RATE)?.mbps()),
        "path_bits": reply.need(uapi::PATH_BITS)?,
        "pkey_index": reply.need(uapi::PKEY_INDEX)?,
        "mtu": path.mtu.bytes(),
        "packet_lifetime": path.packet_lifetime,
        "grh": grh,
        "dgid": grh.then(|| path.dgid.to_string()),
        "sgid_index": reply.get(uapi::SGID_INDEX).filter(|_| grh),
        "hop_limit": grh.then_some(path.hop_limit),
        "traffic_class": grh.then_some(path.traffic_class),
        "flow_label": grh.then_some(path.flow_label),
    }))
}

fn show(client: &Client, reply: &Attributes, answer: Value, out: &mut Output) -> Result<()> {
    let port = json!({ "device": client.port.device, "port": client.port.number });
    let stale = json!({ "stale": reply.has(uapi::STALE) });
    out.block(&merge(merge(port, answer), stale), output::fields)
}

pub fn path(
    resolver: &Resolver,
    scope: &Scope,
    to: &[Destination],
    out: &mut Output,
) -> Result<()> {
    for_each(resolver, to, out, |peer, target, out| {
        let client = &peer.client;
        let question = client.to(target, client.within(&peer.scope(scope)));
        let reply = client.ask(Operation::PathGet, question)?;
        show(client, &reply, describe(&reply.need(uapi::PATH)?), out)
    })
}

pub fn ah(
    resolver: &Resolver,
    scope: &Scope,
    grh: bool,
    to: &[Destination],
    out: &mut Output,
) -> Result<()> {
    for_each(resolver, to, out, |peer, target, out| {
        let client = &peer.client;
        let question = client
            .to(target, client.within(&peer.scope(scope)))
            .with_flag(uapi::GRH, grh);
        let reply = client.ask(Operation::AhGet, question)?;
        show(client, &reply, describe_ah(&reply)?, out)
    })
}
