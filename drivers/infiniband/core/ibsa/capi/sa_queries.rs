// SPDX-License-Identifier: GPL-2.0

//! The `ib_sa`-compatible queries. They keep the calling contract of `sa_query.c`.

use super::{
    argument, borrow_port, count, millis,
    records::{path_from_c, path_to_c},
    status, Context,
};
use crate::{
    api::{path_in, records_in, Call, QueryId, Records, Sa},
    host::Host,
};
use core::{
    mem::transmute,
    ptr::{self, NonNull},
};
use ibsa_bindings as bindings;
use kernel::{error::from_result, prelude::*};
use rdma::alloc::{from_gfp, NOIO_NORETRY};
use sa::{
    client::{Answer, Command, Id},
    mad::{Attribute, Method, Request},
    record::Mask,
};

/// ib_sa allocates query IDs upwards from 0. ibsa's IDs start here, so the two never collide.
const FIRST_ID: c_int = 1 << 30;

type PathCount = bindings::ibsa_path_count_t;

fn id_of(query: QueryId) -> c_int {
    FIRST_ID | (query.0 .0 as c_int & (FIRST_ID - 1))
}

/// A reference to an `ib_sa_client`, for which `ib_sa_unregister_client()` waits.
struct ClientUse(NonNull<bindings::ib_sa_client>);

// SAFETY: The client's reference count is atomic.
unsafe impl Send for ClientUse {}

impl Drop for ClientUse {
    fn drop(&mut self) {
        // SAFETY: This value owns a reference, so the client is alive.
        unsafe { bindings::rdma_helper_sa_client_put(self.0.as_ptr()) }
    }
}

/// The arguments that every asynchronous call has.
pub(super) struct AsyncArgs {
    pub(super) client: *mut bindings::ib_sa_client,
    pub(super) timeout_ms: c_ulong,
    pub(super) gfp_mask: bindings::gfp_t,
    pub(super) query: *mut *mut bindings::ib_sa_query,
}

impl AsyncArgs {
    /// Submits a query, and returns its id.
    ///
    /// # Safety
    ///
    /// The client is registered, and `query` is null or writable.
    pub(super) unsafe fn submit(
        self,
        sa: &Sa<'_>,
        command: Command<Host>,
        callback: impl FnOnce(rdma::Port<'_>, Result<Answer<Host>>) + Send + 'static,
    ) -> Result<c_int> {
        let (client, query) = NonNull::new(self.client)
            .zip(NonNull::new(self.query))
            .ok_or(EINVAL)?;
        // SAFETY: The client is registered, and the registration's reference keeps it alive.
        unsafe { bindings::rdma_helper_sa_client_get(client.as_ptr()) };
        let client = ClientUse(client);
        let store = |id: QueryId| {
            // SAFETY: `query` is not null, so it is the caller's to write. The stored value is an
            // ID, and is never dereferenced.
            unsafe { query.write(ptr::without_provenance_mut(id.0 .0 as usize)) }
        };
        let call = Call::new(command, millis(self.timeout_ms), from_gfp(self.gfp_mask));
        let submitted = sa.submit(call, store, move |ib_port, answer| {
            callback(ib_port, answer);
            drop(client);
        });
        submitted.map(id_of).inspect_err(|_| store(QueryId(Id(0))))
    }
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_path_rec_get(
    client: *mut bindings::ib_sa_client,
    device: *mut bindings::ib_device,
    port_num: u32,
    rec: *mut bindings::sa_path_rec,
    comp_mask: bindings::ib_sa_comp_mask,
    timeout_ms: c_ulong,
    gfp_mask: bindings::gfp_t,
    callback: Option<
        unsafe extern "C" fn(c_int, *mut bindings::sa_path_rec, PathCount, *mut c_void),
    >,
    context: *mut c_void,
    query: *mut *mut bindings::ib_sa_query,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `rec` valid.
        let (sa, record) = unsafe { (Sa::of(borrow_port(device, port_num)?)?, argument(rec)?) };
        if sa.ib_port.is_opa() {
            // SAFETY: The port has an SA, and ib_sa's function has the same contract.
            return Ok(unsafe {
                bindings::ib_sa_path_rec_get(
                    client, device, port_num, rec, comp_mask, timeout_ms, gfp_mask, callback,
                    context, query,
                )
            });
        }
        let command = Command::Path(path_from_c(record)?, Mask(u64::from_be(comp_mask)));
        let opa = record.rec_type == bindings::SA_PATH_REC_TYPE_OPA;
        let context = Context(context);
        let deliver = move |_: rdma::Port<'_>, answer| {
            let mut result = path_in(answer).map(|path| path_to_c(&path, opa));
            let status = status(&result);
            let paths = result.is_ok().into();
            let result = result.as_mut().map_or(ptr::null_mut(), ptr::from_mut);
            // SAFETY: The caller lets its callback be called until the query completes, which is
            // after this closure returns. `result` outlasts the call.
            callback.inspect(|callback| unsafe { callback(status, result, paths, context.get()) });
        };
        // SAFETY: The caller has registered `client`, and `query` is null or writable.
        unsafe {
            AsyncArgs {
                client,
                timeout_ms,
                gfp_mask,
                query,
            }
            .submit(&sa, command, deliver)
        }
    })
}

