// SPDX-License-Identifier: GPL-2.0

//! Address handles and their attributes.

use crate::{bindings, client::Attached, gid, Port};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{error::from_err_ptr, prelude::*};

/// The fields of a global route header, except for the SGID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)] // The names are the specification's.
pub struct Route {
    pub dgid: gid::Bytes,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub traffic_class: u8,
}

/// The attributes of an address handle. Dropping them releases the source GID entry.
///
/// # Examples
///
/// ```
/// use rdma::{ah::AhAttr, Port};
///
/// fn to_the_sm(port: Port<'_>) -> Result<AhAttr<'_>> {
///     let state = port.query()?;
///     let mut attr = AhAttr::zeroed();
///     attr.set_port(port, state.sm_sl, 0);
///     attr.set_lid(state.sm_lid, 0, false);
///     Ok(attr)
/// }
/// ```
///
/// # Invariants
///
/// Every byte of the union is initialised. `grh.sgid_attr` is null, or a reference that this value
/// owns, to an entry whose device lasts for `'a`.
#[repr(transparent)]
pub struct AhAttr<'a>(bindings::rdma_ah_attr, PhantomData<Port<'a>>);

// SAFETY: Any thread can release a GID entry, and all else is plain data.
unsafe impl Send for AhAttr<'_> {}
// SAFETY: A shared reference only reads, or takes a reference to the entry, which is atomic.
unsafe impl Sync for AhAttr<'_> {}

impl<'a> AhAttr<'a> {
    /// Makes attributes that are all zero.
    #[inline]
    pub fn zeroed() -> Self {
        Self(bindings::rdma_ah_attr::default(), PhantomData)
    }

    /// Zeroes a C caller's attributes, padding included. That caller owns any GID reference that is
    /// stored in them later.
    ///
    /// # Safety
    ///
    /// `raw` is writable and aligned, and nothing else uses it during `'b`.
    #[inline]
    pub unsafe fn zero_at<'b>(raw: *mut bindings::rdma_ah_attr) -> &'b mut Self {
        // SAFETY: The caller guarantees that `raw` is writable and ours for `'b`. Zeroes meet the
        // type invariant, and the wrapper is `repr(transparent)`.
        unsafe {
            raw.write_bytes(0, 1);
            &mut *raw.cast()
        }
    }

    /// Sets the port, the port's address handle type, the service level and the rate.
    #[inline]
    pub fn set_port(&mut self, port: Port<'a>, sl: u8, rate: u8) {
        self.0.type_ = if port.is_roce() {
            bindings::RDMA_AH_ATTR_TYPE_ROCE
        } else if !port.is_ib() {
            bindings::RDMA_AH_ATTR_TYPE_UNDEFINED
        } else if port.is_opa() {
            bindings::RDMA_AH_ATTR_TYPE_OPA
        } else {
            bindings::RDMA_AH_ATTR_TYPE_IB
        };
        self.0.port_num = port.number();
        self.0.sl = sl;
        self.0.static_rate = rate;
    }

    /// Sets the DLID and the source path bits. Does nothing unless the type is IB or OPA.
    #[inline]
    pub fn set_lid(&mut self, dlid: u32, path_bits: u8, make_grd: bool) {
        let next_hop = &mut self.0.__bindgen_anon_1;
        match self.0.type_ {
            bindings::RDMA_AH_ATTR_TYPE_IB => {
                next_hop.ib.dlid = dlid as u16;
                next_hop.ib.src_path_bits = path_bits;
            }
            bindings::RDMA_AH_ATTR_TYPE_OPA => {
                next_hop.opa.dlid = dlid;
                next_hop.opa.src_path_bits = path_bits;
                next_hop.opa.make_grd = make_grd;
            }
            _ => {}
        }
    }

    /// Sets the destination MAC address, for RoCE.
    #[inline]
    pub fn set_mac(&mut self, dmac: [u8; 6]) {
        self.0.__bindgen_anon_1.roce.dmac = dmac;
    }

