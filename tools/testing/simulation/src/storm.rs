// SPDX-License-Identifier: GPL-2.0

//! A whole cluster against one SA of fixed capacity: a job starts, and then the SM fails over.

mod clients;

use clients::{Client, Ibsa, KernelClient};
use sa::{
    cache::{Freshness, Lifetimes, Stamp, View},
    engine::Limits,
    time::{Instant, Jitter, Millis},
};
use std::collections::VecDeque;

/// How many different paths each host needs.
const PEERS: u16 = 32;
/// As many as fill the largest window.
const MANY_PEERS: u16 = 128;
/// The SA handles one packet a millisecond for this many hosts: 100,000 a second for 40,000.
const HOSTS_PER_CAPACITY: usize = 400;
/// The SA drops a request that would have to wait longer than this, in milliseconds.
const BACKLOG: usize = 1_000;
/// Hosts begin within this many milliseconds of each other.
const SKEW: u64 = 1_000;
/// A new SM is silent during its first sweep.
const FIRST_SWEEP: u64 = 5_000;
/// When a host goes and when it returns, in each phase.
const NOTICES: [u64; 2] = [10_000, 20_000];

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    requests: u64,
    reports: u64,
    /// How many calls ended without an answer, and were made again.
    timeouts: u64,
    /// When each host had all its paths, in ascending order.
    finished: Vec<u64>,
}

impl Outcome {
    fn seconds(&self) -> f64 {
        self.finished.last().map_or(0.0, |&end| end as f64 / 1e3)
    }
}

/// Runs one phase until every host has `peers` paths, with an SA that serves `capacity` packets a
/// millisecond.
fn phase<C: Client>(hosts: &mut [C], peers: u16, capacity: usize, failover: bool) -> Outcome {
    let mut chance = Jitter::new(failover.into());
    let mut outcome = Outcome::default();
    // A request by host and TID, or a Report.
    let mut backlog = VecDeque::<Option<(usize, u32)>>::new();
    let mut calendar = vec![Vec::new(); 1 << 16];
    let slot = |time: u64| time as usize % (1 << 16);
    let count = hosts.len() as u64;
    let mut due: Vec<_> = (0..count).map(|host| host * SKEW / count).collect();
    let mut begun = vec![false; hosts.len()];
    let mut done = begun.clone();
    let mut sent = Vec::new();
    for (host, &time) in due.iter().enumerate() {
        calendar[slot(time)].push(host);
    }

    let mut now = 0;
    while outcome.finished.len() < hosts.len() {
        let mut woken = std::mem::take(&mut calendar[slot(now)]);
        woken.retain(|&host| due[host] == now);
        for (host, tid) in backlog.drain(..capacity.min(backlog.len())).flatten() {
            hosts[host].receive(tid, Instant(now));
            woken.push(host);
        }
        if NOTICES.contains(&now) {
            let subscribers = hosts.iter().filter(|host| host.is_subscribed()).count();
            outcome.reports += subscribers as u64;
            backlog.extend(std::iter::repeat_n(None, subscribers));
        }
        // No host may always be first to the last free place in the backlog.
        for last in (1..woken.len()).rev() {
            woken.swap(last, chance.draw() as usize % (last + 1));
        }
        for host in woken {
            if !std::mem::replace(&mut begun[host], true) {
                hosts[host].begin(peers, failover, Instant(now));
            }
            outcome.timeouts += hosts[host].run(Instant(now), &mut sent);
            if hosts[host].missing() == 0 && !std::mem::replace(&mut done[host], true) {
                outcome.finished.push(now);
            }
            for tid in sent.drain(..) {
                outcome.requests += 1;
                if backlog.len() < capacity * BACKLOG && !(failover && now < FIRST_SWEEP) {
                    backlog.push_back(Some((host, tid)));
                }
            }
            if let Some(Instant(next)) = hosts[host].deadline().filter(|next| next.0 != due[host]) {
                due[host] = next;
                calendar[slot(next)].push(host);
            }
        }
        now += 1;
    }
    outcome
}

/// Returns the outcomes of the job start and of the failover.
fn both<C: Client>(hosts: usize, peers: u16, make: impl Fn(u64) -> C) -> [Outcome; 2] {
    [false, true].map(|failover| {
        let mut clients: Vec<_> = (0..hosts as u64).map(&make).collect();
        phase(&mut clients, peers, hosts / HOSTS_PER_CAPACITY, failover)
    })
}

fn print_heading() {
    println!(
        "{:<26}{:<10}{:>11}{:>9}{:>10}{:>9}",
        "client", "phase", "requests", "Reports", "timeouts", "seconds"
    );
}

