// SPDX-License-Identifier: GPL-2.0

//! A request to join a multicast group.

use super::JoinError;
use crate::{
    port::Snapshot,
    record::{Mask, McMemberRecord as Member},
    Gid, Mtu, PKey, Rate, Selector,
};
use core::cmp::Ordering;

/// The kinds of membership, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JoinState(pub u8);

impl JoinState {
    /// Sends and receives, and keeps the group alive.
    pub const FULL: Self = Self(1);
    /// Sends and receives while others keep the group alive.
    pub const NON_MEMBER: Self = Self(2);
    /// Sends while others keep the group alive.
    pub const SEND_ONLY: Self = Self(4);
    /// Sends, and keeps the group alive.
    pub const SEND_ONLY_FULL: Self = Self(8);

    /// Returns whether the group lasts for as long as this member stays.
    pub const fn keeps_group(self) -> bool {
        self.0 & (Self::FULL.0 | Self::SEND_ONLY_FULL.0) != 0
    }
}

/// Why no SA could grant a join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidJoin {
    /// The MGID is not a multicast GID. Zero is refused too: a group whose MGID the SA assigned
    /// cannot be recreated with that MGID.
    Mgid,
    /// The source is zero or a multicast GID.
    Source,
    /// The join state is empty or has unknown bits.
    JoinState,
    /// The P_Key names no partition.
    PKey,
    /// A value does not fit its field, or a selector has no value to go with it.
    Field,
    /// The mask asks for a proxy join, or has unknown bits.
    Mask,
}

/// A join request: an MCMemberRecord and its component mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Join {
    record: Member,
    mask: Mask,
}

impl Join {
    /// Asks for full membership of an existing group, under the port's base GID.
    pub fn new(mgid: Gid) -> Self {
        Self::from_record(
            &Member {
                mgid,
                ..Member::default()
            },
            Mask::NONE,
        )
    }

    /// Asks for the fields of `record` that `mask` names, and its MGID. The defaults are those of
    /// [`Self::new`], and a value without its selector is asked for exactly.
    pub fn from_record(record: &Member, mask: Mask) -> Self {
        let mut join = Self {
            record: *record,
            mask: mask | Member::MGID | Member::JOIN_STATE,
        };
        if !mask.has(Member::JOIN_STATE) {
            join.record.join_state = JoinState::FULL.0;
        }
        let record = &mut join.record;
        for (value, selector, field) in [
            (Member::MTU, Member::MTU_SELECTOR, &mut record.mtu_selector),
            (
                Member::RATE,
                Member::RATE_SELECTOR,
                &mut record.rate_selector,
            ),
            (
                Member::PACKET_LIFETIME,
                Member::PACKET_LIFETIME_SELECTOR,
                &mut record.packet_lifetime_selector,
            ),
        ] {
            if mask.has(value) && !mask.has(selector) {
                *field = Selector::Exactly;
                join.mask = join.mask | selector;
            }
        }
        join
    }

    fn with(mut self, fields: Mask, set: impl FnOnce(&mut Member)) -> Self {
        set(&mut self.record);
        Self {
            mask: self.mask | fields,
            ..self
        }
    }

    /// Lets the SA create the group if there is none. SL, traffic class and flow label default to
    /// zero. An existing group must match in those three, the Q_Key and the P_Key.
    pub fn or_create(self, qkey: u32, pkey: PKey) -> Self {
        let fields = Member::QKEY | Member::SL | Member::TRAFFIC_CLASS | Member::FLOW_LABEL;
        self.with(fields, |record| record.qkey = qkey).pkey(pkey)
    }

    /// Joins with an alias GID as the PortGID.
    pub fn source(self, gid: Gid) -> Self {
        self.with(Member::PORT_GID, |record| record.port_gid = gid)
    }

    /// Sets the JoinState, which defaults to full membership.
    pub fn state(self, state: JoinState) -> Self {
        self.with(Member::JOIN_STATE, |record| record.join_state = state.0)
    }

    /// Requires the group to be in the partition of `pkey`.
    pub fn pkey(self, pkey: PKey) -> Self {
        self.with(Member::PKEY, |record| record.pkey = pkey)
    }

    /// Requires a service level.
    pub fn sl(self, sl: u8) -> Self {
        self.with(Member::SL, |record| record.sl = sl)
    }

    /// Bounds the group's MTU.
    pub fn mtu(self, selector: Selector, mtu: Mtu) -> Self {
        self.with(Member::MTU_SELECTOR | Member::MTU, |record| {
            record.mtu_selector = selector;
            record.mtu = mtu;
        })
    }

    /// Bounds the group's rate.
    pub fn rate(self, selector: Selector, rate: Rate) -> Self {
        self.with(Member::RATE_SELECTOR | Member::RATE, |record| {
            record.rate_selector = selector;
            record.rate = rate;
        })
    }

    /// Returns the group's MGID.
    pub fn mgid(&self) -> Gid {
        self.record.mgid
    }

    /// Returns the kind of membership.
    pub fn join_state(&self) -> JoinState {
        JoinState(self.record.join_state)
    }

    /// Returns the GID to join under, on a port whose base GID is `base`.
    pub fn source_or(&self, base: Gid) -> Gid {
        match self.mask.has(Member::PORT_GID) {
            true => self.record.port_gid,
            false => base,
        }
    }

