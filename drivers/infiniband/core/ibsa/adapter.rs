// SPDX-License-Identifier: GPL-2.0

//! Follows adapters and modules as they come and go.

use crate::{
    api::QueryId,
    host::PortRef,
    ls_socket,
    memory::now,
    params,
    port::{Port, Task},
    registry::{self, PortEntry, Registry},
    requests::Requests,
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

/// How often to look again, while waiting for something that is rare and brief.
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
        for link in device.ports().filter(|link| link.has_sa()) {
            adapter.start_port(PortRef {
                device: device.clone(),
                number: link.number(),
            })?;
        }
        if adapter.entries.is_empty() {
            return Err(rdma::errno::EOPNOTSUPP);
        }
        let events = event::Registration::new(device, adapter)?;
        let Adapter { entries, registry } = events.handler();
        for entry in entries {
            // Only now can no event slip between the snapshot and the handler,
            entry.port.read(entry.link.port().ok_or(ENODEV)?, true);
            registry.insert(entry)?;
            // and only now no change of a parameter.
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
    /// How long an adapter that goes waits for the SA to forget its subscriptions and aliases.
    const FAREWELL: Millis = Millis(500);

    fn start_port(&mut self, link: PortRef) -> Result {
        let Registry {
            events,
            leases,
            queue,
            ..
        } = self.registry.clone();
        // Nothing may fail between the making of a port and the start of its worker.
        self.entries.reserve(1, GFP_KERNEL)?;
        let requests = Requests::new(ls_socket::get().ok_or(ENODEV)?)?;
        let room = KBox::new_uninit(GFP_KERNEL)?;
        let port = Port::new(&link, events, leases, queue)?;
        let worker = KBox::write(room, PortWorker::new(port.clone(), link.clone(), requests));
        port.worker.start(Task(worker));
        Ok(self.entries.push(PortEntry::new(link, port), GFP_KERNEL)?)
    }
}

impl event::Handler for Adapter {
    fn event(&self, link: rdma::Port<'_>, event: event::Event) {
        let is_it = |entry: &&PortEntry| entry.link.number == link.number();
        if let Some(PortEntry { port, .. }) = self.entries.iter().find(is_it) {
            port.read(link, true);
            port.cache.stats.count(Counter::PortEvents);
            self.registry.events.port_event(link, event);
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        let deadline = now().after(Self::FAREWELL);
        for PortEntry { port, .. } in &self.entries {
            // Only this function closes a port.
            let _ = port.with_client(|client| client.handle(Event::Leaving, now()));
        }
        for entry in &self.entries {
            // What the SA is not told costs it a few Reports, or an alias that nobody restores.
            // But every request of the local service must be back with the kernel's client.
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

/// Ends the queries and handles that a Rust module leaves behind, before its code is freed.
pub(crate) struct Departures;

impl Going for Departures {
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
            // A closure may have retired a value whose drop is the module's code, and such a drop
            // may start another query.
            drop(rcu::Barrier);
            if leases.of(module, None).is_none() {
                return;
            }
        }
    }
}