fn print(client: &str, outcomes: &[Outcome; 2]) {
    for (name, outcome) in ["job start", "failover"].iter().zip(outcomes) {
        let Outcome {
            requests,
            reports,
            timeouts,
            ..
        } = outcome;
        let seconds = outcome.seconds();
        println!("{client:<26}{name:<10}{requests:>11}{reports:>9}{timeouts:>10}{seconds:>9.1}");
    }
}

/// Compares ibsa at its defaults with the kernel's client.
pub fn compare(hosts: usize) {
    print_heading();
    print(
        "kernel client",
        &both(hosts, PEERS, |_| KernelClient::default()),
    );
    print(
        "ibsa",
        &both(hosts, PEERS, |seed| Ibsa::new(Limits::DEFAULT, false, seed)),
    );
}

/// Varies the window, the jitter and the lifetime, one at a time.
pub fn sweep(hosts: usize) {
    let run = |limits| both(hosts, PEERS, |seed| Ibsa::new(limits, false, seed));
    print_heading();
    for window in [4, 8, 16, 32, 64, 128] {
        let limits = Limits {
            window,
            ..Limits::DEFAULT
        };
        let alone = phase(&mut [Ibsa::new(limits, false, 0)], 2_000, 100, false);
        print(&format!("window {window}"), &run(limits));
        print(
            &format!("  with {MANY_PEERS} paths"),
            &both(hosts, MANY_PEERS, |seed| Ibsa::new(limits, false, seed)),
        );
        println!(
            "{:<26}{:<10}{:>11}{:>28.3}",
            "",
            "alone",
            alone.requests,
            alone.seconds()
        );
    }
    for jitter in [0, 25, 50, 75, 100] {
        print(
            &format!("jitter {jitter}%"),
            &run(Limits {
                jitter,
                ..Limits::DEFAULT
            }),
        );
    }
    print(
        "notices=Y",
        &both(hosts, PEERS, |seed| Ibsa::new(Limits::DEFAULT, true, seed)),
    );

    println!("\nlifetime   mean load   peak load   (refreshes, as a share of the SA's capacity)");
    let [start, _] = run(Limits::DEFAULT);
    let capacity = (hosts / HOSTS_PER_CAPACITY) as f64 * 1e3;
    for seconds in [30, 60, 120, 300, 600, 900] {
        let load = refreshes(&start.finished, Millis(seconds * 1_000));
        let mean = load.iter().sum::<u32>() as f64 / load.len() as f64 / capacity;
        let peak = f64::from(*load.iter().max().unwrap()) / capacity;
        println!("{seconds:>6} s{:>11.0}%{:>11.0}%", mean * 1e2, peak * 1e2);
    }
}

/// Returns the requests in each second of two hours in which every path is in constant use.
fn refreshes(learnt: &[u64], path: Millis) -> Vec<u32> {
    let lifetimes = Lifetimes {
        path,
        negative: Millis(0),
        stale: Millis(0),
    };
    let view = |now| View {
        now: Instant(now),
        epoch: 1,
        qos_off_in: 0,
        generations: Default::default(),
        seed: 0,
        lifetimes,
    };
    let fresh_for = |chance| {
        let stamp = Stamp::new(&view(0), true, chance);
        (0..)
            .step_by(10)
            .find(|&age| stamp.freshness(&view(age), true) != Freshness::Fresh)
    };
    let fresh_for: Vec<u64> = (0..=u8::MAX).filter_map(fresh_for).collect();
    let mut chance = Jitter::new(0);
    let mut load = vec![0; 7_200];
    for mut now in learnt.iter().flat_map(|&time| [time; PEERS as usize]) {
        loop {
            now += fresh_for[chance.draw() as usize % fresh_for.len()];
            let Some(second) = load.get_mut(now as usize / 1_000) else {
                break;
            };
            *second += 1;
        }
    }
    load
}

#[test]
fn an_overloaded_sa_gets_fewer_requests_than_from_the_kernel_client_and_finishes_no_later() {
    let mut ibsa: Vec<_> = (0..HOSTS_PER_CAPACITY as u64)
        .map(|seed| Ibsa::new(Limits::DEFAULT, false, seed))
        .collect();
    let mut kernel: Vec<_> = ibsa.iter().map(|_| KernelClient::default()).collect();
    let (ibsa, kernel) = (
        phase(&mut ibsa, PEERS, 1, false),
        phase(&mut kernel, PEERS, 1, false),
    );
    assert!(ibsa.requests * 2 < kernel.requests && ibsa.seconds() <= kernel.seconds());
}
