// SPDX-License-Identifier: GPL-2.0

//! The way of a query to a port's worker and back: submitting, cancelling and waiting.

use crate::{
    errno, ffi,
    memory::now,
    port::{Local, Port, Sa},
    registry,
    stats::Counter,
};
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{RBTree, RBTreeNode, RBTreeNodeReservation},
    sync::Arc,
};
use rdma::{
    alloc::NOIO,
    clock,
    irq_lock::IrqLock,
    new_irq_lock,
    worker::{Latch, Wake},
};
use sa::{
    engine::Ticket,
    mad::{Reply, Request},
    time::{Instant, Millis},
};

/// What became of a request. None stands for the start of a conversation.
pub(crate) type Heard<'a> = Option<Result<Reply<'a>, sa::Error>>;

/// What a conversation does next.
#[expect(clippy::large_enum_variant)] // Boxing would allocate, and the value is short-lived.
pub(crate) enum Step<T> {
    Ask(Request),
    Done(T),
}

/// The requests behind one answer. It runs on the worker.
pub(crate) trait Conversation: Send + 'static {
    type Answer: Send;

    /// Must not ask again and again after failures: each fails at once past the deadline.
    fn advance(
        &mut self,
        at: Local<'_, '_>,
        heard: Heard<'_>,
    ) -> Result<Step<Self::Answer>, sa::Error>;
}

/// A conversation with its callback, of any type.
pub(crate) trait Errand: Send {
    /// Returns the next request, or none once the callback is due.
    fn advance(&mut self, at: Local<'_, '_>, heard: Heard<'_>) -> Option<Request>;

    /// Runs the callback, with `overruled` in place of the answer if there is one.
    fn deliver(&mut self, at: Local<'_, '_>, overruled: Option<sa::Error>);
}

struct Pairing<C: Conversation, F> {
    conversation: C,
    answer: Option<Result<C::Answer, sa::Error>>,
    callback: Option<F>,
}

impl<C: Conversation, F: FnOnce(Local<'_, '_>, Result<C::Answer, sa::Error>) + Send> Errand
    for Pairing<C, F>
{
    fn advance(&mut self, at: Local<'_, '_>, heard: Heard<'_>) -> Option<Request> {
        self.answer = Some(match self.conversation.advance(at, heard) {
            Ok(Step::Ask(request)) => return Some(request),
            Ok(Step::Done(answer)) => Ok(answer),
            Err(error) => Err(error),
        });
        None
    }

    fn deliver(&mut self, at: Local<'_, '_>, overruled: Option<sa::Error>) {
        let answer = overruled.map(Err).or(self.answer.take());
        if let Some((callback, answer)) = self.callback.take().zip(answer) {
            callback(at, answer);
        }
    }
}

/// A query that has been accepted.
pub(crate) struct Job {
    pub(crate) errand: KBox<dyn Errand>,
    pub(crate) deadline: Instant,
    /// Its place in the engine, while it waits for a reply.
    pub(crate) ticket: Option<Ticket>,
    /// Opens when nothing of the caller's runs any more.
    pub(crate) over: Option<Arc<Latch>>,
}

/// Names a query. No two ever have the same, so one that is over can safely be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueryId(pub(crate) u64);

impl QueryId {
    /// Has the query end with `EINTR`, unless it is over. Works in any context, and never runs the
    /// callback itself.
    pub fn cancel(self) {
        registry::with(|registry| {
            let port = registry.live.queries.with(|live| {
                let port = live.ports.get(&self)?.clone();
                let node = live.ports.remove_node(&self)?;
                port.inbox
                    .queues
                    .with(|queues| queues.cancelled.insert(node));
                Some(port)
            });
            port.inspect(|port| port.wake());
        });
    }
}

/// A query. Dropping it cancels it, and sleeps until its callback has returned. Within a callback,
/// dropping only cancels.
#[must_use]
pub struct Query {
    id: QueryId,
    over: Arc<Latch>,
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
        if !registry::in_callback() {
            self.over.wait();
        }
    }
}

