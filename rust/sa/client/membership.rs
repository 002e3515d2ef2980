// SPDX-License-Identifier: GPL-2.0

//! A port's multicast memberships, and their timers.

mod member;

use super::{
    context::Context, notices::Notices, Action, Failure, Host, Id, JoinResult, MembershipState,
};
use crate::{mad::Reply, memory::Map, multicast::Join, record::Trap, time::Instant, Error, Gid};
use member::Member;

struct MembershipEntry {
    member: Member,
    due: Instant,
    /// Whether the membership uses the subscription to trap 67 (group deleted).
    subscribes: bool,
}

pub(super) struct Memberships<H: Host> {
    by_id: H::Map<Id, MembershipEntry>,
    /// One timer for each membership.
    timers: H::Map<(Instant, Id), ()>,
    by_group: H::Map<(Gid, Id), ()>,
    /// The operator's membership of each group.
    held: H::Map<Gid, Id>,
    /// During [`Self::review_all`]: the next membership to schedule for polling.
    review: Option<Id>,
}

impl<H: Host> Default for Memberships<H> {
    fn default() -> Self {
        Self {
            by_id: Default::default(),
            timers: Default::default(),
            by_group: Default::default(),
            held: Default::default(),
            review: None,
        }
    }
}

impl<H: Host> Memberships<H> {
    pub(super) fn is_empty(&self) -> bool {
        self.by_id.key_from(&Id(0)).is_none()
    }

    pub(super) fn add(
        &mut self,
        cx: &mut Context<H>,
        notices: &mut Notices<H>,
        id: Id,
        join: &Join,
    ) -> Result<(), Failure> {
        join.validate().map_err(|_| Failure::Invalid)?;
        let entry = MembershipEntry {
            member: Member::new(cx, join),
            due: Instant(0),
            subscribes: false,
        };
        self.by_id.insert(id, entry)?;
        let indexed = (self.timers.insert((Instant(0), id), ()))
            .and_then(|()| self.by_group.insert((join.mgid(), id), ()));
        indexed.inspect_err(|_| self.remove(id))?;
        if let Some(entry) = self.by_id.get_mut(&id) {
            entry.subscribes =
                !join.join_state().keeps_group() && notices.want(Trap::GROUP_DELETED);
        }
        Ok(())
    }

    fn remove(&mut self, id: Id) {
        if let Some(entry) = self.by_id.remove(&id) {
            self.timers.remove(&(entry.due, id));
            self.by_group.remove(&(entry.member.mgid(), id));
        }
    }

    pub(super) fn hold(&mut self, id: Id) -> Result<(), Failure> {
        let mgid = self.by_id.get(&id).ok_or(Failure::NotFound)?.member.mgid();
        match self.held(mgid) {
            Some(_) => Err(Error::Duplicate.into()),
            None => Ok(self.held.insert(mgid, id)?),
        }
    }

    pub(super) fn held(&self, mgid: Gid) -> Option<Id> {
        self.held.get(&mgid).copied()
    }

    /// Marks a membership as released. It is freed once it has left the group.
    pub(super) fn release(&mut self, notices: &mut Notices<H>, id: Id) {
        let Some(entry) = self.by_id.get_mut(&id) else {
            return;
        };
        if core::mem::take(&mut entry.subscribes) {
            notices.unwant(Trap::GROUP_DELETED);
        }
        let mgid = entry.member.mgid();
        if self.held(mgid) == Some(id) {
            self.held.remove(&mgid);
        }
        self.update(id, Member::release);
    }

    fn schedule(&mut self, id: Id, due: Instant) {
        if let Some(entry) = self.by_id.get_mut(&id).filter(|entry| entry.due != due) {
            self.timers.rekey(&(entry.due, id), (due, id));
            entry.due = due;
        }
    }

    /// Changes a membership, and schedules it to be polled at once.
    fn update(&mut self, id: Id, change: impl FnOnce(&mut Member)) {
        if let Some(entry) = self.by_id.get_mut(&id) {
            change(&mut entry.member);
            self.schedule(id, Instant(0));
        }
    }

    pub(super) fn on_join_result(&mut self, id: Id, news: JoinResult) {
        self.update(id, |member| member.on_join_result(news));
    }

    pub(super) fn resume(&mut self, cx: &mut Context<H>, id: Id, reply: Result<Reply<'_>, Error>) {
        let mut gone = None;
        self.update(id, |member| {
            gone = member.resume(cx, id, reply).then(|| member.mgid())
        });
        // ib_core keeps its outdated record of the group until all local members have left, so the
        // other members must check too.
        if let Some(mgid) = gone {
            self.group_deleted(mgid);
        }
    }

    /// Schedules every membership to be polled, one per step, after a port event.
    pub(super) fn review_all(&mut self) {
        self.review = self.by_id.key_from(&Id(0));
    }

    /// Makes the members of a group that seems deleted check their membership with the SA.
    pub(super) fn group_deleted(&mut self, mgid: Gid) {
        let mut next = self.by_group.key_from(&(mgid, Id(0)));
        while let Some(key) = next.filter(|key| key.0 == mgid) {
            self.update(key.1, Member::verify_now);
            next = self.by_group.key_after(&key);
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context<H>) -> Option<Action<H>> {
        let first = self.timers.key_from(&Default::default());
        let Some((_, id)) = first.filter(|(due, _)| *due <= cx.now) else {
            if let Some(id) = self.by_id.key_from(&self.review.take()?) {
                self.review = Some(Id(id.0.wrapping_add(1)));
                self.schedule(id, Instant(0));
            }
            return Some(Action::Continue);
        };
        let member = &mut self.by_id.get_mut(&id)?.member;
        let action = member.poll(cx, id);
        if member.is_over() {
            self.remove(id);
        } else if action.is_none() {
            let due = member.deadline().unwrap_or(Instant::NEVER);
            self.schedule(id, due);
        }
        Some(action.unwrap_or(Action::Continue))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let first = self.timers.key_from(&Default::default());
        (self.review.map(|_| Instant(0))).or_else(|| first?.0.unless_never())
    }

    pub(super) fn listed_from(&self, from: Id) -> Option<(Id, MembershipState)> {
        let mut id = self.by_id.key_from(&from)?;
        while self.by_id.get(&id)?.member.is_released() {
            id = self.by_id.key_after(&id)?;
        }
        let member = &self.by_id.get(&id)?.member;
        let state = MembershipState {
            mgid: member.mgid(),
            held: self.held(member.mgid()) == Some(id),
            group: member.group(),
        };
        Some((id, state))
    }
}
