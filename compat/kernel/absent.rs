// SPDX-License-Identifier: GPL-2.0

//! Types that 7.3's files name in functions that ibsa does not use. None gives access to anything.

/// For `SpinLockIrq`, which needs 7.3's counted interrupt locks.
pub mod interrupt {
    /// Proof that interrupts are off. There is no value of this type.
    pub enum LocalInterruptDisabled {}
}

/// For `MiscDevice::mmap`.
pub mod mm {
    /// Virtual memory.
    pub mod virt {
        super::super::opaque!(VmaNew, from_raw, vm_area_struct);
    }
}

/// For `MiscDevice::show_fdinfo`.
pub mod seq_file {
    super::opaque!(SeqFile, from_raw, seq_file);
}

/// For the pages of a `VBox` or a `VVec`.
pub mod page {
    use core::{marker::PhantomData, ptr::NonNull};

    /// The size of a page, in bytes.
    pub const PAGE_SIZE: usize = crate::bindings::PAGE_SIZE;

    /// Memory that consists of pages.
    pub trait AsPageIter {
        /// In 7.3, an iterator.
        type Iter<'a>
        where
            Self: 'a;

        /// Borrows the pages.
        fn page_iter(&mut self) -> Self::Iter<'_>;
    }

    /// The pages of a vmalloc area. Unlike 7.3's, this is no iterator.
    pub struct VmallocPageIter<'a>(PhantomData<&'a ()>);

    impl VmallocPageIter<'_> {
        /// # Safety
        ///
        /// None is needed. The signature is 7.3's.
        pub unsafe fn new(_start: NonNull<u8>, _size: usize) -> Self {
            Self(PhantomData)
        }
    }
}

/// Defines a wrapper of a C struct that has only a constructor.
macro_rules! opaque {
    ($name:ident, $constructor:ident, $raw:ident) => {
        #[doc = concat!("A `struct ", stringify!($raw), "`.")]
        #[repr(transparent)]
        pub struct $name(pub(crate) crate::types::Opaque<crate::bindings::$raw>);

        impl $name {
            /// # Safety
            ///
            /// `raw` stays valid during `'a`.
            pub unsafe fn $constructor<'a>(raw: *const crate::bindings::$raw) -> &'a Self {
                // SAFETY: The wrapper is transparent, and the caller vouches for the lifetime.
                unsafe { &*raw.cast() }
            }
        }
    };
}
pub(crate) use opaque;
