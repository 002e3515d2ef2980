// SPDX-License-Identifier: GPL-2.0

//! The commands that send to the fabric or change state. A signal interrupts their wait.

use super::arguments::{self, destination, flag, invalid, scope, timeout};
use crate::{
    ah::Ah,
    api::{FoundPath, Records},
    attributes::{put_count, put_error, put_gid},
    errno,
};
use ibsa_bindings as uapi;
use kernel::prelude::*;
use rdma::genl::{Dump, ExtAck, Message, Request};
use sa::{
    client::{Command, Purpose},
    mad::{self, Attribute, Method},
    multicast::{InvalidJoin, Join},
    multipath::Choice,
    record::{ClassPortInfo, Mask, McMemberRecord, Record},
    Gid, Guid,
};

type Served = Result<(), ExtAck>;

pub(super) fn path(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let destination = destination(request)?;
    let resolution = arguments::port(request)?.sa()?.resolve(
        &destination,
        Purpose::Record,
        timeout(request)?,
    )?;
    reply.put(uapi::IBSA_A_PATH, &resolution.path.emit())?;
    Ok(reply.put_flag(uapi::IBSA_A_STALE, resolution.stale)?)
}

/// The fields of an [`Ah`] that a reply reports. Holds no reference to the source GID entry.
struct AhSummary {
    lid: (u32, u8),
    sl: u8,
    rate: u8,
    pkey_index: u16,
    sgid_index: Option<u8>,
    stale: bool,
}

impl AhSummary {
    fn new(
        Ah {
            attr,
            pkey_index,
            stale,
            ..
        }: Ah<'_>,
    ) -> Self {
        let lid = attr.lid().unwrap_or_default();
        let sgid_index = attr.grh().map(|(index, _)| index);
        Self {
            lid,
            sl: attr.sl(),
            rate: attr.rate(),
            pkey_index,
            sgid_index,
            stale,
        }
    }

    fn put(&self, message: &mut Message<'_>) -> Result {
        message.put_flag(uapi::IBSA_A_STALE, self.stale)?;
        message.put(uapi::IBSA_A_DLID, &(self.lid.0 as u16))?;
        message.put(uapi::IBSA_A_PATH_BITS, &self.lid.1)?;
        message.put(uapi::IBSA_A_SL, &self.sl)?;
        message.put(uapi::IBSA_A_RATE, &self.rate)?;
        message.put(uapi::IBSA_A_PKEY_INDEX, &self.pkey_index)?;
        message.put_flag(uapi::IBSA_A_GRH, self.sgid_index.is_some())?;
        self.sgid_index
            .map_or(Ok(()), |index| message.put(uapi::IBSA_A_SGID_INDEX, &index))
    }
}

pub(super) fn ah(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let entry = arguments::port(request)?;
    let sa = entry.sa()?;
    let resolution = sa.resolve(&destination(request)?, Purpose::Send, timeout(request)?)?;
    let summary = AhSummary::new(Ah::of_path(sa.ib_port, &resolution, None)?);
    reply.put(uapi::IBSA_A_PATH, &resolution.path.emit())?;
    Ok(summary.put(reply)?)
}

pub(super) fn flush(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let count = arguments::port(request)?
        .sa()?
        .invalidate(arguments::address(request)?)?;
    Ok(put_count(reply, count)?)
}

pub(super) fn prefetch(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let destination = arguments::address(request)?;
    let command = Command::Prefetch(scope(request)?, destination, arguments::hold(request)?);
    let count = (arguments::port(request)?.sa()?).count(command, timeout(request)?)?;
    Ok(put_count(reply, count)?)
}

fn gids(request: &Request<'_>, id: u32) -> Result<KVVec<Gid>, ExtAck> {
    let mut gids = KVVec::new();
    let mut rest = request.bytes(id).unwrap_or_default();
    while let Some((gid, more)) = rest.split_first_chunk() {
        gids.push(Gid::from_bytes(*gid), GFP_KERNEL)?;
        rest = more;
    }
    rest.is_empty()
        .then_some(gids)
        .ok_or(invalid(c"a list of GIDs ends within one"))
}