/// The C struct has no padding, and has the layout of the record on the wire.
type ServiceWire = [u8; size_of::<bindings::sa_service_rec>()];
kernel::static_assert!(size_of::<ServiceWire>() == 176);

fn services(records: Records) -> Result<KVVec<bindings::sa_service_rec>> {
    let mut services = KVVec::new();
    for wire in records.reply().wire_records() {
        let wire = *wire.first_chunk().ok_or(rdma::errno::EBADMSG)?;
        // SAFETY: The struct has only integers, for which any bytes are valid.
        let mut service = unsafe { transmute::<ServiceWire, bindings::sa_service_rec>(wire) };
        service.reserved = [0; 2];
        services.push(service, NOIO_NORETRY)?;
    }
    (!services.is_empty())
        .then_some(services)
        .ok_or(rdma::errno::ENODATA)
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_service_rec_get(
    client: *mut bindings::ib_sa_client,
    device: *mut bindings::ib_device,
    port_num: u32,
    rec: *mut bindings::sa_service_rec,
    comp_mask: bindings::ib_sa_comp_mask,
    timeout_ms: c_ulong,
    gfp_mask: bindings::gfp_t,
    callback: Option<
        unsafe extern "C" fn(c_int, *mut bindings::sa_service_rec, c_uint, *mut c_void),
    >,
    context: *mut c_void,
    query: *mut *mut bindings::ib_sa_query,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `rec` valid.
        let (sa, mut record) =
            unsafe { (Sa::of(borrow_port(device, port_num)?)?, *argument(rec)?) };
        if sa.ib_port.is_opa() {
            #[cfg(NO_SERVICE_REC_GET)]
            return Err(rdma::errno::EOPNOTSUPP);
            #[cfg(not(NO_SERVICE_REC_GET))]
            // SAFETY: The port has an SA, and ib_sa's function has the same contract.
            return Ok(unsafe {
                bindings::ib_sa_service_rec_get(
                    client, device, port_num, rec, comp_mask, timeout_ms, gfp_mask, callback,
                    context, query,
                )
            });
        }
        record.reserved = [0; 2];
        // SAFETY: The struct has no padding, so all its bytes are initialised.
        let wire = unsafe { transmute::<bindings::sa_service_rec, ServiceWire>(record) };
        let mask = Mask(u64::from_be(comp_mask));
        let request = Request::from_wire(Method::GET_TABLE, Attribute::SERVICE_RECORD, &wire, mask);
        let context = Context(context);
        let deliver = move |_: rdma::Port<'_>, answer| {
            let mut result = records_in(answer).and_then(services);
            let status = status(&result);
            let (first, len) = result
                .as_mut()
                .map_or((ptr::null_mut(), 0), |all| (all.as_mut_ptr(), all.len()));
            // SAFETY: The caller lets its callback be called until the query completes, which is
            // after this closure returns. `result` outlasts the call.
            callback.inspect(|callback| unsafe {
                callback(status, first, count(len) as c_uint, context.get())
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
            .submit(&sa, Command::Compatible(request.ok_or(EINVAL)?), deliver)
        }
    })
}

