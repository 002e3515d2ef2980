// SPDX-License-Identifier: GPL-2.0

//! A port's worker: it alone drives the engine, the MAD agents and every callback.

mod listener;
mod transport;

use crate::{
    ffi,
    memory::{jitter, now, Slab},
    port::{Knowledge, Local, Port, Sa},
    query::{Heard, Job, QueryId},
    stats::Counter,
};
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};
use listener::Listener;
use rdma::{
    client::Attached,
    mad::{Event, Received},
    worker::{self, yield_now},
};
use sa::{
    cache::{Owner, Question},
    engine::{Action, Completion, Engine, Finished, Setback, Verdict},
    mad::Reply,
    port::Snapshot,
    time::{Instant, Millis},
    Gid, Lid,
};
use transport::Transport;

/// How many queries, and how many replies, one run takes before the others have their turn.
const BATCH: usize = 64;
/// For how long replies may gather. The timer rounds that up to a tick.
const GATHERING: Millis = Millis(1);
/// How often answers that are too old for any use are freed.
const SWEEP_PERIOD: Millis = Millis(30_000);
/// For how long a busy worker takes the base GID on trust.
const GID_CHECK_PERIOD: Millis = Millis(100);

pub(crate) struct Dispatcher {
    desk: KBox<Desk>,
    number: u32,
    port: Arc<Port>,
    device: Attached,
}

/// What a run changes.
struct Desk {
    engine: Engine<QueryId, Slab>,
    jobs: RBTree<QueryId, Job>,
    transport: Transport,
    listener: Option<Listener>,
    /// Lags behind the port's, so that an answer is stamped with the epoch that it was asked in.
    snapshot: Snapshot,
    next_sweep: Instant,
    next_gid_check: Instant,
}

impl Dispatcher {
    pub(crate) fn new(device: &Attached, link: rdma::Port<'_>, port: &Arc<Port>) -> Result<Self> {
        let desk = Desk {
            engine: Engine::new(ffi::params::limits(), jitter()),
            jobs: RBTree::new(),
            transport: Transport::new(device, link, port)?,
            listener: Listener::new(device, link, port)?,
            snapshot: Snapshot::default(),
            next_sweep: now().after(SWEEP_PERIOD),
            next_gid_check: now(),
        };
        let desk = KBox::new(desk, GFP_KERNEL)?;
        Ok(Self {
            desk,
            number: link.number(),
            port: port.clone(),
            device: device.clone(),
        })
    }
}

impl worker::Job for Dispatcher {
    fn run(&mut self) -> Option<u32> {
        let sa = Sa {
            link: self.device.port(self.number).ok()?,
            port: self.port.clone(),
        };
        if sa.port.inbox.is_closed() {
            self.desk.close(&sa);
            return None;
        }
        self.desk.run(&sa).map(|due| due.since(now()).0)
    }
}

impl Desk {
    /// Runs `f` on the port as the worker knows it.
    fn at<R>(&mut self, sa: &Sa<'_>, f: impl FnOnce(&mut Self, Local<'_, '_>) -> R) -> R {
        let (snapshot, knowledge) = (&{ self.snapshot }, &sa.port.knowledge());
        f(
            self,
            Local {
                link: sa.link,
                port: &sa.port,
                snapshot,
                knowledge,
            },
        )
    }

    fn run(&mut self, sa: &Sa<'_>) -> Option<Instant> {
        self.engine.limits = ffi::params::limits();
        self.check_base_gid(sa);
        self.follow_port(sa);
        let mut busy = (0..BATCH).all(|_| self.take_cancellation(sa));
        busy |= (0..BATCH).all(|_| self.take_query(sa));
        let replies = (0..BATCH).take_while(|_| self.take_reply(sa)).count();
        busy |= replies == BATCH;
        self.at(sa, |desk, at| {
            while let Some(action) = desk.engine.poll(now()) {
                desk.act(at, action);
            }
            let redirected = desk.engine.redirected_to();
            let deadlines = [
                busy.then(now),
                desk.gather_replies(replies > 0),
                desk.engine.deadline(),
                desk.listener
                    .as_mut()
                    .and_then(|listener| listener.run(at, redirected)),
                desk.publish_contact(at),
                at.do_chores(),
                at.review_roster(),
                Some(desk.sweep(at)),
            ];
            deadlines.into_iter().flatten().min()
        })
    }

