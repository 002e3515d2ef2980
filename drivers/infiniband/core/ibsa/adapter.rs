// SPDX-License-Identifier: GPL-2.0

//! ibsa's `ib_client`, which starts and stops ports, and its hook for modules that unload.

use crate::{
    api::QueryId,
    host::PortRef,
    ls_requests::LsRequests,
    ls_socket,
    memory::now,
    params,
    port::{BoxedJob, Port},
    registry::{self, PortEntry, Registry},
    stats::Counter,
    worker::PortWorker,
};
use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta},
};
use rdma::{
    client::{self, Attached},
    event,
    module::{Going, Module},
    rcu,
};
use sa::{client::Event, time::Millis};

/// Polling interval for the rare, short waits during adapter removal and module unload.
const POLL_PERIOD: Delta = Delta::from_millis(2);

pub(crate) struct Client;

impl client::Client for Client {
    const NAME: &'static CStr = c"ibsa";
    type Data = Pin<KBox<event::Registration<Adapter>>>;

    fn add(device: Attached) -> Result<Self::Data> {
        let mut adapter = Adapter {
            entries: KVec::new(),
            registry: registry::get().ok_or(ENODEV)?,
        };
        for ib_port in device.ports().filter(|ib_port| ib_port.has_sa()) {
            adapter.start_port(PortRef {
                device: device.clone(),
                number: ib_port.number(),
            })?;
        }
        if adapter.entries.is_empty() {
            return Err(rdma::errno::EOPNOTSUPP);
        }
        let events = event::Registration::new(device, adapter)?;
        let Adapter { entries, registry } = events.handler();
        for entry in entries {
            // Query the port only now that the event handler is registered, so no event is missed.
            let ib_port = entry.port_ref.port().ok_or(ENODEV)?;
            entry.port.refresh(ib_port, true);
            registry.insert(entry)?;
            // Parameter writes reach only ports in the registry, so read the parameters again.
            let configure = || Event::Configured(params::config());
            (entry.port).with_client(|client| client.handle(configure(), now()))?;
        }
        Ok(events)
    }
}

/// The ports of one adapter that have an SA.
pub(crate) struct Adapter {
    entries: KVec<PortEntry>,
    registry: Registry,
}

impl Adapter {
    /// How long adapter removal waits for the SA to delete the ports' subscriptions and aliases.
    const LEAVE_TIMEOUT: Millis = Millis(500);

    fn start_port(&mut self, port_ref: PortRef) -> Result {
        let Registry {
            events,
            leases,
            workqueue,
            ..
        } = self.registry.clone();
        // Allocate first: a `Port` must be closed, and closing waits for its worker to run.
        self.entries.reserve(1, GFP_KERNEL)?;
        let requests = LsRequests::new(ls_socket::get().ok_or(ENODEV)?)?;
        let room = KBox::new_uninit(GFP_KERNEL)?;
        let port = Port::new(&port_ref, events, leases, workqueue)?;
        let worker = KBox::write(
            room,
            PortWorker::new(port.clone(), port_ref.clone(), requests),
        );
        port.worker.start(BoxedJob(worker));
        let entry = PortEntry::new(port_ref, port);
        Ok(self.entries.push(entry, GFP_KERNEL)?)
    }
}

impl event::Handler for Adapter {
    fn event(&self, ib_port: rdma::Port<'_>, event: event::Event) {
        let is_this_port = |entry: &&PortEntry| entry.port_ref.number == ib_port.number();
        if let Some(PortEntry { port, .. }) = self.entries.iter().find(is_this_port) {
            port.refresh(ib_port, true);
            port.cache.stats.count(Counter::PortEvents);
            self.registry.events.port_event(ib_port, event);
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        let deadline = now().after(Self::LEAVE_TIMEOUT);
        for PortEntry { port, .. } in &self.entries {
            // This cannot fail: only this function closes a port.
            let _ = port.with_client(|client| client.handle(Event::Leaving, now()));
        }
        for entry in &self.entries {
            // Give up on the SA at the deadline: a leftover subscription or alias does little harm.
            // Local service requests have no deadline, since each must be handed back to ib_sa.
            let is_busy = |client: &mut sa::client::Client<_>| {
                client.local_requests() > 0 || (!client.has_left() && now() < deadline)
            };
            while entry.port.with_client(is_busy) == Ok(true) {
                fsleep(POLL_PERIOD);
            }
            entry.port.close();
            self.registry.remove(entry);
        }
    }
}

/// Ends the queries and handles that an unloading Rust module left, before its code is freed.
pub(crate) struct ModuleUnload;

impl Going for ModuleUnload {
    fn going(module: &Module) {
        let Some(Registry { leases, .. }) = registry::get() else {
            return;
        };
        loop {
            while let Some(first) = leases.of(module, None) {
                let next = |&at: &_| leases.of(module, Some(at));
                for (_, id) in core::iter::successors(Some(first), next) {
                    QueryId(id).cancel();
                    let owns = |entry: &PortEntry| entry.port.queue.has_owner(id);
                    registry::search(0, owns).inspect(|(_, entry)| entry.port.release(id, true));
                }
                fsleep(POLL_PERIOD);
            }
            // A closure may have left a value for RCU to drop. That destructor is the module's code
            // too, and may start another query.
            drop(rcu::Barrier);
            if leases.of(module, None).is_none() {
                return;
            }
        }
    }
}
