// SPDX-License-Identifier: GPL-2.0

//! A port's part of the local service: passes ib_sa's requests to the state machine, and replies.

use crate::{
    ls_socket::{LsSocket, Replier},
    memory::now,
    port::Port,
};
use kernel::{prelude::*, sync::Arc};
use rdma::local_service::Messages;
use sa::{
    local_service::{Disposition, Message},
    time::Instant,
};

pub(crate) struct LsRequests {
    /// The requests taken from the port's queue, and the arrival time of the oldest.
    batch: (Messages, Instant),
    pub(crate) replier: Replier,
}

impl LsRequests {
    pub(crate) fn new(socket: Arc<LsSocket>) -> Result<Self> {
        Ok(Self {
            batch: Default::default(),
            replier: Replier::new(socket)?,
        })
    }

    /// Serves the next request, and returns whether it was a cache hit. Returns `None` if no
    /// request is left.
    pub(crate) fn serve_next(&mut self, port: &Port) -> Option<bool> {
        if self.batch.0.is_empty() {
            self.batch = port.queue.take_requests();
        }
        let (messages, made) = &mut self.batch;
        let message = messages.pop()?;
        let request = match Message::parse(message.bytes()) {
            Some(Message::Resolve(request)) if !self.replier.socket.yields(&message) => request,
            _ => return Some(false),
        };
        let disposition = port.with_machine(|machine| {
            let disposition = machine.client.serve(&request, *made, now());
            if disposition.is_none() {
                machine.transmit();
            }
            disposition
        });
        // A closed port has no machine, and declines.
        let disposition = disposition.unwrap_or(Some(Disposition::Decline));
        if let Some(disposition) = &disposition {
            self.replier.reply(request.sequence, disposition);
        }
        Some(matches!(disposition, Some(Disposition::Answer(_))))
    }

    /// Serves up to `limit` requests, and stops after the first that is not a cache hit. Returns
    /// whether all requests were hits and none is left. The state machine then has no new work.
    pub(crate) fn serve_from_cache(&mut self, port: &Port, limit: usize) -> bool {
        let mut served = (0..limit).map(|_| self.serve_next(port));
        served.find(|&outcome| outcome != Some(true)) == Some(None)
    }

    /// Extends ib_sa's timeout to cover the port's requests: the batch, and the `oldest` in the
    /// state machine. Returns when to call this again.
    pub(crate) fn extend_wait(&mut self, oldest: Option<Instant>) -> Option<Instant> {
        let (messages, made) = &self.batch;
        let unread = (!messages.is_empty()).then_some(*made);
        self.replier.extend_wait(Instant::earliest(oldest, unread))
    }
}
