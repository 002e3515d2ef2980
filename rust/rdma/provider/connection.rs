// SPDX-License-Identifier: GPL-2.0

//! Reliable connections: their path, their state, and which packets they accept.
//!
//! A message travels in fragments, one at a time, and each is acknowledged. That is not
//! InfiniBand's packet format, but every fragment and acknowledgement crosses the fabric on its
//! sender's path.

use crate::{
    address::Address, bindings, interrupt::Interrupt, layout::Envelope, queue_pair::QpContext,
    resources::Resources,
};
use kernel::prelude::*;
use zerocopy::{FromBytes, IntoBytes};

mod header;
mod requester;
mod responder;

use header::Header;
use requester::Requester;
pub(crate) use requester::{Extra, Operation, Request};
pub(crate) use responder::Receives;
use responder::Responder;

/// What `ib_modify_qp` has set, in the encodings of `struct ib_qp_attr`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes {
    pub(crate) address: Address,
    pub(crate) path_mtu: u32,
    pub(crate) dest_qp_num: u32,
    pub(crate) access: u32,
    /// The PSN of the request to send, or of the request whose acknowledgement is awaited.
    pub(crate) sq_psn: u32,
    /// The PSN of the next new request to arrive.
    pub(crate) rq_psn: u32,
    pub(crate) timeout: u8,
    pub(crate) retry_cnt: u8,
    pub(crate) rnr_retry: u8,
    pub(crate) min_rnr_timer: u8,
}

/// Dropping it sleeps.
pub(crate) struct Connection {
    pub(crate) attributes: Attributes,
    requester: Requester,
    responder: Responder,
    /// Has a bit for each `enum ib_event_type`.
    events: Pin<KBox<Interrupt>>,
}

/// # Safety
///
/// `qp` must be the address of a valid `ib_qp`.
unsafe fn dispatch(qp: usize, events: u32) {
    let qp = qp as *mut bindings::ib_qp;
    for event in (0..u32::BITS).filter(|event| (events >> event) & 1 != 0) {
        // SAFETY: The queue pair is valid, and its handler takes an event of it and its context.
        unsafe {
            let element = bindings::ib_event__bindgen_ty_1 { qp };
            let mut event = bindings::ib_event {
                device: (*qp).device,
                element,
                event,
            };
            if let Some(handler) = (*qp).event_handler {
                handler(&mut event, (*qp).qp_context);
            }
        }
    }
}

impl Connection {
    /// # Safety
    ///
    /// `qp` must outlive the connection.
    pub(crate) unsafe fn new(
        qp: *mut bindings::ib_qp,
        sends: usize,
        receives: Receives,
    ) -> Result<KBox<Self>> {
        // SAFETY: The interrupt is dropped with the connection, while `qp` is still valid.
        let events = unsafe { Interrupt::new(dispatch, qp as usize) };
        let connection = Self {
            attributes: Attributes::default(),
            requester: Requester::new(sends)?,
            responder: Responder::new(receives),
            events: KBox::pin_init(events, GFP_KERNEL)?,
        };
        Ok(KBox::new(connection, GFP_KERNEL)?)
    }

    fn raise(&self, event: bindings::ib_event_type) {
        self.events.raise(1 << event);
    }

    pub(crate) fn set_state(&mut self, context: &mut QpContext, state: bindings::ib_qp_state) {
        let old = core::mem::replace(&mut context.state, state);
        if matches!(state, bindings::IB_QPS_ERR | bindings::IB_QPS_RESET) {
            self.requester.flush(context);
            self.responder.flush(context);
        }
        if state == bindings::IB_QPS_ERR && old != state && self.responder.has_shared_queue() {
            self.raise(bindings::IB_EVENT_QP_LAST_WQE_REACHED);
        }
    }

    fn envelope(
        &self,
        context: &QpContext,
        resources: &mut Resources,
        length: usize,
    ) -> Result<Envelope> {
        let own = &self.attributes;
        let port = resources.ports.get(context.port)?;
        Ok(Envelope {
            dqpn: own.dest_qp_num,
            sqpn: context.number,
            path_mtu: own.path_mtu,
            ..own.address.envelope(port, context.pkey_index, length)?
        })
    }

    /// Sends a header and the first `length` bytes of the adapter's fragment.
    fn transmit(
        &self,
        context: &QpContext,
        resources: &mut Resources,
        header: Header,
        length: usize,
    ) {
        let total = size_of::<Header>() + length;
        let envelope = self.envelope(context, resources, total);
        if let (Ok(envelope), Some(data)) = (envelope, resources.fragment.get(..length)) {
            let mut pieces = [header.as_bytes(), data].into_iter();
            resources
                .link
                .transmit(context.port, &envelope, total, &mut pieces);
        }
    }

    /// Takes a packet, if it comes along the reverse of the connection's own path.
    pub(crate) fn receive(
        &mut self,
        context: &mut QpContext,
        resources: &mut Resources,
        envelope: &Envelope,
        payload: &[u8],
    ) -> Result {
        context
            .admit(resources.ports.get(context.port)?, envelope.pkey)
            .ok_or(EPERM)?;
        let own = self.envelope(context, resources, 0)?;
        let source = |of: &Envelope| (of.slid, of.sqpn, of.grh.sgid);
        let destination = |of: &Envelope| (of.dlid, of.dqpn, of.grh.dgid);
        if (source(envelope), destination(envelope)) != (destination(&own), source(&own))
            || (envelope.has_grh, envelope.path_mtu) != (own.has_grh, own.path_mtu)
        {
            return Err(Error::from_errno(-(bindings::ENOTCONN as c_int)));
        }
        let (header, data) = Header::read_from_prefix(payload).map_err(|_| EINVAL)?;
        if header.is_request() {
            self.respond(context, resources, &header, data);
        } else {
            self.take_response(context, resources, &header, data);
        }
        Ok(())
    }
}
