// SPDX-License-Identifier: GPL-2.0

//! The door for the kernel's own SA client, and so for every ULP that knows nothing of ibsa.
//!
//! A worker of its own takes ib_core's offers, answers from the cache what it can, and leaves the
//! rest with a port. It alone replies, because a ULP's callback runs within the reply, and may call
//! ibsa and wait. A hit and a decline need no memory. [`sa::local_service`] has the rules.

mod pending;

use crate::{
    ah::find_source,
    api::{path_in, Call, Sa},
    cache::Cache,
    group::Group,
    memory::now,
    registry::{self, Listing},
    stats::Counter,
};
use kernel::{
    new_spinlock,
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc, SpinLock,
    },
};
use pending::{Lists, Pending};
use rdma::{
    alloc::NOWAIT,
    errno::{EADDRNOTAVAIL, ETIMEDOUT},
    gid::Kind,
    local_service::Sender,
    worker::{yield_now, Job, Latch, Queue, Wake, Worker},
};
use sa::{
    client::Command,
    local_service::{
        Answer, Decline, KernelWait, Offer, PathQuery, SetTimeout, Silence, Unreachable, Verdict,
        LONGEST_OFFER, TIMEOUT,
    },
    record::{ClassPortInfo, Mask, PathRecord},
    time::{Instant, Millis},
};
use zerocopy::IntoBytes;

/// How long a run goes on before other work on the CPU has its turn.
const SLICE: Millis = Millis(4);
/// How many offers, and how many outcomes, are taken in turn.
const BATCH: usize = 64;

/// What the socket and the ports' workers reach.
#[pin_data]
struct Shared {
    #[pin]
    worker: Worker<Serving>,
    /// Its holder takes no other lock of ibsa's.
    #[pin]
    lists: SpinLock<Lists>,
    closing: Atomic<bool>,
    /// Opens when every query is back with the kernel.
    #[pin]
    closed: Latch,
}

impl Wake for Shared {
    fn wake(&self) {
        self.worker.wake();
    }
}

/// The service. Dropping it hands every query that it has not answered back to the kernel.
pub(crate) struct Service {
    shared: Arc<Shared>,
    group: Arc<Group>,
}

impl Service {
    pub(crate) fn start() -> Result<Self> {
        // A ULP's callback may wait for a port, so the two must not share a rescuer.
        let queue = Arc::new(Queue::new(c"ibsa_local")?, GFP_KERNEL)?;
        let shared = pin_init!(Shared {
            worker <- Worker::with_class(queue, rdma::lock_class!()),
            lists <- new_spinlock!(Lists::default()),
            closing: Atomic::new(false),
            closed <- Latch::new(),
        });
        let shared: Arc<Shared> = Arc::pin_init(shared, GFP_KERNEL)?;
        let sender = Sender::new(size_of::<Answer>() as u16)?;
        let unreachable = KBox::new(Unreachable::default(), GFP_KERNEL)?;
        let group = Group::open(shared.clone())?;
        shared.worker.start(Serving {
            shared: shared.clone(),
            group: group.clone(),
            sender,
            unreachable,
            wait: KernelWait::default(),
            silences: RBTree::new(),
            backlog_since: None,
            alarm: Instant::NEVER,
            serial: 0,
            closing: false,
        });
        group.review(|_| {});
        Ok(Self { shared, group })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.group.close();
        // ib_core takes replies only from a task with `CAP_NET_ADMIN`, which rmmod may lack.
        self.shared.closing.store(true, Release);
        self.shared.wake();
        self.shared.closed.wait();
        drop(self.shared.worker.stop());
    }
}

struct Serving {
    shared: Arc<Shared>,
    group: Arc<Group>,
    sender: Sender,
    unreachable: KBox<Unreachable>,
    wait: KernelWait,
    /// By [`key_of`] their ports. Each rail of a host has an SA of its own.
    silences: RBTree<usize, Silence>,
    /// Since when the socket has not been seen empty.
    backlog_since: Option<Instant>,
    /// What the worker's alarm was last set for.
    alarm: Instant,
    /// Counts the queries that were left with a port.
    serial: u64,
    /// Every query goes back to the kernel.
    closing: bool,
}

