// SPDX-License-Identifier: GPL-2.0

//! A queue of fixed size, which allocates nothing after it is made.

use kernel::prelude::*;

pub(crate) struct Ring<T> {
    slots: KVVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Ring<T> {
    pub(crate) fn new(capacity: usize) -> Result<Self> {
        let capacity = capacity.max(1);
        let mut slots = KVVec::with_capacity(capacity, GFP_KERNEL)?;
        for _ in 0..capacity {
            slots.push(None, GFP_KERNEL)?;
        }
        Ok(Self {
            slots,
            head: 0,
            len: 0,
        })
    }

    /// Wraps an index that is less than twice the capacity.
    fn wrap(&self, index: usize) -> usize {
        index.checked_sub(self.slots.len()).unwrap_or(index)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn push(&mut self, item: T) -> Result {
        if self.len == self.slots.len() {
            return Err(ENOMEM);
        }
        let tail = self.wrap(self.head + self.len);
        self.slots[tail] = Some(item);
        self.len += 1;
        Ok(())
    }

    pub(crate) fn front(&self) -> Option<&T> {
        self.slots[self.head].as_ref()
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.slots[self.head].take()?;
        self.head = self.wrap(self.head + 1);
        self.len -= 1;
        Some(item)
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        for _ in 0..self.len {
            if let Some(item) = self.pop().filter(&keep) {
                // The pop made room.
                let _ = self.push(item);
            }
        }
    }
}