    /// Moves the PortGID to the subnet prefix of `port`, if it has the earlier prefix `then`.
    pub fn renumbered(mut self, port: &Snapshot, then: u64) -> Self {
        self.record.port_gid = port.renumbered(self.record.port_gid, then);
        self
    }

    /// Returns the partition that is asked for, if any.
    pub fn partition(&self) -> Option<PKey> {
        self.mask.has(Member::PKEY).then_some(self.record.pkey)
    }

    /// Returns whether the request has every field that the SA needs to create the group.
    pub fn can_create(&self) -> bool {
        let needed =
            Member::QKEY | Member::PKEY | Member::SL | Member::TRAFFIC_CLASS | Member::FLOW_LABEL;
        self.join_state().keeps_group() && needed.without(self.mask) == Mask::NONE
    }

    /// Checks what can be checked without a port or an SA.
    pub fn validate(&self) -> Result<(), InvalidJoin> {
        let record = &self.record;
        let has = |field| self.mask.has(field);
        let source = record.port_gid;
        let bounded = |selector, which, value, fits: bool| {
            !has(selector) || which == Selector::Best || (has(value) && fits)
        };
        let fits = bounded(
            Member::MTU_SELECTOR,
            record.mtu_selector,
            Member::MTU,
            record.mtu.bytes().is_some(),
        ) && bounded(
            Member::RATE_SELECTOR,
            record.rate_selector,
            Member::RATE,
            (2..64).contains(&record.rate.0),
        ) && bounded(
            Member::PACKET_LIFETIME_SELECTOR,
            record.packet_lifetime_selector,
            Member::PACKET_LIFETIME,
            record.packet_lifetime < 64,
        ) && (!has(Member::SL) || record.sl < 16)
            && (!has(Member::SCOPE) || record.scope < 16)
            && (!has(Member::FLOW_LABEL) || record.flow_label >> 20 == 0);

        if !record.mgid.is_multicast() {
            Err(InvalidJoin::Mgid)
        } else if has(Member::PORT_GID) && (source == Gid::ZERO || source.is_multicast()) {
            Err(InvalidJoin::Source)
        } else if !(1..16).contains(&record.join_state) {
            Err(InvalidJoin::JoinState)
        } else if has(Member::PKEY) && record.pkey.partition() == 0 {
            Err(InvalidJoin::PKey)
        } else if self.mask.0 >= Member::PROXY_JOIN.0 {
            Err(InvalidJoin::Mask)
        } else if !fits {
            Err(InvalidJoin::Field)
        } else {
            Ok(())
        }
    }

    /// Checks the fields of `group` that need more than a test for equality: the P_Key, the MTU,
    /// the rate and the packet lifetime.
    pub fn accepts(&self, group: &Member) -> Result<(), JoinError> {
        let asked = &self.record;
        // A rate that is newer than this crate cannot be judged, so it passes.
        let passes = |field, selector: Selector, ordering: Option<Ordering>| {
            !self.mask.has(field)
                || selector.accepts(ordering)
                || (ordering.is_none() && selector != Selector::Exactly)
        };
        let lifetime = group.packet_lifetime.cmp(&asked.packet_lifetime);
        if self.mask.has(Member::PKEY) && !group.pkey.same_partition(asked.pkey) {
            Err(JoinError::WrongPartition)
        } else if passes(
            Member::MTU,
            asked.mtu_selector,
            Some(group.mtu.cmp(&asked.mtu)),
        ) && passes(
            Member::RATE,
            asked.rate_selector,
            group.rate.compare(asked.rate),
        ) && passes(
            Member::PACKET_LIFETIME,
            asked.packet_lifetime_selector,
            Some(lifetime),
        ) {
            Ok(())
        } else {
            Err(JoinError::OutOfRange)
        }
    }

    /// Returns the record and mask for `ib_sa_join_multicast()`. `known` is ib_core's record of the
    /// group on this port, if any.
    ///
    /// If the port is already a member, ib_core checks the request itself. It compares rate codes
    /// as numbers, and P_Keys with their membership bit. So this function checks those two fields,
    /// and replaces them with the group's own values. Dropping them from the mask would be wrong:
    /// if the other member left meanwhile, the request would reach the SA and create the wrong
    /// group.
    pub fn request(&self, base: Gid, known: Option<&Member>) -> Result<(Member, Mask), JoinError> {
        let mut record = Member {
            port_gid: self.source_or(base),
            ..self.record
        };
        // A record with no join state is left over from before a reset, or not filled in yet.
        match known.filter(|group| group.join_state != 0) {
            // ib_core keeps one PortGID per group, and would never leave under the first PortGID.
            Some(group) if group.port_gid != record.port_gid => return Err(JoinError::SourceInUse),
            Some(group) => {
                self.accepts(group)?;
                record.rate_selector = Selector::Exactly;
                record.rate = group.rate;
                record.pkey = group.pkey;
            }
            // A group's P_Key needs the full-membership bit: limited members cannot hear each
            // other.
            None => record.pkey.0 |= 0x8000,
        }
        Ok((record, self.mask | Member::PORT_GID))
    }
}
