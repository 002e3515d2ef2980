// SPDX-License-Identifier: GPL-2.0

//! The fabric's state, and the switching of all packets but QP0's.

use crate::{
    bystander::Bystander,
    cli::PortName,
    device::Device,
    fault::Faults,
    forwarding::Forwarding,
    host::Host,
    ibsim::Ibsim,
    layout::{Envelope, MULTICAST_QPN},
    log::Log,
    packet::{End, Packet, GSI_QKEY, TID},
    performance::Links,
    topology::{Port, Topology},
};
use anyhow::{Context, Result};
use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::Instant,
};

pub struct Fabric {
    pub ibsim: Ibsim,
    pub topology: Topology,
    pub forwarding: Forwarding,
    /// The hosts that have or had an adapter. None is ever removed, so an index stays valid.
    pub hosts: Vec<Host>,
    /// Every host's port, whether it has an adapter or not.
    pub bystanders: BTreeMap<Port, Bystander>,
    /// Each adapter by its name, with the thread that reads from it.
    pub readers: BTreeMap<String, (Arc<Device>, JoinHandle<()>)>,
    /// The ports whose functions the SA has yet to confirm, each with the time to ask it.
    pub unregistered: BTreeMap<usize, Instant>,
    pub faults: Faults,
    pub links: RefCell<Links>,
    pub log: Log,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Fabric>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Fabric> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Logs an error that no command waits for.
pub fn report(result: Result<()>) {
    if let Err(error) = result {
        eprintln!("wire: {error:#}");
    }
}

impl Fabric {
    pub fn start(file: &Path) -> Result<Shared> {
        let read = || Topology::read(&fs::read(file)?);
        let (topology, text) = read().with_context(|| file.display().to_string())?;
        let shared = Shared(Arc::new(Mutex::new(Self {
            ibsim: Ibsim::start(&topology, &text)?,
            forwarding: Forwarding::new(&topology),
            topology,
            hosts: Vec::new(),
            bystanders: BTreeMap::new(),
            readers: BTreeMap::new(),
            unregistered: BTreeMap::new(),
            faults: Faults::default(),
            links: RefCell::default(),
            log: Log::new(),
        })));
        let fabric = shared.clone();
        let timer = thread::spawn(move || loop {
            let next = fabric.lock().run_timers();
            match next {
                Some(time) => thread::park_timeout(time.saturating_duration_since(Instant::now())),
                None => thread::park(),
            }
        });
        shared.lock().faults.timer = Some(timer.thread().clone());
        Ok(shared)
    }

    /// Does what is due, and returns the time of what is next.
    fn run_timers(&mut self) -> Option<Instant> {
        let times = [self.deliver_due(), self.send_registrations()];
        times.into_iter().flatten().min()
    }

    pub fn index(&self, port: &PortName) -> Result<usize> {
        let is_there = |host: &Host| {
            host.plug.is_some() && port.covers(&host.name) && host.name.number() == port.number()
        };
        let found = self.hosts.iter().position(is_there);
        found.with_context(|| format!("no port {port}"))
    }

    pub fn host(&mut self, port: &PortName) -> Result<&mut Host> {
        let index = self.index(port)?;
        Ok(&mut self.hosts[index])
    }

    pub fn console(&mut self, line: &str) -> Result<String> {
        let output = self.ibsim.console(&self.topology.renumber_line(line))?;
        self.topology.apply(line);
        self.hosts.iter_mut().try_for_each(Host::refresh)?;
        Ok(output)
    }

    pub fn end(&self, host: usize) -> End {
        End {
            host,
            name: self.hosts[host].name.clone(),
        }
    }

    /// The port that a LID means to the host `from`. Other subnets have the same LIDs, and a port
    /// that is down may still remember the LID of another.
    pub fn owner(&self, from: usize, lid: u16) -> Option<End> {
        let owners = (0..self.hosts.len()).filter(|&host| self.hosts[host].has_lid(lid));
        owners
            .min_by_key(|&host| {
                let host = &self.hosts[host];
                let is_near = self
                    .topology
                    .share_a_subnet(self.hosts[from].place, host.place);
                (!is_near, !host.is_active())
            })
            .map(|host| self.end(host))
    }

