// SPDX-License-Identifier: GPL-2.0

//! The attributes that several messages share.

use crate::registry::{self, Listing};
use kernel::prelude::*;
use rdma::genl::{Message, Refusal, Request};
use rdma_bindings as uapi;
use sa::{
    cache::{Address, Destination, Scope},
    time::Millis,
    Gid, Lid, PKey,
};

pub(super) fn invalid(words: &'static CStr) -> Refusal {
    Refusal(EINVAL, Some(words))
}

/// Returns the port that the request names, if its network namespace may use it.
pub(super) fn port(request: &Request<'_>) -> Result<Listing, Refusal> {
    let named = request
        .bytes(uapi::IBSA_A_DEVICE)
        .zip(request.get::<u32>(uapi::IBSA_A_PORT)?);
    let (name, number) = named.ok_or(invalid(c"the request needs a device and a port"))?;
    let found = registry::search(0, |listing| {
        CStr::from_bytes_until_nul(&listing.device.name()).ok()
            == CStr::from_bytes_until_nul(name).ok()
            && listing.sa().is_ok_and(|sa| sa.link.number() == number)
            && request.may_use(&listing.device)
    });
    found
        .map(|(_, listing)| listing)
        .ok_or(Refusal(ENODEV, Some(c"there is no such port with an SA")))
}

pub(super) fn put_port(message: &mut Message<'_>, link: rdma::Port<'_>) -> Result {
    let name = link.device().name();
    message.put(
        uapi::IBSA_A_DEVICE,
        CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_bytes_with_nul(),
    )?;
    message.put(uapi::IBSA_A_PORT, &link.number())
}

pub(super) fn timeout(request: &Request<'_>) -> Result<Millis, Refusal> {
    match request.get(uapi::IBSA_A_TIMEOUT_MS)?.unwrap_or(5_000) {
        ms @ 1..=60_000 => Ok(Millis(ms)),
        _ => Err(invalid(c"the timeout is 1 to 60000 ms")),
    }
}

pub(super) fn flag(request: &Request<'_>, id: u32) -> bool {
    request.bytes(id).is_some()
}

pub(super) fn gid(request: &Request<'_>, id: u32) -> Result<Option<Gid>, Refusal> {
    Ok(request.get(id)?.map(Gid::from_bytes))
}

pub(super) fn put_gid(message: &mut Message<'_>, id: u32, gid: Gid) -> Result {
    message.put(id, &gid.to_bytes())
}

pub(super) fn put_error(message: &mut Message<'_>, error: Error) -> Result {
    message.put(uapi::IBSA_A_ERROR, &error.to_errno().unsigned_abs())
}

pub(super) fn put_count(message: &mut Message<'_>, count: usize) -> Result {
    message.put(
        uapi::IBSA_A_COUNT,
        &u32::try_from(count).unwrap_or(u32::MAX),
    )
}

pub(super) fn address(request: &Request<'_>) -> Result<Option<Address>, Refusal> {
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

pub(super) fn scope(request: &Request<'_>) -> Result<Scope, Refusal> {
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

pub(super) fn destination(request: &Request<'_>) -> Result<Destination, Refusal> {
    Ok(Destination {
        address: address(request)?.ok_or(invalid(c"the request needs a destination"))?,
        scope: scope(request)?,
        force_grh: flag(request, uapi::IBSA_A_GRH),
    })
}
