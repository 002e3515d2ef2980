// SPDX-License-Identifier: GPL-2.0

//! Address handles that a ULP can store, even beyond the adapter's removal.
//!
//! The `ib_ah`s are in a table that the queue pair empties when it is dropped. A ULP holds only
//! keys into that table, and so never delays the adapter's removal.

use super::domain::Domain;
use crate::{
    ah::{AhAttr, RawAh},
    alloc::{may_sleep, NOIO},
    errno::EDESTADDRREQ,
    irq_lock::IrqLock,
    new_irq_lock,
};
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};

/// An `ib_ah`, and the MTU of its path. Each send in flight has a reference.
pub(super) struct Target {
    /// Dropped before the domain.
    pub(super) ah: RawAh,
    pub(super) mtu: usize,
    _domain: Arc<Domain>,
}

impl Target {
    pub(super) fn new(
        domain: Arc<Domain>,
        attr: &AhAttr<'_>,
        mtu: usize,
        flags: Flags,
    ) -> Result<Arc<Self>> {
        if attr.raw().port_num != domain.port()?.number() || mtu == 0 {
            return Err(EINVAL);
        }
        // SAFETY: The domain is its device's, and the target keeps it for as long as the handle.
        let ah = unsafe { RawAh::make(&domain.device, domain.as_raw(), attr, may_sleep(flags)) }?;
        let target = Self {
            ah,
            mtu: mtu.min(domain.max_mtu),
            _domain: domain,
        };
        Ok(Arc::new(target, flags)?)
    }
}

struct Entries {
    targets: RBTree<u64, Option<Arc<Target>>>,
    last_key: u64,
    domain: Arc<Domain>,
}

/// The address handles of one queue pair. Targets are made and dropped outside its lock.
#[pin_data]
pub(super) struct HandleTable {
    /// `None` once the queue pair has been dropped.
    #[pin]
    entries: IrqLock<Option<Entries>>,
}

impl HandleTable {
    pub(super) fn new(domain: &Arc<Domain>) -> Result<Arc<Self>> {
        let entries = Some(Entries {
            targets: RBTree::new(),
            last_key: 0,
            domain: domain.clone(),
        });
        let table = pin_init!(Self { entries <- new_irq_lock!(entries) });
        Arc::pin_init(table, GFP_KERNEL)
    }

    fn with<R>(&self, f: impl FnOnce(&mut Entries) -> Option<R>) -> Result<R> {
        (self.entries.with(|entries| entries.as_mut().and_then(f))).ok_or(ENODEV)
    }

    pub(super) fn domain(&self) -> Result<Arc<Domain>> {
        self.with(|entries| Some(entries.domain.clone()))
    }

    pub(super) fn close(&self) {
        drop(self.entries.with(Option::take));
    }
}

struct HandleKey {
    table: Arc<HandleTable>,
    key: u64,
}

impl Drop for HandleKey {
    fn drop(&mut self) {
        drop((self.table).with(|entries| entries.targets.remove_node(&self.key)));
    }
}

/// An address handle of one queue pair, meant to be stored with a peer.
///
/// Clones share one handle, so a path watch can [`set`](Self::set) the path while other threads
/// send. A send in flight keeps the path that it was posted with. Once the queue pair has been
/// dropped, the handle holds no reference to the adapter and fails with `ENODEV`. Dropping it does
/// not sleep.
///
/// # Examples
///
/// ```
/// use rdma::{ah::AhAttr, ud::{AddressHandle, Sender}};
///
/// struct Peer {
///     ah: AddressHandle,
///     qpn: u32,
/// }
///
/// impl Peer {
///     fn moved(&self, attr: &AhAttr<'_>, mtu: usize) -> Result {
///         self.ah.set(attr, mtu)
///     }
///
///     fn greet(&self, sender: &Sender) -> Result {
///         sender.post(&self.ah, self.qpn, b"hello")
///     }
/// }
/// ```
#[derive(Clone)]
pub struct AddressHandle(Arc<HandleKey>);

impl AddressHandle {
    pub(super) fn new(
        table: &Arc<HandleTable>,
        target: Option<Arc<Target>>,
        flags: Flags,
    ) -> Result<Self> {
        let room = RBTreeNodeReservation::new(flags)?;
        let key = table.with(|entries| {
            entries.last_key = entries.last_key.checked_add(1)?;
            let node = room.into_node(entries.last_key, target.clone());
            entries.targets.insert(node);
            Some(entries.last_key)
        })?;
        let table = table.clone();
        Ok(Self(Arc::new(HandleKey { table, key }, flags)?))
    }

    /// Sets the handle's path, with payloads of up to `mtu` bytes. Sleeps, but starts no I/O. A
    /// failure clears the handle, since the old path is no longer wanted.
    pub fn set(&self, attr: &AhAttr<'_>, mtu: usize) -> Result {
        let target = Target::new(self.0.table.domain()?, attr, mtu, NOIO);
        self.replace(target.as_ref().ok().cloned())?;
        target.map(drop)
    }

    /// Clears the handle's path, so that sends fail with `EDESTADDRREQ`. Does not sleep.
    pub fn clear(&self) {
        // This fails only if the queue pair is gone, and the handle then has no path anyway.
        let _ = self.replace(None);
    }

    /// Returns the largest payload, or the error that a send would give. Does not sleep.
    pub fn mtu(&self) -> Result<usize> {
        Ok(self.target(&self.0.table)?.mtu)
    }

    fn replace(&self, mut target: Option<Arc<Target>>) -> Result {
        let HandleKey { table, key } = &*self.0;
        table.with(|entries| {
            core::mem::swap(entries.targets.get_mut(key)?, &mut target);
            Some(())
        })
    }

    /// Returns the current target. Fails with `EINVAL` unless the handle belongs to `table`.
    pub(super) fn target(&self, table: &Arc<HandleTable>) -> Result<Arc<Target>> {
        if !Arc::ptr_eq(table, &self.0.table) {
            return Err(EINVAL);
        }
        let target = table.with(|entries| entries.targets.get(&self.0.key).cloned())?;
        target.ok_or(EDESTADDRREQ)
    }
}
