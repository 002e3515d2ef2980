// SPDX-License-Identifier: GPL-2.0

//! Memory regions, and every access that the adapter makes to its consumer's memory.
//!
//! The adapter has no DMA device, so a DMA address is a kernel address.

use crate::{
    bindings::{self, ib_sge},
    buffer::Buffer,
    domain::Domain,
    user_memory::PinnedPages,
};
use core::ops::Range;
use kernel::{page::PAGE_SIZE, prelude::*};

pub(crate) const MAX_REGIONS: usize = 1 << 15;
pub(crate) const MAX_PAGES: u32 = 512;
/// The `local_dma_lkey`, which gives the kernel local access to all memory. It is 0 in a new
/// `ib_device`, and names no region.
const LOCAL_DMA_KEY: u32 = 0;
const REMOTE: u32 = bindings::IB_ACCESS_REMOTE_READ | bindings::IB_ACCESS_REMOTE_WRITE;
const WRITE: u32 = bindings::IB_ACCESS_LOCAL_WRITE | bindings::IB_ACCESS_REMOTE_WRITE;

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
    /// What a peer names, and the domain of the queue pair that it asks.
    Remote(Remote, Domain),
}

/// The key, the range and the access rights of a valid region.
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

/// What is behind a region.
enum Backing {
    AllMemory,
    /// The addresses of the pages that were mapped for a fast registration.
    Mapped(KVec<u64>),
    User(PinnedPages),
}

/// Dropping a process's region sleeps.
///
/// # Invariants
///
/// While there is a `window`, the adapter may access the window's range with the window's rights.
pub(crate) struct Region {
    pd: Domain,
    window: Option<Window>,
    backing: Backing,
    /// A serial number of the current page list, unique within the adapter.
    mapping: u64,
}

impl Region {
    fn boxed(pd: Domain, window: Option<Window>, backing: Backing) -> Result<KBox<Self>> {
        let region = Self {
            pd,
            window,
            backing,
            mapping: 0,
        };
        Ok(KBox::new(region, GFP_KERNEL)?)
    }

    /// A region for fast registration, of up to `pages` pages.
    pub(crate) fn new(pd: Domain, pages: u32) -> Result<KBox<Self>> {
        if pages > MAX_PAGES {
            return Err(EINVAL);
        }
        let pages = KVec::with_capacity(pages as usize, GFP_KERNEL)?;
        Self::boxed(pd, None, Backing::Mapped(pages))
    }

    /// # Safety
    ///
    /// Whoever gets the region's key must name only memory that the adapter may use with `access`.
    pub(crate) unsafe fn all_memory(pd: Domain, access: u32) -> Result<KBox<Self>> {
        let window = Window {
            key: 0,
            access,
            iova: 0,
            length: u64::MAX,
            page_size: 0,
        };
        Self::boxed(pd, Some(window), Backing::AllMemory)
    }

    /// The calling process's `length` bytes from `start`, which work requests find at `iova`.
    pub(crate) fn user(
        pd: Domain,
        start: u64,
        length: u64,
        iova: u64,
        access: u32,
    ) -> Result<KBox<Self>> {
        let page_size = PAGE_SIZE as u64;
        if start % page_size != iova % page_size {
            return Err(EINVAL);
        }
        // INVARIANT: The pages are pinned for writing if the window allows any write.
        let pages = PinnedPages::new(start, length, access & WRITE != 0)?;
        let window = Window {
            key: 0,
            access,
            iova,
            length,
            page_size,
        };
        Self::boxed(pd, Some(window), Backing::User(pages))
    }
}

/// An adapter's regions. The top 24 bits of a key are a slot's number, counted from 1.
pub(crate) struct Regions {
    /// Preallocated for [`MAX_REGIONS`].
    slots: KVVec<Option<KBox<Region>>>,
    mappings: u64,
    /// The low byte of the next key, so that a removed region's key does not match the next region
    /// in that slot.
    variant: u8,
}

fn slot_of(key: u32) -> usize {
    ((key >> 8) as usize).wrapping_sub(1)
}

