// SPDX-License-Identifier: GPL-2.0

//! Watches, subscriptions and memberships.

use super::{
    argument,
    records::{ah_to_c, destination_from_c, pointer_to},
    resolve::{lend, AhCallback},
    sa_of, status, Context,
};
use crate::{
    api::Handle,
    records::{gid_to_c, member_from_c, member_to_c},
};
use ibsa_bindings as bindings;
use kernel::{error::from_err_ptr, prelude::*};
use rdma::alloc::NOIO;
use sa::{
    multicast::Join,
    record::{Mask, Trap},
};

/// Runs `start`, and boxes its handle for C. Allocates first, so that a failed call runs no
/// callback.
fn boxed(start: impl FnOnce() -> Result<Handle>) -> *mut bindings::ibsa_handle {
    let handle = KBox::new_uninit(NOIO)
        .map_err(Error::from)
        .and_then(|room| Ok(KBox::write(room, start()?)));
    handle.map_or_else(Error::to_ptr, |handle| KBox::into_raw(handle).cast())
}

/// # Safety
///
/// `handle` is null, an error pointer, or a handle that has not been released.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_release(handle: *mut bindings::ibsa_handle) {
    if from_err_ptr(handle).is_ok_and(|handle| !handle.is_null()) {
        // SAFETY: A handle that is neither null nor an error is a box that `boxed` leaked, and the
        // caller releases it once.
        KBox::into_inner(unsafe { KBox::<Handle>::from_raw(handle.cast()) }).release();
    }
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_watch_path(
    device: *mut bindings::ib_device,
    port_num: u32,
    dest: *const bindings::ibsa_dest,
    callback: Option<AhCallback>,
    context: *mut c_void,
) -> *mut bindings::ibsa_handle {
    boxed(|| {
        // SAFETY: The caller keeps the device registered for the call, and `dest` valid.
        let (sa, dest) = unsafe { (sa_of(device, port_num)?, argument(dest)?) };
        let callback = callback.ok_or(EINVAL)?;
        let context = Context(context);
        // SAFETY: The caller lets its callback be called until it releases the handle, and
        // releasing waits for this closure.
        sa.watch_path(&destination_from_c(dest)?, move |ah| unsafe {
            lend(ah, callback, context)
        })
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_subscribe(
    device: *mut bindings::ib_device,
    port_num: u32,
    trap: u16,
    callback: Option<unsafe extern "C" fn(c_int, *const bindings::ibsa_notice, *mut c_void)>,
    context: *mut c_void,
) -> *mut bindings::ibsa_handle {
    boxed(|| {
        // SAFETY: The caller keeps the device registered for the call.
        let sa = unsafe { sa_of(device, port_num) }?;
        let callback = callback.ok_or(EINVAL)?;
        let context = Context(context);
        sa.subscribe(Trap(trap), move |notice| {
            let raw = notice.map(|notice| bindings::ibsa_notice {
                gid: gid_to_c(notice.subject().unwrap_or_default()),
                trap: notice.trap.0,
                issuer_lid: notice.issuer_lid.0,
                details: notice.details,
            });
            // SAFETY: The caller lets its callback be called until it releases the handle, and
            // releasing waits for this closure. `raw` outlasts the call.
            unsafe { callback(status(&raw), pointer_to(&raw), context.get()) }
        })
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_join(
    device: *mut bindings::ib_device,
    port_num: u32,
    rec: *const bindings::ib_sa_mcmember_rec,
    comp_mask: bindings::ib_sa_comp_mask,
    callback: Option<
        unsafe extern "C" fn(
            c_int,
            *const bindings::ib_sa_mcmember_rec,
            *const bindings::ibsa_ah,
            *mut c_void,
        ),
    >,
    context: *mut c_void,
) -> *mut bindings::ibsa_handle {
    boxed(|| {
        // SAFETY: The caller keeps the device registered for the call, and `rec` valid.
        let (sa, record) = unsafe { (sa_of(device, port_num)?, argument(rec)?) };
        let callback = callback.ok_or(EINVAL)?;
        let context = Context(context);
        let join = Join::from_record(&member_from_c(record), Mask(u64::from_be(comp_mask)));
        sa.join(&join, move |news| {
            let group = news.map(|news| member_to_c(news.0));
            let ah = news.map(|news| ah_to_c(news.1));
            // SAFETY: The caller lets its callback be called until it releases the handle, and
            // releasing waits for this closure. The records outlast the call.
            unsafe {
                callback(
                    status(&news),
                    pointer_to(&group),
                    pointer_to(&ah),
                    context.get(),
                )
            }
        })
    })
}
