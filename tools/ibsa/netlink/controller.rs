// SPDX-License-Identifier: GPL-2.0

//! The generic netlink controller: the family that names the others.

use anyhow::{Context, Result};
use netlink_packet_core::{Emitable, ParseableParametrized};
use netlink_packet_generic::{
    constants::GENL_ID_CTRL,
    ctrl::{
        nlas::{GenlCtrlAttrs, McastGrpAttrs},
        GenlCtrl, GenlCtrlCmd,
    },
    GenlMessage,
};

/// Its number, which is also that of its multicast group.
pub const ID: u16 = GENL_ID_CTRL;

/// Returns the payload of a request for the family `name`.
pub fn question(name: &str) -> Vec<u8> {
    let message = GenlMessage::from_payload(GenlCtrl {
        cmd: GenlCtrlCmd::GetFamily,
        nlas: vec![GenlCtrlAttrs::FamilyName(name.into())],
    });
    let mut payload = vec![0; message.buffer_len()];
    message.emit(&mut payload);
    payload
}

/// What the controller says of a family.
pub struct Description(GenlCtrl);

impl Description {
    pub fn parse(payload: &[u8]) -> Result<Self> {
        Ok(Self(GenlMessage::parse_with_param(payload, ID)?.payload))
    }

    pub fn id(&self) -> Result<u16> {
        let id = self.0.nlas.iter().find_map(|attribute| match attribute {
            GenlCtrlAttrs::FamilyId(id) => Some(*id),
            _ => None,
        });
        id.context("the kernel gave no number for the netlink family")
    }

    /// Returns the number of a multicast group.
    pub fn group(&self, name: &str) -> Option<u32> {
        let groups = self.0.nlas.iter().find_map(|attribute| match attribute {
            GenlCtrlAttrs::McastGroups(groups) => Some(groups),
            _ => None,
        })?;
        let name = McastGrpAttrs::Name(name.into());
        let group = groups.iter().find(|group| group.contains(&name))?;
        group.iter().find_map(|attribute| match attribute {
            McastGrpAttrs::Id(id) => Some(*id),
            McastGrpAttrs::Name(_) => None,
        })
    }

    /// Returns whether it announces that the family `id` is no more.
    pub fn removes(&self, id: u16) -> bool {
        self.0.cmd == GenlCtrlCmd::DelFamily && self.id().is_ok_and(|own| own == id)
    }
}
