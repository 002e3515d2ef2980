// SPDX-License-Identifier: GPL-2.0

//! Notifications to the netlink multicast group `monitor`.

use crate::attributes::{put_count, put_gid, put_port};
use ibsa_bindings as uapi;
use kernel::{prelude::*, sync::Arc};
use rdma::{
    event::Event,
    genl::{self, Message},
    Device,
};
use sa::{
    cache::Address,
    record::{Notice, Record},
};

type Fill<'a> = &'a dyn Fn(&mut Message<'_>) -> Result;

/// Hides the family's type, so that this file need not import `netlink`.
trait MonitorGroup: Send + Sync {
    fn send(&self, device: &Device, fill: Fill<'_>) -> Result;
}

impl<F: genl::Family> MonitorGroup for genl::Registration<F> {
    fn send(&self, device: &Device, fill: Fill<'_>) -> Result {
        self.notify(device, uapi::IBSA_CMD_EVENT_NTF, fill)
    }
}

/// Sends events, without sleeping.
#[derive(Clone)]
pub(crate) struct Events(Arc<dyn MonitorGroup>);

impl Events {
    pub(crate) fn new<F: genl::Family>(family: Arc<genl::Registration<F>>) -> Self {
        Self(family)
    }

    fn send(&self, ib_port: rdma::Port<'_>, event: u32, details: Fill<'_>) {
        // Ignore errors: sending fails if nobody listens, and a listener's socket reports overruns.
        let _ = self.0.send(ib_port.device(), &|message| {
            put_port(message, ib_port)?;
            message.put(uapi::IBSA_A_EVENT, &(event as u8))?;
            details(message)
        });
    }

    pub(crate) fn port_event(&self, ib_port: rdma::Port<'_>, event: Event) {
        let event = match event {
            Event::Active => uapi::IBSA_EVENT_PORT_ACTIVE,
            Event::Error => uapi::IBSA_EVENT_PORT_ERROR,
            Event::LidChange => uapi::IBSA_EVENT_LID_CHANGE,
            Event::PKeyChange => uapi::IBSA_EVENT_PKEY_CHANGE,
            Event::SmChange => uapi::IBSA_EVENT_SM_CHANGE,
            Event::Reregister => uapi::IBSA_EVENT_REREGISTER,
        };
        self.send(ib_port, event, &|_| Ok(()));
    }

    pub(crate) fn notice(&self, ib_port: rdma::Port<'_>, notice: &Notice) {
        self.send(ib_port, uapi::IBSA_EVENT_NOTICE, &|message| {
            message.put(uapi::IBSA_A_NOTICE, &notice.emit())
        });
    }

    pub(crate) fn invalidation(
        &self,
        ib_port: rdma::Port<'_>,
        address: Option<Address>,
        count: usize,
    ) {
        self.send(ib_port, uapi::IBSA_EVENT_INVALIDATE, &|message| {
            match address {
                Some(Address::Gid(gid)) => put_gid(message, uapi::IBSA_A_DGID, gid)?,
                Some(Address::Lid(lid)) => message.put(uapi::IBSA_A_DLID, &lid.0)?,
                None => {}
            }
            put_count(message, count)
        });
    }
}
