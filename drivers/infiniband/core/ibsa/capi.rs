// SPDX-License-Identifier: GPL-2.0

//! The C boundary: the functions of `<rdma/ibsa.h>`, and the hooks that `glue.c` calls.
//!
//! # Safety
//!
//! The exports rely on three rules that `<rdma/ibsa.h>` sets for every caller. The device stays
//! registered during the call. Each pointer is null or valid during the call. A callback may be
//! called with its context, from any thread, until its query completes or its handle is released.

mod ah;
mod handles;
mod records;
mod resolve;
mod sa_queries;
mod services;

use crate::{api::Sa, memory::now, params, registry};
use ibsa_bindings as bindings;
use kernel::prelude::*;
use rdma::Device;
use sa::{client::Event, time::Millis};

/// Fails the build unless each export has the type of its C prototype.
macro_rules! declared_in_c {
    ($($module:ident: $($name:ident)+;)*) => {
        const _: () = {
            $($(let _ = [bindings::$name, $module::$name];)+)*
        };
    };
}

declared_in_c! {
    ah: ibsa_init_ah_attr_from_path ibsa_init_ah_from_mcmember;
    sa_queries: ibsa_path_rec_get ibsa_service_rec_get ibsa_guid_info_rec_query ibsa_cancel_query;
    resolve: ibsa_resolve_ah ibsa_resolve_ah_wait ibsa_resolve_ah_async
        ibsa_invalidate ibsa_prefetch;
    handles: ibsa_release ibsa_watch_path ibsa_subscribe ibsa_join;
    services: ibsa_multipath ibsa_alias_add ibsa_alias_del ibsa_alias_list
        ibsa_lookup ibsa_lookup_prefetch;
}

const _: [unsafe extern "C" fn(bool); 2] = [bindings::__ibsa_params_changed, __ibsa_params_changed];

const _: [unsafe extern "C" fn(); 2] = [
    bindings::__ibsa_local_service_switched,
    __ibsa_local_service_switched,
];

/// Applies a write to the parameter `local_service`. Sleeps.
#[no_mangle]
extern "C" fn __ibsa_local_service_switched() {
    crate::ls_socket::switched();
}

/// Tells every port that a parameter changed. `key` is set if that was `sa_key`. Sleeps.
#[no_mangle]
extern "C" fn __ibsa_params_changed(key: bool) {
    registry::for_each(|port| {
        // A port that is closed has no use for parameters.
        let _ = port.with_client(|client| match key {
            true => client.handle(Event::KeyChanged, now()),
            false => client.handle(Event::Configured(params::config()), now()),
        });
    });
}

/// # Safety
///
/// The device stays registered during `'a`.
#[inline(always)]
unsafe fn borrow_port<'a>(device: *mut bindings::ib_device, number: u32) -> Result<rdma::Port<'a>> {
    // SAFETY: The caller keeps the device registered during `'a`.
    unsafe { Device::from_raw(device) }.port(number)
}

/// # Safety
///
/// The device stays registered during `'a`.
unsafe fn sa_of<'a>(device: *mut bindings::ib_device, number: u32) -> Result<Sa<'a>> {
    // SAFETY: The caller keeps the device registered during `'a`.
    Sa::of(unsafe { borrow_port(device, number) }?)
}

/// Borrows a pointer argument. Fails with `EINVAL` for null.
///
/// # Safety
///
/// `pointer` is null, or valid and unchanged during `'a`.
#[inline(always)]
unsafe fn argument<'a, T>(pointer: *const T) -> Result<&'a T> {
    // SAFETY: The caller vouches for a pointer that is not null, and `as_ref` checks for null.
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

/// The `context` pointer of a C callback.
#[derive(Clone, Copy)]
struct Context(*mut c_void);

// SAFETY: ibsa never dereferences the pointer, and the C API says that callbacks run on a worker.
unsafe impl Send for Context {}

impl Context {
    /// Use this in closures: `.0` would capture only the pointer, which is not `Send`.
    fn get(self) -> *mut c_void {
        self.0
    }
}
