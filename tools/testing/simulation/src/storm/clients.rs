// SPDX-License-Identifier: GPL-2.0

//! The two SA clients, each under callers that ask again as soon as a call times out.

use crate::{
    fabric::{gid, path_to, port, reply, OWN, SM},
    heap::Heap,
};
use sa::{
    cache::{Address, Scope},
    engine::{Action, Completion, Engine, Limits, Verdict},
    mad::{Method, Request},
    notice::{Order, Subscriptions, CACHE_TRAPS},
    record::{ClassPortInfo, Mask},
    time::{Instant, Jitter, Millis},
    Error, Status,
};

/// What a caller allows for one call: the route timeout of rdma-core's examples.
const TIMEOUT: Millis = Millis(2_000);
/// What ib_mad lets an agent without a class, as the kernel client's is, have outstanding.
const KERNEL_WINDOW: usize = 128;

pub trait Client {
    /// Asks for `peers` paths, after a port event if there was a `failover`.
    fn begin(&mut self, peers: u16, failover: bool, now: Instant);
    /// Takes a reply. The MAD layer drops it unless its request is posted.
    fn receive(&mut self, tid: u32, now: Instant);
    /// Sends what is due, and returns how many calls for a path timed out.
    fn run(&mut self, now: Instant, sent: &mut Vec<u32>) -> u64;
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

#[derive(Clone, Copy)]
enum Caller {
    Path(u16),
    Capabilities,
    Subscription(Order),
}

/// The real engine and the real subscriptions.
pub struct Ibsa {
    engine: Engine<Caller, Heap>,
    subscriptions: Subscriptions,
    notices: bool,
    posted: Vec<(u32, Instant, Box<Request>)>,
    missing: usize,
}

impl Ibsa {
    pub fn new(limits: Limits, notices: bool, seed: u64) -> Self {
        let mut jitter = Jitter::new(seed);
        let mut engine = Engine::new(limits, Jitter::new(jitter.draw()));
        engine.restart(port(SM).sa().ok());
        let mut subscriptions = Subscriptions::new(Jitter::new(jitter.draw()));
        for trap in CACHE_TRAPS.into_iter().filter(|_| notices) {
            subscriptions.add(trap).unwrap();
        }
        // The module was loaded long before the job starts.
        subscriptions.reset(true, Instant(0));
        while let Some(order) = subscriptions.poll(Instant(u64::MAX)) {
            subscriptions.complete(order, Ok(()), Instant(0));
        }
        Self {
            engine,
            subscriptions,
            notices,
            posted: Vec::new(),
            missing: 0,
        }
    }

    fn ask(&mut self, caller: Caller, now: Instant) {
        let request = match caller {
            Caller::Path(peer) => Scope::default().request(OWN, Some(Address::Gid(gid(peer)))),
            Caller::Capabilities => {
                Request::new(Method::GET, &ClassPortInfo::default(), Mask::NONE)
            }
            Caller::Subscription(order) => order.request(),
        };
        self.engine
            .submit(request, caller, now, now.after(TIMEOUT))
            .unwrap();
    }

    fn finish(&mut self, caller: Caller, outcome: Result<(), Error>, now: Instant) {
        match (caller, outcome) {
            (Caller::Subscription(order), _) => self.subscriptions.complete(order, outcome, now),
            (_, Err(_)) => self.ask(caller, now),
            (Caller::Path(_), Ok(())) => self.missing -= 1,
            (Caller::Capabilities, Ok(())) => {}
        }
    }
}

impl Client for Ibsa {
    fn begin(&mut self, peers: u16, failover: bool, now: Instant) {
        if failover {
            self.subscriptions.reset(true, now);
            self.ask(Caller::Capabilities, now);
        }
        self.missing = peers.into();
        (0..peers).for_each(|peer| self.ask(Caller::Path(peer), now));
    }

    fn receive(&mut self, tid: u32, now: Instant) {
        let Some(index) = self.posted.iter().position(|post| post.0 == tid) else {
            return;
        };
        // The engine does not look into the record.
        let mad = &reply(&self.posted.swap_remove(index).2, Status::OK, &[path_to(3)]);
        let how = Completion::Reply { sender: SM, mad };
        if let Verdict::Finished(finished, result) = self.engine.complete(tid, how, now) {
            while let Some(caller) = self.engine.next_waiter(&finished) {
                self.finish(caller, result.map(drop), now);
            }
        }
    }

    fn run(&mut self, now: Instant, sent: &mut Vec<u32>) -> u64 {
        self.posted.retain(|&(tid, due, _)| {
            if due <= now {
                self.engine.complete(tid, Completion::TimedOut, now);
            }
            due > now
        });
        let mut timeouts = 0;
        loop {
            while let Some(order) = self.subscriptions.poll(now) {
                self.ask(Caller::Subscription(order), now);
            }
            match self.engine.poll(now) {
                Some(Action::Post(post)) => {
                    sent.push(post.tid);
                    self.posted
                        .push((post.tid, now.after(post.timeout), post.request.into()));
                }
                Some(Action::Expire(caller, error)) => {
                    timeouts += u64::from(matches!(caller, Caller::Path(_)));
                    self.finish(caller, Err(error), now);
                }
                None => return timeouts,
            }
        }
    }

    fn deadline(&mut self) -> Option<Instant> {
        let posts = self.posted.iter().map(|post| post.1);
        posts
            .chain(self.engine.deadline())
            .chain(self.subscriptions.deadline())
            .min()
    }

    fn missing(&self) -> usize {
        self.missing
    }

    fn is_subscribed(&self) -> bool {
        self.notices && self.subscriptions.status(CACHE_TRAPS[0]) == Some(Ok(()))
    }
}
