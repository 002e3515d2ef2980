// SPDX-License-Identifier: GPL-2.0

//! A port, its peers and an SA's replies, for tests and simulations.

use sa::{
    mad::{Request, MAD_LEN},
    port::Snapshot,
    record::{PathRecord, Record},
    Gid, Guid, Lid, Lmc, Mtu, PKey, Rate, Selector, Status,
};
use zerocopy::IntoBytes;

/// The LID of the first subnet manager.
pub const SM: Lid = Lid(1);
/// The GID of the port that asks.
pub const OWN: Gid = gid(2);

/// Returns the GID of a host, whose LID is four times its number.
pub const fn gid(host: u16) -> Gid {
    Gid::new(0xfe80 << 48, Guid(0x0002_c900_0000_0000 + host as u64))
}

/// Returns the port that asks, with its subnet manager at `sm_lid`.
pub fn port(sm_lid: Lid) -> Snapshot {
    Snapshot {
        epoch: 1,
        active: true,
        lid: Lid(8),
        lmc: Lmc::new(2),
        sm_lid,
        base_gid: OWN,
        rate: Rate(16),
        mtu: Mtu(4),
        ..Snapshot::default()
    }
}

/// Returns the path to a host as OpenSM gives it.
pub fn path_to(host: u16) -> PathRecord {
    PathRecord {
        dgid: gid(host),
        sgid: OWN,
        dlid: Lid(host * 4),
        slid: Lid(8),
        reversible: true,
        pkey: PKey::DEFAULT,
        mtu_selector: Selector::Exactly,
        mtu: Mtu(4),
        rate_selector: Selector::Exactly,
        rate: Rate(16),
        packet_lifetime_selector: Selector::Exactly,
        packet_lifetime: 18,
        ..PathRecord::default()
    }
}

/// Returns the reply to `request` as the MAD layer delivers it: one MAD, or a reassembled table.
pub fn reply<R: Record>(request: &Request, status: Status, records: &[R]) -> Vec<u8> {
    let stride = size_of::<R::Wire>().next_multiple_of(8);
    let mut header = request.header(0);
    header.method = request.method().reply().0;
    header.attribute = request.attribute().answered_with().0.into();
    header.status = status.0.into();
    header.rmpp_time_flags = request.method().returns_table().into();
    header.attribute_offset = (records.len().min(1) as u16 * stride as u16 / 8).into();
    let mut mad = header.as_bytes().to_vec();
    for record in records {
        let end = mad.len() + stride;
        mad.extend(record.emit().as_bytes());
        mad.resize(end, 0);
    }
    if !header.is_rmpp() {
        mad.resize(MAD_LEN, 0);
    }
    mad
}
