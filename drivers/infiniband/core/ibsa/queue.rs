// SPDX-License-Identifier: GPL-2.0

//! What callers have left with a port: commands for its state machine, and their callbacks.
//!
//! It can be reached from any context. A callback is never called or dropped under its lock.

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

/// What a query calls, once.
pub(crate) type Callback = KBox<dyn FnMut(rdma::Port<'_>, Result<Answer<Host>>) + Send>;

/// A command that the state machine has yet to see.
pub(crate) struct PendingCommand {
    pub(crate) command: Command<Host>,
    pub(crate) timeout: Millis,
    pub(crate) made: Instant,
}

/// Who waits for a query. The fields are dropped in this order, since even the callback's
/// destructor is the caller's code.
#[derive(Default)]
pub(crate) struct Caller {
    pub(crate) callback: Option<Callback>,
    pub(crate) _lease: Option<Lease>,
    pub(crate) _over: Option<Over>,
}

/// Opens a latch when it is dropped.
pub(crate) struct Over(pub(crate) Arc<Completion>);

impl Drop for Over {
    fn drop(&mut self) {
        self.0.open();
    }
}

impl Caller {
    pub(crate) fn complete(mut self, link: rdma::Port<'_>, answer: Result<Answer<Host>>) {
        if let Some(callback) = &mut self.callback {
            callback(link, answer);
        }
    }
}

pub(crate) struct Query {
    pending: Option<PendingCommand>,
    caller: Caller,
    /// What it ends with, if that is not left to the state machine.
    error: Error,
}

/// What a watch, a subscription or a membership calls.
pub(crate) enum Listener {
    Watch(KBox<WatchCallback>),
    Subscription(KBox<NoticeCallback>),
    Membership(KBox<GroupCallback>),
}

pub(crate) type WatchCallback = dyn FnMut(Result<&Ah<'_>>) + Send;
pub(crate) type NoticeCallback = dyn FnMut(Result<&Notice>) + Send;
pub(crate) type GroupCallback = dyn FnMut(Result<(&McMemberRecord, &Ah<'_>)>) + Send;

impl Listener {
    pub(crate) fn fail(&mut self, error: Error) {
        match self {
            Self::Watch(callback) => callback(Err(error)),
            Self::Subscription(callback) => callback(Err(error)),
            Self::Membership(callback) => callback(Err(error)),
        }
    }
}

/// The owner of a handle. The fields are dropped in this order.
pub(crate) struct HandleOwner {
    pub(crate) listener: Listener,
    pub(crate) _lease: Lease,
}

/// A query moves from tree to tree in its node, in this order, so aborting needs no memory.
#[derive(Default)]
struct Lists {
    submitted: RBTree<Id, Query>,
    started: RBTree<Id, Query>,
    aborted: RBTree<Id, Query>,
    /// How many queries are in any of them.
    waiting: u32,
    /// An owner is taken out while the worker calls it.
    owners: RBTree<Id, Option<HandleOwner>>,
    /// The memberships of which ib_core has news, and whether others may have too.
    joined: RBTree<Id, ()>,
    joined_any: bool,
    /// Requests of the local service, and when the first of them came.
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
pub(crate) struct Queue {
    #[pin]
    lists: IrqLock<Lists>,
}

impl Queue {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { lists <- new_irq_lock!(Lists::default()) })
    }

    /// Returns how many queries were accepted and are not over.
    pub(crate) fn waiting(&self) -> u32 {
        self.lists.with(|lists| lists.waiting)
    }

    /// Returns whether a query is under way.
    pub(crate) fn has(&self, id: Id) -> bool {
        self.lists.with(|lists| lists.has(id))
    }

    /// Accepts a query if `admits` that many waiting, and returns whether its order is the only
    /// one.
    pub(crate) fn accept(
        &self,
        (id, pending, caller): (Id, PendingCommand, Caller),
        flags: Flags,
        admits: impl FnOnce(u32) -> Result,
    ) -> Result<bool> {
        let query = Query {
            pending: Some(pending),
            caller,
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

    /// Takes the oldest order.
    pub(crate) fn next_pending(&self) -> Option<(Id, PendingCommand)> {
        self.lists.with(|lists| {
            let mut cursor = lists.submitted.cursor_front_mut()?;
            let (&id, query) = cursor.current_mut();
            let pending = query.pending.take();
            lists.started.insert(cursor.remove_current().1);
            Some((id, pending?))
        })
    }

    /// Has a query end with `error`, and returns whether it was under way.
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
    pub(crate) fn next_aborted(&self) -> Option<(Id, Caller, Error)> {
        let (id, query) = self.lists.with(|lists| {
            let found = pop(&mut lists.aborted);
            lists.count_out(found)
        })?;
        Some((id, query.caller, query.error))
    }

    /// Takes out a query that the state machine has completed, unless it was aborted meanwhile.
    pub(crate) fn complete(&self, id: Id) -> Option<Caller> {
        let query = self.lists.with(|lists| {
            let found = lists.started.remove(&id);
            lists.count_out(found)
        });
        query.map(|query| query.caller)
    }

    /// Accepts a request of the local service, and returns whether it is the only one. A port that
    /// is closed gives it back.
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

    /// Takes out all requests of the local service, with the time at which the first came.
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

    /// Removes an owner. The inner value is none while the worker calls it.
    pub(crate) fn remove_owner(&self, id: Id) -> Option<Option<HandleOwner>> {
        self.lists.with(|lists| lists.owners.remove(&id))
    }

    /// Lends the listener of a handle to `call`, unless it has been released.
    pub(crate) fn tell(&self, id: Id, call: impl FnOnce(&mut Listener)) {
        let mut owner = self.lists.with(|lists| lists.owners.get_mut(&id)?.take());
        if let Some(owner) = &mut owner {
            call(&mut owner.listener);
        }
        // If it was released meanwhile, it is dropped here.
        self.lists.with(|lists| {
            if let Some(slot) = lists.owners.get_mut(&id).filter(|slot| slot.is_none()) {
                *slot = owner.take();
            }
        });
    }

    /// Drops an owner after its last callback. Releasing the handle waits for that too.
    pub(crate) fn end_owner(&self, id: Id) {
        drop(self.lists.with(|lists| lists.owners.get_mut(&id)?.take()));
        self.remove_owner(id);
    }

    /// Notes that ib_core has news of a membership.
    pub(crate) fn note_joined(&self, id: Id) {
        let node = RBTreeNode::new(id, (), NOWAIT);
        self.lists.with(|lists| match node {
            Ok(node) => _ = lists.joined.insert(node),
            Err(_) => lists.joined_any = true,
        });
    }

    /// Returns a membership with news. The inner value is none if any may have some.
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

    /// Takes out any query, with the error that it ends with on a port that is closed.
    pub(crate) fn next_left(&self) -> Option<(Caller, Error)> {
        let (_, query) = self.lists.with(|lists| {
            let trees = [&mut lists.aborted, &mut lists.started, &mut lists.submitted];
            let found = trees.into_iter().find_map(pop);
            lists.count_out(found)
        })?;
        Some((query.caller, query.error))
    }

    /// Returns any handle that has not been released.
    pub(crate) fn any_owner(&self) -> Option<Id> {
        (self.lists).with(|lists| lists.owners.keys().next().copied())
    }
}
