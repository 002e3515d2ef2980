// SPDX-License-Identifier: GPL-2.0

//! Datagrams that came in, and the way back to their senders.

use crate::{ah::AhAttr, bindings, gid, Port};
use kernel::{error::to_result, prelude::*};

/// What precedes the payload in a receive buffer, whether or not the datagram has a GRH.
pub(super) const GRH_LEN: usize = size_of::<bindings::ib_grh>();

/// A datagram that came in.
pub struct Datagram<'a> {
    wc: &'a bindings::ib_wc,
    grh: &'a [u8; GRH_LEN],
    /// What it carries.
    pub payload: &'a [u8],
}

impl<'a> Datagram<'a> {
    pub(super) fn new(wc: &'a bindings::ib_wc, packet: &'a [u8]) -> Option<Self> {
        let (grh, payload) = packet.split_first_chunk()?;
        Some(Self { wc, grh, payload })
    }

    /// Returns the LID that it came from.
    pub fn slid(&self) -> u32 {
        self.wc.slid
    }

    /// Returns the queue pair that it came from.
    pub fn qpn(&self) -> u32 {
        self.wc.src_qp
    }

    /// Returns the GIDs that it came from and went to, if it has a GRH.
    pub fn gids(&self) -> Option<(gid::Bytes, gid::Bytes)> {
        let (rest, dgid) = self.grh.split_last_chunk()?;
        (self.wc.wc_flags & bindings::IB_WC_GRH as c_int != 0)
            .then_some((*rest.last_chunk()?, *dgid))
    }

    /// Returns the attributes that lead from `port` back to the sender. May sleep.
    pub(super) fn way_back<'p>(&self, port: Port<'p>) -> Result<AhAttr<'p>> {
        // SAFETY: The array is as large as a GRH, which consists of integers.
        let mut grh = unsafe {
            self.grh
                .as_ptr()
                .cast::<bindings::ib_grh>()
                .read_unaligned()
        };
        let mut wc = *self.wc;
        // ib_core replies from the address that the datagram went to, which a group's cannot be.
        if port.is_ib() && matches!(self.gids(), Some((_, [0xff, ..]))) {
            grh.dgid = gid::to_raw(gid::Entry::at(port, 0)?.gid());
            wc.dlid_path_bits = 0;
        }
        let (device, mut attr) = (port.device().as_raw(), AhAttr::zeroed());
        // SAFETY: `port` borrows the device, and the other arguments are locals. The reference that
        // the function leaves in `attr` is to an entry of that device.
        to_result(unsafe {
            bindings::ib_init_ah_attr_from_wc(device, port.number(), &wc, &grh, attr.as_raw())
        })?;
        Ok(attr)
    }
}