impl Regions {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            slots: KVVec::with_capacity(MAX_REGIONS, GFP_KERNEL)?,
            mappings: 0,
            variant: 0,
        })
    }

    /// Returns the region's first key, or the region itself if there is no room.
    pub(crate) fn insert(&mut self, mut region: KBox<Region>) -> Result<u32, KBox<Region>> {
        let free = self.slots.iter().position(Option::is_none);
        let index = free.unwrap_or(self.slots.len());
        if free.is_none() {
            // A full table has no slot at `index` afterwards either.
            let _ = self.slots.push_within_capacity(None);
        }
        let Some(slot) = self.slots.get_mut(index) else {
            return Err(region);
        };
        self.variant = self.variant.wrapping_add(1);
        let key = ((index as u32 + 1) << 8) | u32::from(self.variant);
        if let Some(window) = &mut region.window {
            window.key = key;
        }
        *slot = Some(region);
        Ok(key)
    }

    pub(crate) fn remove(&mut self, key: u32) -> Option<KBox<Region>> {
        self.slots.get_mut(slot_of(key))?.take()
    }

    /// The region for fast registration that a key names, whatever the key's low byte.
    fn paged(&mut self, key: u32) -> Result<&mut Region> {
        let region = self
            .slots
            .get_mut(slot_of(key))
            .and_then(|slot| slot.as_deref_mut());
        region
            .filter(|region| matches!(region.backing, Backing::Mapped(_)))
            .ok_or(EINVAL)
    }

    /// Invalidates a region, and starts its new list of pages.
    pub(crate) fn unmap(&mut self, key: u32) -> Result {
        self.mappings += 1;
        let mapping = self.mappings;
        let region = self.paged(key)?;
        region.window = None;
        region.mapping = mapping;
        if let Backing::Mapped(pages) = &mut region.backing {
            pages.clear();
        }
        Ok(())
    }

    /// # Safety
    ///
    /// No registration may have been prepared for the region since [`Self::unmap`].
    pub(crate) unsafe fn add_page(&mut self, key: u32, address: u64) -> Result {
        let Backing::Mapped(pages) = &mut self.paged(key)?.backing else {
            return Err(EINVAL);
        };
        pages.push_within_capacity(address).map_err(|_| ENOMEM)
    }

    /// # Safety
    ///
    /// The invariant of [`FastRegistration`] must hold of the region's present pages, and they must
    /// have the window's page size.
    pub(crate) unsafe fn prepare(
        &mut self,
        pd: Domain,
        window: Window,
    ) -> Result<FastRegistration> {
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
        // Skip an outdated request: the consumer may have mapped the region again since posting.
        if region.mapping == registration.mapping {
            if region.window.is_some() {
                return Err(EBUSY);
            }
            region.window = Some(registration.window);
        }
        Ok(())
    }

    pub(crate) fn invalidate(&mut self, pd: Domain, key: u32) -> Result {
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
        pd: Domain,
        segment: ib_sge,
        access: u32,
        visit: &mut dyn FnMut(u64, usize),
    ) -> Result {
        let length = u64::from(segment.length);
        if segment.lkey == LOCAL_DMA_KEY && access & REMOTE == 0 && !pd.is_user() {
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
        let pages = match &region.backing {
            Backing::AllMemory => {
                visit(segment.addr, length as usize);
                return Ok(());
            }
            Backing::Mapped(pages) => pages,
            Backing::User(pages) => pages.addresses(),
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
    /// its range within those bytes.
    fn walk(
        &self,
        access: u32,
        place: Place<'_>,
        length: usize,
        mut visit: impl FnMut(*mut u8, Range<usize>),
    ) -> Result {
        let whole;
        let (pd, segments, mut skip) = match place {
            Place::Local(buffer, offset) => (buffer.domain(), buffer.segments(), offset),
            Place::Remote(Remote { address, key }, pd) => {
                whole = [ib_sge {
                    addr: address,
                    length: u32::try_from(length)?,
                    lkey: key,
                }];
                (pd, &whole[..], 0)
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

    /// Fills `to` from a consumer's memory. Fails with `EACCES` for a bad key, and `E2BIG` for a
    /// bad length.
    pub(crate) fn read(&self, from: Place<'_>, to: &mut [u8]) -> Result {
        let access = match from {
            Place::Local(buffer, offset) => match buffer.inline_data() {
                Some(data) => {
                    to.copy_from_slice(data.get(offset..offset + to.len()).ok_or(E2BIG)?);
                    return Ok(());
                }
                None => 0,
            },
            Place::Remote(..) => bindings::IB_ACCESS_REMOTE_READ,
        };
        self.walk(access, from, to.len(), |address, range| {
            if let Some(to) = to.get_mut(range) {
                // SAFETY: The piece lies in a `Buffer` or behind a `Region`'s window, whose
                // invariants let the adapter read it. That memory is the consumer's, so it does not
                // overlap `to`.
                unsafe { address.copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) };
            }
        })
    }

    /// Copies `from` to a consumer's memory. Fails as [`Self::read`] does.
    ///
    /// # Safety
    ///
    /// A local buffer must be that of a receive or of an RDMA read.
    pub(crate) unsafe fn write(&self, to: Place<'_>, from: &[u8]) -> Result {
        let access = match to {
            Place::Local(..) => bindings::IB_ACCESS_LOCAL_WRITE,
            Place::Remote(..) => bindings::IB_ACCESS_REMOTE_WRITE,
        };
        self.walk(access, to, from.len(), |address, range| {
            if let Some(from) = from.get(range) {
                // SAFETY: The piece lies in a `Buffer` whose request asks for a write, or behind a
                // window with write access. That memory is the consumer's, so it does not overlap
                // `from`.
                unsafe { address.copy_from_nonoverlapping(from.as_ptr(), from.len()) };
            }
        })
    }
}
