// SPDX-License-Identifier: GPL-2.0

//! One port's state, from its arrival to its removal.

use crate::{
    chores::Chores,
    dispatcher::Dispatcher,
    errno, ffi,
    identities::Identities,
    memory::now,
    netlink,
    paths::Paths,
    query::Inbox,
    registry,
    standing::Roster,
    stats::{Counter, Stats},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::{delay::fsleep, Delta},
};
use rdma::{
    alloc::NOIO_NOFAIL,
    client::Attached,
    event::Event,
    gid,
    rcu::{self, Prepared},
    worker::{Queue, Wake, Worker},
    PortAttributes,
};
use sa::{
    cache::View,
    engine::Contact,
    port::Snapshot,
    record::ClassPortInfo,
    time::{Instant, Millis},
    Gid, Lid, Lmc,
};

/// What the adapter said of the port after its last event.
#[derive(Clone, Copy, Default)]
pub(crate) struct State {
    pub(crate) snapshot: Snapshot,
    pub(crate) attributes: PortAttributes,
}

/// What the worker has found out about the SA.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Knowledge {
    /// The epoch that `contact` holds for.
    pub(crate) epoch: u32,
    pub(crate) contact: Option<Contact>,
    /// The last epoch in which the SA said that QoS is off.
    pub(crate) qos_off_in: u32,
    pub(crate) capabilities: Option<ClassPortInfo>,
}

/// It holds nothing of the adapter, so that handles can outlive that. Dropping it does not sleep
/// once it is closed.
#[pin_data]
pub(crate) struct Port {
    state: rcu::Cell<State>,
    pub(crate) knowledge: rcu::Cell<Knowledge>,
    pub(crate) stats: Stats,
    #[pin]
    pub(crate) paths: Paths,
    #[pin]
    pub(crate) identities: Identities,
    #[pin]
    pub(crate) chores: Mutex<Chores>,
    #[pin]
    pub(crate) roster: Roster,
    #[pin]
    pub(crate) inbox: Inbox,
    #[pin]
    pub(crate) worker: Worker<Dispatcher>,
    /// Keeps snapshots in the order in which they were read.
    #[pin]
    refreshing: Mutex<()>,
}

impl Port {
    /// Makes a port that is down until [`Sa::refresh`], and must be closed.
    pub(crate) fn start(
        device: &Attached,
        link: rdma::Port<'_>,
        queue: Arc<Queue>,
    ) -> Result<Arc<Self>> {
        let port = try_pin_init!(Self {
            state: rcu::Cell::new(),
            knowledge: rcu::Cell::new(),
            stats: Stats::new()?,
            paths <- Paths::new(),
            identities <- Identities::new(),
            chores <- new_mutex!(Chores::new()?),
            roster <- Roster::new(),
            inbox <- Inbox::new(),
            worker <- Worker::new(queue),
            refreshing <- new_mutex!(()),
        });
        let port = Arc::pin_init(port, GFP_KERNEL)?;
        port.state
            .set(Some(Prepared::new(State::default(), GFP_KERNEL)?));
        port.knowledge
            .set(Some(Prepared::new(Knowledge::default(), GFP_KERNEL)?));
        port.worker.start(Dispatcher::new(device, link, &port)?);
        Ok(port)
    }

    pub(crate) fn state(&self) -> State {
        self.state
            .get(&rcu::read_lock())
            .copied()
            .unwrap_or_default()
    }

    pub(crate) fn knowledge(&self) -> Knowledge {
        self.knowledge
            .get(&rcu::read_lock())
            .copied()
            .unwrap_or_default()
    }
}

impl Wake for Port {
    fn wake(&self) {
        self.worker.wake();
    }
}

/// A port as it is at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a, 'l> {
    pub(crate) link: rdma::Port<'l>,
    pub(crate) port: &'a Arc<Port>,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) knowledge: &'a Knowledge,
}

impl<'a, 'l> Local<'a, 'l> {
    #[inline(always)]
    pub(crate) fn read(
        port: &'a Arc<Port>,
        link: rdma::Port<'l>,
        guard: &'a rcu::Guard,
    ) -> Result<Self> {
        let (state, knowledge) = port
            .state
            .get(guard)
            .zip(port.knowledge.get(guard))
            .ok_or(ENODEV)?;
        Ok(Self {
            link,
            port,
            snapshot: &state.snapshot,
            knowledge,
        })
    }

