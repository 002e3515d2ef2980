// SPDX-License-Identifier: GPL-2.0

//! A query that sends the caller's request unchanged.

use super::{
    context::Context,
    operation::{Operation, Outcome, Progress, Step, Task},
    Answer, Host,
};
use crate::{
    engine::{RequestOptions, TimeLimit},
    mad::{Records, Request},
};

/// Sends a caller's request, whose reply is never taken from a cache.
pub(super) struct Exchange {
    request: Request,
    as_kernel: bool,
}

impl Exchange {
    pub(super) fn new(request: Request, as_kernel: bool) -> Self {
        Self { request, as_kernel }
    }
}

impl<H: Host> Operation<H> for Exchange {
    fn start(&mut self, cx: &mut Context<H>, task: &mut Task) -> Progress<H> {
        let limit = match self.as_kernel {
            true => TimeLimit::AsKernel(task.timeout),
            false => TimeLimit::Until(task.deadline),
        };
        // The request may be about any port, so do not share a request that was sent before the
        // latest invalidation.
        let options = RequestOptions {
            since: cx.cache.invalidations.serial(),
            ..RequestOptions::new(limit)
        };
        cx.ask(task.waiter(0), self.request.clone(), options)?;
        Ok(Step::Wait)
    }

    fn resume(
        &mut self,
        _: &mut Context<H>,
        _: &mut Task,
        _: u32,
        outcome: Outcome<'_>,
    ) -> Progress<H> {
        Ok(Step::Done(Answer::Records(Records::new(&outcome.reply?)?)))
    }

    fn is_bound(&self) -> bool {
        false
    }
}
