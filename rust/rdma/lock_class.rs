// SPDX-License-Identifier: GPL-2.0

//! Lock classes for generic code.

use kernel::{prelude::*, sync::LockClassKey};

/// The name and the key of a lock class, as [`lock_class!`](crate::lock_class!) gives them.
pub type LockClass = (&'static CStr, Pin<&'static LockClassKey>);

/// Creates a lock class for the call site.
///
/// A generic function has one key for all its instances, but each module that instantiates it would
/// have a copy of the name. Lockdep warns if a key's name has two addresses.
#[macro_export]
macro_rules! lock_class {
    () => {{
        #[inline(never)]
        fn class() -> $crate::LockClass {
            (kernel::optional_name!(), kernel::static_lock_class!())
        }
        class()
    }};
}

/// Like [`kernel::new_mutex`], for code that other modules may instantiate.
macro_rules! new_generic_mutex {
    ($value:expr) => {{
        let (name, key) = $crate::lock_class!();
        kernel::sync::Mutex::new($value, name, key)
    }};
}
pub(crate) use new_generic_mutex;