    #[inline(always)]
    pub(crate) fn view(&self) -> View {
        View {
            now: now(),
            epoch: self.snapshot.epoch,
            qos_off_in: self.knowledge.qos_off_in,
            seed: self.port.paths.seed(),
            lifetimes: ffi::params::lifetimes(),
        }
    }

    #[inline]
    pub(crate) fn contact(&self) -> Contact {
        let current = self.knowledge.epoch == self.snapshot.epoch;
        self.knowledge
            .contact
            .filter(|_| current)
            .unwrap_or(Contact::Unconfirmed)
    }

    pub(crate) fn sa(&self) -> Sa<'l> {
        Sa {
            link: self.link,
            port: self.port.clone(),
        }
    }
}

/// The SA, as one port sees it.
#[derive(Clone)]
pub struct Sa<'l> {
    pub(crate) link: rdma::Port<'l>,
    pub(crate) port: Arc<Port>,
}

impl<'l> Sa<'l> {
    /// How long a port that goes waits for the SA to forget its subscriptions and aliases.
    const FAREWELL: Millis = Millis(500);

    /// Returns the SA of a port, in any context. Gives `ENODEV` if it has none.
    pub fn of(port: rdma::Port<'l>) -> Result<Self> {
        Ok(registry::find(port, &rcu::read_lock())?.sa())
    }

    /// Returns the port's attributes as they were after its last event.
    pub fn snapshot(&self) -> Snapshot {
        self.port.state().snapshot
    }

    /// Runs `f`, which may sleep, on the port as it is now.
    pub(crate) fn with<R>(&self, f: impl FnOnce(Local<'_, 'l>) -> R) -> R {
        let (snapshot, knowledge) = (&self.snapshot(), &self.port.knowledge());
        f(Local {
            link: self.link,
            port: &self.port,
            snapshot,
            knowledge,
        })
    }

    /// Says why the port cannot ask just now, if so.
    pub(crate) fn check_reachable(&self) -> Result {
        if self.link.is_opa() {
            return Err(rdma::errno::EOPNOTSUPP);
        }
        self.snapshot().sa().map(drop).map_err(errno::of)
    }

    /// Returns the GID in a slot of the port's table, or zero.
    pub(crate) fn gid(&self, index: u16) -> Gid {
        gid::Entry::at(self.link, index).map_or(Gid::ZERO, |entry| Gid::from_bytes(entry.gid()))
    }

    /// Reads the port again, and begins an epoch. That alone makes every cached answer stale.
    pub(crate) fn refresh(&self) {
        let _order = self.port.refreshing.lock();
        // A port that cannot be read is taken for one that is down.
        let attributes = self.link.query().unwrap_or_default();
        let lid = |wide: u32| Lid(wide.try_into().unwrap_or(0));
        let snapshot = Snapshot {
            epoch: self.snapshot().epoch.wrapping_add(1).max(1),
            active: attributes.state.is_active(),
            lid: lid(attributes.lid),
            lmc: Lmc::new(attributes.lmc),
            sm_lid: lid(attributes.sm_lid),
            sm_sl: attributes.sm_sl,
            base_gid: self.gid(0),
            grh_required: self.link.requires_grh(),
        };
        self.port.state.set(
            Prepared::new(
                State {
                    snapshot,
                    attributes,
                },
                NOIO_NOFAIL,
            )
            .ok(),
        );
        self.port.wake();
    }

    pub(crate) fn take_event(&self, event: Event) {
        self.refresh();
        self.port.stats.count(Counter::PortEvents);
        netlink::events::port_event(self.link, event);
    }

    /// Polls until `done`, or fails with `ETIMEDOUT` at `deadline`.
    pub(crate) fn sleep_until(&self, deadline: Instant, done: impl Fn() -> bool) -> Result {
        while !done() {
            if now() >= deadline {
                return Err(rdma::errno::ETIMEDOUT);
            }
            if self.port.inbox.is_closed() {
                return Err(ENODEV);
            }
            fsleep(Delta::from_millis(2));
        }
        Ok(())
    }

    /// Takes leave of the SA, ends all that waits for it, and stops the worker.
    pub(crate) fn close(&self) {
        let deadline = now().after(Self::FAREWELL);
        self.port.chores.lock().leave();
        self.port.wake();
        self.delete_aliases(deadline);
        // What the SA is not told costs it a few Reports that nobody acknowledges.
        let _ = self.sleep_until(deadline, || self.port.chores.lock().has_left());

        self.port.inbox.close();
        self.port.wake();
        self.port.inbox.drained.wait();
        drop(self.port.worker.stop());
    }
}
