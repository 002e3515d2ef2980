// SPDX-License-Identifier: GPL-2.0

//! What the state machine gives IPoIB and connections: how old a path, and when from a table.

use crate::{
    fabric::{gid, path_to, port, reply, OWN, SM},
    host::Machine,
};
use sa::{
    cache::{Address, Destination, Scope},
    client::{Action, Answer, Client, Command, Config, Event, Id, Invalidation},
    engine::{Completion, Post},
    mad::Method,
    port::Snapshot,
    record::{ClassPortInfo, Mask, PathRecord as Path},
    time::{Instant, Millis},
    Lid, PKey, Status,
};
use std::{collections::BTreeMap, ops::Range};

const IPOIB: Mask = Mask(0x340c);
const CM: Mask = Mask(0x780f);

/// A client under an SA that answers at once.
struct Rig {
    client: Client<Machine>,
    now: Instant,
    /// The hosts from 1 to this one exist.
    hosts: u16,
    /// Of every path.
    sl: u8,
    /// No path leads to these LIDs.
    gap: Range<u16>,
    ignores_tables: bool,
    unanswered: Vec<(Instant, u32)>,
    gets: usize,
    tables: usize,
    calls: u64,
    answers: BTreeMap<Id, Option<Path>>,
}

impl Rig {
    fn new(hosts: u16) -> Self {
        let mut rig = Self {
            client: Machine::default().client(Config::DEFAULT, 1),
            now: Instant(1_000),
            hosts,
            sl: 0,
            gap: 0..0,
            ignores_tables: false,
            unanswered: Vec::new(),
            gets: 0,
            tables: 0,
            calls: 0,
            answers: BTreeMap::new(),
        };
        rig.client.handle(Event::Port(port(SM)), rig.now);
        rig.pass(1_000);
        rig
    }

    fn serve(
        &mut self,
        Post {
            tid,
            request,
            timeout,
            attempt,
            ..
        }: Post,
    ) {
        let path = |host| Path {
            sl: self.sl,
            ..path_to(host)
        };
        let mad = &match request.record::<Path>() {
            None => reply(&request, Status::OK, &[ClassPortInfo::default()]),
            Some(_) if request.method() == Method::GET_TABLE => {
                self.tables += usize::from(attempt == 0);
                if self.ignores_tables {
                    return self.unanswered.push((self.now.after(timeout), tid));
                }
                let paths: Vec<_> = (1..=self.hosts).map(path).collect();
                reply(&request, Status::OK, &paths)
            }
            Some(asked) => {
                self.gets += 1;
                match (asked.dgid.guid.0 as u16).max(asked.dlid.0 / 4) {
                    host if host <= self.hosts && !self.gap.contains(&asked.dlid.0) => {
                        reply(&request, Status::OK, &[path(host)])
                    }
                    _ => reply::<Path>(&request, Status::NO_RECORDS, &[]),
                }
            }
        };
        let sender = self.client.port().sm_lid;
        let (how, micros) = (Completion::Reply { sender, mad }, 0);
        self.client
            .handle(Event::Ended { tid, how, micros }, self.now);
    }

    /// Runs the client until it is idle, and returns what it has sent.
    fn run(&mut self) -> Vec<Post> {
        let mut posts = Vec::new();
        loop {
            posts.extend(std::iter::from_fn(|| self.client.poll_transmit(self.now)));
            match self.client.poll(self.now) {
                Some(Action::Complete(id, Ok(Answer::Path(path)))) => {
                    self.answers.insert(id, Some(path));
                }
                Some(Action::Complete(id, _)) => _ = self.answers.insert(id, None),
                Some(_) => {}
                None => return posts,
            }
        }
    }

    /// Runs until nothing is left to do now. A reply takes until the client is idle.
    fn settle(&mut self) {
        while let Some(posts) = Some(self.run()).filter(|posts| !posts.is_empty()) {
            posts.into_iter().for_each(|post| self.serve(post));
        }
    }

