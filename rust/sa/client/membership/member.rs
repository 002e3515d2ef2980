// SPDX-License-Identifier: GPL-2.0

//! One membership: it joins, says why it cannot, makes sure that its group lasts, and joins again.

use crate::{
    client::{
        context::{Context, Waiter},
        refusal::{Finding, Inquiry},
        Action, Host, Id, JoinNews,
    },
    engine::RequestOptions,
    mad::{Method, Reply, Request},
    multicast::{Join, JoinError, Rejoin},
    record::{Mask, McMemberRecord as Group},
    time::{Instant, Jitter, Millis},
    Error, Gid,
};

#[derive(Clone, Copy, Debug)]
enum Phase {
    /// Its schedule says when to try.
    Idle,
    /// It is to ask the layer at once. The record is the group as the layer found it just before.
    Ready(Option<Group>),
    /// It waits for the layer. The flag says that the layer has misjudged the group once.
    Joining(bool),
    Refused(Inquiry),
    /// It is in the group, and is to make sure of that at this time.
    Member(Instant),
    Verifying,
}

pub(super) struct Member {
    join: Join,
    /// The subnet prefix that the source was given under.
    prefix: u64,
    rejoin: Rejoin,
    epoch: u32,
    phase: Phase,
    /// Whether the layer has a join of ours.
    attempt: bool,
    /// Whether that is to be undone before anything else.
    leaves: bool,
    news: Option<JoinNews>,
    group: Option<Result<Group, JoinError>>,
    /// What the owner has yet to hear.
    untold: Option<Result<(Group, u16), JoinError>>,
    /// The SA did not have the membership, and the layer may still answer from its record of that.
    mistaken: bool,
    /// What the layer has granted since, which the owner hears of once the SA confirms it.
    unconfirmed: Option<(Group, u16)>,
    /// The SA may have a membership that the layer does not know of, and so would not end.
    unlisted: bool,
    released: bool,
}

impl Member {
    /// With its request's time, a member learns within a minute that its group went.
    const VERIFY_PERIOD: Millis = Millis(50_000);
    const TIMEOUT: Millis = Millis(5_000);

    pub(super) fn new<H: Host>(cx: &mut Context<H>, join: &Join) -> Self {
        Self {
            join: *join,
            prefix: cx.port.base_gid.prefix,
            rejoin: Rejoin::new(Jitter::new(cx.jitter.draw())),
            epoch: cx.port.epoch,
            phase: Phase::Idle,
            attempt: false,
            leaves: false,
            news: None,
            group: None,
            untold: None,
            mistaken: false,
            unconfirmed: None,
            unlisted: false,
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
        self.released && !self.attempt && !self.unlisted
    }

    pub(super) fn hear(&mut self, news: JoinNews) {
        self.news = Some(news).filter(|_| self.attempt && !self.leaves);
    }

    /// Notes a reason to think that the group went.
    pub(super) fn doubt(&mut self) {
        if let Phase::Member(due) = &mut self.phase {
            *due = Instant(0);
        }
    }

    fn join<H: Host>(&self, cx: &Context<H>) -> Join {
        self.join.renumbered(&cx.port, self.prefix)
    }

    /// Returns the next thing to do. If there is none, it is due again at [`Self::deadline`].
    pub(super) fn poll<H: Host>(&mut self, cx: &mut Context<H>, id: Id) -> Option<Action<H>> {
        if core::mem::replace(&mut self.epoch, cx.port.epoch) != cx.port.epoch {
            self.rejoin.port_changed(cx.now);
            self.follow_prefix(cx, id);
        }
        if let Some(news) = self.news.take() {
            self.take(cx, id, news);
        }
        let ends = self.released && !self.unlisted;
        if ends {
            cx.engine.withdraw(Waiter::Membership(id));
        }
        if (core::mem::take(&mut self.leaves) || ends) && core::mem::take(&mut self.attempt) {
            return Some(Action::Leave(id));
        }
        if let Some(news) = self.untold.take().filter(|_| !self.released) {
            return Some(Action::Membership(id, news));
        }
        match self.phase {
            _ if ends => return None,
            Phase::Idle if self.rejoin.begin(cx.now) => self.phase = Phase::Ready(None),
            Phase::Ready(granted) => match self.start(cx, granted) {
                Ok((record, mask)) => return Some(Action::Join(id, record, mask)),
                Err(join_error) => self.fail(cx, id, join_error),
            },
            Phase::Member(due) if due <= cx.now => self.verify(cx, id),
            _ => return None,
        }
        Some(Action::Continue)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Idle => self.rejoin.deadline(),
            Phase::Member(due) => Some(due),
            _ => None,
        }
    }

