// SPDX-License-Identifier: GPL-2.0

//! Between the C structs and the protocol crate's values.

use crate::ah::Ah;
use core::ptr;
use kernel::prelude::*;
use rdma_bindings as bindings;
use sa::{
    cache::{Address, Destination, Scope},
    record::{McMemberRecord, PathRecord, Record},
    Gid, Lid, Mtu, PKey, Rate, Selector,
};
use zerocopy::{FromZeros, IntoBytes};

#[inline(always)]
pub(super) fn gid_from_c(gid: &bindings::ib_gid) -> Gid {
    Gid::from_bytes(rdma::gid::from_raw(gid))
}

pub(super) fn gid_to_c(gid: Gid) -> bindings::ib_gid {
    rdma::gid::to_raw(gid.to_bytes())
}

/// Takes an IB or an OPA record.
pub(super) fn path_from_c(record: &bindings::sa_path_rec) -> Result<PathRecord> {
    let (mut ib, mut wire) = (*record, <PathRecord as Record>::Wire::new_zeroed());
    match record.rec_type {
        bindings::SA_PATH_REC_TYPE_IB => {}
        // SAFETY: Both records are ours, and of the types that the function takes.
        bindings::SA_PATH_REC_TYPE_OPA => unsafe {
            bindings::rdma_helper_sa_convert_path_opa_to_ib(&mut ib, &mut { *record })
        },
        _ => return Err(EINVAL),
    }
    // SAFETY: The function reads an IB record, and writes a PathRecord on the wire.
    unsafe { bindings::ib_sa_pack_path(&mut ib, wire.as_mut_bytes().as_mut_ptr().cast()) };
    Ok(PathRecord::parse(&wire))
}

pub(super) fn path_to_c(path: &PathRecord, opa: bool) -> bindings::sa_path_rec {
    let (mut ib, mut wide): (bindings::sa_path_rec, bindings::sa_path_rec) = Default::default();
    // SAFETY: The first function reads a PathRecord on the wire, and both records are ours. Type 0
    // is IB.
    unsafe {
        bindings::ib_sa_unpack_path(path.emit().as_mut_bytes().as_mut_ptr().cast(), &mut ib);
        if !opa {
            return ib;
        }
        bindings::rdma_helper_sa_convert_path_ib_to_opa(&mut wide, &mut ib);
    }
    wide
}

pub(crate) fn member_from_c(record: &bindings::ib_sa_mcmember_rec) -> McMemberRecord {
    McMemberRecord {
        mgid: gid_from_c(&record.mgid),
        port_gid: gid_from_c(&record.port_gid),
        qkey: u32::from_be(record.qkey),
        mlid: Lid(u16::from_be(record.mlid)),
        mtu_selector: Selector::new(record.mtu_selector),
        mtu: Mtu(record.mtu),
        traffic_class: record.traffic_class,
        pkey: PKey(u16::from_be(record.pkey)),
        rate_selector: Selector::new(record.rate_selector),
        rate: Rate(record.rate),
        packet_lifetime_selector: Selector::new(record.packet_life_time_selector),
        packet_lifetime: record.packet_life_time,
        sl: record.sl,
        flow_label: u32::from_be(record.flow_label),
        hop_limit: record.hop_limit,
        scope: record.scope,
        join_state: record.join_state,
        proxy_join: record.proxy_join != 0,
    }
}

pub(crate) fn member_to_c(member: &McMemberRecord) -> bindings::ib_sa_mcmember_rec {
    bindings::ib_sa_mcmember_rec {
        mgid: gid_to_c(member.mgid),
        port_gid: gid_to_c(member.port_gid),
        qkey: member.qkey.to_be(),
        mlid: member.mlid.0.to_be(),
        mtu_selector: member.mtu_selector as u8,
        mtu: member.mtu.0,
        traffic_class: member.traffic_class,
        pkey: member.pkey.0.to_be(),
        rate_selector: member.rate_selector as u8,
        rate: member.rate.0,
        packet_life_time_selector: member.packet_lifetime_selector as u8,
        packet_life_time: member.packet_lifetime,
        sl: member.sl,
        flow_label: member.flow_label.to_be(),
        hop_limit: member.hop_limit,
        scope: member.scope,
        join_state: member.join_state,
        proxy_join: member.proxy_join.into(),
    }
}

/// Refuses flags that a later version may give a meaning.
#[inline(always)]
pub(super) fn destination_from_c(dest: &bindings::ibsa_dest) -> Result<Destination> {
    let has = |flag: u32| u32::from(dest.flags) & flag != 0;
    if has(!((bindings::IBSA_DEST_GRH << 1) - 1)) {
        return Err(EINVAL);
    }
    Ok(Destination {
        address: match has(bindings::IBSA_DEST_LID) {
            true => Address::Lid(Lid(dest.dlid)),
            false => Address::Gid(gid_from_c(&dest.dgid)),
        },
        scope: Scope {
            source: has(bindings::IBSA_DEST_SGID).then(|| gid_from_c(&dest.sgid)),
            pkey: has(bindings::IBSA_DEST_PKEY).then_some(PKey(dest.pkey)),
            service_id: has(bindings::IBSA_DEST_SERVICE_ID).then_some(dest.service_id),
            qos_class: has(bindings::IBSA_DEST_QOS_CLASS).then_some(dest.qos_class),
        },
        force_grh: has(bindings::IBSA_DEST_GRH),
    })
}

/// The C struct, which shares the reference to the source GID with `ah`.
pub(super) fn ah_to_c(ah: &Ah<'_>) -> bindings::ibsa_ah {
    bindings::ibsa_ah {
        attr: *ah.attr.raw(),
        mtu: ah.mtu.0.into(),
        pkey_index: ah.pkey_index,
        packet_life_time: ah.packet_lifetime,
        stale: ah.stale,
    }
}

/// Returns the pointer that a callback gets for a result.
pub(super) fn pointer_to<T>(result: &Result<T>) -> *const T {
    result.as_ref().map_or(ptr::null(), ptr::from_ref)
}
