// SPDX-License-Identifier: GPL-2.0

//! A port's share of the local service: it carries requests to the state machine, and replies back.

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

pub(crate) struct Requests {
    /// Those that have been taken from the port's queue, and when the first of them came.
    batch: (Messages, Instant),
    pub(crate) replier: Replier,
}

impl Requests {
    pub(crate) fn new(socket: Arc<LsSocket>) -> Result<Self> {
        Ok(Self {
            batch: Default::default(),
            replier: Replier::new(socket)?,
        })
    }

    /// Deals with the next request, if there is one. Returns whether the cache had its path.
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
        let disposition = port.drive(|machine| {
            let disposition = machine.client.serve(&request, *made, now());
            if disposition.is_none() {
                machine.transmit();
            }
            disposition
        });
        // A port that is closed has no machine.
        let disposition = disposition.unwrap_or(Some(Disposition::Decline));
        if let Some(disposition) = &disposition {
            self.replier.reply(request.sequence, disposition);
        }
        Some(matches!(disposition, Some(Disposition::Answer(_))))
    }

    /// Serves up to `limit` requests while the cache has their paths. Returns whether that was all,
    /// in which case the state machine has nothing new to do.
    pub(crate) fn serve_from_cache(&mut self, port: &Port, limit: usize) -> bool {
        let mut served = (0..limit).map(|_| self.serve_next(port));
        served.find(|&outcome| outcome != Some(true)) == Some(None)
    }

    /// Has the kernel wait for what the port holds, given the `oldest` that its machine has.
    /// Returns when to call this again.
    pub(crate) fn extend_wait(&mut self, oldest: Option<Instant>) -> Option<Instant> {
        let (messages, made) = &self.batch;
        let unread = (!messages.is_empty()).then_some(*made);
        self.replier.extend_wait(Instant::earliest(oldest, unread))
    }
}
