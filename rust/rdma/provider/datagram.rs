// SPDX-License-Identifier: GPL-2.0

//! Datagram queue pairs: their receive queues, and what they accept.

use crate::{
    bindings,
    layout::{Envelope, Grh, PortState, MULTICAST_QPN},
    queue_pair::Context,
    ring::Ring,
};
use kernel::prelude::*;
use zerocopy::IntoBytes;

pub(crate) const MAX_RECEIVE_SEGMENTS: usize = 2;
pub(crate) const MAX_GROUPS: usize = 256;

/// A posted receive.
///
/// # Invariants
///
/// Each segment is the address and the length of memory that only this request may touch.
pub(crate) struct Receive {
    id: u64,
    segments: [(u64, usize); MAX_RECEIVE_SEGMENTS],
}

impl Receive {
    /// # Safety
    ///
    /// `list` must hold kernel addresses of memory that is the request's for as long as it lives.
    pub(crate) unsafe fn new(id: u64, list: &[bindings::ib_sge]) -> Result<Self> {
        let mut segments = [(0, 0); MAX_RECEIVE_SEGMENTS];
        for (segment, sge) in segments
            .get_mut(..list.len())
            .ok_or(EINVAL)?
            .iter_mut()
            .zip(list)
        {
            *segment = (sge.addr, sge.length as usize);
        }
        Ok(Self { id, segments })
    }

    fn room(&self) -> usize {
        self.segments.iter().map(|&(_, length)| length).sum()
    }

    /// Appends as much of `data` as fits.
    fn append(&mut self, mut data: &[u8]) {
        for (address, length) in self.segments.iter_mut().filter(|segment| segment.1 > 0) {
            let (now, later) = data.split_at(data.len().min(*length));
            // SAFETY: By the invariant `length` bytes are writable, and `data` is not among them.
            unsafe { (*address as *mut u8).copy_from_nonoverlapping(now.as_ptr(), now.len()) };
            *address += now.len() as u64;
            *length -= now.len();
            data = later;
        }
    }
}

pub(crate) struct Datagrams {
    pub(crate) qkey: u32,
    receives: Ring<Receive>,
    /// The MGIDs that it is attached to. There is room for [`MAX_GROUPS`].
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

    pub(crate) fn set_state(&mut self, context: &mut Context, state: bindings::ib_qp_state) {
        context.state = state;
        if state == bindings::IB_QPS_ERR {
            while let Some(receive) = self.receives.pop() {
                context.flush_receive(receive.id);
            }
        } else if state == bindings::IB_QPS_RESET {
            self.receives.retain(|_| false);
        }
    }

    pub(crate) fn post(&mut self, receive: Receive) -> Result {
        self.receives.push(receive)
    }

    pub(crate) fn is_addressed_by(&self, context: &Context, envelope: &Envelope) -> bool {
        match envelope.dqpn {
            _ if envelope.is_reliable() => false,
            MULTICAST_QPN => envelope.has_grh != 0 && self.groups.contains(&envelope.grh.dgid),
            number => number == context.number,
        }
    }

    pub(crate) fn receive(
        &mut self,
        context: &Context,
        port: &PortState,
        envelope: &Envelope,
        data: &[u8],
    ) -> Result {
        let pkey_index = context.admit(port, envelope.pkey).ok_or(EPERM)?;
        if context.number != 0 && envelope.qkey != self.qkey {
            return Err(EACCES);
        }
        let length = size_of::<Grh>() + data.len();
        if self
            .receives
            .front()
            .is_some_and(|receive| receive.room() < length)
        {
            return Err(E2BIG);
        }
        let mut receive = self.receives.pop().ok_or(EAGAIN)?;
        receive.append(envelope.grh.as_bytes());
        receive.append(data);
        context.receive_cq.push(bindings::ib_wc {
            byte_len: length as u32,
            src_qp: envelope.sqpn,
            slid: envelope.slid.into(),
            wc_flags: if envelope.has_grh != 0 {
                bindings::IB_WC_GRH as c_int
            } else {
                0
            },
            pkey_index,
            sl: envelope.sl,
            dlid_path_bits: (envelope.dlid & port.path_mask()) as u8,
            ..context.completion(receive.id, bindings::IB_WC_RECV)
        })
    }
}
