// SPDX-License-Identifier: GPL-2.0

//! Requests to the module or its stand-in, on the port that the user chose.

use crate::{
    address::Target,
    backend::{self, Backend},
    failure,
    netlink::{Attributes, Refusal},
    options::{Options, Scope},
    port::Port,
    uapi::{self, Operation},
};
use anyhow::{bail, Context, Result};
use sa::{
    cache::Address,
    lookup::Identity,
    record::{ClassPortInfo, Description, Mask, NodeType, PathRecord, PortInfo, Record},
    Gid, Guid, Lid, Lmc,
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

/// A backend, for one port.
#[derive(Clone)]
pub struct Client {
    backend: Rc<Backend>,
    timeout_ms: u32,
    /// When the timeout began, if all requests share it.
    start: Option<Instant>,
    pub port: Port,
}

impl Client {
    /// Chooses the first active port, or else the most promising one to explain.
    pub fn open(options: &Options) -> Result<Self> {
        let backend = Backend::open()?;
        let port = (backend.ports(options)?)
            .into_iter()
            .min_by_key(|port| port.state.abs_diff(PortInfo::STATE_ACTIVE))
            .context(failure::NO_PORTS)?;
        Ok(Self {
            backend: backend.into(),
            timeout_ms: options.timeout,
            start: None,
            port,
        })
    }

    /// Like [`Self::open`], for a command that works on what the module keeps.
    pub fn of_module(options: &Options) -> Result<Self> {
        backend::connect()?;
        Self::open(options)
    }

    pub fn has_module(&self) -> bool {
        matches!(*self.backend, Backend::Module(_))
    }

    /// Returns a client for each active port that `options` leave in, or else this one.
    pub fn rails(&self, options: &Options) -> Result<Vec<Self>> {
        let active = self.ports(options)?.into_iter().filter(Port::is_usable);
        let rails: Vec<_> = active.map(|port| self.on(port)).collect();
        Ok(if rails.is_empty() {
            vec![self.clone()]
        } else {
            rails
        })
    }

    /// Returns what the SA last said that it can do.
    pub fn capabilities(&self) -> Option<ClassPortInfo> {
        let mut ports = self.all_ports().ok()?.into_iter();
        let port = ports.find(|port| port.name() == self.port.name())?;
        port.attributes.get(uapi::CLASS_PORT_INFO)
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
        self.backend.ports(options)
    }

    /// Returns every port, whatever `-C` and `-P` say.
    pub fn all_ports(&self) -> Result<Vec<Port>> {
        self.backend.all_ports()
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
            let mut ports = self.all_ports().ok()?.into_iter();
            ports.find(|port| port.name() == self.port.name() && !port.contact_is("unconfirmed"))
        })
    }

    fn failure(&self, refusal: Refusal, operation: Operation) -> failure::Failure {
        let unexplained = refusal.errno == libc::ETIMEDOUT && operation.may_need_key();
        let port = unexplained.then(|| self.port_after_timeout()).flatten();
        let ignored = port.is_some_and(|port| port.contact_is("answering"));
        failure::Failure::new(refusal, operation, &self.port, ignored)
    }

    /// Passes each reply to a request to `take`. A refusal becomes a [`failure::Failure`].
    pub fn for_each_reply(
        &self,
        operation: Operation,
        with: Attributes,
        mut take: impl FnMut(Attributes) -> Result<()>,
    ) -> Result<()> {
        let timeout = (!operation.is_local()).then(|| self.remaining_ms());
        let with = with
            .with(uapi::DEVICE, self.port.raw_device.clone())
            .with(uapi::PORT, self.port.number)
            .with(uapi::TIMEOUT_MS, timeout);
        let mut repeats = if operation.is_repeatable() {
            0..INTERRUPTIONS
        } else {
            0..0
        };
        loop {
            let Err(error) = self
                .backend
                .request(&self.port, operation, &with, &mut take)
            else {
                return Ok(());
            };
            let error = error.downcast::<Refusal>()?;
            if error.errno != libc::EINTR || repeats.next().is_none() {
                bail!(self.failure(error, operation));
            }
        }
    }

    /// Returns all replies to a request.
    pub fn request(&self, operation: Operation, with: Attributes) -> Result<Vec<Attributes>> {
        let mut replies = Vec::new();
        self.for_each_reply(operation, with, |reply| {
            replies.push(reply);
            Ok(())
        })?;
        Ok(replies)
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
        let mut records = Vec::new();
        let outcome = self.for_each_reply(Operation::TableGet, question, |reply| {
            let record = R::read(&reply.need(uapi::RECORD)?);
            records.push(record.context("the SA sent a truncated record")?);
            Ok(())
        });
        match outcome {
            Err(error) if failure::not_found(&error).is_none() => Err(error),
            _ => Ok(records),
        }
    }

    /// Returns the path that a sender on this port gets.
    pub fn path(&self, target: Target, scope: &Scope) -> Result<PathRecord> {
        (self.ask(Operation::PathGet, self.to(target, self.within(scope)))?).need(uapi::PATH)
    }

    /// Returns who is behind an address.
    pub fn lookup(&self, target: Target) -> Result<Identity> {
        let reply = self.ask(Operation::LookupGet, self.to(target, Attributes::default()))?;
        Ok(Identity {
            gid: reply.need(uapi::GID)?,
            base_lid: Lid(reply.need(uapi::LID)?.try_into()?),
            lmc: Lmc::new(reply.need(uapi::LMC)?),
            node_type: NodeType(reply.need(uapi::NODE_TYPE)?),
            description: Description::new(&reply.need(uapi::DESCRIPTION)?),
        })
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
