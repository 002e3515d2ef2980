// SPDX-License-Identifier: GPL-2.0

//! Receives the SA's Reports, acknowledges them and acts on them.

use super::{sender, BATCH};
use crate::{
    ffi,
    memory::now,
    netlink,
    port::{Local, Port},
    stats::Counter,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    client::Attached,
    mad::{Agent, Event, Outgoing, Received},
    worker::yield_now,
};
use sa::{
    cache::Address,
    mad::Method,
    notice::{Gate, Outdated, Report, Verdict},
    record::{Notice, Record},
    time::Instant,
    Lid,
};
use zerocopy::IntoBytes;

pub(super) struct Listener {
    agent: Agent,
    gate: KBox<Gate>,
}

impl Listener {
    /// Returns none if the port is to do without notices.
    pub(super) fn new(
        device: &Attached,
        link: rdma::Port<'_>,
        port: &Arc<Port>,
    ) -> Result<Option<Self>> {
        if !ffi::params::takes_reports() || link.is_opa() {
            return Ok(None);
        }
        let gate = KBox::new(Gate::new(), GFP_KERNEL)?;
        match Agent::new(
            device.clone(),
            link.number(),
            Some(Method::REPORT.0),
            port.clone(),
        ) {
            Ok(agent) => {
                port.chores.lock().listen();
                Ok(Some(Self { agent, gate }))
            }
            Err(EINVAL) => {
                let name = link.device().name();
                let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
                pr_notice!(
                    "{name} port {}: another agent takes the SA's notices, so paths only expire\n",
                    link.number()
                );
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn reset(&mut self) {
        self.gate.forget();
    }

    /// Takes some Reports, and returns when to run again.
    pub(super) fn run(&mut self, at: Local<'_, '_>, redirected: Option<Lid>) -> Option<Instant> {
        if self.gate.take_overflow(now()) {
            at.forget(None, true);
            at.port.roster.announce(Err(rdma::errno::EOVERFLOW));
        }
        for _ in 0..BATCH {
            match self.agent.next_event() {
                Some(Event::Request(received)) => self.receive(at, &received, redirected),
                Some(Event::Ended { .. }) => {}
                None => return self.gate.deadline(),
            }
        }
        Some(now())
    }

    fn receive(&mut self, at: Local<'_, '_>, received: &Received, redirected: Option<Lid>) {
        let stats = &at.port.stats;
        let Ok(report) = Report::parse(received.first()) else {
            stats.count(Counter::Malformed);
            return;
        };
        let sa = [at.snapshot.sm_lid, redirected.unwrap_or_default()];
        let verdict = self.gate.admit(&report, sender(received), &sa, now());
        if verdict == Verdict::Foreign {
            stats.count(Counter::Foreign);
            return;
        }
        // The SA repeats a Report that is not acknowledged.
        let _ = self.acknowledge(received, &report);
        if verdict == Verdict::OverLimit {
            stats.count(Counter::NoticesDropped);
        } else if verdict == Verdict::Fresh {
            stats.count(Counter::Notices);
            act_on(at, &report.notice);
        }
    }

    fn acknowledge(&mut self, received: &Received, report: &Report) -> Result {
        let (peer, notice) = (self.agent.sender_of(received)?, report.notice.emit());
        let header = &report.acknowledgement().to_bytes();
        self.agent.post(
            &peer,
            &Outgoing {
                header,
                data: notice.as_bytes(),
                timeout_ms: 0,
                tag: 0,
            },
        )
    }
}

fn act_on(at: Local<'_, '_>, notice: &Notice) {
    netlink::events::notice(at.link, notice);
    match Outdated::by(notice) {
        Some(Outdated::Came(gid) | Outdated::Went(gid)) => at.forget(Some(Address::Gid(gid)), true),
        Some(Outdated::Everything) => at.forget(None, true),
        None => 0,
    };
    at.port.roster.announce(Ok(notice));
    yield_now();
}
