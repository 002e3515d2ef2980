// SPDX-License-Identifier: GPL-2.0

//! A port's worker. It carries MADs and orders to the state machine, and does what that asks for.
//! It decides nothing, and it alone runs callbacks: those of the kernel's client too.

use crate::{
    ah::Ah,
    errno,
    host::{gid_at, Host, PortRef},
    memory::now,
    port::{Machine, Port},
    queue::Listener,
    records::{member_from_c, member_to_c},
    requests::Requests,
    stats::Counter,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use rdma::{
    alloc::NOIO_NORETRY,
    multicast::{self, News},
    worker::{yield_now, Job, Wake},
};
use sa::{
    client::{Action, Event, Id, JoinNews},
    record::{Mask, McMemberRecord},
    time::{Instant, Millis},
    Gid,
};

/// How long a run goes on before other work on the CPU has its turn.
const SLICE: Millis = Millis(4);
/// How many replies, Reports, orders and actions are taken in turn.
const BATCH: usize = 16;
/// For how long replies may gather. The timer rounds that up to a tick.
const GATHERING: Millis = Millis(1);
/// For how long a busy worker takes the base GID on trust.
const GID_CHECK_PERIOD: Millis = Millis(100);

/// Says which membership ib_core has news of.
struct JoinWaker(Arc<Port>, Id);

impl Wake for JoinWaker {
    fn wake(&self) {
        self.0.queue.note_joined(self.1);
        self.0.wake();
    }
}

pub(crate) struct PortWorker {
    /// Leaving waits for ib_core's callback, so these are not under the machine's lock.
    joins: RBTree<Id, multicast::Join>,
    next_gid_check: Instant,
    requests: Requests,
    port: Arc<Port>,
    link: PortRef,
}

impl Job for PortWorker {
    fn run(&mut self) -> Option<u32> {
        let (port, link) = (self.port.clone(), self.link.clone());
        let link = link.port()?;
        let has_other_work = port.worker.take_wakeup();
        if port.queue.is_closed() {
            while self.requests.serve_next(&port).is_some() {
                yield_now();
            }
            self.requests.extend_wait(None);
            drain(&port, link);
            return None;
        }
        self.check_base_gid(link);
        // A caller who is served from the cache asks again at once. If this run is still going on
        // by then, the next one has to be queued across CPUs, which takes longer than the query.
        if !has_other_work && self.requests.serve_from_cache(&port, BATCH) {
            return None;
        }
        let end = now().after(SLICE);
        let mut flowing = false;
        loop {
            let mut busy = (0..BATCH).all(|_| self.requests.serve_next(&port).is_some());
            busy |= (0..BATCH).all(|_| self.abort_next(link));
            busy |= (0..BATCH).all(|_| self.take_join_news());
            busy |= port.drive(|machine| take_input(&port, machine, &mut flowing))?;
            busy |= (0..BATCH).all(|_| self.act(link));
            let busy_still = busy && now() < end;
            if !busy_still {
                let oldest = port.drive(|machine| rest(&port, machine, busy, flowing))?;
                let review = self.requests.extend_wait(oldest)?;
                port.drive(|machine| port.poll_by(machine, review.min(machine.polled_by)));
                return None;
            }
            yield_now();
        }
    }
}

/// Hands the client a batch of each kind of input. Returns whether there may be more.
fn take_input(port: &Port, machine: &mut Machine, flowing: &mut bool) -> bool {
    machine.polled_by = Instant(0);
    let Machine {
        client, transport, ..
    } = machine;
    let replies = (0..BATCH).take_while(|_| transport.receive_reply(client));
    let replies = replies.count();
    *flowing |= replies > 0;
    let probes = (0..BATCH).all(|_| transport.receive_probe(client));
    let reports = (0..BATCH).all(|_| transport.receive_report(client));
    (0..BATCH).all(|_| port.start_next(machine)) || probes || reports || replies == BATCH
}

/// Ends a run, and sets the time of the next. Returns when the oldest request of the local service
/// was made.
///
/// While replies flow they are left to gather, since a wake-up costs more than a reply.
fn rest(port: &Port, machine: &mut Machine, busy: bool, flowing: bool) -> Option<Instant> {
    let slack = if flowing { machine.client.slack() } else { 0 };
    machine.transport.set_slack(slack);
    let deadlines = [
        busy.then_some(Instant(0)),
        (slack > 0).then(|| now().after(GATHERING)),
        machine.client.deadline(),
        machine.reread,
    ];
    let due = deadlines.into_iter().flatten().min();
    port.poll_by(machine, due.unwrap_or(Instant::NEVER));
    machine.client.oldest_local_request()
}

/// Tells every caller and every owner of a handle that the adapter is going away.
fn drain(port: &Port, link: rdma::Port<'_>) {
    while let Some((caller, error)) = port.queue.next_left() {
        caller.complete(link, Err(error));
        yield_now();
    }
    while let Some(id) = port.queue.any_owner() {
        port.queue.tell(id, |listener| listener.fail(ENODEV));
        port.queue.end_owner(id);
        yield_now();
    }
    port.drained.open();
}

impl PortWorker {
    pub(crate) fn new(port: Arc<Port>, link: PortRef, requests: Requests) -> Self {
        Self {
            joins: RBTree::new(),
            next_gid_check: now(),
            requests,
            port,
            link,
        }
    }

    /// ib_core tells its clients nothing of a new subnet prefix.
    fn check_base_gid(&mut self, link: rdma::Port<'_>) {
        if now() >= self.next_gid_check {
            self.next_gid_check = now().after(GID_CHECK_PERIOD);
            let known = self.port.cache.state().snapshot;
            if known.active && ![Gid::ZERO, known.base_gid].contains(&gid_at(link, 0)) {
                self.port.read(link, false);
            }
        }
    }

    /// Ends a query that was cancelled or could not start, and returns whether there was one.
    fn abort_next(&self, link: rdma::Port<'_>) -> bool {
        let Some((id, caller, error)) = self.port.queue.next_aborted() else {
            return false;
        };
        self.port.drive(|machine| machine.client.cancel(id, now()));
        (self.port.cache.stats).add(Counter::Cancelled, (error == EINTR).into());
        caller.complete(link, Err(error));
        true
    }

    /// Passes on what ib_core says of a membership, and returns whether it said anything.
    fn take_join_news(&self) -> bool {
        let pass_on = |(&id, join): (&Id, &multicast::Join)| {
            let news = join.take_news().map(|news| match news {
                News::Joined(group) => JoinNews::Joined(member_from_c(&group)),
                News::Mismatch(group) => JoinNews::Mismatch(member_from_c(&group)),
                News::Failed(error) => JoinNews::Failed(errno::to_join_error(error)),
            });
            news.inspect(|&news| self.handle(Event::Joined(id, news)));
        };
        match self.port.queue.next_joined() {
            Some(Some(id)) => {
                (self.joins.get(&id).into_iter()).for_each(|join| pass_on((&id, join)))
            }
            Some(None) => self.joins.iter().for_each(pass_on),
            None => return false,
        }
        true
    }

    fn handle(&self, event: Event<'_>) {
        self.port
            .drive(|machine| machine.client.handle(event, now()));
    }

    /// Does the next thing that the client wants done, and returns whether there was one.
    fn act(&mut self, link: rdma::Port<'_>) -> bool {
        let action = self.port.drive(|machine| {
            machine.transmit();
            match machine.reread {
                Some(due) if due <= now() => Some(Action::ReadPort),
                _ => machine.client.poll(now()),
            }
        });
        action
            .flatten()
            .map(|action| self.carry_out(link, action))
            .is_some()
    }

    fn carry_out(&mut self, link: rdma::Port<'_>, action: Action<Host>) {
        let queue = &self.port.queue;
        match action {
            Action::Continue => {}
            Action::ReadPort => self.port.read(link, false),
            Action::Probe(probe) => {
                (self.port).drive(|machine| machine.transport.probe(&mut machine.client, &probe));
            }
            Action::Reply(sequence, disposition) => {
                self.requests.replier.reply(sequence, &disposition)
            }
            Action::Complete(id, answer) => {
                if let Some(caller) = queue.complete(id) {
                    caller.complete(link, answer.map_err(errno::of_failure));
                }
            }
            Action::Watch(id, news) => queue.tell(id, |listener| {
                let ah = (news.map_err(errno::of_failure))
                    .and_then(|(resolution, index)| Ah::of_path(link, &resolution, Some(index)));
                match (listener, ah) {
                    (Listener::Watch(callback), Ok(ah)) => callback(Ok(&ah)),
                    (listener, ah) => listener.fail(ah.err().unwrap_or(EINVAL)),
                }
            }),
            Action::Notice(id, news) => queue.tell(id, |listener| {
                if let Listener::Subscription(callback) = listener {
                    callback(news.as_ref().map_err(|&failure| errno::of_failure(failure)));
                }
            }),
            Action::Membership(id, news) => queue.tell(id, |listener| {
                let joined = (news.map_err(errno::of_join_error))
                    .and_then(|(group, index)| Ok((group, Ah::of_group(link, &group, index)?)));
                match (listener, joined) {
                    (Listener::Membership(callback), Ok((group, ah))) => {
                        callback(Ok((&group, &ah)))
                    }
                    (listener, joined) => listener.fail(joined.err().unwrap_or(EINVAL)),
                }
            }),
            Action::Join(id, record, mask) => {
                if let Err(error) = self.join(id, &record, mask) {
                    self.handle(Event::Joined(
                        id,
                        JoinNews::Failed(errno::to_join_error(error)),
                    ));
                }
            }
            Action::Leave(id) => drop(self.joins.remove(&id)),
        }
    }

    fn join(&mut self, id: Id, record: &McMemberRecord, mask: Mask) -> Result {
        let room = RBTreeNodeReservation::new(NOIO_NORETRY)?;
        let waker = Arc::new(JoinWaker(self.port.clone(), id), NOIO_NORETRY)?;
        let PortRef { device, number } = &self.link;
        let join = multicast::Join::new(device, *number, member_to_c(record), mask.0, waker)?;
        self.joins.insert(room.into_node(id, join));
        Ok(())
    }
}
