// SPDX-License-Identifier: GPL-2.0

//! The state machine of one membership: join, diagnose a refusal, verify the group, and rejoin.
//!
//! Joins go through ib_core's multicast layer (`ib_sa_join_multicast()`), called ib_core below.

use crate::{
    client::{
        context::{Context, WaiterKey},
        refusal::{Diagnosis, RefusalCheck},
        Action, Host, Id, JoinResult,
    },
    engine::RequestOptions,
    mad::{Method, Reply, Request},
    multicast::{Join, JoinError, Rejoin},
    record::{Mask, McMemberRecord as Group},
    time::{Instant, Jitter, Millis},
    Error, Gid,
};

#[derive(Clone, Copy, Debug)]
enum MemberPhase {
    /// Not a member. [`Rejoin`] says when to try.
    Idle,
    /// Join through ib_core at once. The field holds the group's record if ib_core has just
    /// reported a mismatch.
    Ready(Option<Group>),
    /// Waiting for ib_core's callback. True if ib_core has already reported one mismatch.
    Joining(bool),
    /// The join was refused, and this check for the cause is outstanding.
    Refused(RefusalCheck),
    /// The port is a member. The field says when to verify the membership with the SA.
    Member(Instant),
    Verifying,
}

pub(super) struct Member {
    join: Join,
    /// The subnet prefix when the join was requested.
    prefix: u64,
    rejoin: Rejoin,
    epoch: u32,
    phase: MemberPhase,
    /// Whether ib_core holds a join for this membership.
    has_join: bool,
    /// Whether to undo that join before anything else.
    must_leave: bool,
    news: Option<JoinResult>,
    group: Option<Result<Group, JoinError>>,
    /// The result that the owner has yet to be told.
    unreported: Option<Result<(Group, u16), JoinError>>,
    /// The SA had lost the membership, and ib_core may still grant joins from its old record.
    record_is_suspect: bool,
    /// A join that ib_core granted from a suspect record. The owner is told once the SA confirms
    /// the membership.
    unconfirmed: Option<(Group, u16)>,
    /// [`RefusalCheck::Creation`] has sent a join directly to the SA. That join may have created a
    /// membership that ib_core does not know of, and so would never leave.
    joined_directly: bool,
    released: bool,
}

impl Member {
    /// This period plus [`Self::TIMEOUT`] is under a minute, so a member notices a deleted group
    /// within a minute.
    const VERIFY_PERIOD: Millis = Millis(50_000);
    const TIMEOUT: Millis = Millis(5_000);

    pub(super) fn new<H: Host>(cx: &mut Context<H>, join: &Join) -> Self {
        Self {
            join: *join,
            prefix: cx.port.base_gid.prefix,
            rejoin: Rejoin::new(Jitter::new(cx.jitter.draw())),
            epoch: cx.port.epoch,
            phase: MemberPhase::Idle,
            has_join: false,
            must_leave: false,
            news: None,
            group: None,
            unreported: None,
            record_is_suspect: false,
            unconfirmed: None,
            joined_directly: false,
            released: false,
        }
    }

    pub(super) fn mgid(&self) -> Gid {
        self.join.mgid()
    }

    pub(super) fn group(&self) -> Option<Result<Group, JoinError>> {
        self.group
    }

    pub(super) fn release(&mut self) {
        self.released = true;
    }

    pub(super) fn is_released(&self) -> bool {
        self.released
    }

    pub(super) fn is_over(&self) -> bool {
        self.released && !self.has_join && !self.joined_directly
    }

    pub(super) fn on_join_result(&mut self, news: JoinResult) {
        self.news = Some(news).filter(|_| self.has_join && !self.must_leave);
    }

    /// Makes the verification due now, because the group may have been deleted.
    pub(super) fn verify_now(&mut self) {
        if let MemberPhase::Member(due) = &mut self.phase {
            *due = Instant(0);
        }
    }

    fn join<H: Host>(&self, cx: &Context<H>) -> Join {
        self.join.renumbered(&cx.port, self.prefix)
    }