struct MultipathDump {
    sources: KVVec<Gid>,
    destinations: KVVec<Gid>,
    found: KVVec<(FoundPath, Option<AhSummary>)>,
}

pub(super) fn multipath(request: &Request<'_>) -> Result<KBox<dyn Dump>, ExtAck> {
    let entry = arguments::port(request)?;
    let scope = scope(request)?;
    let sa = entry.sa()?;
    let mut sources = gids(request, uapi::IBSA_A_SOURCES)?;
    let destinations = gids(request, uapi::IBSA_A_DESTINATIONS)?;
    if sources.is_empty() {
        sources.push(scope.source.unwrap_or(sa.snapshot().base_gid), GFP_KERNEL)?;
    }
    let max_paths = request
        .get::<u32>(uapi::IBSA_A_COUNT)?
        .unwrap_or(0)
        .try_into()
        .unwrap_or(u8::MAX);
    let choice = if flag(request, uapi::IBSA_A_FAILOVER) {
        Choice::Failover
    } else {
        Choice::Each(max_paths)
    };
    let paths = match sa.multipath(
        &sources,
        &destinations,
        scope,
        choice,
        flag(request, uapi::IBSA_A_GRH),
        timeout(request)?,
    ) {
        Err(EINVAL) => {
            return Err(invalid(
                c"there are no destinations, or too many pairs or paths",
            ))
        }
        paths => paths?,
    };
    let mut found = KVVec::with_capacity(paths.len(), GFP_KERNEL)?;
    for path in paths {
        let summary = path.ah(&sa).ok().map(AhSummary::new);
        found.push((path, summary), GFP_KERNEL)?;
    }
    Ok(KBox::new(
        MultipathDump {
            sources,
            destinations,
            found,
        },
        GFP_KERNEL,
    )?)
}

impl Dump for MultipathDump {
    fn fill(
        &self,
        _: &Request<'_>,
        position: usize,
        message: &mut Message<'_>,
    ) -> Result<Option<usize>> {
        let Some((found, summary)) = self.found.get(position) else {
            return Ok(None);
        };
        put_gid(
            message,
            uapi::IBSA_A_SGID,
            *self.sources.get(found.source).ok_or(EINVAL)?,
        )?;
        put_gid(
            message,
            uapi::IBSA_A_DGID,
            *self.destinations.get(found.destination).ok_or(EINVAL)?,
        )?;
        match found.path {
            Ok(path) => message.put(uapi::IBSA_A_PATH, &path.emit())?,
            Err(error) => put_error(message, error)?,
        }
        summary
            .iter()
            .try_for_each(|summary| summary.put(message))?;
        Ok(position.checked_add(1))
    }
}

pub(super) fn join(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let record = request
        .bytes(uapi::IBSA_A_MEMBER)
        .and_then(McMemberRecord::read);
    let record = record.ok_or(invalid(c"the request needs a whole MCMemberRecord"))?;
    let join = Join::from_record(&record, Mask(request.get(uapi::IBSA_A_MASK)?.unwrap_or(0)));
    join.validate().map_err(|fault| {
        invalid(match fault {
            InvalidJoin::Mgid => c"the MGID is no multicast GID",
            InvalidJoin::Source => c"no port can have that source GID",
            InvalidJoin::JoinState => c"the join state is empty",
            InvalidJoin::PKey => c"the P_Key names no partition",
            InvalidJoin::Field => c"a selector lacks a valid value",
            InvalidJoin::Mask => c"the mask asks for a proxy join, or has unknown bits",
        })
    })?;
    let group = arguments::port(request)?
        .sa()?
        .join_and_hold(&join, timeout(request)?)?;
    Ok(reply.put(uapi::IBSA_A_MEMBER, &group.emit())?)
}

