// SPDX-License-Identifier: GPL-2.0

//! Carries MADs between a port's state machine and ib_mad.

use crate::{
    ah::{self, Source},
    host::{Host, PortRef},
    memory::now,
    params,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    gid::Kind,
    mad::{self, Agent, Outgoing, Peer, Received},
    worker::Wake,
};
use sa::{
    client::{Client, Event, NoticeMode},
    engine::{MadSend, SendResult},
    mad::Method,
    notice::Report,
    peer::{Probe, Responder},
    port::{SaAddress, Snapshot},
    record::Record,
    Gid, Lid,
};
use zerocopy::IntoBytes;

pub(crate) struct Transport {
    /// The destination of the last request, kept to reuse its address handle.
    peer: Option<(SaAddress, Peer)>,
    /// ib_mad lets an agent of the SA's class have 16 requests out, and one without a class 128. So
    /// requests and Reports have an agent each.
    requests: Agent,
    reports: Option<Agent>,
    /// A separate agent, so that probes to silent peers do not use up the limit for SA requests.
    probes: Agent,
    port_ref: PortRef,
}

impl Transport {
    /// Registers the agents, which wake `owner` when there is something to receive.
    pub(crate) fn new(port_ref: PortRef, owner: Arc<dyn Wake>) -> Result<Self> {
        Ok(Self {
            peer: None,
            requests: Agent::new(
                port_ref.device.clone(),
                port_ref.number,
                None,
                owner.clone(),
            )?,
            probes: Agent::without_rmpp(port_ref.device.clone(), port_ref.number, owner.clone())?,
            reports: Self::report_agent(&port_ref, owner)?,
            port_ref,
        })
    }

    fn report_agent(port_ref: &PortRef, owner: Arc<dyn Wake>) -> Result<Option<Agent>> {
        if params::config().notices == NoticeMode::Off || port_ref.port().ok_or(ENODEV)?.is_opa() {
            return Ok(None);
        }
        let method = Some(Method::REPORT.0);
        match Agent::new(port_ref.device.clone(), port_ref.number, method, owner) {
            Err(EINVAL) => {
                let name = port_ref.device.name();
                let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
                pr_notice!(
                    "{name} port {}: another agent takes the SA's notices, so paths only expire\n",
                    port_ref.number
                );
                Ok(None)
            }
            agent => agent.map(Some),
        }
    }

    pub(crate) fn receives_reports(&self) -> bool {
        self.reports.is_some()
    }

    /// After a port event: drops the address handle to the SA, and aborts all outstanding sends.
    pub(crate) fn reset(&mut self) {
        self.peer = None;
        self.requests.abort_all();
        self.probes.abort_all();
    }

    /// Wakes the owner only once more than `slack` requests have completed.
    pub(crate) fn set_slack(&mut self, slack: u32) {
        self.requests.set_slack(slack as usize);
    }

    /// Posts a request. ib_mad reports its completion. If posting fails, the client is told at
    /// once.
    pub(crate) fn send(&mut self, client: &mut Client<Host>, send: &MadSend) {
        if let Err(error) = self.post_request(client.port().base_gid, send) {
            let ended = Event::Ended {
                tid: send.tid,
                how: failure(error),
                micros: 0,
            };
            client.handle(ended, now());
        }
    }

    fn post_request(&mut self, base_gid: Gid, send: &MadSend) -> Result {
        let peer = match self.peer.take().filter(|(address, _)| *address == send.to) {
            Some((_, peer)) => peer,
            None => {
                let ib_port = self.port_ref.port().ok_or(ENODEV)?;
                let attr = ah::make(
                    ib_port,
                    &send.to.attributes(base_gid),
                    Source::Find(Kind::IB),
                )?;
                let pkey_index = send.to.pkey_index(ib_port.pkey_index(send.to.pkey.0));
                (self.requests).peer(&attr, send.to.qpn, pkey_index.ok_or(rdma::errno::ENOKEY)?)?
            }
        };
        let tid = (u64::from(self.requests.tid_prefix()) << 32) | u64::from(send.tid);
        let mut header = send.request.header(tid);
        if send.keyed {
            header.sm_key = params::sa_key().into();
        }
        let mad = Outgoing {
            header: &header.to_bytes(),
            data: send.request.data(),
            // Zero would mean that no reply is due.
            timeout_ms: send.timeout.0.max(1),
            tag: send.tid,
        };
        let posted = self.requests.post(&peer, &mad);
        self.peer = Some((send.to, peer));
        posted
    }