    /// Returns the next action. If there is none, poll again at [`Self::deadline`].
    pub(super) fn poll<H: Host>(&mut self, cx: &mut Context<H>, id: Id) -> Option<Action<H>> {
        if core::mem::replace(&mut self.epoch, cx.port.epoch) != cx.port.epoch {
            self.rejoin.port_changed(cx.now);
            self.follow_prefix(cx, id);
        }
        if let Some(news) = self.news.take() {
            self.apply_join_result(cx, id, news);
        }
        let ends = self.released && !self.joined_directly;
        if ends {
            cx.engine.withdraw(WaiterKey::Membership(id));
        }
        if (core::mem::take(&mut self.must_leave) || ends) && core::mem::take(&mut self.has_join) {
            return Some(Action::Leave(id));
        }
        if let Some(news) = self.unreported.take().filter(|_| !self.released) {
            return Some(Action::Membership(id, news));
        }
        match self.phase {
            _ if ends => return None,
            MemberPhase::Idle if self.rejoin.begin(cx.now) => self.phase = MemberPhase::Ready(None),
            MemberPhase::Ready(granted) => match self.start(cx, granted) {
                Ok((record, mask)) => return Some(Action::Join(id, record, mask)),
                Err(join_error) => self.fail(cx, id, join_error),
            },
            MemberPhase::Member(due) if due <= cx.now => self.verify(cx, id),
            _ => return None,
        }
        Some(Action::Continue)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase {
            MemberPhase::Idle => self.rejoin.deadline(),
            MemberPhase::Member(due) => Some(due),
            _ => None,
        }
    }

    /// Rejoins after a change of subnet prefix. ib_core has no event for a prefix change, and would
    /// keep the old PortGID.
    fn follow_prefix<H: Host>(&mut self, cx: &mut Context<H>, id: Id) {
        let source = self.join(cx).source_or(cx.port.base_gid);
        let moved = |group: Group| group.port_gid.prefix != source.prefix && cx.port.active;
        if self.current_group().is_some_and(moved) {
            self.fail(cx, id, JoinError::Reset);
        }
    }

    fn start<H: Host>(
        &mut self,
        cx: &Context<H>,
        granted: Option<Group>,
    ) -> Result<(Group, Mask), JoinError> {
        cx.port.sa().map_err(|_| JoinError::PortDown)?;
        let known = granted.or_else(|| cx.host.known_group(self.mgid()));
        let (record, mask) = self.join(cx).request(cx.port.base_gid, known.as_ref())?;
        if !cx.host.has_gid(record.port_gid) {
            return Err(JoinError::UnknownSource);
        }
        self.phase = MemberPhase::Joining(granted.is_some());
        self.has_join = true;
        Ok((record, mask))
    }

    fn apply_join_result<H: Host>(&mut self, cx: &mut Context<H>, id: Id, news: JoinResult) {
        self.joined_directly = false;
        match (news, self.phase) {
            (JoinResult::Joined(group), _) => {
                if let Err(join_error) = self.enter(cx, group) {
                    self.fail(cx, id, join_error);
                }
            }
            // ib_core compares rate codes as numbers, even a rate that the SA has just chosen. Join
            // again with the group's own values.
            (JoinResult::Mismatch(group), MemberPhase::Joining(false)) => {
                self.phase = MemberPhase::Ready(Some(group));
                self.must_leave = true;
            }
            (JoinResult::Mismatch(_), _) => self.fail(cx, id, JoinError::Refused),
            (JoinResult::Failed(JoinError::Refused), _) if !self.released => {
                self.must_leave = true;
                self.diagnose(cx, id, RefusalCheck::start(cx, &self.join(cx)));
            }
            (JoinResult::Failed(join_error), _) => self.fail(cx, id, join_error),
        }
    }

    /// Checks a group that ib_core has joined, and tells the owner if it meets the request.
    fn enter<H: Host>(&mut self, cx: &mut Context<H>, group: Group) -> Result<(), JoinError> {
        let join = self.join(cx);
        join.accepts(&group)?;
        if group.port_gid.guid != join.source_or(cx.port.base_gid).guid {
            return Err(JoinError::SourceInUse);
        }
        let pkey_index = (cx.host.pkey_index(group.pkey)).ok_or(JoinError::WrongPartition)?;
        if !cx.host.has_gid(group.port_gid) {
            return Err(JoinError::UnknownSource);
        }
        match self.record_is_suspect {
            true => {
                self.unconfirmed = Some((group, pkey_index));
                self.phase = MemberPhase::Member(Instant(0));
            }
            false => self.announce(cx, (group, pkey_index)),
        }
        Ok(())
    }

    fn announce<H: Host>(&mut self, cx: &mut Context<H>, news: (Group, u16)) {
        self.rejoin.joined();
        self.group = Some(Ok(news.0));
        self.unreported = Some(Ok(news));
        self.record_is_suspect = false;
        self.schedule_verify(cx);
    }

