// SPDX-License-Identifier: GPL-2.0

//! Kernel modules: module references, and notification of module unload.
//!
//! `'static` means less in the kernel than elsewhere: the code and the constants of a module are
//! freed when it is unloaded. Whoever keeps a closure or a trait object of another module must
//! either pin that module with a [`ModuleUse`], or drop the object when a [`Notifier`] reports the
//! unload.

use crate::bindings;
use core::marker::PhantomData;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// A reference to a module, which `rmmod` respects. In Linux 7.2, an open misc device holds no such
/// reference.
///
/// As with `module_put()`, the module's own code should not drop the last reference: the module
/// could be unloaded before that code has returned.
///
/// # Invariants
///
/// This value owns one reference to the module.
pub struct ModuleUse(&'static ThisModule);

impl ModuleUse {
    /// Takes a reference, unless the module is unloading.
    pub fn new(module: &'static ThisModule) -> Result<Self> {
        // SAFETY: A `ThisModule` is a static of the module that it points to, so that module is
        // in memory while it can be borrowed. Null, for built-in code, is allowed.
        unsafe { bindings::try_module_get(module.as_ptr()) }
            .then(|| Self(module))
            .ok_or(ENODEV)
    }
}

impl Drop for ModuleUse {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, this value owns the reference that it gives up.
        unsafe { bindings::module_put(self.0.as_ptr()) }
    }
}

/// A loadable module.
///
/// # Invariants
///
/// This type wraps a `struct module` whose memory is not freed for as long as it is borrowed.
#[repr(transparent)]
pub struct Module(Opaque<bindings::module>);

impl Module {
    /// Returns whether `address` lies in the module's code or data, including the init sections.
    pub fn contains(&self, address: usize) -> bool {
        // SAFETY: By the type invariant the struct is valid. The address is only compared.
        unsafe { bindings::rdma_helper_within_module(address, self.0.get()) }
    }
}

/// A handler for `MODULE_STATE_GOING`.
pub trait Going: Send + Sync + 'static {
    /// Runs in process context, after the module's exit or its failed init, and before its memory
    /// is freed. It may sleep, but must not make or drop a [`Notifier`].
    fn going(module: &Module);
}

/// The registration of `G` as a module notifier. Dropping it waits for the calls under way.
///
/// # Examples
///
/// ```
/// use rdma::{module::{Going, Module, Notifier}, rcu};
///
/// static HOOK: rcu::Cell<fn()> = rcu::Cell::new();
///
/// struct Unhook;
///
/// impl Going for Unhook {
///     fn going(module: &Module) {
///         if HOOK.get(&rcu::read_lock()).is_some_and(|&hook| module.contains(hook as usize)) {
///             HOOK.set(None);
///         }
///     }
/// }
///
/// fn init() -> Result<Notifier<Unhook>> {
///     Notifier::new()
/// }
/// ```
///
/// # Invariants
///
/// `block` is on the kernel's chain of module notifiers.
pub struct Notifier<G: Going> {
    block: Pin<KBox<Opaque<bindings::notifier_block>>>,
    _going: PhantomData<fn(G)>,
}

// SAFETY: Any thread can take a block off a blocking notifier chain.
unsafe impl<G: Going> Send for Notifier<G> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<G: Going> Sync for Notifier<G> {}

impl<G: Going> Notifier<G> {
    /// Registers `G`. May sleep.
    pub fn new() -> Result<Self> {
        let block = bindings::notifier_block {
            notifier_call: Some(Self::notify),
            ..Default::default()
        };
        let block = KBox::pin(Opaque::new(block), GFP_KERNEL)?;
        // SAFETY: The block is pinned on the heap, and `drop` unregisters it before it is freed.
        to_result(unsafe { bindings::register_module_notifier(block.get()) })?;
        // INVARIANT: The registration has just succeeded.
        Ok(Self {
            block,
            _going: PhantomData,
        })
    }

    /// # Safety
    ///
    /// `module` is a `struct module` that is not freed during the call.
    unsafe extern "C" fn notify(
        _: *mut bindings::notifier_block,
        state: c_ulong,
        module: *mut c_void,
    ) -> c_int {
        if state == bindings::module_state_MODULE_STATE_GOING as c_ulong {
            // SAFETY: `Module` is a transparent wrapper, and the caller vouches for its invariant.
            G::going(unsafe { &*module.cast::<Module>() });
        }
        bindings::NOTIFY_DONE as c_int
    }
}

impl<G: Going> Drop for Notifier<G> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the block is registered. The function takes the chain's
        // semaphore for writing, so no call is under way when it returns.
        unsafe { bindings::unregister_module_notifier(self.block.get()) };
    }
}
