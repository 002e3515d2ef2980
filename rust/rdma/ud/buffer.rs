// SPDX-License-Identifier: GPL-2.0

//! Memory that an adapter reads or writes.

use super::domain::Domain;
use crate::bindings;
use kernel::{error::to_result, prelude::*, sync::Arc};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Send,
    Receive,
}

/// A buffer that stays mapped for DMA, so that posting never needs a new mapping. The adapter owns
/// the bytes from [`Self::lend`] to [`Self::reclaim`], and the CPU otherwise.
///
/// A posted buffer must be neither reclaimed nor dropped until the work request has completed or
/// its queue pair is destroyed.
///
/// # Invariants
///
/// All of `bytes` is mapped at `address` for the domain's device, in `direction`.
pub(super) struct DmaBuffer {
    bytes: KVec<u8>,
    address: u64,
    direction: Direction,
    /// How many bytes are lent to the adapter.
    lent: Option<usize>,
    domain: Arc<Domain>,
}

impl DmaBuffer {
    pub(super) fn new(domain: &Arc<Domain>, size: usize, direction: Direction) -> Result<Self> {
        let mut bytes = KVec::from_elem(0u8, size, GFP_KERNEL)?;
        let mut address = 0;
        let device = domain.device.as_raw();
        let data = bytes.as_mut_ptr().cast();
        let to_device = direction == Direction::Send;
        // SAFETY: The device is attached. The bytes are one whole allocation of `kmalloc`, so they
        // are contiguous, and share no cache line where that matters to DMA.
        to_result(unsafe {
            bindings::rdma_helper_dma_map(device, data, size, to_device, &mut address)
        })?;
        // INVARIANT: The mapping has just been made.
        Ok(Self {
            bytes,
            address,
            direction,
            lent: None,
            domain: domain.clone(),
        })
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Returns the first `len` bytes, unless the buffer is shorter or is lent to the adapter.
    pub(super) fn get(&mut self, len: usize) -> Option<&mut [u8]> {
        match self.lent {
            None => self.bytes.get_mut(..len),
            Some(_) => None,
        }
    }

    /// Hands the adapter the first `len` bytes, or the whole buffer if it is shorter.
    pub(super) fn lend(&mut self, len: usize) -> bindings::ib_sge {
        let len = len.min(self.size());
        let device = self.domain.device.as_raw();
        let to_device = self.is_for_sending();
        self.lent = Some(len);
        // SAFETY: By the type invariant the range is mapped, in this direction.
        unsafe { bindings::rdma_helper_dma_sync_for_device(device, self.address, len, to_device) };
        bindings::ib_sge {
            addr: self.address,
            length: len as u32,
            lkey: self.domain.lkey(),
        }
    }

    /// Takes the bytes back.
    pub(super) fn reclaim(&mut self) {
        let device = self.domain.device.as_raw();
        let to_device = self.is_for_sending();
        if let Some(len) = self.lent.take() {
            // SAFETY: By the type invariant the range that was lent is mapped, in this direction.
            unsafe { bindings::rdma_helper_dma_sync_for_cpu(device, self.address, len, to_device) };
        }
    }

    fn is_for_sending(&self) -> bool {
        self.direction == Direction::Send
    }
}

impl Drop for DmaBuffer {
    fn drop(&mut self) {
        let device = self.domain.device.as_raw();
        let to_device = self.is_for_sending();
        // SAFETY: By the type invariant these are the mapping's device, size and direction.
        unsafe { bindings::rdma_helper_dma_unmap(device, self.address, self.size(), to_device) };
    }
}
