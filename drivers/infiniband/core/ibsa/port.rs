// SPDX-License-Identifier: GPL-2.0

//! One port: its state machine, and the entry points to that machine.
//!
//! # Locks
//!
//! Locks are taken in this order. Callbacks run with only the first held.
//!
//! 1. The worker's mutex, held for a whole run.
//! 2. Any one of: `Port::refresh_lock`, the registry's mutex, a mutex of `LsSocket`.
//! 3. `Port::machine`. Its holder never waits for the fabric, for I/O or for a caller's code.
//! 4. Any one of: the mutex of a cache table, or the spinlock of the queue, the leases or a MAD
//!    agent.

use crate::{
    cache::{Cache, QueriedPort},
    events::Events,
    host::{gid_at, Host, IdentityTableWriter, PathTableWriter, PortRef},
    leases::Leases,
    memory::{jitter, now},
    params,
    queue::{PendingCommand, PortQueue, QueryOwner},
    sa_log::SaLog,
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
    sa_log: SaLog,
    /// The worker polls the client at this time at the latest.
    pub(crate) polled_by: Instant,
    /// The time for which the worker's alarm was last set.
    alarm: Instant,
    /// When to retry `ib_query_port()`, if the last call failed.
    pub(crate) reread: Option<Instant>,
}

impl Machine {
    /// Posts all requests that the client has ready.
    pub(crate) fn transmit(&mut self) {
        let now = now();
        while let Some(send) = self.client.poll_transmit(now) {
            self.transport.send(&mut self.client, &send);
        }
    }
}

/// The worker's job. Its type is erased, so that this file need not import `worker`.
pub(crate) struct BoxedJob(pub(crate) KBox<dyn Job>);

impl Job for BoxedJob {
    fn run(&mut self) -> Option<u32> {
        self.0.run()
    }
}

/// ibsa's state for one port. A closed port holds no reference to the adapter, so handles can
/// outlive the adapter.
#[pin_data]
pub(crate) struct Port {
    pub(crate) cache: Arc<Cache>,
    pub(crate) leases: Arc<Leases>,
    #[pin]
    pub(crate) queue: PortQueue,
    /// `None` once the port is closed.
    #[pin]
    machine: Mutex<Option<Machine>>,
    /// Serialises [`Self::refresh`], so that snapshots are published in the order they were read.
    #[pin]
    refresh_lock: Mutex<()>,
    #[pin]
    pub(crate) worker: Worker<BoxedJob>,
    /// Completes when the last callback has run.
    #[pin]
    pub(crate) drained: Completion,
}

impl Wake for Port {
    fn wake(&self) {
        self.worker.wake();
    }
}

impl Port {
    /// Creates a port, which counts as down until [`Self::refresh`]. It must be closed before it is
    /// dropped.
    pub(crate) fn new(
        port_ref: &PortRef,
        events: Events,
        leases: Arc<Leases>,
        workqueue: Arc<worker::Queue>,
    ) -> Result<Arc<Self>> {
        let cache = Cache::new()?;
        let port = pin_init!(Self {
            cache,
            leases,
            queue <- PortQueue::new(),
            machine <- new_mutex!(None),
            refresh_lock <- new_mutex!(()),
            worker <- Worker::with_class(workqueue, rdma::lock_class!()),
            drained <- Completion::new(),
        });
        let port: Arc<Self> = Arc::pin_init(port, GFP_KERNEL)?;
        let transport = Transport::new(port_ref.clone(), port.clone())?;
        let cache = port.cache.clone();
        let tables = (
            PathTableWriter(cache.clone(), port_ref.clone()),
            IdentityTableWriter(cache.clone()),
        );
        let seed = cache.seed;
        let room = KBox::new_uninit(GFP_KERNEL)?;
        let host = Host {
            port_ref: port_ref.clone(),
            cache,
            events,
            receives_reports: transport.receives_reports(),
        };
        let client = Client::new(host, tables, seed, params::config(), jitter());
        let machine = Machine {
            client: KBox::write(room, client),
            transport,
            sa_log: SaLog::new(port_ref.clone()),
            polled_by: Instant::NEVER,
            alarm: Instant::NEVER,
            reread: None,
        };
        *port.machine.lock() = Some(machine);
        Ok(port)
    }

