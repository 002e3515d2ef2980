// SPDX-License-Identifier: GPL-2.0

//! The memory that a work request names.

use crate::{bindings::ib_sge, domain::Domain, user_memory};
use kernel::prelude::*;

/// The most segments in a work request.
pub(crate) const MAX_SEGMENTS: u32 = 32;
/// The most bytes in an inline send.
pub(crate) const MAX_INLINE: u32 = 512;
/// ib_mad and IPoIB use no more segments than this, so their requests need no allocation.
const EMBEDDED: usize = 2;

enum Data {
    /// The segments, and how many of them are in use.
    Embedded([ib_sge; EMBEDDED], usize),
    Allocated(KVec<ib_sge>),
    Inline(KVec<u8>),
}

/// The memory of a work request.
///
/// # Invariants
///
/// If `domain` is the kernel's, a segment whose key stands for all memory has a kernel address, and
/// the adapter may read and write it as the request asks.
pub(crate) struct Buffer {
    pub(crate) id: u64,
    domain: Domain,
    data: Data,
    length: u32,
}

fn total_length(list: &[ib_sge]) -> Result<u32> {
    if list.len() > MAX_SEGMENTS as usize {
        return Err(EINVAL);
    }
    list.iter()
        .try_fold(0u32, |sum, sge| sum.checked_add(sge.length))
        .ok_or(EINVAL)
}

impl Buffer {
    /// # Safety
    ///
    /// The invariant must hold of `list` for as long as the buffer lives.
    pub(crate) unsafe fn new(domain: Domain, id: u64, list: &[ib_sge]) -> Result<Self> {
        let length = total_length(list)?;
        let mut embedded = [ib_sge::default(); EMBEDDED];
        let data = if let Some(used) = embedded.get_mut(..list.len()) {
            used.copy_from_slice(list);
            Data::Embedded(embedded, list.len())
        } else {
            let mut segments = KVec::new();
            segments.extend_from_slice(list, GFP_ATOMIC)?;
            Data::Allocated(segments)
        };
        Ok(Self {
            id,
            domain,
            data,
            length,
        })
    }

    /// Copies an inline send's data, whatever the keys. Sleeps if the data is in user memory.
    ///
    /// # Safety
    ///
    /// If `domain` is the kernel's, each segment must be readable at its address, which is virtual.
    pub(crate) unsafe fn inline(domain: Domain, id: u64, list: &[ib_sge]) -> Result<Self> {
        let length = total_length(list)?;
        if length > MAX_INLINE {
            return Err(EINVAL);
        }
        let flags = if domain.is_user() {
            GFP_KERNEL
        } else {
            GFP_ATOMIC
        };
        let mut bytes = KVec::from_elem(0, length as usize, flags)?;
        let mut room = &mut bytes[..];
        for sge in list {
            let (piece, rest) = room
                .split_at_mut_checked(sge.length as usize)
                .ok_or(EINVAL)?;
            if domain.is_user() {
                user_memory::read(sge.addr, piece)?;
            } else if !piece.is_empty() {
                // SAFETY: The caller guarantees so many readable bytes there, and `piece` is new.
                unsafe { (sge.addr as *const u8).copy_to(piece.as_mut_ptr(), piece.len()) };
            }
            room = rest;
        }
        Ok(Self {
            id,
            domain,
            data: Data::Inline(bytes),
            length,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.length as usize
    }

    pub(crate) fn domain(&self) -> Domain {
        self.domain
    }

    /// An inline send has no segments.
    pub(crate) fn segments(&self) -> &[ib_sge] {
        match &self.data {
            Data::Embedded(segments, count) => segments.get(..*count).unwrap_or_default(),
            Data::Allocated(segments) => segments,
            Data::Inline(_) => &[],
        }
    }

    pub(crate) fn inline_data(&self) -> Option<&[u8]> {
        match &self.data {
            Data::Inline(bytes) => Some(bytes),
            _ => None,
        }
    }
}
