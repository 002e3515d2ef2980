// SPDX-License-Identifier: GPL-2.0

//! Seeded simulations of the state machine that runs in the kernel.

#![forbid(unsafe_code)]

#[path = "../../../../rust/sa/tests/fabric.rs"]
mod fabric;
#[path = "../../../../rust/sa/tests/heap.rs"]
#[allow(dead_code)] // The tests of `sa` use the rest.
mod heap;
#[path = "../../../../rust/sa/tests/host.rs"]
mod host;
mod model;
mod parity;
mod schedule;
mod storm;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, process::ExitCode};

/// How often each thing happened, which shows that the schedules reach it.
type Tally = BTreeMap<&'static str, u64>;

/// Plays the schedule of a seed. Every eighth compares twins with the kernel's client.
fn play(seed: u64, verbose: bool) -> Tally {
    match seed % 8 {
        7 => parity::play(seed, verbose),
        _ => schedule::play(seed, verbose),
    }
}

/// Plays schedules until `most` have failed. An error has their seeds, and the invariants broken.
fn survey(seeds: std::ops::Range<u64>, most: usize) -> Result<Tally, Vec<(u64, String)>> {
    let (mut total, mut faults) = (Tally::new(), Vec::new());
    for seed in seeds {
        match std::panic::catch_unwind(|| play(seed, false)) {
            Ok(tally) => tally
                .into_iter()
                .for_each(|(what, count)| *total.entry(what).or_default() += count),
            Err(panic) => {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                let invariant = text.unwrap_or_default().split(':').next();
                faults.push((seed, invariant.unwrap_or_default().to_owned()));
            }
        }
        if faults.len() == most {
            break;
        }
    }
    faults.is_empty().then_some(total).ok_or(faults)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = arguments.get(1).and_then(|text| text.parse().ok());
    match (arguments.first().map(String::as_str), number) {
        (Some("schedules"), Some(count)) => match survey(0..count, 20) {
            Ok(tally) => println!("{tally:#?}"),
            Err(faults) => {
                faults
                    .iter()
                    .for_each(|(seed, invariant)| println!("seed {seed}: {invariant}"));
                eprintln!("To replay one: make simulate SEED=n");
                return ExitCode::FAILURE;
            }
        },
        (Some("first-failure"), Some(count)) => {
            for (seed, invariant) in survey(0..count, 1).err().into_iter().flatten() {
                println!("{seed} {invariant}");
            }
        }
        (Some("replay"), Some(seed)) => println!("{:#?}", play(seed, true)),
        (Some("storm"), Some(hosts @ 400..)) => storm::compare(hosts as usize),
        (Some("sweep"), Some(hosts @ 400..)) => storm::sweep(hosts as usize),
        _ => {
            eprintln!("usage: simulation schedules COUNT | first-failure COUNT | replay SEED");
            eprintln!("       simulation storm HOSTS | sweep HOSTS");
            eprintln!("HOSTS is at least 400.");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
