// SPDX-License-Identifier: GPL-2.0

//! Twins against the rule of the kernel's client, under one SA that is slow or for a time silent.

use crate::{
    fabric::{gid, OWN},
    model::{Dice, Rig, Sm, Subnet},
    Tally,
};
use sa::{
    cache::{Address, Destination, Scope},
    client::{Command, Config},
    time::Millis,
};
use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

/// Returns for each call, given when it is made, whether the kernel's client gets an answer. That
/// has 128 requests outstanding, and sends each 11 times, a tenth of the timeout apart.
fn kernel_client(calls: &[u32], timeout: u32, latency: u32, silence: &Range<u32>) -> Vec<bool> {
    let mut free = BinaryHeap::from(vec![Reverse(0); 128]);
    let complete = |&made: &u32| {
        let sent = free.pop().unwrap().0.max(made);
        let end = sent + timeout / 10 * 11;
        let heard = (0..11)
            .map(|attempt| sent + attempt * (timeout / 10))
            .find(|time| !silence.contains(time));
        let answered = heard.map(|time| time + latency).filter(|&time| time < end);
        free.push(Reverse(answered.unwrap_or(end)));
        answered.is_some()
    };
    calls.iter().map(complete).collect()
}

/// Panics if a twin fails that the kernel's client would complete.
pub fn play(seed: u64, verbose: bool) -> Tally {
    let mut dice = Dice::new(seed);
    let timeout = dice.pick([200, 1_000, 2_000, 10_000]);
    let (latency, silence) = match dice.one_in(4) {
        true => (timeout / 10 * dice.pick([1, 2, 5, 10]), 0..0),
        false => {
            // A silence may begin just after the first window has left.
            let start = dice.pick([0, 0, 1]);
            (
                dice.pick([1, 5, timeout / 11]),
                start..start + dice.below(4 * u64::from(timeout)) as u32,
            )
        }
    };
    let mut calls = Vec::new();
    for _ in 0..=dice.below(3) {
        let time = dice.below(2 * u64::from(timeout)) as u32 * dice.pick([0, 1, 1]);
        calls.extend(std::iter::repeat_n(
            time,
            dice.pick([1, 1, 3, 40, 150, 300]),
        ));
    }
    calls.sort();
    // A hit would shorten the queue, so that later calls meet a silence that the kernel's sit out.
    let config = Config {
        twin_max_age: Millis(0),
        ..Config::DEFAULT
    };
    let mut rig = Rig::new(Subnet::new(1_000), config, seed, verbose);
    rig.log(format_args!(
        "timeout {timeout}, latency {latency}, silent {silence:?}"
    ));
    rig.run(1_000);
    rig.link.latency = Millis(latency);
    // Patient callers of the other kind may have taken the window, or the very request.
    let patient = dice.pick([0, 0, 1, 40]);
    let address = |index: usize| Address::Gid(gid(3 + index as u16));
    let mut moments: Vec<_> = calls
        .iter()
        .copied()
        .chain([0, silence.start, silence.end])
        .collect();
    moments.sort();
    moments.dedup();
    let (mut ids, mut last) = (Vec::new(), 0);
    for time in moments {
        rig.pass(time - std::mem::replace(&mut last, time));
        rig.subnet.sm = if silence.contains(&time) {
            Sm::Silent
        } else {
            Sm::Running
        };
        if time == 0 {
            (0..patient)
                .for_each(|index| _ = rig.resolve(Destination::new(address(index)), 60_000));
            rig.drain();
        }
        while calls.get(ids.len()) == Some(&time) {
            let (record, mask) = Scope::default().query(OWN, Some(address(ids.len())));
            ids.push(rig.submit(Command::Path(record, mask), timeout));
        }
    }
    assert!(
        (0..1_000).any(|_| {
            rig.run(timeout);
            rig.owners.waiting.is_empty()
        }),
        "a query never completed"
    );
    for (id, answered) in ids
        .iter()
        .zip(kernel_client(&calls, timeout, latency, &silence))
    {
        assert!(
            !answered || rig.owners.answers[id].0.is_ok(),
            "a twin failed where the kernel's client succeeds: {id:?}"
        );
        rig.note(if answered {
            "paths that the kernel's client gets"
        } else {
            "paths that it does not"
        });
    }
    rig.tally
}
