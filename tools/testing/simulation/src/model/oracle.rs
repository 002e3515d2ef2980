// SPDX-License-Identifier: GPL-2.0

//! Which paths may be handed out, judged by the revision in which the SA computed each.

use super::{host_of, Rig, Subnet};
use crate::{heap::STEPS, host::SEED};
use sa::{
    cache::{Address, Caller, Destination, Entry, Freshness, MaxAge, PathKey, Resolution, View},
    client::{Config, Event, Host, Invalidation},
    mad::{Reply, Request},
    record::{Mask, PathRecord as Path},
    time::{Instant, Millis},
    Guid, Lid, PKey,
};
use std::{collections::BTreeMap, ops::Range};

/// The longest that a request which an SA missed keeps the port from noticing that it is back.
const BACKOFF: Millis = Millis(5_000);

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Call,
    Notice,
    PortEvent,
}

/// Something that outdates paths, with the revisions in which it began and was over.
struct Doubt {
    cause: Cause,
    address: Option<Address>,
    began: u32,
    over: u32,
}

#[derive(Default)]
pub struct History {
    invalidations: Vec<Doubt>,
    has_notices: bool,
    /// The revision in which each peer last replied, by its GUID, the DLID and the partition.
    replies: BTreeMap<(Guid, Lid, u16), u32>,
    /// The revision that each moment ended with.
    revisions: BTreeMap<Instant, u32>,
    /// Until when the SA was last out of reach, or a path held.
    sa_missed_until: Option<Instant>,
    pub held_until: Option<Instant>,
}

fn peer_of(path: &Path) -> (Guid, Lid, u16) {
    (path.dgid.guid, path.dlid, path.pkey.partition())
}

impl History {
    fn add(&mut self, cause: Cause, address: Option<Address>, began: u32, over: u32) -> usize {
        self.invalidations.push(Doubt {
            cause,
            address,
            began,
            over,
        });
        self.invalidations.len() - 1
    }

    pub fn port_event(&mut self, revision: u32) {
        self.add(Cause::PortEvent, None, revision, revision);
    }

    pub fn notice(&mut self, address: Address, revision: u32) {
        self.add(Cause::Notice, Some(address), revision, u32::MAX);
        self.has_notices = true;
    }

    pub fn peer_replied(&mut self, path: &Path, revision: u32) {
        self.replies.insert(peer_of(path), revision);
    }

    /// Notes a span of time in which nothing changed.
    pub fn pass(&mut self, revision: u32, sa_answers: bool, span: Range<Instant>) {
        if self.revision_before(span.end) != revision {
            self.revisions.insert(span.start, revision);
        }
        if !sa_answers {
            self.sa_missed_until = Some(span.end);
        }
    }

    pub fn revision_before(&self, time: Instant) -> u32 {
        self.revisions
            .range(..time)
            .next_back()
            .map_or(0, |(_, &revision)| revision)
    }

    /// Returns whether the SA has answered all the while since a little before `time`.
    pub fn sa_has_answered_since(&self, time: Instant) -> bool {
        self.sa_missed_until
            .is_none_or(|end| end.after(BACKOFF) < time)
    }

    /// A worker that rests has acted on every notice.
    pub fn rest(&mut self, subnet: &mut Subnet) {
        if std::mem::take(&mut self.has_notices) {
            let revision = subnet.revise();
            let notices = self
                .invalidations
                .iter_mut()
                .filter(|doubt| doubt.cause == Cause::Notice);
            notices.for_each(|doubt| doubt.over = doubt.over.min(revision));
        }
    }

    /// Returns the causes that had outdated `path` by the revision `by`.
    fn outdating(&self, path: Path, by: u32) -> impl Iterator<Item = Cause> + '_ {
        let later = self
            .invalidations
            .iter()
            .rev()
            .take_while(move |doubt| doubt.began > path.flow_label);
        // A peer's reply makes up for a port event, but an invalidated path must not come back.
        let replied = self.replies.get(&peer_of(&path)).copied().unwrap_or(0);
        let bearing = later.filter(move |doubt| {
            doubt.over <= by
                && (doubt.cause != Cause::PortEvent || doubt.began > replied)
                && match doubt.address {
                    Some(Address::Gid(gid)) => gid.guid == path.dgid.guid,
                    Some(Address::Lid(lid)) => lid.0 & !3 == path.dlid.0 & !3,
                    None => true,
                }
        });
        bearing.map(|doubt| doubt.cause)
    }
}

