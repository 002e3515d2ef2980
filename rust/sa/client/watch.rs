// SPDX-License-Identifier: GPL-2.0

//! Watches: destinations that are kept resolved, with a callback for each change.

use super::{
    context::Context, queries::Queries, Action, Answer, Command, Failure, Host, Id, Purpose,
};
use crate::{
    cache::{
        Address, Confirmer, Destination, EndGuids, EntryAge, Freshness, Known, MaxAge, Name,
        Resolution,
    },
    engine::SaState,
    memory::Map,
    poll::Poll,
    time::{Instant, Millis},
    Error,
};

/// A path and when it was confirmed, or why there is none.
type Resolved = Result<(Resolution, EntryAge), Failure>;

/// When a watch next needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum WatchDue {
    At(Instant),
    /// The watch needs a query, and has waited for a free query slot since this time.
    Queued(Instant),
    /// The watch has a query in progress, with the watch's own ID.
    Asking,
}

struct Watch {
    destination: Destination,
    /// The subnet prefix when the watch was added.
    prefix: u64,
    due: WatchDue,
    /// The watch's keys in `by_name`: the requested address, and its path's DLID and GUID.
    names: [Name; 3],
    failures: u32,
    /// The last path, unless it was invalidated. Kept here since the cache may have no room for it.
    last: Option<(Resolution, EntryAge)>,
    /// What the owner was last told.
    reported: Option<Result<(Resolution, u16), Failure>>,
}

impl Watch {
    /// Returns the watch's answer from the cache or from `last`, with its freshness.
    fn known<H: Host>(&self, cx: &Context<H>, max_age: MaxAge) -> Option<(Resolved, Freshness)> {
        let destination = self.destination.renumbered(&cx.port, self.prefix);
        let key = destination.key(cx.port.base_gid)?;
        if let Some((entry, freshness)) = cx.find_path(&key, max_age) {
            let stale = freshness == Freshness::Stale;
            let base_guids = EndGuids {
                near: cx.base_guids.own(),
                far: entry.base_guid,
            };
            let found = (entry.answer_to(&key))
                .map(|path| destination.resolve(path, base_guids, &cx.port, stale, || true));
            let found = found.transpose()?.map_err(Failure::from);
            return Some((found.map(|found| (found, entry.stamp)), freshness));
        }
        let (last, stamp) = self.last?;
        let freshness = stamp.freshness(&cx.view(), true);
        let stale = freshness == Freshness::Stale;
        let serves = match freshness {
            Freshness::Fresh | Freshness::Aging => true,
            Freshness::Stale => max_age == MaxAge::Stale,
            Freshness::Expired | Freshness::Dead => false,
        };
        serves.then_some((Ok((Resolution { stale, ..last }, stamp)), freshness))
    }

    /// Returns whether there is a path to probe, whose peer did not ignore the last probe.
    fn has_peer<H: Host>(&self, cx: &Context<H>) -> bool {
        let destination = self.destination.renumbered(&cx.port, self.prefix);
        let known = destination
            .key(cx.port.base_gid)
            .map(|asked| cx.known(&asked));
        matches!(known, Some(Known::Path(candidate)) if !cx.probes.was_silent(&candidate.path))
    }
}

pub(super) struct Watches<H: Host> {
    by_id: H::Map<Id, Watch>,
    /// One timer for each watch.
    timers: H::Map<(WatchDue, Id), ()>,
    /// Finds watches by name. Each watch has three keys, one for each element of [`Watch::names`].
    by_name: H::Map<(Name, Id, u8), ()>,
    /// During [`Self::review_all`]: the next watch to schedule for a check.
    review: Option<Id>,
    /// How many watches have a query in progress.
    asking: u32,
    /// Because the SA was silent, a watch has backed off or has had its path confirmed by a probe
    /// alone.
    missed_sa: bool,
    /// The last query of any watch found the SA unreachable, and the SA has not answered since.
    timed_out: bool,
    /// The trust generation in which all watches were last reviewed.
    trust: u8,
}

impl<H: Host> Default for Watches<H> {
    fn default() -> Self {
        Self {
            by_id: Default::default(),
            timers: Default::default(),
            by_name: Default::default(),
            review: None,
            asking: 0,
            missed_sa: false,
            timed_out: false,
            trust: 0,
        }
    }
}

