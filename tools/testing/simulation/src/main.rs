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
mod schedule;
mod storm;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = arguments.get(1).and_then(|text| text.parse().ok());
    match (arguments.first().map(String::as_str), number) {
        (Some("schedules"), Some(count)) => println!("{:#?}", schedule::run_all(0..count, false)),
        (Some("replay"), Some(seed)) => println!("{:#?}", schedule::run_all(seed..=seed, true)),
        (Some("storm"), Some(hosts @ 400..)) => storm::compare(hosts as usize),
        (Some("sweep"), Some(hosts @ 400..)) => storm::sweep(hosts as usize),
        _ => {
            eprintln!(
                "usage: simulation schedules COUNT | replay SEED | storm HOSTS | sweep HOSTS"
            );
            eprintln!("HOSTS is at least 400.");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
