// SPDX-License-Identifier: GPL-2.0

//! MultiPathRecord (IBA 15.2.5).

use super::Mask;
use crate::{
    cache::Scope,
    mad::{Attribute, Method, Request},
    Gid,
};
use zerocopy::{byteorder::big_endian::U16, FromZeros as _, IntoBytes as _};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// A query for the paths between several ports. The SA answers with PathRecords.
#[derive(Clone, Copy, Debug)]
pub struct MultiPathRecord<'a> {
    /// The sources.
    pub sources: &'a [Gid],
    /// The destinations.
    pub destinations: &'a [Gid],
    /// The most paths to return in all.
    pub numb_path: u8,
    /// The P_Key, ServiceID and QoS class of every path. [`Scope::source`] is ignored.
    pub scope: Scope,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Wire {
    raw_flow_hop: [u8; 4],
    traffic_class: u8,
    reversible_numb_path: u8,
    pkey: U16,
    qos_class_sl: U16,
    mtu_rate_lifetime: [u8; 3],
    service_id_high: u8,
    independence: u8,
    source_count: u8,
    destination_count: u8,
    service_id_low: [u8; 7],
    gids: [[u8; 16]; MultiPathRecord::MAX_GIDS],
}

impl MultiPathRecord<'_> {
    /// How many GIDs fit one MAD. OpenSM silently ignores any more.
    pub const MAX_GIDS: usize = 11;
    /// The largest `numb_path`.
    pub const MAX_PATHS: u8 = 127;

    const NUMB_PATH: Mask = Mask::bit(6);
    const PKEY: Mask = Mask::bit(7);
    const QOS_CLASS: Mask = Mask::bit(8);
    const SERVICE_ID: Mask = Mask(Mask::bit(16).0 | Mask::bit(21).0);
    const GID_COUNTS: Mask = Mask(Mask::bit(19).0 | Mask::bit(20).0);

    /// Returns the request, unless it would have too many GIDs.
    pub fn request(&self) -> Option<Request> {
        let Scope {
            pkey,
            service_id,
            qos_class,
            ..
        } = self.scope;
        let [service_id_high, service_id_low @ ..] = service_id.unwrap_or(0).to_be_bytes();
        let mut wire = Wire {
            reversible_numb_path: self.numb_path.min(Self::MAX_PATHS),
            pkey: pkey.unwrap_or_default().0.into(),
            qos_class_sl: (qos_class.unwrap_or(0) << 4).into(),
            service_id_high,
            source_count: self.sources.len().try_into().ok()?,
            destination_count: self.destinations.len().try_into().ok()?,
            service_id_low,
            ..Wire::new_zeroed()
        };
        let mut slots = wire.gids.iter_mut();
        for gid in self.sources.iter().chain(self.destinations) {
            *slots.next()? = gid.to_bytes();
        }
        let len = size_of::<Wire>().checked_sub(size_of_val(slots.as_slice()))?;
        let mask = Self::NUMB_PATH
            | Self::GID_COUNTS
            | Self::PKEY.when(pkey.is_some())
            | Self::SERVICE_ID.when(service_id.is_some())
            | Self::QOS_CLASS.when(qos_class.is_some());
        let bytes = wire.as_bytes().get(..len)?;
        Request::from_wire(Method::GET_MULTI, Attribute::MULTI_PATH_RECORD, bytes, mask)
    }
}
