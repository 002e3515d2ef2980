// SPDX-License-Identifier: GPL-2.0

//! The receiving side of a connection: it carries out each of the peer's requests once.

use super::{
    header::{self, next_psn, Header},
    Connection,
};
use crate::{
    bindings::{self, ib_wc_status},
    buffer::Buffer,
    memory::{Place, Remote},
    queue_pair::QpContext,
    resources::Resources,
    ring::Ring,
};
use kernel::prelude::*;

/// Where a connection's receives are posted.
pub(crate) enum Receives {
    Own(Ring<Buffer>),
    /// The handle of a shared queue.
    Shared(usize),
}

pub(super) struct Responder {
    receives: Receives,
    /// The receive that a send is filling, and how many bytes it has so far.
    filling: Option<(Buffer, usize)>,
    /// The PSN of the request that was carried out last.
    last_psn: Option<u32>,
}

enum Nak {
    NotReady,
    /// The connection fails, and the requester's completion has this status.
    Fatal(ib_wc_status),
}

impl Responder {
    pub(super) fn new(receives: Receives) -> Self {
        Self {
            receives,
            filling: None,
            last_psn: None,
        }
    }

    pub(super) fn has_shared_queue(&self) -> bool {
        matches!(self.receives, Receives::Shared(_))
    }

    pub(super) fn flush(&mut self, context: &QpContext) {
        self.last_psn = None;
        if let Some((buffer, _)) = self.filling.take() {
            context.flush_receive(buffer.id);
        }
        if let Receives::Own(ring) = &mut self.receives {
            while let Some(buffer) = ring.pop() {
                context.flush_receive(buffer.id);
            }
        }
    }

    fn next_receive(&mut self, resources: &mut Resources) -> Option<(Buffer, usize)> {
        let ring = match &mut self.receives {
            Receives::Own(ring) => ring,
            Receives::Shared(handle) => resources.shared_queue(*handle).ok()?,
        };
        self.filling.take().or_else(|| Some((ring.pop()?, 0)))
    }
}

impl Connection {
    /// # Safety
    ///
    /// The buffer must belong to a receive request.
    pub(crate) unsafe fn post_receive(&mut self, buffer: Buffer) -> Result {
        match &mut self.responder.receives {
            Receives::Own(ring) => ring.push(buffer),
            Receives::Shared(_) => Err(EINVAL),
        }
    }

    pub(super) fn respond(
        &mut self,
        context: &mut QpContext,
        resources: &mut Resources,
        request: &Header,
        data: &[u8],
    ) {
        let is_repeated = self.responder.last_psn == Some(request.psn);
        if !is_repeated && request.psn != self.attributes.rq_psn {
            return;
        }
        if context.state == bindings::IB_QPS_RTR && self.responder.last_psn.is_none() {
            self.raise(bindings::IB_EVENT_COMM_EST);
        }
        let outcome = match request.opcode {
            header::READ => self.access(context, resources, request, None),
            // A duplicate: the acknowledgement was lost, so only acknowledge again.
            _ if is_repeated => Ok(0),
            header::WRITE => self.access(context, resources, request, Some(data)),
            header::WRITE_LAST_IMMEDIATE => self
                .access(context, resources, request, Some(data))
                .and_then(|_| self.report_write(context, resources, request))
                .map(|()| 0),
            _ => self
                .take_send(context, resources, request, data)
                .map(|()| 0),
        };
        let (opcode, value, length) = match outcome {
            Ok(length) => {
                self.responder.last_psn = Some(request.psn);
                self.attributes.rq_psn = next_psn(request.psn);
                (header::ACK, 0, length)
            }
            // A late copy of a read can find its region gone, and nobody waits for the response.
            Err(_) if is_repeated => return,
            Err(Nak::NotReady) => (header::RNR_NAK, self.attributes.min_rnr_timer.into(), 0),
            Err(Nak::Fatal(status)) => (header::NAK, status, 0),
        };
        let response = Header {
            opcode,
            psn: request.psn,
            value,
            ..Header::default()
        };
        self.transmit(context, resources, response, length);
        if opcode == header::NAK {
            self.set_state(context, bindings::IB_QPS_ERR);
        }
    }

