// SPDX-License-Identifier: GPL-2.0

//! `ibsa ports` and `ibsa stats`.

use crate::{
    arguments::Ports,
    backend::{self, Backend},
    client::Client,
    failure,
    netlink::Attributes,
    options::Options,
    output::{self, merge, Output},
    port::Port,
    prometheus, sysfs,
    uapi::{self, Operation},
};
use anyhow::{ensure, Result};
use sa::record::ClassPortInfo;
use serde_json::{json, Map, Value};
use std::{collections::BTreeMap, panic, thread};

/// Returns what both `ports` and `stats` say of a port's health.
fn health(port: &Port) -> Result<Value> {
    let attributes = &port.attributes;
    Ok(json!({
        "device": port.device,
        "port": port.number,
        "state": uapi::name(&uapi::STATES, port.state),
        "sm_lid": attributes.need(uapi::SM_LID)?,
        "contact": uapi::name(&uapi::CONTACTS, attributes.need(uapi::CONTACT)?),
        "last_reply_ms": attributes.get(uapi::LAST_REPLY_MS),
        "local_service": attributes.get(uapi::LOCAL_SERVICE).map(|who| uapi::name(&uapi::SERVERS, who)),
        "cached": attributes.get(uapi::CACHED),
        "waiting": attributes.get(uapi::WAITING),
        "hold_s": attributes.get(uapi::HOLD_S),
    }))
}

/// `answer` is what the SA has just said, if it was asked.
fn describe(port: &Port, answer: Option<&Result<ClassPortInfo>>) -> Result<Value> {
    let attributes = &port.attributes;
    let fresh = answer.and_then(|answer| answer.as_ref().ok().copied());
    let sa = fresh.or(attributes.get(uapi::CLASS_PORT_INFO));
    let details = json!({
        "gid": port.gid.to_string(),
        "port_guid": port.gid.guid.to_string(),
        "lid": attributes.need(uapi::LID)?,
        "lmc": attributes.need(uapi::LMC)?,
        "sm_sl": attributes.need(uapi::SM_SL)?,
        // Only the module, which also has the counters, knows this.
        "grh_required": attributes.has(uapi::COUNTERS).then(|| attributes.has(uapi::GRH)),
        "opa": attributes.has(uapi::OPA),
        "answered": answer.map(Result::is_ok),
        "sa_multipath": sa.map(|sa| sa.has_multipath()),
        "sa_qos": sa.map(|sa| sa.has_qos()),
        "notices": attributes.get(uapi::NOTICES).map(|state| uapi::name(&uapi::NOTICE_STATES, state)),
    });
    let mut row = merge(health(port)?, details);
    // Without the module, nothing else remembers the answer.
    if fresh.is_some() {
        row["contact"] = "answering".into();
    }
    Ok(row)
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
    let figures = json!({
        "counters": names.zip(values).collect::<Map<_, _>>(),
        "latency": latency.collect::<Vec<_>>(),
    });
    Ok(merge(health(port)?, figures))
}

fn chosen(options: &Options, out: &Output) -> Result<Vec<Port>> {
    let ports = Backend::open()?.ports(options)?;
    if ports.is_empty() {
        out.note(failure::NO_PORTS);
    }
    Ok(ports)
}

fn ask(options: &Options, port: &Port) -> Result<ClassPortInfo> {
    let mut options = options.clone();
    (options.device, options.port) = (Some(port.device.clone()), Some(port.number));
    let reply = Client::open(&options)?.ask(Operation::ClassPortInfoGet, Attributes::default())?;
    reply.need(uapi::CLASS_PORT_INFO)
}

/// Returns the answers by the names of the ports, which all ask at once and so share one timeout.
///
/// A port without a cable beside an active one is no fault. If none is active, each says why.
fn ask_all(options: &Options) -> Result<BTreeMap<String, Result<ClassPortInfo>>> {
    let mut ports = Backend::open()?.ports(options)?;
    ensure!(!ports.is_empty(), failure::NO_PORTS);
    if ports.iter().any(Port::is_usable) {
        ports.retain(Port::is_usable);
    }
    Ok(thread::scope(|scope| {
        let spawn = |port| scope.spawn(move || (Port::name(port), ask(options, port)));
        let threads: Vec<_> = ports.iter().map(spawn).collect();
        let answers = threads.into_iter().map(|thread| thread.join());
        answers
            .map(|answer| answer.unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    }))
}

/// Returns the slots of the port's P_Key table that name a partition.
fn pkeys(port: &Port) -> Result<Vec<Value>> {
    let slots = sysfs::pkeys(port)?.map(|(index, pkey)| {
        let is_full = pkey.0 != pkey.partition();
        let membership = if is_full { "full" } else { "limited" };
        json!({ "index": index, "pkey": pkey.0, "membership": membership })
    });
    Ok(slots.collect())
}

/// Returns the table of the ports, and below it that of their P_Keys, if they have those.
fn tables(rows: &[Value]) -> String {
    let columns = [
        "device",
        "port",
        "state",
        "lid",
        "lmc",
        "gid",
        "sm_lid",
        "contact",
        "last_reply_ms",
        "notices",
        "cached",
        "hold_s",
        "grh_required",
        "opa",
        "local_service",
    ];
    let mut text = output::table(rows, &columns);
    if rows.iter().any(|row| row["pkeys"].is_array()) {
        let slots = rows.iter().flat_map(|row| {
            let name = json!({ "device": row["device"], "port": row["port"] });
            let slots = row["pkeys"].as_array().into_iter().flatten();
            slots.map(move |slot| merge(name.clone(), slot.clone()))
        });
        let columns = ["device", "port", "index", "pkey", "membership"];
        text = text + "\n" + &output::table(&slots.collect::<Vec<_>>(), &columns);
    }
    text
}

pub fn list(options: &Options, arguments: &Ports, out: &mut Output) -> Result<()> {
    let answers = match arguments.ask {
        true => ask_all(options)?,
        false => BTreeMap::new(),
    };
    let (ports, mut rows) = (chosen(options, out)?, Vec::new());
    for port in &ports {
        let pkeys = arguments.pkeys.then(|| pkeys(port)).transpose()?;
        let row = describe(port, answers.get(&port.name()))?;
        rows.push(merge(row, json!({ "pkeys": pkeys })));
    }
    let shown = out.show(&json!(rows), |_| tables(&rows));
    // A port that went while it was asked has no row, but fails all the same.
    for error in answers.into_values().filter_map(Result::err) {
        out.fail(&error);
    }
    shown
}

pub fn stats(options: &Options, for_prometheus: bool, out: &mut Output) -> Result<()> {
    backend::connect()?;
    let ports = chosen(options, out)?;
    let ports = ports.iter().map(measure).collect::<Result<Vec<_>>>()?;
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
