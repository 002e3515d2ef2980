// SPDX-License-Identifier: GPL-2.0

//! One port's client under a random schedule of calls, faults and fabric changes.

mod subnet;

use crate::{
    fabric::{gid, port, OWN},
    heap::{FAILURES, HELD},
    host::Machine,
};
use sa::{
    cache::{Address, Lifetimes},
    client::{Action, Answer, Client, Command, Config, Event, Failure, Id, Invalidation},
    engine::{Completion, Limits},
    port::Snapshot,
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
    answered: u64,
    failed: u64,
    cancelled: u64,
    out_of_memory: u64,
    retries: u64,
}

struct Query {
    asked: Path,
    mask: Mask,
    /// Its answer must not be older than this revision of the subnet.
    floor: u32,
}

struct Run<'a> {
    dice: Dice,
    now: Instant,
    subnet: Subnet,
    client: Client<Machine>,
    window: u32,
    epoch: u32,
    /// For each host, the revision of the subnet when its paths were last invalidated.
    floors: [u32; HOSTS as usize],
    waiting: BTreeMap<u64, Query>,
    /// When each outstanding post times out.
    posted: BTreeMap<u32, Instant>,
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
            client: Machine::default().client(
                Config {
                    limits,
                    lifetimes: LIFETIMES,
                    ..Config::DEFAULT
                },
                seed,
            ),
            window: limits.window,
            dice,
            now: Instant(0),
            epoch: 0,
            floors: Default::default(),
            waiting: BTreeMap::new(),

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
        if !self.subnet.up {
            self.port_event(true);
        }
        self.advance(Millis(60_000));
        let failed = self.tally.failed;
        self.query(Millis(5_000));
        self.advance(Millis(30_000));
        assert_eq!(failed, self.tally.failed, "no recovery");
        assert!(self.waiting.is_empty(), "a query never completed");
        self.port_event(false);
        self.advance(Millis(60_000));
        assert_eq!(
            (HELD.get(), self.client.deadline()),
            (0, None),
            "an idle client holds something"
        );
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            epoch: self.epoch,
            active: self.subnet.up,
            ..port(self.subnet.sm)
        }
    }

    fn port_event(&mut self, up: bool) {
        self.log(format_args!("port event: up {up}, SM {}", self.subnet.sm));
        self.epoch += 1;
        self.subnet.up = up;
        self.floors = [self.subnet.revise(); HOSTS as usize];
        self.posted.clear();
        self.client.handle(Event::Port(self.snapshot()), self.now);
    }

    fn fail_over(&mut self) {
        self.subnet.fail_over(self.now);
        self.port_event(true);
    }

    fn move_host(&mut self) {
        let host = self.dice.below(HOSTS.into()) as u16;
        self.log(format_args!("host {host} moves"));
        self.subnet.move_host(host);
        self.floors[usize::from(host)] = self.subnet.revise();
        let mut invalidation = Invalidation::of(Some(Address::Gid(gid(host))));
        while self
            .client
            .invalidate(&mut invalidation, self.now)
            .is_none()
        {}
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
        self.tally.queries += 1;
        let (id, command) = (self.tally.queries, Command::Path(asked, mask));
        self.log(format_args!(
            "query: host {host}, mask {:#x}, {timeout:?}",
            mask.0
        ));
        match self
            .client
            .submit(Id(id), command, timeout, self.now, self.now)
        {
            Ok(()) => _ = self.waiting.insert(id, Query { asked, mask, floor }),
            Err(error) => {
                assert_eq!(error, Error::NoMemory);
                self.tally.out_of_memory += 1;
            }
        }
    }

    fn cancel(&mut self) {
        self.log(format_args!("cancel"));
        let id = self.tally.queries.saturating_sub(self.dice.below(4));
        self.client.cancel(Id(id), self.now);
    }

    /// Lets `span` pass, waking the engine only when it asked to be woken or a post ends.
    fn advance(&mut self, span: Millis) {
        let end = self.now.after(span);
        loop {
            self.drive();
            let timeout = self.posted.iter().map(|(&tid, &due)| (due, tid)).min();
            let times = [
                timeout.map(|(due, _)| due),
                self.subnet.deadline(),
                self.client.deadline(),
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
        loop {
            while let Some(post) = self.client.poll_transmit(self.now) {
                self.log(format_args!("post {:#x}, {:?}", post.tid, post.timeout));
                assert!(
                    self.subnet.up && post.timeout.0 > 0,
                    "a post that cannot be answered"
                );
                let earlier = self.posted.insert(post.tid, self.now.after(post.timeout));
                assert!(earlier.is_none(), "one TID is posted twice");
                self.tally.retries += u64::from(post.attempt > 0);
                if !self.subnet.send(&post, self.now) {
                    self.complete(post.tid, Completion::Failed(Error::Transport));
                }
            }
            match self.client.poll(self.now) {
                Some(Action::Complete(id, answer)) => self.end(id, answer),
                Some(Action::ReadPort) => {
                    self.client.handle(Event::Port(self.snapshot()), self.now)
                }
                Some(_) => {}
                None => break,
            }
        }
        assert!(
            self.posted.len() <= self.window as usize,
            "the window is exceeded"
        );
        assert!(
            self.client.deadline().is_none_or(|due| due > self.now),
            "the client would spin"
        );
    }

    fn end(&mut self, id: Id, answer: Result<Answer<Machine>, Failure>) {
        let query = self.waiting.remove(&id.0).expect("a query completed twice");
        match answer {
            Ok(Answer::Path(path)) => {
                let revision = subnet::revision(&path);
                assert!(revision >= query.floor, "a forged or outdated answer");
                if revision >= self.floors[(path.dgid.guid.0 & 0xff) as usize] {
                    let now = self.subnet.answer(&query.asked, query.mask);
                    assert_eq!(Ok(subnet::unmarked(path)), now, "not what the SA would say");
                }
                self.tally.answered += 1;
            }
            Err(Failure::Sa(Error::Refused(sa::Status::NO_RECORDS))) => self.tally.answered += 1,
            Err(Failure::Sa(Error::Cancelled)) => self.tally.cancelled += 1,
            _ => self.tally.failed += 1,
        }
    }

    fn complete(&mut self, tid: u32, how: Completion<'_>) {
        if self.posted.remove(&tid).is_some() {
            self.client.handle(
                Event::Ended {
                    tid,
                    how,
                    micros: 0,
                },
                self.now,
            );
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
