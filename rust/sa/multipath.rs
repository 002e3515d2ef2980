// SPDX-License-Identifier: GPL-2.0

//! Finding several paths at once, and choosing a failover pair.
//!
//! Every path comes from a PathRecord GetTable for its two ends. OpenSM answers a MultiPathRecord
//! without the SL that the routing engine needs, and sending on such a path can deadlock a torus or
//! LASH fabric. OpenSM also refuses a MultiPathRecord for another subnet. So a MultiPathRecord only
//! *advises* on the choice of a failover pair, because the SA knows the hop counts.

use crate::{
    cache::{Address, Destination, Resolution, Scope},
    mad::{Method, Reply, Request},
    memory::{List, Memory},
    record::{MultiPathRecord, PathRecord},
    Error, Gid, Lid, Status,
};

/// Which paths to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Up to this many from each source to each destination, the SA's best first. Zero asks for
    /// as many as one reply can hold, which is 127.
    Each(u8),
    /// A primary path and, if there is another, an alternate, between one or two sources and one
    /// or two destinations.
    Failover,
}

/// A path, or why a source has none to a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    /// The position of the source among those asked for.
    pub source: usize,
    /// The position of the destination among those asked for.
    pub destination: usize,
    /// The path.
    pub path: Result<PathRecord, Error>,
    /// The AH attributes, if the path starts at the local port.
    pub resolution: Option<Resolution>,
}

/// The limit on sources times destinations in one search.
pub const MAX_PAIRS: usize = 4096;

/// The SLID and DLID of the primary and of the alternate path that the SA suggests.
pub type Advice = [(Lid, Lid); 2];

/// A search for paths. Its *pairs* of a source and a destination are numbered source by source.
pub struct Search<M: Memory> {
    sources: M::List<Gid>,
    destinations: M::List<Gid>,
    scope: Scope,
    choice: Choice,
    force_grh: bool,
}

impl<M: Memory> Search<M> {
    /// Creates a search. Returns `None` if an argument is out of range.
    pub fn new(
        sources: M::List<Gid>,
        destinations: M::List<Gid>,
        scope: Scope,
        choice: Choice,
        force_grh: bool,
    ) -> Option<Self> {
        let fits = match choice {
            Choice::Each(count) => count <= MultiPathRecord::MAX_PATHS,
            Choice::Failover => sources.len() <= 2 && destinations.len() <= 2,
        };
        let search = Self {
            sources,
            destinations,
            scope,
            choice,
            force_grh,
        };
        (fits && scope.is_valid() && (1..=MAX_PAIRS).contains(&search.pairs())).then_some(search)
    }

    /// Returns how many pairs there are.
    pub fn pairs(&self) -> usize {
        self.sources.len().saturating_mul(self.destinations.len())
    }

    /// Returns whether the search is for a failover pair.
    pub fn is_failover(&self) -> bool {
        self.choice == Choice::Failover
    }

    /// Returns the position and the GID of the source, and of the destination.
    fn ends(&self, pair: usize) -> Option<[(usize, Gid); 2]> {
        let count = self.destinations.len();
        let source = pair.checked_div(count)?;
        let destination = pair.checked_rem(count)?;
        Some([
            (source, *self.sources.get(source)?),
            (destination, *self.destinations.get(destination)?),
        ])
    }

    fn wanted(&self) -> u8 {
        match self.choice {
            Choice::Each(0) => MultiPathRecord::MAX_PATHS,
            Choice::Each(count) => count,
            Choice::Failover => 2,
        }
    }

    /// Returns the request for the paths of a pair.
    pub fn request(&self, pair: usize) -> Option<Request> {
        let [(_, source), (_, destination)] = self.ends(pair)?;
        let scope = Scope {
            source: None,
            ..self.scope
        };
        let (record, mask) = scope.query(source, Some(Address::Gid(destination)));
        let record = PathRecord {
            numb_path: self.wanted(),
            ..record
        };
        Some(Request::new(Method::GET_TABLE, &record, mask))
    }

