// SPDX-License-Identifier: GPL-2.0

//! One port: its state machine, and the ways to it.
//!
//! # Locks
//!
//! They are taken in this order, and callbacks run under the first alone.
//!
//! 1. The worker's own mutex, for the length of a run.
//! 2. `Port::reading`, while the adapter is asked about the port, or the mutex of the registry, or
//!    one of the local service's socket.
//! 3. `Port::machine`. Its holder never waits for the fabric, for I/O or for a caller's code.
//! 4. Any one of: the mutex of a cache table, the spinlock of the queue, that of the leases, that
//!    of a MAD agent.

use crate::{
    cache::{Cache, State},
    events::Events,
    health::Health,
    host::{gid_at, Host, Identities, Paths, PortRef},
    leases::Leases,
    memory::{jitter, now},
    params,
    queue::{Caller, PendingCommand, Queue},
    stats::Counter,
    transport::Transport,
};
use kernel::{
    alloc::Flags,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rdma::{
    alloc::{may_sleep, NOIO_NOFAIL},
    local_service::Message,
    rcu::Prepared,
    worker::{self, Completion, Job, Wake, Worker},
};
use sa::{
    client::{Client, Event, Id},
    port::Snapshot,
    time::{Instant, Millis},
    Lid, Lmc, Mtu, Rate,
};

const REREAD_PERIOD: Millis = Millis(1_000);

/// The state machine, with the agents that it sends through.
pub(crate) struct Machine {
    pub(crate) client: KBox<Client<Host>>,
    pub(crate) transport: Transport,
    health: Health,
    /// The worker polls the client at this time at the latest.
    pub(crate) polled_by: Instant,
    /// What the worker's alarm was last set for.
    alarm: Instant,
    /// When to ask the adapter again, if it could not say how the port is.
    pub(crate) reread: Option<Instant>,
}

impl Machine {
    /// Sends what the client has to send.
    pub(crate) fn transmit(&mut self) {
        let now = now();
        while let Some(post) = self.client.poll_transmit(now) {
            self.transport.send(&mut self.client, &post);
        }
    }
}

/// What the worker runs. This file need not know what that is.
pub(crate) struct Task(pub(crate) KBox<dyn Job>);

impl Job for Task {
    fn run(&mut self) -> Option<u32> {
        self.0.run()
    }
}

/// Once it is closed it holds nothing of the adapter, so that handles can outlive that.
#[pin_data]
pub(crate) struct Port {
    pub(crate) cache: Arc<Cache>,
    pub(crate) leases: Arc<Leases>,
    #[pin]
    pub(crate) queue: Queue,
    /// None once the port is closed.
    #[pin]
    machine: Mutex<Option<Machine>>,
    /// Keeps snapshots in the order in which they were read.
    #[pin]
    reading: Mutex<()>,
    #[pin]
    pub(crate) worker: Worker<Task>,
    /// Opens when the last callback has run.
    #[pin]
    pub(crate) drained: Completion,
}

impl Wake for Port {
    fn wake(&self) {
        self.worker.wake();
    }
}

impl Port {
    /// Makes a port that is down until [`Self::read`], and must be closed.
    pub(crate) fn new(
        link: &PortRef,
        events: Events,
        leases: Arc<Leases>,
        workqueue: Arc<worker::Queue>,
    ) -> Result<Arc<Self>> {
        let cache = Cache::new()?;
        let port = pin_init!(Self {
            cache,
            leases,
            queue <- Queue::new(),
            machine <- new_mutex!(None),
            reading <- new_mutex!(()),
            worker <- Worker::with_class(workqueue, rdma::lock_class!()),
            drained <- Completion::new(),
        });
        let port: Arc<Self> = Arc::pin_init(port, GFP_KERNEL)?;
        let transport = Transport::new(link.clone(), port.clone())?;
        let cache = port.cache.clone();
        let tables = (
            Paths(cache.clone(), link.clone()),
            Identities(cache.clone()),
        );
        let (seed, room) = (cache.seed, KBox::new_uninit(GFP_KERNEL)?);
        let host = Host {
            link: link.clone(),
            cache,
            events,
            receives_reports: transport.receives_reports(),
        };
        let client = Client::new(host, tables, seed, params::config(), jitter());
        let machine = Machine {
            client: KBox::write(room, client),
            transport,
            health: Health::new(link.clone()),
            polled_by: Instant::NEVER,
            alarm: Instant::NEVER,
            reread: None,
        };
        *port.machine.lock() = Some(machine);
        Ok(port)
    }

    /// Runs `f` on the machine, and lets readers of the cache see the result. For the worker.
    pub(crate) fn drive<R>(&self, f: impl FnOnce(&mut Machine) -> R) -> Option<R> {
        let mut guard = self.machine.lock();
        let machine = Option::as_mut(&mut guard)?;
        let result = f(machine);
        self.cache.publish(machine.client.published_state());
        machine.health.review(&machine.client);
        Some(result)
    }

    /// Runs `f` on the client, and sees to what comes of that. Gives `ENODEV` once the port is
    /// closed.
    pub(crate) fn with_client<R>(&self, f: impl FnOnce(&mut Client<Host>) -> R) -> Result<R> {
        let result = self.drive(|machine| {
            let result = f(&mut machine.client);
            self.follow_up(machine);
            result
        });
        result.ok_or(ENODEV)
    }

    /// Sends at once what a caller has caused, and leaves all else to the worker.
    fn follow_up(&self, machine: &mut Machine) {
        machine.transmit();
        if let Some(due) = (machine.client.deadline()).filter(|&due| due < machine.polled_by) {
            self.poll_by(machine, due);
        }
    }

    /// Has the worker run by `due`. An earlier alarm stays, since a needless run now and then costs
    /// less than setting a timer for each request.
    pub(crate) fn poll_by(&self, machine: &mut Machine, due: Instant) {
        machine.polled_by = due;
        match due.since(now()).0 {
            _ if due == Instant::NEVER => {}
            0 => self.wake(),
            _ if machine.alarm <= due && self.worker.is_alarm_set() => {}
            ms => {
                machine.alarm = due;
                self.worker.set_alarm(ms);
            }
        }
    }

    /// Accepts a query, from any context that `flags` allow. `admits` gets the number of queries
    /// that wait, under a spinlock and before the callback can run.
    ///
    /// Where the caller may sleep and the machine is free, the request is sent before this
    /// returns. That spares a context switch, which is a large part of the time for one path.
    pub(crate) fn submit(
        &self,
        id: Id,
        pending: PendingCommand,
        caller: Caller,
        flags: Flags,
        admits: impl FnOnce(u32) -> Result,
    ) -> Result {
        let first = self.queue.accept((id, pending, caller), flags, admits)?;
        self.cache.stats.count(Counter::Queries);
        let mut guard = (first && may_sleep(flags))
            .then(|| self.machine.try_lock())
            .flatten();
        match guard.as_deref_mut().and_then(Option::as_mut) {
            Some(machine) => {
                let more = self.start_next(machine) && self.queue.has_pending();
                self.follow_up(machine);
                self.cache.publish(machine.client.published_state());
                if more {
                    self.wake();
                }
            }
            None if first => self.wake(),
            None => {}
        }
        Ok(())
    }

    /// Leaves a request of the local service with the worker, in any context. A port that is closed
    /// gives it back.
    pub(crate) fn take_request(&self, message: Message) -> Result<(), Message> {
        if self.queue.add_request(message)? {
            self.worker.schedule();
        }
        Ok(())
    }

    /// Hands the oldest order to the client, and returns whether there was one.
    pub(crate) fn start_next(&self, machine: &mut Machine) -> bool {
        let Some((id, pending)) = self.queue.next_pending() else {
            return false;
        };
        let submitted =
            (machine.client).submit(id, pending.command, pending.timeout, pending.made, now());
        if submitted.is_err() {
            self.queue.abort(id, ENOMEM);
            self.wake();
        }
        true
    }

    /// Ends a watch, a subscription or a membership. Its callback is not called again, and with
    /// `wait` is no longer running when this returns.
    pub(crate) fn release(&self, id: Id, wait: bool) {
        let owner = self.queue.remove_owner(id);
        // A port that is closed holds nothing any more.
        let _ = self.with_client(|client| client.release(id));
        if wait && matches!(owner, Some(None)) {
            self.worker.flush();
        }
    }

    /// Asks the adapter about the port. A change or an `event` begins an epoch, which makes every
    /// cached answer stale before this returns.
    pub(crate) fn read(&self, link: rdma::Port<'_>, event: bool) {
        let _order = self.reading.lock();
        // A port that cannot be read is taken for one that is down, until it can.
        let queried = link.query();
        let reread = queried.is_err().then(|| now().after(REREAD_PERIOD));
        let attributes = queried.unwrap_or_default();
        let lid = |wide: u32| Lid(wide.try_into().unwrap_or(0));
        let (before, read) = (
            self.cache.state().snapshot,
            Snapshot {
                epoch: 0,
                active: attributes.state.is_active(),
                lid: lid(attributes.lid),
                lmc: Lmc::new(attributes.lmc),
                sm_lid: lid(attributes.sm_lid),
                sm_sl: attributes.sm_sl,
                base_gid: gid_at(link, 0),
                grh_required: link.requires_grh(),
                rate: Rate::from_mbps(attributes.mbps).unwrap_or_default(),
                mtu: Mtu(attributes.mtu),
            },
        );
        let snapshot = before.followed_by(read, event);
        let state = State {
            snapshot,
            attributes,
        };
        let state = Prepared::new(state, NOIO_NOFAIL).ok();
        self.drive(|machine| {
            if snapshot.epoch != before.epoch {
                machine.transport.reset();
            }
            self.cache.state.set(state);
            machine.reread = reread;
            reread.inspect(|_| self.wake());
            machine.client.handle(Event::Port(snapshot), now());
            self.follow_up(machine);
        });
    }

    /// Ends all that waits for the SA, and stops the worker.
    pub(crate) fn close(&self) {
        // Unregistering the agents waits for ib_mad.
        let machine = self.machine.lock().take();
        drop(machine);
        self.queue.close();
        self.wake();
        self.drained.wait();
        drop(self.worker.stop());
    }
}
