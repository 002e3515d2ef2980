// SPDX-License-Identifier: GPL-2.0

//! Requests to the module, on the port that the user chose.

use crate::{
    address::Target,
    failure,
    netlink::{Attributes, Family, Refusal},
    options::{Options, Scope},
    port::Port,
    uapi::{self, Operation},
};
use anyhow::{anyhow, bail, Context, Result};
use sa::{
    cache::Address,
    record::{Mask, PortInfo, Record},
    Gid, Guid,
};
use std::{
    rc::Rc,
    thread,
    time::{Duration, Instant},
};
use zerocopy::IntoBytes;

/// How often to repeat a request that a signal interrupted without ending us, as Ctrl-Z does.
const INTERRUPTIONS: usize = 16;

/// How often, and how far apart, to look whether the SA still answers after a timeout.
const CONTACT_POLLS: u32 = 20;
const CONTACT_PAUSE: Duration = Duration::from_millis(50);

pub fn connect() -> Result<Family> {
    Family::open(uapi::FAMILY, uapi::VERSION).map_err(|error| match Refusal::errno_of(&error) {
        Some(libc::ENOENT) => anyhow!("the ibsa module is not loaded; run \"modprobe ibsa\""),
        _ => error,
    })
}

fn all_ports(family: &Family) -> Result<Vec<Port>> {
    let replies = family.request(Operation::PortGet as u8, true, &Attributes::default())?;
    replies.into_iter().map(Port::new).collect()
}

/// Returns the ports that `-C` and `-P` leave in. If they are given, they must leave one.
pub fn ports(family: &Family, options: &Options) -> Result<Vec<Port>> {
    let mut ports = all_ports(family)?;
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

/// A connection to the module, for one port.
#[derive(Clone)]
pub struct Client {
    family: Rc<Family>,
    timeout_ms: u32,
    /// When the timeout began, if all requests share it.
    start: Option<Instant>,
    pub port: Port,
}

impl Client {
    /// Chooses the first active port, or else the most promising one to explain.
    pub fn open(options: &Options) -> Result<Self> {
        let family = connect()?;
        let port = ports(&family, options)?
            .into_iter()
            .min_by_key(|port| port.state.abs_diff(PortInfo::STATE_ACTIVE))
            .context(failure::NO_PORTS)?;
        Ok(Self {
            family: family.into(),
            timeout_ms: options.timeout,
            start: None,
            port,
        })
    }

    /// Returns the same connection, for another port.
    pub fn on(&self, port: Port) -> Self {
        Self {
            port,
            ..self.clone()
        }
    }

    /// Returns the ports that `options` leave in.
    pub fn ports(&self, options: &Options) -> Result<Vec<Port>> {
        ports(&self.family, options)
    }

    /// Returns every port, whatever `-C` and `-P` say.
    pub fn all_ports(&self) -> Result<Vec<Port>> {
        all_ports(&self.family)
    }

    /// Has the timeout run from now, for all requests together.
    pub fn with_one_timeout(self) -> Self {
        let start = Some(Instant::now());
        Self { start, ..self }
    }

    /// Never 0, which would ask the module not to wait at all.
    pub fn remaining_ms(&self) -> u32 {
        let spent = self.start.map_or(0, |start| start.elapsed().as_millis());
        let spent = u32::try_from(spent).unwrap_or(u32::MAX);
        self.timeout_ms.saturating_sub(spent).max(1)
    }

    /// Returns the port once the module has found out whether a timeout means a silent SA.
    fn port_after_timeout(&self) -> Option<Port> {
        (0..CONTACT_POLLS).find_map(|poll| {
            if poll > 0 {
                thread::sleep(CONTACT_PAUSE);
            }
            let mut ports = all_ports(&self.family).ok()?.into_iter();
            ports.find(|port| port.name() == self.port.name() && !port.contact_is("unconfirmed"))
        })
    }

    fn failure(&self, refusal: Refusal, operation: Operation) -> failure::Failure {
        let unexplained = refusal.errno == libc::ETIMEDOUT && operation.may_need_key();
        let port = unexplained.then(|| self.port_after_timeout()).flatten();
        let ignored = port.is_some_and(|port| port.contact_is("answering"));
        failure::Failure::new(refusal, operation, &self.port, ignored)
    }

    /// Returns all replies to a request. A refusal becomes a [`failure::Failure`].
    pub fn request(&self, operation: Operation, with: Attributes) -> Result<Vec<Attributes>> {
        let with = with
            .with(uapi::DEVICE, self.port.device.clone())
            .with(uapi::PORT, self.port.number)
            .with(
                uapi::TIMEOUT_MS,
                (!operation.is_local()).then(|| self.remaining_ms()),
            );
        let mut repeats = if operation.is_repeatable() {
            0..INTERRUPTIONS
        } else {
            0..0
        };
        loop {
            let error = match self
                .family
                .request(operation as u8, operation.is_dump(), &with)
            {
                Ok(replies) => return Ok(replies),
                Err(error) => error.downcast::<Refusal>()?,
            };
            if error.errno != libc::EINTR || repeats.next().is_none() {
                bail!(self.failure(error, operation));
            }
        }
    }

    /// Returns the one reply to a request.
    pub fn ask(&self, operation: Operation, with: Attributes) -> Result<Attributes> {
        Ok(self.request(operation, with)?.pop().unwrap_or_default())
    }

    /// Returns the SA's records that equal `like` in the fields of `mask`.
    pub fn table<R: Record>(&self, like: &R, mask: Mask) -> Result<Vec<R>> {
        let question = Attributes::default()
            .with(uapi::ATTRIBUTE, R::ATTRIBUTE.0)
            .with(uapi::MASK, mask.0)
            .with(uapi::RECORD, like.emit().as_bytes().to_vec());
        let replies = match self.request(Operation::TableGet, question) {
            Err(error) if failure::not_found(&error).is_some() => Vec::new(),
            replies => replies?,
        };
        let read = |reply: &Attributes| {
            R::read(&reply.need(uapi::RECORD)?).context("the SA sent a truncated record")
        };
        replies.iter().map(read).collect()
    }

    /// Returns the GID that `guid` has in this port's subnet.
    pub fn gid(&self, guid: Guid) -> Gid {
        Gid::new(self.port.gid.prefix, guid)
    }

    /// Adds a destination to a request.
    pub fn to(&self, target: Target, request: Attributes) -> Attributes {
        match target.address(self.port.gid.prefix) {
            Address::Gid(gid) => request.with(uapi::DGID, gid),
            Address::Lid(lid) => request.with(uapi::DLID, lid),
        }
    }

    /// Starts a request with a scope.
    pub fn within(&self, scope: &Scope) -> Attributes {
        Attributes::default()
            .with(uapi::SGID, scope.sgid.map(|guid| self.gid(guid)))
            .with(uapi::PKEY, scope.pkey)
            .with(uapi::SERVICE_ID, scope.service_id)
            .with(uapi::QOS_CLASS, scope.qos_class)
    }
}