    fn current_group(&self) -> Option<Group> {
        (self.unconfirmed.map(|(group, _)| group)).or(self.group.and_then(Result::ok))
    }

    /// Schedules the next verification. A group is deleted with its last full member, and its MLID
    /// can then be reused. The other members are not told, unless they subscribe to trap 67.
    fn schedule_verify<H: Host>(&mut self, cx: &mut Context<H>) {
        let pause = match self.unconfirmed {
            Some(_) => Some(Self::TIMEOUT),
            None => (!self.join.join_state().keeps_group()).then_some(Self::VERIFY_PERIOD),
        };
        let due = pause.map(|pause| cx.now.after(cx.jitter.shorten(pause, 50)));
        self.phase = MemberPhase::Member(due.unwrap_or(Instant::NEVER));
    }

    fn fail<H: Host>(&mut self, cx: &mut Context<H>, id: Id, join_error: JoinError) {
        cx.engine.withdraw(WaiterKey::Membership(id));
        self.phase = MemberPhase::Idle;
        self.must_leave = true;
        self.joined_directly = false;
        self.group = Some(Err(join_error));
        self.news = None;
        self.unconfirmed = None;
        // Drop a success that the owner has not been told yet.
        self.unreported = self.unreported.filter(Result::is_err);
        if self.rejoin.failed(join_error, cx.now) {
            self.unreported = Some(Err(join_error));
        }
    }

    fn ask<H: Host>(cx: &mut Context<H>, id: Id, request: Request) -> Result<(), Error> {
        let options = RequestOptions {
            bound: true,
            since: cx.cache.invalidations.serial(),
            ..cx.own_options(Self::TIMEOUT)
        };
        cx.ask(WaiterKey::Membership(id), request, options)
    }

    fn diagnose<H: Host>(&mut self, cx: &mut Context<H>, id: Id, diagnosis: Diagnosis) {
        match diagnosis {
            Diagnosis::Ask(check) => {
                let request = check.request(cx, &self.join(cx));
                match request.map(|request| Self::ask(cx, id, request)) {
                    Some(Ok(())) => {
                        self.phase = MemberPhase::Refused(check);
                        self.joined_directly = matches!(check, RefusalCheck::Creation);
                    }
                    Some(Err(Error::NoMemory)) => self.fail(cx, id, JoinError::NoMemory),
                    _ => self.fail(cx, id, JoinError::Refused),
                }
            }
            Diagnosis::Reason(join_error) => self.fail(cx, id, join_error),
            Diagnosis::Joined => self.phase = MemberPhase::Ready(None),
        }
    }

    fn verify<H: Host>(&mut self, cx: &mut Context<H>, id: Id) {
        // The SA lists a virtual function's memberships under the physical port's GID.
        let mask = Group::MGID | Group::PORT_GID.when(!cx.base_guids.is_virtual_function(&cx.port));
        let group = self.current_group().unwrap_or_default();
        match Self::ask(cx, id, Request::new(Method::GET, &group, mask)) {
            Ok(()) => self.phase = MemberPhase::Verifying,
            Err(_) => self.schedule_verify(cx),
        }
    }

    /// Handles the outcome of the membership's own request. Returns whether the group turned out to
    /// be gone.
    pub(super) fn resume<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        id: Id,
        reply: Result<Reply<'_>, Error>,
    ) -> bool {
        match self.phase {
            MemberPhase::Refused(check) => {
                self.diagnose(cx, id, check.advance(&self.join(cx), reply))
            }
            MemberPhase::Verifying => {
                return self.verified(cx, id, reply.and_then(|reply| reply.record()))
            }
            _ => {}
        }
        false
    }

    fn verified<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        id: Id,
        found: Result<Group, Error>,
    ) -> bool {
        let holds = match found {
            Ok(group) => Some(Some(group.mlid) == self.current_group().map(|group| group.mlid)),
            Err(Error::Refused(status)) if status.is_not_found() => Some(false),
            // A timeout says nothing about the group.
            Err(_) => None,
        };
        match (holds, self.unconfirmed) {
            (Some(true), Some(news)) => {
                self.unconfirmed = None;
                self.announce(cx, news);
            }
            (Some(true) | None, _) => self.schedule_verify(cx),
            // Leave and back off, so that ib_core can drop its old record.
            (Some(false), Some(_)) => self.fail(cx, id, JoinError::Refused),
            (Some(false), None) => {
                self.record_is_suspect = true;
                self.fail(cx, id, JoinError::Reset);
                return true;
            }
        }
        false
    }
}
