// SPDX-License-Identifier: GPL-2.0

//! The driver of the client, and its clock.

use super::{
    calls::Owners, layer::Attempt, link::Link, local_service::KernelClient, oracle::History, Sm,
    Subnet,
};
use crate::{
    fabric::reply,
    heap::{FAILURES, STEPS},
    host::Machine,
};
use sa::{
    cache::Address,
    client::{Action, Client, Config, Event, Id},
    engine::{MadSend, SendResult},
    mad::{Attribute, Method, Request},
    peer::{Probe, Responder},
    port::Snapshot,
    record::{Mask, Notice, PathRecord, Record, Trap},
    time::{Instant, Millis},
    Error, Gid, Lid, Status,
};
use std::{collections::BTreeMap, fmt::Arguments};

/// The most operations on maps and tables that one call of the client may take.
const MOST_STEPS: u64 = 20_000;

pub(super) enum Happening {
    Reply(u32, Lid, Vec<u8>),
    Timeout(u32),
    Probed(Probe, Result<Responder, Error>),
    Report(Trap, Gid),
    /// The SM writes the aliases into the port's table.
    Program,
    Layer(Id),
}

/// When something happens, and a number that keeps the order.
type Slot = (Instant, u64);

pub struct Rig {
    pub now: Instant,
    pub subnet: Subnet,
    pub link: Link,
    pub client: Client<Machine>,
    pub config: Config,
    /// Whether the port is active, whatever the client has heard.
    pub up: bool,
    pub owners: Owners,
    pub kernel: KernelClient,
    /// The paths that have been probed, in order.
    pub probed: Vec<PathRecord>,
    /// How many tables of all paths have been asked for.
    pub tables: u64,
    /// For how long callbacks have kept the worker asleep, in all.
    pub slept: u32,
    pub(super) asleep_until: Instant,
    /// How often each thing has happened.
    pub tally: BTreeMap<&'static str, u64>,
    /// How many requests have been sent for each attribute.
    pub sent: BTreeMap<u16, u64>,
    pub verbose: bool,
    /// Whether allocations have been made to fail.
    pub(super) starved: bool,
    pub machine: Machine,
    pub(super) history: History,
    pub(super) attempts: BTreeMap<Id, Attempt>,
    /// The outstanding posts, and when they time out.
    posted: BTreeMap<u32, (Slot, MadSend)>,
    /// The revision in which each transaction was first sent.
    first_sent: BTreeMap<u32, u32>,
    agenda: BTreeMap<Slot, Happening>,
    planned: u64,
}

impl Rig {
    /// Starts with the port just come up.
    pub fn new(subnet: Subnet, config: Config, seed: u64, verbose: bool) -> Self {
        FAILURES.set(0);
        let machine = Machine::default();
        let mut this = Self {
            now: Instant(0),
            subnet,
            link: Link::new(seed),
            client: machine.client(config, seed),
            config,
            up: true,
            owners: Owners::default(),
            kernel: KernelClient::default(),
            probed: Vec::new(),
            tables: 0,
            slept: 0,
            asleep_until: Instant(0),
            tally: BTreeMap::new(),
            sent: BTreeMap::new(),
            verbose,
            starved: false,
            machine,
            history: History::default(),
            attempts: BTreeMap::new(),
            posted: BTreeMap::new(),
            first_sent: BTreeMap::new(),
            agenda: BTreeMap::new(),
            planned: 0,
        };
        this.port_event();
        this
    }

    pub fn log(&self, what: Arguments<'_>) {
        if self.verbose {
            println!("{:>7} ms  r{:<4} {what}", self.now.0, self.subnet.revision);
        }
    }

    pub fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    /// Returns how many posts are outstanding.
    pub fn outstanding(&self) -> usize {
        self.posted.len()
    }

    /// Fails those of the next allocations whose bits are set.
    pub fn starve(&mut self, failures: u64) {
        self.starved = true;
        FAILURES.set(failures);
    }

    /// Calls the client, which may do only so much work.
    pub(super) fn call<R>(&mut self, call: impl FnOnce(&mut Client<Machine>, Instant) -> R) -> R {
        let before = STEPS.get();
        let result = call(&mut self.client, self.now);
        let steps = STEPS.get() - before;
        assert!(steps <= MOST_STEPS, "one call did too much work: {steps}");
        result
    }

    pub fn handle(&mut self, event: Event<'_>) {
        self.call(|client, now| client.handle(event, now));
    }

    pub(super) fn plan(&mut self, delay: Millis, happening: Happening) -> Slot {
        self.planned += 1;
        let slot = (self.now.after(delay), self.planned);
        self.agenda.insert(slot, happening);
        slot
    }

    /// Has ib_core report an event of the port.
    pub fn port_event(&mut self) {
        self.read_port(true);
        self.layer_reset();
    }