    /// Lets replies gather while they flow, since a wake-up costs more than a reply. Returns when
    /// to take those that have not filled a batch.
    fn gather_replies(&mut self, flowing: bool) -> Option<Instant> {
        let slack = if flowing { self.engine.slack() } else { 0 };
        self.transport.set_slack(slack);
        (slack > 0).then(|| now().after(GATHERING))
    }

    /// ib_core tells its clients nothing of a new subnet prefix.
    fn check_base_gid(&mut self, sa: &Sa<'_>) {
        if self.snapshot.active && now() >= self.next_gid_check {
            self.next_gid_check = now().after(GID_CHECK_PERIOD);
            if ![Gid::ZERO, sa.snapshot().base_gid].contains(&sa.gid(0)) {
                sa.refresh();
            }
        }
    }

    /// Catches up with port events and invalidations.
    fn follow_port(&mut self, sa: &Sa<'_>) {
        self.engine.set_generation(sa.port.paths.generation());
        let snapshot = sa.snapshot();
        if snapshot.epoch == self.snapshot.epoch {
            return;
        }
        self.snapshot = snapshot;
        let address = snapshot.sa();
        self.engine.restart(address.ok());
        self.transport.reset();
        self.listener.iter_mut().for_each(Listener::reset);
        sa.port
            .chores
            .lock()
            .reset(address.is_ok() && !sa.link.is_opa());
        sa.port.stir();
        self.at(sa, |desk, at| {
            desk.publish_contact(at);
            // Without an SM they wait on, since the next event often brings one.
            if address == Err(sa::Error::PortDown) {
                while let Some(id) = desk.engine.withdraw_any() {
                    desk.advance(at, id, Some(Err(sa::Error::PortDown)));
                }
            }
        });
    }

    fn publish_contact(&self, at: Local<'_, '_>) -> Option<Instant> {
        let before = at.port.knowledge();
        let after = Knowledge {
            epoch: self.snapshot.epoch,
            contact: Some(self.engine.contact()),
            ..before
        };
        (after != before && !at.publish(after)).then(|| now().after(Millis(100)))
    }

    fn sweep(&mut self, at: Local<'_, '_>) -> Instant {
        if now() >= self.next_sweep {
            at.sweep();
            self.next_sweep = now().after(SWEEP_PERIOD);
        }
        self.next_sweep
    }

    fn take_cancellation(&mut self, sa: &Sa<'_>) -> bool {
        let Some((id, unseen)) = sa.port.inbox.next_cancelled() else {
            return false;
        };
        unseen.and_then(|node| self.jobs.insert(node));
        if let Some(ticket) = self.jobs.get(&id).and_then(|job| job.ticket) {
            self.engine.withdraw(ticket);
        }
        self.at(sa, |desk, at| desk.finish(at, id, None));
        true
    }

    fn take_query(&mut self, sa: &Sa<'_>) -> bool {
        let Some((id, node)) = sa.port.inbox.next_fresh() else {
            return false;
        };
        self.jobs.insert(node);
        // The caller may be reacting to an event that came since this run began.
        self.follow_port(sa);
        self.at(sa, |desk, at| desk.advance(at, id, None));
        true
    }

    /// Lets a conversation go on, until it waits for a reply or is over.
    fn advance(&mut self, at: Local<'_, '_>, id: QueryId, mut heard: Heard<'_>) {
        let Some(job) = self.jobs.get_mut(&id) else {
            return;
        };
        job.ticket = None;
        while let Some(request) = job.errand.advance(at, heard) {
            let submitted = at
                .snapshot
                .sa()
                .and_then(|_| self.engine.submit(request, id, now(), job.deadline));
            match submitted {
                Ok((ticket, shared)) => {
                    at.port.stats.add(Counter::Shared, shared.into());
                    job.ticket = Some(ticket);
                    return;
                }
                Err(error) => heard = Some(Err(error)),
            }
        }
        self.finish(at, id, None);
    }

    fn finish(&mut self, at: Local<'_, '_>, id: QueryId, overruled: Option<sa::Error>) {
        let cancelled = at.port.inbox.retire(id);
        at.port.stats.add(Counter::Cancelled, cancelled.into());
        if let Some(Job {
            mut errand, over, ..
        }) = self.jobs.remove(&id)
        {
            errand.deliver(at, cancelled.then_some(sa::Error::Cancelled).or(overruled));
            // Even its destructor is the caller's code, whose module may go once the latch opens.
            drop(errand);
            over.inspect(|latch| latch.open());
        }
        yield_now();
    }