pub(super) fn leave(request: &Request<'_>, _: &mut Message<'_>) -> Served {
    let mgid =
        arguments::gid(request, uapi::IBSA_A_GID)?.ok_or(invalid(c"the request needs an MGID"))?;
    Ok(arguments::port(request)?.sa()?.leave(mgid)?)
}

pub(super) fn alias_add(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let guid = Guid(request.get(uapi::IBSA_A_GUID)?.unwrap_or(0));
    let (index, gid) = arguments::port(request)?
        .sa()?
        .alias_add(guid, timeout(request)?)?;
    put_gid(reply, uapi::IBSA_A_GID, gid)?;
    Ok(reply.put(uapi::IBSA_A_SGID_INDEX, &index)?)
}

pub(super) fn alias_delete(request: &Request<'_>, _: &mut Message<'_>) -> Served {
    let guid = request
        .get(uapi::IBSA_A_GUID)?
        .ok_or(invalid(c"the request needs a GUID"))?;
    Ok(arguments::port(request)?
        .sa()?
        .alias_delete(Guid(guid), timeout(request)?)?)
}

pub(super) fn lookup(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let found = arguments::port(request)?
        .sa()?
        .lookup(destination(request)?.address, timeout(request)?)?;
    put_gid(reply, uapi::IBSA_A_GID, found.gid)?;
    reply.put(uapi::IBSA_A_LID, &u32::from(found.base_lid.0))?;
    reply.put(uapi::IBSA_A_LMC, &found.lmc.get())?;
    reply.put(uapi::IBSA_A_NODE_TYPE, &found.node_type.0)?;
    Ok(reply.put(uapi::IBSA_A_DESCRIPTION, found.description.as_bytes())?)
}

pub(super) fn lookup_prefetch(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let count = arguments::port(request)?
        .sa()?
        .lookup_prefetch(timeout(request)?)?;
    Ok(put_count(reply, count)?)
}

/// Works as a ping: even a locked-down SA answers ClassPortInfo, and needs no search to do so.
pub(super) fn class_port_info(request: &Request<'_>, reply: &mut Message<'_>) -> Served {
    let records = arguments::port(request)?
        .sa()?
        .request_wait(ClassPortInfo::request(), timeout(request)?)?;
    let info: ClassPortInfo = records.reply().record().map_err(errno::of)?;
    Ok(reply.put(uapi::IBSA_A_CLASS_PORT_INFO, &info.emit())?)
}

pub(super) fn table(request: &Request<'_>) -> Result<KBox<dyn Dump>, ExtAck> {
    let attribute = request
        .get(uapi::IBSA_A_ATTRIBUTE)?
        .ok_or(invalid(c"the request needs an attribute ID"))?;
    let template = request.bytes(uapi::IBSA_A_RECORD).unwrap_or_default();
    let mask = request.get(uapi::IBSA_A_MASK)?;
    let query = mad::Request::from_wire(
        Method::GET_TABLE,
        Attribute(attribute),
        template,
        Mask(mask.unwrap_or(0)),
    );
    let records = arguments::port(request)?
        .sa()?
        .request_wait(query.ok_or(EINVAL)?, timeout(request)?)?;
    Ok(KBox::new(records, GFP_KERNEL)?)
}

impl Dump for Records {
    fn fill(
        &self,
        _: &Request<'_>,
        position: usize,
        message: &mut Message<'_>,
    ) -> Result<Option<usize>> {
        let reply = self.reply();
        let Some(wire) = reply.wire_records().nth(position) else {
            return Ok(None);
        };
        let mut record = KVec::new();
        record.extend_from_slice(wire, GFP_KERNEL)?;
        record.get_mut(reply.secret()).unwrap_or_default().fill(0);
        message.put(uapi::IBSA_A_RECORD, &record[..])?;
        Ok(position.checked_add(1))
    }
}
