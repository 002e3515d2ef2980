// SPDX-License-Identifier: GPL-2.0

//! `ibsa ports` and `ibsa stats`.

use crate::{
    arguments::Options,
    client::{self, Port},
    failure,
    output::{self, Output},
    prometheus, uapi,
};
use anyhow::Result;
use serde_json::{json, Map, Value};

const STATES: [&str; 6] = ["unknown", "down", "init", "armed", "active", "active_defer"];

fn describe(port: &Port) -> Result<Value> {
    let attributes = &port.attributes;
    let sa = attributes.get(uapi::CLASS_PORT_INFO);
    Ok(json!({
        "device": port.device,
        "port": port.number,
        "state": uapi::name(&STATES, port.state),
        "gid": port.gid.to_string(),
        "port_guid": port.gid.guid.to_string(),
        "lid": attributes.need(uapi::LID)?,
        "lmc": attributes.need(uapi::LMC)?,
        "sm_lid": attributes.need(uapi::SM_LID)?,
        "sm_sl": attributes.need(uapi::SM_SL)?,
        "grh_required": attributes.has(uapi::GRH),
        "opa": attributes.has(uapi::OPA),
        "contact": uapi::name(&uapi::CONTACTS, attributes.need(uapi::CONTACT)?),
        "sa_multipath": sa.map(|sa| sa.has_multipath()),
        "sa_qos": sa.map(|sa| sa.has_qos()),
        "notices": uapi::name(&uapi::NOTICE_STATES, attributes.need(uapi::NOTICES)?),
        "local_service": attributes.get(uapi::LOCAL_SERVICE).map(|who| uapi::name(&uapi::SERVERS, who)),
        "cached": attributes.need(uapi::CACHED)?,
        "waiting": attributes.need(uapi::WAITING)?,
    }))
}

fn measure(port: &Port) -> Result<Value> {
    let attributes = &port.attributes;
    let names = uapi::COUNTER_NAMES.iter().map(|(name, _)| name.to_string());
    let values = attributes
        .need(uapi::COUNTERS)?
        .into_iter()
        .map(Value::from);
    let buckets = attributes.need(uapi::LATENCY)?;
    let latency = buckets.iter().enumerate().map(|(bucket, count)| {
        let bound = uapi::latency_bound(bucket).filter(|_| bucket + 1 < buckets.len());
        json!({ "max_us": bound, "count": count })
    });
    Ok(json!({
        "device": port.device,
        "port": port.number,
        "cached": attributes.need(uapi::CACHED)?,
        "waiting": attributes.need(uapi::WAITING)?,
        "counters": names.zip(values).collect::<Map<_, _>>(),
        "latency": latency.collect::<Vec<_>>(),
    }))
}

fn rows(options: &Options, out: &Output, row: fn(&Port) -> Result<Value>) -> Result<Vec<Value>> {
    let ports = client::ports(&client::connect()?, options)?;
    if ports.is_empty() {
        out.note(failure::NO_PORTS);
    }
    ports.iter().map(row).collect()
}

pub fn list(options: &Options, out: &mut Output) -> Result<()> {
    let columns = [
        "device",
        "port",
        "state",
        "lid",
        "lmc",
        "gid",
        "sm_lid",
        "contact",
        "notices",
        "cached",
        "grh_required",
        "opa",
        "local_service",
    ];
    out.list(rows(options, out, describe)?, &columns)
}

pub fn stats(options: &Options, for_prometheus: bool, out: &mut Output) -> Result<()> {
    let ports = rows(options, out, measure)?;
    if for_prometheus {
        return out.write(&prometheus::render(&ports));
    }
    out.show(&json!(ports), |_| side_by_side(&ports))
}

/// Returns a column for each port, and a row for each counter and each latency bucket in use.
fn side_by_side(ports: &[Value]) -> String {
    let Some(first) = ports.first() else {
        return String::new();
    };
    let row = |title: &str, pointer: &str| {
        let cell =
            |port: &Value| output::text(title, port.pointer(pointer).unwrap_or(&Value::Null));
        [title.to_owned()]
            .into_iter()
            .chain(ports.iter().map(cell))
            .collect::<Vec<_>>()
    };
    let mut rows = Vec::new();
    for key in ["device", "port", "cached", "waiting"] {
        rows.push(row(key, &format!("/{key}")));
    }
    for (name, _) in uapi::COUNTER_NAMES {
        rows.push(row(name, &format!("/counters/{name}")));
    }
    for (index, bucket) in first["latency"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let title = match bucket["max_us"].as_f64() {
            Some(bound) => format!("replies within {} ms", bound / 1000.0),
            None => "slower replies".into(),
        };
        if ports
            .iter()
            .any(|port| port["latency"][index]["count"] != 0)
        {
            rows.push(row(&title, &format!("/latency/{index}/count")));
        }
    }
    output::align(&rows)
}
