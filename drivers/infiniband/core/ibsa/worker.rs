// SPDX-License-Identifier: GPL-2.0

//! A port's worker. It feeds MADs and pending commands to the state machine, and carries out the
//! machine's actions. It takes no decisions. Only the worker runs callbacks, including those of
//! ib_sa's callers.

use crate::{
    ah::Ah,
    errno,
    host::{gid_at, Host, PortRef},
    ls_requests::LsRequests,
    memory::now,
    port::{Machine, Port},
    queue::HandleCallback,
    records::{member_from_c, member_to_c},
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
    client::{Action, Event, Id, JoinResult},
    record::{Mask, McMemberRecord},
    time::{Instant, Millis},
    Gid,
};

/// How long a run may last before the worker requeues itself.
const SLICE: Millis = Millis(4);
/// How many items of one kind (replies, Reports, commands, actions) are handled before the next
/// kind.
const BATCH: usize = 16;
/// How long replies may accumulate without a wake-up. The timer rounds this up to a tick.
const GATHERING: Millis = Millis(1);
/// How often a busy worker checks whether the base GID has changed.
const GID_CHECK_PERIOD: Millis = Millis(100);

/// Wakes the worker, and notes for which membership ib_core has a result.
struct JoinWaker(Arc<Port>, Id);

impl Wake for JoinWaker {
    fn wake(&self) {
        self.0.queue.note_joined(self.1);
        self.0.wake();
    }
}

pub(crate) struct PortWorker {
    /// Kept outside the machine's lock, because leaving a group waits for ib_core's callback.
    joins: RBTree<Id, multicast::Join>,
    next_gid_check: Instant,
    requests: LsRequests,
    port: Arc<Port>,
    port_ref: PortRef,
}

