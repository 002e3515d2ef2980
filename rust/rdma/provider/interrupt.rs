// SPDX-License-Identifier: GPL-2.0

//! Calls a consumer from an interrupt, as hardware does, so that a handler never runs inside a verb
//! that the consumer called.

use crate::{bindings, irq_lock::IrqLock, new_irq_lock};
use kernel::{container_of, prelude::*, types::Opaque};

#[allow(improper_ctypes)] // `irq_work` has an empty member in some configurations.
extern "C" {
    fn provider_helper_init_irq_work(
        work: *mut bindings::irq_work,
        func: unsafe extern "C" fn(*mut bindings::irq_work),
    );
}

/// Gets the address of an object, and the bits that were raised since the last call.
pub(crate) type Handler = unsafe fn(usize, u32);

/// An interrupt. Dropping it stops it, which sleeps.
///
/// # Invariants
///
/// Until [`Self::stop`] returns, it is sound to call `handler` with `object`.
#[pin_data(PinnedDrop)]
pub(crate) struct Interrupt {
    #[pin]
    work: Opaque<bindings::irq_work>,
    /// `None` once it is stopped.
    #[pin]
    causes: IrqLock<Option<u32>>,
    /// The verbs promise that an object's handler runs on one CPU at a time.
    #[pin]
    running: IrqLock<()>,
    handler: Handler,
    object: usize,
}

// SAFETY: An `irq_work` belongs to no thread.
unsafe impl Send for Interrupt {}
// SAFETY: `irq_work` synchronises itself, and the other fields are locked or never change.
unsafe impl Sync for Interrupt {}

impl Interrupt {
    /// # Safety
    ///
    /// It must be sound to call `handler` with `object`, from any CPU's interrupt, until this is
    /// stopped or dropped.
    pub(crate) unsafe fn new(handler: Handler, object: usize) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: The slot is writable, and is the field that `run` expects.
            work <- Opaque::ffi_init(|slot| unsafe {
                provider_helper_init_irq_work(slot, Self::run)
            }),
            causes <- new_irq_lock!(Some(0)),
            running <- new_irq_lock!(()),
            handler,
            object,
        })
    }

    /// # Safety
    ///
    /// `work` must be the field of an `Interrupt` whose `stop` has not returned.
    unsafe extern "C" fn run(work: *mut bindings::irq_work) {
        // SAFETY: Dropping an `Interrupt` stops it first, so it is still there.
        let this = unsafe { &*container_of!(Opaque::cast_from(work), Self, work) };
        this.running.with(|()| {
            if let Some(causes @ 1..) = this.causes.with(|own| own.as_mut().map(core::mem::take)) {
                // SAFETY: `stop` has not returned, so the invariant allows the call.
                unsafe { (this.handler)(this.object, causes) };
            }
        });
    }

    /// Has the handler called soon, with at least these bits.
    pub(crate) fn raise(&self, bits: u32) {
        self.causes.with(|causes| {
            if let Some(causes) = causes {
                *causes |= bits;
                // SAFETY: The work is initialised and pinned, and `stop` has yet to wait for it.
                unsafe { bindings::irq_work_queue(self.work.get()) };
            }
        });
    }

    /// Waits for the handler, which is not called again.
    pub(crate) fn stop(&self) {
        if self.causes.with(Option::take).is_some() {
            // SAFETY: The work is initialised.
            unsafe { bindings::irq_work_sync(self.work.get()) };
            // If the work ran on two CPUs at once, `irq_work_sync` waited only for the first to
            // finish.
            // SAFETY: There is no precondition.
            unsafe { bindings::synchronize_rcu_expedited() };
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Interrupt {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
    }
}
