// SPDX-License-Identifier: GPL-2.0

//! `ibsa monitor`.

use crate::{
    backend::{self, Backend},
    netlink::{Attributes, Notification},
    options::Options,
    output::{self, merge, Output},
    uapi,
};
use anyhow::{bail, Context, Result};
use sa::record::{Notice, Trap};
use serde_json::{json, Value};
use std::time::SystemTime;

fn meaning(notice: Notice) -> Option<&'static str> {
    let meaning = match notice.trap {
        Trap::PORT_CAME => "port_came",
        Trap::PORT_WENT => "port_went",
        Trap::GROUP_CREATED => "group_created",
        Trap::GROUP_DELETED => "group_deleted",
        Trap::UNPATH => "unpath",
        Trap::REPATH => "repath",
        _ => return None,
    };
    notice.is_generic.then_some(meaning)
}

fn describe(event: &Attributes) -> Result<Value> {
    let notice = event.get(uapi::NOTICE);
    let gid = event
        .get(uapi::DGID)
        .or(notice.and_then(|notice| notice.subject()));
    Ok(json!({
        "device": event.need(uapi::DEVICE)?.to_string_lossy(),
        "port": event.need(uapi::PORT)?,
        "event": uapi::name(&uapi::EVENTS, event.need(uapi::EVENT)?),
        "trap": notice.map(|notice| notice.trap.0),
        "meaning": notice.and_then(meaning),
        "issuer_lid": notice.map(|notice| notice.issuer_lid.0),
        "gid": gid.map(|gid| gid.to_string()),
        "lid": event.get(uapi::DLID).map(|lid| lid.0),
        "count": event.get(uapi::COUNT),
    }))
}

fn line(event: &Value) -> String {
    let known = event
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    let words = known.map(|(key, value)| format!("{key}={}", output::text(key, value)));
    words.collect::<Vec<_>>().join(" ") + "\n"
}

pub fn run(options: &Options, mut left: Option<usize>, out: &mut Output) -> Result<()> {
    let family = backend::connect()?;
    // A mistyped -C would otherwise be silence.
    Backend::open()?.ports(options)?;
    family
        .subscribe(uapi::MONITOR_GROUP)
        .context("cannot listen for events")?;
    out.note("listening");
    while left != Some(0) {
        for notification in family.listen()? {
            let event = match notification {
                Notification::Unregistered => bail!("the ibsa module was unloaded"),
                Notification::Overrun => json!({ "event": "overrun" }),
                Notification::Message(event) => {
                    let device = event.need(uapi::DEVICE)?;
                    if !options.allow(&device.to_string_lossy(), event.need(uapi::PORT)?) {
                        continue;
                    }
                    describe(&event)?
                }
            };
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            out.show(
                &merge(json!({ "time": now.as_millis() as f64 / 1e3 }), event),
                line,
            )?;
            left = left.map(|left| left.saturating_sub(1));
        }
    }
    Ok(())
}
