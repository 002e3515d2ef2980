// SPDX-License-Identifier: GPL-2.0

//! What lasts until its owner releases it: watches, subscriptions and memberships.

mod membership;
mod subscription;
mod watch;

use crate::{
    memory::now,
    port::{Local, Port, Sa},
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, Mutex,
    },
};
use rdma::{alloc::NOIO, worker::yield_now};
use sa::{
    record::{McMemberRecord, Notice, Trap},
    time::{Instant, Millis},
    Gid,
};

/// Something with a callback that the worker attends to.
///
/// Each method calls it at most once, since it may release its own handle.
trait Standing: Send {
    /// Catches up with whatever changed, and returns when to look again.
    fn review(&mut self, _at: Local<'_, '_>, _label: &mut Label) -> Option<Instant> {
        None
    }

    /// Takes a notice, or the news that some were lost.
    fn hear(&mut self, _notice: Result<&Notice>) {}

    /// Tells the owner that the adapter is going away.
    fn end(&mut self);
}

/// What others may know of a [`Standing`] while the worker has it.
#[derive(Clone, Copy)]
pub(crate) enum Label {
    Watch,
    Subscription(Trap),
    Membership {
        mgid: Gid,
        state: Result<McMemberRecord>,
    },
}

struct Entry {
    /// The worker takes it out for a visit, so that no callback runs under the roster's lock.
    standing: Option<KBox<dyn Standing>>,
    label: Label,
    /// Whether the port keeps it for an operator, and no handle does.
    held: bool,
}

#[derive(Default)]
struct Entries {
    by_key: RBTree<u64, Entry>,
    last_key: u64,
    /// When some entry wants to be reviewed.
    due: Option<Instant>,
    /// Reviews are spaced, so that many entries cannot keep the worker from its queries.
    not_before: Instant,
    closed: bool,
}

#[pin_data]
pub(crate) struct Roster {
    #[pin]
    entries: Mutex<Entries>,
    stirred: Atomic<bool>,
}

impl Roster {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { entries <- new_mutex!(Entries::default()), stirred: Atomic::new(false) })
    }

    /// Returns the first entry from `key` on: its key, its label and whether the port holds it.
    pub(crate) fn first_from(&self, key: u64) -> Option<(u64, Label, bool)> {
        let entries = self.entries.lock();
        let cursor = entries.by_key.cursor_lower_bound(&key)?;
        let (key, entry) = cursor.current();
        Some((*key, entry.label, entry.held))
    }

    /// Visits each entry that exists now, and returns how many.
    fn visit(&self, mut visit: impl FnMut(&mut dyn Standing, &mut Label)) -> u32 {
        let (mut next, mut count, last) = (0, 0u32, self.entries.lock().last_key);
        while let Some((key, mut label, _)) = self.first_from(next).filter(|(key, ..)| *key <= last)
        {
            (next, count) = (key.saturating_add(1), count.saturating_add(1));
            let mut taken = self
                .entries
                .lock()
                .by_key
                .get_mut(&key)
                .and_then(|entry| entry.standing.take());
            taken
                .iter_mut()
                .for_each(|standing| visit(&mut **standing, &mut label));
            if let Some(entry) = self.entries.lock().by_key.get_mut(&key) {
                (entry.standing, entry.label) = (taken.take(), label);
            }
            yield_now();
        }
        count
    }

    pub(crate) fn announce(&self, notice: Result<&Notice>) {
        self.visit(|standing, _| standing.hear(notice));
    }

    pub(crate) fn close(&self) {
        self.entries.lock().closed = true;
        self.visit(|standing, _| standing.end());
        let entries = core::mem::take(&mut self.entries.lock().by_key);
        drop(entries);
    }
}

impl Port {
    /// Has the worker review the roster, from any context.
    pub(crate) fn stir(&self) {
        if !self.roster.stirred.xchg(true, Full) && !self.worker.is_current() {
            self.worker.wake();
        }
    }

    /// Ends an entry. Its callback does not run after this returns.
    fn release(&self, key: u64) {
        let entry = self.roster.entries.lock().by_key.remove(&key);
        if let Some(Entry {
            label: Label::Subscription(trap),
            ..
        }) = entry
        {
            self.chores.lock().subscriptions.remove(trap);
            self.worker.wake();
        }
        drop(entry);
        self.worker.flush();
    }
}

impl Local<'_, '_> {
    /// Reviews the roster if it is time, and returns when that is next.
    pub(crate) fn review_roster(&self) -> Option<Instant> {
        let roster = &self.port.roster;
        let wanted = |entries: &Entries| {
            let due = if roster.stirred.load(Relaxed) {
                Some(Instant(0))
            } else {
                entries.due
            };
            due.map(|due| due.max(entries.not_before))
        };
        let due = wanted(&roster.entries.lock())?;
        if due > now() {
            return Some(due);
        }
        roster.stirred.xchg(false, Full);
        let mut due = None;
        let count = roster
            .visit(|standing, label| due = Instant::earliest(due, standing.review(*self, label)));
        let mut entries = roster.entries.lock();
        (entries.due, entries.not_before) = (due, now().after(Millis(count / 16)));
        wanted(&entries)
    }
}

/// A watch, a subscription or a membership. It may outlive its adapter.
///
/// Dropping it ends that, and sleeps until its callback is not running. A callback may drop the
/// handles of its own port.
#[must_use]
pub struct Handle {
    port: Arc<Port>,
    key: Option<u64>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.key.inspect(|&key| self.port.release(key));
    }
}

impl Sa<'_> {
    fn enrol(&self, standing: KBox<dyn Standing>, label: Label) -> Result<Handle> {
        let node = RBTreeNodeReservation::new(NOIO)?;
        let mut entries = self.port.roster.entries.lock();
        if entries.closed {
            return Err(ENODEV);
        }
        let key = entries.last_key.wrapping_add(1);
        entries.last_key = key;
        entries.by_key.insert(node.into_node(
            key,
            Entry {
                standing: Some(standing),
                label,
                held: false,
            },
        ));
        drop(entries);
        self.port.stir();
        Ok(Handle {
            port: self.port.clone(),
            key: Some(key),
        })
    }
}
