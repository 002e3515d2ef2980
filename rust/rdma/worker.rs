// SPDX-License-Identifier: GPL-2.0

//! A job that runs on a workqueue when it is woken, or after a delay that it asks for.

use crate::{bindings, lock_class, LockClass};
use core::ptr::NonNull;
use kernel::{
    container_of,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed, Release},
        Arc, Mutex,
    },
    types::Opaque,
};

/// A consumer that can be told of new work.
pub trait Wake: Send + Sync {
    /// Signals that there is work, from any context.
    fn wake(&self);
}

/// Calls `cond_resched()`, for long loops in process context.
pub fn yield_now() {
    // SAFETY: The function takes no argument, and only offers the CPU to the scheduler.
    unsafe { bindings::rdma_helper_cond_resched() }
}

/// A workqueue with `WQ_MEM_RECLAIM`, which makes progress under memory pressure. Dropping it
/// sleeps.
///
/// # Invariants
///
/// The pointer is a workqueue that this value owns.
pub struct Queue(NonNull<bindings::workqueue_struct>);

// SAFETY: A workqueue can be destroyed by any thread.
unsafe impl Send for Queue {}
// SAFETY: A workqueue does its own locking.
unsafe impl Sync for Queue {}

impl Queue {
    /// Makes a queue.
    pub fn new(name: &CStr) -> Result<Self> {
        // SAFETY: The name is a C string, which the workqueue copies.
        let queue = unsafe { bindings::rdma_helper_alloc_reclaim_workqueue(name.as_char_ptr()) };
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the queue is ours. No work is left on it, since each worker
        // holds a reference until its item is disabled.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}

/// What a [`Worker`] runs.
///
/// A job is `'static` because its worker can be leaked, and then runs the job for ever.
pub trait Job: Send + Unpin + 'static {
    /// Does a bounded amount of work, and returns the delay in milliseconds until the next run, or
    /// `None` to wait for a wake-up.
    fn run(&mut self) -> Option<u32>;
}

/// Owns a job, and runs it in process context, never twice at once.
///
/// Dropping it sleeps, unless it was stopped.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use rdma::worker::{Job, Queue, Worker};
///
/// struct Heartbeat;
///
/// impl Job for Heartbeat {
///     fn run(&mut self) -> Option<u32> {
///         pr_info!("still here\n");
///         Some(1000)
///     }
/// }
///
/// fn start(queue: Arc<Queue>) -> Result<Arc<Worker<Heartbeat>>> {
///     let worker = Arc::pin_init(Worker::new(queue), GFP_KERNEL)?;
///     worker.start(Heartbeat);
///     Ok(worker)
/// }
/// ```
#[pin_data(PinnedDrop)]
pub struct Worker<J: Job> {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    /// A separate timer, because every wake-up cancels the delayed work's own timer.
    #[pin]
    alarm: Opaque<bindings::timer_list>,
    #[pin]
    job: Mutex<Option<J>>,
    queue: Arc<Queue>,
    stopped: Atomic<bool>,
    /// Set by [`Self::wake`], and so by the alarm.
    woken: Atomic<bool>,
}

// SAFETY: A work item is not tied to a thread, and `J` is `Send`.
unsafe impl<J: Job> Send for Worker<J> {}
// SAFETY: The workqueue functions do their own locking, and the job is under a mutex.
unsafe impl<J: Job> Sync for Worker<J> {}

impl<J: Job> Worker<J> {
    /// Makes the initialiser of a worker that has no job yet.
    pub fn new(queue: Arc<Queue>) -> impl PinInit<Self> {
        Self::with_class(queue, lock_class!())
    }

