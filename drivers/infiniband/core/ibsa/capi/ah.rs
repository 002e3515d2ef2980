// SPDX-License-Identifier: GPL-2.0

//! The `ib_sa`-compatible calls that turn records into address handle attributes.

use super::{argument, borrow_port, status};
use crate::{
    ah::{self, Source},
    records::{gid_from_c, member_from_c},
};
use core::ptr::NonNull;
use ibsa_bindings as bindings;
use kernel::{
    error::{from_result, to_result},
    prelude::*,
};
use rdma::{
    ah::AhAttr,
    gid::{Entry, Kind, NetDevice},
};
use sa::{
    ah::{Attributes, Grh, Link, Path},
    Lid, Rate,
};

/// Returns the path and the type of its source GID, or `None` for an unresolved RoCE route.
#[inline(always)]
fn path_of(record: &bindings::sa_path_rec) -> Result<Option<(Path, Kind)>> {
    let ends = &record.__bindgen_anon_1;
    // SAFETY: `rec_type` says which member of the union the caller has filled in. `route_resolved`
    // is read as a byte, so any value is valid.
    let (link, kind) = unsafe {
        match record.rec_type {
            bindings::SA_PATH_REC_TYPE_IB => {
                let dlid = u16::from_be(ends.ib.dlid);
                let slid = u16::from_be(ends.ib.slid);
                (
                    Link::Ib {
                        dlid: Lid(dlid),
                        slid: Lid(slid),
                    },
                    Kind::IB,
                )
            }
            bindings::SA_PATH_REC_TYPE_OPA => {
                let dlid = u32::from_be(ends.opa.dlid);
                let slid = u32::from_be(ends.opa.slid);
                (Link::Opa { dlid, slid }, Kind::IB)
            }
            bindings::SA_PATH_REC_TYPE_ROCE_V1 | bindings::SA_PATH_REC_TYPE_ROCE_V2 => {
                if *(&raw const ends.roce.route_resolved).cast::<u8>() == 0 {
                    return Ok(None);
                }
                let v1 = record.rec_type == bindings::SA_PATH_REC_TYPE_ROCE_V1;
                (
                    Link::Ethernet {
                        dmac: ends.roce.dmac,
                    },
                    if v1 { Kind::ROCE_V1 } else { Kind::ROCE_V2 },
                )
            }
            _ => return Err(EINVAL),
        }
    };
    let grh = Grh {
        dgid: gid_from_c(&record.dgid),
        sgid: gid_from_c(&record.sgid),
        flow_label: u32::from_be(record.flow_label),
        hop_limit: record.hop_limit,
        traffic_class: record.traffic_class,
    };
    Ok(Some((
        Path {
            link,
            sl: record.sl,
            rate: Rate(record.rate),
            grh,
        },
        kind,
    )))
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_init_ah_attr_from_path(
    device: *mut bindings::ib_device,
    port_num: u32,
    rec: *mut bindings::sa_path_rec,
    ah_attr: *mut bindings::rdma_ah_attr,
    sgid_attr: *const bindings::ib_gid_attr,
) -> c_int {
    // SAFETY: The caller keeps the device registered for the call, and `rec` valid.
    if let (Ok(port), Ok(record)) = unsafe { (borrow_port(device, port_num), argument(rec)) } {
        // Fast path for an IB record without a GRH, kept apart because it needs few registers.
        if record.rec_type == bindings::SA_PATH_REC_TYPE_IB && sgid_attr.is_null() {
            if let Ok(Some((path, kind))) = path_of(record) {
                let attributes = ah::attributes(port, &path);
                if attributes.grh.is_none() {
                    // SAFETY: `ah_attr` is the caller's to write, and holds no reference yet. The
                    // caller owns the GID reference that is stored there.
                    let attr = unsafe { AhAttr::zero_at(ah_attr) };
                    return status(&ah::fill(attr, port, &attributes, Source::Find(kind)));
                }
            }
        }
    }
    // SAFETY: The arguments are those of the caller, and `from_any_path` has the same contract.
    unsafe { from_any_path(device, port_num, rec, ah_attr, sgid_attr) }
}

/// # Safety
///
/// As for [`ibsa_init_ah_attr_from_path`].
#[inline(never)]
unsafe fn from_any_path(
    device: *mut bindings::ib_device,
    port_num: u32,
    rec: *mut bindings::sa_path_rec,
    ah_attr: *mut bindings::rdma_ah_attr,
    sgid_attr: *const bindings::ib_gid_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `rec` valid. `ah_attr`
        // is the caller's to write, and holds no reference yet. The caller owns the GID reference
        // that is stored there.
        let (attr, port, record) = unsafe {
            (
                AhAttr::zero_at(ah_attr),
                borrow_port(device, port_num)?,
                argument(rec)?,
            )
        };
        let given = NonNull::new(sgid_attr.cast_mut())
            // SAFETY: The caller holds a reference to `sgid_attr`.
            .map(|entry| unsafe { Entry::hold(port, entry) })
            .transpose()?;
        match path_of(record)? {
            Some((path, kind)) => {
                let source = given.map_or(Source::Find(kind), Source::Entry);
                ah::fill(attr, port, &ah::attributes(port, &path), source)
            }
            // SAFETY: The arguments are those of the caller, and ib_core's function has the same
            // contract.
            None => to_result(unsafe {
                bindings::ib_init_ah_attr_from_path(device, port_num, rec, ah_attr, sgid_attr)
            }),
        }
        .map(|()| 0)
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_init_ah_from_mcmember(
    device: *mut bindings::ib_device,
    port_num: u32,
    rec: *mut bindings::ib_sa_mcmember_rec,
    ndev: *mut bindings::net_device,
    gid_type: bindings::ib_gid_type,
    ah_attr: *mut bindings::rdma_ah_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `rec` valid.
        let (port, member) = unsafe {
            (
                borrow_port(device, port_num)?,
                member_from_c(argument(rec)?),
            )
        };
        let source = match (port.is_ib(), port.is_roce()) {
            (true, _) => ah::find_source(port, member.port_gid, Kind(gid_type)),
            (_, true) => Entry::find(
                port,
                member.port_gid.to_bytes(),
                Kind(gid_type),
                NetDevice::from_raw(ndev),
            ),
            _ => Err(EINVAL),
        }?;
        // SAFETY: `ah_attr` is the caller's to write, and holds no reference yet. The caller owns
        // the GID reference that is stored there.
        let attr = unsafe { AhAttr::zero_at(ah_attr) };
        ah::fill(
            attr,
            port,
            &Attributes::from_member(&member),
            Source::Entry(source),
        )
        .map(|()| 0)
    })
}
