// SPDX-License-Identifier: GPL-2.0

//! The verbs of memory regions.

use super::{adapter, status, unsupported, Object};
use crate::{
    bindings::{self, ib_mr, ib_pd, ib_udata},
    domain::Domain,
    memory::{Region, Regions},
};
use kernel::prelude::*;

/// The driver's part is the region's first key, since the consumer changes the keys in the `ib_mr`.
type Mr = Object<ib_mr, u32>;

/// Runs `f` on an adapter's regions and the key of one, under the adapter's lock.
///
/// # Safety
///
/// `mr` must have come from [`create`], and be valid.
unsafe fn with_region<R>(mr: *mut ib_mr, f: impl FnOnce(&mut Regions, u32) -> R) -> R {
    // SAFETY: `create` made it an `Mr`, and ib_core has set its device since.
    let (adapter, key) = unsafe { (adapter((*mr).device), (*mr.cast::<Mr>()).own) };
    adapter
        .state
        .with(|state| f(&mut state.resources.regions, key))
}

/// # Safety
///
/// As for a verb.
unsafe fn create(pd: *mut ib_pd, region: Result<KBox<Region>>) -> *mut ib_mr {
    // SAFETY: By the verbs' contract, the domain is valid and its device is registered.
    let adapter = unsafe { adapter((*pd).device) };
    let made = region.and_then(|region| {
        let mut mr = KBox::new(
            Mr {
                core: ib_mr::default(),
                own: 0,
            },
            GFP_KERNEL,
        )?;
        let key = adapter
            .state
            .with(|state| state.resources.regions.insert(region))
            .map_err(|_| ENOMEM)?;
        mr.own = key;
        mr.core.lkey = key;
        mr.core.rkey = key;
        Ok(mr)
    });
    made.map_or_else(Error::to_ptr, |mr| KBox::into_raw(mr).cast())
}

pub(super) unsafe extern "C" fn get_dma_mr(pd: *mut ib_pd, access: c_int) -> *mut ib_mr {
    // SAFETY: By the verbs' contract. A consumer that asks for a key to all memory trusts the peers
    // that get the key, as with hardware: ib_core calls that `IB_PD_UNSAFE_GLOBAL_RKEY`.
    unsafe { create(pd, Region::all_memory(Domain::new(pd), access as u32)) }
}

pub(super) unsafe extern "C" fn alloc_mr(
    pd: *mut ib_pd,
    kind: bindings::ib_mr_type,
    pages: u32,
) -> *mut ib_mr {
    let region = match kind {
        // SAFETY: By the verbs' contract the domain is valid.
        bindings::IB_MR_TYPE_MEM_REG => Region::new(unsafe { Domain::new(pd) }, pages),
        _ => Err(unsupported()),
    };
    // SAFETY: This is a verb.
    unsafe { create(pd, region) }
}

pub(super) unsafe extern "C" fn reg_user_mr(
    pd: *mut ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    #[cfg(not(NO_MR_DMAH))] _: *mut bindings::ib_dmah,
    _: *mut ib_udata,
) -> *mut ib_mr {
    // SAFETY: By the verbs' contract the domain is valid, and this is a verb.
    unsafe {
        create(
            pd,
            Region::user(Domain::new(pd), start, length, iova, access as u32),
        )
    }
}

pub(super) unsafe extern "C" fn dereg_mr(mr: *mut ib_mr, _: *mut ib_udata) -> c_int {
    // SAFETY: By the verbs' contract `create` made the region, and it is valid.
    let region = unsafe { with_region(mr, Regions::remove) };
    // Unpinning a process's pages sleeps, so it comes after the lock.
    drop(region);
    // SAFETY: `create` made the box, and ib_core does not use it again.
    drop(unsafe { KBox::from_raw(mr.cast::<Mr>()) });
    0
}

unsafe extern "C" fn set_page(mr: *mut ib_mr, address: u64) -> c_int {
    // SAFETY: Only `map_mr_sg` has this called, for its valid region and right after `unmap`. The
    // consumer posts no registration of a region while it maps it.
    status(|| unsafe { with_region(mr, |regions, key| regions.add_page(key, address)) })
}

pub(super) unsafe extern "C" fn map_mr_sg(
    mr: *mut ib_mr,
    list: *mut bindings::scatterlist,
    count: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: By the verbs' contract the region is valid, and the others are the caller's own
    // arguments for `ib_sg_to_pages`.
    unsafe {
        match with_region(mr, Regions::unmap) {
            Ok(()) => bindings::ib_sg_to_pages(mr, list, count, offset, Some(set_page)),
            Err(error) => error.to_errno(),
        }
    }
}