    /// Passes the next reply, timeout or send error to the client. Returns whether there was an
    /// event.
    pub(crate) fn receive_reply(&mut self, client: &mut Client<Host>) -> bool {
        let Some(event) = self.requests.next_event() else {
            return false;
        };
        if let mad::Event::Ended {
            tag: tid,
            reply,
            elapsed,
        } = event
        {
            let mut spare = KVVec::new();
            let limit = params::config().limits.reply;
            let how = reply.as_ref().map_err(|error| *error).and_then(|received| {
                let sender = sender(received);
                let mad = received.joined(&mut spare, limit)?;
                Ok(SendResult::Reply { sender, mad })
            });
            let micros = elapsed.as_micros_ceil().try_into().unwrap_or(u32::MAX);
            let how = how.unwrap_or_else(failure);
            client.handle(Event::Ended { tid, how, micros }, now());
        }
        true
    }

    /// Posts a probe. ib_mad reports its completion. If posting fails, the client is told at once.
    pub(crate) fn probe(&mut self, client: &mut Client<Host>, probe: &Probe) {
        if self.post_probe(client.port(), probe).is_err() {
            let reply = Err(sa::Error::Transport);
            client.handle(
                Event::Probed {
                    tid: probe.tid,
                    reply,
                },
                now(),
            );
        }
    }

    fn post_probe(&mut self, snapshot: &Snapshot, probe: &Probe) -> Result {
        const QP1: u32 = 1;
        let ib_port = self.port_ref.port().ok_or(ENODEV)?;
        let attr = ah::make(ib_port, &probe.attributes(snapshot), Source::Find(Kind::IB))?;
        let pkey_index = ib_port.pkey_index(probe.path.pkey.0);
        let peer = (self.probes).peer(&attr, QP1, pkey_index.ok_or(rdma::errno::ENOKEY)?)?;
        let tid = (u64::from(self.probes.tid_prefix()) << 32) | u64::from(probe.tid);
        let mad = Outgoing {
            header: &Probe::header(tid).to_bytes(),
            data: &[],
            timeout_ms: Probe::TIMEOUT.0,
            tag: probe.tid,
        };
        self.probes.post(&peer, &mad)
    }

    /// Passes the result of the next probe to the client. Returns whether there was a result.
    pub(crate) fn receive_probe(&mut self, client: &mut Client<Host>) -> bool {
        let Some(mad::Event::Ended {
            tag: tid, reply, ..
        }) = self.probes.next_event()
        else {
            return false;
        };
        let reply = match reply {
            Ok(received) => Ok(Responder {
                lid: sender(&received),
                gid: received.sgid().map_or(Gid::ZERO, Gid::from_bytes),
            }),
            Err(rdma::errno::ETIMEDOUT) => Err(sa::Error::TimedOut),
            Err(_) => Err(sa::Error::Transport),
        };
        client.handle(Event::Probed { tid, reply }, now());
        true
    }

    /// Passes a Report to the client, and returns whether the agent had any event.
    pub(crate) fn receive_report(&mut self, client: &mut Client<Host>) -> bool {
        let Some(agent) = &mut self.reports else {
            return false;
        };
        let event = agent.next_event();
        if let Some(mad::Event::Request(received)) = &event {
            if let Some(report) = client.receive(received.first(), sender(received), now()) {
                // The SA repeats a Report that is not acknowledged.
                let _ = acknowledge(agent, received, &report);
            }
        }
        event.is_some()
    }
}

fn acknowledge(agent: &mut Agent, received: &Received, report: &Report) -> Result {
    let peer = agent.sender_of(received)?;
    let notice = report.notice.emit();
    let mad = Outgoing {
        header: &report.acknowledgment().to_bytes(),
        data: notice.as_bytes(),
        timeout_ms: 0,
        tag: 0,
    };
    agent.post(&peer, &mad)
}

fn failure<'a>(error: Error) -> SendResult<'a> {
    match error {
        rdma::errno::ETIMEDOUT => SendResult::TimedOut,
        ENOMEM => SendResult::Failed(sa::Error::NoMemory),
        _ => SendResult::Failed(sa::Error::Transport),
    }
}

fn sender(received: &Received) -> Lid {
    Lid(received.slid().try_into().unwrap_or(0))
}
