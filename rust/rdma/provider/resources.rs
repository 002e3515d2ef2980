// SPDX-License-Identifier: GPL-2.0

//! What the queue pairs of an adapter share.

use crate::{
    buffer::Buffer,
    layout::{Envelope, PortState, MAX_FRAGMENT},
    memory::Regions,
    ring::Ring,
};
use kernel::{prelude::*, sync::Arc};
use zerocopy::FromZeros;

pub(crate) const MAX_SHARED_QUEUES: usize = 32;

/// What an adapter's ports are plugged into. No method may sleep or call the adapter.
pub trait Link: Send + Sync {
    /// Sends a packet, whose payload is `length` bytes in `pieces`. It may get lost.
    fn transmit(
        &self,
        port: u32,
        envelope: &Envelope,
        length: usize,
        pieces: &mut dyn Iterator<Item = &[u8]>,
    );

    /// Says whether a subnet manager runs on a port.
    fn set_is_sm(&self, port: u32, is_sm: bool) -> Result;
}

pub(crate) struct Ports(KVec<PortState>);

impl Ports {
    pub(crate) fn get(&mut self, number: u32) -> Result<&mut PortState> {
        self.0
            .get_mut((number as usize).wrapping_sub(1))
            .ok_or(EINVAL)
    }
}

pub(crate) struct SharedQueue {
    /// The address of the `ib_srq`, which names the queue and is never dereferenced.
    pub(crate) handle: usize,
    pub(crate) receives: Ring<Buffer>,
}

pub(crate) struct Resources {
    pub(crate) link: Arc<dyn Link>,
    pub(crate) ports: Ports,
    pub(crate) regions: Regions,
    /// Preallocated for [`MAX_SHARED_QUEUES`].
    pub(crate) shared_queues: KVec<SharedQueue>,
    /// The data of the fragment or the datagram that is being sent.
    pub(crate) fragment: KVec<u8>,
}

impl Resources {
    pub(crate) fn new(link: Arc<dyn Link>, port_count: u32) -> Result<Self> {
        let mut ports = KVec::new();
        for _ in 0..port_count {
            ports.push(PortState::new_zeroed(), GFP_KERNEL)?;
        }
        Ok(Self {
            link,
            ports: Ports(ports),
            regions: Regions::new()?,
            shared_queues: KVec::with_capacity(MAX_SHARED_QUEUES, GFP_KERNEL)?,
            fragment: KVec::from_elem(0, MAX_FRAGMENT, GFP_KERNEL)?,
        })
    }

    pub(crate) fn shared_queue(&mut self, handle: usize) -> Result<&mut Ring<Buffer>> {
        let found = self
            .shared_queues
            .iter_mut()
            .find(|queue| queue.handle == handle);
        found.map(|queue| &mut queue.receives).ok_or(EINVAL)
    }
}
