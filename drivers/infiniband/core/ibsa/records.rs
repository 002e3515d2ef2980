// SPDX-License-Identifier: GPL-2.0

//! Converts GIDs and MCMemberRecords between ib_core's structs and the types of the `sa` crate.

use ibsa_bindings as bindings;
use sa::{record::McMemberRecord, Gid, Lid, Mtu, PKey, Rate, Selector};

#[inline]
pub(crate) fn gid_from_c(gid: &bindings::ib_gid) -> Gid {
    Gid::from_bytes(rdma::gid::from_raw(gid))
}

pub(crate) fn gid_to_c(gid: Gid) -> bindings::ib_gid {
    rdma::gid::to_raw(gid.to_bytes())
}

pub(crate) fn member_from_c(record: &bindings::ib_sa_mcmember_rec) -> McMemberRecord {
    McMemberRecord {
        mgid: gid_from_c(&record.mgid),
        port_gid: gid_from_c(&record.port_gid),
        qkey: u32::from_be(record.qkey),
        mlid: Lid(u16::from_be(record.mlid)),
        mtu_selector: Selector::new(record.mtu_selector),
        mtu: Mtu(record.mtu),
        traffic_class: record.traffic_class,
        pkey: PKey(u16::from_be(record.pkey)),
        rate_selector: Selector::new(record.rate_selector),
        rate: Rate(record.rate),
        packet_lifetime_selector: Selector::new(record.packet_life_time_selector),
        packet_lifetime: record.packet_life_time,
        sl: record.sl,
        flow_label: u32::from_be(record.flow_label),
        hop_limit: record.hop_limit,
        scope: record.scope,
        join_state: record.join_state,
        proxy_join: record.proxy_join != 0,
    }
}

pub(crate) fn member_to_c(member: &McMemberRecord) -> bindings::ib_sa_mcmember_rec {
    bindings::ib_sa_mcmember_rec {
        mgid: gid_to_c(member.mgid),
        port_gid: gid_to_c(member.port_gid),
        qkey: member.qkey.to_be(),
        mlid: member.mlid.0.to_be(),
        mtu_selector: member.mtu_selector as u8,
        mtu: member.mtu.0,
        traffic_class: member.traffic_class,
        pkey: member.pkey.0.to_be(),
        rate_selector: member.rate_selector as u8,
        rate: member.rate.0,
        packet_life_time_selector: member.packet_lifetime_selector as u8,
        packet_life_time: member.packet_lifetime,
        sl: member.sl,
        flow_label: member.flow_label.to_be(),
        hop_limit: member.hop_limit,
        scope: member.scope,
        join_state: member.join_state,
        proxy_join: member.proxy_join.into(),
    }
}
