// SPDX-License-Identifier: GPL-2.0

//! Adding and removing adapters. ib_core's clients send packets meanwhile and wait for answers, so
//! the fabric is unlocked during both.

use crate::{
    cli::{Add, PortName},
    device::{Device, Sent},
    fabric::{report, Fabric, Shared},
    host::{Host, Plug},
    layout::{Identity, MAX_GIDS},
};
use anyhow::{ensure, Context, Result};
use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

const DEFAULT_GIDS: u16 = 128;
/// How long the SM may take to give a function its GUID.
const ALIAS_WAIT: Duration = Duration::from_secs(120);

fn padded<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..N - 1]
        .iter_mut()
        .zip(text.bytes())
        .for_each(|(to, from)| *to = from);
    bytes
}

/// The index of the host for a port: the one asked for, or the one it had, or an unused one.
fn choose_host(
    shared: &Shared,
    fabric: &mut Fabric,
    port: &PortName,
    node: Option<&String>,
) -> Result<usize> {
    let known = fabric.hosts.iter().position(|host| match node {
        _ if host.function.is_some() => false,
        Some(node) => host.node == *node,
        None => port.covers(&host.name),
    });
    if let Some(index) = known {
        ensure!(
            fabric.hosts[index].plug.is_none(),
            "{} is in use",
            fabric.hosts[index].node
        );
        return Ok(index);
    }
    let used: Vec<_> = fabric.hosts.iter().map(|host| host.place).collect();
    let topology = &fabric.topology;
    let place = match node {
        Some(node) => topology
            .host(node)
            .with_context(|| format!("the topology has no host {node}"))?,
        None => topology
            .unused_host(&used)
            .context("the topology has too few hosts")?,
    };
    let host = Host::attach(topology, place, port.clone())?;
    let (index, shared, smps) = (fabric.hosts.len(), shared.clone(), host.client.listener()?);
    thread::spawn(move || loop {
        report(
            smps.next()
                .and_then(|smp| shared.lock().smp_from_ibsim(index, smp)),
        );
    });
    fabric.hosts.push(host);
    Ok(index)
}

fn plug_in(shared: &Shared, options: &Add) -> Result<(Arc<Device>, Vec<usize>)> {
    let mut fabric = shared.lock();
    let name = &options.name;
    let gids = options.gids.unwrap_or(match options.function_of {
        Some(_) => 1,
        None => DEFAULT_GIDS,
    });
    ensure!(
        (1..=MAX_GIDS).contains(&gids.into()),
        "a port has 1 to {MAX_GIDS} GID slots"
    );
    ensure!(
        (1..32).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "a name has 1 to 31 letters, digits and underscores"
    );
    ensure!(!fabric.readers.contains_key(name), "{name} exists already");

    let ports = usize::from(options.ports.unwrap_or(1)).max(options.nodes.len());
    let mut hosts = Vec::new();
    for index in 0..ports {
        let port = PortName {
            adapter: name.as_str().into(),
            number: Some(index as u16 + 1),
        };
        let host = match &options.function_of {
            Some(parent) => fabric.choose_function(&port, parent)?,
            None => choose_host(shared, &mut fabric, &port, options.nodes.get(index))?,
        };
        ensure!(!hosts.contains(&host), "two ports cannot share a host");
        fabric.hosts[host].name = port;
        hosts.push(host);
    }
    let first = &fabric.hosts[*hosts.first().context("an adapter needs a port")?];
    let device = Arc::new(Device::create(&Identity {
        guid: first.node_guid,
        name: padded(name),
        description: padded(&first.node),
        ports: ports as u32,
        gids,
        grh_required: options.grh_required.into(),
        opa: options.opa.into(),
    })?);
    fabric.update_functions()?;
    for &host in &hosts {
        let plug = Plug::new(device.clone(), gids.into(), options.grh_required);
        fabric.hosts[host].plug_in(plug)?;
    }

    let (shared, source, ports) = (shared.clone(), device.clone(), hosts.clone());
    let reader = thread::spawn(move || {
        let listened = source.listen(|port, sent| {
            let Some(&host) = ports.get(usize::from(port).wrapping_sub(1)) else {
                return;
            };
            let mut fabric = shared.lock();
            match sent {
                Sent::IsSm(is_sm) => report(fabric.hosts[host].set_is_sm(is_sm)),
                Sent::Packet(envelope, smp) if envelope.sqpn == 0 => {
                    report(fabric.smp_from_adapter(host, &envelope, smp));
                }
                Sent::Packet(envelope, payload) => fabric.switch(host, envelope, payload),
            }
        });
        report(listened.context("cannot read from an adapter"));
    });
    fabric
        .readers
        .insert(name.clone(), (device.clone(), reader));
    Ok((device, hosts))
}