    /// Adds a GRH.
    #[inline]
    pub fn set_grh(&mut self, source: gid::Entry<'a>, route: Route) {
        self.release();
        let grh = &mut self.0.grh;
        grh.dgid = gid::to_raw(route.dgid);
        grh.flow_label = route.flow_label;
        grh.hop_limit = route.hop_limit;
        grh.traffic_class = route.traffic_class;
        grh.sgid_index = source.index() as u8;
        grh.sgid_attr = source.into_raw();
        self.0.ah_flags = bindings::IB_AH_GRH as u8;
    }

    /// Returns the destination LID and the source path bits, if the handle has LIDs.
    pub fn lid(&self) -> Option<(u32, u8)> {
        let next_hop = &self.0.__bindgen_anon_1;
        // SAFETY: By the type invariant every byte of the union is initialised, and these members
        // are integers, for which any bytes are valid.
        unsafe {
            match self.0.type_ {
                bindings::RDMA_AH_ATTR_TYPE_IB => {
                    Some((next_hop.ib.dlid.into(), next_hop.ib.src_path_bits))
                }
                bindings::RDMA_AH_ATTR_TYPE_OPA => {
                    Some((next_hop.opa.dlid, next_hop.opa.src_path_bits))
                }
                _ => None,
            }
        }
    }

    /// Returns the service level.
    pub fn sl(&self) -> u8 {
        self.0.sl
    }

    /// Returns the rate code.
    pub fn rate(&self) -> u8 {
        self.0.static_rate
    }

    /// Returns the index of the source GID and the other GRH fields, if a GRH is set.
    pub fn grh(&self) -> Option<(u8, Route)> {
        let bindings::ib_global_route {
            flow_label,
            sgid_index,
            hop_limit,
            traffic_class,
            ..
        } = self.0.grh;
        let route = Route {
            dgid: gid::from_raw(&self.0.grh.dgid),
            flow_label,
            hop_limit,
            traffic_class,
        };
        (u32::from(self.0.ah_flags) & bindings::IB_AH_GRH != 0).then_some((sgid_index, route))
    }

    /// Returns a copy that holds no reference to the adapter, and so can be stored anywhere.
    pub fn to_owned(&self) -> OwnedAhAttr {
        let mut raw = self.0;
        let source = core::mem::replace(&mut raw.grh.sgid_attr, core::ptr::null());
        // SAFETY: By the type invariant a source that is not null is a referenced entry, whose GID
        // never changes.
        let sgid = (!source.is_null()).then(|| gid::from_raw(unsafe { &(*source).gid }));
        // INVARIANT: The pointer was taken out above.
        OwnedAhAttr { raw, sgid }
    }

    /// Returns the C struct, for ib_core to read or fill in.
    pub(crate) fn as_raw(&mut self) -> *mut bindings::rdma_ah_attr {
        &mut self.0
    }

    /// Returns the C struct.
    #[inline]
    pub fn raw(&self) -> &bindings::rdma_ah_attr {
        &self.0
    }

    #[inline]
    fn release(&mut self) {
        let source = core::mem::replace(&mut self.0.grh.sgid_attr, core::ptr::null());
        if !source.is_null() {
            // SAFETY: By the type invariant this value owned a reference to `source`, which it has
            // just ceased to point to.
            unsafe { bindings::rdma_put_gid_attr(source) };
        }
    }
}

impl Drop for AhAttr<'_> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

impl Clone for AhAttr<'_> {
    fn clone(&self) -> Self {
        let mut copy = Self::zeroed();
        // SAFETY: Both structs are valid, and the copy holds no reference that could leak. By the
        // type invariant the source is referenced, and the function takes another reference for the
        // copy.
        unsafe { bindings::rdma_copy_ah_attr(copy.as_raw(), &self.0) };
        copy
    }
}

/// The attributes of an address handle as plain data, which may outlive their adapter.
///
/// The source GID is stored by value, without a reference to its table entry.
///
/// # Invariants
///
/// Every byte of the union is initialised, and `raw.grh.sgid_attr` is null.
#[derive(Clone, Copy)]
pub struct OwnedAhAttr {
    raw: bindings::rdma_ah_attr,
    sgid: Option<gid::Bytes>,
}

