// SPDX-License-Identifier: GPL-2.0

//! What each command does in the daemon.

use crate::{
    adapters,
    capture::Capture,
    cli::{Answer, Command, PortName, Scope},
    fabric::{Fabric, Shared},
    fault::Action,
    filter::Filter,
    forge,
    host::{Host, Override},
};
use anyhow::{bail, ensure, Context, Result};
use serde_json::Value;
use std::{path::Path, time::Duration};

const STATUS_BUSY: u16 = 1;

/// Runs a command and returns its output. Paths are relative to `folder`.
pub fn run(shared: &Shared, command: Command, folder: &Path) -> Result<String> {
    match command {
        Command::Add(options) => adapters::add(shared, &options)?,
        Command::Remove { name } => adapters::remove(shared, &name)?,
        Command::Stop => adapters::stop(shared)?,
        command => {
            let mut fabric = shared.lock();
            let events = |fabric: &Fabric| fabric.hosts.iter().map(|host| host.events).sum::<u64>();
            let before = events(&fabric);
            let output = run_locked(&mut fabric, command, folder)?;
            fabric.update_functions()?;
            let device = fabric
                .hosts
                .iter()
                .find_map(|host| Some(host.plug.as_ref()?.device.clone()));
            if let Some(device) = device.filter(|_| events(&fabric) != before) {
                // What handles an event may wait for packets.
                drop(fabric);
                device.flush_events()?;
            }
            return Ok(output);
        }
    }
    Ok(String::new())
}

fn run_locked(fabric: &mut Fabric, command: Command, folder: &Path) -> Result<String> {
    match command {
        Command::Show => {
            let ports = fabric.hosts.iter().filter(|host| host.plug.is_some());
            let ports = ports.map(|host| describe(fabric, host));
            return Ok(format!("{:#}\n", ports.collect::<Value>()));
        }
        Command::Get { port, key } => {
            return match describe(fabric, &fabric.hosts[fabric.index(&port)?]).get(&key) {
                Some(Value::String(text)) => Ok(format!("{text}\n")),
                Some(value) => Ok(format!("{value}\n")),
                None => bail!("a port has no `{key}`; see `wire show`"),
            }
        }
        Command::Port {
            port,
            change,
            restore,
            quiet,
        } => {
            let host = fabric.host(&port)?;
            host.overridden = change.or(if restore {
                Override::default()
            } else {
                host.overridden
            });
            host.publish(!quiet)?;
        }
        Command::Event { port, events } => {
            let host = fabric.host(&port)?;
            events
                .into_iter()
                .try_for_each(|event| host.dispatch(event))?;
        }
        Command::Gid { port, slot, guid } => {
            let host = fabric.host(&port)?;
            *host
                .guids()
                .get_mut(slot)
                .context("the GID table has no such slot")? = guid;
            host.publish(true)?;
        }
        Command::Pkey { port, slot, pkey } => {
            let host = fabric.host(&port)?;
            *host
                .configured
                .pkeys
                .get_mut(slot)
                .context("the P_Key table has no such slot")? = pkey;
            host.publish(true)?;
        }
        Command::FillGids { port } => {
            let host = fabric.host(&port)?;
            host.fill_guids();
            host.publish(true)?;
        }
        Command::Route { port, dlid } => return route(fabric, &port, dlid),
        Command::Unlink { target } => return cables(fabric, "Unlink", &target),
        Command::Relink { target } => return cables(fabric, "ReLink", &target),
        Command::Damage { place, percent } => {
            let port = fabric.topology.port(&place).context("no such NODE[PORT]")?;
            (fabric.links.get_mut()).damage(&fabric.topology, port, percent);
        }
        Command::Saturate { place } => {
            let port = fabric.topology.port(&place).context("no such NODE[PORT]")?;
            fabric.links.get_mut().saturate(port);
        }
        Command::Ibsim { line } => return fabric.console(&line),
        Command::Count(filter) => {
            check(fabric, &filter)?;
            let sent = fabric
                .log
                .select(&filter)?
                .filter(|entry| !entry.packet.forged);
            return Ok(format!("{}\n", sent.count()));
        }
        Command::Log(filter) => {
            check(fabric, &filter)?;
            let lines = fabric
                .log
                .select(&filter)?
                .map(|entry| entry.describe().to_string() + "\n");
            return Ok(lines.collect());
        }
        Command::Clear => fabric.log.clear(),
        Command::Capture { file, .. } => {
            fabric.log.capture = file
                .map(|file| Capture::create(&folder.join(file)))
                .transpose()?;
        }
        Command::Drop(scope) => inject(fabric, scope, Action::Drop)?,
        Command::Duplicate(scope) => inject(fabric, scope, Action::Duplicate)?,
        Command::Delay {
            milliseconds,
            scope,
        } => {
            inject(
                fabric,
                scope,
                Action::Delay(Duration::from_millis(milliseconds.into())),
            )?;
        }
        Command::Hold(scope) => inject(fabric, scope, Action::Hold)?,
        Command::Release { reverse } => fabric.release(reverse),
        Command::Reorder(scope) => inject(fabric, scope, Action::Reorder)?,
        Command::Busy(scope) => {
            inject(
                fabric,
                scope,
                Action::Answer(Answer {
                    status: STATUS_BUSY,
                    ..Answer::default()
                }),
            )?;
        }
        Command::Answer { answer, scope } => inject(fabric, scope, Action::Answer(answer))?,
        Command::Redirect { target, scope } => inject(fabric, scope, Action::Redirect(target))?,
        Command::Mangle { mangle, scope } => inject(fabric, scope, Action::Mangle(mangle))?,
        Command::Notice(notice) => {
            for _ in 0..notice.repeat {
                let tid = fabric.faults.random.u64(..);
                let host = fabric.index(&notice.port)?;
                let mut report = forge::report(&fabric.hosts[host], &notice, tid)?;
                report.from = fabric.owner(host, report.envelope.slid);
                report.to = fabric.owner(host, report.envelope.dlid);
                fabric.deliver_and_log(report);
            }
        }
        Command::Heal => fabric.heal(),
        _ => bail!("the daemon runs already"),
    }
    Ok(String::new())
}

