// SPDX-License-Identifier: GPL-2.0

//! The way of a query to its port and back: submitting, cancelling and waiting.

use super::{mailbox::Mailbox, Sa};
use crate::{
    errno,
    host::Host,
    leases::{Lease, Origin},
    memory::now,
    params,
    port::Port,
    queue::{Callback, Caller, Over, PendingCommand},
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

/// How many queries beyond the limit can wait for the worker, if the cache has their answer.
const CACHED_BEYOND_LIMIT: u32 = 65_536;

pub(super) fn new_id() -> Id {
    static LAST: Atomic<u64> = Atomic::new(0);
    Id(LAST.fetch_add(1, Relaxed).wrapping_add(1))
}

/// Returns whether a callback is what calls this.
pub(super) fn in_callback() -> bool {
    registry::any(|port| port.worker.is_current())
}

/// Names a query. No two ever have the same, so one that is over can safely be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueryId(pub(crate) Id);

impl QueryId {
    /// Has the query end with `EINTR`, unless it is over. Works in any context, and never runs the
    /// callback itself.
    pub fn cancel(self) {
        registry::any(|port| {
            let found = !self.0.is_unwaited() && port.queue.abort(self.0, EINTR);
            found.then(|| port.wake()).is_some()
        });
    }
}

/// A query. Dropping it cancels it, and sleeps until its callback has returned.
///
/// Within a callback, dropping only cancels. A module that unloads waits for all its callbacks.
#[must_use]
pub struct Query {
    id: QueryId,
    over: Arc<Completion>,
}

impl Query {
    /// Returns its name, with which it can be cancelled in any context.
    pub fn id(&self) -> QueryId {
        self.id
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        self.id.cancel();
        if !in_callback() {
            self.over.wait();
        }
    }
}

/// The part of a command that tells whether the cache has its answer.
#[derive(Clone, Copy)]
enum Key {
    Path(Option<PathKey>, MaxAge),
    Identity(Address),
    None,
}

impl Key {
    fn of(port: &Port, command: &Command<Host>) -> Self {
        match command {
            Command::Path(record, mask) => {
                let young = cache::Caller::of(record, *mask).max_age(params::twin_max_age());
                Self::Path(PathKey::new(record, *mask), young)
            }
            Command::Resolve(destination, _) => Self::Path(
                destination.question(port.cache.state().snapshot.base_gid),
                MaxAge::of_resolver(port.cache.sa_state(), true),
            ),
            Command::Lookup(address) => Self::Identity(*address),
            _ => Self::None,
        }
    }

    /// Says whether the port takes one more query, with so many `waiting`.
    fn admits(self, port: &Port, waiting: u32) -> Result {
        let is_cached = || match self {
            Self::Path(question, max_age) => port.cache.has_path(question, max_age),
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

/// Boxes a callback, which is called once.
fn boxed(
    callback: impl FnOnce(rdma::Port<'_>, Result<Answer<Host>>) + Send + 'static,
    flags: Flags,
) -> Result<Callback> {
    let mut callback = Some(callback);
    let once = move |link: rdma::Port<'_>, answer| {
        if let Some(callback) = callback.take() {
            callback(link, answer);
        }
    };
    Ok(KBox::new(once, flags)?)
}

/// Starts a query that fills a cache for callers who do not wait, unless it is under way. Returns
/// the error to give those callers.
pub(super) fn fill_cache(
    link: rdma::Port<'_>,
    port: &Port,
    id: Id,
    command: Command<Host>,
) -> Error {
    let reach = port.cache.state().snapshot.sa();
    let start = || match reach {
        _ if link.is_opa() => Err(rdma::errno::EOPNOTSUPP),
        Err(error @ sa::Error::NoSubnetManager) => Err(errno::of(error)),
        _ if port.queue.has(id) => Ok(()),
        // On a port that is down, the query has the port read again.
        _ => {
            let pending = PendingCommand {
                command,
                timeout: Command::<Host>::UNWAITED,
                made: now(),
            };
            let admits = |waiting| Key::None.admits(port, waiting);
            port.submit(id, pending, Caller::default(), NOWAIT, admits)
        }
    };
    let started = start().and(reach.map_err(errno::of));
    started.err().unwrap_or(rdma::errno::EINPROGRESS)
}

impl Sa<'_> {
    /// `announce` runs if the query is accepted, under a spinlock and before the callback can.
    #[inline(never)]
    fn enqueue(&self, id: Id, call: Call, caller: Caller, announce: &mut dyn FnMut()) -> Result {
        let Call {
            command,
            timeout,
            flags,
        } = call;
        if self.link.is_opa() {
            return Err(rdma::errno::EOPNOTSUPP);
        }
        command.check(&self.snapshot()).map_err(errno::of_failure)?;
        let key = Key::of(&self.port, &command);
        let pending = PendingCommand {
            command,
            timeout,
            made: now(),
        };
        self.port.submit(id, pending, caller, flags, |waiting| {
            key.admits(&self.port, waiting).map(|()| announce())
        })
    }

    /// Submits a query whose callback is ibsa's own code. If this succeeds, that runs exactly once.
    pub(crate) fn submit(
        &self,
        call: Call,
        mut announce: impl FnMut(QueryId),
        callback: impl FnOnce(rdma::Port<'_>, Result<Answer<Host>>) + Send + 'static,
    ) -> Result<QueryId> {
        let caller = Caller {
            callback: Some(boxed(callback, call.flags)?),
            ..Caller::default()
        };
        let id = QueryId(new_id());
        (self.enqueue(id.0, call, caller, &mut || announce(id))).map(|()| id)
    }

    /// Submits a query for a Rust module.
    pub(super) fn start(
        &self,
        call: Call,
        callback: impl FnOnce(rdma::Port<'_>, Result<Answer<Host>>) + Send + 'static,
    ) -> Result<Query> {
        let (origin, callback) = (Origin::of(&callback), boxed(callback, call.flags)?);
        self.start_boxed(call, callback, origin)
    }

    #[inline(never)]
    fn start_boxed(&self, call: Call, callback: Callback, origin: Origin) -> Result<Query> {
        let (id, over) = (new_id(), Arc::pin_init(Completion::new(), call.flags)?);
        let caller = Caller {
            callback: Some(callback),
            _lease: Some(Lease::new(&self.port.leases, origin, id, call.flags)?),
            _over: Some(Over(over.clone())),
        };
        self.enqueue(id, call, caller, &mut || {})?;
        let id = QueryId(id);
        Ok(Query { id, over })
    }

    /// Sleeps until a query is over.
    pub(crate) fn wait(&self, command: Command<Host>, timeout: Millis) -> Result<Answer<Host>> {
        if in_callback() {
            return Err(rdma::errno::EDEADLK);
        }
        let mailbox = Mailbox::new(NOIO)?;
        let (sender, call) = (mailbox.clone(), Call::new(command, timeout, NOIO));
        let id = self.submit(call, |_| {}, move |_, answer| sender.put(answer))?;
        (mailbox.filled.wait_interruptible()).inspect_err(|_| id.cancel())?;
        mailbox.take().ok_or(EINTR)?
    }
}
