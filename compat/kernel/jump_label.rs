// SPDX-License-Identifier: GPL-2.0

//! Static keys, tested by their count. Older kernels offer Rust no template for a patched branch.

/// Returns whether the static key in `$field` of the static `$key` is on. Needs an `unsafe` block:
/// the field must be a `static_key`, or a `static_key_false`.
#[macro_export]
macro_rules! static_branch_unlikely {
    ($key:path, $type:ty, $field:ident) => {{
        let key: *const $type = &raw const $key;
        // Both kinds of key start with their `atomic_t`, of which a volatile read is `READ_ONCE()`.
        (&raw const (*key).$field).cast::<i32>().read_volatile() != 0
    }};
}
pub use static_branch_unlikely;
