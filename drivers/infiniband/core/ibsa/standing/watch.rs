// SPDX-License-Identifier: GPL-2.0

//! A destination that is kept resolved.

use super::{Handle, Label, Standing};
use crate::{
    ah::Ah,
    errno,
    memory::jitter,
    port::{Local, Sa},
    query::{Mailbox, QueryId, Terms},
    resolve::{Resolution, Resolve, BACKGROUND_TIMEOUT},
};
use kernel::{prelude::*, sync::Arc};
use rdma::alloc::{NOIO, NOWAIT};
use sa::{cache::Destination, poll::Poll, time::Instant};

type Callback = KBox<dyn FnMut(Result<&Ah<'_>>) + Send>;

struct Watch {
    resolve: Resolve,
    poll: Poll,
    /// The epoch and the generation of the last review.
    seen: (u32, u64),
    query: Option<QueryId>,
    mailbox: Arc<Mailbox<Result<Resolution>>>,
    /// What the owner heard last, with the P_Key index.
    told: Option<Result<(Resolution, u16)>>,
    callback: Callback,
}

impl Watch {
    fn ask(&self, at: Local<'_, '_>) -> Result<QueryId> {
        let mailbox = self.mailbox.clone();
        at.sa().submit(
            self.resolve.clone(),
            Terms::new(BACKGROUND_TIMEOUT, NOWAIT),
            move |at, answer| {
                mailbox.put(answer.map_err(errno::of));
                at.port.stir();
            },
        )
    }

    fn take(&mut self, at: Local<'_, '_>, answer: Result<Resolution>) {
        let ah = answer.and_then(|resolution| resolution.ah(at.link));
        let ah = ah.as_ref().map_err(|error| *error);
        // Often enough to find the entry aging, and to see a change that another caller brought in.
        let view = at.view();
        let good_for = ah
            .is_ok_and(|ah| !ah.stale)
            .then(|| view.lifetimes.path.percent(6));
        self.poll.finish(good_for, view.now);

        let news = ah.and_then(|ah| Ok((answer?, ah.pkey_index)));
        if self.told.replace(news) != Some(news) {
            (self.callback)(ah);
        }
    }
}

impl Standing for Watch {
    fn review(&mut self, at: Local<'_, '_>, _: &mut Label) -> Option<Instant> {
        let current = (at.snapshot.epoch, at.port.paths.generation());
        if core::mem::replace(&mut self.seen, current) != current {
            self.poll.hasten();
        }
        if let Some(answer) = self.mailbox.take() {
            self.query = None;
            self.take(at, answer);
        } else if self.poll.begin(at.view().now) {
            match self.ask(at) {
                Ok(id) => self.query = Some(id),
                Err(error) => self.take(at, Err(error)),
            }
        }
        self.poll.deadline()
    }

    fn end(&mut self) {
        (self.callback)(Err(ENODEV));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.query.inspect(|id| id.cancel());
    }
}

impl Sa<'_> {
    /// Keeps a destination resolved. May sleep.
    ///
    /// `callback` gets the first result, each that differs from the one before, and `ENODEV` last.
    pub fn watch_path(
        &self,
        destination: &Destination,
        callback: impl FnMut(Result<&Ah<'_>>) + Send + 'static,
    ) -> Result<Handle> {
        self.watch_boxed(destination, KBox::new(callback, NOIO)?)
    }

    /// Not generic, or a query that outlives its watch would run code in the owner's module.
    #[inline(never)]
    fn watch_boxed(&self, destination: &Destination, callback: Callback) -> Result<Handle> {
        let watch = Watch {
            resolve: Resolve::new(destination)?.renewing(),
            poll: Poll::new(jitter()),
            seen: (0, 0),
            query: None,
            mailbox: Mailbox::new(NOIO)?,
            told: None,
            callback,
        };
        self.enrol(KBox::new(watch, NOIO)?, Label::Watch)
    }
}