#[derive(Default)]
struct LiveQueries {
    /// A cancellation moves the node to the port's inbox, and so needs no memory.
    ports: RBTree<QueryId, Arc<Port>>,
    last: u64,
}

/// The queries of all ports that can still be cancelled. Its lock comes before an inbox's.
#[pin_data]
pub(crate) struct Live {
    #[pin]
    queries: IrqLock<LiveQueries>,
}

impl Live {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { queries <- new_irq_lock!(LiveQueries::default()) })
    }
}

#[derive(Default)]
struct Queues {
    fresh: RBTree<QueryId, Job>,
    cancelled: RBTree<QueryId, Arc<Port>>,
    /// The queries that were accepted and are not over, wherever they are.
    waiting: u32,
    closed: bool,
}

/// What any context has left for a port's worker.
#[pin_data]
pub(crate) struct Inbox {
    #[pin]
    queues: IrqLock<Queues>,
    /// Opens once the inbox is closed and the last callback has run.
    #[pin]
    pub(crate) drained: Latch,
}

impl Inbox {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { queues <- new_irq_lock!(Queues::default()), drained <- Latch::new() })
    }

    pub(crate) fn waiting(&self) -> u32 {
        self.queues.with(|queues| queues.waiting)
    }

    pub(crate) fn close(&self) {
        self.queues.with(|queues| queues.closed = true);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.queues.with(|queues| queues.closed)
    }

    /// Takes the oldest query that the worker has not seen.
    pub(crate) fn next_fresh(&self) -> Option<(QueryId, RBTreeNode<QueryId, Job>)> {
        self.queues.with(|queues| {
            let cursor = queues.fresh.cursor_front_mut()?;
            Some((*cursor.current().0, cursor.remove_current().1))
        })
    }

    /// Returns a query that was cancelled and is not over, and takes it if the worker has not.
    pub(crate) fn next_cancelled(&self) -> Option<(QueryId, Option<RBTreeNode<QueryId, Job>>)> {
        self.queues.with(|queues| {
            let id = *queues.cancelled.keys().next()?;
            Some((id, queues.fresh.remove_node(&id)))
        })
    }

    /// Notes that a query is over, and returns whether it was cancelled before.
    pub(crate) fn retire(&self, id: QueryId) -> bool {
        registry::with(|registry| registry.live.queries.with(|live| live.ports.remove(&id)));
        self.queues.with(|queues| {
            queues.waiting = queues.waiting.saturating_sub(1);
            queues.cancelled.remove(&id).is_some()
        })
    }
}

/// How to submit a query.
pub(crate) struct Terms<'a> {
    timeout: Millis,
    flags: Flags,
    over: Option<Arc<Latch>>,
    announce: Option<&'a mut dyn FnMut(QueryId)>,
}

impl<'a> Terms<'a> {
    pub(crate) fn new(timeout: Millis, flags: Flags) -> Self {
        Self {
            timeout,
            flags,
            over: None,
            announce: None,
        }
    }

    /// Has the query's name go to `announce`, under a spinlock, before its callback can run.
    pub(crate) fn announcing(self, announce: &'a mut dyn FnMut(QueryId)) -> Self {
        Self {
            announce: Some(announce),
            ..self
        }
    }
}

/// A value that the worker hands to another thread.
#[pin_data]
pub(crate) struct Mailbox<T> {
    #[pin]
    value: IrqLock<Option<T>>,
    #[pin]
    pub(crate) filled: Latch,
}

impl<T: Send> Mailbox<T> {
    pub(crate) fn new(flags: Flags) -> Result<Arc<Self>> {
        let (name, key) = rdma::lock_class!();
        Arc::pin_init(
            pin_init!(Self { value <- IrqLock::new(None, name, key), filled <- Latch::new() }),
            flags,
        )
    }

    pub(crate) fn put(&self, value: T) {
        drop(self.value.with(|slot| slot.replace(value)));
        self.filled.open();
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.value.with(Option::take)
    }
}