/// An invalidation that is under way.
pub struct Invalidating(Invalidation, usize);

impl Rig {
    pub fn begin_invalidation(&mut self, address: Option<Address>) -> Invalidating {
        self.log(format_args!("invalidate {address:x?}"));
        let index = self
            .history
            .add(Cause::Call, address, self.subnet.revise(), u32::MAX);
        Invalidating(Invalidation::of(address), index)
    }

    /// Takes a step, and returns whether it was the last.
    pub fn continue_invalidation(
        &mut self,
        Invalidating(invalidation, index): &mut Invalidating,
    ) -> bool {
        let over = self
            .call(|client, now| client.invalidate(invalidation, now))
            .is_some();
        if over {
            self.history.invalidations[*index].over = self.subnet.revise();
        }
        over
    }

    pub fn invalidate(&mut self, address: Option<Address>) {
        let mut invalidating = self.begin_invalidation(address);
        while !self.continue_invalidation(&mut invalidating) {}
    }

    /// Invalidates a port about which nothing is held, which must cost next to nothing.
    pub fn invalidate_unused(&mut self, address: Address) {
        self.drain();
        let before = STEPS.get();
        self.invalidate(Some(address));
        let steps = STEPS.get() - before;
        // The first thing that an empty port holds may have it look for what to free.
        self.step();
        assert!(
            steps <= 30 && !self.step(),
            "an unrelated invalidation caused work: {steps}"
        );
    }

    pub fn resize_cache(&mut self, cache_size: usize) {
        self.log(format_args!("cache_size {cache_size}"));
        if cache_size == 0 && self.config.cache_size != 0 {
            let revision = self.subnet.revise();
            self.history.add(Cause::Call, None, revision, revision);
        }
        self.config = Config {
            cache_size,
            ..self.config
        };
        let before = STEPS.get();
        self.handle(Event::Configured(self.config));
        assert!(
            cache_size == 0 || STEPS.get() - before <= 30,
            "shrinking the cache blocked the worker"
        );
    }

    fn find(&self, question: &PathKey, max_age: MaxAge) -> Option<(Entry, Freshness)> {
        let published_state = self.client.published_state();
        let view = View {
            now: self.now,
            epoch: self.client.port().epoch,
            qos_off_in: published_state.qos_off_in,
            generations: published_state.generations,
            trust: published_state.trust,
            seed: SEED,
            lifetimes: self.config.lifetimes,
        };
        self.machine.find_path(question, &view, max_age)
    }

    /// Resolves from the table alone, as a caller does who cannot wait.
    pub fn read(&mut self, to: &Destination) -> Option<Resolution> {
        let (port, published_state) = (*self.client.port(), self.client.published_state());
        let question = to.key(port.base_gid).filter(|_| port.active)?;
        let (entry, worth) = self.find(
            &question,
            MaxAge::of_resolver(published_state.sa_state, false),
        )?;
        assert!(self.config.cache_size > 0, "a cache of size 0 had a hit");
        let (stale, lifetimes) = (worth == Freshness::Stale, self.config.lifetimes);
        let limit = lifetimes.path.0 + if stale { lifetimes.stale.0 } else { 0 };
        let is_held = self.now < entry.stamp.held_until();
        assert!(
            entry.stamp.age(self.now).0 < limit || is_held,
            "a hit is too old"
        );
        let path = entry.answer_to(&to.key(port.base_gid)?).ok()?;
        let owners = sa::cache::EndGuids {
            near: published_state.own,
            far: entry.base_guid,
        };
        let found = to.resolve(path, owners, &port, stale, || true)?;
        let invalidated = self
            .history
            .outdating(found.path, self.subnet.revision)
            .any(|cause| cause != Cause::PortEvent);
        assert!(!invalidated, "an invalidated path is still in the table");
        self.check_resolution(to, &found);
        self.note(if stale { "stale hits" } else { "hits" });
        Some(found)
    }

