// SPDX-License-Identifier: GPL-2.0

//! Turning what a handler writes into a reply, or into the messages of a dump.

use super::{message::SkBuff, Dump, ExtAck, Message, Request};
use crate::{bindings, errno::EMSGSIZE};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
};

/// Runs `handler`, and sends its reply unless the reply is empty.
pub(super) fn reply(
    request: &Request<'_>,
    handler: fn(&Request<'_>, &mut Message<'_>) -> Result<(), ExtAck>,
) -> Result<(), ExtAck> {
    let buffer = SkBuff::new(bindings::GFP_KERNEL)?;
    // SAFETY: Only the reply uses the new buffer, and the reply is ended or dropped before the
    // buffer is freed.
    let mut reply = unsafe { request.begin_reply(buffer.as_raw(), 0)? };
    handler(request, &mut reply)?;
    if reply.is_empty() {
        return Ok(());
    }
    reply.end();
    // SAFETY: `into_raw` gave up the buffer, which the function consumes. It only reads the
    // request.
    let status = unsafe { bindings::rdma_helper_genlmsg_reply(buffer.into_raw(), request.info()) };
    Ok(to_result(status)?)
}

/// A dump that is under way, and how far it has got.
pub(super) struct Progress {
    dump: KBox<dyn Dump>,
    position: usize,
}

impl Progress {
    pub(super) fn new(dump: KBox<dyn Dump>) -> Self {
        Self { dump, position: 0 }
    }

    /// Writes as many messages as fit, and returns what netlink expects of a step of a dump.
    ///
    /// # Safety
    ///
    /// Nothing else uses `skb` during the call.
    pub(super) unsafe fn fill(
        &mut self,
        request: &Request<'_>,
        skb: *mut bindings::sk_buff,
    ) -> c_int {
        let status = from_result(|| loop {
            // SAFETY: The caller lends the buffer, and the previous iteration's message is gone.
            let mut message = unsafe { request.begin_reply(skb, bindings::NLM_F_MULTI as c_int) }
                .map_err(|_| EMSGSIZE)?;
            let Some(next) = self.dump.fill(request, self.position, &mut message)? else {
                return Ok(0);
            };
            message.end();
            self.position = next;
        });
        // SAFETY: The caller lends the buffer, of which the function reads the length.
        unsafe { bindings::rdma_helper_nl_dump_result(skb, status) }
    }
}
