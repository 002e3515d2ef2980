// SPDX-License-Identifier: GPL-2.0

//! The sending half of a queue pair.

use super::{
    datagram::Datagram,
    domain::Domain,
    handle::{AddressHandle, HandleTable, Target},
    send_queue::SendQueue,
};
use crate::{ah::AhAttr, alloc::NOIO};
use kernel::{prelude::*, sync::Arc};

/// The sending half of a queue pair. Clones can be stored, and used by many threads at once.
///
/// Datagrams have the queue pair's own P_Key and Q_Key, and their payload is copied. A send can
/// fail with:
///
/// | Error          | Because                                                                   |
/// |----------------|---------------------------------------------------------------------------|
/// | `EAGAIN`       | The send queue is full.                                                   |
/// | `EDESTADDRREQ` | The handle leads nowhere for now.                                         |
/// | `EMSGSIZE`     | The payload is larger than the handle's MTU.                              |
/// | `EINVAL`       | The payload is empty, the QPN has over 24 bits, or the handle is foreign. |
/// | `ENODEV`       | The queue pair has gone.                                                  |
///
/// # Examples
///
/// ```
/// use rdma::ud::{AddressHandle, Sender};
///
/// fn stream(sender: &Sender, ah: &AddressHandle, qpn: u32, data: &[u8]) -> Result {
///     for payload in data.chunks(ah.mtu()?) {
///         while let Err(error) = sender.post(ah, qpn, payload) {
///             if error != EAGAIN {
///                 return Err(error);
///             }
///             sender.wait_for_room(1000)?;
///         }
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Sender {
    pub(super) queue: Arc<SendQueue>,
    handles: Arc<HandleTable>,
}

impl Sender {
    /// Returns the number of the queue pair.
    pub fn qpn(&self) -> u32 {
        self.queue.qpn()
    }

    /// Makes an address handle that has no path until it is [set](AddressHandle::set). Sleeps.
    pub fn empty_ah(&self) -> Result<AddressHandle> {
        AddressHandle::new(&self.handles, None, NOIO)
    }

    /// Makes an address handle, without sleeping. Attributes carry no path MTU, so the handle gets
    /// the port's largest MTU.
    pub fn create_ah(&self, attr: &AhAttr<'_>) -> Result<AddressHandle> {
        let target = Target::new(self.handles.domain()?, attr, usize::MAX, GFP_ATOMIC)?;
        AddressHandle::new(&self.handles, Some(target), GFP_ATOMIC)
    }

    /// Makes the address handle that [`Self::reply`] would use, to reply later or often. Sleeps.
    pub fn ah_back_to(&self, datagram: &Datagram<'_>) -> Result<AddressHandle> {
        AddressHandle::new(&self.handles, Some(self.reply_target(datagram)?), NOIO)
    }

    fn reply_target(&self, datagram: &Datagram<'_>) -> Result<Arc<Target>> {
        let domain = self.handles.domain()?;
        let attr = datagram.reply_attr(domain.port()?)?;
        Target::new(domain.clone(), &attr, usize::MAX, NOIO)
    }

    /// Posts a datagram, in any context. It does not wait, neither for room nor for the adapter.
    pub fn post(&self, ah: &AddressHandle, qpn: u32, payload: &[u8]) -> Result {
        (self.queue).post(&ah.target(&self.handles)?, qpn, payload, None)
    }

    /// Posts a datagram to whoever sent `datagram`, with a GRH if `datagram` had one. It may sleep
    /// to make the address handle, but waits neither for room nor for the adapter.
    ///
    /// The reply takes the request's service level, and fits the path if it is no longer than the
    /// request. For a multicast datagram on InfiniBand, the reply goes from the base LID and GID.
    /// Where the routing engine picks a service level for each path, resolve a path to the sender
    /// of a multicast datagram instead.
    pub fn reply(&self, datagram: &Datagram<'_>, payload: &[u8]) -> Result {
        (self.queue).post(&self.reply_target(datagram)?, datagram.qpn(), payload, None)
    }

    /// Sends a datagram, and sleeps until there is room and then until the adapter is done. Gives
    /// `EIO` if the adapter failed.
    pub fn send(&self, ah: &AddressHandle, qpn: u32, payload: &[u8]) -> Result {
        self.queue.send(&ah.target(&self.handles)?, qpn, payload)
    }

    /// Sleeps until the send queue has room, or fails with `ETIMEDOUT`, `EINTR` or `ENODEV`.
    pub fn wait_for_room(&self, ms: u32) -> Result {
        self.queue.wait_for_room(ms)
    }

    /// Returns how many sends the adapter has completed with an error. A datagram that the fabric
    /// loses is not counted.
    pub fn failures(&self) -> u64 {
        self.queue.failures()
    }
}

/// On drop, frees everything in a sender and its handles that refers to the adapter.
pub(super) struct SenderOwner(pub(super) Sender);

impl SenderOwner {
    pub(super) fn new(domain: &Arc<Domain>, qkey: u32, depth: u32) -> Result<Self> {
        Ok(Self(Sender {
            queue: SendQueue::new(domain, qkey, depth)?,
            handles: HandleTable::new(domain)?,
        }))
    }
}

impl Drop for SenderOwner {
    fn drop(&mut self) {
        self.0.queue.free_slots();
        self.0.handles.close();
    }
}
