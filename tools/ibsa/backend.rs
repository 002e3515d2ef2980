// SPDX-License-Identifier: GPL-2.0

//! Who serves the command's requests: the module, or else the same state machine in this process.

mod driver;
mod host;
mod operations;

use crate::{
    failure,
    netlink::{Attributes, Family, Refusal},
    options::Options,
    port::Port,
    sysfs,
    uapi::{self, Operation},
};
use anyhow::{anyhow, bail, Context, Result};
use driver::Driver;
use sa::engine::SaState;
use std::{
    cell::RefCell,
    collections::{btree_map::Entry, BTreeMap},
};

/// Returns the module's netlink family, or none if the module is not loaded.
fn find_module() -> Result<Option<Family>> {
    match Family::open(uapi::FAMILY, uapi::VERSION) {
        Err(error) if Refusal::errno_of(&error) == Some(libc::ENOENT) => Ok(None),
        family => family.map(Some),
    }
}

/// Connects to the module, for a command that cannot do without.
pub fn connect() -> Result<Family> {
    find_module()?.ok_or_else(|| anyhow!(failure::NO_MODULE))
}

pub enum Backend {
    Module(Family),
    /// A driver for each port that has been used, by the port's name.
    Umad(RefCell<BTreeMap<String, Driver>>),
}

/// Adds to what sysfs says of a port what its driver has heard of the SA.
fn with_sa_state(port: Port, driver: Option<&Driver>) -> Result<Port> {
    let state = match driver.map(|driver| driver.client.sa_state()) {
        None | Some(SaState::Unconfirmed) => "unconfirmed",
        Some(SaState::Answering) => "answering",
        Some(SaState::Silent) => "silent",
    };
    let state = uapi::CONTACTS.iter().position(|&name| name == state);
    let capabilities = driver.and_then(|driver| driver.client.capabilities());
    Port::new(
        (port.attributes)
            .with(uapi::CONTACT, state.map(|index| index as u8))
            .with(uapi::CLASS_PORT_INFO, capabilities),
    )
}

impl Backend {
    /// Uses the module if it is loaded, and never loads it.
    pub fn open() -> Result<Self> {
        Ok(find_module()?.map_or_else(|| Self::Umad(RefCell::default()), Self::Module))
    }

    /// Returns every port, whatever `-C` and `-P` say.
    pub fn all_ports(&self) -> Result<Vec<Port>> {
        match self {
            Self::Module(family) => {
                let mut ports = Vec::new();
                let all = Attributes::default();
                family.request(Operation::PortGet as u8, true, &all, &mut |reply| {
                    Port::new(reply).map(|port| ports.push(port))
                })?;
                Ok(ports)
            }
            Self::Umad(drivers) => {
                let drivers = drivers.borrow();
                let complete = |port: Port| {
                    let driver = drivers.get(&port.name());
                    with_sa_state(port, driver)
                };
                sysfs::ports()?.into_iter().map(complete).collect()
            }
        }
    }

    /// Returns the ports that `-C` and `-P` leave in. If they are given, they must leave one.
    pub fn ports(&self, options: &Options) -> Result<Vec<Port>> {
        let mut ports = self.all_ports()?;
        ports.sort_by_key(|port| (port.device.len(), port.device.clone(), port.number));
        let (chosen, others): (Vec<_>, Vec<_>) = ports
            .into_iter()
            .partition(|port| options.allow(&port.device, port.number));
        let wanted = match (&options.device, options.port) {
            _ if !chosen.is_empty() => return Ok(chosen),
            (None, None) => return Ok(chosen),
            (Some(device), Some(port)) => format!("{device} port {port}"),
            (Some(device), None) => format!("adapter {device}"),
            (None, Some(port)) => format!("port {port}"),
        };
        let names: Vec<_> = others.iter().map(Port::name).collect();
        if names.is_empty() {
            bail!("there is no {wanted}: {}", failure::NO_PORTS);
        }
        bail!(
            "there is no {wanted} with an SA; choose from {}",
            names.join(", ")
        )
    }

    /// Serves a request on `port`, and passes each reply to `take`. An errno is a [`Refusal`].
    pub fn request(
        &self,
        port: &Port,
        operation: Operation,
        with: &Attributes,
        take: &mut dyn FnMut(Attributes) -> Result<()>,
    ) -> Result<()> {
        let mut drivers = match self {
            Self::Module(family) => {
                return family.request(operation as u8, operation.is_dump(), with, take)
            }
            Self::Umad(drivers) => drivers.borrow_mut(),
        };
        if port.attributes.has(uapi::OPA) {
            bail!(
                "{} is an Omni-Path port; {}",
                port.name(),
                failure::NO_MODULE
            );
        }
        let driver = match drivers.entry(port.name()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Driver::open(port).context(failure::NO_UMAD)?),
        };
        operations::serve(driver, port.gid, operation, with, take)
    }
}