/// The C struct has no padding, and has the layout of the record on the wire.
type GuidInfoWire = [u8; size_of::<bindings::ib_sa_guidinfo_rec>()];
kernel::static_assert!(size_of::<GuidInfoWire>() == 72);

fn guid_info(records: Records) -> Result<bindings::ib_sa_guidinfo_rec> {
    let reply = records.reply();
    let wire = reply.wire_records().next().and_then(<[u8]>::first_chunk);
    // SAFETY: The struct has only integers, for which any bytes are valid.
    Ok(unsafe {
        transmute::<GuidInfoWire, bindings::ib_sa_guidinfo_rec>(*wire.ok_or(rdma::errno::EBADMSG)?)
    })
}

/// # Safety
///
/// As `<rdma/ibsa.h>` says.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_guid_info_rec_query(
    client: *mut bindings::ib_sa_client,
    device: *mut bindings::ib_device,
    port_num: u32,
    rec: *mut bindings::ib_sa_guidinfo_rec,
    comp_mask: bindings::ib_sa_comp_mask,
    method: u8,
    timeout_ms: c_ulong,
    gfp_mask: bindings::gfp_t,
    callback: Option<unsafe extern "C" fn(c_int, *mut bindings::ib_sa_guidinfo_rec, *mut c_void)>,
    context: *mut c_void,
    query: *mut *mut bindings::ib_sa_query,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller keeps the device registered for the call, and `rec` valid. Any struct
        // without padding can be read as bytes.
        let (sa, wire) = unsafe {
            (
                Sa::of(borrow_port(device, port_num)?)?,
                argument(rec.cast::<GuidInfoWire>())?,
            )
        };
        if sa.ib_port.is_opa() {
            // SAFETY: The port has an SA, and ib_sa's function has the same contract.
            return Ok(unsafe {
                bindings::ib_sa_guid_info_rec_query(
                    client, device, port_num, rec, comp_mask, method, timeout_ms, gfp_mask,
                    callback, context, query,
                )
            });
        }
        let request = Request::from_wire(
            Method(method),
            Attribute::GUID_INFO_RECORD,
            wire,
            Mask(u64::from_be(comp_mask)),
        );
        let known = [Method::GET, Method::SET, Method::DELETE].contains(&Method(method));
        let request = request.filter(|_| known).ok_or(EINVAL)?;
        let context = Context(context);
        let deliver = move |_: rdma::Port<'_>, answer| {
            let mut result = records_in(answer).and_then(guid_info);
            let status = status(&result);
            let result = result.as_mut().map_or(ptr::null_mut(), ptr::from_mut);
            // SAFETY: The caller lets its callback be called until the query completes, which is
            // after this closure returns. `result` outlasts the call.
            callback.inspect(|callback| unsafe { callback(status, result, context.get()) });
        };
        // SAFETY: The caller has registered `client`, and `query` is null or writable.
        unsafe {
            AsyncArgs {
                client,
                timeout_ms,
                gfp_mask,
                query,
            }
            .submit(&sa, Command::Compatible(request), deliver)
        }
    })
}

/// # Safety
///
/// None: `query` is only compared. The function is `unsafe` only to match the type of its C
/// prototype.
#[no_mangle]
pub(super) unsafe extern "C" fn ibsa_cancel_query(id: c_int, query: *mut bindings::ib_sa_query) {
    let query_id = QueryId(Id(query.addr() as u64));
    if id == id_of(query_id) {
        query_id.cancel();
    } else if (0..FIRST_ID).contains(&id) && !query.is_null() {
        // SAFETY: ib_sa dereferences `query` only if that is the query it has stored under `id`.
        unsafe { bindings::ib_sa_cancel_query(id, query) }
    }
}
