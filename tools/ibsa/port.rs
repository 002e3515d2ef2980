// SPDX-License-Identifier: GPL-2.0

//! A local port, as the module or sysfs describes it.

use crate::{netlink::Attributes, uapi};
use anyhow::Result;
use sa::{record::PortInfo, Gid, Lid};
use std::ffi::OsString;

/// A local port.
#[derive(Clone)]
pub struct Port {
    /// The adapter's name as text.
    pub device: String,
    /// The same name as the kernel has it.
    pub raw_device: OsString,
    pub number: u32,
    pub state: u8,
    pub gid: Gid,
    /// All that is known of the port, as the reply to `PORT_GET` has it.
    pub attributes: Attributes,
}

impl Port {
    pub fn new(attributes: Attributes) -> Result<Self> {
        let raw_device = attributes.need(uapi::DEVICE)?;
        Ok(Self {
            device: raw_device.to_string_lossy().into(),
            raw_device,
            number: attributes.need(uapi::PORT)?,
            state: attributes.need(uapi::STATE)?,
            gid: attributes.need(uapi::GID)?,
            attributes,
        })
    }

    pub fn name(&self) -> String {
        format!("{} port {}", self.device, self.number)
    }

    pub fn lid(&self) -> Result<Lid> {
        Ok(Lid(self.attributes.need(uapi::LID)?.try_into()?))
    }

    /// Returns whether the port is active, and of InfiniBand and not Omni-Path.
    pub fn is_usable(&self) -> bool {
        self.state >= PortInfo::STATE_ACTIVE && !self.attributes.has(uapi::OPA)
    }

    /// Returns whether the port's contact with the SA has this name in [`uapi::CONTACTS`].
    pub fn contact_is(&self, name: &str) -> bool {
        let contact = self.attributes.get(uapi::CONTACT);
        contact.and_then(|contact| uapi::CONTACTS.get(usize::from(contact))) == Some(&name)
    }
}
