// SPDX-License-Identifier: GPL-2.0

//! What queue pairs of every type have: a state, a port, a partition and completion queues.

use crate::{bindings, completion_queue::CompletionQueue, domain::Domain, layout::PortState};
use kernel::sync::Arc;

pub(crate) struct QpContext {
    /// The address of the `ib_qp`, which names the queue pair and is never dereferenced.
    pub(crate) handle: usize,
    /// The address that its completions carry: `handle`, or that of a process's `StandIn`.
    pub(crate) name: usize,
    pub(crate) domain: Domain,
    pub(crate) capacity: bindings::ib_qp_cap,
    pub(crate) number: u32,
    pub(crate) port: u32,
    pub(crate) state: bindings::ib_qp_state,
    pub(crate) pkey_index: u16,
    pub(crate) signal_all: bool,
    pub(crate) send_cq: Arc<CompletionQueue>,
    pub(crate) receive_cq: Arc<CompletionQueue>,
}

impl QpContext {
    /// A completion whose status is success, or a flush in the error state.
    pub(crate) fn completion(&self, id: u64, opcode: bindings::ib_wc_opcode) -> bindings::ib_wc {
        let mut completion = bindings::ib_wc {
            qp: self.name as *mut _,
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

    /// Completes a receive in the error state. A reset drops it without a completion.
    pub(crate) fn flush_receive(&self, id: u64) {
        if self.state == bindings::IB_QPS_RESET {
            return;
        }
        // A consumer that lets its completion queue overflow loses completions.
        let _ = self
            .receive_cq
            .push(self.completion(id, bindings::IB_WC_RECV));
    }

    pub(crate) fn can_receive(&self) -> bool {
        matches!(
            self.state,
            bindings::IB_QPS_RTR | bindings::IB_QPS_RTS | bindings::IB_QPS_SQE
        )
    }

    /// The index of the P_Key that admits a packet. Two limited members cannot talk.
    pub(crate) fn admit(&self, port: &PortState, pkey: u16) -> Option<u16> {
        const FULL: u16 = 0x8000;
        let admits = |own: &u16| (own ^ pkey) & !FULL == 0 && (own | pkey) > FULL;
        match self.number {
            0 => Some(0),
            1 => port.pkeys.iter().position(admits).map(|index| index as u16),
            _ => admits(port.pkeys.get(usize::from(self.pkey_index))?).then_some(self.pkey_index),
        }
    }
}