    fn read_port(&mut self, event: bool) {
        let last = *self.client.port();
        let next: Snapshot = last.followed_by(self.subnet.port(self.up), event);
        if next.epoch != last.epoch {
            self.log(format_args!("{next:x?}"));
            self.history.port_event(self.subnet.revise());
            for (slot, _) in std::mem::take(&mut self.posted).into_values() {
                self.agenda.remove(&slot);
            }
            let gids = &mut self.machine.core.borrow_mut().gids;
            gids.resize(if self.subnet.function { 1 } else { 8 }, Gid::ZERO);
            gids[0] = next.base_gid;
        }
        self.plan(Millis(20), Happening::Program);
        self.handle(Event::Port(next));
    }

    /// Has the SA send a notice, if the port subscribes to it.
    pub fn report(&mut self, trap: Trap, subject: Gid) {
        if self.subnet.traps.contains(&trap) && !self.subnet.function {
            self.plan(Millis(1), Happening::Report(trap, subject));
        }
    }

    fn receive_report(&mut self, trap: Trap, subject: Gid) {
        self.log(format_args!("notice {trap:?} about {subject}"));
        let mut notice = Notice {
            is_generic: true,
            trap,
            ..Notice::read(&[0; 80]).unwrap()
        };
        notice.details[6..22].copy_from_slice(&subject.to_bytes());
        let mut mad = reply(
            &Request::new(Method::REPORT, &notice, Mask::NONE),
            Status::OK,
            &[notice],
        );
        mad[3] = Method::REPORT.0;
        let revision = self.subnet.revise();
        mad[12..16].copy_from_slice(&revision.to_be_bytes());
        let sender = self.client.port().sm_lid;
        let report = self.call(|client, now| client.receive(&mad, sender, now));
        assert!(report.is_some(), "a Report was not acknowledged");
        // Without memory, a notice is made up for only within a second.
        if !subject.is_multicast() && !self.starved {
            self.history.notice(Address::Gid(subject), revision);
        }
        self.note("notices");
    }

    fn transmit(&mut self, post: MadSend) {
        let MadSend {
            tid,
            timeout,
            attempt,
            ..
        } = post;
        let (attribute, method) = (post.request.attribute(), post.request.method());
        self.log(format_args!(
            "post {tid:x}/{attempt} {attribute:x?} {method:x?} {timeout:?}"
        ));
        assert!(
            self.client.port().active && timeout.0 > 0,
            "a post cannot be answered"
        );
        *self.sent.entry(attribute.0).or_default() += 1;
        let names_no_peer = !post.request.mask().has(PathRecord::DGID | PathRecord::DLID);
        self.tables += u64::from(attribute == Attribute::PATH_RECORD && names_no_peer);
        if attempt == 0 {
            self.first_sent.insert(tid, self.subnet.revision);
        }
        let back = self.link.carry(&post, &mut self.subnet);
        let slot = self.plan(timeout, Happening::Timeout(tid));
        assert!(
            self.posted.insert(tid, (slot, post)).is_none(),
            "one TID is posted twice"
        );
        assert!(
            self.posted.len() <= self.config.limits.window as usize,
            "the window is exceeded"
        );
        if attribute == Attribute::GUID_INFO_RECORD {
            self.plan(Millis(20), Happening::Program);
        }
        let Some(back) = back else {
            self.end(tid, SendResult::Failed(Error::Transport));
            return;
        };
        for (delay, sender, mad) in back {
            self.plan(delay, Happening::Reply(tid, sender, mad));
        }
    }

    fn probe(&mut self, probe: Probe) {
        let Probe { tid, path } = probe;
        self.log(format_args!(
            "probe {tid:x} to {} at {}",
            path.dgid, path.dlid
        ));
        assert!(self.client.port().active, "a probe cannot be answered");
        self.probed.push(path);
        let (delay, reply) = match self.link.carry_probe(&path, &self.subnet) {
            Some((delay, responder)) => (delay, Ok(responder)),
            None => (Probe::TIMEOUT, Err(Error::TimedOut)),
        };
        self.plan(delay, Happening::Probed(probe, reply));
    }

