// SPDX-License-Identifier: GPL-2.0

//! The ports that ibsa serves, and what they share.

use crate::{events::Events, host::PortRef, leases::Leases, port::Port};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    rcu::{self, Keyed, Prepared, Table},
    worker::Queue,
};
use sa::time::mix;

/// What all ports share.
#[derive(Clone)]
pub(crate) struct Registry {
    ports: Arc<Table<PortEntry>>,
    pub(crate) events: Events,
    pub(crate) leases: Arc<Leases>,
    pub(crate) workqueue: Arc<Queue>,
}

static REGISTRY: rcu::Cell<Registry> = rcu::Cell::new();

/// Returns the registry, unless the module is loading or unloading.
pub(crate) fn get() -> Option<Registry> {
    REGISTRY.get(&rcu::read_lock()).cloned()
}

impl Registry {
    pub(crate) fn insert(&self, entry: &PortEntry) -> Result {
        let entry = Prepared::new(entry.clone(), GFP_KERNEL)?;
        self.ports.lock().insert(entry, |_| false)
    }

    pub(crate) fn remove(&self, entry: &PortEntry) {
        (self.ports.lock()).remove(entry.key.hash(), |other| other.key == entry.key);
    }
}

/// Keeps the registry published until dropped.
pub(crate) struct Publication(());

impl Publication {
    pub(crate) fn new(events: Events) -> Result<Self> {
        let registry = Registry {
            ports: Arc::pin_init(Table::with_class(rdma::lock_class!()), GFP_KERNEL)?,
            events,
            leases: Leases::new()?,
            workqueue: Arc::new(Queue::new(c"ibsa")?, GFP_KERNEL)?,
        };
        REGISTRY.set(Some(Prepared::new(registry, GFP_KERNEL)?));
        Ok(Self(()))
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        REGISTRY.set(None);
    }
}

/// A port in the registry. Its adapter's removal waits until every clone is dropped.
#[derive(Clone)]
pub(crate) struct PortEntry {
    key: PortKey,
    pub(crate) port_ref: PortRef,
    pub(crate) port: Arc<Port>,
}

impl PortEntry {
    pub(crate) fn new(port_ref: PortRef, port: Arc<Port>) -> Self {
        let key = PortKey(port_ref.device.as_raw().addr(), port_ref.number);
        Self {
            key,
            port_ref,
            port,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct PortKey(usize, u32);

impl PortKey {
    #[inline]
    fn hash(self) -> u64 {
        mix(self.0 as u64 ^ u64::from(self.1))
    }
}

impl Keyed for PortEntry {
    fn hash(&self, _seed: u64) -> u64 {
        self.key.hash()
    }
}

/// Returns ibsa's [`Port`] for `ib_port`. Takes no lock, and writes no shared memory.
#[inline(always)]
pub(crate) fn find<'a>(ib_port: rdma::Port<'_>, guard: &'a rcu::Guard) -> Result<&'a Arc<Port>> {
    let key = PortKey(ib_port.device().as_raw().addr(), ib_port.number());
    let ports = REGISTRY.get(guard).ok_or(ENODEV)?.ports.read(guard);
    let mut entries = ports.candidates(key.hash());
    Ok(&entries.find(|entry| entry.key == key).ok_or(ENODEV)?.port)
}

/// Returns the first port from `position` on that is `wanted`, and that port's position.
pub(crate) fn search(
    position: usize,
    wanted: impl Fn(&PortEntry) -> bool,
) -> Option<(usize, PortEntry)> {
    let guard = rcu::read_lock();
    let mut ports = REGISTRY.get(&guard)?.ports.read(&guard).iter_from(position);
    ports
        .find(|(_, entry)| wanted(entry))
        .map(|(position, entry)| (position, entry.clone()))
}

/// Returns a port that is `wanted`, for as long as `guard` lasts.
pub(crate) fn find_by<'a>(
    guard: &'a rcu::Guard,
    wanted: &dyn Fn(&PortEntry) -> bool,
) -> Option<&'a Port> {
    for (_, entry) in REGISTRY.get(guard)?.ports.read(guard).iter_from(0) {
        if wanted(entry) {
            return Some(&entry.port);
        }
    }
    None
}

/// Returns whether `test`, which must not sleep, holds for any port.
pub(crate) fn any(test: impl Fn(&Port) -> bool) -> bool {
    find_by(&rcu::read_lock(), &|entry| test(&entry.port)).is_some()
}

/// Runs `f`, which may sleep, on every port. No port is added or removed meanwhile.
pub(crate) fn for_each(f: impl Fn(&Port)) {
    if let Some(registry) = get() {
        let ports = registry.ports.lock();
        (ports.read().iter_from(0)).for_each(|(_, entry)| f(&entry.port));
    }
}