    /// Checks a path that must take account of all that had happened by the revision `by`.
    pub(super) fn check_path(&self, (asked, mask): (Path, Mask), path: &Path, by: u32) {
        assert!(path.flow_label != 0, "a forged path was handed out");
        assert!(
            self.history.outdating(*path, by).next().is_none(),
            "an outdated path was handed out as fresh: {path:x?}"
        );
        if self.subnet.changed(host_of(Address::Lid(path.dlid))) <= path.flow_label {
            // A peer that stands in for the SA, or confirms a held path, shows nothing of the SL,
            // nor of the membership bit that the SA would put into the P_Key.
            let any_sl = self.history.replies.contains_key(&peer_of(path))
                && (self.history.sa_missed_until.is_some() || self.history.held_until.is_some());
            let unmarked = |path: Path| Path {
                flow_label: 0,
                sl: if any_sl { 0 } else { path.sl },
                pkey: PKey(if any_sl {
                    path.pkey.partition()
                } else {
                    path.pkey.0
                }),
                ..path
            };
            let truth = self.subnet.path(&asked, mask).map(unmarked);
            assert!(
                truth == Some(unmarked(*path)),
                "a path is not what the SA would say: {path:x?}, {truth:x?}"
            );
        }
    }

    /// Checks that a path was confirmed after the port's last event, however long ago it was asked for.
    pub(super) fn check_after_port_event(&self, path: &Path) {
        let mut causes = self.history.outdating(*path, self.subnet.revision);
        assert!(
            !causes.any(|cause| cause == Cause::PortEvent),
            "a path is from before a port event: {path:x?}"
        );
    }

    /// Checks the path of a caller of the kernel's interface, who asked at `made`. It has the
    /// present DLID and P_Key, and while the SA answers and nothing is held the present SL, unless
    /// those changed within the time for which the caller takes a confirmation.
    pub(super) fn check_confirmed(
        &mut self,
        (asked, mask): (Path, Mask),
        path: &Path,
        made: Instant,
    ) {
        let MaxAge::Younger(max_age) = Caller::of(&asked, mask).max_age(self.config.twin_max_age)
        else {
            unreachable!("a caller has a maximum age");
        };
        // The confirmation tells how things were when it set out.
        let sa_answers = self.history.sa_has_answered_since(made.before(max_age));
        let under_way = self.link.latency.0 + if sa_answers { 0 } else { 3_000 } + self.slept;
        let settled = self
            .history
            .revision_before(made.before(max_age).before(Millis(under_way)));
        let host = host_of(Address::Lid(path.dlid));
        if self.subnet.moved(host) <= settled && self.subnet.prefix == path.sgid.prefix {
            assert!(
                self.subnet.carries(path),
                "a path does not lead to its peer: {path:x?}"
            );
            self.note("paths with the present DLID");
        }
        let is_held = self
            .history
            .held_until
            .is_some_and(|end| made < end.after(max_age));
        if self.subnet.changed(host) <= settled && sa_answers && !is_held {
            let sl = self.subnet.path(&asked, mask).map(|truth| truth.sl);
            assert!(
                sl == Some(path.sl),
                "a path lacks the present SL: {path:x?}, {sl:?}"
            );
            self.note("paths with the present SL");
        }
    }

    pub(super) fn check_resolution(&self, to: &Destination, found: &Resolution) {
        let is_alias = matches!(to.address, Address::Gid(gid) if gid.guid.0 & 0xf000 != 0);
        let needs_grh = is_alias || self.subnet.function || found.path.hop_limit > 0;
        assert!(
            found.attributes.grh.is_some() || !needs_grh,
            "a GRH is missing: {to:x?}"
        );
        if !found.stale {
            let query = to
                .scope
                .query(self.client.port().base_gid, Some(to.address));
            self.check_path(query, &found.path, self.subnet.revision);
        }
    }

    /// Checks that a path which has just come is cached, unless something bore on its own port
    /// after the revision `sent`.
    pub(super) fn check_cached(&self, request: &Request, mad: &[u8], sent: u32) {
        let Some(question) =
            PathKey::of(request).filter(|_| !self.starved && self.config.cache_size > 0)
        else {
            return;
        };
        let path = Reply::parse(request, mad).and_then(|reply| question.answer_in(&reply));
        let Some(path) = path
            .ok()
            .filter(|path| path.flow_label != 0 && path.hop_limit == 0)
        else {
            return;
        };
        let host = host_of(Address::Lid(path.dlid));
        let bears = |doubt: &Doubt| {
            doubt.over > sent && doubt.address.is_none_or(|address| host_of(address) == host)
        };
        // Adding an alias invalidates the port itself.
        let excused = host == 2 || self.history.invalidations.iter().any(bears);
        assert!(
            excused || self.find(&question, MaxAge::Fresh).is_some(),
            "an answer was not cached though nothing bore on its port"
        );
    }
}
