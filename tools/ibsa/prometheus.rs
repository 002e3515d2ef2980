// SPDX-License-Identifier: GPL-2.0

//! Prometheus's text format.

use crate::{output::escape, uapi::COUNTER_NAMES};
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

/// Returns the metrics of the ports that `stats --json` describes.
pub fn render(ports: &[Value]) -> String {
    let mut text = String::new();
    let mut metric = |name: &str, kind, help, pointer: &str| {
        text += &header(name, kind, help);
        for port in ports {
            if let Some(value) = port.pointer(pointer) {
                text += &format!("{name}{{{}}} {value}\n", labels(port));
            }
        }
    };
    metric(
        "ibsa_cached_paths",
        "gauge",
        "Entries in the path cache.",
        "/cached",
    );
    metric(
        "ibsa_waiting_queries",
        "gauge",
        "Calls that wait for the SA.",
        "/waiting",
    );
    for (name, help) in COUNTER_NAMES
        .iter()
        .filter(|(name, _)| *name != "latency_us")
    {
        metric(
            &format!("ibsa_{name}_total"),
            "counter",
            help,
            &format!("/counters/{name}"),
        );
    }
    text += &header(
        LATENCY,
        "histogram",
        "The time from a request to its reply.",
    );
    text.extend(ports.iter().map(histogram));
    text
}
