// SPDX-License-Identifier: GPL-2.0

//! What the kernel's log says of a port's contact with its SA.

use crate::{
    host::{Host, Link},
    memory::now,
};
use kernel::prelude::*;
use sa::{
    client::Client,
    engine::{ContactChange, ContactLog},
};

pub(crate) struct Health {
    link: Link,
    log: ContactLog,
}

impl Health {
    pub(crate) fn new(link: Link) -> Self {
        let log = ContactLog::default();
        Self { link, log }
    }

    /// Logs the contact if it has changed since the last line.
    #[inline]
    pub(crate) fn review(&mut self, client: &Client<Host>) {
        if let Some(change) = self.log.review(client.contact(), client.port(), now) {
            self.tell(change);
        }
    }

    #[cold]
    fn tell(&self, change: ContactChange) {
        let (name, number) = (self.link.device.name(), self.link.number);
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        match change {
            ContactChange::Answering(lid) => {
                pr_info!("{name} port {number}: the SA at LID {} answers\n", lid.0)
            }
            ContactChange::Silent(lid) => {
                pr_warn!("{name} port {number}: the SA at LID {} is silent\n", lid.0)
            }
            ContactChange::PortDown => {
                pr_warn!("{name} port {number}: no SA, since the port is not active\n")
            }
            ContactChange::NoSubnetManager => {
                pr_warn!("{name} port {number}: no SA, since the port has no SM LID\n")
            }
        }
    }
}