    fn pass(&mut self, millis: u32) {
        for _ in 0..millis / 100 {
            self.now = self.now.after(Millis(100));
            for (due, tid) in std::mem::take(&mut self.unanswered) {
                let (how, micros) = (Completion::TimedOut, 0);
                match due <= self.now {
                    true => self
                        .client
                        .handle(Event::Ended { tid, how, micros }, self.now),
                    false => self.unanswered.push((due, tid)),
                }
            }
            self.settle();
        }
    }

    /// Has a port event, after which the SM is at `sm_lid`.
    fn event(&mut self, sm_lid: Lid) {
        let epoch = self.client.port().epoch + 1;
        let next = Snapshot {
            epoch,
            ..port(sm_lid)
        };
        self.client.handle(Event::Port(next), self.now);
    }

    fn submit(&mut self, command: Command<Machine>) -> Id {
        self.calls += 1;
        let (id, now) = (Id(self.calls), self.now);
        self.client
            .submit(id, command, Millis(2_000), now, now)
            .unwrap();
        id
    }

    fn start(&mut self, mask: Mask, host: u16) -> Id {
        let record = Path {
            dgid: gid(host),
            sgid: OWN,
            pkey: PKey::DEFAULT,
            service_id: 7,
            reversible: true,
            numb_path: 1,
            ..Path::default()
        };
        self.submit(Command::Path(record, mask))
    }

    /// Returns the SL of the path to host 5.
    fn ask(&mut self, mask: Mask) -> u8 {
        let id = self.start(mask, 5);
        self.settle();
        self.answers[&id].unwrap().sl
    }

    /// Fills the cache, and then has the SA change every path without a word.
    fn prefetch_and_change(&mut self, hold: u32) {
        self.submit(Command::Prefetch(Scope::default(), Millis(hold)));
        self.settle();
        self.sl = 1;
    }

    /// Asks for all `hosts` at once, and checks that each gets the SA's answer within `millis`.
    fn burst(&mut self, mask: Mask, hosts: impl Iterator<Item = u16>, millis: u32) {
        (self.gets, self.tables) = (0, 0);
        let calls: Vec<_> = hosts.map(|host| (self.start(mask, host), host)).collect();
        self.settle();
        self.pass(millis);
        for (id, host) in calls {
            let path = (host <= self.hosts).then(|| Path {
                sl: self.sl,
                ..path_to(host)
            });
            assert_eq!(self.answers[&id], path, "host {host}");
        }
    }

    /// Asks for four hosts each millisecond, of an SA that answers in `latency`, 0 or 1. With
    /// `in_turn`, it waits for those before it goes on. Returns for how many milliseconds a query
    /// was held back.
    fn stream(&mut self, hosts: u16, in_turn: bool, latency: u32) -> u32 {
        (self.gets, self.tables) = (0, 0);
        let (mut rest, mut waiting, mut held) = ((1..=hosts).peekable(), Vec::new(), 0);
        while rest.peek().is_some() || !waiting.is_empty() {
            if !in_turn || waiting.is_empty() {
                waiting.extend((&mut rest).take(4).map(|host| self.start(CM, host)));
            }
            let posts = self.run();
            held += u32::from(posts.is_empty());
            self.now = self.now.after(Millis(latency));
            posts.into_iter().for_each(|post| self.serve(post));
            self.settle();
            self.now = self.now.after(Millis(1 - latency));
            waiting.retain(|id| self.answers.get(id).map(|path| path.unwrap()).is_none());
        }
        held
    }
}

#[test]
fn ipoib_gets_nothing_from_before_it_asked() {
    let mut rig = Rig::new(16);
    assert_eq!(rig.ask(IPOIB), 0);
    rig.prefetch_and_change(600_000);
    assert_eq!(rig.ask(IPOIB), 1);
}

