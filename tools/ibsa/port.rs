// SPDX-License-Identifier: GPL-2.0

//! A local port, as the module describes it.

use crate::{netlink::Attributes, uapi};
use anyhow::Result;
use sa::Gid;

/// A local port.
#[derive(Clone)]
pub struct Port {
    pub device: String,
    pub number: u32,
    pub state: u8,
    pub gid: Gid,
    /// All that the module said of it.
    pub attributes: Attributes,
}

impl Port {
    pub fn new(attributes: Attributes) -> Result<Self> {
        Ok(Self {
            device: attributes.need(uapi::DEVICE)?,
            number: attributes.need(uapi::PORT)?,
            state: attributes.need(uapi::STATE)?,
            gid: attributes.need(uapi::GID)?,
            attributes,
        })
    }

    pub fn name(&self) -> String {
        format!("{} port {}", self.device, self.number)
    }

    /// Returns whether the port's contact with the SA has this name in [`uapi::CONTACTS`].
    pub fn contact_is(&self, name: &str) -> bool {
        let contact = self.attributes.get(uapi::CONTACT);
        contact.and_then(|contact| uapi::CONTACTS.get(usize::from(contact))) == Some(&name)
    }
}
