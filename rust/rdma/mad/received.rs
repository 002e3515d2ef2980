// SPDX-License-Identifier: GPL-2.0

//! A received MAD, or a whole RMPP transfer.

use super::{DATA_LEN, HEADER_LEN};
use crate::{alloc::NOWAIT, bindings};
use kernel::{container_of, prelude::*};

const MAD_LEN: usize = HEADER_LEN + DATA_LEN;

/// A MAD from the fabric. Neither its contents nor its sender have been checked.
///
/// # Invariants
///
/// This value owns the work completion and its segments, each of which has at least `MAD_LEN`
/// bytes.
pub struct Received(*mut bindings::ib_mad_recv_wc);

// SAFETY: The completion is plain memory that any thread can free.
unsafe impl Send for Received {}

impl Received {
    /// # Safety
    ///
    /// `wc` is what ib_mad handed to a receive handler.
    pub(super) unsafe fn from_raw(wc: *mut bindings::ib_mad_recv_wc) -> Self {
        Self(wc)
    }

    pub(super) fn origin(&self) -> (&bindings::ib_wc, *const bindings::ib_grh) {
        // SAFETY: By the type invariant the completion is ours. ib_mad keeps its `ib_wc` and the
        // GRH in the allocation of the first segment.
        unsafe { (&*(*self.0).wc, (*self.0).recv_buf.grh) }
    }

    /// Returns the source LID.
    pub fn slid(&self) -> u32 {
        self.origin().0.slid
    }

    /// Returns the source GID, if the MAD had a GRH.
    pub fn sgid(&self) -> Option<[u8; 16]> {
        let (wc, grh) = self.origin();
        // SAFETY: The GRH lies in the first segment's allocation, which `self` owns. Any bytes are
        // a GID.
        (wc.wc_flags as u32 & bindings::IB_WC_GRH != 0).then(|| unsafe { (*grh).sgid.raw })
    }

    fn segments(&self) -> impl Iterator<Item = &[u8; MAD_LEN]> {
        // SAFETY: By the type invariant the completion is ours, and only a field's address is
        // taken.
        let head = unsafe { &raw mut (*self.0).rmpp_list };
        let mut node = head;
        core::iter::from_fn(move || {
            // SAFETY: ib_mad links the `list` of each segment into this ring, and no longer changes
            // it. By the type invariant each segment has `MAD_LEN` bytes and lasts as long as
            // `self`.
            unsafe {
                node = (*node).next;
                (node != head).then(|| {
                    let segment = container_of!(node, bindings::ib_mad_recv_buf, list);
                    &*(*segment).__bindgen_anon_1.mad.cast()
                })
            }
        })
    }

    /// Returns the first MAD, which holds the headers.
    pub fn first(&self) -> &[u8] {
        self.segments().next().map_or(&[], |mad| mad)
    }

    /// Returns the headers and all data in one piece, using `spare` if there are several segments.
    /// A transfer longer than `limit` is cut to `limit + 1` bytes, so that the caller can detect
    /// it.
    pub fn joined<'a>(&'a self, spare: &'a mut KVVec<u8>, limit: usize) -> Result<&'a [u8]> {
        // SAFETY: By the type invariant the completion is ours. The sender can make the length
        // anything, even negative, so no access relies on it.
        let len = usize::try_from(unsafe { (*self.0).mad_len }).unwrap_or(0);
        let len = len.min(limit.saturating_add(1));
        if let Some(mad) = self.first().get(..len) {
            return Ok(mad);
        }
        *spare = KVVec::with_capacity(len, NOWAIT)?;
        for (index, segment) in self.segments().enumerate() {
            let part = segment
                .get(if index == 0 { 0 } else { HEADER_LEN }..)
                .unwrap_or_default();
            spare.extend_from_slice(part.get(..len - spare.len()).unwrap_or(part), NOWAIT)?;
        }
        Ok(spare)
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the completion is ours. Freeing it needs neither the agent
        // nor the device.
        unsafe { bindings::ib_free_recv_mad(self.0) }
    }
}
