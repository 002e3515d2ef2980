// SPDX-License-Identifier: GPL-2.0

//! Multipath, aliases and lookup.

use super::{
    argument, borrow_port, count, millis,
    records::{ah_to_c, destination_from_c, path_to_c},
    resolve::optional,
    sa_of, status,
};
use crate::{
    api::{cached_identity, Sa},
    records::{gid_from_c, gid_to_c},
};
use core::ptr::{self, NonNull};
use ibsa_bindings as bindings;
use kernel::{error::from_result, prelude::*};
use rdma::alloc::NOIO;
use sa::{
    multipath::{Choice, MAX_PAIRS},
    Gid, Guid,
};

/// # Safety
///
/// `first` is null, or has `len` elements.
unsafe fn gids(first: *const bindings::ib_gid, len: c_uint) -> Result<KVVec<Gid>> {
    let len = if first.is_null() { 0 } else { len as usize };
    if len > MAX_PAIRS {
        return Err(EINVAL);
    }
    let mut gids = KVVec::with_capacity(len, NOIO)?;
    for index in 0..len {
        // SAFETY: `index` is below `len`, and the caller vouches for so many elements.
        gids.push(gid_from_c(unsafe { &*first.add(index) }), NOIO)?;
    }
    Ok(gids)
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_multipath(
    device: *mut bindings::ib_device,
    port_num: u32,
    want: *const bindings::ibsa_path_search,
    timeout_ms: c_ulong,
    each: Option<unsafe extern "C" fn(*const bindings::ibsa_path, *mut c_void)>,
    context: *mut c_void,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `want` valid, with
        // arrays as long as it says.
        let (sa, want, sources, destinations, dest) = unsafe {
            let want = argument(want)?;
            let ends = (
                gids(want.sgids, want.num_sgids)?,
                gids(want.dgids, want.num_dgids)?,
            );
            (
                sa_of(device, port_num)?,
                want,
                ends.0,
                ends.1,
                optional(want.scope)?,
            )
        };
        let each = each.ok_or(EINVAL)?;
        let (scope, force_grh) = dest
            .map(|dest| (dest.scope, dest.force_grh))
            .unwrap_or_default();
        let choice = if want.failover {
            Choice::Failover
        } else {
            Choice::Each(want.max_paths)
        };
        for found in sa.multipath(
            &sources,
            &destinations,
            scope,
            choice,
            force_grh,
            millis(timeout_ms),
        )? {
            let ah = found.ah(&sa).ok();
            let raw_ah = ah.as_ref().map(ah_to_c);
            let path = bindings::ibsa_path {
                sgid_pos: found.source as c_uint,
                dgid_pos: found.destination as c_uint,
                status: status(&found.path),
                rec: found
                    .path
                    .map(|path| path_to_c(&path, false))
                    .unwrap_or_default(),
                ah: raw_ah.as_ref().map_or(ptr::null(), ptr::from_ref),
            };
            // SAFETY: The caller lets `each` be called during this call, and `ah` holds the GID
            // reference that `path` borrows.
            unsafe { each(&path, context) };
        }
        Ok(0)
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_alias_add(
    device: *mut bindings::ib_device,
    port_num: u32,
    guid: u64,
    timeout_ms: c_ulong,
    gid: *mut bindings::ib_gid,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call.
        let sa = unsafe { sa_of(device, port_num) }?;
        let gid = NonNull::new(gid).ok_or(EINVAL)?;
        let (index, alias) = sa.alias_add(Guid(u64::from_be(guid)), millis(timeout_ms))?;
        // SAFETY: `gid` is not null, so it is the caller's to write.
        unsafe { gid.write(gid_to_c(alias)) };
        Ok(index.into())
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_alias_del(
    device: *mut bindings::ib_device,
    port_num: u32,
    guid: u64,
    timeout_ms: c_ulong,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call.
        let sa = unsafe { sa_of(device, port_num) }?;
        sa.alias_delete(Guid(u64::from_be(guid)), millis(timeout_ms))
            .map(|()| 0)
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_alias_list(
    device: *mut bindings::ib_device,
    port_num: u32,
    gids: *mut bindings::ib_gid,
    max: c_uint,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call.
        let sa = unsafe { sa_of(device, port_num) }?;
        let prefix = sa.snapshot().base_gid.prefix;
        let room = if gids.is_null() { 0 } else { max as usize };
        let copied = sa.aliases().enumerate().inspect(|&(index, (alias, _))| {
            if index < room {
                // SAFETY: `gids` is not null, and `index` is below `max`, the length of the array.
                unsafe {
                    gids.add(index)
                        .write(gid_to_c(Gid::new(prefix, alias.guid)))
                };
            }
        });
        Ok(count(copied.count()))
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_lookup(
    device: *mut bindings::ib_device,
    port_num: u32,
    dest: *const bindings::ibsa_dest,
    timeout_ms: c_ulong,
    identity: *mut bindings::ibsa_identity,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `dest` valid.
        let (port, dest) = unsafe { (borrow_port(device, port_num)?, argument(dest)?) };
        let address = destination_from_c(dest)?.address;
        let identity = NonNull::new(identity).ok_or(EINVAL)?;
        let found = match timeout_ms {
            0 => cached_identity(port, address),
            _ => Sa::of(port)?.lookup(address, millis(timeout_ms)),
        }?;
        let name = found.description.as_bytes();
        let raw = bindings::ibsa_identity {
            gid: gid_to_c(found.gid),
            base_lid: found.base_lid.0,
            lmc: found.lmc.get(),
            node_type: found.node_type.0,
            description: core::array::from_fn(|index| name.get(index).copied().unwrap_or(0)),
        };
        // SAFETY: `identity` is not null, so it is the caller's to write.
        unsafe { identity.write(raw) };
        Ok(0)
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_lookup_prefetch(
    device: *mut bindings::ib_device,
    port_num: u32,
    timeout_ms: c_ulong,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call.
        let sa = unsafe { sa_of(device, port_num) }?;
        sa.lookup_prefetch(millis(timeout_ms)).map(count)
    })
}
