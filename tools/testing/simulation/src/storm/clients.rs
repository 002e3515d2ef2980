// SPDX-License-Identifier: GPL-2.0

//! The two SA clients, each under callers that ask again as soon as a call times out.

use super::START;
use crate::{
    fabric::{gid, path_to, port, reply, OWN, SM},
    host::Machine,
    model::{stock_query, Ulp},
};
use sa::{
    client::{self, Action, Command, Config, Event, Id, NoticeState},
    engine::SendResult,
    local_service::{Disposition, ResolveRequest},
    mad::{Attribute, Request},
    peer::Responder,
    port::Snapshot,
    record::{ClassPortInfo, PathRecord},
    time::{Instant, Millis},
    Lid, Lmc, PKey, Status,
};
use std::collections::VecDeque;

/// What a caller allows for one call: the route timeout of rdma-core's examples.
const TIMEOUT: Millis = Millis(2_000);
/// What ib_mad lets an agent without a class, as the kernel client's is, have outstanding.
const KERNEL_WINDOW: usize = 128;

/// How many records of a table cost OpenSM as much CPU time as one Get, by `make bench`.
const RECORDS_PER_GET: usize = 14;

pub trait Client {
    /// Asks for `peers` paths, after a port event if there was a `failover`.
    fn begin(&mut self, peers: u16, failover: bool, now: Instant);
    /// Takes a reply. The MAD layer drops it unless its request is posted.
    fn receive(&mut self, tid: u64, now: Instant);
    /// Sends what is due, and returns how many calls for a path timed out.
    fn run(&mut self, now: Instant, sent: &mut Vec<u64>) -> u64;
    /// Returns what a request that is posted costs the SA, in Gets.
    fn cost(&self, _tid: u64) -> usize {
        1
    }
    fn deadline(&mut self) -> Option<Instant>;
    /// Returns how many paths it still lacks.
    fn missing(&self) -> usize;
    fn is_subscribed(&self) -> bool;
}

/// The rule of `send_mad()` in sa_query.c: a tenth of the timeout for each attempt, and ten
/// retries under one TID. ib_mad runs no timer for those behind the outstanding ones.
#[derive(Default)]
pub struct KernelClient {
    /// The peers whose paths it has yet to ask for.
    queued: VecDeque<u16>,
    posted: Vec<KernelPost>,
    next_tid: u32,
}

struct KernelPost {
    tid: u32,
    peer: u16,
    due: Instant,
    retries: u8,
}

impl KernelClient {
    /// Its TIDs have this bit, and ibsa's do not.
    const OWN_TID: u64 = 1 << 32;

    /// Sends what is due, and returns the peers whose calls have timed out.
    fn transmit(&mut self, now: Instant, sent: &mut Vec<u64>) -> Vec<u16> {
        let due = now.after(TIMEOUT.percent(10));
        let mut failed = Vec::new();
        self.posted.retain_mut(|post| match post.retries {
            _ if post.due > now => true,
            0 => {
                failed.push(post.peer);
                false
            }
            _ => {
                (post.due, post.retries) = (due, post.retries - 1);
                sent.push(Self::OWN_TID | u64::from(post.tid));
                true
            }
        });
        while self.posted.len() < KERNEL_WINDOW {
            let Some(peer) = self.queued.pop_front() else {
                break;
            };
            self.next_tid += 1;
            self.posted.push(KernelPost {
                tid: self.next_tid,
                peer,
                due,
                retries: 10,
            });
            sent.push(Self::OWN_TID | u64::from(self.next_tid));
        }
        failed
    }
}

impl Client for KernelClient {
    fn begin(&mut self, peers: u16, _failover: bool, _now: Instant) {
        self.queued.extend(1..=peers);
    }

    fn receive(&mut self, tid: u64, _now: Instant) {
        self.posted.retain(|post| post.tid != tid as u32);
    }

    fn run(&mut self, now: Instant, sent: &mut Vec<u64>) -> u64 {
        let failed = self.transmit(now, sent);
        self.queued.extend(&failed);
        if !failed.is_empty() {
            self.transmit(now, sent);
        }
        failed.len() as u64
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.posted.iter().map(|post| post.due).min()
    }

    fn missing(&self) -> usize {
        self.queued.len() + self.posted.len()
    }

    fn is_subscribed(&self) -> bool {
        false
    }
}

/// How a host's ULP reaches ibsa.
#[derive(Clone, Copy, PartialEq)]
pub enum Callers {
    /// Through the kernel's client and the local service. What ibsa declines goes by the kernel's rule.
    Stock,
    /// Through `ibsa_path_rec_get()`.
    Rebuilt,
}

/// The module's state machine, under rdma_cm.
pub struct Ibsa {
    client: client::Client<Machine>,
    kernel: KernelClient,
    callers: Callers,
    posted: Vec<(u32, Instant, Box<Request>)>,
    /// The peer of each call, by its number.
    calls: Vec<u16>,
    missing: usize,
    /// The subnet's hosts have the LIDs from 1 to this one.
    hosts: u16,
    port: Snapshot,
}

fn path(host: u16, slid: Lid) -> PathRecord {
    PathRecord {
        slid,
        dgid: gid(host),
        dlid: Lid(host),
        ..path_to(1)
    }
}

