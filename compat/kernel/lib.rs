// SPDX-License-Identifier: GPL-2.0

//! The part of Linux 7.3's `kernel` crate that ibsa uses, for a kernel that has no such crate.
//!
//! The build lays this folder over a copy of 7.3's `rust/kernel`. A module that has a file here
//! replaces 7.3's, which needs C that older kernels lack. All other modules are 7.3's, unchanged.

#![no_std]
#![feature(arbitrary_self_types, derive_coerce_pointee)]
#![feature(generic_arg_infer, unsigned_is_multiple_of, used_with_arg)]

extern crate self as kernel;

pub mod alloc;
pub mod bug;
pub mod build_assert;
pub mod device;
pub mod error;
pub mod fmt;
pub mod fs;
pub mod init;
pub mod iov;
pub mod jump_label;
pub mod miscdevice;
pub mod module;
pub mod prelude;
pub mod print;
pub mod rbtree;
pub mod str;
pub mod sync;
pub mod task;
pub mod time;
pub mod types;

mod absent;

pub use absent::{interrupt, mm, page, seq_file};
pub use module::{InPlaceModule, Module, ModuleMetadata, ThisModule};
pub use {bindings, ffi, macros};

const __LOG_PREFIX: &[u8] = b"ibsa\0";

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    pr_emerg!("{}\n", info);
    // SAFETY: The instruction traps, as in `BUG()`. An old objtool would not know that a call of a
    // helper never returns.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

/// Turns a pointer to a field into a pointer to the struct around it. The field must lie in one.
#[macro_export]
macro_rules! container_of {
    ($pointer:expr, $container:ty, $($field:tt)*) => {{
        let field = $pointer;
        let container = field
            .byte_sub(::core::mem::offset_of!($container, $($field)*))
            .cast::<$container>();
        // Compiles only if the pointer has the field's type.
        let _ = [field, (&raw const (*container).$($field)*).cast_mut()];
        container
    }};
}
