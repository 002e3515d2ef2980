// SPDX-License-Identifier: GPL-2.0

//! Datagram queue pairs: their receive queues, and what they accept.

use crate::{
    bindings,
    completion_queue::CompletionQueue,
    layout::{Envelope, Grh, PortState, MULTICAST_QPN},
    ring::Ring,
};
use kernel::{prelude::*, sync::Arc};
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

pub(crate) struct QueuePair {
    /// The address of the `ib_qp`, which names the queue pair and is never followed.
    pub(crate) handle: usize,
    pub(crate) number: u32,
    pub(crate) port: u32,
    pub(crate) state: bindings::ib_qp_state,
    pub(crate) qkey: u32,
    pub(crate) pkey_index: u16,
    pub(crate) signal_all: bool,
    pub(crate) send_cq: Arc<CompletionQueue>,
    pub(crate) receive_cq: Arc<CompletionQueue>,
    pub(crate) receives: Ring<Receive>,
    /// The MGIDs that it is attached to. There is room for [`MAX_GROUPS`].
    pub(crate) groups: KVec<[u8; 16]>,
}

impl QueuePair {
    pub(crate) fn completion(&self, id: u64, opcode: bindings::ib_wc_opcode) -> bindings::ib_wc {
        let mut completion = bindings::ib_wc {
            qp: self.handle as *mut _,
            opcode,
            port_num: self.port,
            ..Default::default()
        };
        completion.__bindgen_anon_1.wr_id = id;
        if self.state == bindings::IB_QPS_ERR {
            completion.status = bindings::IB_WC_WR_FLUSH_ERR;
        }
        completion
    }

    pub(crate) fn set_state(&mut self, state: bindings::ib_qp_state) {
        self.state = state;
        if state == bindings::IB_QPS_ERR {
            while let Some(receive) = self.receives.pop() {
                // A consumer that lets its completion queue overflow loses completions.
                let _ = self.post(receive);
            }
        } else if state == bindings::IB_QPS_RESET {
            self.receives.retain(|_| false);
            self.send_cq.forget(self.handle as *mut _);
            self.receive_cq.forget(self.handle as *mut _);
        }
    }

    pub(crate) fn post(&mut self, receive: Receive) -> Result {
        match self.state {
            bindings::IB_QPS_RESET => Err(EINVAL),
            bindings::IB_QPS_ERR => self
                .receive_cq
                .push(self.completion(receive.id, bindings::IB_WC_RECV)),
            _ => self.receives.push(receive),
        }
    }

    pub(crate) fn is_addressed_by(&self, envelope: &Envelope) -> bool {
        matches!(self.state, bindings::IB_QPS_RTR | bindings::IB_QPS_RTS)
            && match envelope.dqpn {
                MULTICAST_QPN => envelope.has_grh != 0 && self.groups.contains(&envelope.grh.dgid),
                number => number == self.number,
            }
    }

    /// The index of the P_Key that admits a packet. Two limited members cannot talk.
    fn admit(&self, port: &PortState, pkey: u16) -> Option<u16> {
        const FULL: u16 = 0x8000;
        let admits = |own: &u16| (own ^ pkey) & !FULL == 0 && (own | pkey) > FULL;
        match self.number {
            0 => Some(0),
            1 => port.pkeys.iter().position(admits).map(|index| index as u16),
            _ => admits(port.pkeys.get(usize::from(self.pkey_index))?).then_some(self.pkey_index),
        }
    }

    pub(crate) fn receive(&mut self, port: &PortState, envelope: &Envelope, data: &[u8]) -> Result {
        let pkey_index = self.admit(port, envelope.pkey).ok_or(EPERM)?;
        if self.number != 0 && envelope.qkey != self.qkey {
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
        self.receive_cq.push(bindings::ib_wc {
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
            ..self.completion(receive.id, bindings::IB_WC_RECV)
        })
    }
}
