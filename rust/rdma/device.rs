// SPDX-License-Identifier: GPL-2.0

//! Adapters and their ports.

use crate::bindings;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// An RDMA adapter.
///
/// # Invariants
///
/// This type wraps an `ib_device` whose driver, port data and caches stay for as long as it is
/// borrowed.
#[repr(transparent)]
pub struct Device(Opaque<bindings::ib_device>);

// SAFETY: The methods read only fields that are fixed at registration or whose races are explained
// at the read, and call functions of ib_core that do their own locking.
unsafe impl Sync for Device {}

impl Device {
    /// Borrows a device from C.
    ///
    /// # Safety
    ///
    /// The device is registered, and its unregistration cannot finish removing its clients during
    /// `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(device: *mut bindings::ib_device) -> &'a Self {
        // SAFETY: `Device` is a `repr(transparent)` wrapper, and the caller vouches for its
        // invariant during `'a`.
        unsafe { &*device.cast() }
    }

    /// Returns the C struct.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.get()
    }

    /// Returns ib_core's index of the device.
    #[inline]
    pub fn index(&self) -> u32 {
        // SAFETY: By the type invariant the device is registered, and its index is fixed by then.
        unsafe { (*self.as_raw()).index }
    }

    /// Returns a copy of the name, padded with at least one NUL. A concurrent rename can garble the
    /// copy.
    pub fn name(&self) -> [u8; bindings::IB_DEVICE_NAME_MAX as usize] {
        // SAFETY: By the type invariant the struct is live. A rename can race with this volatile
        // read, but any bytes are a valid array.
        let mut name = unsafe { (&raw const (*self.as_raw()).name).read_volatile() };
        if let Some(last) = name.last_mut() {
            *last = 0;
        }
        name
    }

    /// Returns whether the initial network namespace may use the device.
    pub fn is_in_initial_namespace(&self) -> bool {
        // SAFETY: By the type invariant the struct is live, and the helper only compares a pointer.
        unsafe { bindings::rdma_helper_device_in_init_net(self.as_raw()) }
    }

    /// Returns whether ib_core may be dispatching an event. If not, any event that one handler has
    /// seen has reached all handlers.
    pub fn is_dispatching_event(&self) -> bool {
        // SAFETY: By the type invariant the struct is live, and the helper only reads a lock's
        // state.
        unsafe { bindings::rdma_helper_device_dispatching(self.as_raw()) }
    }

    /// Returns how many entries a work queue and its completion queue can have.
    pub fn max_queue_depth(&self) -> u32 {
        // SAFETY: By the type invariant the device is registered, and `attrs` is fixed by then.
        let attrs = unsafe { &(*self.as_raw()).attrs };
        // Older kernels declare both as signed.
        i64::from(attrs.max_qp_wr.min(attrs.max_cqe))
            .try_into()
            .unwrap_or(0)
    }

    #[inline]
    fn numbers(&self) -> (u32, u32) {
        let device = self.as_raw();
        // SAFETY: By the type invariant the device is registered, and its driver has set both
        // fields for good by then.
        let (switch, count) = unsafe {
            (
                #[cfg(not(NO_RAW_BITFIELDS))]
                bindings::ib_device::is_switch_raw(device),
                #[cfg(NO_RAW_BITFIELDS)]
                u8::from(bindings::rdma_helper_device_is_switch(device)),
                (*device).phys_port_cnt,
            )
        };
        if switch != 0 {
            (0, 0)
        } else {
            (1, count)
        }
    }

    /// Returns a port, or `EINVAL` if the device has no port with that number.
    #[inline]
    pub fn port(&self, number: u32) -> Result<Port<'_>> {
        let (first, last) = self.numbers();
        (first <= number && number <= last)
            .then_some(Port {
                device: self,
                number,
            })
            .ok_or(EINVAL)
    }

    /// Returns every port.
    pub fn ports(&self) -> impl Iterator<Item = Port<'_>> {
        let (first, last) = self.numbers();
        (first..=last).map(|number| Port {
            device: self,
            number,
        })
    }
}

/// The logical state of a port, as PortInfo numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortState(pub u8);

impl PortState {
    /// Returns whether the port carries data.
    pub fn is_active(self) -> bool {
        matches!(
            self.0.into(),
            bindings::IB_PORT_ACTIVE | bindings::IB_PORT_ACTIVE_DEFER
        )
    }
}

/// The part of `struct ib_port_attr` that an SA client needs.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs)] // The names are the specification's.
pub struct PortAttributes {
    pub state: PortState,
    pub lid: u32,
    pub lmc: u8,
    pub sm_lid: u32,
    pub sm_sl: u8,
    /// The nominal rate of the link in Mb/s, or zero if its width or speed is unknown.
    pub mbps: u32,
    /// The link's MTU, as a code of `enum ib_mtu`.
    pub mtu: u8,
}

