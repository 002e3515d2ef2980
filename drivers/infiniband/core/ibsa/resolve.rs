// SPDX-License-Identifier: GPL-2.0

//! From a destination to all that a sender needs.

pub(crate) mod cached;

use crate::{
    ah::{self, Ah, Source},
    port::{Local, Sa},
    query::{Conversation, Heard, Query, Step, Terms},
};
use kernel::{alloc::Flags, prelude::*, rbtree::RBTreeNode};
use rdma::{alloc::NOWAIT, gid::Kind, rcu};
use sa::{
    ah::Attributes,
    cache::{Destination, Freshness, Owner, Question, Tolerance},
    mad::Request,
    record::PathRecord,
    time::Millis,
};

/// The time for a question that nobody waits for.
pub(crate) const BACKGROUND_TIMEOUT: Millis = Millis(10_000);

/// A path, and what turns it into attributes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Resolution {
    pub(crate) path: PathRecord,
    pub(crate) attributes: Attributes,
    pub(crate) stale: bool,
}

impl Resolution {
    pub(crate) fn ah<'l>(&self, link: rdma::Port<'l>) -> Result<Ah<'l>> {
        self.ah_with(link, link.pkey_index(self.path.pkey.0))
    }

    fn ah_with<'l>(&self, link: rdma::Port<'l>, pkey_index: Option<u16>) -> Result<Ah<'l>> {
        Ok(Ah {
            pkey_index: pkey_index.ok_or(rdma::errno::ENOKEY)?,
            attr: ah::make(link, &self.attributes, Source::Find(Kind::IB))?,
            mtu: self.path.mtu,
            packet_lifetime: self.path.packet_lifetime,
            stale: self.stale,
        })
    }
}

/// Asks for a path, and then who is at its end, if that decides on the GRH.
#[derive(Clone)]
pub(crate) struct Resolve {
    destination: Destination,
    /// The path, once only its owner is missing.
    path: Option<PathRecord>,
    /// Whether the caller takes attributes, or only the path.
    needs_owner: bool,
    /// Whether this is to renew the cache, so that only a young entry ends it.
    renews: bool,
}

impl Resolve {
    pub(crate) fn new(destination: &Destination) -> Result<Self> {
        let resolve = Self {
            destination: *destination,
            path: None,
            needs_owner: true,
            renews: false,
        };
        destination.is_valid().then_some(resolve).ok_or(EINVAL)
    }

    /// Spares the second request. The attributes then have a GRH that may not be needed.
    pub(crate) fn path_only(self) -> Self {
        Self {
            needs_owner: false,
            ..self
        }
    }

    pub(crate) fn renewing(self) -> Self {
        Self {
            renews: true,
            ..self
        }
    }

    fn resolution(
        &self,
        at: Local<'_, '_>,
        path: PathRecord,
        owner: Owner,
        stale: bool,
    ) -> Option<Resolution> {
        let owner = match owner {
            Owner::UNASKED if stale || !self.needs_owner => Owner::UNTOLD,
            owner => owner,
        };
        Some(Resolution {
            path,
            attributes: self.destination.attributes(&path, owner, at.snapshot)?,
            stale,
        })
    }

    fn proceed(
        &mut self,
        at: Local<'_, '_>,
        path: PathRecord,
        owner: Owner,
        stale: bool,
    ) -> Step<Resolution> {
        self.path = Some(path);
        match self.resolution(at, path, owner, stale) {
            Some(resolution) => Step::Done(resolution),
            None => Step::Ask(Owner::request(path.dlid)),
        }
    }

    fn cached(
        &mut self,
        at: Local<'_, '_>,
        question: &Question,
        tolerance: Tolerance,
    ) -> Option<Result<Step<Resolution>, sa::Error>> {
        let guard = rcu::read_lock();
        let (slot, freshness) = at.find_path(&guard, question, tolerance)?;
        if !self.renews {
            at.count_hit(slot, freshness);
            if freshness != Freshness::Fresh && slot.claim_renewal() {
                renew(at, self.destination);
            }
        } else if freshness == Freshness::Aging {
            return None;
        }
        let stale = freshness == Freshness::Stale;
        Some(
            slot.entry
                .answer_to(question)
                .map(|path| self.proceed(at, path, slot.entry.owner, stale)),
        )
    }
}

