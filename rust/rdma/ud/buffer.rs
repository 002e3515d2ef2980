// SPDX-License-Identifier: GPL-2.0

//! Memory that an adapter reads or writes.

use super::Resources;
use crate::bindings;
use kernel::{error::to_result, prelude::*};

/// Bytes that are mapped for one work request at a time.
pub(super) struct Buffer {
    bytes: KVec<u8>,
    address: Option<u64>,
}

impl Buffer {
    pub(super) fn with_contents(contents: &[u8]) -> Result<Self> {
        let mut bytes = KVec::new();
        bytes.extend_from_slice(contents, GFP_KERNEL)?;
        Ok(Self {
            bytes,
            address: None,
        })
    }

    /// Returns the bytes, or none while the adapter has them.
    pub(super) fn bytes(&self) -> &[u8] {
        if self.address.is_some() {
            &[]
        } else {
            &self.bytes
        }
    }

    pub(super) fn map(&mut self, on: &Resources, to_device: bool) -> Result<bindings::ib_sge> {
        let (data, len, mut addr) = (self.bytes.as_mut_ptr(), self.bytes.len(), 0);
        // SAFETY: The device is attached, and the bytes come from `kmalloc`, as DMA requires.
        to_result(unsafe {
            bindings::rdma_helper_dma_map(
                on.device.as_raw(),
                data.cast(),
                len,
                to_device,
                &mut addr,
            )
        })?;
        self.address = Some(addr);
        Ok(bindings::ib_sge {
            addr,
            length: len as u32,
            // SAFETY: `on` owns the domain, whose key never changes.
            lkey: unsafe { (*on.pd).local_dma_lkey },
        })
    }

    pub(super) fn unmap(&mut self, on: &Resources, to_device: bool) {
        if let Some(address) = self.address.take() {
            // SAFETY: `map` made this mapping, with the same device, size and direction.
            unsafe {
                bindings::rdma_helper_dma_unmap(
                    on.device.as_raw(),
                    address,
                    self.bytes.len(),
                    to_device,
                )
            };
        }
    }
}
