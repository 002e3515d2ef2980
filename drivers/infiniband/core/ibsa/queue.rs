// SPDX-License-Identifier: GPL-2.0

//! A port's queue: the commands that wait for its state machine, and the callers' callbacks.
//!
//! The queue can be used in any context. No callback is called or dropped under its lock.

use crate::{ah::Ah, host::Host, leases::Lease, memory::now};
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Arc,
};
use rdma::{
    alloc::NOWAIT,
    irq_lock::IrqLock,
    local_service::{Message, Messages},
    new_irq_lock,
    worker::Completion,
};
use sa::{
    client::{Answer, Command, Id},
    record::{McMemberRecord, Notice},
    time::{Instant, Millis},
};

/// The callback of a query. It is called once.
pub(crate) type Callback = KBox<dyn FnMut(rdma::Port<'_>, Result<Answer<Host>>) + Send>;

/// A command that the state machine has yet to see.
pub(crate) struct PendingCommand {
    pub(crate) command: Command<Host>,
    pub(crate) timeout: Millis,
    pub(crate) made: Instant,
}

/// The caller's side of a query. The fields are dropped in this order: the callback's destructor is
/// the caller's code too, so the lease and the completion must outlast it.
#[derive(Default)]
pub(crate) struct QueryOwner {
    pub(crate) callback: Option<Callback>,
    pub(crate) _lease: Option<Lease>,
    pub(crate) _done: Option<CompleteOnDrop>,
}

/// Signals a completion when dropped.
pub(crate) struct CompleteOnDrop(pub(crate) Arc<Completion>);

impl Drop for CompleteOnDrop {
    fn drop(&mut self) {
        self.0.open();
    }
}

impl QueryOwner {
    pub(crate) fn complete(mut self, ib_port: rdma::Port<'_>, answer: Result<Answer<Host>>) {
        if let Some(callback) = &mut self.callback {
            callback(ib_port, answer);
        }
    }
}

pub(crate) struct QueuedQuery {
    pending: Option<PendingCommand>,
    owner: QueryOwner,
    /// The result if the query is aborted or its port is closed.
    error: Error,
}

/// The callback of a watch, a subscription or a membership.
pub(crate) enum HandleCallback {
    Watch(KBox<WatchCallback>),
    Subscription(KBox<NoticeCallback>),
    Membership(KBox<GroupCallback>),
}

pub(crate) type WatchCallback = dyn FnMut(Result<&Ah<'_>>) + Send;
pub(crate) type NoticeCallback = dyn FnMut(Result<&Notice>) + Send;
pub(crate) type GroupCallback = dyn FnMut(Result<(&McMemberRecord, &Ah<'_>)>) + Send;

impl HandleCallback {
    pub(crate) fn fail(&mut self, error: Error) {
        match self {
            Self::Watch(callback) => callback(Err(error)),
            Self::Subscription(callback) => callback(Err(error)),
            Self::Membership(callback) => callback(Err(error)),
        }
    }
}

/// The caller's side of a handle. The callback must be dropped before the lease.
pub(crate) struct HandleOwner {
    pub(crate) callback: HandleCallback,
    pub(crate) _lease: Lease,
}

/// A query's node moves from `submitted` to `started` to `aborted`, so aborting allocates nothing.
#[derive(Default)]
struct Lists {
    submitted: RBTree<Id, QueuedQuery>,
    started: RBTree<Id, QueuedQuery>,
    aborted: RBTree<Id, QueuedQuery>,
    /// The number of queries in the three trees above.
    waiting: u32,
    /// The value is `None` while the worker runs the owner's callback.
    owners: RBTree<Id, Option<HandleOwner>>,
    /// The memberships for which ib_core has reported a result. If noting one fails for lack of
    /// memory, `joined_any` is set, and the worker checks them all.
    joined: RBTree<Id, ()>,
    joined_any: bool,
    /// Local service requests, and the arrival time of the oldest.
    requests: (Messages, Instant),
    closed: bool,
}

fn pop<V>(tree: &mut RBTree<Id, V>) -> Option<(Id, V)> {
    Some(tree.cursor_front_mut()?.remove_current().1.to_key_value())
}

impl Lists {
    fn has(&self, id: Id) -> bool {
        let trees = [&self.submitted, &self.started, &self.aborted];
        trees.iter().any(|tree| tree.get(&id).is_some())
    }

    fn count_out<T>(&mut self, query: Option<T>) -> Option<T> {
        query.inspect(|_| self.waiting = self.waiting.saturating_sub(1))
    }
}

#[pin_data]
pub(crate) struct PortQueue {
    #[pin]
    lists: IrqLock<Lists>,
}

impl PortQueue {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { lists <- new_irq_lock!(Lists::default()) })
    }

    /// Returns how many queries were accepted and have not completed.
    pub(crate) fn waiting(&self) -> u32 {
        self.lists.with(|lists| lists.waiting)
    }

    /// Returns whether a query is under way.
    pub(crate) fn has(&self, id: Id) -> bool {
        self.lists.with(|lists| lists.has(id))
    }

    /// Queues a query, unless `admits` rejects the number of waiting queries. Returns whether no
    /// other command was pending.
    pub(crate) fn accept(
        &self,
        (id, pending, owner): (Id, PendingCommand, QueryOwner),
        flags: Flags,
        admits: impl FnOnce(u32) -> Result,
    ) -> Result<bool> {
        let query = QueuedQuery {
            pending: Some(pending),
            owner,
            error: ENODEV,
        };
        let mut node = Some(RBTreeNode::new(id, query, flags)?);
        self.lists.with(|lists| {
            if lists.closed {
                return Err(ENODEV);
            }
            // Two CPUs can miss on one destination at once.
            if id.is_unwaited() && lists.has(id) {
                return Ok(false);
            }
            admits(lists.waiting)?;
            lists.waiting = lists.waiting.saturating_add(1);
            let first = lists.submitted.is_empty();
            lists.submitted.insert(node.take().ok_or(EINVAL)?);
            Ok(first)
        })
    }

    pub(crate) fn has_pending(&self) -> bool {
        self.lists.with(|lists| !lists.submitted.is_empty())
    }

    /// Takes the oldest pending command, and marks its query as started.
    pub(crate) fn next_pending(&self) -> Option<(Id, PendingCommand)> {
        self.lists.with(|lists| {
            let mut cursor = lists.submitted.cursor_front_mut()?;
            let (&id, query) = cursor.current_mut();
            let pending = query.pending.take();
            lists.started.insert(cursor.remove_current().1);
            Some((id, pending?))
        })
    }

    /// Marks a query to complete with `error`. Returns whether the query was under way.
    pub(crate) fn abort(&self, id: Id, error: Error) -> bool {
        self.lists.with(|lists| {
            let entry = (lists.submitted.find_mut(&id)).or_else(|| lists.started.find_mut(&id));
            let Some(mut entry) = entry else {
                return false;
            };
            entry.get_mut().error = error;
            lists.aborted.insert(entry.remove_node());
            true
        })
    }

    /// Takes out a query that was aborted, with its error.
    pub(crate) fn next_aborted(&self) -> Option<(Id, QueryOwner, Error)> {
        let (id, query) = self.lists.with(|lists| {
            let found = pop(&mut lists.aborted);
            lists.count_out(found)
        })?;
        Some((id, query.owner, query.error))
    }

    /// Takes out a query that the state machine has completed, unless it was aborted meanwhile.
    pub(crate) fn complete(&self, id: Id) -> Option<QueryOwner> {
        let query = self.lists.with(|lists| {
            let found = lists.started.remove(&id);
            lists.count_out(found)
        });
        query.map(|query| query.owner)
    }

    /// Queues a local service request, and returns whether no other was queued. A closed port
    /// returns the message as the error.
    pub(crate) fn add_request(&self, message: Message) -> Result<bool, Message> {
        self.lists.with(|lists| {
            if lists.closed {
                return Err(message);
            }
            let (messages, since) = &mut lists.requests;
            let first = messages.is_empty();
            if first {
                *since = now();
            }
            messages.push(message);
            Ok(first)
        })
    }

    /// Takes all local service requests, with the arrival time of the oldest.
    pub(crate) fn take_requests(&self) -> (Messages, Instant) {
        self.lists
            .with(|lists| core::mem::take(&mut lists.requests))
    }

    pub(crate) fn has_owner(&self, id: Id) -> bool {
        self.lists.with(|lists| lists.owners.get(&id).is_some())
    }

    pub(crate) fn add_owner(&self, node: RBTreeNode<Id, Option<HandleOwner>>) {
        self.lists.with(|lists| lists.owners.insert(node));
    }

    /// Removes an owner. Returns `Some(None)` if the worker is running the owner's callback.
    pub(crate) fn remove_owner(&self, id: Id) -> Option<Option<HandleOwner>> {
        self.lists.with(|lists| lists.owners.remove(&id))
    }

    /// Passes a handle's callback to `call`, outside the lock, unless the handle has been released.
    pub(crate) fn with_callback(&self, id: Id, call: impl FnOnce(&mut HandleCallback)) {
        let mut owner = self.lists.with(|lists| lists.owners.get_mut(&id)?.take());
        if let Some(owner) = &mut owner {
            call(&mut owner.callback);
        }
        // If the handle was released meanwhile, `owner` is dropped on return, outside the lock.
        self.lists.with(|lists| {
            if let Some(slot) = lists.owners.get_mut(&id).filter(|slot| slot.is_none()) {
                *slot = owner.take();
            }
        });
    }

    /// Drops an owner after its last callback. The entry stays during the drop, so that a
    /// concurrent release waits for the destructor too.
    pub(crate) fn end_owner(&self, id: Id) {
        drop(self.lists.with(|lists| lists.owners.get_mut(&id)?.take()));
        self.remove_owner(id);
    }

    /// Notes that ib_core has reported a result for a membership.
    pub(crate) fn note_joined(&self, id: Id) {
        let node = RBTreeNode::new(id, (), NOWAIT);
        self.lists.with(|lists| match node {
            Ok(node) => _ = lists.joined.insert(node),
            Err(_) => lists.joined_any = true,
        });
    }

    /// Takes a membership that has a result. `Some(None)` means that all must be checked.
    pub(crate) fn next_joined(&self) -> Option<Option<Id>> {
        self.lists.with(|lists| match pop(&mut lists.joined) {
            Some((id, ())) => Some(Some(id)),
            None => core::mem::take(&mut lists.joined_any).then_some(None),
        })
    }

    /// Refuses all further queries.
    pub(crate) fn close(&self) {
        self.lists.with(|lists| lists.closed = true);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.lists.with(|lists| lists.closed)
    }

    /// Takes any remaining query of a closed port, with the error to complete it with.
    pub(crate) fn next_remaining(&self) -> Option<(QueryOwner, Error)> {
        let (_, query) = self.lists.with(|lists| {
            let trees = [&mut lists.aborted, &mut lists.started, &mut lists.submitted];
            let found = trees.into_iter().find_map(pop);
            lists.count_out(found)
        })?;
        Some((query.owner, query.error))
    }

    /// Returns any handle that has not been released.
    pub(crate) fn any_owner(&self) -> Option<Id> {
        (self.lists).with(|lists| lists.owners.keys().next().copied())
    }
}
