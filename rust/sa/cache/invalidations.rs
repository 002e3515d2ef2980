// SPDX-License-Identifier: GPL-2.0

//! A log of recent invalidations, to recognise replies that an invalidation overtook.

use super::Name;
use crate::{
    memory::{Map, Memory},
    Lmc,
};

/// Gives each invalidation a rising *serial*, and remembers the latest serial for each [`Name`].
///
/// A request records the serial at which it was sent. Its reply is outdated if a name in the reply
/// has a higher serial. So invalidating one port outdates only the replies about that port.
pub struct InvalidationLog<M: Memory> {
    by_name: M::Map<Name, u64>,
    by_serial: M::Map<u64, Name>,
    len: usize,
    serial: u64,
    /// Invalidations up to this serial apply to every name.
    floor: u64,
    /// The serial of the last flush, which is an invalidation of everything.
    flush: u64,
}

impl<M: Memory> Default for InvalidationLog<M> {
    fn default() -> Self {
        Self {
            by_name: Default::default(),
            by_serial: Default::default(),
            len: 0,
            serial: 0,
            floor: 0,
            flush: 0,
        }
    }
}

impl<M: Memory> InvalidationLog<M> {
    /// How many names are remembered: half a minute of notices at their highest rate.
    const LIMIT: usize = 8192;

    /// Returns the serial of the last invalidation.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Returns the serial of the last invalidation of everything.
    pub fn last_flush(&self) -> u64 {
        self.flush
    }

    /// Returns whether no name is remembered.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Notes an invalidation of everything.
    pub fn add_all(&mut self) {
        self.serial = self.serial.wrapping_add(1);
        self.floor = self.serial;
        self.flush = self.serial;
    }

    /// Notes an invalidation of the port with `name`, in a subnet whose ports have `lmc`.
    pub fn add(&mut self, name: Name, lmc: Lmc) {
        let name = name.range(lmc).0;
        let serial = self.serial.wrapping_add(1);
        self.serial = serial;
        if let Some(earlier) = self.by_name.get_mut(&name) {
            self.by_serial.rekey(earlier, serial);
            *earlier = serial;
            return;
        }
        if self.len >= Self::LIMIT {
            self.forget_oldest();
        }
        if self.by_serial.insert(serial, name).is_ok() && self.by_name.insert(name, serial).is_ok()
        {
            self.len = self.len.saturating_add(1);
        } else {
            self.by_serial.remove(&serial);
            // Without memory for the name, apply the invalidation to every name.
            self.floor = serial;
        }
    }

    /// Frees the oldest name. Its invalidation then applies to every name.
    pub fn forget_oldest(&mut self) {
        let oldest = self.by_serial.key_from(&0);
        if let Some((serial, name)) = oldest.zip(oldest.and_then(|at| self.by_serial.remove(&at))) {
            self.by_name.remove(&name);
            self.len = self.len.saturating_sub(1);
            self.floor = self.floor.max(serial);
        }
    }

    /// Returns the serial of the last invalidation that applies to any of `names`.
    pub fn latest(&self, names: impl IntoIterator<Item = Name>, lmc: Lmc) -> u64 {
        let of = |name: Name| self.by_name.get(&name.range(lmc).0).copied();
        names.into_iter().filter_map(of).fold(self.floor, u64::max)
    }
}