#[test]
fn a_connection_gets_an_old_path_but_its_retry_does_not() {
    let mut rig = Rig::new(16);
    rig.prefetch_and_change(0);
    assert_eq!([rig.ask(CM), rig.ask(CM)], [0, 0]);
    rig.pass(130_000);
    assert_eq!([rig.ask(CM), rig.ask(CM), rig.ask(CM)], [0, 1, 1]);
    assert_eq!(rig.gets, 1);
    // The attempt that fetched a path counts too.
    rig.sl = 2;
    rig.pass(70_000);
    assert_eq!(rig.ask(CM), 2);
}

#[test]
fn a_second_entry_for_a_peer_brings_no_old_path_back() {
    let mut rig = Rig::new(16);
    assert_eq!(rig.ask(CM), 0);
    rig.prefetch_and_change(0);
    rig.pass(10_000);
    assert_eq!(rig.ask(CM), 1, "a retry");
    rig.pass(130_000);
    assert_eq!(rig.ask(CM), 1, "a first attempt, after the correction");
    assert_eq!(rig.gets, 2);
}

#[test]
fn a_held_path_serves_until_its_time_a_flush_or_a_port_event() {
    let ends: [fn(&mut Rig); 3] = [
        |rig| rig.pass(1_000),
        |rig| {
            let mut all = Invalidation::of(None);
            while rig.client.invalidate(&mut all, rig.now).is_none() {}
        },
        |rig| rig.event(SM),
    ];
    for end in ends {
        let mut rig = Rig::new(16);
        rig.prefetch_and_change(600_000);
        rig.pass(599_000);
        assert_eq!([rig.ask(CM), rig.ask(CM)], [0, 0]);
        assert_eq!(rig.gets, 0);
        end(&mut rig);
        assert_eq!(rig.ask(CM), 1);
    }
}

#[test]
fn a_prefetch_without_a_hold_does_not_end_one() {
    let mut rig = Rig::new(16);
    rig.prefetch_and_change(600_000);
    rig.prefetch_and_change(0);
    rig.pass(500_000);
    assert_eq!((rig.ask(CM), rig.gets), (1, 0));
}

#[test]
fn a_burst_to_most_of_the_subnet_becomes_one_table() {
    for mask in [IPOIB, CM] {
        let mut rig = Rig::new(2_048);
        // Two of the hosts do not exist, and some are asked for twice.
        rig.burst(mask, (50..=2_050).chain(1_000..1_010), 0);
        assert!(
            rig.tables == 1 && rig.gets <= 40,
            "{} {}",
            rig.tables,
            rig.gets
        );
    }
}

#[test]
fn a_burst_that_the_sa_keeps_up_with_becomes_a_table_too() {
    for latency in [0, 1] {
        let mut rig = Rig::new(500);
        rig.stream(500, false, latency);
        assert!(rig.tables == 1 && rig.gets <= 100, "{}", rig.gets);
    }
}

#[test]
fn a_burst_that_is_held_back_in_vain_waits_briefly_and_once() {
    for (in_turn, limit) in [(false, 250), (true, Instant::COARSEST_TICK.0)] {
        let mut rig = Rig::new(12_000);
        let held = rig.stream(4_000, in_turn, 1);
        assert_eq!(rig.tables, 0);
        assert!((1..=limit).contains(&held), "{in_turn}: {held}");
    }
}

#[test]
fn ipoib_gets_no_path_from_an_earlier_table() {
    let mut rig = Rig::new(512);
    rig.burst(IPOIB, 1..=500, 0);
    rig.sl = 1;
    rig.burst(IPOIB, 1..=500, 0);
    assert_eq!(rig.tables, 1);
}

#[test]
fn a_burst_to_a_small_part_of_the_subnet_asks_for_no_table_however_low_its_lids() {
    for peers in [32, 128, 1_000] {
        let mut rig = Rig::new(12_000);
        rig.burst(CM, 1..=peers, 100);
        assert!(
            rig.tables == 0 && rig.gets <= usize::from(peers) + 1,
            "{peers}: {}",
            rig.gets
        );
    }
}

