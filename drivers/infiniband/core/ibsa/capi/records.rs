// SPDX-License-Identifier: GPL-2.0

//! Conversions between the structs of the C API and the types of the `sa` crate.

use crate::{ah::Ah, records::gid_from_c};
use core::ptr;
use ibsa_bindings as bindings;
use kernel::prelude::*;
use sa::{
    cache::{Address, Destination, Scope},
    record::{PathRecord, Record},
    Lid, PKey,
};
use zerocopy::{FromZeros, IntoBytes};

/// Converts an IB or OPA record. Fails with `EINVAL` for RoCE.
pub(super) fn path_from_c(record: &bindings::sa_path_rec) -> Result<PathRecord> {
    let mut ib = *record;
    let mut wire = <PathRecord as Record>::Wire::new_zeroed();
    match record.rec_type {
        bindings::SA_PATH_REC_TYPE_IB => {}
        // SAFETY: Both records are locals, and the source is an OPA record, as the function
        // requires.
        bindings::SA_PATH_REC_TYPE_OPA => unsafe {
            bindings::rdma_helper_sa_convert_path_opa_to_ib(&mut ib, &mut { *record })
        },
        _ => return Err(EINVAL),
    }
    // SAFETY: The function reads `ib`, which is an IB record by now, and writes the 64 bytes of a
    // PathRecord, which is the size of `wire`.
    unsafe { bindings::ib_sa_pack_path(&mut ib, wire.as_mut_bytes().as_mut_ptr().cast()) };
    Ok(PathRecord::parse(&wire))
}

pub(super) fn path_to_c(path: &PathRecord, opa: bool) -> bindings::sa_path_rec {
    let mut ib = bindings::sa_path_rec::default();
    let mut wide = bindings::sa_path_rec::default();
    // SAFETY: The first function reads the 64 bytes of a PathRecord, which `emit` returns. Both
    // structs are locals, and a zeroed one has the type IB, which the second function requires.
    unsafe {
        bindings::ib_sa_unpack_path(path.emit().as_mut_bytes().as_mut_ptr().cast(), &mut ib);
        if !opa {
            return ib;
        }
        bindings::rdma_helper_sa_convert_path_ib_to_opa(&mut wide, &mut ib);
    }
    wide
}

/// Rejects unknown flags, so that a later version can define them.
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

/// Converts `ah` for C. The result borrows `ah`'s reference to the source GID entry.
pub(super) fn ah_to_c(ah: &Ah<'_>) -> bindings::ibsa_ah {
    bindings::ibsa_ah {
        attr: *ah.attr.raw(),
        mtu: ah.mtu.0.into(),
        pkey_index: ah.pkey_index,
        packet_life_time: ah.packet_lifetime,
        stale: ah.stale,
    }
}

/// Returns a pointer to the value, or null for an error, as C callbacks expect.
pub(super) fn pointer_to<T>(result: &Result<T>) -> *const T {
    result.as_ref().map_or(ptr::null(), ptr::from_ref)
}
