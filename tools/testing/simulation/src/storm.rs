// SPDX-License-Identifier: GPL-2.0

//! A whole cluster against one SA of fixed capacity: a job starts, the SM fails over, a rack is lost.

mod clients;

use clients::{Callers, Client, Ibsa, KernelClient};
use sa::{
    cache::{EntryAge, Freshness, Lifetimes, View},
    client::{Config, NoticeMode},
    engine::Limits,
    time::{Instant, Jitter, Millis},
    Lid,
};
use std::collections::VecDeque;

/// How many different paths each host needs.
const PEERS: u16 = 32;
/// As many as fill the largest window.
const MANY_PEERS: u16 = 128;
/// The cluster that the SA's capacity is stated for. A smaller one gets a slower SA.
const FULL_SIZE: usize = 40_000;
/// The SA handles one packet a millisecond for this many hosts: 100,000 a second at the full size.
const HOSTS_PER_CAPACITY: usize = 400;
/// The SA drops a request that would have to wait longer than this, in milliseconds.
const BACKLOG: usize = 1_000;
/// Hosts begin within this many milliseconds of each other.
const SKEW: u64 = 1_000;
/// A phase begins at this time, an hour after the module was loaded.
const START: u64 = 3_600_000;
/// Requests are counted for at least this long, so that those in the background show too.
const SHORTEST_PHASE: u64 = 30_000;
/// The size of a cluster in which every host wants a path to every other.
const ALL_TO_ALL: usize = 4_096;
/// One host in so many of them runs.
const SHARE: usize = 10;
/// How many hosts a rack has.
const RACK: usize = 40;
/// OpenSM keeps unanswered Reports in a table of this size, and crashes when they fill it.
const PENDING_REPORTS: usize = 1_000;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    JobStart,
    /// Every port gets an event, and every host asks for its paths again.
    Failover,
    /// The SM's sweep finds the rack gone, and the job starts again on the other hosts.
    RackLoss,
}

impl Phase {
    const ALL: [(Self, &str); 3] = [
        (Self::JobStart, "job start"),
        (Self::Failover, "failover"),
        (Self::RackLoss, "rack loss"),
    ];

    /// Returns for how many milliseconds the SA is silent because the SM sweeps.
    fn sweep(self) -> u64 {
        match self {
            Self::JobStart => 0,
            Self::Failover => 5_000,
            Self::RackLoss => 1_000,
        }
    }
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    requests: u64,
    /// The most that one host sent.
    most_requests: u64,
    /// How many of them were for a table.
    tables: u64,
    /// What those that the SA did not drop cost it, in Gets. A table is charged by its records.
    work: usize,
    reports: usize,
    /// How many calls ended without an answer, and were made again.
    timeouts: u64,
    /// When each host had all its paths, in ascending order. Empty if the SM crashed.
    finished: Vec<u64>,
}

impl Outcome {
    fn seconds(&self) -> f64 {
        self.finished.last().map_or(0.0, |&end| end as f64 / 1e3)
    }
}

