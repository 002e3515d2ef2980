// SPDX-License-Identifier: GPL-2.0

//! Received datagrams, and the attributes for replying to their senders.

use crate::{ah::AhAttr, bindings, gid, Port};
use kernel::{error::to_result, prelude::*};

/// What precedes the payload in a receive buffer, whether or not the datagram has a GRH.
pub(super) const GRH_LEN: usize = size_of::<bindings::ib_grh>();

/// A received datagram.
pub struct Datagram<'a> {
    wc: &'a bindings::ib_wc,
    grh: &'a [u8; GRH_LEN],
    /// The payload, without the GRH.
    pub payload: &'a [u8],
}

impl<'a> Datagram<'a> {
    pub(super) fn new(wc: &'a bindings::ib_wc, packet: &'a [u8]) -> Option<Self> {
        let (grh, payload) = packet.split_first_chunk()?;
        Some(Self { wc, grh, payload })
    }

    /// Returns the source LID.
    pub fn slid(&self) -> u32 {
        self.wc.slid
    }

    /// Returns the source QPN.
    pub fn qpn(&self) -> u32 {
        self.wc.src_qp
    }

    /// Returns the source and destination GIDs, if the datagram has a GRH.
    pub fn gids(&self) -> Option<(gid::Bytes, gid::Bytes)> {
        let (rest, dgid) = self.grh.split_last_chunk()?;
        (self.wc.wc_flags & bindings::IB_WC_GRH as c_int != 0)
            .then_some((*rest.last_chunk()?, *dgid))
    }

    /// Returns the attributes for a reply from `port` to the sender. May sleep.
    pub(super) fn reply_attr<'p>(&self, port: Port<'p>) -> Result<AhAttr<'p>> {
        // SAFETY: The array is as large as a GRH, which consists of integers.
        let mut grh = unsafe {
            self.grh
                .as_ptr()
                .cast::<bindings::ib_grh>()
                .read_unaligned()
        };
        let mut wc = *self.wc;
        // ib_core uses the datagram's DGID as the reply's SGID. An MGID cannot be a source, so
        // substitute the base GID.
        if port.is_ib() && matches!(self.gids(), Some((_, [0xff, ..]))) {
            grh.dgid = gid::to_raw(gid::Entry::at(port, 0)?.gid());
            wc.dlid_path_bits = 0;
        }
        let device = port.device().as_raw();
        let mut attr = AhAttr::zeroed();
        // SAFETY: `port` borrows the device, and the other arguments are locals. The reference that
        // the function leaves in `attr` is to an entry of that device.
        to_result(unsafe {
            bindings::ib_init_ah_attr_from_wc(device, port.number(), &wc, &grh, attr.as_raw())
        })?;
        Ok(attr)
    }
}
