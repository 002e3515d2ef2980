// SPDX-License-Identifier: GPL-2.0

//! Runs the module's state machine in this process, over umad.

use super::host::{HashTable, Process};
use crate::{
    port::Port,
    probe,
    sysfs::{self, Tables},
    umad::{Address, Agent, Ended, Traffic, Umad},
};
use anyhow::{Context, Result};
use sa::{
    client::{Action, Answer, Client, Command, Config, Event, Failure, Id, NoticeMode},
    engine::{MadSend, SendResult},
    mad::MAD_LEN,
    peer::Probe,
    time::{Instant, Jitter, Millis},
    Error,
};
use std::{
    hash::{BuildHasher, RandomState},
    io,
    time::{self, Duration},
};

/// A process hears of no port event, so it reads the port this often while it waits.
const READ_PERIOD: Millis = Millis(1_000);

/// The SA client of one port.
pub struct Driver {
    pub client: Client<Process>,
    pub tables: Tables,
    port_name: String,
    umad: Umad,
    requests: Agent,
    probes: Agent,
    start: time::Instant,
    next_read: Instant,
    last_id: u64,
    /// sysfs does not show this. ib_umad tells by refusing a MAD without a GRH.
    grh_required: bool,
}

impl Driver {
    pub fn open(port: &Port) -> Result<Self> {
        let umad = Umad::open(port)?;
        let tables = Tables::read(port)?;
        let paths = HashTable::default();
        let process = Process {
            tables: tables.clone(),
            paths: paths.clone(),
        };
        let config = Config {
            notices: NoticeMode::Off,
            ..Config::DEFAULT
        };
        let seed = RandomState::new().hash_one(());
        let caches = (paths, HashTable::default());
        Ok(Self {
            client: Client::new(process, caches, seed, config, Jitter::new(!seed)),
            tables,
            port_name: port.name(),
            requests: umad.register(Traffic::Sa)?,
            probes: umad.register(Traffic::General)?,
            umad,
            start: time::Instant::now(),
            next_read: Instant(0),
            last_id: 0,
            grh_required: false,
        })
    }

    fn now(&self) -> Instant {
        Instant(self.start.elapsed().as_millis() as u64)
    }

    fn handle(&mut self, event: Event<'_>) {
        let now = self.now();
        self.client.handle(event, now);
    }

    fn read_port(&mut self) -> Result<()> {
        let mut ports = sysfs::ports()?.into_iter();
        let port = ports.find(|port| port.name() == self.port_name);
        let mut read = sysfs::snapshot(&port.context("the adapter is gone")?)?;
        read.grh_required = self.grh_required;
        self.next_read = self.now().after(READ_PERIOD);
        self.handle(Event::Port(self.client.port().followed_by(read, false)));
        Ok(())
    }

    fn send(&self, send: &MadSend) -> io::Result<()> {
        let MadSend { to, request, .. } = send;
        let attributes = to.attributes(self.client.port().base_gid);
        let slot = self.tables.partition(to.pkey).map(|(index, _)| index);
        let address = (to.pkey_index(slot))
            .and_then(|index| Address::new(&attributes, to.qpn, index, &self.tables))
            .ok_or(io::ErrorKind::AddrNotAvailable)?;
        let mut mad = [&request.header(send.tid.into()).to_bytes(), request.data()].concat();
        if !request.is_rmpp() {
            mad.resize(MAD_LEN, 0);
        }
        (self.umad).send(self.requests, address, &mad, send.timeout.0, 1)
    }

    fn transmit(&mut self) -> Result<()> {
        while let Some(send) = self.client.poll_transmit(self.now()) {
            if let Err(error) = self.send(&send) {
                if error.kind() == io::ErrorKind::InvalidInput && !self.grh_required {
                    // The port's new attributes make the client send the request again.
                    self.grh_required = true;
                    self.read_port()?;
                }
                self.end_request(send.tid, SendResult::Failed(Error::Transport));
            }
        }
        Ok(())
    }

    fn end_request(&mut self, tid: u32, how: SendResult<'_>) {
        // The round trip feeds only the module's statistics.
        let micros = 0;
        self.handle(Event::Ended { tid, how, micros });
    }

    fn probe(&mut self, probe: &Probe) {
        let to = probe::address(probe, self.client.port(), &self.tables);
        let mad = probe::mad(probe.tid);
        let send = |to| (self.umad.send(self.probes, to, &mad, Probe::TIMEOUT.0, 1)).ok();
        if to.and_then(send).is_none() {
            self.handle(Event::Probed {
                tid: probe.tid,
                reply: Err(Error::Transport),
            });
        }
    }

    fn take(&mut self, Ended { agent, tid, reply }: Ended) {
        if agent == self.probes {
            let reply = reply.map(|(from, _)| probe::responder(&from));
            let reply = reply.ok_or(Error::TimedOut);
            return self.handle(Event::Probed { tid, reply });
        }
        let how = match &reply {
            Some((from, mad)) => SendResult::Reply {
                sender: from.lid(),
                mad,
            },
            None => SendResult::TimedOut,
        };
        self.end_request(tid, how);
    }

    /// Runs one query to its end. The outer error says that the port could not be used at all.
    pub fn query(
        &mut self,
        command: Command<Process>,
        timeout: Millis,
    ) -> Result<Result<Answer<Process>, Failure>> {
        if self.now() >= self.next_read {
            self.read_port()?;
        }
        self.last_id += 1;
        let id = Id(self.last_id);
        let now = self.now();
        let submitted = (command.check(self.client.port()))
            .and_then(|()| Ok(self.client.submit(id, command, timeout, now, now)?));
        if let Err(failure) = submitted {
            return Ok(Err(failure));
        }
        loop {
            self.transmit()?;
            match self.client.poll(self.now()) {
                Some(Action::Complete(done, answer)) if done == id => return Ok(answer),
                Some(Action::ReadPort) => self.read_port()?,
                Some(Action::Probe(probe)) => self.probe(&probe),
                Some(_) => {}
                None if self.now() >= self.next_read => self.read_port()?,
                None => {
                    let due = self.client.deadline().unwrap_or(Instant::NEVER);
                    let wait = due.min(self.next_read).since(self.now());
                    if let Some(ended) = self.umad.receive(Duration::from_millis(wait.0.into()))? {
                        self.take(ended);
                    }
                }
            }
        }
    }
}