    /// Ends a post, and returns it. ib_mad drops a reply unless its post is outstanding.
    fn end(&mut self, tid: u32, how: SendResult<'_>) -> Option<MadSend> {
        let (slot, post) = self.posted.remove(&tid)?;
        self.agenda.remove(&slot);
        self.handle(Event::Ended {
            tid,
            how,
            micros: 0,
        });
        Some(post)
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Reply(tid, sender, mad) => {
                self.log(format_args!(
                    "reply {tid:x} from {sender}, status {:x?}",
                    mad.get(4..6)
                ));
                let post = self.end(tid, SendResult::Reply { sender, mad: &mad });
                if let Some(post) = post.filter(|post| post.to.lid == sender) {
                    self.check_cached(&post.request, &mad, self.first_sent[&tid]);
                }
            }
            Happening::Timeout(tid) => {
                self.note("lost posts");
                self.end(tid, SendResult::TimedOut);
            }
            Happening::Probed(Probe { tid, path }, reply) => {
                self.log(format_args!("probe {tid:x} ends, {reply:x?}"));
                if reply
                    == Ok(Responder {
                        lid: path.dlid,
                        gid: path.dgid,
                    })
                {
                    self.history.peer_replied(&path, self.subnet.revision);
                    self.note("replies of peers");
                }
                self.handle(Event::Probed { tid, reply });
            }
            Happening::Report(trap, subject) => self.receive_report(trap, subject),
            Happening::Program => {
                let gids = &mut self.machine.core.borrow_mut().gids;
                let prefix = gids[0].prefix;
                for (gid, guid) in gids.iter_mut().zip(self.subnet.slots).skip(1) {
                    *gid = Gid::new(if guid.0 == 0 { 0 } else { prefix }, guid);
                }
            }
            Happening::Layer(id) => self.layer_answer(id),
        }
    }

    fn is_due(&self) -> bool {
        self.client.deadline().is_some_and(|due| due <= self.now)
    }

    /// Takes one turn of the worker's loop, and returns whether there was anything to do.
    pub fn step(&mut self) -> bool {
        if self.is_asleep() {
            return false;
        }
        let (due, mut busy) = (self.is_due(), false);
        while let Some(post) = self.call(Client::poll_transmit) {
            self.transmit(post);
            busy = true;
        }
        let action = self.call(Client::poll);
        busy |= action.is_some();
        assert!(due || !busy, "work was due before the deadline");
        assert!(busy || !self.is_due(), "the worker would spin");
        match action {
            None | Some(Action::Continue) => {}
            Some(Action::ReadPort) => self.read_port(false),
            Some(Action::Probe(probe)) => self.probe(probe),
            Some(Action::Reply(sequence, disposition)) => self.reply(sequence, disposition),
            Some(Action::Complete(id, answer)) => self.complete(id, answer),
            Some(Action::Watch(id, news)) => self.tell_watch(id, news),
            Some(Action::Notice(id, _)) => self.tell_subscriber(id),
            Some(Action::Membership(id, news)) => self.tell_member(id, news),
            Some(Action::Join(id, record, mask)) => self.layer_join(id, record, mask),
            Some(Action::Leave(id)) => self.layer_leave(id),
        }
        busy
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.now < self.asleep_until
    }

    /// Works until nothing is due, or a callback sleeps.
    fn work(&mut self) {
        let limit = 100_000 + 10 * (self.owners.count() + self.kernel.waiting());
        assert!((0..limit).any(|_| !self.step()), "the worker never rests");
        if !self.is_asleep() {
            self.history.rest(&mut self.subnet);
        }
    }

    /// Works until nothing is due, however long callbacks sleep.
    pub fn drain(&mut self) {
        self.work();
        while self.is_asleep() {
            self.pass(self.asleep_until.since(self.now).0);
            self.work();
        }
    }

    /// Moves the clock on, and notes how the fabric has been until then.
    fn advance_to(&mut self, time: Instant) {
        let sa_answers = self.subnet.sm == Sm::Running
            && self.up
            && !self.starved
            && !self.is_asleep()
            // A request that is lost has a window of one to itself.
            && (self.link.loses.is_none() || self.config.limits.window > 1)
            && (self.link.faults == 0 && !self.link.busy && self.link.latency < Millis(500));
        self.history
            .pass(self.subnet.revision, sa_answers, self.now..time);
        self.now = time;
    }

    /// Lets `span` pass, waking the client only when it asked for that or something happens. What
    /// happens at the very end has been handled, but the worker has yet to act on it.
    pub fn pass(&mut self, span: u32) {
        let end = self.now.after(Millis(span));
        while self.now < end {
            self.work();
            let planned = self.agenda.first_key_value().map(|(slot, _)| slot.0);
            let next = match self.is_asleep() {
                true => Some(self.asleep_until),
                false => Instant::earliest(planned, self.client.deadline()),
            };
            self.advance_to(next.map_or(end, |next| next.min(end)));
            while !self.is_asleep()
                && self
                    .agenda
                    .keys()
                    .next()
                    .is_some_and(|slot| slot.0 <= self.now)
            {
                let (_, happening) = self.agenda.pop_first().unwrap();
                self.happen(happening);
            }
        }
    }

    /// Lets `span` pass, and the worker finish.
    pub fn run(&mut self, span: u32) {
        self.pass(span);
        self.drain();
    }
}
