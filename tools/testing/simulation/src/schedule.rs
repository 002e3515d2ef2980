// SPDX-License-Identifier: GPL-2.0

//! One port's engine and cache under a random schedule of calls, faults and fabric changes.
//!
//! The engine and the cache rules are the module's. The few lines that join them, and the table
//! that holds the entries, stand in for the module's own.

mod subnet;

use crate::{
    fabric::{gid, port, Filed, Table, OWN},
    heap::{Heap, FAILURES, HELD},
};
use sa::{
    cache::{self, Entry, Freshness, Lifetimes, Question, Tolerance, View},
    engine::{Action, Completion, Engine, Limits, Ticket, Verdict},
    mad::{Method, Request},
    record::{Mask, PathRecord as Path},
    time::{Instant, Jitter, Millis},
    Error, PKey,
};
use std::collections::BTreeMap;
use subnet::{Dice, Subnet, HOSTS};

const STEPS: usize = 60;
const LIFETIMES: Lifetimes = Lifetimes {
    path: Millis(8_000),
    negative: Millis(500),
    stale: Millis(5_000),
};

/// How often each thing happened, which shows that the schedules reach it.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    schedules: u64,
    queries: u64,
    shared: u64,
    hits: u64,
    stale_hits: u64,
    answered: u64,
    failed: u64,
    expired: u64,
    cancelled: u64,
    out_of_memory: u64,
    retries: u64,
    not_cached: u64,
}

struct Query {
    ticket: Ticket,
    asked: Path,
    mask: Mask,
    deadline: Instant,
    /// Its answer must not be older than this revision of the subnet.
    floor: u32,
}

struct Run<'a> {
    dice: Dice,
    now: Instant,
    subnet: Subnet,
    engine: Engine<u64, Heap>,
    table: Vec<Filed>,
    epoch: u32,
    qos_off_in: u32,
    generation: u64,
    /// For each host, the revision of the subnet when its paths were last invalidated.
    floors: [u32; HOSTS as usize],
    waiting: BTreeMap<u64, Query>,
    /// The tickets of queries that are over, for late cancellations.
    spent: Vec<Ticket>,
    /// When each outstanding post times out, and its epoch.
    posted: BTreeMap<u32, (Instant, u32)>,
    tally: &'a mut Tally,
    verbose: bool,
}

/// Runs a schedule for each seed, and panics with the seed of one that breaks an invariant.
pub fn run_all(seeds: impl IntoIterator<Item = u64>, verbose: bool) -> Tally {
    struct Blame(u64);
    impl Drop for Blame {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("To replay: make simulate SEED={}", self.0);
            }
        }
    }

    let mut tally = Tally::default();
    for seed in seeds {
        let _blame = Blame(seed);
        Run::new(seed, &mut tally, verbose).play();
        tally.schedules += 1;
    }
    tally
}

impl<'a> Run<'a> {
    fn new(seed: u64, tally: &'a mut Tally, verbose: bool) -> Self {
        let mut dice = Dice(Jitter::new(seed));
        let limits = Limits {
            window: dice.pick([1, 2, 4, 16]),
            jitter: dice.pick([0, 50, 100]),
            ..Limits::DEFAULT
        };
        Self {
            subnet: Subnet::new(Dice(Jitter::new(dice.0.draw()))),
            engine: Engine::new(limits, Jitter::new(dice.0.draw())),
            dice,
            now: Instant(0),
            table: Vec::new(),
            epoch: 0,
            qos_off_in: 0,
            generation: 0,
            floors: Default::default(),
            waiting: BTreeMap::new(),
            spent: Vec::new(),
            posted: BTreeMap::new(),
            tally,
            verbose,
        }
    }

    fn log(&self, what: std::fmt::Arguments<'_>) {
        if self.verbose {
            println!("{:>7} ms  {what}", self.now.0);
        }
    }

    fn view(&self) -> View {
        View {
            now: self.now,
            epoch: self.epoch,
            qos_off_in: self.qos_off_in,
            seed: 7,
            lifetimes: LIFETIMES,
        }
    }

    fn play(mut self) {
        self.port_event(true);
        for _ in 0..STEPS {
            match self.dice.below(40) {
                0 => self.port_event(false),
                1 => self.port_event(true),
                2 => self.fail_over(),
                3 | 4 => self.move_host(),
                5 => FAILURES.set(self.dice.0.draw() & self.dice.0.draw() & 0xfff),
                6..=8 => self.cancel(),
                // The answer to ClassPortInfo comes at any time, or never.
                9..=12 if !self.subnet.qos => self.qos_off_in = self.epoch,
                _ => {
                    let timeout = self.dice.pick([0, 30, 1_000, 1_000, 5_000]);
                    self.query(Millis(timeout));
                }
            }
            let pause = self.dice.pick([0, 0, 0, 1, 5, 5, 40, 300, 2_000]);
            self.advance(Millis(pause));
        }

        // Whatever went before, the port works once the faults end.
        FAILURES.set(0);
        self.subnet.heal();
        if self.engine.contact() == sa::engine::Contact::Silent && self.dice.below(2) == 0
            || !self.subnet.up
        {
            self.port_event(true);
        }
        self.advance(Millis(30_000));
        let (expired, failed) = (self.tally.expired, self.tally.failed);
        self.query(Millis(5_000));
        self.advance(Millis(30_000));
        assert_eq!(
            (expired, failed),
            (self.tally.expired, self.tally.failed),
            "no recovery"
        );
        assert!(self.waiting.is_empty(), "a query never completed");
        assert_eq!(
            (HELD.get(), self.engine.deadline()),
            (0, None),
            "an idle engine holds something"
        );
    }

