// SPDX-License-Identifier: GPL-2.0

//! Memory regions, and every access that a connection makes to its consumer's memory.
//!
//! The adapter has no DMA device, so a DMA address is a kernel address.

use crate::bindings::{self, ib_sge};
use core::ops::Range;
use kernel::prelude::*;

pub(crate) const MAX_REGIONS: usize = 1 << 15;
pub(crate) const MAX_PAGES: u32 = 512;
/// The key of all memory, for local access. It is 0 in a new `ib_device`, and names no region.
const LOCAL_DMA_KEY: u32 = 0;
const REMOTE: u32 = bindings::IB_ACCESS_REMOTE_READ | bindings::IB_ACCESS_REMOTE_WRITE;

/// The memory of a work request.
///
/// # Invariants
///
/// A segment whose key stands for all memory has a kernel address, and the adapter may read and
/// write it as the request asks.
pub(crate) struct Buffer {
    pub(crate) id: u64,
    segments: KVec<ib_sge>,
    length: u32,
}

impl Buffer {
    /// # Safety
    ///
    /// The invariant must hold of `list` for as long as the buffer lives.
    pub(crate) unsafe fn new(id: u64, list: &[ib_sge]) -> Result<Self> {
        let length = list
            .iter()
            .try_fold(0u32, |sum, sge| sum.checked_add(sge.length));
        let mut segments = KVec::new();
        segments.extend_from_slice(list, GFP_ATOMIC)?;
        Ok(Self {
            id,
            segments,
            length: length.ok_or(EINVAL)?,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.length as usize
    }
}

/// Memory as a peer names it.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    pub(crate) address: u64,
    pub(crate) key: u32,
}

/// Where an access starts.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    /// An offset in a work request's buffer.
    Local(&'a Buffer, usize),
    Remote(Remote),
}

/// What a region lets through.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) key: u32,
    pub(crate) access: u32,
    pub(crate) iova: u64,
    pub(crate) length: u64,
    pub(crate) page_size: u64,
}

/// A fast registration that waits in a send queue.
///
/// # Invariants
///
/// From when it is carried out until its region is invalidated, mapped again or removed, the
/// adapter may use the pages of `mapping` as the window's access says.
#[derive(Clone, Copy)]
pub(crate) struct FastRegistration {
    window: Window,
    mapping: u64,
}

/// # Invariants
///
/// While there is a `window`, the adapter may use what it shows as its access says.
pub(crate) struct Region {
    /// The address of the protection domain.
    pd: usize,
    window: Option<Window>,
    /// `None` if the region is all memory.
    pages: Option<KVec<u64>>,
    /// Names the present list of pages among all that the adapter has had.
    mapping: u64,
}

impl Region {
    /// A region for fast registration, of up to `pages` pages.
    pub(crate) fn new(pd: usize, pages: u32) -> Result<KBox<Self>> {
        if pages > MAX_PAGES {
            return Err(EINVAL);
        }
        let pages = Some(KVec::with_capacity(pages as usize, GFP_KERNEL)?);
        Ok(KBox::new(
            Self {
                pd,
                window: None,
                pages,
                mapping: 0,
            },
            GFP_KERNEL,
        )?)
    }

    /// # Safety
    ///
    /// Whoever gets the region's key must name only memory that the adapter may use with `access`.
    pub(crate) unsafe fn all_memory(pd: usize, access: u32) -> Result<KBox<Self>> {
        let window = Some(Window {
            key: 0,
            access,
            iova: 0,
            length: u64::MAX,
            page_size: 0,
        });
        Ok(KBox::new(
            Self {
                pd,
                window,
                pages: None,
                mapping: 0,
            },
            GFP_KERNEL,
        )?)
    }
}

/// An adapter's regions. The top 24 bits of a key are a slot's number, counted from 1.
pub(crate) struct Regions {
    /// There is room for [`MAX_REGIONS`].
    slots: KVVec<Option<KBox<Region>>>,
    mappings: u64,
}