impl Sa<'_> {
    /// Hands a conversation to the worker. If this succeeds, `callback` runs there exactly once.
    pub(crate) fn submit<C: Conversation>(
        &self,
        conversation: C,
        terms: Terms<'_>,
        callback: impl FnOnce(Local<'_, '_>, Result<C::Answer, sa::Error>) + Send + 'static,
    ) -> Result<QueryId> {
        let pairing = Pairing {
            conversation,
            answer: None,
            callback: Some(callback),
        };
        self.enqueue(KBox::new(pairing, terms.flags)?, terms)
    }

    fn enqueue(&self, errand: KBox<dyn Errand>, mut terms: Terms<'_>) -> Result<QueryId> {
        match self.check_reachable() {
            // A stale path may do. The worker fails whatever needs more.
            Err(EAGAIN) if self.port.paths.count() > 0 => {}
            other => other?,
        }
        // The clock may be a tick behind, and a timeout must not come early.
        let deadline = now().after(terms.timeout).after(Millis(clock::TICK));
        let mut parts = Some((
            Job {
                errand,
                deadline,
                ticket: None,
                over: terms.over.take(),
            },
            RBTreeNodeReservation::new(terms.flags)?,
            RBTreeNodeReservation::new(terms.flags)?,
        ));
        let mut accept = |live: &mut LiveQueries, queues: &mut Queues| {
            if queues.closed {
                return Err(ENODEV);
            }
            if queues.waiting >= ffi::params::queue_limit() {
                self.port.stats.count(Counter::Rejected);
                return Err(errno::of(sa::Error::QueueFull));
            }
            let (job, fresh, listed) = parts.take().ok_or(EINVAL)?;
            live.last = live.last.wrapping_add(1);
            let (id, first) = (QueryId(live.last), queues.fresh.is_empty());
            terms.announce.iter_mut().for_each(|announce| announce(id));
            live.ports.insert(listed.into_node(id, self.port.clone()));
            queues.fresh.insert(fresh.into_node(id, job));
            queues.waiting = queues.waiting.saturating_add(1);
            Ok((id, first))
        };
        let inbox = &self.port.inbox.queues;
        let accepted = registry::with(|registry| {
            registry
                .live
                .queries
                .with(|live| inbox.with(|queues| accept(live, queues)))
        });
        let (id, first) = accepted.ok_or(ENODEV)??;
        self.port.stats.count(Counter::Queries);
        if first {
            self.port.wake();
        }
        Ok(id)
    }

    /// Submits a conversation for a Rust caller, who gets errnos and a handle.
    pub(crate) fn start<C: Conversation>(
        &self,
        conversation: C,
        timeout: Millis,
        flags: Flags,
        callback: impl FnOnce(Local<'_, '_>, Result<C::Answer>) + Send + 'static,
    ) -> Result<Query> {
        let over = Arc::pin_init(Latch::new(), flags)?;
        let terms = Terms {
            over: Some(over.clone()),
            ..Terms::new(timeout, flags)
        };
        let id = self.submit(conversation, terms, |at, answer| {
            callback(at, answer.map_err(errno::of))
        })?;
        Ok(Query { id, over })
    }

    /// Sleeps until the conversation is over. The inner error is the conversation's own.
    pub(crate) fn converse<C: Conversation>(
        &self,
        conversation: C,
        timeout: Millis,
    ) -> Result<Result<C::Answer, sa::Error>> {
        if registry::in_callback() {
            return Err(rdma::errno::EDEADLK);
        }
        let mailbox = Mailbox::new(NOIO)?;
        let sender = mailbox.clone();
        let id = self.submit(conversation, Terms::new(timeout, NOIO), move |_, answer| {
            sender.put(answer)
        })?;
        mailbox
            .filled
            .wait_interruptible()
            .inspect_err(|_| id.cancel())?;
        mailbox.take().ok_or(EINTR)
    }

    /// Sleeps until the conversation is over.
    pub(crate) fn wait<C: Conversation>(
        &self,
        conversation: C,
        timeout: Millis,
    ) -> Result<C::Answer> {
        self.converse(conversation, timeout)?.map_err(errno::of)
    }
}