    /// Takes a packet that a host has sent.
    pub fn switch(&mut self, from: usize, envelope: Envelope, payload: &[u8]) {
        let mut packet = Packet {
            from: Some(self.end(from)),
            to: None,
            envelope,
            payload: payload.to_vec(),
            forged: false,
        };
        self.mark_request(from, &mut packet);
        if let Some(port) = self.owner(from, envelope.dlid) {
            if self.take_registration(port.host, &packet) {
                return;
            }
            packet.to = Some(self.end(self.addressee(port.host, &packet)));
        }
        self.send_through_faults(packet);
    }

    /// Delivers a packet now, and returns its fate.
    pub fn deliver(&self, packet: &Packet) -> &'static str {
        let from = packet.from.as_ref().map(|end| &self.hosts[end.host]);
        let from = from.filter(|_| !packet.forged);
        if from.is_some_and(|host| !host.is_active()) {
            return "sender-down";
        }
        let result = match &packet.to {
            _ if packet.is_performance_request() => self.answer_for_performance(packet),
            Some(end) => self.deliver_unicast(from, &self.hosts[end.host], packet),
            None if packet.is_multicast() && packet.envelope.dqpn == MULTICAST_QPN => {
                let mlid = packet.envelope.dlid;
                let tree = from.map(|from| self.forwarding.flood(&self.topology, from.place, mlid));
                let is_reached =
                    |host: &&Host| tree.as_ref().is_none_or(|tree| tree.contains(&host.place));
                let reached = self.hosts.iter().filter(is_reached);
                let receivers = reached.filter(|host| self.deliver_to(host, packet).is_ok());
                (receivers.count() > 0).then_some(()).ok_or("no-member")
            }
            None => match self.bystander_for(packet) {
                Some(place) => self.answer_as_bystander(place, packet),
                None => Err("no-port"),
            },
        };
        result.err().unwrap_or("delivered")
    }

    /// `to` has the packet's DLID, but gets the packet only if the switches send it there.
    fn deliver_unicast(
        &self,
        from: Option<&Host>,
        to: &Host,
        packet: &Packet,
    ) -> Result<(), &'static str> {
        if let Some(from) = from.filter(|from| from.place != to.place && to.is_active()) {
            let dlid = to.routed_lid(packet.envelope.dlid);
            if self.carry(from.place, dlid)? != to.place {
                return Err("no-route");
            } else if packet.envelope.path_mtu > from.port.mtu.min(to.port.mtu) {
                return Err("bad-mtu");
            }
        }
        self.deliver_to(to, packet)
    }

    fn deliver_to(&self, to: &Host, packet: &Packet) -> Result<(), &'static str> {
        let mut envelope = packet.envelope;
        if !to.is_active() {
            return Err("receiver-down");
        } else if envelope.has_grh == 0 && to.plug.as_ref().is_some_and(|plug| plug.grh_required) {
            return Err("no-grh");
        } else if envelope.has_grh != 0 && !packet.is_multicast() && !to.has_gid(envelope.grh.dgid)
        {
            return Err("bad-dgid");
        }
        if let Some(target) = self.faults.redirection(&envelope) {
            if envelope.qkey != target.qkey {
                return Err("bad-qkey");
            }
            (envelope.dlid, envelope.dqpn, envelope.qkey) = (to.port.lid, 1, GSI_QKEY);
        }
        if to.function.is_some() && packet.is_response() {
            let mut unmarked = packet.clone();
            unmarked.set_byte(TID.start, 0);
            return to.receive(&envelope, &unmarked.payload);
        }
        to.receive(&envelope, &packet.payload)
    }

    pub fn deliver_and_log(&mut self, packet: Packet) {
        let fate = self.deliver(&packet);
        self.log.record(packet, fate);
    }
}
