// SPDX-License-Identifier: GPL-2.0

//! The module's tracepoints.

use crate::errno;
use ibsa_bindings as bindings;
use sa::{
    cache::{Address, Entry, PathKey},
    client::PathEvent,
    engine::MadSend,
    record::PathRecord,
    Gid, Lid,
};

pub(crate) fn request(ib_port: rdma::Port<'_>, send: &MadSend) {
    let MadSend {
        tid,
        to,
        request,
        timeout,
        attempt,
        ..
    } = send;
    let device = ib_port.device().as_raw();
    let method = request.method();
    let attribute = request.attribute();
    // SAFETY: `ib_port` borrows a registered device, of which the function only copies the name.
    unsafe {
        bindings::ibsa_trace_request(
            device,
            ib_port.number(),
            *tid,
            method.0,
            attribute.0,
            to.lid.0,
            timeout.0,
            *attempt,
        )
    }
}

pub(crate) fn reply(ib_port: rdma::Port<'_>, tid: u32, error: Option<sa::Error>, elapsed_us: u32) {
    let error = error.map_or(0, |error| errno::of(error).to_errno());
    // SAFETY: `ib_port` borrows a registered device, of which the function only copies the name.
    unsafe {
        bindings::ibsa_trace_reply(
            ib_port.device().as_raw(),
            ib_port.number(),
            tid,
            error,
            elapsed_us,
        )
    }
}

/// Behind a static branch, so a hit pays nothing while the tracepoint is off.
#[inline(always)]
pub(crate) fn hit(ib_port: rdma::Port<'_>, entry: &Entry, stale: bool) {
    #[cold]
    #[inline(never)]
    fn record(ib_port: rdma::Port<'_>, entry: &Entry, stale: bool) {
        let dgid = entry
            .answer()
            .map_or(entry.key().summary().dgid, |path| path.dgid)
            .to_bytes();
        // SAFETY: `ib_port` borrows a registered device, and the function reads 16 bytes from
        // `dgid`, which is 16 bytes long. It keeps neither pointer.
        unsafe {
            bindings::ibsa_trace_hit(
                ib_port.device().as_raw(),
                ib_port.number(),
                dgid.as_ptr(),
                entry.dlid().0,
                stale,
            )
        }
    }

    #[cfg(CONFIG_TRACEPOINTS)]
    // SAFETY: The path names a tracepoint, whose `key` is a static key that starts out false.
    let on = unsafe {
        kernel::jump_label::static_branch_unlikely!(
            bindings::__tracepoint_ibsa_hit,
            bindings::tracepoint,
            key
        )
    };
    #[cfg(not(CONFIG_TRACEPOINTS))]
    let on = false;
    if on {
        record(ib_port, entry, stale);
    }
}

pub(crate) fn miss(ib_port: rdma::Port<'_>, key: &PathKey) {
    let asked = key.summary();
    let dgid = asked.dgid.to_bytes();
    // SAFETY: `ib_port` borrows a registered device, and the function reads 16 bytes from `dgid`,
    // which is 16 bytes long. It keeps neither pointer.
    unsafe {
        bindings::ibsa_trace_miss(
            ib_port.device().as_raw(),
            ib_port.number(),
            dgid.as_ptr(),
            asked.dlid.0,
        )
    }
}

pub(crate) fn invalidate(ib_port: rdma::Port<'_>, address: Option<Address>, count: usize) {
    let (dgid, dlid) = match address {
        Some(Address::Gid(gid)) => (gid, Lid(0)),
        Some(Address::Lid(lid)) => (Gid::ZERO, lid),
        None => (Gid::ZERO, Lid(0)),
    };
    let device = ib_port.device().as_raw();
    let dgid = dgid.to_bytes();
    // SAFETY: `ib_port` borrows a registered device, and the function reads 16 bytes from `dgid`,
    // which is 16 bytes long. It keeps neither pointer.
    unsafe {
        bindings::ibsa_trace_invalidate(
            device,
            ib_port.number(),
            dgid.as_ptr(),
            dlid.0,
            count as u32,
        )
    }
}

pub(crate) fn confirm(ib_port: rdma::Port<'_>, event: PathEvent, path: &PathRecord) {
    let event = match event {
        PathEvent::PeerReplied => bindings::IBSA_PATH_PEER_REPLIED,
        PathEvent::PeerSilent => bindings::IBSA_PATH_PEER_SILENT,
        PathEvent::FoundWrong => bindings::IBSA_PATH_FOUND_WRONG,
    };
    let device = ib_port.device().as_raw();
    let dgid = path.dgid.to_bytes();
    // SAFETY: `ib_port` borrows a registered device, and the function reads 16 bytes from `dgid`,
    // which is 16 bytes long. It keeps neither pointer.
    unsafe {
        bindings::ibsa_trace_confirm(device, ib_port.number(), dgid.as_ptr(), path.dlid.0, event)
    }
}