fn slot_of(key: u32) -> usize {
    ((key >> 8) as usize).wrapping_sub(1)
}

impl Regions {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            slots: KVVec::with_capacity(MAX_REGIONS, GFP_KERNEL)?,
            mappings: 0,
        })
    }

    /// Returns the region's first key.
    pub(crate) fn insert(&mut self, mut region: KBox<Region>) -> Result<u32> {
        let free = self.slots.iter().position(Option::is_none);
        let slot = free.unwrap_or(self.slots.len());
        if free.is_none() {
            self.slots.push_within_capacity(None).map_err(|_| ENOMEM)?;
        }
        let key = (slot as u32 + 1) << 8;
        if let Some(window) = &mut region.window {
            window.key = key;
        }
        *self.slots.get_mut(slot).ok_or(ENOMEM)? = Some(region);
        Ok(key)
    }

    pub(crate) fn remove(&mut self, key: u32) {
        if let Some(slot) = self.slots.get_mut(slot_of(key)) {
            *slot = None;
        }
    }

    /// The region for fast registration that a key names, whatever the key's low byte.
    fn paged(&mut self, key: u32) -> Result<&mut Region> {
        let region = self
            .slots
            .get_mut(slot_of(key))
            .and_then(|slot| slot.as_deref_mut());
        region.filter(|region| region.pages.is_some()).ok_or(EINVAL)
    }

    /// Invalidates a region, and starts its new list of pages.
    pub(crate) fn unmap(&mut self, key: u32) -> Result {
        self.mappings += 1;
        let mapping = self.mappings;
        let region = self.paged(key)?;
        (region.window, region.mapping) = (None, mapping);
        region.pages.iter_mut().for_each(KVec::clear);
        Ok(())
    }

    /// # Safety
    ///
    /// No registration may have been prepared for the region since [`Self::unmap`].
    pub(crate) unsafe fn add_page(&mut self, key: u32, address: u64) -> Result {
        let pages = self.paged(key)?.pages.as_mut().ok_or(EINVAL)?;
        pages.push_within_capacity(address).map_err(|_| ENOMEM)
    }

    /// # Safety
    ///
    /// The invariant of [`FastRegistration`] must hold of the region's present pages, and they must
    /// have the window's page size.
    pub(crate) unsafe fn prepare(&mut self, pd: usize, window: Window) -> Result<FastRegistration> {
        let region = self.paged(window.key)?;
        if region.pd != pd || !window.page_size.is_power_of_two() {
            return Err(EINVAL);
        }
        Ok(FastRegistration {
            window,
            mapping: region.mapping,
        })
    }

    pub(crate) fn register(&mut self, registration: FastRegistration) -> Result {
        let region = self.paged(registration.window.key)?;
        // A consumer that gave a request up may have used the region for another since.
        if region.mapping == registration.mapping {
            if region.window.is_some() {
                return Err(EBUSY);
            }
            region.window = Some(registration.window);
        }
        Ok(())
    }

    pub(crate) fn invalidate(&mut self, pd: usize, key: u32) -> Result {
        let region = self.paged(key)?;
        if region.pd != pd || region.window.is_some_and(|window| window.key != key) {
            return Err(EACCES);
        }
        region.window = None;
        Ok(())
    }

    /// Calls `visit` with the kernel address and the length of each piece of a segment, if its key
    /// gives that access.
    fn translate(
        &self,
        pd: usize,
        segment: ib_sge,
        access: u32,
        visit: &mut dyn FnMut(u64, usize),
    ) -> Result {
        let length = u64::from(segment.length);
        if segment.lkey == LOCAL_DMA_KEY && access & REMOTE == 0 {
            visit(segment.addr, length as usize);
            return Ok(());
        }
        let region = self
            .slots
            .get(slot_of(segment.lkey))
            .and_then(Option::as_deref);
        let region = region.filter(|region| region.pd == pd).ok_or(EACCES)?;
        let admits =
            |window: &Window| window.key == segment.lkey && window.access & access == access;
        let window = region.window.filter(admits).ok_or(EACCES)?;
        let start = segment.addr.checked_sub(window.iova).ok_or(EACCES)?;
        if start > window.length || length > window.length - start {
            return Err(EACCES);
        }
        let Some(pages) = &region.pages else {
            visit(segment.addr, length as usize);
            return Ok(());
        };
        let mask = window.page_size - 1;
        let mut position = start.checked_add(window.iova & mask).ok_or(EACCES)?;
        let end = position.checked_add(length).ok_or(EACCES)?;
        while position < end {
            let page = pages
                .get((position >> mask.count_ones()) as usize)
                .ok_or(EACCES)?;
            let offset = position & mask;
            let size = (end - position).min(window.page_size - offset);
            visit(page.wrapping_add(offset), size as usize);
            position += size;
        }
        Ok(())
    }

    /// Calls `visit` for each piece of the `length` bytes at `place`, with its kernel address and
    /// its range among them.
    fn walk(
        &self,
        (pd, access): (usize, u32),
        place: Place<'_>,
        length: usize,
        mut visit: impl FnMut(*mut u8, Range<usize>),
    ) -> Result {
        let whole;
        let (segments, mut skip) = match place {
            Place::Local(buffer, offset) => (&buffer.segments[..], offset),
            Place::Remote(Remote { address, key }) => {
                whole = [ib_sge {
                    addr: address,
                    length: u32::try_from(length)?,
                    lkey: key,
                }];
                (&whole[..], 0)
            }
        };
        let mut done = 0;
        for segment in segments {
            let skipped = skip.min(segment.length as usize);
            let size = (segment.length as usize - skipped).min(length - done);
            skip -= skipped;
            if size > 0 {
                let addr = segment.addr.wrapping_add(skipped as u64);
                let part = ib_sge {
                    addr,
                    length: size as u32,
                    ..*segment
                };
                self.translate(pd, part, access, &mut |address, size| {
                    visit(address as *mut u8, done..done + size);
                    done += size;
                })?;
            }
        }
        (done == length).then_some(()).ok_or(E2BIG)
    }

    /// Fills `to` from a consumer's memory. Fails with `EACCES` for a key, and `E2BIG` for a
    /// length.
    pub(crate) fn read(&self, pd: usize, from: Place<'_>, to: &mut [u8]) -> Result {
        let access = match from {
            Place::Local(..) => 0,
            Place::Remote(_) => bindings::IB_ACCESS_REMOTE_READ,
        };
        self.walk((pd, access), from, to.len(), |address, range| {
            if let Some(to) = to.get_mut(range) {
                // SAFETY: The piece lies in a `Buffer` or behind a `Region`'s window, whose
                // invariants let the adapter read it. It is the consumer's, so `to` is no part of
                // it.
                unsafe { address.copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) };
            }
        })
    }

    /// Copies `from` to a consumer's memory. Fails as [`Self::read`] does.
    ///
    /// # Safety
    ///
    /// A local buffer must be that of a receive or of an RDMA read.
    pub(crate) unsafe fn write(&self, pd: usize, to: Place<'_>, from: &[u8]) -> Result {
        let access = match to {
            Place::Local(..) => bindings::IB_ACCESS_LOCAL_WRITE,
            Place::Remote(_) => bindings::IB_ACCESS_REMOTE_WRITE,
        };
        self.walk((pd, access), to, from.len(), |address, range| {
            if let Some(from) = from.get(range) {
                // SAFETY: The piece lies in a `Buffer` whose request asks for a write, or behind a
                // window with write access. It is the consumer's, so `from` is no part of it.
                unsafe { address.copy_from_nonoverlapping(from.as_ptr(), from.len()) };
            }
        })
    }
}
