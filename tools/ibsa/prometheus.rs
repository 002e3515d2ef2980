// SPDX-License-Identifier: GPL-2.0

//! Prometheus's text format.

use crate::{output::escape, uapi};
use serde_json::Value;

const LATENCY: &str = "ibsa_round_trip_seconds";

fn labels(port: &Value) -> String {
    let device = escape(port["device"].as_str().unwrap_or_default());
    let device = device.replace('\\', r"\\").replace('"', r#"\""#);
    format!("device=\"{device}\",port=\"{}\"", port["port"])
}

fn header(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
}

fn seconds(microseconds: &Value) -> Option<f64> {
    Some(microseconds.as_f64()? / 1e6)
}

fn histogram(port: &Value) -> String {
    let labels = labels(port);
    let (mut text, mut count) = (String::new(), 0u64);
    for bucket in port["latency"].as_array().into_iter().flatten() {
        count = count.saturating_add(bucket["count"].as_u64().unwrap_or(0));
        let bound = seconds(&bucket["max_us"]).map_or("+Inf".into(), |bound| bound.to_string());
        text += &format!("{LATENCY}_bucket{{{labels},le=\"{bound}\"}} {count}\n");
    }
    let sum = seconds(&port["counters"]["latency_us"]).unwrap_or(0.0);
    text + &format!("{LATENCY}_sum{{{labels}}} {sum}\n{LATENCY}_count{{{labels}}} {count}\n")
}

/// Returns a metric with one sample for each port that has a `value`.
fn metric(
    ports: &[Value],
    [name, kind, help]: [&str; 3],
    value: impl Fn(&Value) -> Option<Value>,
) -> String {
    let sample = |port| Some(format!("{name}{{{}}} {}\n", labels(port), value(port)?));
    header(name, kind, help) + &ports.iter().filter_map(sample).collect::<String>()
}

/// Returns a gauge with a sample for each of `states`, which is 1 for the one under `key`. A state
/// that a port leaves reads 0 and does not vanish, so that rules can look back on it.
fn one_of(ports: &[Value], [name, label, help]: [&str; 3], key: &str, states: &[&str]) -> String {
    let mut text = header(name, "gauge", help);
    for port in ports.iter().filter(|port| port[key].is_string()) {
        for state in states {
            let (labels, holds) = (labels(port), u8::from(port[key] == *state));
            text += &format!("{name}{{{labels},{label}=\"{state}\"}} {holds}\n");
        }
    }
    text
}

fn health(ports: &[Value]) -> String {
    let state = ["ibsa_port_state", "state", "The port's logical state."];
    let sm_lid = ["ibsa_sm_lid", "gauge", "The subnet manager's LID."];
    let contact = [
        "ibsa_sa_contact",
        "contact",
        "What the port's last requests showed of the SA.",
    ];
    let age = [
        "ibsa_sa_last_reply_age_seconds",
        "gauge",
        "How long ago the SA last answered.",
    ];
    let server = [
        "ibsa_local_service",
        "server",
        "Who answers the path queries of the kernel's own SA client.",
    ];
    [
        one_of(ports, state, "state", &uapi::STATES),
        metric(ports, sm_lid, |port| port.get("sm_lid").cloned()),
        one_of(ports, contact, "contact", &uapi::CONTACTS),
        metric(ports, age, |port| {
            Some((port["last_reply_ms"].as_f64()? / 1e3).into())
        }),
        one_of(ports, server, "local_service", &uapi::SERVERS),
    ]
    .concat()
}

/// Returns the metrics of the ports that `stats --json` describes.
pub fn render(ports: &[Value]) -> String {
    let cached = ["ibsa_cached_paths", "gauge", "Entries in the path cache."];
    let waiting = [
        "ibsa_waiting_queries",
        "gauge",
        "Calls that wait for the SA.",
    ];
    let hold = [
        "ibsa_hold_remaining_seconds",
        "gauge",
        "The time until the last hold of a prefetch ends.",
    ];
    let mut text = health(ports);
    text += &metric(ports, hold, |port| {
        Some(port["hold_s"].as_u64().unwrap_or(0).into())
    });
    text += &metric(ports, cached, |port| port.get("cached").cloned());
    text += &metric(ports, waiting, |port| port.get("waiting").cloned());
    for (name, help) in uapi::COUNTER_NAMES {
        if name != "latency_us" {
            let counter = [&format!("ibsa_{name}_total"), "counter", help];
            text += &metric(ports, counter, |port| port["counters"].get(name).cloned());
        }
    }
    text += &header(
        LATENCY,
        "histogram",
        "The time from a request to its reply.",
    );
    text.extend(ports.iter().map(histogram));
    text
}