    /// Runs `f` on the machine, and publishes the new state to readers of the cache. Returns `None`
    /// once the port is closed. Unlike [`Self::with_client`], this neither sends nor schedules.
    pub(crate) fn with_machine<R>(&self, f: impl FnOnce(&mut Machine) -> R) -> Option<R> {
        let mut guard = self.machine.lock();
        let machine = Option::as_mut(&mut guard)?;
        let result = f(machine);
        self.cache.publish(machine.client.published_state());
        machine.sa_log.review(&machine.client);
        Some(result)
    }

    /// Runs `f` on the client, then sends or schedules the work that results. Fails with `ENODEV`
    /// once the port is closed.
    pub(crate) fn with_client<R>(&self, f: impl FnOnce(&mut Client<Host>) -> R) -> Result<R> {
        let result = self.with_machine(|machine| {
            let result = f(&mut machine.client);
            self.follow_up(machine);
            result
        });
        result.ok_or(ENODEV)
    }

    /// Posts the requests that are ready, and schedules the worker for everything else.
    fn follow_up(&self, machine: &mut Machine) {
        machine.transmit();
        if let Some(due) = (machine.client.deadline()).filter(|&due| due < machine.polled_by) {
            self.poll_by(machine, due);
        }
    }

    /// Makes the worker run no later than `due`. An earlier alarm is kept, since a needless run now
    /// and then costs less than setting a timer for each request.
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

    /// Accepts a query, from any context that `flags` allow. `admits` gets the number of waiting
    /// queries and may reject this one. It runs under a spinlock, before the callback can run.
    ///
    /// If the caller may sleep and the machine's mutex is free, the request is sent before this
    /// returns. That spares a context switch, which is a large part of the time for one path.
    pub(crate) fn submit(
        &self,
        id: Id,
        pending: PendingCommand,
        owner: QueryOwner,
        flags: Flags,
        admits: impl FnOnce(u32) -> Result,
    ) -> Result {
        let first = self.queue.accept((id, pending, owner), flags, admits)?;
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

    /// Queues a local service request for the worker, in any context. A closed port returns the
    /// message as the error.
    pub(crate) fn queue_request(&self, message: Message) -> Result<(), Message> {
        if self.queue.add_request(message)? {
            self.worker.schedule();
        }
        Ok(())
    }

    /// Starts the oldest pending command. Returns whether there was a command.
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

    /// Ends a watch, a subscription or a membership. Its callback is not called again. With `wait`,
    /// this also waits for a running callback to return.
    pub(crate) fn release(&self, id: Id, wait: bool) {
        let owner = self.queue.remove_owner(id);
        // A closed port has nothing left to release.
        let _ = self.with_client(|client| client.release(id));
        if wait && matches!(owner, Some(None)) {
            self.worker.flush();
        }
    }

    /// Queries the port's attributes, and publishes a new snapshot. A change or an `event` starts a
    /// new epoch, which makes every cached answer stale before this returns.
    pub(crate) fn refresh(&self, ib_port: rdma::Port<'_>, event: bool) {
        let _guard = self.refresh_lock.lock();
        // If the query fails, treat the port as down until a retry succeeds.
        let queried = ib_port.query();
        let reread = queried.is_err().then(|| now().after(REREAD_PERIOD));
        let attributes = queried.unwrap_or_default();
        let lid = |wide: u32| Lid(wide.try_into().unwrap_or(0));
        let before = self.cache.state().snapshot;
        let read = Snapshot {
            epoch: 0,
            active: attributes.state.is_active(),
            lid: lid(attributes.lid),
            lmc: Lmc::new(attributes.lmc),
            sm_lid: lid(attributes.sm_lid),
            sm_sl: attributes.sm_sl,
            base_gid: gid_at(ib_port, 0),
            grh_required: ib_port.requires_grh(),
            rate: Rate::from_mbps(attributes.mbps).unwrap_or_default(),
            mtu: Mtu(attributes.mtu),
        };
        let snapshot = before.followed_by(read, event);
        let state = QueriedPort {
            snapshot,
            attributes,
        };
        let state = Prepared::new(state, NOIO_NOFAIL).ok();
        self.with_machine(|machine| {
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

    /// Fails all queries and handles with `ENODEV`, and stops the worker.
    pub(crate) fn close(&self) {
        // Drop the machine outside its mutex: unregistering the MAD agents waits for ib_mad.
        let machine = self.machine.lock().take();
        drop(machine);
        self.queue.close();
        self.wake();
        self.drained.wait();
        drop(self.worker.stop());
    }
}