    /// Like [`Self::new`], for a worker that flushes another worker or is flushed by one, and so
    /// needs its own lock class.
    pub fn with_class(queue: Arc<Queue>, (name, key): LockClass) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `ffi_init` passes a writable, pinned slot, and `run` expects the item of just
            // such a worker.
            work <- Opaque::ffi_init(|slot| unsafe {
                bindings::rdma_helper_init_delayed_work(slot, Some(Self::run))
            }),
            // SAFETY: `ffi_init` passes a writable, pinned slot, and `ring` expects the timer of
            // just such a worker.
            alarm <- Opaque::ffi_init(|slot| unsafe {
                bindings::rdma_helper_timer_setup(slot, Some(Self::ring))
            }),
            job <- Mutex::new(None, name, key),
            queue,
            stopped: Atomic::new(false),
            woken: Atomic::new(false),
        })
    }

    /// Hands over the job, and wakes it. Deadlocks inside the job.
    pub fn start(&self, job: J) {
        *self.job.lock() = Some(job);
        self.wake();
    }

    /// Runs `arm`, which queues the item or sets the timer, such that `stop` overrules it.
    #[inline]
    fn unless_stopped(&self, arm: impl FnOnce()) {
        // On kernels that cannot disable the work item and the timer, `stop` waits for this RCU
        // read section instead.
        let _rcu = cfg!(NO_DISABLE_WORK).then(crate::rcu::read_lock);
        if !(cfg!(NO_DISABLE_WORK) && self.stopped.load(Relaxed)) {
            arm();
        }
    }

    /// Makes the job run soon, from any context. Does nothing once the worker is stopped.
    pub fn wake(&self) {
        // A run that is under way may take the flag, and must then see what the waker wrote.
        self.woken.store(true, Release);
        self.schedule();
    }

    /// Returns whether [`Self::wake`] was called since the last call of this function. If not, the
    /// run is due to [`Self::schedule`], and the job can skip its other work.
    pub fn take_wakeup(&self) -> bool {
        self.woken.xchg(false, Full)
    }

    /// Like [`Self::wake`], but [`Self::take_wakeup`] does not report it.
    pub fn schedule(&self) {
        // SAFETY: `self.queue` keeps the queue. The item is initialised and pinned, and the drop of
        // the worker disables it before it is freed.
        self.unless_stopped(|| unsafe {
            bindings::rdma_helper_mod_delayed_work(self.queue.0.as_ptr(), self.work.get())
        })
    }

    /// Sets the alarm, replacing any earlier setting: the job runs within `ms`, and up to an eighth
    /// earlier. A wake-up leaves the alarm as it is. Works in any context.
    pub fn set_alarm(&self, ms: u32) {
        // The timer wheel rounds a long delay up by as much as an eighth.
        let ms = ms - ms / 8;
        // SAFETY: The timer is initialised and pinned, and the drop of the worker shuts it down
        // before it is freed.
        self.unless_stopped(|| unsafe { bindings::rdma_helper_mod_timer(self.alarm.get(), ms) })
    }

    /// Returns whether the alarm has yet to wake the job.
    pub fn is_alarm_set(&self) -> bool {
        // SAFETY: `new` initialised the timer, and the function only reads it.
        unsafe { bindings::rdma_helper_timer_pending(self.alarm.get()) }
    }

    fn item(&self) -> *mut bindings::work_struct {
        // SAFETY: `self.work` is a live `delayed_work`, and only the address of a field is taken.
        unsafe { &raw mut (*self.work.get()).work }
    }

    /// Returns whether the caller is running inside the job.
    pub fn is_current(&self) -> bool {
        // SAFETY: The function takes no argument, and the pointer that it returns is only compared.
        core::ptr::eq(unsafe { bindings::current_work() }, self.item())
    }

    /// Waits until the current run has ended. Inside the job, returns at once. Two jobs must not
    /// flush each other.
    pub fn flush(&self) {
        // Take the job's mutex, because `flush_work()` can return early if a wake-up takes the item
        // off the queue meanwhile.
        if !self.is_current() {
            drop(self.job.lock());
        }
    }

    /// Stops the worker for good, waits for the current run, and returns the job. Deadlocks inside
    /// the job, as does dropping the worker there.
    pub fn stop(&self) -> Option<J> {
        self.stopped.store(true, Relaxed);
        if cfg!(NO_DISABLE_WORK) {
            // SAFETY: The function takes no argument, and only waits.
            unsafe { bindings::synchronize_rcu_expedited() };
        }
        // SAFETY: `new` initialised the timer and the item, and they are pinned.
        unsafe { bindings::rdma_helper_stop_work(self.alarm.get(), self.work.get()) };
        self.job.lock().take()
    }

    /// # Safety
    ///
    /// `timer` is the alarm of a `Worker<J>`.
    unsafe extern "C" fn ring(timer: *mut bindings::timer_list) {
        // SAFETY: The caller guarantees that `timer` lies in a `Worker<J>`, whose drop waits for
        // this call.
        unsafe { &*container_of!(Opaque::cast_from(timer), Self, alarm) }.wake();
    }

    /// # Safety
    ///
    /// `item` is the work item of a `Worker<J>`.
    unsafe extern "C" fn run(item: *mut bindings::work_struct) {
        // SAFETY: The caller guarantees that `item` lies in a `Worker<J>`, whose drop waits for
        // this call.
        let this = unsafe {
            let work = container_of!(item, bindings::delayed_work, work);
            &*container_of!(Opaque::cast_from(work), Self, work)
        };
        let delay = Option::as_mut(&mut this.job.lock()).and_then(Job::run);
        if let Some(ms) = delay {
            // SAFETY: As in `schedule`, and a disabled item is not queued. A wake-up that is
            // pending already takes precedence.
            this.unless_stopped(|| unsafe {
                bindings::rdma_helper_queue_delayed_work(this.queue.0.as_ptr(), this.work.get(), ms)
            });
        }
    }
}

