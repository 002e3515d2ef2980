// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::bindings;

/// Names a protection domain.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Domain {
    /// The address of the `ib_pd`, which is never dereferenced.
    address: usize,
    is_user: bool,
}

impl Domain {
    /// # Safety
    ///
    /// `pd` must be valid.
    pub(crate) unsafe fn new(pd: *const bindings::ib_pd) -> Self {
        Self {
            address: pd as usize,
            // SAFETY: The domain is valid, and ib_uverbs sets this field when it allocates one.
            is_user: !unsafe { (*pd).uobject }.is_null(),
        }
    }

    /// Whether a process owns the domain. Its work requests are then not trusted.
    pub(crate) fn is_user(self) -> bool {
        self.is_user
    }
}
