// SPDX-License-Identifier: GPL-2.0

//! What the group `monitor` hears.

use super::arguments::{put_count, put_gid, put_port};
use crate::registry;
use kernel::prelude::*;
use rdma::{event::Event, genl::Message};
use rdma_bindings as uapi;
use sa::{
    cache::Address,
    record::{Notice, Record},
};

fn send(link: rdma::Port<'_>, event: u32, details: impl FnOnce(&mut Message<'_>) -> Result) {
    // It fails when nobody listens, and a listener learns of an overrun from its socket.
    let _ = registry::with(|registry| {
        registry
            .family
            .notify(link.device(), uapi::IBSA_CMD_EVENT_NTF, |message| {
                put_port(message, link)?;
                message.put(uapi::IBSA_A_EVENT, &(event as u8))?;
                details(message)
            })
    });
}

pub(crate) fn port_event(link: rdma::Port<'_>, event: Event) {
    let event = match event {
        Event::Active => uapi::IBSA_EVENT_PORT_ACTIVE,
        Event::Error => uapi::IBSA_EVENT_PORT_ERROR,
        Event::LidChange => uapi::IBSA_EVENT_LID_CHANGE,
        Event::PKeyChange => uapi::IBSA_EVENT_PKEY_CHANGE,
        Event::SmChange => uapi::IBSA_EVENT_SM_CHANGE,
        Event::Reregister => uapi::IBSA_EVENT_REREGISTER,
    };
    send(link, event, |_| Ok(()));
}

pub(crate) fn notice(link: rdma::Port<'_>, notice: &Notice) {
    send(link, uapi::IBSA_EVENT_NOTICE, |message| {
        message.put(uapi::IBSA_A_NOTICE, &notice.emit())
    });
}

pub(crate) fn invalidation(link: rdma::Port<'_>, address: Option<Address>, count: usize) {
    send(link, uapi::IBSA_EVENT_INVALIDATE, |message| {
        match address {
            Some(Address::Gid(gid)) => put_gid(message, uapi::IBSA_A_DGID, gid)?,
            Some(Address::Lid(lid)) => message.put(uapi::IBSA_A_DLID, &lid.0)?,
            None => {}
        }
        put_count(message, count)
    });
}