impl Conversation for Resolve {
    type Answer = Resolution;

    fn advance(
        &mut self,
        at: Local<'_, '_>,
        heard: Heard<'_>,
    ) -> Result<Step<Resolution>, sa::Error> {
        let (Destination { address, scope, .. }, base) = (self.destination, at.snapshot.base_gid);
        let question = scope.question(base, address).ok_or(sa::Error::Malformed)?;
        match (heard, self.path) {
            (None, _) => {
                let tolerance = if self.renews {
                    Tolerance::Fresh
                } else {
                    Tolerance::of_resolver(at.contact(), true)
                };
                self.cached(at, &question, tolerance).unwrap_or_else(|| {
                    if !self.renews {
                        at.count_miss(&question);
                    }
                    Ok(Step::Ask(scope.request(base, Some(address))))
                })
            }
            (Some(Ok(reply)), None) => {
                let path = question.answer_in(&reply)?;
                // The answer is in the cache by now, with what was known of its owner.
                let guard = rcu::read_lock();
                let known = at
                    .find_path(&guard, &question, Tolerance::Fresh)
                    .map(|(slot, _)| &slot.entry);
                let owner = known
                    .filter(|entry| entry.dlid() == path.dlid)
                    .map_or(Owner::UNASKED, |entry| entry.owner);
                Ok(self.proceed(at, path, owner, false))
            }
            (Some(Err(error @ sa::Error::PortDown)), _) => Err(error),
            (Some(outcome), Some(path)) => {
                let owner = Owner::told(path.dlid, outcome);
                at.store_owner(&question, &path, owner);
                Ok(self.proceed(at, path, owner, false))
            }
            (Some(Err(error)), None) if error.is_silence() => {
                // Whatever is left must do, even without its owner.
                self.needs_owner = false;
                self.cached(at, &question, Tolerance::Stale)
                    .unwrap_or(Err(error))
            }
            (Some(Err(error)), None) => Err(error),
        }
    }
}

/// Starts a conversation that fills a cache for callers who do not wait, unless one with the same
/// `request` is under way. Returns the error to give those callers.
pub(crate) fn in_background<C: Conversation>(
    at: Local<'_, '_>,
    request: &Request,
    conversation: C,
) -> Error {
    let (sa, errands) = (at.sa(), &at.port.paths.errands);
    let digest = request.digest(at.port.paths.seed());
    let start = || {
        sa.check_reachable()?;
        if errands.with(|errands| errands.get(&digest).is_some()) {
            return Ok(());
        }
        let mark = RBTreeNode::new(digest, (), NOWAIT)?;
        errands.with(|errands| errands.insert(mark));
        let submitted = sa.submit(
            conversation,
            Terms::new(BACKGROUND_TIMEOUT, NOWAIT),
            move |at, _| {
                at.port
                    .paths
                    .errands
                    .with(|errands| errands.remove(&digest));
            },
        );
        submitted.map(drop).inspect_err(|_| {
            errands.with(|errands| errands.remove(&digest));
        })
    };
    start().err().unwrap_or(rdma::errno::EINPROGRESS)
}

fn renew(at: Local<'_, '_>, destination: Destination) -> Error {
    let request = destination
        .scope
        .request(at.snapshot.base_gid, Some(destination.address));
    match Resolve::new(&destination) {
        Ok(resolve) => in_background(at, &request, resolve.renewing()),
        Err(error) => error,
    }
}

impl<'l> Sa<'l> {
    /// Resolves a destination, and sleeps for the SA if need be.
    pub fn resolve_ah_wait(&self, destination: &Destination, timeout: Millis) -> Result<Ah<'l>> {
        self.wait(Resolve::new(destination)?, timeout)?
            .ah(self.link)
    }

    /// Resolves a destination. Otherwise like [`Self::path`].
    pub fn resolve_ah_async(
        &self,
        destination: &Destination,
        timeout: Millis,
        flags: Flags,
        callback: impl FnOnce(Result<Ah<'_>>) + Send + 'static,
    ) -> Result<Query> {
        self.start(
            Resolve::new(destination)?,
            timeout,
            flags,
            |at, resolution| callback(resolution.and_then(|resolution| resolution.ah(at.link))),
        )
    }
}
