// SPDX-License-Identifier: GPL-2.0

//! Finding the paths between several sources and destinations, in as many requests as it takes.

use crate::{
    cache::{Address, Scope},
    mad::{Method, Reply, Request},
    record::{MultiPathRecord, PathRecord},
    Error, Gid, Status,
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
}

/// The state of one search.
#[derive(Debug)]
pub struct Search<'a> {
    sources: &'a [Gid],
    destinations: &'a [Gid],
    scope: Scope,
    choice: Choice,
    /// Whether to send MultiPathRecords, or PathRecords.
    multi: bool,
    /// The first pair that is not settled.
    next: (usize, usize),
    /// The most destinations for the next request.
    batch: usize,
    /// The primary of a failover pair that is put together here.
    primary: Option<PathRecord>,
}

impl<'a> Search<'a> {
    /// The most sources times destinations of a search.
    pub const MAX_PAIRS: usize = 4096;
    const BATCH: usize = MultiPathRecord::MAX_GIDS - 1;

    /// Starts a search at an SA that has the MultiPath capability or not. There is none if an
    /// argument is out of range.
    pub fn new(
        sources: &'a [Gid],
        destinations: &'a [Gid],
        scope: Scope,
        choice: Choice,
        multi: bool,
    ) -> Option<Self> {
        let pairs = sources.len().saturating_mul(destinations.len());
        let fits = match choice {
            Choice::Each(count) => count <= MultiPathRecord::MAX_PATHS,
            Choice::Failover => sources.len() <= 2 && destinations.len() <= 2,
        };
        let (next, batch) = ((0, 0), Self::BATCH);
        (fits && scope.is_valid() && (1..=Self::MAX_PAIRS).contains(&pairs)).then_some(Self {
            sources,
            destinations,
            scope,
            choice,
            multi,
            next,
            batch,
            primary: None,
        })
    }

    fn wanted(&self) -> u8 {
        match self.choice {
            Choice::Each(0) => MultiPathRecord::MAX_PATHS,
            Choice::Each(count) => count,
            Choice::Failover => 2,
        }
    }

    /// Returns the positions of the source and destination of leg 0 or 1 of a failover pair.
    fn leg(&self, leg: usize) -> (usize, usize) {
        let within = |gids: &[Gid]| leg.min(gids.len().saturating_sub(1));
        (within(self.sources), within(self.destinations))
    }

    /// Returns the position of the source, and the range of destinations, to ask about next.
    fn pending(&self) -> Option<(usize, core::ops::Range<usize>)> {
        let (source, first) = match self.choice {
            Choice::Each(_) => self.next,
            Choice::Failover => (self.next.0 < 2).then(|| self.leg(self.next.0))?,
        };
        let batch = if self.multi { self.batch } else { 1 };
        let end = first.saturating_add(batch).min(self.destinations.len());
        (source < self.sources.len()).then_some((source, first..end))
    }

    /// Returns the next request, whose outcome goes to [`Self::advance`], or none at the end.
    pub fn request(&self) -> Option<Request> {
        let (source, range) = self.pending()?;
        let (source, destinations) = (*self.sources.get(source)?, self.destinations.get(range)?);
        let scope = self.scope;
        if !self.multi {
            let address = Address::Gid(*destinations.first()?);
            let (record, mask) = Scope {
                source: None,
                ..scope
            }
            .query(source, Some(address));
            let record = PathRecord {
                numb_path: self.wanted(),
                ..record
            };
            return Some(Request::new(Method::GET_TABLE, &record, mask));
        }
        if self.choice == Choice::Failover {
            // This very shape is how OpenSM is asked for a primary and an alternate.
            let sources = &[source, *self.sources.last()?];
            let destinations = &[*destinations.first()?, *destinations.last()?];
            return MultiPathRecord {
                sources,
                destinations,
                numb_path: 2,
                scope,
            }
            .request();
        }
        // NumbPath caps the total, and the first destination may take all of a small one.
        let numb_path = if destinations.len() == 1 {
            self.wanted()
        } else {
            MultiPathRecord::MAX_PATHS
        };
        MultiPathRecord {
            sources: &[source],
            destinations,
            numb_path,
            scope,
        }
        .request()
    }

