// SPDX-License-Identifier: GPL-2.0

//! Logs when a port's SA starts or stops answering.

use crate::{
    host::{Host, PortRef},
    memory::now,
};
use kernel::prelude::*;
use sa::{
    client::Client,
    engine::{SaStateChange, SaStateLog},
};

pub(crate) struct SaLog {
    port_ref: PortRef,
    log: SaStateLog,
}

impl SaLog {
    pub(crate) fn new(port_ref: PortRef) -> Self {
        let log = SaStateLog::default();
        Self { port_ref, log }
    }

    /// Logs the SA's state if it has changed since the last message.
    #[inline]
    pub(crate) fn review(&mut self, client: &Client<Host>) {
        if let Some(change) = self.log.review(client.sa_state(), client.port(), now) {
            self.print(change);
        }
    }

    #[cold]
    fn print(&self, change: SaStateChange) {
        let name = self.port_ref.device.name();
        let number = self.port_ref.number;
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