#[test]
fn a_rack_that_is_off_does_not_make_the_subnet_seem_small() {
    let mut rig = Rig::new(12_000);
    rig.gap = 3_000..9_000;
    rig.burst(CM, 1..=128, 100);
    assert_eq!(rig.tables, 0);
}

#[test]
fn an_sa_that_ignores_tables_delays_one_burst_and_loses_no_query() {
    let mut rig = Rig::new(512);
    rig.ignores_tables = true;
    rig.burst(IPOIB, 1..=500, 5_000);
    assert_eq!(rig.tables, 1);
    rig.burst(IPOIB, 1..=500, 0);
    assert_eq!(rig.tables, 0);
    rig.event(SM);
    rig.burst(IPOIB, 1..=500, 0);
    assert_eq!(rig.tables, 0, "after an event");
    rig.ignores_tables = false;
    rig.event(Lid(SM.0 + 4));
    rig.burst(IPOIB, 1..=500, 0);
    assert_eq!(rig.tables, 1, "under another SM");
}

#[test]
fn an_sm_that_died_over_a_table_is_asked_for_one_when_it_is_back() {
    let mut rig = Rig::new(512);
    rig.ignores_tables = true;
    let calls: Vec<_> = (1..=500).map(|host| rig.start(CM, host)).collect();
    rig.settle();
    calls.iter().for_each(|&id| rig.client.cancel(id, rig.now));
    rig.pass(5_000);
    rig.ignores_tables = false;
    rig.event(SM);
    rig.burst(IPOIB, 1..=500, 0);
    assert_eq!(rig.tables, 1);
}

#[test]
fn a_query_that_was_held_back_waits_for_an_sm_like_any_other() {
    let mut rig = Rig::new(512);
    rig.ignores_tables = true;
    let calls: Vec<_> = (1..=500).map(|host| rig.start(CM, host)).collect();
    rig.settle();
    rig.pass(3_500);
    rig.event(Lid(0));
    rig.pass(1_000);
    rig.event(SM);
    rig.pass(1_000);
    assert!(calls.iter().all(|id| rig.answers[id].is_some()));
}

#[test]
fn a_query_that_waits_for_a_table_can_be_cancelled() {
    let mut rig = Rig::new(512);
    rig.ignores_tables = true;
    let calls: Vec<_> = (1..=500).map(|host| rig.start(CM, host)).collect();
    rig.settle();
    calls.iter().for_each(|&id| rig.client.cancel(id, rig.now));
    rig.settle();
    assert_eq!(rig.answers.len(), calls.len());
    let gets = rig.gets;
    rig.pass(10_000);
    assert_eq!(rig.gets, gets);
}

#[test]
fn a_caller_does_not_wait_behind_the_answers_for_watches() {
    let mut rig = Rig::new(16);
    rig.ask(CM);
    for host in 6..=16 {
        let destination = Destination {
            force_grh: true,
            ..Destination::new(Address::Gid(gid(host)))
        };
        rig.client.watch(Id(host.into()), &destination).unwrap();
    }
    let mut posts = Vec::new();
    while rig.client.poll(rig.now).is_some() {
        posts.extend(rig.client.poll_transmit(rig.now));
    }
    posts.into_iter().for_each(|post| rig.serve(post));
    rig.calls = 100;
    rig.start(CM, 5);
    let told: Vec<_> = std::iter::from_fn(|| rig.client.poll(rig.now))
        .take(1_000)
        .filter(|action| !matches!(action, Action::Continue))
        .map(|action| matches!(action, Action::Complete(..)))
        .collect();
    assert_eq!(told.len(), 12);
    assert!(told[..2].contains(&true), "{told:?}");
}
