// SPDX-License-Identifier: GPL-2.0

//! Resolving destinations, invalidation and prefetch.

use super::{
    argument, borrow_port, count, millis,
    records::{ah_to_c, destination_from_c, pointer_to},
    sa_of,
    sa_queries::AsyncArgs,
    status, Context,
};
use crate::{
    ah::Ah,
    api::{self, ah_in},
};
use ibsa_bindings as bindings;
use kernel::{error::from_result, prelude::*};
use sa::{
    cache::Destination,
    client::{Command, Purpose},
};

pub(super) type AhCallback = unsafe extern "C" fn(c_int, *const bindings::ibsa_ah, *mut c_void);

/// Calls a C callback, which only borrows the attributes.
///
/// # Safety
///
/// The callback can be called with the context.
pub(super) unsafe fn lend(ah: Result<&Ah<'_>>, callback: AhCallback, context: Context) {
    let raw = ah.map(ah_to_c);
    // SAFETY: The caller vouches for the callback, and `ah` holds the GID reference that `raw`
    // borrows.
    unsafe { callback(status(&raw), pointer_to(&raw), context.get()) }
}

/// Writes `ah` to `to`. The C caller takes over the reference to the source GID entry.
///
/// # Safety
///
/// `to` is null or writable.
#[inline(always)]
unsafe fn give(ah: Ah<'_>, to: *mut bindings::ibsa_ah) -> Result<c_int> {
    if to.is_null() {
        return Err(EINVAL);
    }
    // SAFETY: `to` is not null, so the caller vouches that it can be written.
    unsafe { to.write(ah_to_c(&ah)) };
    core::mem::forget(ah);
    Ok(0)
}

/// # Safety
///
/// `dest` is null or valid.
pub(super) unsafe fn optional(dest: *const bindings::ibsa_dest) -> Result<Option<Destination>> {
    // SAFETY: The caller vouches for a pointer that is not null, and `as_ref` checks for null.
    unsafe { dest.as_ref() }.map(destination_from_c).transpose()
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_resolve_ah(
    device: *mut bindings::ib_device,
    port_num: u32,
    dest: *const bindings::ibsa_dest,
    ah: *mut bindings::ibsa_ah,
) -> c_int {
    // SAFETY: The caller keeps the device registered for the call, and `dest` valid.
    let given = unsafe { borrow_port(device, port_num).ok().zip(argument(dest).ok()) };
    let fresh =
        given.and_then(|(port, dest)| api::resolve_fresh(port, &destination_from_c(dest).ok()?));
    // SAFETY: `ah` is null or the caller's to write, and the other arguments are passed on under
    // the same contract.
    unsafe {
        match fresh {
            Some(found) => from_result(|| give(found, ah)),
            None => resolve_not_fresh(device, port_num, dest, ah),
        }
    }
}

/// The slow path. It parses the arguments again, so that the fast path need not keep them.
///
/// # Safety
///
/// As for [`ibsa_resolve_ah`].
#[cold]
#[inline(never)]
unsafe fn resolve_not_fresh(
    device: *mut bindings::ib_device,
    port_num: u32,
    dest: *const bindings::ibsa_dest,
    ah: *mut bindings::ibsa_ah,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `dest` valid.
        let (port, dest) = unsafe { (borrow_port(device, port_num)?, argument(dest)?) };
        let found = api::resolve_not_fresh(port, &destination_from_c(dest)?)?;
        // SAFETY: `ah` is null or the caller's to write.
        unsafe { give(found, ah) }
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_resolve_ah_wait(
    device: *mut bindings::ib_device,
    port_num: u32,
    dest: *const bindings::ibsa_dest,
    timeout_ms: c_ulong,
    ah: *mut bindings::ibsa_ah,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `dest` valid.
        let (sa, dest) = unsafe { (sa_of(device, port_num)?, argument(dest)?) };
        let found = sa.resolve_ah_wait(&destination_from_c(dest)?, millis(timeout_ms))?;
        // SAFETY: `ah` is null or the caller's to write.
        unsafe { give(found, ah) }
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_resolve_ah_async(
    client: *mut bindings::ib_sa_client,
    device: *mut bindings::ib_device,
    port_num: u32,
    dest: *const bindings::ibsa_dest,
    timeout_ms: c_ulong,
    gfp_mask: bindings::gfp_t,
    callback: Option<AhCallback>,
    context: *mut c_void,
    query: *mut *mut bindings::ib_sa_query,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `dest` valid.
        let (sa, dest) = unsafe { (sa_of(device, port_num)?, argument(dest)?) };
        let resolve = Command::Resolve(destination_from_c(dest)?, Purpose::Send);
        let context = Context(context);
        let deliver = move |ib_port: rdma::Port<'_>, answer| {
            let ah = ah_in(ib_port, answer);
            // SAFETY: The caller lets its callback be called until the query completes, which is
            // after this closure returns.
            callback.inspect(|&callback| unsafe {
                lend(ah.as_ref().map_err(|error| *error), callback, context)
            });
        };
        // SAFETY: The caller has registered `client`, and `query` is null or writable.
        unsafe {
            AsyncArgs {
                client,
                timeout_ms,
                gfp_mask,
                query,
            }
            .submit(&sa, resolve, deliver)
        }
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_invalidate(
    device: *mut bindings::ib_device,
    port_num: u32,
    dest: *const bindings::ibsa_dest,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `dest` is null or valid.
        let (sa, dest) = unsafe { (sa_of(device, port_num)?, optional(dest)?) };
        sa.invalidate(dest.map(|dest| dest.address)).map(count)
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_prefetch(
    device: *mut bindings::ib_device,
    port_num: u32,
    scope: *const bindings::ibsa_dest,
    timeout_ms: c_ulong,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `scope` is null or
        // valid.
        let (sa, dest) = unsafe { (sa_of(device, port_num)?, optional(scope)?) };
        sa.prefetch(
            &dest.map(|dest| dest.scope).unwrap_or_default(),
            millis(timeout_ms),
        )
        .map(count)
    })
}
