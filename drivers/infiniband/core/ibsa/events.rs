// SPDX-License-Identifier: GPL-2.0

//! What the netlink group `monitor` hears.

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

/// The group of a family, whatever its operations are.
trait Group: Send + Sync {
    fn send(&self, device: &Device, fill: Fill<'_>) -> Result;
}

impl<F: genl::Family> Group for genl::Registration<F> {
    fn send(&self, device: &Device, fill: Fill<'_>) -> Result {
        self.notify(device, uapi::IBSA_CMD_EVENT_NTF, fill)
    }
}

/// Sends events, without sleeping.
#[derive(Clone)]
pub(crate) struct Events(Arc<dyn Group>);

impl Events {
    pub(crate) fn new<F: genl::Family>(family: Arc<genl::Registration<F>>) -> Self {
        Self(family)
    }

    fn send(&self, link: rdma::Port<'_>, event: u32, details: Fill<'_>) {
        // It fails when nobody listens, and a listener learns of an overrun from its socket.
        let _ = self.0.send(link.device(), &|message| {
            put_port(message, link)?;
            message.put(uapi::IBSA_A_EVENT, &(event as u8))?;
            details(message)
        });
    }

    pub(crate) fn port_event(&self, link: rdma::Port<'_>, event: Event) {
        let event = match event {
            Event::Active => uapi::IBSA_EVENT_PORT_ACTIVE,
            Event::Error => uapi::IBSA_EVENT_PORT_ERROR,
            Event::LidChange => uapi::IBSA_EVENT_LID_CHANGE,
            Event::PKeyChange => uapi::IBSA_EVENT_PKEY_CHANGE,
            Event::SmChange => uapi::IBSA_EVENT_SM_CHANGE,
            Event::Reregister => uapi::IBSA_EVENT_REREGISTER,
        };
        self.send(link, event, &|_| Ok(()));
    }

    pub(crate) fn notice(&self, link: rdma::Port<'_>, notice: &Notice) {
        self.send(link, uapi::IBSA_EVENT_NOTICE, &|message| {
            message.put(uapi::IBSA_A_NOTICE, &notice.emit())
        });
    }

    pub(crate) fn invalidation(
        &self,
        link: rdma::Port<'_>,
        address: Option<Address>,
        count: usize,
    ) {
        self.send(link, uapi::IBSA_EVENT_INVALIDATE, &|message| {
            match address {
                Some(Address::Gid(gid)) => put_gid(message, uapi::IBSA_A_DGID, gid)?,
                Some(Address::Lid(lid)) => message.put(uapi::IBSA_A_DLID, &lid.0)?,
                None => {}
            }
            put_count(message, count)
        });
    }
}
