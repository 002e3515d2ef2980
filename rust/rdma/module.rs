// SPDX-License-Identifier: GPL-2.0

//! Keeping a module loaded. In Linux 7.2, an open misc device does not.

use crate::bindings;
use kernel::prelude::*;

/// A reference to a module, which `rmmod` respects.
pub struct ModuleUse(&'static ThisModule);

impl ModuleUse {
    /// Takes a reference, unless the module is on its way out.
    pub fn new(module: &'static ThisModule) -> Result<Self> {
        // SAFETY: The pointer is null, or a module that is loaded.
        unsafe { bindings::try_module_get(module.as_ptr()) }
            .then(|| Self(module))
            .ok_or(ENODEV)
    }
}

impl Drop for ModuleUse {
    fn drop(&mut self) {
        // SAFETY: `new` took this reference.
        unsafe { bindings::module_put(self.0.as_ptr()) }
    }
}