    fn act(&mut self, at: Local<'_, '_>, action: Action<QueryId>) {
        match action {
            Action::Expire(id, error) => {
                at.port.stats.count(Counter::Expired);
                self.advance(at, id, Some(Err(error)));
            }
            Action::Post(post) => {
                at.port.stats.count(if post.attempt == 0 {
                    Counter::Requests
                } else {
                    Counter::Retries
                });
                ffi::trace::request(at.link, &post);
                if let Err(error) = self.transport.post(at, &post) {
                    self.complete(at, post.tid, failure(error), 0);
                }
            }
        }
    }

    fn take_reply(&mut self, sa: &Sa<'_>) -> bool {
        let Some(event) = self.transport.next_event() else {
            return false;
        };
        if let Event::Ended {
            tag,
            reply,
            elapsed,
        } = event
        {
            let (mut spare, limit) = (KVVec::new(), self.engine.limits.reply);
            let how = match &reply {
                Ok(received) => match received.joined(&mut spare, limit) {
                    Ok(mad) => Completion::Reply {
                        sender: sender(received),
                        mad,
                    },
                    Err(error) => failure(error),
                },
                Err(error) => failure(*error),
            };
            let elapsed = elapsed.as_micros_ceil().try_into().unwrap_or(u32::MAX);
            self.follow_port(sa);
            self.at(sa, |desk, at| desk.complete(at, tag, how, elapsed));
        }
        true
    }

    fn complete(&mut self, at: Local<'_, '_>, tid: u32, how: Completion<'_>, elapsed_us: u32) {
        match self.engine.complete(tid, how, now()) {
            Verdict::Obsolete => {}
            Verdict::Retry(setback) => {
                at.port.stats.count(match setback {
                    Setback::TimedOut => Counter::Timeouts,
                    Setback::Busy => Counter::Busy,
                    Setback::Redirected => Counter::Redirects,
                    Setback::Foreign => Counter::Foreign,
                    Setback::Failed => Counter::SendErrors,
                });
            }
            Verdict::Finished(finished, outcome) => {
                let outcome = Self::remember(at, &finished, outcome);
                at.port.stats.count(Counter::Replies);
                at.port.stats.round_trip(elapsed_us);
                if matches!(outcome, Err(sa::Error::Malformed | sa::Error::Oversized)) {
                    at.port.stats.count(Counter::Malformed);
                }
                ffi::trace::reply(at.link, tid, outcome.err(), elapsed_us);
                while let Some(id) = self.engine.next_waiter(&finished) {
                    self.advance(at, id, Some(outcome));
                }
            }
        }
    }

    /// Caches the answer to a question about a path, and refuses one that does not fit it.
    fn remember<'a>(
        at: Local<'_, '_>,
        finished: &Finished,
        outcome: Result<Reply<'a>, sa::Error>,
    ) -> Result<Reply<'a>, sa::Error> {
        let Some(question) = Question::of(&finished.request) else {
            return outcome;
        };
        let answer = outcome.and_then(|reply| question.answer_in(&reply));
        // Without memory, the next caller asks again.
        let _ = at.store_path(finished.generation, question, answer, Owner::UNASKED);
        answer.and(outcome)
    }

    fn close(&mut self, sa: &Sa<'_>) {
        while let Some((_, node)) = sa.port.inbox.next_fresh() {
            self.jobs.insert(node);
        }
        self.at(sa, |desk, at| {
            while let Some(id) = desk.jobs.cursor_front().map(|cursor| *cursor.current().0) {
                desk.finish(at, id, Some(sa::Error::Removed));
            }
        });
        sa.port.roster.close();
        sa.port.inbox.drained.open();
    }
}

fn failure(error: Error) -> Completion<'static> {
    match error {
        rdma::errno::ETIMEDOUT => Completion::TimedOut,
        ENOMEM => Completion::Failed(sa::Error::NoMemory),
        _ => Completion::Failed(sa::Error::Transport),
    }
}

fn sender(received: &Received) -> Lid {
    Lid(received.slid().try_into().unwrap_or(0))
}
