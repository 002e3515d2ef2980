// SPDX-License-Identifier: GPL-2.0

//! The C boundary: the functions of `<rdma/ibsa.h>`, and what `glue.c` defines.
//!
//! Each export relies on what that header asks of its caller, and on these conventions: the device
//! stays registered during the call, a pointer is valid unless it is said to be optional, and a
//! callback with its context can be called from any thread until it is said to be over.

mod ah;
mod handles;
pub(crate) mod params;
pub(crate) mod records;
mod resolve;
mod services;
pub(crate) mod trace;
mod twins;

use crate::port::Sa;
use kernel::prelude::*;
use rdma::Device;
use rdma_bindings as bindings;
use sa::time::Millis;

/// Has the compiler hold each export to its prototype.
macro_rules! declared_in_c {
    ($($module:ident: $($name:ident)+;)*) => {
        const _: () = {
            $($(let _ = [bindings::$name, $module::$name];)+)*
        };
    };
}

declared_in_c! {
    ah: ibsa_init_ah_attr_from_path ibsa_init_ah_from_mcmember;
    twins: ibsa_path_rec_get ibsa_service_rec_get ibsa_guid_info_rec_query ibsa_cancel_query;
    resolve: ibsa_resolve_ah ibsa_resolve_ah_wait ibsa_resolve_ah_async ibsa_invalidate ibsa_prefetch;
    handles: ibsa_release ibsa_watch_path ibsa_subscribe ibsa_join;
    services: ibsa_multipath ibsa_alias_add ibsa_alias_del ibsa_alias_list ibsa_lookup ibsa_lookup_prefetch;
}

/// # Safety
///
/// The device stays registered during `'a`.
#[inline(always)]
unsafe fn link<'a>(device: *mut bindings::ib_device, number: u32) -> Result<rdma::Port<'a>> {
    // SAFETY: By the contract.
    unsafe { Device::from_raw(device) }.port(number)
}

/// # Safety
///
/// The device stays registered during `'a`.
unsafe fn sa_of<'a>(device: *mut bindings::ib_device, number: u32) -> Result<Sa<'a>> {
    // SAFETY: By the contract.
    Sa::of(unsafe { link(device, number) }?)
}

/// Borrows an argument, and refuses a null one.
///
/// # Safety
///
/// `pointer` is null, or valid and unchanged during `'a`.
#[inline(always)]
unsafe fn argument<'a, T>(pointer: *const T) -> Result<&'a T> {
    // SAFETY: By the contract.
    unsafe { pointer.as_ref() }.ok_or(EINVAL)
}

fn millis(timeout_ms: c_ulong) -> Millis {
    Millis(timeout_ms.try_into().unwrap_or(u32::MAX))
}

fn count(count: usize) -> c_int {
    count.try_into().unwrap_or(c_int::MAX)
}

fn status<T>(result: &Result<T>) -> c_int {
    result.as_ref().err().map_or(0, |error| error.to_errno())
}

/// What a caller wants passed to its callback.
#[derive(Clone, Copy)]
struct Context(*mut c_void);

// SAFETY: It is only handed back, and the caller knows that a worker will do so.
unsafe impl Send for Context {}

impl Context {
    /// Closures capture the whole value through a method, and only the pointer through a field.
    fn get(self) -> *mut c_void {
        self.0
    }
}
