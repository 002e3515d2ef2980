// SPDX-License-Identifier: GPL-2.0

//! The module's netlink operations that need no state in the kernel, served by a [`Driver`]. The
//! requests and replies are the module's, so no command can tell the difference.

use super::{
    driver::Driver,
    host::{Array, Process},
};
use crate::{
    failure,
    netlink::{Attributes, Refusal},
    uapi::{self, Operation},
};
use anyhow::{bail, Context, Result};
use sa::{
    ah::NextHop,
    cache::{Address, Destination, Resolution, Scope},
    client::{Answer, Command, Failure, Purpose},
    mad::{Attribute, Method, Request},
    multipath::{Choice, Search},
    record::{ClassPortInfo, Mask},
    time::Millis,
    Gid, Lid,
};

fn errno(failure: Failure) -> i32 {
    sa::errno_of!(failure, libc)
}

fn refusal(failure: Failure) -> Refusal {
    Refusal {
        errno: errno(failure),
        message: None,
    }
}

fn scope(request: &Attributes) -> Scope {
    Scope {
        source: request.get(uapi::SGID),
        pkey: request.get(uapi::PKEY),
        service_id: request.get(uapi::SERVICE_ID),
        qos_class: request.get(uapi::QOS_CLASS),
    }
}

fn address(request: &Attributes) -> Result<Address> {
    let by_gid = request.get(uapi::DGID).map(Address::Gid);
    (by_gid.or(request.get(uapi::DLID).map(Address::Lid))).context("no destination was given")
}

/// Returns the sources and the destinations of a multipath search.
fn ends(request: &Attributes, own: Gid) -> [Vec<Gid>; 2] {
    let own = vec![request.get(uapi::SGID).unwrap_or(own)];
    [
        request.get(uapi::SOURCES).unwrap_or(own),
        request.get(uapi::DESTINATIONS).unwrap_or_default(),
    ]
}

/// Returns the query behind a request.
fn command(operation: Operation, with: &Attributes, own: Gid) -> Result<Command<Process>> {
    let invalid = || refusal(Failure::Invalid);
    Ok(match operation {
        Operation::PathGet => {
            let destination = Destination {
                scope: scope(with),
                ..Destination::new(address(with)?)
            };
            Command::Resolve(destination, Purpose::Record)
        }
        Operation::LookupGet => Command::Lookup(address(with)?),
        Operation::LookupPrefetch => Command::LookupPrefetch,
        Operation::ClassPortInfoGet => Command::Request(ClassPortInfo::request()),
        Operation::TableGet => {
            let attribute = Attribute(with.need(uapi::ATTRIBUTE)?);
            let like = with.need(uapi::RECORD)?;
            let mask = Mask(with.need(uapi::MASK)?);
            let request = Request::from_wire(Method::GET_TABLE, attribute, &like, mask);
            Command::Request(request.ok_or_else(invalid)?)
        }
        Operation::MultipathGet => {
            let choice = match with.has(uapi::FAILOVER) {
                true => Choice::Failover,
                false => Choice::Each(with.get(uapi::COUNT).unwrap_or(0).try_into()?),
            };
            let [sources, destinations] = ends(with, own).map(Array);
            let grh = with.has(uapi::GRH);
            let search = Search::new(sources, destinations, scope(with), choice, grh);
            Command::Multipath(search.ok_or_else(invalid)?)
        }
        _ => bail!(failure::NO_MODULE),
    })
}

/// Adds the address handle attributes to a path's reply, unless the port cannot send along it.
fn with_ah(reply: Attributes, resolution: &Resolution, driver: &Driver) -> Option<Attributes> {
    let ah = &resolution.attributes;
    let NextHop::Lid {
        dlid, path_bits, ..
    } = ah.next_hop
    else {
        return None;
    };
    let sgid_index = match &ah.grh {
        Some(grh) => Some(driver.tables.gid_index(grh.sgid)?),
        None => None,
    };
    let (pkey_index, _) = driver.tables.partition(resolution.path.pkey)?;
    let reply = reply
        .with(uapi::DLID, Lid(dlid.try_into().ok()?))
        .with(uapi::PATH_BITS, path_bits)
        .with(uapi::SL, ah.sl)
        .with(uapi::RATE, ah.rate)
        .with(uapi::PKEY_INDEX, pkey_index)
        .with_flag(uapi::GRH, sgid_index.is_some())
        .with(uapi::SGID_INDEX, sgid_index);
    Some(reply)
}

/// Serves a request, and passes each reply to `take`.
pub fn serve(
    driver: &mut Driver,
    own: Gid,
    operation: Operation,
    with: &Attributes,
    take: &mut dyn FnMut(Attributes) -> Result<()>,
) -> Result<()> {
    let command = command(operation, with, own)?;
    let timeout = Millis(with.need(uapi::TIMEOUT_MS)?);
    let reply = Attributes::default;
    match driver.query(command, timeout)?.map_err(refusal)? {
        Answer::Resolved(Resolution { path, stale, .. }, _) => {
            take(reply().with(uapi::PATH, path).with_flag(uapi::STALE, stale))
        }
        Answer::Identity(port) => take(
            reply()
                .with(uapi::GID, port.gid)
                .with(uapi::LID, u32::from(port.base_lid.0))
                .with(uapi::LMC, port.lmc.get())
                .with(uapi::NODE_TYPE, port.node_type.0)
                .with(uapi::DESCRIPTION, port.description.as_bytes().to_vec()),
        ),
        Answer::Count(count) => take(reply().with(uapi::COUNT, u32::try_from(count)?)),
        Answer::Records(records) if operation == Operation::ClassPortInfoGet => {
            let info = records.reply().record::<ClassPortInfo>();
            let info = info.map_err(|error| refusal(error.into()))?;
            take(reply().with(uapi::CLASS_PORT_INFO, info))
        }
        Answer::Records(records) => {
            let table = records.reply();
            table.wire_records().try_for_each(|wire| {
                let mut record = wire.to_vec();
                record.get_mut(table.secret()).unwrap_or_default().fill(0);
                take(reply().with(uapi::RECORD, record))
            })
        }
        Answer::Paths(paths) => {
            let [sources, destinations] = ends(with, own);
            paths.iter().try_for_each(|found| {
                let pair = reply()
                    .with(uapi::SGID, sources[found.source])
                    .with(uapi::DGID, destinations[found.destination]);
                let pair = match found.path {
                    Ok(path) => pair.with(uapi::PATH, path),
                    Err(error) => pair.with(uapi::ERROR, errno(error.into()) as u32),
                };
                let whole = (found.resolution).and_then(|it| with_ah(pair.clone(), &it, driver));
                take(whole.unwrap_or(pair))
            })
        }
        Answer::Path(_) | Answer::Alias(..) => bail!("the answer is not to this request"),
    }
}
