// SPDX-License-Identifier: GPL-2.0

//! An adapter's ports and queue pairs.

use crate::{
    irq_lock::IrqLock,
    layout::{Envelope, Identity, PortState, MAX_GIDS},
    new_irq_lock,
    queue_pair::QueuePair,
};
use kernel::{prelude::*, sync::Arc};
use zerocopy::{FromZeros, IntoBytes};

pub(crate) const MAX_QUEUE_PAIRS: usize = 256;
const MAX_PORTS: u32 = 16;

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

pub(crate) struct State {
    pub(crate) ports: Ports,
    /// There is room for [`MAX_QUEUE_PAIRS`].
    pub(crate) queue_pairs: KVVec<QueuePair>,
    pub(crate) last_qpn: u32,
}

pub(crate) struct Ports(KVec<PortState>);

impl Ports {
    pub(crate) fn get(&mut self, number: u32) -> Result<&mut PortState> {
        self.0
            .get_mut((number as usize).wrapping_sub(1))
            .ok_or(EINVAL)
    }
}

/// An adapter. It exists apart from its [`Registration`](crate::Registration), so that packets
/// flow while clients are being added and removed.
#[pin_data]
pub struct Adapter {
    pub(crate) identity: Identity,
    pub(crate) link: Arc<dyn Link>,
    #[pin]
    pub(crate) state: IrqLock<State>,
}

impl Adapter {
    /// Makes an adapter whose ports have no state yet.
    pub fn new(identity: Identity, link: Arc<dyn Link>) -> Result<Arc<Self>> {
        if !(1..=MAX_PORTS).contains(&identity.ports)
            || !(1..=MAX_GIDS).contains(&identity.gids.into())
        {
            return Err(EINVAL);
        }
        let state = State {
            ports: Ports(Self::blank_ports(identity.ports)?),
            queue_pairs: KVVec::with_capacity(MAX_QUEUE_PAIRS, GFP_KERNEL)?,
            last_qpn: 1,
        };
        let adapter = pin_init!(Self { identity, link, state <- new_irq_lock!(state) });
        Arc::pin_init(adapter, GFP_KERNEL)
    }

    fn blank_ports(count: u32) -> Result<KVec<PortState>> {
        let mut ports = KVec::new();
        for _ in 0..count {
            ports.push(PortState::new_zeroed(), GFP_KERNEL)?;
        }
        Ok(ports)
    }

    /// Changes a port. ib_core notices at the next event.
    pub fn set_port(&self, port: u32, new: &PortState) -> Result {
        self.state.with(|state| {
            state
                .ports
                .get(port)?
                .as_mut_bytes()
                .copy_from_slice(new.as_bytes());
            Ok(())
        })
    }

    /// Gives a packet to the queue pairs that it is for.
    ///
    /// If none takes it, the error says why: `ENOENT` for no such queue pair, `EPERM` for the P_Key,
    /// `EACCES` for the Q_Key, `EAGAIN` for no posted receive and `E2BIG` for one that is too small.
    pub fn receive(&self, port: u32, envelope: &Envelope, payload: &[u8]) -> Result {
        self.state.with(|state| {
            let attributes = state.ports.get(port)?;
            let mut result = Err(ENOENT);
            for qp in &mut state.queue_pairs {
                if qp.port == port && qp.is_addressed_by(envelope) {
                    result = result.or(qp.receive(attributes, envelope, payload));
                }
            }
            result
        })
    }
}
