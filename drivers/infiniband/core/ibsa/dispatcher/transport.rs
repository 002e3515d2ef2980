// SPDX-License-Identifier: GPL-2.0

//! Sends the engine's requests through a MAD agent.

use crate::{
    ah::{self, Source},
    port::{Local, Port},
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    client::Attached,
    gid::Kind,
    mad::{Agent, Event, Outgoing, Peer},
};
use sa::{engine::Post, port::SaAddress};

pub(super) struct Transport {
    /// Where the last request went.
    peer: Option<(SaAddress, Peer)>,
    agent: Agent,
}

impl Transport {
    pub(super) fn new(device: &Attached, link: rdma::Port<'_>, port: &Arc<Port>) -> Result<Self> {
        Ok(Self {
            peer: None,
            agent: Agent::new(device.clone(), link.number(), None, port.clone())?,
        })
    }

    /// Forgets what a port event has outdated.
    pub(super) fn reset(&mut self) {
        self.peer = None;
        self.agent.abort_all();
    }

    pub(super) fn post(&mut self, at: Local<'_, '_>, post: &Post) -> Result {
        let peer = match self.peer.take().filter(|(address, _)| *address == post.to) {
            Some((_, peer)) => peer,
            None => {
                let attr = ah::make(
                    at.link,
                    &post.to.attributes(at.snapshot.base_gid),
                    Source::Find(Kind::IB),
                )?;
                let pkey_index = at
                    .link
                    .pkey_index(post.to.pkey.0)
                    .ok_or(rdma::errno::ENOKEY)?;
                self.agent.peer(&attr, post.to.qpn, pkey_index)?
            }
        };
        let tid = (u64::from(self.agent.tid_prefix()) << 32) | u64::from(post.tid);
        let mad = Outgoing {
            header: &post.request.header(tid).to_bytes(),
            data: post.request.data(),
            timeout_ms: post.timeout.0.max(1),
            tag: post.tid,
        };
        let posted = self.agent.post(&peer, &mad);
        self.peer = Some((post.to, peer));
        posted
    }

    pub(super) fn set_slack(&mut self, slack: u32) {
        self.agent.set_slack(slack as usize);
    }

    pub(super) fn next_event(&mut self) -> Option<Event> {
        self.agent.next_event()
    }
}
