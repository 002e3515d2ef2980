// SPDX-License-Identifier: GPL-2.0

//! Datagram queue pairs: what they send, their receive queues, and what they accept.

use crate::{
    address::Address,
    bindings,
    buffer::Buffer,
    layout::{Envelope, Grh, MAX_PAYLOAD, MULTICAST_QPN},
    memory::Place,
    queue_pair::QpContext,
    resources::Resources,
    ring::Ring,
};
use kernel::prelude::*;
use zerocopy::IntoBytes;

pub(crate) const MAX_GROUPS: usize = 256;

/// What a datagram's work request has besides its memory.
pub(crate) struct Destination {
    pub(crate) address: Address,
    pub(crate) qpn: u32,
    pub(crate) qkey: u32,
    /// Only the GSI queue pair chooses a partition for each send.
    pub(crate) pkey_index: u16,
    pub(crate) immediate: Option<u32>,
}

pub(crate) struct Datagrams {
    pub(crate) qkey: u32,
    receives: Ring<Buffer>,
    /// The MGIDs that the queue pair is attached to. Preallocated for [`MAX_GROUPS`].
    pub(crate) groups: KVec<[u8; 16]>,
}

impl Datagrams {
    pub(crate) fn new(receives: usize) -> Result<Self> {
        Ok(Self {
            qkey: 0,
            receives: Ring::new(receives)?,
            groups: KVec::with_capacity(MAX_GROUPS, GFP_KERNEL)?,
        })
    }

    pub(crate) fn set_state(&mut self, context: &mut QpContext, state: bindings::ib_qp_state) {
        context.state = state;
        if state == bindings::IB_QPS_ERR {
            while let Some(receive) = self.receives.pop() {
                context.flush_receive(receive.id);
            }
        } else if state == bindings::IB_QPS_RESET {
            self.receives.retain(|_| false);
        }
    }

    /// # Safety
    ///
    /// The buffer must belong to a receive request.
    pub(crate) unsafe fn post_receive(&mut self, buffer: Buffer) -> Result {
        self.receives.push(buffer)
    }

    /// Sends a datagram, and returns the status of its completion.
    pub(crate) fn send(
        &self,
        context: &mut QpContext,
        resources: &mut Resources,
        to: &Destination,
        buffer: &Buffer,
    ) -> Result<bindings::ib_wc_status> {
        const USE_OWN_QKEY: u32 = 1 << 31;
        let length = buffer.len();
        if length > MAX_PAYLOAD {
            return Err(EINVAL);
        }
        let pkey_index = match context.number {
            1 => to.pkey_index,
            _ => context.pkey_index,
        };
        let envelope = Envelope {
            dqpn: to.qpn & MULTICAST_QPN,
            sqpn: context.number,
            qkey: match to.qkey & USE_OWN_QKEY {
                0 => to.qkey,
                _ => self.qkey,
            },
            immediate: to.immediate.unwrap_or(0),
            has_immediate: to.immediate.is_some().into(),
            ..to.address
                .envelope(resources.ports.get(context.port)?, pkey_index, length)?
        };
        let data = resources.fragment.get_mut(..length).ok_or(EINVAL)?;
        if resources
            .regions
            .read(Place::Local(buffer, 0), data)
            .is_err()
        {
            context.state = bindings::IB_QPS_SQE;
            return Ok(bindings::IB_WC_LOC_PROT_ERR);
        }
        resources
            .link
            .transmit(context.port, &envelope, length, &mut [&*data].into_iter());
        Ok(bindings::IB_WC_SUCCESS)
    }

    pub(crate) fn is_addressed_by(&self, context: &QpContext, envelope: &Envelope) -> bool {
        match envelope.dqpn {
            _ if envelope.is_reliable() => false,
            // QP0 takes only what came on VL15, from another QP0.
            0 if envelope.sqpn != 0 => false,
            MULTICAST_QPN => envelope.has_grh != 0 && self.groups.contains(&envelope.grh.dgid),
            number => number == context.number,
        }
    }

    pub(crate) fn receive(
        &mut self,
        context: &mut QpContext,
        resources: &mut Resources,
        envelope: &Envelope,
        data: &[u8],
    ) -> Result {
        let port = resources.ports.get(context.port)?;
        let pkey_index = context.admit(port, envelope.pkey).ok_or(EPERM)?;
        if context.number != 0 && envelope.qkey != self.qkey {
            return Err(EACCES);
        }
        let length = size_of::<Grh>() + data.len();
        if self
            .receives
            .front()
            .is_some_and(|receive| receive.len() < length)
        {
            return Err(E2BIG);
        }
        let receive = self.receives.pop().ok_or(EAGAIN)?;
        let mut completion = bindings::ib_wc {
            byte_len: length as u32,
            src_qp: envelope.sqpn,
            slid: envelope.slid.into(),
            pkey_index,
            sl: envelope.sl,
            dlid_path_bits: (envelope.dlid & port.path_mask()) as u8,
            ..context.completion(receive.id, bindings::IB_WC_RECV)
        };
        if envelope.has_grh != 0 {
            completion.wc_flags |= bindings::IB_WC_GRH as c_int;
        }
        if envelope.has_immediate != 0 {
            completion.wc_flags |= bindings::IB_WC_WITH_IMM as c_int;
            completion.ex.imm_data = envelope.immediate;
        }
        let write = |offset, bytes| {
            // SAFETY: Only the buffers of receives are posted to the receive queue.
            unsafe {
                resources
                    .regions
                    .write(Place::Local(&receive, offset), bytes)
            }
        };
        let written =
            write(0, envelope.grh.as_bytes()).and_then(|()| write(size_of::<Grh>(), data));
        if written.is_err() {
            completion.status = bindings::IB_WC_LOC_PROT_ERR;
        }
        let pushed = context.receive_cq.push(completion);
        if written.is_err() {
            self.set_state(context, bindings::IB_QPS_ERR);
        }
        pushed
    }
}
