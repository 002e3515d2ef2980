// SPDX-License-Identifier: GPL-2.0

//! Reports, the MADs that carry notices, and which of them to act on.

use crate::{
    mad::{Attribute, Header, Method},
    record::{Notice, Record},
    time::{Instant, Jitter, Millis},
    Error, Lid,
};
use zerocopy::IntoBytes as _;

/// A well-formed Report.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    header: Header,
    /// The notice in the Report.
    pub notice: Notice,
}

impl Report {
    /// Checks that `mad` is a Report with a whole notice.
    pub fn parse(mad: &[u8]) -> Result<Self, Error> {
        let (header, data) = Header::split(mad)?;
        let is_report = header.is_sa()
            && header.method == Method::REPORT.0
            && header.attribute == Attribute::NOTICE.0
            && !header.is_rmpp();
        let notice = Notice::read(data).filter(|_| is_report);
        Ok(Self {
            header,
            notice: notice.ok_or(Error::Malformed)?,
        })
    }

    /// Returns the header of the ReportResp that keeps the SA from sending the Report again.
    pub fn acknowledgment(&self) -> Header {
        Header {
            method: Method::REPORT.reply().0,
            status: 0.into(),
            sm_key: 0.into(),
            ..self.header
        }
    }

    /// Hashes the TID and the notice. The TID is not enough, since a restarted SM reuses its TIDs.
    fn fingerprint(&self) -> u64 {
        let wire = self.notice.emit();
        let bytes = self.header.tid.as_bytes().iter().chain(wire.as_bytes());
        bytes.fold(0, |hash, &byte| Jitter::new(hash ^ u64::from(byte)).draw())
    }
}

/// What to do with a Report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Acknowledge it and act on it.
    Fresh,
    /// Only acknowledge it: the SA missed the first acknowledgment.
    Duplicate,
    /// Only acknowledge it. [`ReportFilter::take_overflow`] causes a flush in its place.
    OverLimit,
    /// Ignore it: the SA did not send it.
    Foreign,
}

/// Filters duplicate and foreign Reports, and rate-limits the rest.
#[derive(Debug)]
pub struct ReportFilter {
    /// The fingerprints of the latest Reports. The first `remembered` are valid.
    recent: [u64; Self::MEMORY],
    remembered: usize,
    oldest: usize,
    period_end: Instant,
    admitted: usize,
    overflow_due: Option<Instant>,
}

impl ReportFilter {
    /// How many notices are admitted in a [`Self::PERIOD`].
    pub const LIMIT: usize = 128;
    /// The span that [`Self::LIMIT`] applies to.
    pub const PERIOD: Millis = Millis(1000);
    /// Among how many of the latest Reports a duplicate is recognised.
    pub const MEMORY: usize = 64;
    /// After this long without a Report, the SA has stopped retrying any earlier Report.
    const FORGET_AFTER: Millis = Millis(30_000);

    /// Makes a gate that has seen nothing.
    pub const fn new() -> Self {
        Self {
            recent: [0; Self::MEMORY],
            remembered: 0,
            oldest: 0,
            period_end: Instant(0),
            admitted: 0,
            overflow_due: None,
        }
    }

    /// Decides what to do with a Report from `sender`. `sa` has the LIDs that the SA may send from.
    pub fn admit(&mut self, report: &Report, sender: Lid, sa: &[Lid], now: Instant) -> Admission {
        if !sender.is_unicast() || !sa.contains(&sender) {
            return Admission::Foreign;
        }
        if now.since(self.period_end) >= Self::FORGET_AFTER {
            self.forget();
        }
        if !self.remember(report.fingerprint()) {
            return Admission::Duplicate;
        }
        if now >= self.period_end {
            self.period_end = now.after(Self::PERIOD);
            self.admitted = 0;
        }
        if self.admitted >= Self::LIMIT {
            self.overflow();
            return Admission::OverLimit;
        }
        self.admitted = self.admitted.saturating_add(1);
        Admission::Fresh
    }

    /// Returns whether `fingerprint` is new.
    fn remember(&mut self, fingerprint: u64) -> bool {
        if self
            .recent
            .iter()
            .take(self.remembered)
            .any(|&seen| seen == fingerprint)
        {
            return false;
        }
        if let Some(slot) = self.recent.get_mut(self.oldest) {
            *slot = fingerprint;
        }
        self.oldest = self.oldest.wrapping_add(1) % Self::MEMORY;
        self.remembered = self.remembered.saturating_add(1);
        true
    }

    /// Forgets the Reports so far, because another SM may send the next.
    pub fn forget(&mut self) {
        self.remembered = 0;
        self.oldest = 0;
    }

    /// Notes that a notice was not acted on.
    pub fn overflow(&mut self) {
        self.overflow_due.get_or_insert(self.period_end);
    }

    /// Returns whether to flush the caches now, in place of the notices that were dropped. True at
    /// most once a period.
    pub fn take_overflow(&mut self, now: Instant) -> bool {
        self.overflow_due.take_if(|due| *due <= now).is_some()
    }

    /// Returns when [`Self::take_overflow`] next returns true.
    pub fn deadline(&self) -> Option<Instant> {
        self.overflow_due
    }
}

impl Default for ReportFilter {
    fn default() -> Self {
        Self::new()
    }
}
