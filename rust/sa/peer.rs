// SPDX-License-Identifier: GPL-2.0

//! Probing a peer, to confirm without the SA that a cached path still leads to it.
//!
//! A *probe* is one Get of the CM's ClassPortInfo, sent to QP1 along the path, with a GRH. Linux
//! replies only if the port has the DGID, and uses that GID as the reply's SGID. So a reply shows
//! that the port at the DLID has the DGID, that both ports are in the partition, and that the
//! routes work both ways. A probe needs no SM, and no software on the peer except ib_core.
//!
//! Silence shows nothing: some virtual functions and appliances drop the request.

mod probes;

pub(crate) use probes::{ProbeResult, Probes};

use crate::{
    ah::{Attributes, Sender},
    mad::{Attribute, Header, Method, BASE_VERSION},
    port::Snapshot,
    record::PathRecord,
    time::Millis,
    Gid, Lid,
};
use zerocopy::FromZeros as _;

/// The CM's management class. Other classes do not work: firmware may answer the performance class
/// without checking the DGID, and a standby OpenSM swallows the SA class.
const CM_CLASS: u8 = 7;
const CM_CLASS_VERSION: u8 = 2;

/// A probe to send once, to QP1.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// The lower half of the transaction ID.
    pub tid: u32,
    /// The path to confirm.
    pub path: PathRecord,
}

impl Probe {
    /// How long to listen for the reply. Callers turn to the SA much sooner.
    pub const TIMEOUT: Millis = Millis(500);

    /// Returns the start of the MAD for the transaction `tid`. The rest is zero.
    pub fn header(tid: u64) -> Header {
        Header {
            base_version: BASE_VERSION,
            class: CM_CLASS,
            class_version: CM_CLASS_VERSION,
            method: Method::GET.0,
            tid: tid.into(),
            attribute: Attribute::CLASS_PORT_INFO.0.into(),
            ..Header::new_zeroed()
        }
    }

    /// Returns the AH attributes with which `port` sends the probe.
    pub fn attributes(&self, port: &Snapshot) -> Attributes {
        let sender = Sender {
            lmc: port.lmc,
            grh_required: true,
        };
        Attributes::from_path(&(&self.path).into(), sender)
    }
}

/// Who replied to a probe. The status does not matter: Linux says "unsupported attribute".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Responder {
    /// The SLID of the reply.
    pub lid: Lid,
    /// The SGID of the reply, or zero if it had no GRH.
    pub gid: Gid,
}

impl Responder {
    /// Returns whether the responder is the destination of `path`. ib_mad checks neither address.
    pub fn is_end_of(self, path: &PathRecord) -> bool {
        self.lid == path.dlid && self.gid == path.dgid
    }
}
