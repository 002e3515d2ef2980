// SPDX-License-Identifier: GPL-2.0

//! Directed tests of the whole client. The rig checks its invariants in each of them too.

mod confirmation;
mod fabrics;
mod freshness;
mod local_service;
mod multicast;
mod silence;
mod tables;
mod without_sm;
mod work;

use crate::{
    fabric::{gid, OWN},
    host::Machine,
    model::{stock_query, Rig, Sm, Subnet, Ulp},
    play, survey,
};
use sa::{
    cache::{Address, Destination, Resolution, Scope},
    client::{Answer, Command, Config, Failure, Id, NoticeMode},
    local_service::Disposition,
    mad::Attribute,
    multipath::{Choice, Found, Search},
    record::PathRecord,
    time::Millis,
    Gid, PKey,
};

const SUBSCRIBING: Config = Config {
    notices: NoticeMode::Cache,
    ..Config::DEFAULT
};

const CM: Ulp = Ulp::Cm(4420);
const STOCK: [Ulp; 4] = [Ulp::Ipoib, Ulp::Srp, CM, Ulp::CmDatagram(4791)];

fn to(number: u16) -> Destination {
    Destination::new(Address::Gid(gid(number)))
}

fn twin(host: u16) -> Command<Machine> {
    let (record, mask) = Scope::default().query(OWN, Some(to(host).address));
    Command::Path(record, mask)
}

fn multipath(sources: &[Gid], destinations: &[Gid], choice: Choice) -> Command<Machine> {
    let [sources, destinations] =
        [sources, destinations].map(|gids| crate::heap::Array(gids.to_vec()));
    Command::Multipath(Search::new(sources, destinations, Scope::default(), choice, false).unwrap())
}

impl Rig {
    /// Starts with a port that has been up for a second.
    fn settled(subnet: Subnet, config: Config) -> Self {
        let mut rig = Self::new(subnet, config, 0, false);
        rig.run(1_000);
        rig
    }

    fn small() -> Self {
        Self::settled(Subnet::new(8), Config::DEFAULT)
    }

    fn with_qos() -> Self {
        let mut subnet = Subnet::new(8);
        subnet.qos = true;
        Self::settled(subnet, Config::DEFAULT)
    }

    /// Has a ULP ask the kernel's client, in the default partition.
    fn start(&mut self, ulp: Ulp, host: u16) -> u32 {
        self.request(stock_query(ulp, OWN, gid(host), PKey::DEFAULT), 0)
    }

    /// Waits for the reply to a request, and returns its path and how long it took.
    fn reply_to(&mut self, sequence: u32) -> (Option<PathRecord>, u32) {
        self.drain();
        while !self.kernel.replies.contains_key(&sequence) {
            self.run(1);
        }
        match self.kernel.replies[&sequence] {
            (Disposition::Answer(path), took) => (Some(path), took.0),
            (Disposition::Decline, took) => (None, took.0),
        }
    }

    fn stock(&mut self, ulp: Ulp, host: u16) -> Option<PathRecord> {
        let sequence = self.start(ulp, host);
        self.reply_to(sequence).0
    }

    fn prefetch(&mut self, scope: Scope, hold: u32) {
        assert!(self
            .ask(Command::Prefetch(scope, None, Millis(hold)), 5_000)
            .is_ok());
    }

    /// Returns how many path requests and how many probes `work` causes.
    fn cost(&mut self, work: impl FnOnce(&mut Self)) -> (u64, usize) {
        let before = (self.sent(Attribute::PATH_RECORD), self.probed.len());
        work(self);
        (
            self.sent(Attribute::PATH_RECORD) - before.0,
            self.probed.len() - before.1,
        )
    }

    fn sent(&self, attribute: Attribute) -> u64 {
        self.sent.get(&attribute.0).copied().unwrap_or(0)
    }

    /// Waits for the answer to a query.
    fn answer(&mut self, id: Id) -> Result<&Answer<Machine>, Failure> {
        self.drain();
        let answered = (0..100_000).any(|_| {
            self.owners.answers.contains_key(&id) || {
                self.run(10);
                false
            }
        });
        assert!(answered);
        self.owners.answers[&id]
            .0
            .as_ref()
            .map_err(|&failure| failure)
    }

    fn ask(
        &mut self,
        command: Command<Machine>,
        timeout: u32,
    ) -> Result<&Answer<Machine>, Failure> {
        let id = self.submit(command, timeout);
        self.answer(id)
    }

    fn took(&self, id: Id) -> u32 {
        self.owners.answers[&id].1 .0
    }

    fn resolution(&mut self, id: Id) -> Resolution {
        match self.answer(id) {
            Ok(Answer::Resolved(found, _)) => *found,
            other => panic!("no path: {:?}", other.err()),
        }
    }

    fn resolved(&mut self, to: Destination) -> Resolution {
        let id = self.resolve(to, 5_000);
        self.resolution(id)
    }

    fn paths(&mut self, command: Command<Machine>) -> Vec<Found> {
        match self.ask(command, 5_000) {
            Ok(Answer::Paths(all)) => all.to_vec(),
            other => panic!("no paths: {:?}", other.err()),
        }
    }

    fn last_told(&self, watch: Id) -> Result<Resolution, Failure> {
        *self.owners.watches[&watch].told.last().unwrap()
    }
}

#[test]
fn random_schedules_keep_every_invariant_and_reach_every_case() {
    let tally = survey(0..300, 1).unwrap();
    for case in [
        "aliases",
        "answered requests",
        "callbacks that slept",
        "cancellations",
        "declined requests",
        "failures for want of memory",
        "hits",
        "lookups",
        "lost posts",
        "multipaths",
        "news of memberships",
        "news of subscriptions",
        "news of watches",
        "notices",
        "paths that it does not",
        "paths that the kernel's client gets",
        "paths with the present DLID",
        "paths with the present SL",
        "prefetches",
        "raw requests",
        "renewals",
        "replies of peers",
        "replies to cancelled requests",
        "resolves",
        "stale hits",
        "stale resolves",
        "timeouts",
        "twins",
        "unknown ports",
    ] {
        assert!(tally.contains_key(case), "{case}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(play(5, false), play(5, false));
    assert_ne!(play(5, false), play(6, false));
}