fn describe(fabric: &Fabric, host: &Host) -> Value {
    let ports = fabric.hosts.iter().filter(|other| {
        other.plug.is_some() && fabric.topology.share_a_subnet(host.place, other.place)
    });
    let mut value = host.describe();
    value["subnet"] = ports.map(|other| other.name.to_string()).collect();
    value
}

fn route(fabric: &Fabric, port: &PortName, dlid: u16) -> Result<String> {
    let (from, topology) = (&fabric.hosts[fabric.index(port)?], &fabric.topology);
    let mut exits = String::new();
    let leave = |(node, port)| exits += &format!("{}[{port}]\n", topology.name(node));
    match fabric.forwarding.route(topology, from.place, dlid, leave) {
        Ok(_) => Ok(exits),
        Err(fate) => bail!("{fate} after {}", exits.lines().last().unwrap_or_default()),
    }
}

fn cables(fabric: &mut Fabric, verb: &str, target: &str) -> Result<String> {
    let host = target.parse().and_then(|port| fabric.index(&port));
    let line = match (host, target.rsplit_once('[')) {
        (Ok(host), _) => format!("{verb} \"{}\"", fabric.hosts[host].node),
        (_, Some((node, port))) => format!("{verb} \"{node}\"[{port}"),
        _ => format!("{verb} \"{target}\""),
    };
    fabric.console(&line)
}

/// Refuses a misspelt port, which would match nothing and so let a test pass.
fn check(fabric: &Fabric, filter: &Filter) -> Result<()> {
    for port in filter.from.iter().chain(&filter.to) {
        ensure!(
            fabric.hosts.iter().any(|host| port.covers(&host.name)),
            "no port {port}"
        );
    }
    Ok(())
}

fn inject(fabric: &mut Fabric, scope: Scope, action: Action) -> Result<()> {
    check(fabric, &scope.filter)?;
    fabric.faults.add(scope, action);
    Ok(())
}