    /// Writes `data`, or else reads into the adapter's fragment, and returns how many bytes to send
    /// back.
    fn access(
        &self,
        context: &QpContext,
        resources: &mut Resources,
        request: &Header,
        data: Option<&[u8]>,
    ) -> Result<usize, Nak> {
        let place = Place::Remote(
            Remote {
                address: request.address,
                key: request.key,
            },
            context.domain,
        );
        let allows = |access| self.attributes.access & access != 0;
        let done = match (data, resources.fragment.get_mut(..request.value as usize)) {
            (Some(data), _) if allows(bindings::IB_ACCESS_REMOTE_WRITE) => {
                // SAFETY: The place is no local buffer.
                unsafe { resources.regions.write(place, data) }.map(|()| 0)
            }
            (None, Some(room)) if allows(bindings::IB_ACCESS_REMOTE_READ) => {
                resources.regions.read(place, room).map(|()| room.len())
            }
            _ => Err(EACCES),
        };
        done.map_err(|_| {
            if self.responder.last_psn != Some(request.psn) {
                self.raise(bindings::IB_EVENT_QP_ACCESS_ERR);
            }
            Nak::Fatal(bindings::IB_WC_REM_ACCESS_ERR)
        })
    }

    /// Completes a receive with the immediate data of a write.
    fn report_write(
        &mut self,
        context: &QpContext,
        resources: &mut Resources,
        request: &Header,
    ) -> Result<(), Nak> {
        let (buffer, _) = self
            .responder
            .next_receive(resources)
            .ok_or(Nak::NotReady)?;
        let mut completion = context.completion(buffer.id, bindings::IB_WC_RECV_RDMA_WITH_IMM);
        completion.byte_len = request.total;
        completion.wc_flags = bindings::IB_WC_WITH_IMM as c_int;
        completion.ex.imm_data = request.immediate;
        self.complete_receive(context, completion);
        Ok(())
    }

    fn complete_receive(&self, context: &QpContext, completion: bindings::ib_wc) {
        // A consumer that lets its completion queue overflow loses completions.
        let _ = context.receive_cq.push(bindings::ib_wc {
            src_qp: self.attributes.dest_qp_num,
            slid: self.attributes.address.dlid.into(),
            pkey_index: context.pkey_index,
            ..completion
        });
    }

    fn take_send(
        &mut self,
        context: &QpContext,
        resources: &mut Resources,
        request: &Header,
        data: &[u8],
    ) -> Result<(), Nak> {
        let (buffer, offset) = self
            .responder
            .next_receive(resources)
            .ok_or(Nak::NotReady)?;
        let mut completion = context.completion(buffer.id, bindings::IB_WC_RECV);
        // SAFETY: Only the buffers of receives are posted to a receive queue.
        let mut done = unsafe { resources.regions.write(Place::Local(&buffer, offset), data) };
        if request.opcode == header::SEND_LAST_INVALIDATE {
            done = done.and_then(|()| resources.regions.invalidate(context.domain, request.key));
            completion.wc_flags = bindings::IB_WC_WITH_INVALIDATE as c_int;
            completion.ex.invalidate_rkey = request.key;
        } else if request.opcode == header::SEND_LAST_IMMEDIATE {
            completion.wc_flags = bindings::IB_WC_WITH_IMM as c_int;
            completion.ex.imm_data = request.immediate;
        }
        let filled = offset + data.len();
        let (status, outcome) = match done {
            Ok(()) if request.opcode == header::SEND => {
                self.responder.filling = Some((buffer, filled));
                return Ok(());
            }
            Ok(()) => (bindings::IB_WC_SUCCESS, Ok(())),
            Err(error) if error == E2BIG => (
                bindings::IB_WC_LOC_LEN_ERR,
                Err(bindings::IB_WC_REM_INV_REQ_ERR),
            ),
            Err(_) => (
                bindings::IB_WC_LOC_PROT_ERR,
                Err(bindings::IB_WC_REM_OP_ERR),
            ),
        };
        completion.status = status;
        completion.byte_len = filled as u32;
        self.complete_receive(context, completion);
        outcome.map_err(Nak::Fatal)
    }
}
