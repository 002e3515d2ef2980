// SPDX-License-Identifier: GPL-2.0

//! An adapter and its queue pairs.

use crate::{
    bindings,
    connection::Connection,
    datagram::Datagrams,
    irq_lock::IrqLock,
    layout::{Envelope, Identity, PortState, MAX_GIDS, MULTICAST_QPN},
    new_irq_lock,
    queue_pair::QpContext,
    resources::{Link, Resources},
};
use kernel::{prelude::*, sync::Arc};
use zerocopy::IntoBytes;

pub(crate) const MAX_QUEUE_PAIRS: usize = 2048;
const MAX_PORTS: u32 = 16;

pub(crate) enum Service {
    Datagram(Datagrams),
    Reliable(KBox<Connection>),
}

pub(crate) struct QueuePair {
    pub(crate) context: QpContext,
    pub(crate) service: Service,
}

impl QueuePair {
    pub(crate) fn set_state(&mut self, state: bindings::ib_qp_state) {
        let context = &mut self.context;
        match &mut self.service {
            Service::Datagram(datagrams) => datagrams.set_state(context, state),
            Service::Reliable(connection) => connection.set_state(context, state),
        }
        if state == bindings::IB_QPS_RESET {
            context.send_cq.forget(context.name as *mut _);
            context.receive_cq.forget(context.name as *mut _);
        }
    }
}

pub(crate) struct AdapterState {
    pub(crate) resources: Resources,
    /// Preallocated for [`MAX_QUEUE_PAIRS`].
    pub(crate) queue_pairs: KVVec<QueuePair>,
    last_qpn: u32,
}

/// An adapter. It exists apart from its [`Registration`](crate::Registration), so that packets
/// flow while clients are being added and removed.
#[pin_data]
pub struct Adapter {
    pub(crate) identity: Identity,
    #[pin]
    pub(crate) state: IrqLock<AdapterState>,
}

impl Adapter {
    /// Makes an adapter whose ports have no state yet.
    pub fn new(identity: Identity, link: Arc<dyn Link>) -> Result<Arc<Self>> {
        if !(1..=MAX_PORTS).contains(&identity.ports)
            || !(1..=MAX_GIDS).contains(&identity.gids.into())
        {
            return Err(EINVAL);
        }
        let state = AdapterState {
            resources: Resources::new(link, identity.ports)?,
            queue_pairs: KVVec::with_capacity(MAX_QUEUE_PAIRS, GFP_KERNEL)?,
            last_qpn: 1,
        };
        let adapter = pin_init!(Self { identity, state <- new_irq_lock!(state) });
        Arc::pin_init(adapter, GFP_KERNEL)
    }

    /// QPNs are never reused, so that a late packet finds no new owner.
    pub(crate) fn new_qpn(&self) -> Result<u32> {
        self.state.with(|state| {
            state.last_qpn = (state.last_qpn + 1).min(MULTICAST_QPN);
            (state.last_qpn < MULTICAST_QPN)
                .then_some(state.last_qpn)
                .ok_or(ENOMEM)
        })
    }

    /// Changes a port. ib_core notices at the next event.
    pub fn set_port(&self, port: u32, new: &PortState) -> Result {
        self.state.with(|state| {
            let own = state.resources.ports.get(port)?;
            own.as_mut_bytes().copy_from_slice(new.as_bytes());
            Ok(())
        })
    }

    /// Gives a packet to the queue pairs that it is for.
    ///
    /// If no queue pair takes the packet, the error says why: `ENOENT` for no such queue pair,
    /// `EPERM` for the P_Key, `EACCES` for the Q_Key, `ENOTCONN` for another path than the
    /// connection's, `EAGAIN` for no posted receive and `E2BIG` for one that is too small.
    pub fn receive(&self, port: u32, envelope: &Envelope, payload: &[u8]) -> Result {
        self.state.with(
            |AdapterState {
                 resources,
                 queue_pairs,
                 ..
             }| {
                let mut result = resources.ports.get(port).and(Err(ENOENT));
                for QueuePair { context, service } in queue_pairs {
                    if context.port != port || !context.can_receive() {
                        continue;
                    }
                    result = result.or(match service {
                        Service::Datagram(own) if own.is_addressed_by(context, envelope) => {
                            own.receive(context, resources, envelope, payload)
                        }
                        Service::Reliable(own)
                            if envelope.is_reliable() && envelope.dqpn == context.number =>
                        {
                            own.receive(context, resources, envelope, payload)
                        }
                        _ => continue,
                    });
                }
                result
            },
        )
    }

    /// Retransmits the fragments that have timed out. Returns whether any connection still waits.
    ///
    /// The adapter has no timer. After the adapter has sent an RC packet, the driver must call this
    /// every few milliseconds until it returns `false`.
    pub fn expire(&self) -> bool {
        self.state.with(|state| {
            let mut is_waiting = false;
            for QueuePair { context, service } in &mut state.queue_pairs {
                if let Service::Reliable(connection) = service {
                    is_waiting |= connection.expire(context, &mut state.resources);
                }
            }
            is_waiting
        })
    }
}
