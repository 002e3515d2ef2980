// SPDX-License-Identifier: GPL-2.0

//! The query engine, on a virtual clock.

use crate::{
    fabric::{gid, path_to, port, reply, OWN, SM},
    heap::{Heap, FAILURES, HELD},
};
use sa::{
    cache::{Address, Scope},
    engine::*,
    mad::Request,
    record::*,
    time::*,
    *,
};

fn query(host: u16) -> Request {
    Scope::default().request(OWN, Some(Address::Gid(gid(host))))
}

struct Bench {
    engine: Engine<u32, Heap>,
    now: Instant,
    /// Each waiter that has completed, and how.
    ended: Vec<(u32, Result<(), Error>)>,
}

impl Bench {
    fn new(limits: Limits, seed: u64) -> Self {
        let mut engine = Engine::new(limits, Jitter::new(seed));
        engine.restart(port(SM).sa().ok());
        Self {
            engine,
            now: Instant(0),
            ended: Vec::new(),
        }
    }

    /// Starts with waiter 0, whose request has been sent.
    fn asking() -> (Self, MadSend) {
        let mut bench = Self::new(Limits::DEFAULT, 0);
        bench.submit(query(3), 0, 1_000);
        let post = bench.post();
        (bench, post)
    }

    /// Returns whether the request is shared.
    fn submit(&mut self, request: Request, waiter: u32, timeout: u32) -> bool {
        let options = RequestOptions::new(TimeLimit::Until(self.now.after(Millis(timeout))));
        self.engine
            .submit(request, waiter, options, self.now)
            .unwrap()
    }

    fn posts(&mut self) -> Vec<MadSend> {
        while let Some((waiter, error)) = self.engine.poll(self.now) {
            self.ended.push((waiter, Err(error)));
        }
        std::iter::from_fn(|| self.engine.poll_transmit(self.now)).collect()
    }

    /// Waits for a send, unless the engine goes idle first.
    fn next_post(&mut self) -> Option<MadSend> {
        loop {
            let mut posts = self.posts();
            assert!(posts.len() <= 1);
            if let Some(post) = posts.pop() {
                return Some(post);
            }
            self.now = self.engine.deadline()?.max(self.now);
        }
    }

    fn post(&mut self) -> MadSend {
        self.next_post().unwrap()
    }

    fn complete<'a>(&mut self, post: &MadSend, how: SendResult<'a>) -> NextStep<'a> {
        let verdict = self.engine.complete(post.tid, how, self.now);
        if let NextStep::Finished(finished, result) = &verdict {
            while let Some(waiter) = self.engine.next_waiter(finished) {
                self.ended.push((waiter, result.map(drop)));
            }
        }
        verdict
    }

    fn time_out(&mut self, post: &MadSend) {
        self.now = self.now.after(post.timeout);
        self.complete(post, SendResult::TimedOut);
    }

    fn answer_from(&mut self, sender: Lid, post: &MadSend, status: Status) {
        let mad = &reply(&post.request, status, &[path_to(3)]);
        self.complete(post, SendResult::Reply { sender, mad });
    }

    fn answer(&mut self, post: &MadSend, status: Status) {
        self.answer_from(post.to.lid, post, status);
    }

    fn redirect(&mut self, post: &MadSend, lid: u16) {
        let info = ClassPortInfo {
            redirect_lid: Lid(lid),
            redirect_qpn: 7,
            ..Default::default()
        };
        let mad = &reply(&post.request, Status::REDIRECT, &[info]);
        self.complete(
            post,
            SendResult::Reply {
                sender: post.to.lid,
                mad,
            },
        );
    }
}

#[test]
fn replies_may_gather_only_while_requests_queue_and_never_beyond_half_the_window() {
    for (window, slack) in [(1, 0), (2, 0), (3, 1), (32, 15)] {
        let limits = Limits {
            window,
            ..Limits::DEFAULT
        };
        let mut bench = Bench::new(limits, 0);
        for host in 0..window {
            bench.submit(query(host as u16), host, 1_000);
        }
        let posts = bench.posts();
        assert_eq!(bench.engine.slack(), 0);
        bench.submit(query(999), 999, 1_000);
        assert_eq!(bench.engine.slack(), slack);
        bench.answer(&posts[0], Status::OK);
        assert_eq!((bench.posts().len(), bench.engine.slack()), (1, 0));
    }
}

#[test]
fn ten_thousand_equal_queries_share_one_request_and_a_cancel_spares_the_others() {
    let (mut bench, post) = Bench::asking();
    assert!((1..10_000).all(|waiter| bench.submit(query(3), waiter, 1_000)));
    assert!(bench.posts().is_empty());
    assert_eq!([(); 2].map(|()| bench.engine.withdraw(5)), [true, false]);
    bench.answer(&post, Status::OK);
    assert!(bench
        .ended
        .iter()
        .copied()
        .eq((0..10_000).filter(|&n| n != 5).map(|n| (n, Ok(())))));
    assert_eq!((bench.engine.withdraw(1), HELD.get()), (false, 0));
}