/// If the host is a function, waits until the SM has put its GUID into the port's table.
fn await_alias(shared: &Shared, host: usize) -> Result<()> {
    let Some(function) = shared.lock().hosts[host].function else {
        return Ok(());
    };
    shared.lock().register_aliases(function.port);
    let start = Instant::now();
    loop {
        let mut fabric = shared.lock();
        let (own, is_confirmed) = (
            &fabric.hosts[host],
            !fabric.unregistered.contains_key(&function.port),
        );
        if is_confirmed && own.port.guids[0] == function.guid {
            // ib_core has yet to read the port, so what has changed meanwhile is no event.
            fabric.hosts[host].forget_early_events();
            return Ok(());
        }
        ensure!(
            own.is_active() && start.elapsed() < ALIAS_WAIT,
            "a function needs an active port, and an SM that gives it a GUID"
        );
        drop(fabric);
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn add(shared: &Shared, options: &Add) -> Result<()> {
    let (device, hosts) = plug_in(shared, options)?;
    let ready = hosts.iter().try_for_each(|&host| await_alias(shared, host));
    if let Err(error) = ready.and_then(|()| Ok(device.register()?)) {
        remove(shared, &options.name)?;
        return Err(error).context(format!("cannot register {}", options.name));
    }
    let mut fabric = shared.lock();
    hosts
        .into_iter()
        .try_for_each(|host| fabric.hosts[host].registered())
}

pub fn remove(shared: &Shared, name: &str) -> Result<()> {
    let mut fabric = shared.lock();
    for host in fabric.hosts.iter().filter(|host| host.plug.is_some()) {
        let port = host.function.map(|function| &fabric.hosts[function.port]);
        ensure!(
            port.is_none_or(|port| *port.name.adapter != *name),
            "remove its function {} first",
            host.name
        );
    }
    let found = fabric.readers.remove(name);
    drop(fabric);
    let (device, reader) = found.with_context(|| format!("no adapter {name}"))?;
    device.unregister()?;
    ensure!(reader.join().is_ok(), "the thread of {name} panicked");
    let mut fabric = shared.lock();
    let mut hosts = fabric.hosts.iter_mut().filter(|host| {
        host.plug
            .as_ref()
            .is_some_and(|plug| Arc::ptr_eq(&plug.device, &device))
    });
    hosts.try_for_each(Host::unplug)
}

/// Removes every adapter, functions first and the SM's last, and ends ibsim.
pub fn stop(shared: &Shared) -> Result<()> {
    let mut fabric = shared.lock();
    fabric.heal();
    let mut names: Vec<_> = fabric.readers.keys().cloned().collect();
    names.sort_by_key(|name| {
        let mut ports = fabric
            .hosts
            .iter()
            .filter(|host| host.plug.is_some() && *host.name.adapter == **name);
        (
            ports.clone().all(|host| host.function.is_none()),
            ports.any(|host| host.is_sm),
        )
    });
    drop(fabric);
    names.iter().try_for_each(|name| remove(shared, name))?;
    shared.lock().ibsim.stop()
}
