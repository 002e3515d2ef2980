// SPDX-License-Identifier: GPL-2.0

//! Finding out why the SA refused a join. ib_core's multicast layer has one errno for every status,
//! and OpenSM one status for most reasons.

use super::{context::Context, Host};
use crate::{
    cache::{Address, Scope},
    mad::{Method, Reply, Request},
    multicast::{Join, JoinError},
    record::{McMemberRecord as Member, PathRecord},
    Error, Mtu, Rate, Status,
};
use core::cmp::Ordering;

/// What is being asked.
#[derive(Clone, Copy, Debug)]
pub(super) enum Inquiry {
    /// Whether the group exists.
    Group,
    /// What the port can carry, from its path to itself, given the group's rate and MTU.
    Port(Rate, Mtu),
    /// What the SA says to the join itself. Nobody on this port is in a group that does not exist,
    /// so going round the layer can cut nobody off.
    Creation,
}

/// What an answer has shown.
pub(super) enum Finding {
    Ask(Inquiry),
    Reason(JoinError),
    /// The SA has let the port in after all.
    Joined,
}

impl Inquiry {
    /// Starts, unless the port itself knows the reason.
    pub(super) fn start<H: Host>(cx: &Context<H>, join: &Join) -> Finding {
        match join.partition().map(|pkey| cx.host.pkey_index(pkey)) {
            Some(None) => Finding::Reason(JoinError::WrongPartition),
            _ => Finding::Ask(Self::Group),
        }
    }

    pub(super) fn request<H: Host>(self, cx: &Context<H>, join: &Join) -> Option<Request> {
        let own = cx.port.base_gid;
        let (record, mask) = join.request(own, None).ok()?;
        Some(match self {
            Self::Group => Request::new(Method::GET, &record, Member::MGID),
            Self::Port(..) => Scope::default().request(own, Some(Address::Gid(own))),
            Self::Creation => Request::new(Method::SET, &record, mask),
        })
    }

    pub(super) fn advance(self, join: &Join, reply: Result<Reply<'_>, Error>) -> Finding {
        Finding::Reason(match (self, reply) {
            // A dead SM's host refuses every join.
            (_, Err(error)) if error.is_silence() => JoinError::TimedOut,
            (_, Err(Error::PortDown)) => JoinError::PortDown,
            (_, Err(Error::Cancelled)) => JoinError::NotReady,
            (_, Err(Error::NoMemory)) => JoinError::NoMemory,
            (Self::Group, Ok(reply)) => match reply.record::<Member>() {
                Ok(group) => match join.accepts(&group) {
                    Ok(()) => return Finding::Ask(Self::Port(group.rate, group.mtu)),
                    Err(reason) => reason,
                },
                Err(_) => JoinError::Refused,
            },
            (Self::Group, Err(Error::Refused(status)))
                if status.is_not_found() && join.join_state().keeps_group() =>
            {
                return Finding::Ask(Self::Creation)
            }
            (Self::Port(rate, mtu), Ok(reply)) => match reply.record::<PathRecord>() {
                Ok(own) if own.mtu < mtu || own.rate.compare(rate) == Some(Ordering::Less) => {
                    JoinError::PortTooSlow
                }
                _ => JoinError::Refused,
            },
            (Self::Creation, Ok(_)) => return Finding::Joined,
            (Self::Creation, Err(Error::Refused(Status::NO_RESOURCES))) => JoinError::NoMlid,
            // Had there been no group, the SA would have missed the fields to create one. So there
            // is one, which it hides because the port is not in its partition.
            (Self::Creation, Err(Error::Refused(Status::REQUEST_INVALID)))
                if !join.can_create() =>
            {
                JoinError::WrongPartition
            }
            _ => JoinError::Refused,
        })
    }
}