fn nominal_mbps(attr: &bindings::ib_port_attr) -> u32 {
    /// Indexed by the bit number in `enum ib_port_width`.
    const LANES: [u32; 5] = [1, 4, 8, 12, 2];
    /// Indexed by the bit number in `enum ib_port_speed`: SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR
    /// and XDR.
    const LANE_MBPS: [u32; 9] = [
        2_500, 5_000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000, 200_000,
    ];
    let lanes = LANES.get(attr.active_width.trailing_zeros() as usize);
    let lane_mbps = LANE_MBPS.get(attr.active_speed.trailing_zeros() as usize);
    lanes.zip(lane_mbps).map_or(0, |(lanes, mbps)| lanes * mbps)
}

/// A port of an adapter.
///
/// # Invariants
///
/// The device has a port with this number.
#[derive(Clone, Copy)]
pub struct Port<'a> {
    device: &'a Device,
    number: u32,
}

impl<'a> Port<'a> {
    /// Returns the adapter.
    #[inline]
    pub fn device(self) -> &'a Device {
        self.device
    }

    /// Returns the port's number.
    #[inline]
    pub fn number(self) -> u32 {
        self.number
    }

    #[inline]
    fn data(self) -> *const bindings::ib_port_data {
        // SAFETY: `port_data` has an element for each port number, and by the type invariant
        // `number` is a port number. The array is freed only with the device.
        unsafe { (*self.device.as_raw()).port_data.add(self.number as usize) }
    }

    #[inline]
    fn has(self, capabilities: u32) -> bool {
        // SAFETY: `data` points into the live device, and `immutable` is fixed at registration.
        unsafe { (*self.data()).immutable.core_cap_flags & capabilities != 0 }
    }

    /// Returns whether the link is InfiniBand or Omni-Path.
    #[inline]
    pub fn is_ib(self) -> bool {
        self.has(bindings::RDMA_CORE_CAP_PROT_IB)
    }

    /// Returns whether the port speaks either version of RoCE.
    #[inline]
    pub fn is_roce(self) -> bool {
        self.has(bindings::RDMA_CORE_CAP_PROT_ROCE | bindings::RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP)
    }

    /// Returns whether the port has Omni-Path's address handles.
    #[inline]
    pub fn is_opa(self) -> bool {
        self.has(bindings::RDMA_CORE_CAP_OPA_AH)
    }

    /// Returns whether the port's subnet has an SA.
    pub fn has_sa(self) -> bool {
        self.has(bindings::RDMA_CORE_CAP_IB_SA)
    }

    /// Returns whether this is an InfiniBand port on which every address handle needs a GRH.
    #[inline]
    pub fn requires_grh(self) -> bool {
        self.has(bindings::RDMA_CORE_CAP_IB_GRH_REQUIRED)
    }

    /// Returns the size of the GID table.
    pub fn gid_slots(self) -> u32 {
        // SAFETY: `data` points into the live device, and `immutable` is fixed at registration.
        unsafe { (*self.data()).immutable.gid_tbl_len }
            .try_into()
            .unwrap_or(0)
    }

    /// Returns the LMC from ib_core's cache, in any context.
    #[inline]
    pub fn lmc(self) -> u8 {
        // SAFETY: `data` points into the live device. One byte cannot tear, so it needs no
        // `cache_lock`.
        unsafe { (&raw const (*self.data()).cache.lmc).read_volatile() }
    }

    /// Returns the index of `pkey`'s partition in the P_Key table, in any context. Prefers full
    /// membership to limited.
    pub fn pkey_index(self, pkey: u16) -> Option<u16> {
        let mut index = 0;
        // SAFETY: By the type invariant the borrowed device has this port, and `index` is a local.
        let status = unsafe {
            bindings::ib_find_cached_pkey(self.device.as_raw(), self.number, pkey, &mut index)
        };
        (status == 0).then_some(index)
    }

    /// Returns an entry of the P_Key table, in any context.
    pub fn pkey(self, index: u16) -> Option<u16> {
        let mut pkey = 0;
        // SAFETY: By the type invariant the borrowed device has this port. The function checks the
        // index, and `pkey` is a local.
        let status = unsafe {
            bindings::ib_get_cached_pkey(self.device.as_raw(), self.number, index.into(), &mut pkey)
        };
        (status == 0).then_some(pkey)
    }

    fn query_raw(self) -> Result<bindings::ib_port_attr> {
        let mut attr = bindings::ib_port_attr::default();
        // SAFETY: By the type invariant the borrowed device has this port, and `attr` is a local.
        to_result(unsafe {
            bindings::ib_query_port(self.device.as_raw(), self.number, &mut attr)
        })?;
        Ok(attr)
    }

    /// Returns the largest MTU that the port can be given, in bytes. May sleep.
    pub fn max_mtu(self) -> Result<usize> {
        match self.query_raw()?.max_mtu {
            code @ bindings::IB_MTU_256..=bindings::IB_MTU_4096 => Ok(128 << code),
            _ => Err(EINVAL),
        }
    }

    /// Queries the port's attributes from the driver. May sleep.
    pub fn query(self) -> Result<PortAttributes> {
        let attr = self.query_raw()?;
        Ok(PortAttributes {
            state: PortState(attr.state as u8),
            lid: attr.lid,
            lmc: attr.lmc,
            sm_lid: attr.sm_lid,
            sm_sl: attr.sm_sl,
            mbps: nominal_mbps(&attr),
            mtu: attr.active_mtu as u8,
        })
    }
}