    fn invalidate(&mut self) -> u32 {
        self.generation += 1;
        self.engine.set_generation(self.generation);
        self.subnet.revise()
    }

    fn port_event(&mut self, up: bool) {
        self.log(format_args!(
            "port event: up {up}, SM {}, QoS {}",
            self.subnet.sm, self.subnet.qos
        ));
        self.epoch += 1;
        self.subnet.up = up;
        self.floors = [self.invalidate(); HOSTS as usize];
        self.engine
            .restart(port(self.subnet.sm).sa().ok().filter(|_| up));
    }

    fn fail_over(&mut self) {
        self.subnet.fail_over(self.now);
        self.port_event(true);
    }

    fn move_host(&mut self) {
        let host = self.dice.below(HOSTS.into()) as u16;
        self.log(format_args!("notice about host {host}"));
        self.subnet.move_host(host);
        self.floors[usize::from(host)] = self.invalidate();
        self.table.retain(|filed| !filed.1.names(gid(host).guid));
    }

    /// Asks with the mask of `ibsa_resolve_ah`, IPoIB, SRP or rdma_cm.
    fn query(&mut self, timeout: Millis) {
        let host = self.dice.below(HOSTS.into()) as u16;
        let srp = Path::PKEY | Path::SERVICE_ID;
        let extra = [
            Mask::NONE,
            Path::PKEY | Path::TRAFFIC_CLASS,
            srp,
            srp | Path::REVERSIBLE | Path::QOS_CLASS,
        ];
        let mask = Path::DGID | Path::SGID | Path::NUMB_PATH | self.dice.pick(extra);
        let asked = Path {
            dgid: gid(host),
            sgid: OWN,
            numb_path: 1,
            reversible: true,
            pkey: PKey(self.dice.pick([0xffff, 0xffff, 0x7fff, 0x8002])),
            service_id: self.dice.below(2),
            ..Path::default()
        }
        .masked(mask);
        let floor = self.floors[usize::from(host)];
        let question = Question::new(&asked, mask).unwrap();
        let tolerance = self.dice.pick([
            Tolerance::Younger(Millis(300)),
            Tolerance::Fresh,
            Tolerance::Stale,
        ]);
        self.tally.queries += 1;
        let id = self.tally.queries;
        self.log(format_args!(
            "query: host {host}, mask {:#x}, {timeout:?}, {tolerance:?}",
            mask.0
        ));

        if let Some((filed, freshness)) =
            cache::find(&Table(&self.table), &question, &self.view(), tolerance)
        {
            let age = filed.1.stamp.age(self.now);
            if freshness == Freshness::Stale {
                assert_eq!(
                    tolerance,
                    Tolerance::Stale,
                    "a stale path for a caller who takes none"
                );
                assert!(
                    age.0 < LIFETIMES.path.0 + LIFETIMES.stale.0,
                    "stale for too long"
                );
                self.tally.stale_hits += 1;
            } else {
                let limit = if let Tolerance::Younger(limit) = tolerance {
                    limit
                } else {
                    LIFETIMES.path
                };
                assert!(age < limit, "a hit is too old");
                let answer = filed.1.answer_to(&question);
                let now = self.subnet.answer(&asked, mask);
                assert_eq!(
                    answer.map(subnet::unmarked),
                    now,
                    "a hit is not what the SA would say"
                );
                assert!(
                    !answer.is_ok_and(|path| subnet::revision(&path) < floor),
                    "an invalidated hit"
                );
                self.tally.hits += 1;
            }
            return;
        }

        let deadline = self.now.after(timeout);
        match self.engine.submit(
            Request::new(Method::GET, &asked, mask),
            id,
            self.now,
            deadline,
        ) {
            Ok((ticket, shared)) => {
                self.tally.shared += u64::from(shared);
                self.waiting.insert(
                    id,
                    Query {
                        ticket,
                        asked,
                        mask,
                        deadline,
                        floor,
                    },
                );
            }
            Err(error) => {
                assert_eq!(error, Error::NoMemory);
                self.tally.out_of_memory += 1;
            }
        }
    }

