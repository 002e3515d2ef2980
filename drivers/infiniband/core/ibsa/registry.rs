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
    pub(crate) queue: Arc<Queue>,
}

static REGISTRY: rcu::Cell<Registry> = rcu::Cell::new();

/// Returns the registry, unless the module is coming or going.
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

/// Keeps the registry in place.
pub(crate) struct Publication(());

impl Publication {
    pub(crate) fn new(events: Events) -> Result<Self> {
        let registry = Registry {
            ports: Arc::pin_init(Table::with_class(rdma::lock_class!()), GFP_KERNEL)?,
            events,
            leases: Leases::new()?,
            queue: Arc::new(Queue::new(c"ibsa")?, GFP_KERNEL)?,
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

/// A port in the registry. Its adapter's removal waits for every copy.
#[derive(Clone)]
pub(crate) struct PortEntry {
    key: Key,
    pub(crate) link: PortRef,
    pub(crate) port: Arc<Port>,
}

impl PortEntry {
    pub(crate) fn new(link: PortRef, port: Arc<Port>) -> Self {
        let key = Key(link.device.as_raw().addr(), link.number);
        Self { key, link, port }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(usize, u32);

impl Key {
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

/// Returns ibsa's side of `link` for as long as `guard` lasts, without a lock or a write.
#[inline(always)]
pub(crate) fn find<'a>(link: rdma::Port<'_>, guard: &'a rcu::Guard) -> Result<&'a Arc<Port>> {
    let key = Key(link.device().as_raw().addr(), link.number());
    let ports = REGISTRY.get(guard).ok_or(ENODEV)?.ports.read(guard);
    let mut entries = ports.candidates(key.hash());
    Ok(&entries.find(|one| one.key == key).ok_or(ENODEV)?.port)
}

/// Returns the first port from `position` on that is `wanted`, and its own position.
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

/// Runs `f`, which may sleep, on every port. None comes or goes meanwhile.
pub(crate) fn for_each(f: impl Fn(&Port)) {
    if let Some(registry) = get() {
        let ports = registry.ports.lock();
        (ports.read().iter_from(0)).for_each(|(_, entry)| f(&entry.port));
    }
}
