// SPDX-License-Identifier: GPL-2.0

//! Which changes of the SA's state are logged.

use crate::fabric::{port, SM};
use sa::{
    engine::{SaState, SaState::*, SaStateChange as Change, SaStateLog},
    port::Snapshot,
    time::Instant,
    Lid,
};

fn down() -> Snapshot {
    Snapshot {
        active: false,
        ..port(SM)
    }
}

fn lines(steps: &[(SaState, Snapshot)]) -> Vec<Change> {
    let mut log = SaStateLog::default();
    let review = |(sa_state, port): &(_, _)| log.review(*sa_state, port, || Instant(0));
    steps.iter().filter_map(review).collect()
}

#[test]
fn a_port_that_comes_up_and_gets_answers_logs_nothing() {
    let up = [Unconfirmed, Answering, Unconfirmed, Answering].map(|sa_state| (sa_state, port(SM)));
    assert_eq!(lines(&[&[(Silent, down())], &up[..]].concat()), []);
}

#[test]
fn a_silence_and_its_end_are_logged_once_whatever_events_come_between() {
    let contacts = [Silent, Silent, Unconfirmed, Silent, Answering, Answering];
    assert_eq!(
        lines(&contacts.map(|sa_state| (sa_state, port(SM)))),
        [Change::Silent(SM), Change::Answering(SM)]
    );
}

#[test]
fn each_new_cause_is_logged() {
    let steps = [
        (Answering, port(SM)),
        (Silent, down()),
        (Silent, port(Lid(0))),
        (Silent, port(SM)),
        (Answering, port(Lid(99))),
    ];
    let expected = [
        Change::PortDown,
        Change::NoSubnetManager,
        Change::Silent(SM),
        Change::Answering(Lid(99)),
    ];
    assert_eq!(lines(&steps), expected);
}

#[test]
fn an_sa_that_comes_and_goes_costs_ten_lines_a_minute_and_its_last_state_is_told() {
    let mut log = SaStateLog::default();
    let mut review = |sa_state, ms| log.review(sa_state, &port(SM), || Instant(ms));
    let flaps = (0..60_000).filter_map(|ms| review([Silent, Answering][ms as usize % 2], ms));
    assert_eq!(flaps.count(), 10);
    assert_eq!(review(Silent, 59_999), None);
    assert_eq!(review(Silent, 60_000), Some(Change::Silent(SM)));
}