    /// Adds at least one item to `found`, from the outcome of [`Self::request`]. Fails on an error
    /// that is not specific to the pair.
    pub fn take(
        &self,
        pair: usize,
        outcome: Result<Reply<'_>, Error>,
        found: &mut M::List<Found>,
    ) -> Result<(), Error> {
        let [(source, sgid), (destination, dgid)] = self.ends(pair).ok_or(Error::Malformed)?;
        let item = |path| Found {
            source,
            destination,
            path,
            resolution: None,
        };
        let paths = match outcome {
            Err(error @ Error::Refused(status)) if status.is_not_found() => {
                return found.push(item(Err(error)))
            }
            reply => reply?.records::<PathRecord>()?,
        };
        let fits = |path: &PathRecord| {
            path.sgid.answers(sgid) && path.dgid.answers(dgid) && path.is_usable()
        };
        let mut paths = paths.filter(fits).take(self.wanted().into()).peekable();
        if paths.peek().is_none() {
            return found.push(item(Err(Error::Refused(Status::NO_RECORDS))));
        }
        paths.try_for_each(|path| found.push(item(Ok(path))))
    }

    /// Returns the [`Destination`] from which to compute the AH attributes of `path`.
    pub fn destination_of(&self, path: &PathRecord) -> Destination {
        Destination {
            address: Address::Gid(path.dgid),
            scope: self.scope,
            force_grh: self.force_grh,
        }
    }

    /// Returns the MultiPathRecord request, for a failover search with two sources and two
    /// destinations.
    pub fn advice_request(&self) -> Option<Request> {
        // OpenSM takes exactly this shape as a request for a primary and an alternate path.
        let record = MultiPathRecord {
            sources: &self.sources,
            destinations: &self.destinations,
            numb_path: 2,
            scope: self.scope,
        };
        (self.is_failover() && self.pairs() == 4).then(|| record.request())?
    }

    /// Parses the reply to [`Self::advice_request`].
    pub fn advice(reply: &Reply<'_>) -> Option<Advice> {
        let mut lids = (reply.records::<PathRecord>().ok()?).map(|path| (path.slid, path.dlid));
        Some([lids.next()?, lids.next()?])
    }
}

/// Chooses a primary and an alternate among the paths of all pairs, which are in order.
///
/// Prefers two paths that differ in both ports, then in one, then in their LIDs. If there is no
/// second path, a pair's error takes its place.
pub fn failover_pair(all: &[Found], advice: Option<Advice>) -> [Option<Found>; 2] {
    let paths = all.iter().filter_map(|item| Some((item, item.path.ok()?)));
    let mut best: Option<(_, [Option<Found>; 2])> = None;
    for (index, (one, first)) in paths.clone().enumerate() {
        for (other, second) in paths.clone().skip(index).skip(1) {
            let ends = [
                one.source != other.source,
                one.destination != other.destination,
            ];
            let lids = [(first.slid, first.dlid), (second.slid, second.dlid)];
            // The SA picks its own LIDs within each port's range, so compare by distance, not
            // equality.
            let near = |(one, other): (Lid, Lid)| one.0.abs_diff(other.0);
            let distance = advice.map(|advice| {
                let distances = lids.map(|own| {
                    let to = |lids: (Lid, Lid)| near((own.0, lids.0)).max(near((own.1, lids.1)));
                    to(advice[0]).min(to(advice[1]))
                });
                distances[0].max(distances[1])
            });
            let rank = (
                ends.iter().filter(|&&differ| differ).count(),
                first.dlid != second.dlid,
                first.slid != second.slid,
                core::cmp::Reverse(distance),
            );
            if lids[0] != lids[1] && best.is_none_or(|(highest, _)| rank > highest) {
                best = Some((rank, [Some(*one), Some(*other)]));
            }
        }
    }
    let mut failures = all.iter().filter(|item| item.path.is_err()).copied();
    match (best, paths.clone().next()) {
        (Some((_, pair)), _) => pair,
        (None, Some((only, _))) => [Some(*only), failures.next()],
        (None, None) => [failures.next(), failures.next_back()],
    }
}