    fn end(&mut self, id: u64) -> Query {
        let query = self.waiting.remove(&id).expect("a query completed twice");
        self.spent.push(query.ticket);
        query
    }

    fn cancel(&mut self) {
        let choice = self.dice.below(4) as usize;
        self.log(format_args!("cancel"));
        if let Some((&id, query)) = self.waiting.iter().nth(choice) {
            assert_eq!(self.engine.withdraw(query.ticket), Some(id));
            self.end(id);
            self.tally.cancelled += 1;
        } else if let Some(&ticket) = self.spent.iter().nth_back(choice) {
            assert_eq!(
                self.engine.withdraw(ticket),
                None,
                "a late cancel hit another query"
            );
        }
    }

    /// Lets `span` pass, waking the engine only when it asked to be woken or a post ends.
    fn advance(&mut self, span: Millis) {
        let end = self.now.after(span);
        loop {
            self.drive();
            let timeout = self.posted.iter().map(|(&tid, post)| (post.0, tid)).min();
            let times = [
                timeout.map(|(due, _)| due),
                self.subnet.deadline(),
                self.engine.deadline(),
            ];
            let Some(next) = times
                .into_iter()
                .flatten()
                .min()
                .filter(|&next| next <= end)
            else {
                break;
            };
            self.now = next;
            if let Some((tid, sender, mad)) = self.subnet.arrival(next) {
                self.complete(tid, Completion::Reply { sender, mad: &mad });
            } else if let Some((_, tid)) = timeout.filter(|(due, _)| *due <= next) {
                self.complete(tid, Completion::TimedOut);
            }
        }
        self.now = end;
    }

    fn drive(&mut self) {
        while let Some(action) = self.engine.poll(self.now) {
            match action {
                Action::Expire(id, error) => {
                    self.log(format_args!("expired: {error:?}"));
                    assert_eq!(self.end(id).deadline, self.now, "expired early or late");
                    self.tally.expired += 1;
                }
                Action::Post(post) => {
                    self.log(format_args!(
                        "post {:#x} to {}, {:?}",
                        post.tid, post.to.lid, post.timeout
                    ));
                    assert!(
                        self.subnet.up && post.timeout.0 > 0,
                        "a post that cannot be answered"
                    );
                    let earlier = self
                        .posted
                        .insert(post.tid, (self.now.after(post.timeout), self.epoch));
                    assert!(earlier.is_none(), "one TID is posted twice");
                    if !self.subnet.send(&post, self.now) {
                        self.complete(post.tid, Completion::Failed(Error::Transport));
                    }
                }
            }
        }
        let window = self.engine.limits.window as usize;
        let outstanding = self.posted.values().filter(|post| post.1 == self.epoch);
        assert!(outstanding.count() <= window, "the window is exceeded");
        assert!(
            HELD.get() <= 4 * self.waiting.len() + 3 * window,
            "memory is not bounded"
        );
        assert!(
            self.engine.deadline().is_none_or(|due| due > self.now),
            "the engine would spin"
        );
    }

    fn complete(&mut self, tid: u32, how: Completion<'_>) {
        if self.posted.remove(&tid).is_none() {
            return;
        }
        let (finished, result) = match self.engine.complete(tid, how, self.now) {
            Verdict::Finished(finished, result) => (finished, result),
            verdict => {
                self.log(format_args!("post {tid:#x}: {verdict:?}"));
                self.tally.retries += u64::from(matches!(verdict, Verdict::Retry(_)));
                return;
            }
        };
        let question = Question::of(&finished.request).unwrap();
        let answer = result.and_then(|reply| question.answer_in(&reply));
        self.log(format_args!(
            "post {tid:#x}: {:?}",
            answer.map(|path| path.dlid)
        ));
        if finished.generation != self.generation {
            self.tally.not_cached += 1;
        } else if let Some(entry) =
            Entry::new(question, answer, &self.view(), self.dice.0.draw() as u8)
        {
            self.table
                .retain(|filed| !filed.1.question().same(entry.question()));
            self.table.push(Filed(entry.hash(self.view().seed), entry));
        }
        while let Some(id) = self.engine.next_waiter(&finished) {
            let query = self.end(id);
            assert_eq!(
                finished.request,
                Request::new(Method::GET, &query.asked, query.mask)
            );
            if let Ok(path) = answer {
                assert!(
                    subnet::revision(&path) >= query.floor,
                    "a forged or outdated answer"
                );
            }
            match answer {
                Ok(_) | Err(Error::Refused(sa::Status::NO_RECORDS)) => self.tally.answered += 1,
                Err(_) => self.tally.failed += 1,
            }
        }
    }
}

#[test]
fn random_schedules_keep_every_invariant_and_reach_every_case() {
    let tally = format!("{:#?}", run_all(0..2_000, false));
    assert!(!tally.contains(": 0,"), "{tally}");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(run_all(5..25, false), run_all(5..25, false));
    assert_ne!(run_all(5..25, false), run_all(6..26, false));
}