    /// The layer knows of no event for a new prefix, and would keep the source under the old one.
    fn follow_prefix<H: Host>(&mut self, cx: &mut Context<H>, id: Id) {
        let source = self.join(cx).source_or(cx.port.base_gid);
        let moved = |group: Group| group.port_gid.prefix != source.prefix && cx.port.active;
        if self.believed().is_some_and(moved) {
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
        (self.phase, self.attempt) = (Phase::Joining(granted.is_some()), true);
        Ok((record, mask))
    }

    fn take<H: Host>(&mut self, cx: &mut Context<H>, id: Id, news: JoinNews) {
        self.unlisted = false;
        match (news, self.phase) {
            (JoinNews::Joined(group), _) => {
                if let Err(join_error) = self.enter(cx, group) {
                    self.fail(cx, id, join_error);
                }
            }
            // The layer compares rate codes as numbers, even those that the SA has just chosen.
            (JoinNews::Mismatch(group), Phase::Joining(false)) => {
                (self.phase, self.leaves) = (Phase::Ready(Some(group)), true);
            }
            (JoinNews::Mismatch(_), _) => self.fail(cx, id, JoinError::Refused),
            (JoinNews::Failed(JoinError::Refused), _) if !self.released => {
                self.leaves = true;
                self.inquire(cx, id, Inquiry::start(cx, &self.join(cx)));
            }
            (JoinNews::Failed(join_error), _) => self.fail(cx, id, join_error),
        }
    }

    /// Tells the owner of the group, if it will do.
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
        match self.mistaken {
            true => {
                (self.unconfirmed, self.phase) =
                    (Some((group, pkey_index)), Phase::Member(Instant(0)))
            }
            false => self.announce(cx, (group, pkey_index)),
        }
        Ok(())
    }

    fn announce<H: Host>(&mut self, cx: &mut Context<H>, news: (Group, u16)) {
        self.rejoin.joined();
        (self.group, self.untold, self.mistaken) = (Some(Ok(news.0)), Some(Ok(news)), false);
        self.rest(cx);
    }

    fn believed(&self) -> Option<Group> {
        (self.unconfirmed.map(|(group, _)| group)).or(self.group.and_then(Result::ok))
    }

    /// A group goes with its last full member, and its MLID can then be another group's. Nothing
    /// tells the other members, unless they subscribe.
    fn rest<H: Host>(&mut self, cx: &mut Context<H>) {
        let pause = match self.unconfirmed {
            Some(_) => Some(Self::TIMEOUT),
            None => (!self.join.join_state().keeps_group()).then_some(Self::VERIFY_PERIOD),
        };
        let due = pause.map(|pause| cx.now.after(cx.jitter.shorten(pause, 50)));
        self.phase = Phase::Member(due.unwrap_or(Instant::NEVER));
    }

    fn fail<H: Host>(&mut self, cx: &mut Context<H>, id: Id, join_error: JoinError) {
        cx.engine.withdraw(Waiter::Membership(id));
        (self.phase, self.leaves, self.unlisted) = (Phase::Idle, true, false);
        (self.group, self.news, self.unconfirmed) = (Some(Err(join_error)), None, None);
        // A group that the owner has yet to hear of is no news any more.
        self.untold = self.untold.filter(Result::is_err);
        if self.rejoin.failed(join_error, cx.now) {
            self.untold = Some(Err(join_error));
        }
    }

    fn ask<H: Host>(cx: &mut Context<H>, id: Id, request: Request) -> Result<(), Error> {
        let options = RequestOptions {
            bound: true,
            since: cx.cache.invalidations.serial(),
            ..cx.own_options(Self::TIMEOUT)
        };
        cx.ask(Waiter::Membership(id), request, options)
    }

    fn inquire<H: Host>(&mut self, cx: &mut Context<H>, id: Id, finding: Finding) {
        match finding {
            Finding::Ask(inquiry) => {
                let request = inquiry.request(cx, &self.join(cx));
                match request.map(|request| Self::ask(cx, id, request)) {
                    Some(Ok(())) => {
                        self.phase = Phase::Refused(inquiry);
                        self.unlisted = matches!(inquiry, Inquiry::Creation);
                    }
                    Some(Err(Error::NoMemory)) => self.fail(cx, id, JoinError::NoMemory),
                    _ => self.fail(cx, id, JoinError::Refused),
                }
            }
            Finding::Reason(join_error) => self.fail(cx, id, join_error),
            Finding::Joined => self.phase = Phase::Ready(None),
        }
    }

    fn verify<H: Host>(&mut self, cx: &mut Context<H>, id: Id) {
        // The SA lists a virtual function's memberships under the port that it is part of.
        let mask = Group::MGID | Group::PORT_GID.when(!cx.base_guids.is_function(&cx.port));
        let group = self.believed().unwrap_or_default();
        match Self::ask(cx, id, Request::new(Method::GET, &group, mask)) {
            Ok(()) => self.phase = Phase::Verifying,
            Err(_) => self.rest(cx),
        }
    }

    /// Takes the outcome of its own request. Returns whether that is the news that its group went.
    pub(super) fn resume<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        id: Id,
        reply: Result<Reply<'_>, Error>,
    ) -> bool {
        match self.phase {
            Phase::Refused(inquiry) => self.inquire(cx, id, inquiry.advance(&self.join(cx), reply)),
            Phase::Verifying => {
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
            Ok(group) => Some(Some(group.mlid) == self.believed().map(|group| group.mlid)),
            Err(Error::Refused(status)) if status.is_not_found() => Some(false),
            // Silence is no news of the group.
            Err(_) => None,
        };
        match (holds, self.unconfirmed) {
            (Some(true), Some(news)) => {
                self.unconfirmed = None;
                self.announce(cx, news);
            }
            (Some(true) | None, _) => self.rest(cx),
            // It backs off outside the group, so that the layer's record can go.
            (Some(false), Some(_)) => self.fail(cx, id, JoinError::Refused),
            (Some(false), None) => {
                self.mistaken = true;
                self.fail(cx, id, JoinError::Reset);
                return true;
            }
        }
        false
    }
}