/// Names the port that has `cache`.
fn key_of(cache: &Cache) -> usize {
    core::ptr::from_ref(cache).addr()
}

impl Job for Serving {
    fn run(&mut self) -> Option<u32> {
        self.closing = self.shared.closing.load(Acquire);
        let end = now().after(SLICE);
        if self.group.due() <= now() {
            self.group.review(|_| {});
        }
        loop {
            let mut busy = (0..BATCH).all(|_| self.take_offer());
            busy |= (0..BATCH).all(|_| self.take_outcome());
            let oldest = Instant::earliest(self.shared.lists.lock().oldest(), self.backlog_since);
            if let Some(wait) = self.wait.review(oldest, now()) {
                self.send(SetTimeout::new(wait).as_bytes());
            }
            if !busy {
                if self.closing {
                    self.shared.closed.open();
                }
                let due = oldest.map_or(Instant::NEVER, |oldest| self.wait.deadline(oldest));
                self.run_by(due.min(self.group.due()));
                return None;
            }
            if now() >= end {
                return Some(0);
            }
            yield_now();
        }
    }
}

/// Finds the port that a query names. Adapters of other network namespaces may have the same name.
fn port_of(query: &PathQuery) -> Option<Listing> {
    let name = CStr::from_bytes_until_nul(&query.device).ok()?;
    let is_it = |Listing { link, .. }: &Listing| {
        link.number == u32::from(query.port)
            && CStr::from_bytes_until_nul(&link.device.name()) == Ok(name)
            && link.device.is_in_initial_namespace()
    };
    registry::search(0, is_it).map(|(_, listing)| listing)
}

/// What becomes of an offer.
enum Fate {
    Answered(PathRecord),
    Declined,
    Pending,
}

impl Serving {
    fn run_by(&mut self, due: Instant) {
        let worker = &self.shared.worker;
        if due != Instant::NEVER && (due < self.alarm || !worker.is_alarm_set()) {
            self.alarm = due;
            worker.set_alarm(due.since(now()).0);
        }
    }

    fn send(&mut self, message: &[u8]) {
        // Should this ever fail, the kernel asks the SA when its wait is over.
        let _ = self.sender.send(&self.group.listener, message);
    }

    fn reply(&mut self, sequence: u32, cache: Option<&Cache>, path: Option<&PathRecord>) {
        let counter = path.map_or(Counter::LocalDeclined, |_| Counter::LocalServed);
        cache.inspect(|cache| _ = cache.stats.count(counter));
        match path {
            Some(path) => self.send(Answer::new(sequence, path).as_bytes()),
            None => self.send(Decline::new(sequence).as_bytes()),
        }
    }

    /// Deals with the next message from ib_core, and returns whether there was one.
    fn take_offer(&mut self) -> bool {
        let mut buffer = [0; LONGEST_OFFER];
        let Some(message) = self.group.listener.receive(&mut buffer) else {
            self.backlog_since = None;
            return false;
        };
        let since = *self.backlog_since.get_or_insert_with(now);
        match Offer::parse(message.bytes) {
            // Even a decline would take it from the other listener.
            _ if message.shared => _ = self.group.review(|_| {}),
            Some(Offer::Path { sequence, query }) => self.serve(sequence, query.as_ref(), since),
            Some(Offer::Gateway) => _ = self.group.review(|role| role.pause(now())),
            None => {}
        }
        true
    }

    fn serve(&mut self, sequence: u32, query: Option<&PathQuery>, since: Instant) {
        let listing = query.and_then(port_of);
        let sa = (listing.as_ref()).and_then(|listing| Sa::of_listing(listing).ok());
        let fate = match sa.zip(query.and_then(|query| query.question)) {
            Some((sa, (record, mask))) => self.decide(&sa, (&record, mask), sequence, since),
            None => Fate::Declined,
        };
        // The ULP's callback must not hold up the removal of the adapter.
        let cache = listing.map(|listing| listing.port.cache.clone());
        match fate {
            Fate::Answered(path) => self.reply(sequence, cache.as_deref(), Some(&path)),
            Fate::Declined => self.reply(sequence, cache.as_deref(), None),
            Fate::Pending => {}
        }
    }