impl<H: Host> Watches<H> {
    /// How many watches may have a query at once. The others wait with no timeout running, so that
    /// no number of watches can fill a queue or time out in it.
    const ASKING: u32 = 128;
    /// While the SA answers others, the owner is told of a timeout only after this many in a row.
    const TIMEOUTS: u32 = 3;
    /// While the SA is silent, how often a watch that could probe its peer tries for a query slot.
    const PEER_TURN: Millis = Millis(1_000);

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.key_from(&Id(0)).is_none()
    }

    pub(super) fn add(
        &mut self,
        cx: &mut Context<H>,
        id: Id,
        destination: &Destination,
    ) -> Result<(), Failure> {
        if !destination.is_valid() {
            return Err(Failure::Invalid);
        }
        let name = match destination.address {
            Address::Gid(gid) => gid.guid.into(),
            Address::Lid(lid) => lid.into(),
        };
        let watch = Watch {
            destination: *destination,
            prefix: cx.port.base_gid.prefix,
            due: WatchDue::At(Instant(0)),
            names: [name; 3],
            failures: 0,
            last: None,
            reported: None,
        };
        self.by_id.insert(id, watch)?;
        let indexed = (self.timers.insert((WatchDue::At(Instant(0)), id), ()))
            .and_then(|()| (0..3).try_for_each(|at| self.by_name.insert((name, id, at), ())));
        Ok(indexed.inspect_err(|_| _ = self.unindex(id))?)
    }

    fn unindex(&mut self, id: Id) -> Option<Watch> {
        let watch = self.by_id.remove(&id)?;
        self.timers.remove(&(watch.due, id));
        for (at, name) in (0..).zip(watch.names) {
            self.by_name.remove(&(name, id, at));
        }
        Some(watch)
    }

    pub(super) fn remove(&mut self, cx: &mut Context<H>, queries: &mut Queries<H>, id: Id) {
        if self
            .unindex(id)
            .is_some_and(|watch| watch.due == WatchDue::Asking)
        {
            self.asking = self.asking.saturating_sub(1);
            queries.remove(cx, id);
        }
    }

    fn schedule(&mut self, id: Id, due: WatchDue) {
        if let Some(watch) = self.by_id.get_mut(&id).filter(|watch| watch.due != due) {
            self.timers.rekey(&(watch.due, id), (due, id));
            watch.due = due;
        }
    }

    /// Schedules a watch to be checked at once, unless it has a query or is queued for one. A query
    /// revalidates its own answer.
    fn hasten(&mut self, id: Id) {
        if let Some(watch) = self.by_id.get_mut(&id) {
            watch.failures = 0;
            if matches!(watch.due, WatchDue::At(_)) {
                self.schedule(id, WatchDue::At(Instant(0)));
            }
        }
    }

    /// Schedules every watch to be checked, one per step.
    pub(super) fn review_all(&mut self) {
        self.review = self.by_id.key_from(&Id(0));
    }

    /// Invalidates the first watch whose key in `by_name` is at or after `from`, unless the name in
    /// that key sorts after `last`. Returns where to continue.
    pub(super) fn outdate_next(&mut self, from: (Name, Id), last: Name) -> Option<(Name, Id)> {
        let (name, id, _) = self.by_name.key_from(&(from.0, from.1, 0))?;
        let watch = self.by_id.get_mut(&id).filter(|_| name <= last)?;
        watch.last = None;
        self.hasten(id);
        Some((name, Id(id.0.wrapping_add(1))))
    }

    /// Returns a queued watch if a query slot is free, or if the SA is silent and waiting is
    /// futile.
    fn next_queued(&self, cx: &Context<H>) -> Option<Id> {
        let (due, id) = self
            .timers
            .key_from(&(WatchDue::Queued(Instant(0)), Id(0)))?;
        let turn = self.asking < Self::ASKING || cx.engine.sa_state() == SaState::Silent;
        (turn && due != WatchDue::Asking).then_some(id)
    }

    fn sa_is_back(&self, cx: &Context<H>) -> bool {
        self.missed_sa && cx.engine.sa_state() == SaState::Answering && !cx.cache.trust.sa_is_missed
    }

    fn is_distrusted(&self, cx: &Context<H>) -> bool {
        self.trust != cx.cache.trust.generation
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<H>,
        queries: &mut Queries<H>,
    ) -> Option<Action<H>> {
        if self.sa_is_back(cx) {
            self.missed_sa = false;
            self.timed_out = false;
            self.review_all();
        }
        if self.is_distrusted(cx) {
            self.trust = cx.cache.trust.generation;
            self.review_all();
            return Some(Action::Continue);
        }
        let first = self.timers.key_from(&(WatchDue::At(Instant(0)), Id(0)));
        let due = first.filter(|(due, _)| *due <= WatchDue::At(cx.now));
        if let Some(id) = self.next_queued(cx).or(due.map(|(_, id)| id)) {
            return Some(self.check(cx, queries, id).unwrap_or(Action::Continue));
        }
        let from = self.review.take()?;
        if let Some(id) = self.by_id.key_from(&from) {
            self.review = Some(Id(id.0.wrapping_add(1)));
            self.hasten(id);
        }
        Some(Action::Continue)
    }

    /// Updates a watch from the cache, or starts or queues its query.
    fn check(
        &mut self,
        cx: &mut Context<H>,
        queries: &mut Queries<H>,
        id: Id,
    ) -> Option<Action<H>> {
        let watch = self.by_id.get_mut(&id)?;
        if !cx.port.active {
            return self.finish(cx, id, Err(Error::PortDown.into()));
        }
        // The watch was added before the port had a subnet prefix.
        if watch.prefix == 0 {
            watch.prefix = cx.port.base_gid.prefix;
        }
        if let Some((known, Freshness::Fresh)) = watch.known(cx, MaxAge::Fresh) {
            return self.finish(cx, id, known);
        }
        let silent = cx.engine.sa_state() == SaState::Silent;
        let has_peer = silent && watch.has_peer(cx);
        let stale = (silent && !has_peer).then(|| watch.known(cx, MaxAge::Stale));
        let stale = stale.flatten().map(|(known, _)| known);
        if self.asking >= Self::ASKING {
            if has_peer {
                self.schedule(id, WatchDue::At(cx.now.after(Self::PEER_TURN)));
                return None;
            }
            if silent {
                // This watch has sent nothing, so report a timeout only once another watch's query
                // has timed out.
                let is_news = stale.is_some() || self.timed_out;
                let result = stale.unwrap_or(Err(Error::TimedOut.into()));
                self.schedule_next(cx, id, &result);
                return is_news.then(|| self.report(cx, id, result))?;
            }
            self.schedule(id, WatchDue::Queued(cx.now));
            return None;
        }
        let destination = watch.destination.renumbered(&cx.port, watch.prefix);
        let command = Command::Resolve(destination, Purpose::Renewal);
        if let Err(error) = queries.submit(cx, id, command, Command::<H>::UNWAITED, cx.now) {
            return self.finish(cx, id, Err(error.into()));
        }
        self.asking = self.asking.saturating_add(1);
        self.schedule(id, WatchDue::Asking);
        self.report(cx, id, stale?)
    }

    /// Handles the completion of a watch's own query. Other actions pass through.
    pub(super) fn intercept(&mut self, cx: &mut Context<H>, action: Action<H>) -> Action<H> {
        let (id, answer) = match action {
            Action::Complete(id, answer) if self.by_id.get(&id).is_some() => (id, answer),
            other => return other,
        };
        self.asking = self.asking.saturating_sub(1);
        self.timed_out = matches!(answer, Err(Failure::Sa(error)) if error.is_silence());
        let result = match answer {
            Ok(Answer::Resolved(resolution, stamp)) => Ok((resolution, stamp)),
            Ok(_) => Err(Error::Malformed.into()),
            Err(failure @ Failure::Sa(error)) if error.is_silence() => {
                let known = (self.by_id.get(&id)).and_then(|own| own.known(cx, MaxAge::Stale));
                known.map_or(Err(failure), |(known, _)| known)
            }
            Err(failure) => Err(failure),
        };
        self.finish(cx, id, result).unwrap_or(Action::Continue)
    }

    /// Schedules the watch's next check after `result`. Returns its count of consecutive failures.
    fn schedule_next(&mut self, cx: &mut Context<H>, id: Id, result: &Resolved) -> Option<u32> {
        let watch = self.by_id.get_mut(&id)?;
        let good = result.is_ok_and(|(resolution, _)| !resolution.stale);
        let pause = match good {
            // Check often enough to renew the entry before it goes stale, and to notice a change
            // that another query has cached.
            true => cx.config.lifetimes.path.percent(6).max(Poll::SHORTEST),
            false => Poll::SHORTEST.doubled(watch.failures, Poll::LONGEST),
        };
        watch.failures = match good {
            true => 0,
            false => watch.failures.saturating_add(1),
        };
        let failures = watch.failures;
        self.missed_sa |= (!good && cx.engine.sa_state() == SaState::Silent)
            || result.is_ok_and(|(_, stamp)| stamp.by == Confirmer::PeerAlone);
        self.schedule(id, WatchDue::At(cx.now.after(cx.jitter.shorten(pause, 50))));
        Some(failures)
    }

    /// Schedules the watch's next check, and tells the owner of any change.
    fn finish(&mut self, cx: &mut Context<H>, id: Id, result: Resolved) -> Option<Action<H>> {
        let failures = self.schedule_next(cx, id, &result)?;
        let silent = cx.engine.sa_state() == SaState::Silent;
        // Do not report a transient local failure, which says nothing about the destination.
        let transient = match result {
            Err(Failure::Sa(Error::NoMemory)) => true,
            Err(Failure::Sa(Error::TimedOut)) => !silent && failures < Self::TIMEOUTS,
            _ => false,
        };
        (!transient).then(|| self.report(cx, id, result))?
    }

    /// Stores `result` and reindexes the watch. Returns an [`Action::Watch`] if the owner must be
    /// told of a change.
    fn report(&mut self, cx: &Context<H>, id: Id, result: Resolved) -> Option<Action<H>> {
        let watch = self.by_id.get_mut(&id)?;
        let mut names = watch.names;
        match result {
            Ok((resolution, stamp)) => {
                let fresh = matches!(
                    stamp.freshness(&cx.view(), true),
                    Freshness::Fresh | Freshness::Aging
                );
                // If a recently confirmed path is marked stale, it was invalidated while its query
                // ran. Do not keep such a path.
                watch.last = Some((resolution, stamp)).filter(|_| !(resolution.stale && fresh));
                names[1] = resolution.path.dlid.into();
                names[2] = resolution.path.dgid.guid.into();
            }
            Err(Failure::Sa(Error::Refused(status))) if status.is_not_found() => {
                // Choose which invalidation wakes the watch. The notice of a new port gives its GID
                // but not its LID, so a watch by LID must wake for every new port.
                let awaited = match watch.destination.address {
                    Address::Gid(_) => names[0],
                    Address::Lid(_) => Name::UNKNOWN_PORT,
                };
                watch.last = None;
                names[1] = awaited;
                names[2] = names[0];
            }
            Err(_) => {}
        }
        for (at, (old, new)) in (0..).zip(watch.names.into_iter().zip(names)) {
            if old != new {
                self.by_name.rekey(&(old, id, at), (new, id, at));
            }
        }
        watch.names = names;

        let news = result.and_then(|(resolution, _)| {
            let pkey_index = cx.host.pkey_index(resolution.path.pkey);
            let source = resolution.attributes.grh.map(|grh| grh.sgid);
            match source.is_none_or(|gid| cx.host.has_gid(gid)) {
                true => Ok((resolution, pkey_index.ok_or(Failure::NoPKey)?)),
                false => Err(Failure::NotFound),
            }
        });
        (watch.reported.replace(news) != Some(news)).then_some(Action::Watch(id, news))
    }

    pub(super) fn deadline(&self, cx: &Context<H>) -> Option<Instant> {
        if self.review.is_some()
            || self.sa_is_back(cx)
            || self.is_distrusted(cx)
            || self.next_queued(cx).is_some()
        {
            return Some(Instant(0));
        }
        match self.timers.key_from(&(WatchDue::At(Instant(0)), Id(0)))?.0 {
            WatchDue::At(time) => Some(time),
            _ => None,
        }
    }
}
