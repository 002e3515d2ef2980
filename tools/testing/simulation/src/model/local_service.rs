// SPDX-License-Identifier: GPL-2.0

//! The kernel's own SA client, as the local service sees it: requests without a timeout, callers
//! that cancel without a word, and callbacks that run within the reply.

use super::Rig;
use sa::{
    local_service::{Disposition, ResolveRequest},
    record::{Mask, PathRecord as Path},
    time::{Instant, Millis},
    Gid, PKey,
};
use std::collections::BTreeMap;

/// The longest that the service may keep a request.
const LONGEST: Millis = Millis(55_000);

/// Who calls `ib_sa_path_rec_get()`.
#[derive(Clone, Copy, Debug)]
pub enum Ulp {
    Ipoib,
    Srp,
    /// rdma_cm, to this port of its TCP space,
    Cm(u16),
    /// and of its UDP space.
    CmDatagram(u16),
}

/// Returns the query that a ULP makes.
pub fn stock_query(ulp: Ulp, sgid: Gid, dgid: Gid, pkey: PKey) -> (Path, Mask) {
    let cm = Path::SERVICE_ID | Path::REVERSIBLE | Path::QOS_CLASS;
    let (service_id, extra) = match ulp {
        Ulp::Ipoib => (0, Path::TRAFFIC_CLASS),
        Ulp::Srp => (0x0002_c900_0000_0001, Path::SERVICE_ID),
        Ulp::Cm(port) => (0x0106_0000 | u64::from(port), cm),
        Ulp::CmDatagram(port) => (0x0111_0000 | u64::from(port), cm),
    };
    let mask = Path::DGID | Path::SGID | Path::NUMB_PATH | Path::PKEY | extra;
    let record = Path {
        service_id,
        dgid,
        sgid,
        pkey,
        numb_path: 1,
        reversible: true,
        ..Path::default()
    };
    (record.masked(mask), mask)
}

struct Request {
    query: (Path, Mask),
    made: Instant,
    /// For how long its callback sleeps. A query that was cancelled has none.
    sleep: Option<Millis>,
}

#[derive(Default)]
pub struct KernelClient {
    waiting: BTreeMap<u32, Request>,
    /// Each reply that a caller got, and how long it took.
    pub replies: BTreeMap<u32, (Disposition, Millis)>,
    last: u32,
}

impl KernelClient {
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Cancels the nth query that waits, if there is one. The service hears nothing of that.
    pub fn cancel_nth(&mut self, nth: usize) {
        if let Some(request) = self.waiting.values_mut().nth(nth) {
            request.sleep = None;
        }
    }
}

impl Rig {
    /// Has a ULP ask, with a callback that sleeps for so long. Returns the sequence number.
    pub fn request(&mut self, query: (Path, Mask), sleep: u32) -> u32 {
        // The worker takes no request while a callback sleeps.
        while self.is_asleep() {
            self.pass(self.asleep_until.since(self.now).0);
        }
        self.kernel.last += 1;
        let sequence = self.kernel.last;
        let (record, mask) = query;
        self.log(format_args!(
            "request {sequence} for {} in {}, {mask:x?}",
            record.dgid, record.pkey
        ));
        let request = Request {
            query,
            made: self.now,
            sleep: Some(Millis(sleep)),
        };
        self.kernel.waiting.insert(sequence, request);
        let request = ResolveRequest {
            sequence,
            query: Some(query),
        };
        if let Some(disposition) = self.call(|client, now| client.serve(&request, now, now)) {
            self.reply(sequence, disposition);
        }
        sequence
    }

    pub(super) fn reply(&mut self, sequence: u32, disposition: Disposition) {
        let answer = match disposition {
            Disposition::Answer(path) => Some(path),
            Disposition::Decline => None,
        };
        self.log(format_args!(
            "request {sequence} gets {:x?}",
            answer.map(|path| (path.dlid, path.sl, path.flow_label))
        ));
        let request = self.kernel.waiting.remove(&sequence);
        let Request { query, made, sleep } = request.expect("a request got two replies");
        let took = self.now.since(made);
        assert!(
            took.0 <= LONGEST.0 + self.slept,
            "the service kept a request too long"
        );
        let Some(sleep) = sleep else {
            return self.note("replies to cancelled requests");
        };
        self.kernel.replies.insert(sequence, (disposition, took));
        let Some(path) = answer else {
            return self.note("declined requests");
        };
        self.check_path(query, &path, self.history.revision_before(made));
        self.check_after_port_event(&path);
        self.check_confirmed(query, &path, made);
        self.note("answered requests");
        if sleep.0 > 0 {
            self.asleep_until = self.now.after(sleep);
            self.slept += sleep.0;
            self.note("callbacks that slept");
        }
    }
}