/// Runs one phase until every host has `peers` paths, with an SA that serves `capacity` packets a
/// millisecond.
fn phase<C: Client>(hosts: &mut [C], peers: u16, capacity: usize, phase: Phase) -> Outcome {
    let mut chance = Jitter::new(phase as u64);
    let mut outcome = Outcome::default();
    let lost = if phase == Phase::RackLoss { RACK } else { 0 };
    // The sweep makes a Report of each lost port for each subscriber, all before any is answered.
    outcome.reports = lost * hosts.iter().filter(|host| host.is_subscribed()).count();
    if outcome.reports > PENDING_REPORTS {
        return outcome;
    }
    let hosts = &mut hosts[lost..];
    // A request by host and TID, or other work of that size: a Report, or part of a table.
    let mut backlog = VecDeque::<Option<(usize, u64)>>::from(vec![None; outcome.reports]);
    let mut calendar = vec![Vec::new(); 1 << 16];
    let slot = |time: u64| time as usize % (1 << 16);
    let count = hosts.len() as u64;
    let mut due: Vec<_> = (0..count).map(|host| START + host * SKEW / count).collect();
    let mut begun = vec![false; hosts.len()];
    let mut done = begun.clone();
    let mut requests = vec![0; hosts.len()];
    let mut sent = Vec::new();
    for (host, &time) in due.iter().enumerate() {
        calendar[slot(time)].push(host);
    }

    let mut now = START;
    while outcome.finished.len() < hosts.len() || now < START + SHORTEST_PHASE {
        let mut woken = std::mem::take(&mut calendar[slot(now)]);
        let is_later = |&&host: &&usize| due[host] > now && slot(due[host]) == slot(now);
        calendar[slot(now)].extend(woken.iter().filter(is_later));
        woken.retain(|&host| due[host] == now);
        for (host, tid) in backlog.drain(..capacity.min(backlog.len())).flatten() {
            hosts[host].receive(tid, Instant(now));
            woken.push(host);
        }
        // No host may always be first to the last free place in the backlog.
        for last in (1..woken.len()).rev() {
            woken.swap(last, chance.draw() as usize % (last + 1));
        }
        for host in woken {
            if !std::mem::replace(&mut begun[host], true) {
                hosts[host].begin(peers, phase == Phase::Failover, Instant(now));
            }
            outcome.timeouts += hosts[host].run(Instant(now), &mut sent);
            if hosts[host].missing() == 0 && !std::mem::replace(&mut done[host], true) {
                outcome.finished.push(now - START);
            }
            for tid in sent.drain(..) {
                requests[host] += 1;
                let cost = hosts[host].cost(tid);
                outcome.tables += u64::from(cost > 1);
                if backlog.len() < capacity * BACKLOG && now >= START + phase.sweep() {
                    outcome.work += cost;
                    backlog.extend(std::iter::repeat_n(None, cost - 1));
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
    outcome.requests = requests.iter().sum();
    outcome.most_requests = requests.into_iter().max().unwrap_or(0);
    outcome
}

/// Returns the outcome of each phase.
fn phases<C: Client>(hosts: usize, peers: u16, make: impl Fn(u64) -> C) -> [Outcome; 3] {
    Phase::ALL.map(|(which, _)| {
        let mut clients: Vec<_> = (0..hosts as u64).map(&make).collect();
        phase(&mut clients, peers, hosts / HOSTS_PER_CAPACITY, which)
    })
}

fn kernel(hosts: usize, peers: u16) -> [Outcome; 3] {
    phases(hosts, peers, |_| KernelClient::default())
}

fn ibsa(hosts: usize, peers: u16, config: Config) -> [Outcome; 3] {
    phases(hosts, peers, |seed| {
        Ibsa::new(config, Callers::Rebuilt, seed, hosts, 0)
    })
}

/// With the module's defaults, on hosts that know so many of their peers.
fn by_default(hosts: usize, callers: Callers, known: u16) -> [Outcome; 3] {
    phases(hosts, PEERS, |seed| {
        Ibsa::new(Config::DEFAULT, callers, seed, hosts, known)
    })
}

/// Has every host of a cluster want a path to every other. All those queries would not fit into
/// memory, so one host in `share` runs, against that share of the SA.
fn all_to_all<C: Client>(share: usize, make: impl Fn(u64) -> C) -> Outcome {
    let mut sample: Vec<_> = (0..ALL_TO_ALL as u64).step_by(share).map(make).collect();
    let capacity = FULL_SIZE / HOSTS_PER_CAPACITY / share;
    phase(&mut sample, ALL_TO_ALL as u16, capacity, Phase::JobStart)
}

fn all_to_all_on_both(share: usize) -> [Outcome; 2] {
    [
        all_to_all(share, |_| KernelClient::default()),
        all_to_all(share, |seed| {
            Ibsa::new(Config::DEFAULT, Callers::Stock, seed, ALL_TO_ALL, 0)
        }),
    ]
}

fn print_heading() {
    println!(
        "{:<26}{:<10}{:>11}{:>9}{:>9}{:>10}{:>9}",
        "client", "phase", "requests", "a host", "Reports", "timeouts", "seconds"
    );
}

fn print(client: &str, outcomes: &[Outcome; 3]) {
    for ((_, name), outcome) in Phase::ALL.iter().zip(outcomes) {
        let Outcome {
            requests,
            most_requests,
            reports,
            timeouts,
            ..
        } = outcome;
        let seconds = match outcome.finished.is_empty() {
            true => "SM dies".into(),
            false => format!("{:.1}", outcome.seconds()),
        };
        println!("{client:<26}{name:<10}{requests:>11}{most_requests:>9}{reports:>9}{timeouts:>10}{seconds:>9}");
    }
}

const SUBSCRIBING: Config = Config {
    notices: NoticeMode::Cache,
    ..Config::DEFAULT
};

/// Compares ibsa with the kernel's client.
pub fn compare(hosts: usize) {
    print_heading();
    print("kernel client", &kernel(hosts, PEERS));
    for (callers, name) in [(Callers::Stock, "stock"), (Callers::Rebuilt, "rebuilt")] {
        print(
            &format!("{name}, known peers"),
            &by_default(hosts, callers, PEERS),
        );
        print(
            &format!("{name}, empty caches"),
            &by_default(hosts, callers, 0),
        );
    }
    print("rebuilt, notices=Y", &ibsa(hosts, PEERS, SUBSCRIBING));
    println!("\nOne server with                requests    work, in Gets");
    for share in [64, 16, 10, 8, 4, 1] {
        let clients = (hosts.min(Lid::LAST_UNICAST.0.into()) / share) as u16;
        let Outcome { requests, work, .. } = server(hosts, clients);
        println!("{clients:>10} clients{requests:>21}{work:>17}");
    }
    println!("\nAll to all on {ALL_TO_ALL} hosts   requests a host   tables   the SA's seconds   done after");
    for (name, outcome) in ["kernel client", "stock, empty caches"]
        .iter()
        .zip(all_to_all_on_both(SHARE))
    {
        let sample = outcome.finished.len() as f64;
        let (requests, tables) = (
            outcome.requests as f64 / sample,
            outcome.tables as f64 / sample,
        );
        let busy = (outcome.work * SHARE * HOSTS_PER_CAPACITY / FULL_SIZE) as f64 / 1e3;
        println!(
            "{name:<26}{requests:>17.0}{tables:>9.1}{busy:>19.1}{:>13.1}",
            outcome.seconds()
        );
    }
}

/// Has one host ask for the paths to its `clients`. Each would cost the kernel's client a Get.
fn server(hosts: usize, clients: u16) -> Outcome {
    let server = Ibsa::new(Config::DEFAULT, Callers::Stock, 0, hosts, 0);
    phase(
        &mut [server],
        clients,
        hosts / HOSTS_PER_CAPACITY,
        Phase::JobStart,
    )
}

/// Varies the window, the jitter and the lifetime, one at a time.
pub fn sweep(hosts: usize) {
    let with = |limits| Config {
        limits,
        ..Config::DEFAULT
    };
    print_heading();
    print(
        &format!("kernel client, {MANY_PEERS} paths"),
        &kernel(hosts, MANY_PEERS),
    );
    for window in [16, 32, 128] {
        let config = with(Limits {
            window,
            ..Limits::DEFAULT
        });
        print(
            &format!("window {window}, {MANY_PEERS} paths"),
            &ibsa(hosts, MANY_PEERS, config),
        );
        let alone = phase(
            &mut [Ibsa::new(config, Callers::Rebuilt, 0, hosts.max(2_000), 0)],
            2_000,
            200,
            Phase::JobStart,
        );
        println!(
            "{:<26}{:<10}{:>11}{:>37.3}",
            "",
            "alone",
            alone.requests,
            alone.seconds()
        );
    }
    for jitter in [0, 25, 50, 75, 100] {
        let config = with(Limits {
            jitter,
            ..Limits::DEFAULT
        });
        print(&format!("jitter {jitter}%"), &ibsa(hosts, PEERS, config));
    }

    println!("\nlifetime   mean load   peak load   (refreshes, as a share of the SA's capacity)");
    let [start, ..] = ibsa(hosts, PEERS, Config::DEFAULT);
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
        trust: Default::default(),
        seed: 0,
        lifetimes,
    };
    let fresh_for = |chance| {
        let stamp = EntryAge::new(&view(0), true, chance);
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
    let outcomes = ibsa(HOSTS_PER_CAPACITY, PEERS, Config::DEFAULT);
    for (ibsa, kernel) in outcomes.iter().zip(kernel(HOSTS_PER_CAPACITY, PEERS)) {
        assert!(ibsa.finished.len() == kernel.finished.len() && ibsa.reports == 0);
        assert!(ibsa.requests * 2 < kernel.requests && ibsa.seconds() <= kernel.seconds());
    }
}

#[test]
fn with_notices_a_lost_rack_overflows_the_table_of_reports() {
    let mut hosts: Vec<_> = (0..2 * RACK as u64)
        .map(|seed| Ibsa::new(SUBSCRIBING, Callers::Stock, seed, HOSTS_PER_CAPACITY, 0))
        .collect();
    assert!(phase(&mut hosts, PEERS, 1, Phase::RackLoss).reports > PENDING_REPORTS);
}

#[test]
fn hosts_that_know_their_peers_send_at_most_three_requests_each_and_no_call_fails() {
    for callers in [Callers::Stock, Callers::Rebuilt] {
        for outcome in by_default(HOSTS_PER_CAPACITY, callers, PEERS) {
            assert!(
                outcome.most_requests <= 3 && outcome.timeouts == 0,
                "{}",
                outcome.most_requests
            );
        }
    }
}

#[test]
fn hosts_that_want_all_others_cost_the_sa_less_than_the_kernels_rule_and_are_done_sooner() {
    let [kernel, ibsa] = all_to_all_on_both(100);
    assert!(
        ibsa.work < kernel.work && ibsa.seconds() < kernel.seconds(),
        "{} {} {} {}",
        ibsa.work,
        kernel.work,
        ibsa.seconds(),
        kernel.seconds()
    );
}

#[test]
fn a_server_asks_for_a_table_only_where_that_costs_the_sa_less() {
    for clients in [32, 128, 300, 2_000, 4_000, 8_000, 20_000] {
        let Outcome { tables, work, .. } = server(20_000, clients);
        assert!(work <= usize::from(clients) + 10, "{clients}: {work}");
        assert_eq!(tables, u64::from(clients >= 4_000), "{clients}");
    }
}