    /// Takes the outcome of the request, and reports what it settles. An error ends the search.
    pub fn advance(
        &mut self,
        outcome: Result<Reply<'_>, Error>,
        report: &mut impl FnMut(Found) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (source, range) = self.pending().ok_or(Error::Malformed)?;
        let together = self.multi && self.choice == Choice::Failover;
        let (reply, refusal) = match outcome {
            Ok(reply) => (reply, Status::NO_RECORDS),
            Err(Error::Refused(Status::UNSUPPORTED_METHOD | Status::UNSUPPORTED_ATTRIBUTE))
                if self.multi =>
            {
                self.multi = false;
                return Ok(());
            }
            // One unknown GID fails the whole request, which does not say which it was.
            Err(Error::Refused(status))
                if status.is_not_found() && (together || range.len() > 1) =>
            {
                (self.multi, self.batch) = (!together, range.len().div_ceil(2));
                return Ok(());
            }
            Err(Error::Refused(status)) if status.is_not_found() => (
                Reply::table(crate::mad::Attribute::PATH_RECORD, 0, &[])?,
                status,
            ),
            Err(error) => return Err(error),
        };
        let paths = reply.records::<PathRecord>()?;
        if together {
            return self.take_pair(paths, report);
        }

        let cut_short =
            range.len() > 1 && paths.clone().count() >= MultiPathRecord::MAX_PATHS.into();
        let wanted = usize::from(self.wanted());
        self.batch = 1;
        for destination in range {
            let ends = (self.sources.get(source), self.destinations.get(destination));
            let own = paths
                .clone()
                .filter(|path| ends.0.zip(ends.1).is_some_and(|ends| joins(path, ends)));
            if cut_short && own.clone().count() < wanted {
                break;
            }
            let primary = self.primary;
            let limit = if self.choice == Choice::Failover {
                1
            } else {
                wanted
            };
            let mut own = own
                .filter(|path| primary.is_none_or(|first| differ(&first, path)))
                .take(limit)
                .peekable();
            let repeats =
                self.choice == Choice::Failover && self.next.0 == 1 && self.leg(0) == self.leg(1);
            if own.peek().is_none() && !repeats {
                report(Found {
                    source,
                    destination,
                    path: Err(Error::Refused(refusal)),
                })?;
            }
            if self.choice == Choice::Failover {
                self.primary = own.peek().copied();
            }
            own.try_for_each(|path| {
                report(Found {
                    source,
                    destination,
                    path: Ok(path),
                })
            })?;
            self.step();
        }
        Ok(())
    }

    fn step(&mut self) {
        let destination = self.next.1.saturating_add(1);
        self.next = match self.choice {
            Choice::Each(_) if destination < self.destinations.len() => (self.next.0, destination),
            _ => (self.next.0.saturating_add(1), 0),
        };
        self.batch = Self::BATCH;
    }

    fn take_pair(
        &mut self,
        paths: impl Iterator<Item = PathRecord>,
        report: &mut impl FnMut(Found) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for path in paths.filter(PathRecord::is_usable).take(2) {
            let position =
                |gids: &[Gid], end: Gid| gids.iter().position(|gid| gid.guid == end.guid);
            let source = position(self.sources, path.sgid).ok_or(Error::Malformed)?;
            let destination = position(self.destinations, path.dgid).ok_or(Error::Malformed)?;
            if self
                .primary
                .replace(path)
                .is_none_or(|first| differ(&first, &path))
            {
                report(Found {
                    source,
                    destination,
                    path: Ok(path),
                })?;
            }
        }
        // With no path at all, asking leg by leg finds out why.
        self.multi = false;
        self.next.0 = if self.primary.is_some() { 2 } else { 0 };
        Ok(())
    }
}

fn joins(path: &PathRecord, (source, destination): (&Gid, &Gid)) -> bool {
    path.sgid.guid == source.guid && path.dgid.guid == destination.guid && path.is_usable()
}

fn differ(one: &PathRecord, other: &PathRecord) -> bool {
    (one.slid, one.dlid) != (other.slid, other.dlid)
}