impl Job for PortWorker {
    fn run(&mut self) -> Option<u32> {
        let port = self.port.clone();
        let port_ref = self.port_ref.clone();
        let ib_port = port_ref.port()?;
        let has_other_work = port.worker.take_wakeup();
        if port.queue.is_closed() {
            while self.requests.serve_next(&port).is_some() {
                yield_now();
            }
            self.requests.extend_wait(None);
            drain(&port, ib_port);
            return None;
        }
        self.check_base_gid(ib_port);
        // Return early if the run was only for cache hits. A caller that gets a hit often asks
        // again at once. If this run is still going on by then, the next run is queued across CPUs,
        // which takes longer than the query.
        if !has_other_work && self.requests.serve_from_cache(&port, BATCH) {
            return None;
        }
        let end = now().after(SLICE);
        let mut flowing = false;
        loop {
            let mut busy = (0..BATCH).all(|_| self.requests.serve_next(&port).is_some());
            busy |= (0..BATCH).all(|_| self.abort_next(ib_port));
            busy |= (0..BATCH).all(|_| self.take_join_news());
            busy |= port.with_machine(|machine| take_input(&port, machine, &mut flowing))?;
            busy |= (0..BATCH).all(|_| self.act(ib_port));
            let busy_still = busy && now() < end;
            if !busy_still {
                let oldest = port.with_machine(|machine| end_run(&port, machine, busy, flowing))?;
                let review = self.requests.extend_wait(oldest)?;
                port.with_machine(|machine| port.poll_by(machine, review.min(machine.polled_by)));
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

/// Ends a run, and sets the time of the next. Returns the arrival time of the oldest local service
/// request.
///
/// While replies keep arriving, they are batched, since a wake-up costs more than handling a reply.
fn end_run(port: &Port, machine: &mut Machine, busy: bool, flowing: bool) -> Option<Instant> {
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
fn drain(port: &Port, ib_port: rdma::Port<'_>) {
    while let Some((owner, error)) = port.queue.next_remaining() {
        owner.complete(ib_port, Err(error));
        yield_now();
    }
    while let Some(id) = port.queue.any_owner() {
        port.queue
            .with_callback(id, |callback| callback.fail(ENODEV));
        port.queue.end_owner(id);
        yield_now();
    }
    port.drained.open();
}

impl PortWorker {
    pub(crate) fn new(port: Arc<Port>, port_ref: PortRef, requests: LsRequests) -> Self {
        Self {
            joins: RBTree::new(),
            next_gid_check: now(),
            requests,
            port,
            port_ref,
        }
    }

    /// Polls the base GID, because ib_core does not tell its clients of a new subnet prefix.
    fn check_base_gid(&mut self, ib_port: rdma::Port<'_>) {
        if now() >= self.next_gid_check {
            self.next_gid_check = now().after(GID_CHECK_PERIOD);
            let known = self.port.cache.state().snapshot;
            if known.active && ![Gid::ZERO, known.base_gid].contains(&gid_at(ib_port, 0)) {
                self.port.refresh(ib_port, false);
            }
        }
    }

    /// Completes a query that was cancelled or could not start. Returns whether there was such a
    /// query.
    fn abort_next(&self, ib_port: rdma::Port<'_>) -> bool {
        let Some((id, owner, error)) = self.port.queue.next_aborted() else {
            return false;
        };
        self.port
            .with_machine(|machine| machine.client.cancel(id, now()));
        (self.port.cache.stats).add(Counter::Cancelled, (error == EINTR).into());
        owner.complete(ib_port, Err(error));
        true
    }

    /// Passes the result of a multicast join to the client. Returns whether any was noted.
    fn take_join_news(&self) -> bool {
        let pass_on = |(&id, join): (&Id, &multicast::Join)| {
            let news = join.take_news().map(|news| match news {
                News::Joined(group) => JoinResult::Joined(member_from_c(&group)),
                News::Mismatch(group) => JoinResult::Mismatch(member_from_c(&group)),
                News::Failed(error) => JoinResult::Failed(errno::to_join_error(error)),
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
            .with_machine(|machine| machine.client.handle(event, now()));
    }

    /// Carries out the client's next action. Returns whether there was an action.
    fn act(&mut self, ib_port: rdma::Port<'_>) -> bool {
        let action = self.port.with_machine(|machine| {
            machine.transmit();
            match machine.reread {
                Some(due) if due <= now() => Some(Action::ReadPort),
                _ => machine.client.poll(now()),
            }
        });
        action
            .flatten()
            .map(|action| self.carry_out(ib_port, action))
            .is_some()
    }

    fn carry_out(&mut self, ib_port: rdma::Port<'_>, action: Action<Host>) {
        let queue = &self.port.queue;
        match action {
            Action::Continue => {}
            Action::ReadPort => self.port.refresh(ib_port, false),
            Action::Probe(probe) => {
                (self.port)
                    .with_machine(|machine| machine.transport.probe(&mut machine.client, &probe));
            }
            Action::Reply(sequence, disposition) => {
                self.requests.replier.reply(sequence, &disposition)
            }
            Action::Complete(id, answer) => {
                if let Some(owner) = queue.complete(id) {
                    owner.complete(ib_port, answer.map_err(errno::of_failure));
                }
            }
            Action::Watch(id, news) => queue.with_callback(id, |callback| {
                let ah = (news.map_err(errno::of_failure))
                    .and_then(|(resolution, index)| Ah::of_path(ib_port, &resolution, Some(index)));
                match (callback, ah) {
                    (HandleCallback::Watch(callback), Ok(ah)) => callback(Ok(&ah)),
                    (callback, ah) => callback.fail(ah.err().unwrap_or(EINVAL)),
                }
            }),
            Action::Notice(id, news) => queue.with_callback(id, |callback| {
                if let HandleCallback::Subscription(callback) = callback {
                    callback(news.as_ref().map_err(|&failure| errno::of_failure(failure)));
                }
            }),
            Action::Membership(id, news) => queue.with_callback(id, |callback| {
                let joined = (news.map_err(errno::of_join_error))
                    .and_then(|(group, index)| Ok((group, Ah::of_group(ib_port, &group, index)?)));
                match (callback, joined) {
                    (HandleCallback::Membership(callback), Ok((group, ah))) => {
                        callback(Ok((&group, &ah)))
                    }
                    (callback, joined) => callback.fail(joined.err().unwrap_or(EINVAL)),
                }
            }),
            Action::Join(id, record, mask) => {
                if let Err(error) = self.join(id, &record, mask) {
                    self.handle(Event::Joined(
                        id,
                        JoinResult::Failed(errno::to_join_error(error)),
                    ));
                }
            }
            Action::Leave(id) => drop(self.joins.remove(&id)),
        }
    }

    fn join(&mut self, id: Id, record: &McMemberRecord, mask: Mask) -> Result {
        let room = RBTreeNodeReservation::new(NOIO_NORETRY)?;
        let waker = Arc::new(JoinWaker(self.port.clone(), id), NOIO_NORETRY)?;
        let PortRef { device, number } = &self.port_ref;
        let join = multicast::Join::new(device, *number, member_to_c(record), mask.0, waker)?;
        self.joins.insert(room.into_node(id, join));
        Ok(())
    }
}
