// SPDX-License-Identifier: GPL-2.0

//! `ibsa mcast`.

use crate::{
    arguments::{Join, Mcast},
    client::Client,
    failure,
    netlink::Attributes,
    output::{self, gbps, merge, Output},
    uapi::{self, Operation},
};
use anyhow::Result;
use sa::{record::McMemberRecord as Member, PKey};
use serde_json::{json, Value};

const COLUMNS: [&str; 11] = [
    "mgid",
    "mlid",
    "port_gid",
    "qkey",
    "pkey",
    "sl",
    "mtu",
    "rate_gbps",
    "join_state",
    "held",
    "error",
];

fn describe(member: &Member) -> Value {
    json!({
        "mgid": member.mgid.to_string(),
        "mlid": member.mlid.0,
        "port_gid": member.port_gid.to_string(),
        "qkey": member.qkey,
        "pkey": member.pkey.0,
        "sl": member.sl,
        "mtu": member.mtu.bytes(),
        "rate_gbps": gbps(member.rate.mbps()),
        "rate_code": member.rate.0,
        "packet_lifetime": member.packet_lifetime,
        "hop_limit": member.hop_limit,
        "traffic_class": member.traffic_class,
        "flow_label": member.flow_label,
        "scope": member.scope,
        "join_state": member.join_state,
    })
}

fn describe_membership(reply: &Attributes) -> Result<Value> {
    let group = match reply.get(uapi::MEMBER) {
        Some(member) => describe(&member),
        None => json!({ "mgid": reply.need(uapi::GID)?.to_string() }),
    };
    let errno = reply.get(uapi::ERROR);
    let state = json!({
        "held": reply.has(uapi::HELD),
        "error": errno.map(|errno| failure::cause(errno, Operation::McastGet)),
        "errno": errno,
    });
    Ok(merge(group, state))
}

fn question(client: &Client, join: &Join) -> Attributes {
    let (mtu_selector, mtu) = join.mtu.unwrap_or_default();
    let (rate_selector, rate) = join.rate.unwrap_or_default();
    let member = Member {
        mgid: join.mgid,
        port_gid: join.sgid.map_or(client.port.gid, |guid| client.gid(guid)),
        qkey: join.qkey.unwrap_or_default(),
        pkey: join.pkey.unwrap_or(PKey::DEFAULT),
        sl: join.sl.unwrap_or_default(),
        join_state: join.state as u8,
        mtu_selector,
        mtu,
        rate_selector,
        rate,
        ..Member::default()
    };
    // The SA creates a group only if it is given all of these.
    let create =
        Member::QKEY | Member::PKEY | Member::SL | Member::TRAFFIC_CLASS | Member::FLOW_LABEL;
    let mask = Member::MGID
        | Member::JOIN_STATE
        | create.when(join.qkey.is_some())
        | Member::PORT_GID.when(join.sgid.is_some())
        | Member::PKEY.when(join.pkey.is_some())
        | Member::SL.when(join.sl.is_some())
        | (Member::MTU_SELECTOR | Member::MTU).when(join.mtu.is_some())
        | (Member::RATE_SELECTOR | Member::RATE).when(join.rate.is_some());
    Attributes::default()
        .with(uapi::MEMBER, member)
        .with(uapi::MASK, mask.0)
}

pub fn run(client: &Client, action: Option<Mcast>, out: &mut Output) -> Result<()> {
    match action.unwrap_or(Mcast::List) {
        Mcast::List => {
            let groups = client.request(Operation::McastGet, Attributes::default())?;
            out.list(
                groups
                    .iter()
                    .map(describe_membership)
                    .collect::<Result<_>>()?,
                &COLUMNS,
            )
        }
        Mcast::Join(join) => {
            let reply = client.ask(Operation::McastJoin, question(client, &join))?;
            out.show(&describe(&reply.need(uapi::MEMBER)?), output::fields)
        }
        Mcast::Leave { mgid } => {
            client.ask(
                Operation::McastLeave,
                Attributes::default().with(uapi::GID, mgid),
            )?;
            out.show(&json!({ "mgid": mgid.to_string() }), |_| String::new())
        }
    }
}