// SAFETY: By the type invariant the only pointer is null.
unsafe impl Send for OwnedAhAttr {}
// SAFETY: The struct is plain data, which a shared reference cannot change.
unsafe impl Sync for OwnedAhAttr {}

impl OwnedAhAttr {
    /// Turns these back into an [`AhAttr`] for `port`, the port they were made for, in any context.
    /// Fails with `EINVAL` for another port number, and `ENOENT` if the port no longer has the
    /// source GID.
    pub fn on<'a>(&self, port: Port<'a>) -> Result<AhAttr<'a>> {
        if port.number() != self.raw.port_num {
            return Err(EINVAL);
        }
        // INVARIANT: `raw` is initialised, and has no source.
        let mut attr = AhAttr(self.raw, PhantomData);
        if let (Some(sgid), Some((index, route))) = (self.sgid, attr.grh()) {
            let source = match gid::Entry::at(port, index.into()) {
                Ok(entry) if entry.gid() == sgid => entry,
                // An alias can return at another index. On RoCE, another index would be another
                // VLAN.
                _ if port.is_ib() => {
                    gid::Entry::find(port, sgid, gid::Kind::IB, gid::NetDevice::ANY)?
                }
                _ => return Err(ENOENT),
            };
            attr.set_grh(source, route);
        }
        Ok(attr)
    }
}

/// An address handle. Dropping it does not sleep.
///
/// # Invariants
///
/// This value owns `raw`, whose protection domain outlives it.
pub(crate) struct RawAh {
    raw: NonNull<bindings::ib_ah>,
    _device: Attached,
}

// SAFETY: ib_core lets any thread destroy an address handle.
unsafe impl Send for RawAh {}
// SAFETY: A shared reference only yields the pointer, and nothing here modifies a handle.
unsafe impl Sync for RawAh {}

impl RawAh {
    /// Creates an address handle without sleeping.
    ///
    /// # Safety
    ///
    /// `pd` belongs to `device`, and outlives the result.
    pub(crate) unsafe fn new(
        device: &Attached,
        pd: *mut bindings::ib_pd,
        attr: &AhAttr<'_>,
    ) -> Result<Self> {
        // SAFETY: The caller gives the same guarantee.
        unsafe { Self::make(device, pd, attr, false) }
    }

    /// Creates an address handle. With `may_sleep`, this may wait for memory, but starts no I/O.
    ///
    /// # Safety
    ///
    /// `pd` belongs to `device`, and outlives the result.
    pub(crate) unsafe fn make(
        device: &Attached,
        pd: *mut bindings::ib_pd,
        attr: &AhAttr<'_>,
        may_sleep: bool,
    ) -> Result<Self> {
        // Pass a copy: `rdma_create_ah()` modifies its argument temporarily. It takes its own
        // reference to the GID entry.
        let mut copy = attr.0;
        let source = copy.grh.sgid_attr;
        // SAFETY: By the type invariant of `attr`, a source that is not null is a referenced entry,
        // whose device never changes.
        if !source.is_null() && unsafe { (*source).device } != device.as_raw() {
            return Err(EINVAL);
        }
        // Check the type, because the driver picks the union member by its port and ignores the
        // type.
        let mut expected = AhAttr::zeroed();
        expected.set_port(device.port(copy.port_num)?, 0, 0);
        if expected.0.type_ != copy.type_ {
            return Err(EINVAL);
        }
        // SAFETY: The caller guarantees that `pd` is live and belongs to `device`. The checks above
        // showed that the port, the type and the source GID are that device's too.
        let raw = unsafe { bindings::rdma_helper_create_ah(pd, &mut copy, may_sleep) };
        Ok(Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            _device: device.clone(),
        })
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::ib_ah {
        self.raw.as_ptr()
    }
}

impl Drop for RawAh {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the handle is ours and its domain is live. Each work
        // request keeps its handle until it completes or its queue pair is destroyed.
        unsafe { bindings::rdma_destroy_ah_user(self.raw.as_ptr(), 0, core::ptr::null_mut()) };
    }
}
