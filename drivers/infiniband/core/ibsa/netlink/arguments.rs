// SPDX-License-Identifier: GPL-2.0

//! The attributes that several requests share.

use crate::{
    api::Sa,
    registry::{self, PortEntry},
};
use ibsa_bindings as uapi;
use kernel::prelude::*;
use rdma::genl::{ExtAck, Request};
use sa::{
    cache::{Address, Destination, Scope},
    time::Millis,
    Gid, Lid, PKey,
};

pub(super) fn invalid(text: &'static CStr) -> ExtAck {
    ExtAck(EINVAL, Some(text))
}

/// The port that a request names. The adapter's removal waits until this is dropped.
pub(super) struct RequestedPort(PortEntry);

impl RequestedPort {
    pub(super) fn sa(&self) -> Result<Sa<'_>> {
        Sa::of_entry(&self.0)
    }
}

/// Returns the port that the request names, if the sender's network namespace may use the adapter.
pub(super) fn port(request: &Request<'_>) -> Result<RequestedPort, ExtAck> {
    let named = request
        .bytes(uapi::IBSA_A_DEVICE)
        .zip(request.get::<u32>(uapi::IBSA_A_PORT)?);
    let (name, number) = named.ok_or(invalid(c"the request needs a device and a port"))?;
    let found = registry::search(0, |entry| {
        CStr::from_bytes_until_nul(&entry.port_ref.device.name()).ok()
            == CStr::from_bytes_until_nul(name).ok()
            && entry.port_ref.number == number
            && request.may_use(&entry.port_ref.device)
    });
    found
        .map(|(_, entry)| RequestedPort(entry))
        .ok_or(ExtAck(ENODEV, Some(c"there is no such port with an SA")))
}

pub(super) fn timeout(request: &Request<'_>) -> Result<Millis, ExtAck> {
    match request.get(uapi::IBSA_A_TIMEOUT_MS)?.unwrap_or(5_000) {
        ms @ 1..=60_000 => Ok(Millis(ms)),
        _ => Err(invalid(c"the timeout is 1 to 60000 ms")),
    }
}

pub(super) fn hold(request: &Request<'_>) -> Result<Millis, ExtAck> {
    match request.get::<u32>(uapi::IBSA_A_HOLD_S)?.unwrap_or(0) {
        seconds @ ..=43_200 => Ok(Millis(seconds.saturating_mul(1000))),
        _ => Err(invalid(c"paths can be held for at most 43200 s")),
    }
}

pub(super) fn flag(request: &Request<'_>, id: u32) -> bool {
    request.bytes(id).is_some()
}

pub(super) fn gid(request: &Request<'_>, id: u32) -> Result<Option<Gid>, ExtAck> {
    Ok(request.get(id)?.map(Gid::from_bytes))
}

pub(super) fn address(request: &Request<'_>) -> Result<Option<Address>, ExtAck> {
    let address = match (
        gid(request, uapi::IBSA_A_DGID)?,
        request.get(uapi::IBSA_A_DLID)?,
    ) {
        (Some(_), Some(_)) => return Err(invalid(c"the destination is a GID or a LID, not both")),
        (gid, lid) => gid
            .map(Address::Gid)
            .or(lid.map(|lid| Address::Lid(Lid(lid)))),
    };
    match address.is_none_or(Address::is_unicast) {
        true => Ok(address),
        false => Err(invalid(c"no port can have that address")),
    }
}

pub(super) fn scope(request: &Request<'_>) -> Result<Scope, ExtAck> {
    let scope = Scope {
        source: gid(request, uapi::IBSA_A_SGID)?,
        pkey: request.get(uapi::IBSA_A_PKEY)?.map(PKey),
        service_id: request.get(uapi::IBSA_A_SERVICE_ID)?,
        qos_class: request.get(uapi::IBSA_A_QOS_CLASS)?,
    };
    scope
        .is_valid()
        .then_some(scope)
        .ok_or(invalid(c"the source, P_Key or QoS class is out of range"))
}

pub(super) fn destination(request: &Request<'_>) -> Result<Destination, ExtAck> {
    Ok(Destination {
        address: address(request)?.ok_or(invalid(c"the request needs a destination"))?,
        scope: scope(request)?,
        force_grh: flag(request, uapi::IBSA_A_GRH),
    })
}
