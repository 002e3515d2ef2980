// SPDX-License-Identifier: GPL-2.0

//! Caching a peer's path again after the SA had no path to it.
//!
//! While "no path" is cached, local service requests go straight back to ib_sa. If the peer was
//! only rebooting, a ULP then reconnects without ibsa seeing the path, so ibsa would have no path
//! to offer in the next SM outage. So ibsa requests the path once more, after the "no path" entry
//! has gone.

use super::{
    context::Context,
    operation::{Operation, Outcome, Progress, Step, Task},
    Answer, Command, Host,
};
use crate::{
    cache::{Known, PathKey},
    mad::{Method, Request},
    record::{Mask, PathRecord},
    time::Millis,
};

/// How often to check whether the "no path" entry has gone.
const PERIOD: Millis = Millis(15_000);

pub(super) struct Relearn {
    record: PathRecord,
    mask: Mask,
    /// The invalidation serial when the query was submitted.
    serial: u64,
}

impl Relearn {
    pub(super) fn new<H: Host>(cx: &Context<H>, record: PathRecord, mask: Mask) -> Self {
        let serial = cx.cache.invalidations.serial();
        Self {
            record,
            mask,
            serial,
        }
    }
}

impl<H: Host> Operation<H> for Relearn {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let done = Ok(Step::Done(Answer::Count(0)));
        // Stop after a flush, whose purpose is to forget every peer.
        if cx.leaving || cx.cache.invalidations.last_flush() > self.serial {
            return done;
        }
        match PathKey::new(&self.record, self.mask).map(|key| cx.known(&key)) {
            Some(Known::NoPath) => Ok(Step::WakeAt(cx.now.after(PERIOD))),
            Some(Known::Nothing) => {
                let request = Request::new(Method::GET, &self.record, self.mask);
                let options = cx.own_options(Command::<H>::UNWAITED);
                cx.ask(task.waiter(0), request, options)?;
                Ok(Step::Wait)
            }
            _ => done,
        }
    }

    fn wake(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        self.start(cx, task)
    }

    /// `replies::complete_send` has already cached the reply.
    fn resume(&mut self, _: &mut Context<H>, _: &mut Task, _: u32, _: Outcome<'_>) -> Progress<H> {
        Ok(Step::Done(Answer::Count(0)))
    }

    fn is_bound(&self) -> bool {
        false
    }
}