    fn decide(
        &mut self,
        sa: &Sa<'_>,
        (record, mask): (&PathRecord, Mask),
        sequence: u32,
        since: Instant,
    ) -> Fate {
        // A ULP may hear of a port event before ibsa does. And a query with a foreign source may
        // come from another adapter, which had this one's name.
        if self.closing
            || sa.link.device().is_dispatching_event()
            || find_source(sa.link, record.sgid, Kind::IB).is_err()
        {
            return Fate::Declined;
        }
        if let Some(answer) = sa.cached_path(record, mask) {
            return answer.map_or(Fate::Declined, Fate::Answered);
        }
        let (cache, ask) = (&sa.port.cache, Verdict::Ask);
        let silence = self.silences.get_mut(&key_of(cache));
        match silence.map_or(ask, |silence| silence.judge(cache.contact(), now())) {
            Verdict::Ask if !self.unreachable.contains(record, now()) => {}
            Verdict::Ask | Verdict::Decline => return Fate::Declined,
            Verdict::DeclineAndProbe => {
                let probe = Command::Request(ClassPortInfo::request());
                // One that cannot be made is made after the next pause.
                let _ = sa.submit(Call::new(probe, Silence::PROBE, NOWAIT), |_| {}, |_, _| {});
                return Fate::Declined;
            }
        }
        let pending = Pending {
            sequence,
            since,
            cache: cache.clone(),
            query: None,
            record: *record,
            outcome: Err(EINTR),
        };
        (self.ask(sa, pending, mask)).map_or(Fate::Declined, |()| Fate::Pending)
    }

    fn ask(&mut self, sa: &Sa<'_>, pending: Pending, mask: Mask) -> Result {
        self.serial = self.serial.wrapping_add(1);
        let (serial, shared) = (self.serial, self.shared.clone());
        // Sending from here would spare a context switch, but the machine may reclaim memory.
        let call = Call::new(Command::Path(pending.record, mask), TIMEOUT, NOWAIT);
        self.shared.lists.lock().add(serial, pending)?;
        let callback = move |_: rdma::Port<'_>, answer| {
            let first = shared.lists.lock().end(serial, path_in(answer));
            if first {
                shared.wake();
            }
        };
        match sa.submit(call, |_| {}, callback) {
            Ok(query) => self.shared.lists.lock().name(serial, query),
            Err(error) => _ = self.shared.lists.lock().end(serial, Err(error)),
        }
        Ok(())
    }

    /// Hands a port's queries back to the kernel, if its SA has gone.
    fn timed_out(&mut self, cache: &Arc<Cache>) {
        if let Some(silence) = Silence::after_timeout(cache.contact()) {
            // Without memory, the next queries time out too.
            let _ = (self.silences).try_create_and_insert(key_of(cache), silence, NOWAIT);
            self.shared.lists.lock().abandon(cache);
        }
    }

    /// Replies to a query that is over or that has waited too long. Returns whether there was one.
    fn take_outcome(&mut self) -> bool {
        let mut lists = self.shared.lists.lock();
        let abandons = |since| self.closing || KernelWait::abandons(since, now());
        let next = lists.next_over().or_else(|| lists.take_if(abandons));
        drop(lists);
        let Some(pending) = next else {
            return false;
        };
        match pending.outcome {
            Ok(()) => _ = self.silences.remove(&key_of(&pending.cache)),
            Err(EINTR) => pending.query.into_iter().for_each(|query| query.cancel()),
            Err(ENXIO | EADDRNOTAVAIL) => self.unreachable.note(&pending.record, now()),
            Err(ETIMEDOUT) => self.timed_out(&pending.cache),
            Err(_) => {}
        }
        let path = pending.outcome.is_ok().then_some(&pending.record);
        self.reply(pending.sequence, Some(&pending.cache), path);
        true
    }
}
