// SPDX-License-Identifier: GPL-2.0

//! A ULP's subscription to notices.

use super::{Handle, Label, Standing};
use crate::port::Sa;
use kernel::prelude::*;
use rdma::alloc::NOIO;
use sa::record::{Notice, Trap};

struct Subscription<F> {
    trap: Trap,
    callback: F,
}

impl<F: FnMut(Result<&Notice>) + Send> Standing for Subscription<F> {
    fn hear(&mut self, notice: Result<&Notice>) {
        let wanted =
            |notice: &Notice| notice.is_generic && [notice.trap, Trap::ANY].contains(&self.trap);
        if notice.map_or(true, wanted) {
            (self.callback)(notice);
        }
    }

    fn end(&mut self) {
        (self.callback)(Err(ENODEV));
    }
}

impl Sa<'_> {
    /// Hears of the generic notices with a trap number. The port subscribes in the background, and
    /// again after the SA has forgotten. May sleep.
    ///
    /// `callback` gets `EOVERFLOW` if notices were dropped, and `ENODEV` last.
    pub fn subscribe(
        &self,
        trap: Trap,
        callback: impl FnMut(Result<&Notice>) + Send + 'static,
    ) -> Result<Handle> {
        let subscription = KBox::new(Subscription { trap, callback }, NOIO)?;
        let mut chores = self.port.chores.lock();
        if !chores.listens {
            return Err(rdma::errno::EOPNOTSUPP);
        }
        chores.subscriptions.add(trap).map_err(|_| ENOSPC)?;
        drop(chores);
        self.enrol(subscription, Label::Subscription(trap))
            .inspect_err(|_| self.port.chores.lock().subscriptions.remove(trap))
    }
}
