// SPDX-License-Identifier: GPL-2.0

//! What the kernel's log says of a port's contact with its SA.

use crate::{
    host::{Host, PortRef},
    memory::now,
};
use kernel::prelude::*;
use sa::{
    client::Client,
    engine::{SaStateChange, SaStateLog},
};

pub(crate) struct Health {
    link: PortRef,
    log: SaStateLog,
}

impl Health {
    pub(crate) fn new(link: PortRef) -> Self {
        let log = SaStateLog::default();
        Self { link, log }
    }

    /// Logs the contact if it has changed since the last line.
    #[inline]
    pub(crate) fn review(&mut self, client: &Client<Host>) {
        if let Some(change) = self.log.review(client.sa_state(), client.port(), now) {
            self.tell(change);
        }
    }

    #[cold]
    fn tell(&self, change: SaStateChange) {
        let (name, number) = (self.link.device.name(), self.link.number);
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        match change {
            SaStateChange::Answering(lid) => {
                pr_info!("{name} port {number}: the SA at LID {} answers\n", lid.0)
            }
            SaStateChange::Silent(lid) => {
                pr_warn!("{name} port {number}: the SA at LID {} is silent\n", lid.0)
            }
            SaStateChange::PortDown => {
                pr_warn!("{name} port {number}: no SA, since the port is not active\n")
            }
            SaStateChange::NoSubnetManager => {
                pr_warn!("{name} port {number}: no SA, since the port has no SM LID\n")
            }
        }
    }
}
