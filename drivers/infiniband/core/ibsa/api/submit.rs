// SPDX-License-Identifier: GPL-2.0

//! Submitting a query to its port, cancelling it and waiting for it.

use super::{mailbox::Mailbox, Sa};
use crate::{
    errno,
    host::Host,
    leases::{Lease, Origin},
    memory::now,
    params,
    port::Port,
    queue::{Callback, CompleteOnDrop, PendingCommand, QueryOwner},
    registry,
    stats::Counter,
};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{
    alloc::{NOIO, NOWAIT},
    worker::{Completion, Wake},
};
use sa::{
    cache::{self, Address, MaxAge, PathKey},
    client::{Answer, Command, Id},
    time::Millis,
};

/// How far `queue_limit` may be exceeded by queries that the cache can answer.
const CACHED_BEYOND_LIMIT: u32 = 65_536;

pub(super) fn new_id() -> Id {
    static LAST: Atomic<u64> = Atomic::new(0);
    Id(LAST.fetch_add(1, Relaxed).wrapping_add(1))
}

/// Returns whether the caller runs on a port's worker, and so inside a callback.
pub(super) fn in_callback() -> bool {
    registry::any(|port| port.worker.is_current())
}

/// Identifies a query. IDs are never reused, so cancelling a completed query is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueryId(pub(crate) Id);

impl QueryId {
    /// Makes the query complete with `EINTR`, unless it has completed already. Works in any
    /// context, and never runs the callback itself.
    pub fn cancel(self) {
        registry::any(|port| {
            let found = !self.0.is_unwaited() && port.queue.abort(self.0, EINTR);
            found.then(|| port.wake()).is_some()
        });
    }
}

/// A query. Dropping it cancels it, and sleeps until its callback has returned.
///
/// A drop inside a callback only cancels. Module unload waits for all of the module's callbacks.
#[must_use]
pub struct Query {
    id: QueryId,
    done: Arc<Completion>,
}

impl Query {
    /// Returns the ID, with which the query can be cancelled in any context.
    pub fn id(&self) -> QueryId {
        self.id
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        self.id.cancel();
        if !in_callback() {
            self.done.wait();
        }
    }
}

/// The part of a command that tells whether the cache has its answer.
#[derive(Clone, Copy)]
enum CacheKey {
    Path(Option<PathKey>, MaxAge),
    Identity(Address),
    None,
}

impl CacheKey {
    fn of(port: &Port, command: &Command<Host>) -> Self {
        match command {
            Command::Path(record, mask) => {
                let max_age = cache::Caller::of(record, *mask).max_age(params::twin_max_age());
                Self::Path(PathKey::new(record, *mask), max_age)
            }
            Command::Resolve(destination, _) => Self::Path(
                destination.key(port.cache.state().snapshot.base_gid),
                MaxAge::of_resolver(port.cache.sa_state(), true),
            ),
            Command::Lookup(address) => Self::Identity(*address),
            _ => Self::None,
        }
    }

    /// Fails unless the port has room for this query, given how many queries are `waiting`.
    fn admits(self, port: &Port, waiting: u32) -> Result {
        let is_cached = || match self {
            Self::Path(key, max_age) => port.cache.has_path(key, max_age),
            Self::Identity(address) => port.cache.find_identity(address).is_some(),
            Self::None => false,
        };
        match waiting.checked_sub(params::queue_limit()) {
            None => Ok(()),
            Some(beyond) if beyond < CACHED_BEYOND_LIMIT && is_cached() => Ok(()),
            Some(_) => {
                port.cache.stats.count(Counter::Rejected);
                Err(errno::of(sa::Error::QueueFull))
            }
        }
    }
}

/// A query that is about to be submitted.
pub(crate) struct Call {
    command: Command<Host>,
    timeout: Millis,
    flags: Flags,
}

impl Call {
    pub(crate) fn new(command: Command<Host>, timeout: Millis, flags: Flags) -> Self {
        Self {
            command,
            timeout,
            flags,
        }
    }
}

/// Boxes an `FnOnce` as an `FnMut`, because a `KBox<dyn FnOnce>` cannot be called.
fn boxed(
    callback: impl FnOnce(rdma::Port<'_>, Result<Answer<Host>>) + Send + 'static,
    flags: Flags,
) -> Result<Callback> {
    let mut callback = Some(callback);
    let once = move |ib_port: rdma::Port<'_>, answer| {
        if let Some(callback) = callback.take() {
            callback(ib_port, answer);
        }
    };
    Ok(KBox::new(once, flags)?)
}