#[pinned_drop]
impl<J: Job> PinnedDrop for Worker<J> {
    fn drop(self: Pin<&mut Self>) {
        if !self.stopped.load(Relaxed) {
            self.stop();
        }
    }
}

/// A one-shot `struct completion`. Unlike the `kernel` crate's, it has interruptible waits.
#[pin_data]
pub struct Completion {
    #[pin]
    completion: Opaque<bindings::completion>,
}

// SAFETY: A completion is not tied to a thread.
unsafe impl Send for Completion {}
// SAFETY: A completion does its own locking.
unsafe impl Sync for Completion {}

impl Completion {
    /// Makes the initialiser of a completion that has not completed.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `ffi_init` passes a writable, pinned slot.
            completion <- Opaque::ffi_init(|slot| unsafe { bindings::init_completion(slot) }),
        })
    }

    /// Calls `complete_all()`: releases all present and future waiters, from any context.
    pub fn open(&self) {
        // SAFETY: `new` initialised the completion. The borrow keeps it until the call has
        // returned, even if a waiter is done sooner.
        unsafe { bindings::complete_all(self.completion.get()) }
    }

    /// Waits for [`Self::open`].
    pub fn wait(&self) {
        // SAFETY: `new` initialised the completion, and it is pinned.
        unsafe { bindings::wait_for_completion(self.completion.get()) }
    }

    /// Waits for [`Self::open`], or fails with `EINTR` or `ETIMEDOUT`.
    pub fn wait_at_most(&self, ms: u32) -> Result {
        let completion = self.completion.get();
        let jiffies = kernel::time::msecs_to_jiffies(ms);
        // SAFETY: `new` initialised the completion, and it is pinned.
        match unsafe { bindings::wait_for_completion_interruptible_timeout(completion, jiffies) } {
            0 => Err(crate::errno::ETIMEDOUT),
            1.. => Ok(()),
            _ => Err(EINTR),
        }
    }

    /// Waits for [`Self::open`], or fails with `EINTR`.
    pub fn wait_interruptible(&self) -> Result {
        // SAFETY: `new` initialised the completion, and it is pinned.
        match unsafe { bindings::wait_for_completion_interruptible(self.completion.get()) } {
            0 => Ok(()),
            _ => Err(EINTR),
        }
    }
}
