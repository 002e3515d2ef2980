// SPDX-License-Identifier: GPL-2.0

//! The buffers of `read_iter` and `write_iter`. 7.3's reach into a struct whose layout has changed.

use crate::{bindings, types::Opaque};
use core::marker::PhantomData;

macro_rules! iterator {
    ($name:ident, $direction:literal) => {
        #[doc = concat!("A `struct iov_iter` that can be ", $direction, " during `'data`.")]
        #[repr(transparent)]
        pub struct $name<'data>(Opaque<bindings::iov_iter>, PhantomData<&'data mut [u8]>);

        impl $name<'_> {
            /// # Safety
            ///
            /// `raw` is as the type says, and nothing else uses it during `'a`.
            pub unsafe fn from_raw<'a>(raw: *mut bindings::iov_iter) -> &'a mut Self {
                // SAFETY: The wrapper is transparent, and the caller vouches for exclusive use.
                unsafe { &mut *raw.cast() }
            }

            /// Returns how many bytes are left.
            pub fn len(&self) -> usize {
                // SAFETY: The iterator is valid, and the function only reads it.
                unsafe { bindings::iov_iter_count(self.0.get()) }
            }
        }
    };
}
iterator!(IovIterSource, "read");
iterator!(IovIterDest, "written");

impl IovIterSource<'_> {
    /// Fills `to` as far as it can, and returns the count.
    pub fn copy_from_iter(&mut self, to: &mut [u8]) -> usize {
        // SAFETY: The iterator is a source, and the function writes at most `to.len()` bytes.
        unsafe { bindings::_copy_from_iter(to.as_mut_ptr().cast(), to.len(), self.0.get()) }
    }
}

impl IovIterDest<'_> {
    /// Writes as much of `from` as it can, and returns the count.
    pub fn copy_to_iter(&mut self, from: &[u8]) -> usize {
        // SAFETY: The iterator is a destination, and the function reads at most `from.len()` bytes.
        unsafe { bindings::_copy_to_iter(from.as_ptr().cast(), from.len(), self.0.get()) }
    }
}
