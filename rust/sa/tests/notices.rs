// SPDX-License-Identifier: GPL-2.0

//! Reports and subscriptions.

use crate::fabric::{gid, SM};
use sa::{
    mad::{Method, Request},
    notice::*,
    record::*,
    time::*,
    *,
};
use zerocopy::IntoBytes;

fn notice(trap: u16) -> Notice {
    let mut details = [0; 54];
    details[6..22].copy_from_slice(&gid(3).to_bytes());
    Notice {
        is_generic: true,
        severity: 3,
        producer: 4,
        trap: Trap(trap),
        issuer_lid: SM,
        toggle_count: 0,
        details,
        issuer_gid: gid(1),
    }
}

fn report_mad(tid: u64, trap: u16) -> Vec<u8> {
    let request = Request::new(Method::REPORT, &notice(trap), Mask::NONE);
    [request.header(tid).as_bytes(), request.data()].concat()
}

fn admit(gate: &mut ReportFilter, tid: u64, trap: u16, now: u64) -> Admission {
    gate.admit(
        &Report::parse(&report_mad(tid, trap)).unwrap(),
        SM,
        &[SM],
        Instant(now),
    )
}

#[test]
fn the_cache_acts_on_generic_traps_64_65_68_and_69() {
    use Outdated::*;
    let outdated = [64, 65, 66, 68, 69].map(|trap| Outdated::by(&notice(trap)));
    assert_eq!(
        outdated,
        [
            Some(Came(gid(3))),
            Some(Went(gid(3))),
            None,
            Some(Everything),
            Some(Everything)
        ]
    );
    assert!(CACHE_TRAPS.iter().all(|trap| Outdated::by(&Notice {
        is_generic: false,
        ..notice(trap.0)
    })
    .is_none()));
}

#[test]
fn a_truncated_report_is_malformed() {
    assert_eq!(
        Report::parse(&report_mad(1, 64)[..135]).err(),
        Some(Error::Malformed)
    );
}

#[test]
fn a_repeated_report_is_a_duplicate_but_a_reused_tid_is_not() {
    let mut gate = ReportFilter::new();
    let verdicts =
        [(64, 0), (64, 1), (65, 2), (64, 60_000)].map(|(trap, now)| admit(&mut gate, 1, trap, now));
    assert_eq!(
        verdicts,
        [
            Admission::Fresh,
            Admission::Duplicate,
            Admission::Fresh,
            Admission::Fresh
        ]
    );
}

#[test]
fn a_flood_of_notices_becomes_one_invalidation_a_period() {
    let mut gate = ReportFilter::new();
    assert_eq!(
        (0..2_000)
            .filter(|&tid| admit(&mut gate, tid, 64, 5) == Admission::Fresh)
            .count(),
        ReportFilter::LIMIT
    );
    assert_eq!(gate.deadline(), Some(Instant(1_005)));
    assert_eq!(
        [1_004, 1_005, 1_005].map(|now| gate.take_overflow(Instant(now))),
        [false, true, false]
    );
    assert_eq!(admit(&mut gate, 2_000, 64, 1_005), Admission::Fresh);
}

const SUBSCRIBE: InformRequest = InformRequest {
    trap: Trap::PORT_WENT,
    subscribe: true,
};
const UNSUBSCRIBE: InformRequest = InformRequest {
    subscribe: false,
    ..SUBSCRIBE
};

fn wanting() -> Subscriptions {
    let mut subscriptions = Subscriptions::new(Jitter::new(0));
    subscriptions.add(SUBSCRIBE.trap).unwrap();
    subscriptions.reset(true, Instant(0));
    subscriptions
}

/// Answers up to 20 orders with `outcome`, and returns them.
fn settle(subscriptions: &mut Subscriptions, outcome: Result<(), Error>) -> Vec<InformRequest> {
    let next = || {
        let now = subscriptions.deadline()?;
        let order = subscriptions.poll(now).unwrap();
        subscriptions.complete(order, outcome, now);
        Some(order)
    };
    std::iter::from_fn(next).take(20).collect()
}

#[test]
fn users_share_one_subscription_and_the_last_to_leave_ends_it() {
    let mut subscriptions = wanting();
    subscriptions.add(SUBSCRIBE.trap).unwrap();
    assert_eq!(settle(&mut subscriptions, Ok(())), [SUBSCRIBE]);
    for orders in [&[][..], &[UNSUBSCRIBE]] {
        subscriptions.remove(SUBSCRIBE.trap);
        assert_eq!(settle(&mut subscriptions, Ok(())), orders);
    }
    assert!(subscriptions.is_settled());
}

#[test]
fn a_reregister_while_the_port_is_down_resubscribes_once_it_is_active() {
    let mut subscriptions = wanting();
    settle(&mut subscriptions, Ok(()));
    for (online, orders) in [(false, &[][..]), (false, &[]), (true, &[SUBSCRIBE])] {
        subscriptions.reset(online, Instant(10));
        assert_eq!(settle(&mut subscriptions, Ok(())), orders);
    }
    assert_eq!(subscriptions.status(SUBSCRIBE.trap), Some(Ok(())));
}

#[test]
fn a_success_from_before_a_reset_does_not_count() {
    let mut subscriptions = wanting();
    let order = subscriptions.poll(Instant(500)).unwrap();
    subscriptions.reset(true, Instant(501));
    subscriptions.complete(order, Ok(()), Instant(502));
    assert_eq!(settle(&mut subscriptions, Ok(())), [SUBSCRIBE]);
}

#[test]
fn refusals_end_the_attempts_but_silence_and_busy_do_not() {
    let attempts = |error| settle(&mut wanting(), Err(error)).len();
    assert_eq!(
        [
            Error::Refused(Status::REQUEST_INVALID),
            Error::TimedOut,
            Error::Refused(Status::BUSY)
        ]
        .map(attempts),
        [6, 20, 20]
    );
}

#[test]
fn an_unanswered_subscription_is_removed_all_the_same() {
    let mut subscriptions = wanting();
    settle(&mut subscriptions, Err(Error::TimedOut));
    subscriptions.clear();
    assert_eq!(
        settle(&mut subscriptions, Err(Error::TimedOut)),
        [UNSUBSCRIBE]
    );
}

#[test]
fn a_port_subscribes_to_a_limited_number_of_traps() {
    let mut subscriptions = Subscriptions::new(Jitter::new(0));
    assert_eq!(
        (0..100)
            .filter(|&trap| subscriptions.add(Trap(trap)).is_ok())
            .count(),
        Subscriptions::LIMIT
    );
}