#[test]
fn sets_and_deletes_are_never_shared() {
    let mut bench = Bench::new(Limits::DEFAULT, 0);
    let order = alias::Alias {
        index: 1,
        guid: Guid(0),
    }
    .register(Lid(8));
    assert_eq!(
        [0, 1].map(|waiter| bench.submit(order.clone(), waiter, 1_000)),
        [false; 2]
    );
    assert_eq!(bench.posts().len(), 2);
}

#[test]
fn the_window_bounds_requests_and_the_queue_keeps_its_order() {
    let mut bench = Bench::new(
        Limits {
            window: 2,
            ..Limits::DEFAULT
        },
        0,
    );
    for host in 3..8 {
        bench.submit(query(host), host.into(), 1_000);
    }
    let posts = bench.posts();
    assert_eq!(posts.len(), 2);
    bench.engine.withdraw(5);
    bench.answer(&posts[1], Status::OK);
    assert_eq!(bench.post().request, query(6));
}

#[test]
fn three_lost_requests_cost_no_failure_and_keep_their_tid() {
    for seed in 0..100 {
        let mut bench = Bench::new(Limits::DEFAULT, seed);
        bench.submit(query(3), 0, 1_000);
        let mut post = bench.post();
        for _ in 0..3 {
            bench.time_out(&post);
            let next = bench.post();
            assert!(next.tid == post.tid && next.timeout >= post.timeout);
            post = next;
        }
        bench.answer(&post, Status::OK);
        assert_eq!(bench.ended, [(0, Ok(()))]);
    }
}

#[test]
fn busy_is_retried_after_growing_pauses_that_differ_between_hosts() {
    let pauses = (0..20).map(|seed| {
        let mut bench = Bench::new(Limits::DEFAULT, seed);
        bench.submit(query(3), 0, 5_000);
        let [first, second, third] = [Status::BUSY, Status::BUSY, Status::OK].map(|status| {
            let post = bench.post();
            bench.answer(&post, status);
            bench.now
        });
        assert!(first < second && second.since(first) < third.since(second));
        assert_eq!(bench.ended, [(0, Ok(()))]);
        second
    });
    assert!(pauses.collect::<std::collections::BTreeSet<_>>().len() > 10);
}

#[test]
fn a_caller_whose_time_runs_out_hears_that_the_sa_was_busy() {
    let (mut bench, post) = Bench::asking();
    bench.answer(&post, Status::BUSY);
    while let Some(post) = bench.next_post() {
        bench.answer(&post, Status::BUSY);
    }
    assert_eq!(bench.ended, [(0, Err(Error::Refused(Status::BUSY)))]);
}

#[test]
fn ten_thousand_queries_to_a_silent_sa_each_time_out_once() {
    let mut bench = Bench::new(Limits::DEFAULT, 0);
    for host in 0..10_000 {
        bench.submit(query(host), host.into(), 1_000);
    }
    let posts = bench.posts();
    bench.now = Instant(999);
    assert!(bench.posts().is_empty() && bench.ended.is_empty());
    bench.now = Instant(1_000);
    assert!(bench.posts().is_empty());
    assert!(bench
        .ended
        .iter()
        .copied()
        .eq((0..10_000).map(|n| (n, Err(Error::TimedOut)))));
    posts.iter().for_each(|post| bench.time_out(post));
    assert!(bench.next_post().is_none());
    assert_eq!((bench.engine.sa_state(), HELD.get()), (SaState::Silent, 0));
}

#[test]
fn a_deadline_that_has_passed_at_submission_completes_once_and_sends_nothing() {
    let mut bench = Bench::new(Limits::DEFAULT, 0);
    bench.submit(query(3), 0, 0);
    assert!(bench.next_post().is_none());
    assert_eq!(
        (bench.engine.withdraw(0), bench.ended),
        (false, vec![(0, Err(Error::TimedOut))])
    );
}

#[test]
fn nothing_is_sent_without_an_sa() {
    let mut bench = Bench::new(Limits::DEFAULT, 0);
    bench.engine.restart(port(Lid(0)).sa().ok());
    bench.submit(query(3), 0, 1_000);
    assert!(bench.next_post().is_none());
    assert_eq!(
        (bench.engine.sa_state(), bench.ended.len()),
        (SaState::Silent, 1)
    );
}

#[test]
fn after_a_failover_waiters_go_to_the_new_sm_and_the_old_reply_counts_for_nothing() {
    let (mut bench, old) = Bench::asking();
    bench.engine.restart(port(Lid(5)).sa().ok());
    assert!(
        bench.submit(query(3), 1, 1_000),
        "a request that is to be sent anew is shared"
    );
    let new = bench.post();
    bench.answer(&old, Status::OK);
    assert_eq!(
        (new.to.lid, bench.ended.len(), bench.engine.sa_state()),
        (Lid(5), 0, SaState::Unconfirmed)
    );
    bench.answer(&new, Status::OK);
    assert_eq!(
        (bench.ended.len(), bench.engine.sa_state()),
        (2, SaState::Answering)
    );
}

