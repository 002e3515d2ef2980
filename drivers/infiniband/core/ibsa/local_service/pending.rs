// SPDX-License-Identifier: GPL-2.0

//! The kernel's queries that wait for a port.

use crate::{api::QueryId, cache::Cache};
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};
use rdma::alloc::NOWAIT;
use sa::{record::PathRecord, time::Instant};

pub(super) struct Pending {
    /// The kernel's name for it.
    pub(super) sequence: u32,
    /// The kernel has waited since this time at most.
    pub(super) since: Instant,
    /// That of its port, for the counters.
    pub(super) cache: Arc<Cache>,
    pub(super) query: Option<QueryId>,
    /// The question, until it is replaced by the answer.
    pub(super) record: PathRecord,
    pub(super) outcome: Result,
}

/// Both trees are in the order of arrival, as is the list that ib_core searches for each reply. A
/// query moves from one to the other in its node, so ending it needs no memory.
#[derive(Default)]
pub(super) struct Lists {
    waiting: RBTree<u64, Pending>,
    over: RBTree<u64, Pending>,
}

fn pop(tree: &mut RBTree<u64, Pending>) -> Option<Pending> {
    Some(tree.cursor_front_mut()?.remove_current().1.to_key_value().1)
}

impl Lists {
    pub(super) fn add(&mut self, serial: u64, pending: Pending) -> Result {
        let added = self.waiting.try_create_and_insert(serial, pending, NOWAIT);
        added.map(drop)
    }

    pub(super) fn name(&mut self, serial: u64, query: QueryId) {
        if let Some(pending) = self.waiting.get_mut(&serial) {
            pending.query = Some(query);
        }
    }

    /// Takes a query's outcome, and returns whether it is the only one that is over.
    pub(super) fn end(&mut self, serial: u64, outcome: Result<PathRecord>) -> bool {
        let Some(mut entry) = self.waiting.find_mut(&serial) else {
            return false;
        };
        let pending = entry.get_mut();
        pending.outcome = outcome.map(|path| pending.record = path);
        let first = self.over.is_empty();
        self.over.insert(entry.remove_node());
        first
    }

    pub(super) fn next_over(&mut self) -> Option<Pending> {
        pop(&mut self.over)
    }

    /// Ends the wait of every query on the port that has `cache`.
    pub(super) fn abandon(&mut self, cache: &Arc<Cache>) {
        let mut next = self.waiting.cursor_front_mut();
        while let Some(cursor) = next {
            if Arc::ptr_eq(&cursor.current().1.cache, cache) {
                let (rest, node) = cursor.remove_current();
                self.over.insert(node);
                next = rest;
            } else {
                next = cursor.move_next();
            }
        }
    }

    /// Takes out the oldest query that still waits, if it has waited for `too_long`.
    pub(super) fn take_if(&mut self, too_long: impl Fn(Instant) -> bool) -> Option<Pending> {
        let since = self.waiting.values().next()?.since;
        too_long(since).then(|| pop(&mut self.waiting))?
    }

    /// Returns since when the oldest query has gone without a reply.
    pub(super) fn oldest(&self) -> Option<Instant> {
        let first = |tree: &RBTree<u64, Pending>| tree.values().next().map(|first| first.since);
        Instant::earliest(first(&self.waiting), first(&self.over))
    }
}