impl Ibsa {
    /// Makes the host with the number `seed`, from 0, of so many `hosts`. An hour before the storm
    /// it loaded the module, and connected to the `known` peers.
    pub fn new(config: Config, callers: Callers, seed: u64, hosts: usize, known: u16) -> Self {
        let port = Snapshot {
            lid: Lid(seed as u16 + 1),
            lmc: Lmc::new(0),
            ..port(SM)
        };
        let client = Machine::default().client(config, seed);
        let mut this = Self {
            client,
            kernel: KernelClient::default(),
            callers,
            posted: Vec::new(),
            calls: Vec::new(),
            missing: 0,
            hosts: hosts.min(Lid::LAST_UNICAST.0.into()) as u16,
            port,
        };
        this.client.handle(Event::Port(port), Instant(0));
        this.begin(known, false, Instant(0));
        let (mut sent, mut next) = (Vec::new(), Some(Instant(0)));
        while let Some(now) = next.filter(|next| next.0 < START) {
            this.run(now, &mut sent);
            sent.drain(..).for_each(|tid| this.receive(tid, now));
            next = this.deadline().map(|due| due.max(now));
        }
        assert_eq!(this.missing(), 0);
        this
    }

    fn ask(&mut self, peer: u16, now: Instant) {
        let (record, mask) = stock_query(Ulp::Cm(4420), OWN, gid(peer), PKey::DEFAULT);
        let sequence = self.calls.len() as u32;
        self.calls.push(peer);
        self.missing += 1;
        if self.callers == Callers::Rebuilt {
            let (id, command) = (Id(sequence.into()), Command::Path(record, mask));
            return self.client.submit(id, command, TIMEOUT, now, now).unwrap();
        }
        let query = Some((record, mask));
        if let Some(disposition) = self
            .client
            .serve(&ResolveRequest { sequence, query }, now, now)
        {
            self.reply(sequence, disposition);
        }
    }

    fn reply(&mut self, sequence: u32, disposition: Disposition) {
        self.missing -= 1;
        if disposition == Disposition::Decline {
            self.kernel.queued.push_back(self.calls[sequence as usize]);
        }
    }

    /// Does what the state machine wants done, and returns how many calls timed out.
    fn work(&mut self, now: Instant, sent: &mut Vec<u64>) -> u64 {
        let mut timeouts = 0;
        loop {
            while let Some(post) = self.client.poll_transmit(now) {
                sent.push(post.tid.into());
                self.posted
                    .push((post.tid, now.after(post.timeout), post.request.into()));
            }
            match self.client.poll(now) {
                Some(Action::Probe(probe)) => {
                    let reply = Ok(Responder {
                        lid: probe.path.dlid,
                        gid: probe.path.dgid,
                    });
                    self.client.handle(
                        Event::Probed {
                            tid: probe.tid,
                            reply,
                        },
                        now,
                    );
                }
                Some(Action::Reply(sequence, disposition)) => self.reply(sequence, disposition),
                Some(Action::Complete(id, answer)) => {
                    self.missing -= 1;
                    if answer.is_err() {
                        timeouts += 1;
                        self.ask(self.calls[id.0 as usize], now);
                    }
                }
                Some(_) => {}
                None => return timeouts,
            }
        }
    }
}

impl Client for Ibsa {
    fn begin(&mut self, peers: u16, failover: bool, now: Instant) {
        if failover {
            self.client.handle(
                Event::Port(Snapshot {
                    epoch: 2,
                    ..self.port
                }),
                now,
            );
        }
        (1..=peers).for_each(|peer| self.ask(peer, now));
    }

    fn receive(&mut self, tid: u64, now: Instant) {
        let Ok(tid) = u32::try_from(tid) else {
            return self.kernel.receive(tid, now);
        };
        let path = |host| path(host, self.port.lid);
        let Some(index) = self.posted.iter().position(|post| post.0 == tid) else {
            return;
        };
        let request = self.posted.swap_remove(index).2;
        let mad = &match request.record::<PathRecord>() {
            Some(_) if request.method().returns_table() => reply(
                &request,
                Status::OK,
                &Vec::from_iter((1..=self.hosts).map(path)),
            ),
            Some(asked) => match asked.dlid.0.max(asked.dgid.guid.0 as u16) {
                host if host <= self.hosts => reply(&request, Status::OK, &[path(host)]),
                _ => reply::<PathRecord>(&request, Status::NO_RECORDS, &[]),
            },
            None if request.attribute() == Attribute::NODE_RECORD => {
                reply::<PathRecord>(&request, Status::NO_RECORDS, &[])
            }
            None => reply(&request, Status::OK, &[ClassPortInfo::default()]),
        };
        let (how, micros) = (SendResult::Reply { sender: SM, mad }, 0);
        self.client.handle(Event::Ended { tid, how, micros }, now);
    }

    fn run(&mut self, now: Instant, sent: &mut Vec<u64>) -> u64 {
        self.posted.retain(|&(tid, due, _)| {
            if due <= now {
                let (how, micros) = (SendResult::TimedOut, 0);
                self.client.handle(Event::Ended { tid, how, micros }, now);
            }
            due > now
        });
        let mut timeouts = self.work(now, sent);
        let failed = self.kernel.transmit(now, sent);
        if !failed.is_empty() {
            failed.iter().for_each(|&peer| self.ask(peer, now));
            timeouts += failed.len() as u64 + self.work(now, sent);
            self.kernel.transmit(now, sent);
        }
        timeouts
    }

    fn cost(&self, tid: u64) -> usize {
        let is_table = |post: &&(u32, _, Box<Request>)| {
            u64::from(post.0) == tid && post.2.method().returns_table()
        };
        let table = self.posted.iter().find(is_table);
        1 + table.map_or(0, |_| usize::from(self.hosts) / RECORDS_PER_GET)
    }

    fn deadline(&mut self) -> Option<Instant> {
        let posts = self.posted.iter().map(|post| post.1);
        posts
            .chain(self.client.deadline())
            .chain(self.kernel.deadline())
            .min()
    }

    fn missing(&self) -> usize {
        self.missing + self.kernel.missing()
    }

    fn is_subscribed(&self) -> bool {
        self.client.notices() == NoticeState::Subscribed
    }
}
