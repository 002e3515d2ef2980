// SPDX-License-Identifier: GPL-2.0

//! The two SA clients, each under callers that ask again as soon as a call times out.

use crate::{
    fabric::{gid, path_to, port, reply, OWN, SM},
    host::Machine,
};
use sa::{
    cache::{Address, Scope},
    client::{self, Action, Command, Config, Event, Id, NoticeState},
    engine::Completion,
    mad::{Attribute, Request},
    port::Snapshot,
    record::{ClassPortInfo, PathRecord},
    time::{Instant, Millis},
    Lid, Lmc, Status,
};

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
    fn receive(&mut self, tid: u32, now: Instant);
    /// Sends what is due, and returns how many calls for a path timed out.
    fn run(&mut self, now: Instant, sent: &mut Vec<u32>) -> u64;
    /// Returns what a request that is posted costs the SA, in Gets.
    fn cost(&self, _tid: u32) -> usize {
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
    queued: usize,
    /// The TID, when it times out, and how many retries are left.
    posted: Vec<(u32, Instant, u8)>,
    next_tid: u32,
}

impl Client for KernelClient {
    fn begin(&mut self, peers: u16, _failover: bool, _now: Instant) {
        self.queued = peers.into();
    }

    fn receive(&mut self, tid: u32, _now: Instant) {
        self.posted.retain(|post| post.0 != tid);
    }

    fn run(&mut self, now: Instant, sent: &mut Vec<u32>) -> u64 {
        let next = now.after(TIMEOUT.percent(10));
        let before = self.posted.len();
        self.posted
            .retain(|&(_, due, retries)| due > now || retries > 0);
        let timeouts = before - self.posted.len();
        self.queued += timeouts;
        for post in self.posted.iter_mut().filter(|post| post.1 <= now) {
            *post = (post.0, next, post.2 - 1);
            sent.push(post.0);
        }
        while self.queued > 0 && self.posted.len() < KERNEL_WINDOW {
            (self.queued, self.next_tid) = (self.queued - 1, self.next_tid + 1);
            self.posted.push((self.next_tid, next, 10));
            sent.push(self.next_tid);
        }
        timeouts as u64
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.posted.iter().map(|post| post.1).min()
    }

    fn missing(&self) -> usize {
        self.queued + self.posted.len()
    }

    fn is_subscribed(&self) -> bool {
        false
    }
}

/// The module's state machine, under callers of `ibsa_path_rec_get()`.
pub struct Ibsa {
    client: client::Client<Machine>,
    posted: Vec<(u32, Instant, Box<Request>)>,
    calls: u64,
    missing: usize,
    /// The subnet's hosts have the LIDs from 1 to this one.
    hosts: u16,
    port: Snapshot,
}

fn path(host: u16) -> PathRecord {
    PathRecord {
        dgid: gid(host),
        dlid: Lid(host),
        ..path_to(1)
    }
}

impl Ibsa {
    /// Makes the host with the number `seed`, from 0, of so many `hosts`.
    pub fn new(config: Config, seed: u64, hosts: usize) -> Self {
        let port = Snapshot {
            lid: Lid(seed as u16 + 1),
            lmc: Lmc::new(0),
            ..port(SM)
        };
        let client = Machine::default().client(config, seed);
        let mut this = Self {
            client,
            posted: Vec::new(),
            calls: 0,
            missing: 0,
            hosts: hosts.min(Lid::LAST_UNICAST.0.into()) as u16,
            port,
        };
        // The module was loaded before the job starts.
        this.client.handle(Event::Port(port), Instant(0));
        let mut sent = Vec::new();
        for now in [0, 0, 500, 500, 500].map(Instant) {
            this.run(now, &mut sent);
            sent.drain(..).for_each(|tid| this.receive(tid, now));
        }
        this.run(Instant(500), &mut sent);
        assert!(sent.is_empty());
        this
    }

    fn ask(&mut self, peer: u16, now: Instant) {
        let (record, mask) = Scope::default().query(OWN, Some(Address::Gid(gid(peer))));
        self.calls += 1;
        let id = Id((self.calls << 16) | u64::from(peer));
        let command = Command::Path(record, mask);
        self.client.submit(id, command, TIMEOUT, now, now).unwrap();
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
        self.missing = peers.into();
        (1..=peers).for_each(|peer| self.ask(peer, now));
    }

    fn receive(&mut self, tid: u32, now: Instant) {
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
        let (how, micros) = (Completion::Reply { sender: SM, mad }, 0);
        self.client.handle(Event::Ended { tid, how, micros }, now);
    }

    fn run(&mut self, now: Instant, sent: &mut Vec<u32>) -> u64 {
        self.posted.retain(|&(tid, due, _)| {
            if due <= now {
                let (how, micros) = (Completion::TimedOut, 0);
                self.client.handle(Event::Ended { tid, how, micros }, now);
            }
            due > now
        });
        let mut timeouts = 0;
        loop {
            while let Some(post) = self.client.poll_transmit(now) {
                sent.push(post.tid);
                self.posted
                    .push((post.tid, now.after(post.timeout), post.request.into()));
            }
            match self.client.poll(now) {
                Some(Action::Complete(_, Ok(_))) => self.missing -= 1,
                Some(Action::Complete(id, Err(_))) => {
                    timeouts += 1;
                    self.ask(id.0 as u16, now);
                }
                Some(_) => {}
                None => return timeouts,
            }
        }
    }

    fn cost(&self, tid: u32) -> usize {
        let is_table =
            |post: &&(u32, _, Box<Request>)| post.0 == tid && post.2.method().returns_table();
        let table = self.posted.iter().find(is_table);
        1 + table.map_or(0, |_| usize::from(self.hosts) / RECORDS_PER_GET)
    }

    fn deadline(&mut self) -> Option<Instant> {
        let posts = self.posted.iter().map(|post| post.1);
        posts.chain(self.client.deadline()).min()
    }

    fn missing(&self) -> usize {
        self.missing
    }

    fn is_subscribed(&self) -> bool {
        self.client.notices() == NoticeState::Subscribed
    }
}