/// Starts a background query after a cache miss, unless the same query is under way. Returns the
/// error for the caller that missed, which is normally `EINPROGRESS`.
pub(super) fn fill_cache(
    ib_port: rdma::Port<'_>,
    port: &Port,
    id: Id,
    command: Command<Host>,
) -> Error {
    let sa_address = port.cache.state().snapshot.sa();
    let start = || match sa_address {
        _ if ib_port.is_opa() => Err(rdma::errno::EOPNOTSUPP),
        Err(error @ sa::Error::NoSubnetManager) => Err(errno::of(error)),
        _ if port.queue.has(id) => Ok(()),
        // Submit even if the port seems down: the worker then queries the port's state again.
        _ => {
            let pending = PendingCommand {
                command,
                timeout: Command::<Host>::UNWAITED,
                made: now(),
            };
            let admits = |waiting| CacheKey::None.admits(port, waiting);
            port.submit(id, pending, QueryOwner::default(), NOWAIT, admits)
        }
    };
    let started = start().and(sa_address.map_err(errno::of));
    started.err().unwrap_or(rdma::errno::EINPROGRESS)
}

impl Sa<'_> {
    /// `announce` runs if the query is accepted, under a spinlock and before the callback can run.
    #[inline(never)]
    fn enqueue(&self, id: Id, call: Call, owner: QueryOwner, announce: &mut dyn FnMut()) -> Result {
        let Call {
            command,
            timeout,
            flags,
        } = call;
        if self.ib_port.is_opa() {
            return Err(rdma::errno::EOPNOTSUPP);
        }
        command.check(&self.snapshot()).map_err(errno::of_failure)?;
        let key = CacheKey::of(&self.port, &command);
        let pending = PendingCommand {
            command,
            timeout,
            made: now(),
        };
        self.port.submit(id, pending, owner, flags, |waiting| {
            key.admits(&self.port, waiting).map(|()| announce())
        })
    }

    /// Submits a query without a [`Lease`], so `callback` must be ibsa's own code. On success,
    /// `callback` runs exactly once.
    pub(crate) fn submit(
        &self,
        call: Call,
        mut announce: impl FnMut(QueryId),
        callback: impl FnOnce(rdma::Port<'_>, Result<Answer<Host>>) + Send + 'static,
    ) -> Result<QueryId> {
        let owner = QueryOwner {
            callback: Some(boxed(callback, call.flags)?),
            ..QueryOwner::default()
        };
        let id = QueryId(new_id());
        (self.enqueue(id.0, call, owner, &mut || announce(id))).map(|()| id)
    }

    /// Submits a query whose callback belongs to another Rust module, under a [`Lease`].
    pub(super) fn start(
        &self,
        call: Call,
        callback: impl FnOnce(rdma::Port<'_>, Result<Answer<Host>>) + Send + 'static,
    ) -> Result<Query> {
        let origin = Origin::of(&callback);
        let callback = boxed(callback, call.flags)?;
        self.start_boxed(call, callback, origin)
    }

    #[inline(never)]
    fn start_boxed(&self, call: Call, callback: Callback, origin: Origin) -> Result<Query> {
        let id = new_id();
        let done = Arc::pin_init(Completion::new(), call.flags)?;
        let owner = QueryOwner {
            callback: Some(callback),
            _lease: Some(Lease::new(&self.port.leases, origin, id, call.flags)?),
            _done: Some(CompleteOnDrop(done.clone())),
        };
        self.enqueue(id, call, owner, &mut || {})?;
        let id = QueryId(id);
        Ok(Query { id, done })
    }

    /// Submits a query, and sleeps until it completes.
    pub(crate) fn wait(&self, command: Command<Host>, timeout: Millis) -> Result<Answer<Host>> {
        if in_callback() {
            return Err(rdma::errno::EDEADLK);
        }
        let mailbox = Mailbox::new(NOIO)?;
        let sender = mailbox.clone();
        let call = Call::new(command, timeout, NOIO);
        let id = self.submit(call, |_| {}, move |_, answer| sender.put(answer))?;
        (mailbox.filled.wait_interruptible()).inspect_err(|_| id.cancel())?;
        mailbox.take().ok_or(EINTR)?
    }
}