#[test]
fn a_request_from_before_an_invalidation_is_neither_shared_nor_fit_to_cache() {
    let (mut bench, post) = Bench::asking();
    bench.engine.set_serial(1);
    let options = RequestOptions {
        since: 1,
        ..RequestOptions::new(TimeLimit::Until(Instant(1_000)))
    };
    assert_eq!(
        bench.engine.submit(query(3), 1, options, bench.now),
        Ok(false)
    );
    let mad = &reply(&post.request, Status::OK, &[path_to(3)]);
    let verdict = bench.complete(&post, SendResult::Reply { sender: SM, mad });
    assert!(matches!(
        verdict,
        NextStep::Finished(Finished { serial: 0, .. }, _)
    ));
    assert_eq!(bench.ended, [(0, Ok(()))]);
}

#[test]
fn a_foreign_reply_is_ignored_and_the_request_retried_at_once() {
    let (mut bench, post) = Bench::asking();
    bench.answer_from(Lid(9), &post, Status::OK);
    let again = bench.post();
    assert_eq!(
        (again.tid, bench.now, bench.ended.len()),
        (post.tid, Instant(0), 0)
    );
}

#[test]
fn endless_foreign_replies_do_not_flood_the_sa() {
    let (mut bench, post) = Bench::asking();
    bench.answer_from(Lid(9), &post, Status::OK);
    while let Some(post) = bench.next_post() {
        assert!(post.attempt < 10);
        bench.answer_from(Lid(9), &post, Status::OK);
    }
    assert_eq!(bench.ended, [(0, Err(Error::TimedOut))]);
}

#[test]
fn a_redirection_holds_for_later_requests_until_its_target_falls_silent() {
    let (mut bench, post) = Bench::asking();
    bench.redirect(&post, 9);
    let post = bench.post();
    assert_eq!((post.to.lid, post.to.qpn), (Lid(9), 7));
    bench.answer(&post, Status::OK);
    bench.submit(query(4), 1, 1_000);
    for lid in [Lid(9), Lid(9), SM] {
        let post = bench.post();
        assert_eq!(post.to.lid, lid);
        bench.time_out(&post);
    }
}

#[test]
fn a_redirection_in_circles_or_to_an_impossible_lid_fails() {
    for (lid, error) in [
        (9, Error::Refused(Status::REDIRECT)),
        (0xc000, Error::Malformed),
    ] {
        let (mut bench, post) = Bench::asking();
        bench.redirect(&post, lid);
        while let Some(post) = bench.next_post() {
            assert!(post.attempt <= 3);
            bench.redirect(&post, lid);
        }
        assert_eq!(
            (bench.engine.redirected_to(), bench.ended),
            (None, vec![(0, Err(error))])
        );
    }
}

#[test]
fn a_refusal_keeps_its_status_and_a_reply_above_the_limit_is_refused() {
    for (reply, status, error) in [
        (256, Status::DENIED, Error::Refused(Status::DENIED)),
        (255, Status::OK, Error::Oversized),
    ] {
        let (mut bench, post) = Bench::asking();
        bench.engine.limits.reply = reply;
        bench.answer(&post, status);
        assert_eq!(bench.ended, [(0, Err(error))]);
    }
}

#[test]
fn a_shared_request_is_retried_in_time_for_its_most_hurried_waiter() {
    let mut bench = Bench::new(Limits::DEFAULT, 0);
    bench.submit(query(3), 0, 60_000);
    bench.submit(query(3), 1, 500);
    assert!(bench.post().timeout < Millis(100));
}

#[test]
fn a_table_gets_a_long_timeout_for_its_most_patient_waiter() {
    let mut bench = Bench::new(Limits::DEFAULT, 0);
    bench.submit(Scope::default().request(OWN, None), 0, 100);
    bench.submit(Scope::default().request(OWN, None), 1, 20_000);
    assert!(bench.post().timeout >= Millis(5_000));
}

/// To the MAD layer, a timeout of zero means that no reply is expected.
#[test]
fn no_jitter_makes_a_timeout_zero() {
    let mut jitter = Jitter::new(0);
    assert!((0..1_000).all(|percent| jitter.shorten(Millis(20), percent) > Millis(0)));
}

#[test]
fn each_failed_allocation_refuses_cleanly_or_is_made_up_for() {
    for failure in 0..7 {
        let mut bench = Bench::new(Limits::DEFAULT, 0);
        FAILURES.set(1 << failure);
        let options = RequestOptions::new(TimeLimit::Until(Instant(1_000)));
        match bench.engine.submit(query(3), 0, options, Instant(0)) {
            Err(error) => assert_eq!(error, Error::NoMemory),
            Ok(_) => {
                let post = bench.post();
                bench.answer(&post, Status::OK);
                assert_eq!(bench.ended, [(0, Ok(()))]);
            }
        }
        assert_eq!((FAILURES.get(), HELD.get()), (0, 0));
    }
}
