// SPDX-License-Identifier: GPL-2.0

//! ib_core's multicast layer, which counts each port's group memberships for the whole kernel.

use crate::{
    alloc::{NOWAIT, RAW_NOWAIT},
    bindings,
    client::Attached,
    errno::EOPNOTSUPP,
    gid,
    worker::Wake,
    Port,
};
use core::ptr::NonNull;
use kernel::{
    error::{from_err_ptr, to_result},
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
    types::Opaque,
};

/// An MCMemberRecord as the kernel keeps it.
pub type Record = bindings::ib_sa_mcmember_rec;

/// Returns ib_core's cached member record for a group on this port.
pub fn known_group(port: Port<'_>, mgid: gid::Bytes) -> Option<Record> {
    let mut mgid = gid::to_raw(mgid);
    let mut record = Record::default();
    let found = port.has_sa()
        // SAFETY: The port exists and has an SA, so the layer has set it up. Both structs are ours.
        && unsafe {
            bindings::ib_sa_get_mcmember_rec(
                port.device().as_raw(),
                port.number(),
                &mut mgid,
                &mut record,
            )
        } == 0;
    found.then_some(record)
}

/// The result of a join.
pub enum News {
    /// The port is a member of this group.
    Joined(Record),
    /// The SA accepted the join, but ib_core found that the group does not match the request.
    Mismatch(Record),
    /// The port is not a member. `ENETRESET` says that a port event ended the membership.
    Failed(Error),
}

#[pin_data]
struct JoinContext {
    #[pin]
    client: Opaque<bindings::ib_sa_client>,
    #[pin]
    news: SpinLock<Option<News>>,
    device: Attached,
    port: u32,
    owner: Arc<dyn Wake>,
}

/// One call of `ib_sa_join_multicast()`. Dropping it leaves the group, and sleeps.
///
/// # Invariants
///
/// This value owns `raw`, whose client is that of `shared`, and whose context is `shared`.
pub struct Join {
    raw: NonNull<bindings::ib_sa_multicast>,
    shared: Pin<KBox<JoinContext>>,
}

// SAFETY: The multicast layer lets any thread free a membership, and all of `JoinContext` is
// `Send`.
unsafe impl Send for Join {}

impl Join {
    /// Starts to join with the fields of `record` that `mask` names, and wakes `owner` for each
    /// result.
    pub fn new(
        device: &Attached,
        port: u32,
        mut record: Record,
        mask: u64,
        owner: Arc<dyn Wake>,
    ) -> Result<Self> {
        if !device.port(port)?.has_sa() {
            return Err(EOPNOTSUPP);
        }
        let shared = pin_init!(JoinContext {
            // SAFETY: `ffi_init` passes a writable, pinned slot, which the function only
            // initialises.
            client <- Opaque::ffi_init(|slot| unsafe { bindings::ib_sa_register_client(slot) }),
            news <- new_spinlock!(None),
            device: device.clone(),
            port,
            owner,
        });
        let shared: Pin<KBox<JoinContext>> = KBox::pin_init(shared, NOWAIT)?;
        // SAFETY: The port exists and has an SA. The callback, which may run before this returns,
        // needs only `shared`, which is kept until the membership is freed.
        let raw = from_err_ptr(unsafe {
            bindings::ib_sa_join_multicast(
                shared.client.get(),
                device.as_raw(),
                port,
                &mut record,
                mask.to_be(),
                RAW_NOWAIT,
                Some(Self::on_news),
                core::ptr::from_ref(&*shared).cast_mut().cast(),
            )
        })?;
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            shared,
        })
    }

    /// Takes the latest result. Any result but [`News::Joined`] is final.
    pub fn take_news(&self) -> Option<News> {
        self.shared.news.lock().take()
    }

    /// # Safety
    ///
    /// Only the multicast layer calls this, in process context, for a membership from `new`.
    unsafe extern "C" fn on_news(status: c_int, raw: *mut bindings::ib_sa_multicast) -> c_int {
        // SAFETY: `new` made `JoinContext` the context of the membership. Both stay until
        // `ib_sa_free_multicast()`, which waits for this call.
        let (shared, record) = unsafe { (&*(*raw).context.cast::<JoinContext>(), (*raw).rec) };
        // Read the record now: after a mismatch, ib_core leaves the group and forgets the record.
        let granted = || {
            let port = shared.device.port(shared.port).ok()?;
            known_group(port, gid::from_raw(&record.mgid))
                .filter(|group| group.join_state & record.join_state == record.join_state)
        };
        let news = match to_result(status) {
            Ok(()) => News::Joined(record),
            Err(EINVAL) => granted().map_or(News::Failed(EINVAL), News::Mismatch),
            Err(error) => News::Failed(error),
        };
        *shared.news.lock() = Some(news);
        shared.owner.wake();
        // A non-zero return would make ib_core free the membership, which `Join` still owns.
        0
    }
}

impl Drop for Join {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the membership is ours. This waits for the callback, and
        // releases the only use of the client, which is then plain memory.
        unsafe { bindings::ib_sa_free_multicast(self.raw.as_ptr()) }
    }
}
