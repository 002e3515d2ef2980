// SPDX-License-Identifier: GPL-2.0

//! Finding out why the SA refused a join. ib_core's multicast layer maps every status to one errno,
//! and OpenSM gives one status for most causes.

use super::{context::Context, Host};
use crate::{
    cache::{Address, Scope},
    mad::{Method, Reply, Request},
    multicast::{Join, JoinError},
    record::{McMemberRecord as Member, PathRecord},
    Error, Mtu, Rate, Status,
};
use core::cmp::Ordering;

/// The request that narrows down the cause next.
#[derive(Clone, Copy, Debug)]
pub(super) enum RefusalCheck {
    /// Get the MCMemberRecord, to see whether the group exists.
    Group,
    /// Get the port's path to itself, to compare it with the group's rate and MTU, given here.
    Port(Rate, Mtu),
    /// Send the join directly, to see the SA's status. Bypassing ib_core is safe here: the group
    /// does not exist, so no other user of the port is a member.
    Creation,
}

/// What a reply has shown: the next check, or the result.
pub(super) enum Diagnosis {
    Ask(RefusalCheck),
    Reason(JoinError),
    /// The SA has let the port in after all.
    Joined,
}

impl RefusalCheck {
    /// Returns the first check, or the cause if the port's P_Key table already shows it.
    pub(super) fn start<H: Host>(cx: &Context<H>, join: &Join) -> Diagnosis {
        match join.partition().map(|pkey| cx.host.pkey_index(pkey)) {
            Some(None) => Diagnosis::Reason(JoinError::WrongPartition),
            _ => Diagnosis::Ask(Self::Group),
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

    pub(super) fn advance(self, join: &Join, reply: Result<Reply<'_>, Error>) -> Diagnosis {
        Diagnosis::Reason(match (self, reply) {
            // If the SM has died but its host is up, every join looks refused. Report a timeout
            // instead.
            (_, Err(error)) if error.is_silence() => JoinError::TimedOut,
            (_, Err(Error::PortDown)) => JoinError::PortDown,
            (_, Err(Error::Cancelled)) => JoinError::NotReady,
            (_, Err(Error::NoMemory)) => JoinError::NoMemory,
            (Self::Group, Ok(reply)) => match reply.record::<Member>() {
                Ok(group) => match join.accepts(&group) {
                    Ok(()) => return Diagnosis::Ask(Self::Port(group.rate, group.mtu)),
                    Err(reason) => reason,
                },
                Err(_) => JoinError::Refused,
            },
            (Self::Group, Err(Error::Refused(status)))
                if status.is_not_found() && join.join_state().keeps_group() =>
            {
                return Diagnosis::Ask(Self::Creation)
            }
            (Self::Port(rate, mtu), Ok(reply)) => match reply.record::<PathRecord>() {
                Ok(own) if own.mtu < mtu || own.rate.compare(rate) == Some(Ordering::Less) => {
                    JoinError::PortTooSlow
                }
                _ => JoinError::Refused,
            },
            (Self::Creation, Ok(_)) => return Diagnosis::Joined,
            (Self::Creation, Err(Error::Refused(Status::NO_RESOURCES))) => JoinError::NoMlid,
            // If the group did not exist, the SA would have replied that the join lacks the fields
            // to create a group. So the group exists, and the SA hides it because the port is not
            // in its partition.
            (Self::Creation, Err(Error::Refused(Status::REQUEST_INVALID)))
                if !join.can_create() =>
            {
                JoinError::WrongPartition
            }
            _ => JoinError::Refused,
        })
    }
}
